# shellcheck shell=sh
# Tests and steps that a commit and its restore.sh share.

k_is_absent() { ! [ -e "$1" ] && ! [ -L "$1" ]; }
k_is_file() { [ -f "$1" ] && ! [ -L "$1" ] && { [ -z "$2" ] || [ "$(sha256sum <"$1")" = "$2  -" ]; }; }
k_is_directory() { [ -d "$1" ] && ! [ -L "$1" ]; }
k_is_link() { [ -L "$1" ] && [ "$(readlink -- "$1")" = "$2" ]; }

# Copies a file with its attributes. BusyBox's cp leaves the ACL out.
k_copy() {
  cp -a -- "$1" "$2" || return
  # shellcheck disable=SC3013 # Every sh has -ef.
  if [ /bin/cp -ef /bin/busybox ] && ! [ -L "$1" ] && command -v getfacl >/dev/null; then
    getfacl -c -p -- "$1" | setfacl --set-file=- -- "$2"
  fi
}

# Refuses the copy $2 of $3 unless it belongs to $1, a user and perhaps a group. cp drops in silence what it may not keep.
k_keep_owner() {
  [ -O / ] || case $(stat -c %u:%g: -- "$2") in "$1":*) ;; *) chown -- "$1" "$2" 2>/dev/null ;; esac && return
  printf '%s\n' "$3 would lose its owner or group; write it with become: true" >&2
  return 1
}

# Copies the saved file $1 to $2, by way of $3 in the same folder, so that $2 is never half written.
k_put_back() {
  k_copy "$1" "$3" && mv -fT -- "$3" "$2" && return
  rm -f -- "$3"
  return 1
}

k_moved() {
  printf '%s\n' "$1" >&2
  exit 76
}
