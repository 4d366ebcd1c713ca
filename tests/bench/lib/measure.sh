# shellcheck shell=bash disable=SC2154
# One lab at a time, timed commands on its laptop, and tables of the results.

lab() {
    "$here/../lab/lab" "$1" "$name" "${@:2}"
}

# start_lab HOSTS [OPTION...] also forgets the last lab's results.
start_lab() {
    stop_lab
    rm -f "$results"/*
    mapfile -t hosts < <(seq -f broker%g "$1")
    lab up --hosts "$@" >/dev/null
    # Every tool gets the key exchange that kmend picks. OpenSSH's default would double the floor.
    echo '    KexAlgorithms curve25519-sha256' >>"$state/home/.ssh/config"
}

stop_lab() {
    ! is_running || lab down
}

# Runs a script as root on every host, without SSH, and prints what it says in the hosts' order.
on_all() {
    local host
    for host in "${hosts[@]}"; do
        lab host "$host" sh -euc "$1"
    done
}

# timed LABEL COMMAND... adds the command's microseconds to LABEL.time, and its peak KiB to LABEL.memory.
timed() {
    # shellcheck disable=SC2016 # The laptop's shell expands these, so that entering the lab is not timed.
    lab laptop bash -ec 'began=${EPOCHREALTIME/[.,]/}
        /usr/bin/time --format %M --append --output "$0.memory" "$@"
        echo $((${EPOCHREALTIME/[.,]/} - began)) >>"$0.time"' "$results/$1" "${@:2}" </dev/null >"$results/output" 2>&1 || {
        tail -n 30 "$results/output" >&2
        stop "$1 failed"
    }
    echo "bench: $row: $1: $(($(tail -n 1 "$results/$1.time") / 1000)) ms" >&2
}

time_floor() {
    timed floor xargs --max-procs 0 --arg-file <(printf '%s\n' "${hosts[@]}") -I HOST ssh HOST sudo true
}

stop() {
    echo "bench: $row: $*" >&2
    exit 1
}

# In seconds.
median() {
    sort -n "$results/$1.time" | awk '{ all[NR] = $1 } END { print (all[int((NR + 1) / 2)] + all[int(NR / 2) + 1]) / 2e6 }'
}

largest() {
    sort -n "$results/$1" | tail -n 1
}

# figure DECIMALS EXPRESSION
figure() {
    awk "BEGIN { printf \"%.$1f\", $2 }"
}

seconds() {
    figure 2 "$(median "$1")"
}

megabytes() {
    figure 0 "$(largest "$1.memory") * 1024 / 1e6"
}

ratio() {
    figure 2 "$(median "$1") / $(median "$2")"
}

# table TITLE HEADING...
table() {
    printf '\n%s\n\n' "$1"
    shift
    cells "$@"
    printf '|---%.0s' "$@"
    echo '|'
}

cells() {
    printf '| %s ' "$@"
    echo '|'
}

# Puts 40 ms each way between the laptop and the hosts. It needs no netem, which some kernels lack.
# The times so far become those of near-LABEL.
delay_link() {
    local file
    for file in "$results"/*.time; do
        mv "$file" "$results/near-${file##*/}"
    done
    # shellcheck disable=SC2016 # For the laptop's shell.
    lab laptop bash -ec 'address=$(ip -4 -brief address show lab | awk "{ print \$3 }")
        ip tuntap add near mode tap
        ip tuntap add far mode tap
        ip address flush dev lab
        ip address add "$address" dev near
        ip link set near up
        ip link set far master lab arp off up
        ip link set lab arp off
        vde_switch --daemon --hub --tap near --sock /run/delay
        setsid -f sh -c "sleep infinity | wirefilter -v /run/delay:tap://far -d 40"' </dev/null >"$results/delay" 2>&1 ||
        stop "could not delay the link: $(<"$results/delay")"
    # The hosts know the laptop by the bridge's address. This first login to each is not timed.
    on_all 'ip neighbour flush all'
    local host
    for host in "${hosts[@]}"; do
        retry 20 lab laptop ssh -n "$host" true || stop "$host does not answer over the delayed link"
    done
}

# What the delay added to LABEL, less what it added to the floor, in round trips.
round_trips() {
    figure 1 "($(median "$1") - $(median "near-$1") - $(median floor) + $(median near-floor)) / 0.08"
}
