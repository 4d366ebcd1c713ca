# shellcheck shell=sh
# shellcheck disable=SC2154 # k_run is the prelude's.
# The host's lock, which lasts as long as this shell hears from the laptop.

k_watcher='' k_requests=0

# Takes the lock for the holder $1, until the laptop is silent for $2 seconds. Returns 75 if another run has it.
k_lock() {
  [ -z "$k_watcher" ] || return 0
  k_private "$k_run" && command exec 9>>"$k_run/lock" || return
  if flock -n 9; then
    printf '%s\n' "$1" >"$k_run/lock"
    k_watch "$2" &
    k_watcher=$!
    trap 'kill "$k_watcher"' EXIT
  else
    k_status=$?
    exec 9>&-
    [ "$k_status" = 1 ] || return "$k_status"
    k_print "$k_run/lock"
    return 75
  fi
}

# Ends the shell, which frees the lock, once it has waited $1 seconds for the same request.
k_watch() {
  # A redirection on the call would keep a copy of the lock's descriptor.
  exec </dev/null >/dev/null 2>&1 9>&-
  trap 'kill $!; exit' TERM
  k_seen='' k_waited=0
  while kill -0 $$; do
    sleep 5 &
    # A task may have killed it.
    wait $! || { [ $? -gt 128 ] && continue; } || exit
    k_awaited=''
    read -r k_awaited <"$k_run/awaited"
    [ -n "$k_awaited" ] && [ "$k_awaited" = "$k_seen" ] || k_seen=$k_awaited k_waited=0
    [ $((k_waited += 5)) -lt "$1" ] || kill -KILL $$
  done
}

# These two enclose each request. A file tells the watcher, so that they cost no process.
k_busy() { [ -z "$k_watcher" ] || true >"$k_run/awaited"; }
k_idle() { [ -z "$k_watcher" ] || echo $((k_requests += 1)) >"$k_run/awaited"; }
