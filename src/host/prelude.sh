# shellcheck shell=sh
# shellcheck disable=SC2154 # k_separator is set by the line that is sent ahead of this file.
# Functions that each remote shell and each restart job has. They prefer builtins: a fork costs more than all else here.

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

# Prints the files of the services, in the given folders, that may start Kafka.
k_kafka_units() {
  k_last=''
  for k_folder; do
    shift
    # shellcheck disable=SC3013 # Every sh has -ef.
    [ "$k_folder" -ef "$k_last" ] || set -- "$@" "$k_folder"/*.service
    k_last=$k_folder
  done
  grep -l -s -E '^ExecStart *=.*[Kk]afka' -- "$@"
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
