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

k_open_journal() {
  [ -e "$k_state" ] || mkdir -m 700 -- "$k_state" "$k_state/journal" 2>/dev/null
  k_private "$k_state" && k_private "$k_state/journal"
}

# Prints the marks, which name the entries that a rollback needs. Root's are closed to other users.
k_marked() {
  [ -O / ] || ! [ -e /var/lib/kmend ] || echo unknown
  for k_file in "$k_state"/marks/*; do k_print "$k_file"; done
}

# Prints `RUN KIND` for the journal in this folder, newest first. A run's first line tells its kind: 2 if it is routine,
# which is a run of drift with no rollback and no record that matches $1.
k_kinds() {
  {
    printf '1 ./%s\n' *
    find . -maxdepth 2 -type f \( -name manifest.json -o -name '*.log' \) \
      -exec grep -l '"command":"drift"' {} + | sed 's/^/2 /'
    find . -maxdepth 2 -type f \( -name rolled-back -print -o \( -name manifest.json -o -name '*.log' \) \
      -exec grep -l -E "$1" {} + \) | sed 's/^/3 /'
  } | sed -n 's|^\(.\) \./\([0-9]\{8\}T[0-9]\{6\}Z-[0-9a-f]\{4\}\).*|\2 \1|p' | LC_ALL=C sort -r
}

# Might k_prune, with the same three numbers, find anything to remove? One look is enough for a run.
k_may_prune() {
  [ -z "${k_has_looked-}" ] || return 1
  k_has_looked=yes k_fewest=$1 k_day=$2 k_most=$3
  set -- "$k_state"/journal/[0-9]*
  k_oldest=${1##*/}
  [ $# -gt "$k_fewest" ] && { [ $# -gt "$k_most" ] || [ "${k_oldest%%T*}" -lt "$k_day" ]; }
}

# Removes the runs past the newest $1 that are older than the day $2, and routine ones past the newest $3, unless $4
# names them. Routine runs are counted apart, so that they crowd out no other. $5 is for k_kinds.
k_prune() (
  case $4 in *unknown*) exit 0 ;; esac
  cd "$k_state/journal" 2>/dev/null || exit 0
  k_kinds "$5" | {
    last='' routine=0 others=0 old=''
    while read -r run kind; do
      [ "$run" != "$last" ] || continue
      last=$run
      if [ "$kind" = 2 ]; then count=$((routine += 1)); else count=$((others += 1)); fi
      [ "$count" -gt "$1" ] || continue
      [ "${run%%T*}" -lt "$2" ] || { [ "$kind" = 2 ] && [ "$count" -gt "$3" ]; } || continue
      case $4 in *"$run"*) ;; *) old="$old $run.log $run-*" ;; esac
    done
    # shellcheck disable=SC2086 # A list of patterns.
    [ -z "$old" ] || rm -rf -- $old
  }
  exit 0
)
