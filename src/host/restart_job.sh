# shellcheck shell=sh
# shellcheck disable=SC2154 # The job_* variables are set by the lines that kmend puts ahead of this file.
# Restarts one Kafka unit. It runs under systemd-run, so it finishes even if the laptop is gone.
# Its arguments are the broker's log folders.

say() { printf '%s=%s\n' "$1" "$2" >>"$k_run/$job_unit.job"; }
note_in_mark() { [ ! -f "$mark" ] || printf '%s=%s\n' "$1" "$2" >>"$mark"; }

is_listening() {
  for port; do grep -q -s ":$port 0*:0000 0A" /proc/net/tcp6 /proc/net/tcp || return 1; done
}

stop_unit() {
  if [ -n "$job_stop_timeout" ]; then
    mkdir -p "${patience%/*}" && printf '[Service]\nTimeoutStopSec=%s\n' "$job_stop_timeout" >"$patience"
  fi
  systemctl daemon-reload
  # Unlike a restart, a stop and a start leave the units that need Kafka stopped.
  for dependant in $job_dependants; do
    ! systemctl is-active -q "$dependant" || dependants="$dependants $dependant"
  done
  systemctl stop "$job_unit"
  # Some units' stop returns before the process has gone, and some never signal it.
  ! k_same_process "$job_pid" "$job_started" || kill -TERM "$job_pid"
  tenths=0
  while k_same_process "$job_pid" "$job_started"; do
    tenths=$((tenths + 1))
    [ "$tenths" -lt 9000 ] || kill -KILL "$job_pid"
    sleep 0.1
  done
}

restore_stop_timeout() {
  [ -f "$patience" ] || return 0
  rm -f "$patience"
  rmdir "${patience%/*}" 2>/dev/null
  systemctl daemon-reload
}

stop_old_process() {
  note_in_mark stopped true
  k_same_process "$job_pid" "$job_started" || return 0
  # A rollback must not wait for a port that only the new files name.
  old_ports=''
  for each in $job_ports; do ! is_listening "$each" || old_ports="$old_ports $each"; done
  note_in_mark old_ports "$old_ports"
  stop_unit
  # Kafka deletes this file as it starts, so now is the only time to look.
  for folder; do [ -f "$folder/.kafka_cleanshutdown" ] || note_in_mark unclean true; done
}

main_pid() { systemctl show -p MainPID "$job_unit" | cut -d= -f2; }

# A unit whose script leaves a daemon behind has no main process. Another main process is systemd's own retry.
still_runs() {
  [ -d "/proc/$main" ] || { [ "$(main_pid)" = 0 ] && k_unit_pids "$job_unit" && systemctl is-active -q "$job_unit"; }
}

# Succeeds once the new process listens on the ports given, and fails if it exits first.
# Slowness is no failure: it may be recovering its logs.
start_unit() {
  systemctl reset-failed "$job_unit" 2>/dev/null
  systemctl start "$job_unit" || return 1
  main=$(main_pid)
  # A reload is slow, and nothing waits for one while the JVM starts.
  restore_stop_timeout
  while still_runs; do
    ! is_listening "$@" || return 0
    sleep 0.1
  done
  return 1
}

restore() {
  [ ! -f "$k_state/journal/$1/restore.sh" ] || sh "$k_state/journal/$1/restore.sh" || say unrestored true
  # Another user's journal is that user's to change, so it runs with that user's rights.
  for folder in /var/tmp/kmend-*; do
    [ -f "$folder/journal/$1/restore.sh" ] || continue
    k_as --reuid "$(stat -c %u "$folder")" --regid "$(stat -c %g "$folder")" --init-groups -- \
      sh "$folder/journal/$1/restore.sh" || say unrestored true
  done
}

roll_back() {
  say failed_at "$(date +%s)"
  say phase restoring
  stop_unit
  for journal in $job_journals; do restore "$journal"; done
  systemctl daemon-reload
  result=failed
  # Under ZooKeeper a broker exits while its last process's session lasts, which is up to 18 s.
  for pause in 0 5 15; do
    [ "$pause" = 0 ] || stop_unit
    sleep "$pause"
    # shellcheck disable=SC2046 # A list of ports.
    if start_unit $(sed -n 's/^old_ports=//p' "$mark"); then
      result=restored
      rm -f "$mark"
      break
    fi
  done
}

restart() {
  stop_old_process "$@"
  if [ -n "$job_exec" ]; then
    say phase executing
    if ! printf '%s\n' "$job_exec" | sh /dev/fd/3 3<&0 </dev/null; then
      note_in_mark exec_failed true
      job_reboot=''
    fi
  fi
  if [ -n "$job_reboot" ]; then
    say phase rebooting
    sync "$mark"
    systemctl reboot && exit
  fi
  say phase starting
  # shellcheck disable=SC2086 # A list of ports.
  if start_unit $job_ports; then result=listening; else roll_back; fi
}

mark=$k_state/marks/$job_unit
patience=/run/systemd/system/$job_unit.d/zzzz-kmend-stop.conf
dependants=''
say job $$
case $job_kind in
restart) restart "$@" ;;
roll_back) roll_back ;;
stop)
  stop_old_process "$@"
  dependants='' result=stopped
  ;;
esac
# shellcheck disable=SC2086 # A list of unit names.
[ -z "$dependants" ] || systemctl start --no-block $dependants
restore_stop_timeout
say phase "$result"
rm -f "$0"
