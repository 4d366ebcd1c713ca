# shellcheck shell=bash disable=SC2154
# The rows for kmend's other commands, and for its decisions about a cluster too large for the lab.

all_commands=(init plan saved-apply status drift audit elect hold release history undo)

# Gives each journal this many more runs.
add_runs() {
    local run
    echo '- {hosts: all, become: true, gather_facts: false, tasks: [copy: "dest=/etc/run content={{ run }}"]}' >"$state/work/small.yml"
    for ((run = 0; run < $1; run++)); do
        lab laptop "$kmend" apply --yes -i inventory small.yml -e "run=$SRANDOM" >"$results/output" 2>&1 || stop 'a small apply failed'
    done
}

# time_commands SUFFIX
time_commands() {
    local round
    for ((round = 0; round < repeats; round++)); do
        timed "init$1" env --chdir "$(mktemp -d -p "$state/work")" "$kmend" init broker1
        timed "plan$1" "$kmend" plan -i inventory --out plan.json
        timed "saved-apply$1" "$kmend" apply --yes -i inventory --plan plan.json
        timed "status$1" "$kmend" status -i inventory
        timed "elect$1" "$kmend" elect --yes -i inventory
        timed "drift$1" "$kmend" drift -i inventory
        # shellcheck disable=SC2016 # The lab's cluster has findings.
        timed "audit$1" sh -c '"$@" || [ $? = 3 ]' sh "$kmend" audit -i inventory
        timed "hold$1" "$kmend" hold -i inventory --reason benchmark
        timed "release$1" "$kmend" release -i inventory
        add_runs 1
        timed "history$1" "$kmend" history -i inventory
        timed "undo$1" "$kmend" undo --yes -i inventory
    done
}

row_commands() {
    local command topic
    start_cluster 3 --quick
    timed converge "$kmend" apply --yes -e kmend_soak=0 -i inventory
    add_runs 20
    time_commands ''
    for topic in more{1..9}; do
        lab witness 1 create "$topic" 60 3 >/dev/null
    done
    add_runs 180
    retry 240 is_in_sync || stop 'the cluster is not in sync'
    # More partitions call for higher limits.
    timed converge "$kmend" apply --yes -e kmend_soak=0 -i inventory
    time_commands 0
    time_floor
    table "Other commands on 3 converged brokers, in seconds; the floor is $(seconds floor) s" \
        Command '60 partitions, 20 past runs' '600 partitions, 200 past runs'
    for command in "${all_commands[@]}"; do
        cells "$command" "$(seconds "$command")" "$(seconds "${command}0")"
    done
}

row_snapshot() {
    printf '\n%s\n\n' 'A generated cluster of 200 brokers'
    cargo test --manifest-path "$here/../../Cargo.toml" --quiet --locked --release --lib huge_cluster -- \
        --nocapture --test-threads 1 | grep -o '[0-9]* partitions: .*' | sort --stable -n
}
