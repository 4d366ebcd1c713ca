# shellcheck shell=sh
# shellcheck disable=SC2154 # k_separator is set by the line that is sent ahead of this file.
# Functions that kmend defines once in each remote shell. They prefer builtins: a fork costs more than all else here.

if [ -O / ]; then
  k_state=/var/lib/kmend k_run=/run/kmend
else
  k_state=/var/tmp/kmend-$(id -u)
  k_run=$k_state
fi

# Starts a record. Whatever is printed next is its last field.
k_record() {
  k_kind=$k_separator$1
  shift
  printf '%s\0' "$k_kind" "$@"
}

# Prints a small text file without a fork.
k_print() {
  [ -r "$1" ] || return 0
  while IFS= read -r k_line || [ -n "$k_line" ]; do printf '%s\n' "$k_line"; done <"$1"
}

k_newline='
'
k_count=0 k_queued='' k_items='' k_limits='' k_link=''

# Has k_flush report the attributes of $1, and its content if it is a file of at most $2 bytes.
k_queue() {
  case $k_queued in *"$k_separator$2$1$k_separator"*) return ;; esac
  k_count=$((k_count + 1))
  eval "k_item_$k_count=\$1"
  k_queued=$k_queued$k_separator$2$1$k_separator k_items="$k_items \"\$k_item_$k_count\"" k_limits="$k_limits$2 "
  [ "$k_count" -lt 64 ] || k_flush
}

# Ends a series of k_path and k_folder.
k_flush() {
  [ "$k_count" = 0 ] || eval "k_details $k_items"
  k_count=0 k_queued='' k_items='' k_limits='' k_link=''
}

