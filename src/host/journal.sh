# shellcheck shell=sh
# shellcheck disable=SC2154 # k_state is the prelude's.
# Reading, adding to and pruning the journal.

# Reports this user's journal and, to root, every other user's. Those are read with their owners' rights.
k_journals() {
  # shellcheck disable=SC2016 # For the inner shell.
  k_lines='cd "$0/journal" && find . -maxdepth 2 -type f \( -name manifest.json -o -name rolled-back -o -name "*.log" \) \
    -exec grep -a -H "" {} +'
  if [ -O "$k_state" ] && ! [ -L "$k_state" ]; then
    k_record journal "$k_state" own ''
    sh -c "$k_lines" "$k_state"
  fi
  [ -O / ] || return 0
  for k_folder in /var/tmp/kmend-[0-9]*; do
    [ -d "$k_folder/journal" ] || continue
    k_uid=${k_folder##*-}
    [ "$(stat -c %u -- "$k_folder")" = "$k_uid" ] || continue
    if [ "$k_uid" = "${SUDO_UID-}" ]; then k_whose=login; else k_whose=other; fi
    k_record journal "$k_folder" "$k_whose" "$(stat -c %U -- "$k_folder")"
    k_as --reuid "$k_uid" --regid "$(stat -c %g -- "$k_folder")" --init-groups -- sh -c "$k_lines" "$k_folder" |
      head -c 16777216
  done
  return 0
}

k_open_journal() { k_private "$k_state" && k_private "$k_state/journal"; }

# Prints the marks, which name the entries that a rollback needs. Root's are closed to other users.
k_marked() {
  [ -O / ] || ! [ -e /var/lib/kmend ] || echo unknown
  for k_file in "$k_state"/marks/*; do k_print "$k_file"; done
}

# Removes the runs past the newest $1 that are older than the day $2, and all past the newest $3, unless $4 names them.
k_prune() (
  case $4 in *unknown*) exit 0 ;; esac
  cd "$k_state/journal" 2>/dev/null || exit 0
  runs='' last='' count=0 old=''
  for name in [0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9]*Z-[0-9a-f]*; do
    run=${name%"${name#????????T??????Z-????}"}
    [ "$run" = "$last" ] || runs="$run $runs"
    last=$run
  done
  for run in $runs; do
    count=$((count + 1))
    [ "$count" -gt "$1" ] || continue
    [ "$count" -gt "$3" ] || [ "${run%%T*}" -lt "$2" ] || continue
    case $4 in *"$run"*) ;; *) old="$old $run.log $run-*" ;; esac
  done
  # shellcheck disable=SC2086 # A list of patterns.
  [ -z "$old" ] || rm -rf -- $old
  exit 0
)
