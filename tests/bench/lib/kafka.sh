# shellcheck shell=bash disable=SC2154
# The rows that need a live cluster.

start_cluster() {
    start_lab "$@"
    lab witness 1 create events 60 3 >/dev/null
}

# Prints how many partitions pass a jq test, by Kafka's own client.
partitions_where() {
    lab witness 1 partitions | jq --exit-status "map(select($1)) | length"
}

is_in_sync() {
    [[ $(partitions_where '(.isr | length) < (.replicas | length)') == 0 ]]
}

time_reports() {
    local round
    for ((round = 0; round < repeats; round++)); do
        time_floor
        timed plan "$kmend" plan -i inventory
        timed status "$kmend" status -i inventory
    done
}

row_cluster() {
    local command
    start_cluster 3 --quick
    timed converge "$kmend" apply --yes -e kmend_soak=0 -i inventory
    timed converged "$kmend" drift -i inventory
    time_reports
    delay_link
    time_reports
    table "3 converged brokers; the floor is $(seconds near-floor) s, and $(seconds floor) s at 80 ms" \
        Command Seconds 'Times the floor' 'Seconds at 80 ms' 'Round trips over the floor'
    for command in plan status; do
        cells "$command" "$(seconds "near-$command")" "$(ratio "near-$command" near-floor)" "$(seconds "$command")" \
            "$(round_trips "$command")"
    done
}

broker_starts() {
    on_all 'systemctl show --value --property InvocationID kafka' | sort
}

# under_producer LABEL COMMAND... runs a roll from a healthy cluster, and checks that it restarted all and lost nothing.
under_producer() {
    local label=$1 before report answers input
    retry 120 is_in_sync || stop "the cluster is not in sync before $label"
    timed elect "$kmend" elect --yes -i inventory
    before=$(broker_starts)
    coproc producer { lab witness 1 produce events; }
    input=${producer[1]}
    exec {answers}<&"${producer[0]}"
    read -r report <&"$answers"
    "${@:2}"
    exec {input}>&-
    read -r report <&"$answers"
    exec {answers}<&-
    wait
    [[ -z $(comm -12 <(echo "$before") <(broker_starts)) ]] || stop "$label left a broker unrestarted"
    jq --exit-status '.failed + .missing == 0' <<<"$report" >/dev/null || stop "$label lost records: $report"
    jq .slowest_send_ms <<<"$report" >>"$results/$label.send"
    partitions_where '.leader != .replicas[0]' >>"$results/$label.misplaced"
}

# one_by_one LABEL COMMAND... also adds a line of idle.awk's figures, after their sum, to LABEL.idle.
one_by_one() {
    local since=$EPOCHSECONDS
    "${@:2}"
    on_all "journalctl --sync; journalctl --quiet --unit kafka --since @$since --output short-unix" | LC_ALL=C sort -n |
        LC_ALL=C awk -f "$here/lib/idle.awk" | awk '{ print $1 + $2 + $3, $0 }' >>"$results/$1.idle" ||
        stop "the journals do not show the turns of $1"
}

row_roll() {
    local round label idle labels=(kmend kmend-auto) roll=("$kmend" roll --all --yes -i inventory -e kmend_soak=0)
    [[ " ${peers[*]} " != *' ansible '* ]] || labels=(ansible "${labels[@]}")
    start_cluster "${HOSTS:-6}" --racks 3 --python
    for ((round = 0; round < repeats; round++)); do
        under_producer kmend one_by_one kmend timed kmend "${roll[@]}"
        under_producer kmend-auto timed kmend-auto "${roll[@]}" -e kmend_max_parallel=auto
        [[ ${labels[0]} == ansible ]] || continue
        under_producer ansible run_ansible ansible apply "$here/roll.yml"
        close_connections
    done
    table "A roll of ${#hosts[@]} brokers in 3 racks, under a producer" \
        Tool Seconds "Times faster than ${labels[0]}" 'Slowest send, ms' 'Partitions off their preferred leader'
    for label in "${labels[@]}"; do
        cells "$label" "$(seconds "$label")" "$(ratio "${labels[0]}" "$label")" "$(largest "$label.send")" \
            "$(largest "$label.misplaced")"
    done
    table 'Milliseconds per broker in which Kafka waited for kmend, one by one, in the median roll' \
        'In all' 'From exit to start' 'From in sync to election' 'From leading to the next stop'
    read -ra idle < <(sort -n "$results/kmend.idle" | sed -n "$((repeats / 2 + 1))p")
    cells "${idle[@]}"
}