k_details() {
  # If a path has gone since the walk, the lines no longer match the paths.
  k_stats=$(stat -c %s:%a:%u:%g:%U:%G -- "$@") || k_stats=''
  for k_item; do
    k_limit=${k_limits%% *} k_limits=${k_limits#* }
    k_attributes=${k_stats%%"$k_newline"*} k_stats=${k_stats#*"$k_newline"}
    [ -n "$k_attributes" ] || k_attributes=$(stat -c %s:%a:%u:%g:%U:%G -- "$k_item") || continue
    k_record attributes "$k_item" "$k_attributes"
    if [ "${k_attributes%%:*}" -le "$k_limit" ] && [ -f "$k_item" ]; then
      k_record content "$k_item"
      cat -- "$k_item" || k_record unreadable "$k_item"
    fi
  done
}

# Reports every folder and link on the way to $1, and leaves the resolved path in k_at. Fails if nothing is there.
k_walk() {
  k_rest=$1 k_at='' k_hops=0
  while [ -n "$k_rest" ]; do
    k_name=${k_rest%%/*}
    case $k_rest in */*) k_rest=${k_rest#*/} ;; *) k_rest='' ;; esac
    case $k_name in
    '' | .) continue ;;
    ..) k_at=${k_at%/*} && continue ;;
    esac
    k_next=$k_at/$k_name
    if [ -L "$k_next" ]; then
      [ "$k_next" = "$k_link" ] || { k_link='' && k_link_to=$(readlink -- "$k_next") && k_link=$k_next; } || return
      k_record link "$k_next" "$k_link_to"
      [ -n "$k_rest" ] || k_queue "$k_next" -1
      k_hops=$((k_hops + 1))
      [ "$k_hops" -le 40 ] || return
      case $k_link_to in /*) k_at='' ;; esac
      k_rest=$k_link_to${k_rest:+/$k_rest}
    elif [ -d "$k_next" ]; then
      k_record directory "$k_next"
      k_at=$k_next
    elif [ -e "$k_next" ]; then
      if [ -f "$k_next" ]; then k_record file "$k_next"; else k_record special "$k_next"; fi
      k_at=$k_next
      return 0
    else
      if [ -x "$k_at/" ]; then k_record absent "$k_next"; else k_record denied "$k_next"; fi
      return 1
    fi
  done
}

# Reports the path $1, with its content if it is a file of at most $2 bytes.
k_path() {
  ! k_walk "$1" || k_queue "${k_at:-/}" "$2"
}

# Lists the names in the folder $1 that end in $2, and reports each as k_path does.
k_folder() {
  k_walk "$1" && [ -d "$k_at" ] || return 0
  k_listed=$k_at
  [ -r "$k_listed" ] || return 0
  k_record listing "$k_listed" "$2"
  for k_file in "$k_listed"/*"$2"; do
    [ -e "$k_file" ] || [ -L "$k_file" ] || continue
    k_record name "$k_listed" "$2" "${k_file##*/}"
    k_path "$k_file" "$3"
  done
}

# Reports kernel values. `read` would not do: dash takes a byte at a time, and the kernel gives only the first.
k_kernel() {
  for k_file; do
    [ ! -w "$k_file" ] || k_record writable "$k_file"
  done
  k_record values
  grep -s -a -H -m 1 -e '' -- "$@"
}

k_processes() {
  k_record boot
  k_print /proc/sys/kernel/random/boot_id
  # The brackets keep grep from finding itself.
  # shellcheck disable=SC2013 # These paths hold no blanks.
  for k_file in $(grep -l -s -E 'kafka\.Kafka|Supported[K]afka' /proc/[0-9]*/cmdline); do
    k_proc=${k_file%/cmdline}
    k_record process "${k_proc#/proc/}" "$(readlink "$k_proc/exe")" "$(readlink "$k_proc/cwd")"
    cat "$k_proc/stat" "$k_proc/status" "$k_proc/cgroup" "$k_proc/limits"
    k_record arguments
    cat "$k_file"
    k_record environment
    cat "$k_proc/environ"
  done 2>/dev/null
  return 0
}

# Is the process $1 still the one that started at tick $2?
k_same_process() {
  { read -r k_line <"/proc/$1/stat"; } 2>/dev/null || return 1
  k_started=$2
  # shellcheck disable=SC2086 # Splits the fields that follow the command's name.
  set -- ${k_line##*) }
  [ "$1" != Z ] && [ "${20}" = "$k_started" ]
}

# Leaves the PIDs of the unit $1 in k_pids. Fails if it has none.
k_unit_pids() {
  k_pids=''
  for k_top in /sys/fs/cgroup /sys/fs/cgroup/systemd; do
    for k_file in "$k_top"/*.slice/"$1"/cgroup.procs "$k_top"/*.slice/*.slice/"$1"/cgroup.procs; do
      [ ! -r "$k_file" ] || while read -r k_line; do k_pids="$k_pids $k_line"; done <"$k_file"
    done
  done
  [ -n "$k_pids" ]
}

k_unit_io() {
  k_unit_pids "$1"
  for k_pid in $k_pids; do k_print "/proc/$k_pid/io"; done 2>/dev/null
}

# Reports what kmend keeps here about restarts and holds.
k_ledger() {
  for k_file in "$k_state"/marks/*.service; do
    [ -f "$k_file" ] || continue
    k_record mark "${k_file##*/}"
    k_print "$k_file"
  done
  for k_file in "$k_run"/*.service.job; do
    [ -f "$k_file" ] || continue
    k_name=${k_file##*/}
    # The last to name itself is in charge: the shell that launches a job, then the job.
    k_alive=no
    while IFS='=' read -r k_key k_value; do
      [ "$k_key" != job ] || if [ -d "/proc/$k_value" ]; then k_alive=yes; else k_alive=no; fi
    done <"$k_file"
    k_record job "${k_name%.job}" "$k_alive"
    k_print "$k_file"
  done
  for k_file in /var/lib/kmend/holds/*; do
    [ -f "$k_file" ] || continue
    k_record hold
    k_print "$k_file"
  done
}

k_is_held() {
  for k_file in /var/lib/kmend/holds/*; do
    [ -f "$k_file" ] || continue
    k_until=$(sed -n 's/^until=//p' "$k_file")
    [ -n "$k_until" ] && [ "$k_until" -le "$(date +%s)" ] || return 0
  done
  return 1
}

# Prints the name of the user whose name or id is $1. BusyBox takes only names.
k_user() {
  while IFS=: read -r k_name _ k_id _; do
    [ "$k_id" != "$1" ] || { printf '%s\n' "$k_name" && return; }
  done </etc/passwd
  printf '%s\n' "$1"
}

# Takes setpriv's options, "--" and a command. Only root can switch, and only root needs to.
k_as() {
  if [ -O / ] && setpriv --version >/dev/null 2>&1; then
    setpriv "$@"
    return
  fi
  k_id=$2
  while [ "$1" != -- ]; do shift; done
  shift
  # shellcheck disable=SC2016 # For the user's shell.
  if [ -O / ]; then su -s /bin/sh -c 'exec "$0" "$@"' -- "$(k_user "$k_id")" "$@"; else "$@"; fi
}

# Makes a folder that only this user can enter, and refuses one that someone else planted.
k_private() {
  [ -d "$1" ] || (umask 077 && mkdir -p -- "$1") || return
  if [ -L "$1" ] || ! [ -O "$1" ]; then
    echo "$1 is a link or belongs to another user" >&2
    return 1
  fi
}

k_lock() {
  k_private "$k_run" && command exec 9>>"$k_run/lock" || return
  if flock -n 9; then
    printf '%s\n' "$1" >"$k_run/lock"
    trap k_busy EXIT
  else
    k_status=$?
    exec 9>&-
    [ "$k_status" = 1 ] || return "$k_status"
    k_print "$k_run/lock"
    return 75
  fi
}

# Between requests a timer runs. If the laptop is silent for $1 seconds it ends this shell, which frees the lock.
k_idle() {
  {
    trap 'kill $!; exit' TERM
    sleep "$1" &
    wait $! && kill -KILL $$
  } </dev/null >/dev/null 2>&1 9>&- &
  k_timer=$!
}

k_busy() {
  [ -z "${k_timer-}" ] || kill "$k_timer" 2>/dev/null
  k_timer=''
}

# Runs a user's command on pipes of its own, so that nothing it leaves behind can write into later replies.
k_isolated() {
  {
    k_status=$(
      { { {
        (
          if [ "${kmend_login_lc_all+set}" ]; then LC_ALL=$kmend_login_lc_all; else unset LC_ALL; fi
          eval "$1"
        ) 4>&- 5>&- 6>&-
        echo $? >&5
      } 2>&1 >&4 | cat >&2; } 4>&1 | cat >&6; } 5>&1
    )
  } 6>&1 9>&-
  return "${k_status:-255}"
}
