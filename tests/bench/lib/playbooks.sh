# shellcheck shell=bash disable=SC2154
# The rows that run playbooks on light hosts.

settings() {
    on_all "$(<"$here/settings.sh")"
}

# Runs TOOL in MODE on untuned hosts, as LABEL. A preview must change nothing, and every apply must leave what the first did.
checked_run() {
    local label=$1 tool=$2 mode=$3 playbook=$4 expected
    on_all "$(<"$here/seed.sh")"
    [[ -e $results/untuned ]] || settings >"$results/untuned"
    "run_$tool" "$label" "$mode" "$playbook"
    [[ $tool == kmend ]] || close_connections
    settings >"$results/left"
    expected=$results/untuned
    if [[ $mode == apply ]]; then
        ! cmp -s "$expected" "$results/left" || stop "$label changed nothing"
        expected=$results/${playbook##*/}.applied
        [[ -e $expected ]] || cp "$results/left" "$expected"
    fi
    diff -u "$expected" "$results/left" >&2 || stop "$label left other settings"
}

# rounds PLAYBOOK 'MODE...' TOOL... lets the tools take turns, so that a busy moment hits all alike.
rounds() {
    local round tool mode
    for ((round = 0; round < repeats; round++)); do
        time_floor
        for tool in "${@:3}"; do
            for mode in $2; do
                checked_run "$tool-$mode" "$tool" "$mode" "$1"
            done
        done
    done
}

beside_peers() {
    local tool mode
    start_lab "${HOSTS:-30}" --light --python
    rounds "$here/$1" "$2" kmend "${peers[@]}"
    table "$1 on ${#hosts[@]} hosts; the floor is $(seconds floor) s" Work Tool Seconds 'Times the floor' 'Times kmend'
    for mode in $2; do
        for tool in kmend "${peers[@]}"; do
            cells "$mode" "$tool" "$(seconds "$tool-$mode")" "$(ratio "$tool-$mode" floor)" "$(ratio "$tool-$mode" "kmend-$mode")"
        done
    done
}

row_tune() {
    beside_peers tune.yml 'preview apply'
}

row_mixed() {
    beside_peers mixed.yml apply
}

row_fleet() {
    local size mode
    table 'tune.yml on a small and a large fleet' Work Hosts Seconds 'Times the floor' 'ms per host' 'Peak MB'
    for size in $(((${HOSTS:-200} * 3 + 19) / 20)) "${HOSTS:-200}"; do
        start_lab "$size" --light
        rounds "$here/tune.yml" 'preview apply' kmend
        for mode in preview apply; do
            cells "$mode" "$size" "$(seconds "kmend-$mode")" "$(ratio "kmend-$mode" floor)" \
                "$(figure 1 "$(median "kmend-$mode") * 1000 / $size")" "$(megabytes "kmend-$mode")"
        done
    done
}

# tune.yml with its tasks ten times over, each time on other files.
tenfold() {
    local copy
    sed '/^  tasks:/q' "$here/tune.yml"
    for copy in {0..9}; do
        sed -E "1,/^  tasks:/d; s/kafka(\.conf|\.service|$)/kafka$copy\1/; s/(\{\{ item.key[^}]*\}\})=/\1.$copy=/" "$here/tune.yml"
    done
}

time_both_playbooks() {
    local round mode playbook
    for ((round = 0; round < repeats; round++)); do
        time_floor
        for playbook in tune.yml tenfold.yml; do
            for mode in preview apply; do
                checked_run "$playbook-$mode" kmend "$mode" "$playbook"
            done
        done
    done
}

row_link() {
    local mode playbook
    start_lab "${HOSTS:-3}" --light
    cp "$here"/{tune.yml,kafka.env.j2} "$state/work"
    tenfold >"$state/work/tenfold.yml"
    time_both_playbooks
    delay_link
    time_both_playbooks
    table "${#hosts[@]} hosts; the floor is $(seconds near-floor) s, and $(seconds floor) s at 80 ms" \
        Work Playbook Seconds 'Seconds at 80 ms' 'Round trips over the floor'
    for mode in preview apply; do
        for playbook in tune.yml tenfold.yml; do
            cells "$mode" "$playbook" "$(seconds "near-$playbook-$mode")" "$(seconds "$playbook-$mode")" \
                "$(round_trips "$playbook-$mode")"
        done
    done
}

# Each shape with its usual size.
all_shapes=(files:1000 lines:1000 template:10000 commands:100 steps:100 inventory:5000)

row_shapes() {
    local entry shape size round label flags
    start_lab "${HOSTS:-3}" --light
    table "Other playbooks on ${#hosts[@]} hosts, in seconds" Shape Size Preview Apply 'Preview, converged' 'Peak MB'
    for entry in "${all_shapes[@]}"; do
        shape=${entry%:*}
        for size in "${entry#*:}" "${entry#*:}0"; do
            label=$shape$size flags=(-i inventory "$shape$size.yml")
            [[ $shape != inventory ]] || flags+=(-i "$label.ini" --limit '~broker[0-9]')
            (cd "$state/work" && "$here/shapes" "$shape" "$size")
            for ((round = 0; round < repeats; round++)); do
                on_all "$(<"$here/seed.sh")"
                timed "$label-preview" "$kmend" plan "${flags[@]}"
                timed "$label-apply" "$kmend" apply --yes "${flags[@]}"
                timed "$label-converged" "$kmend" plan "${flags[@]}" --format json
                ! grep -qE '"kind": ?"(file|directory)"' "$results/output" || stop "$label left changes"
            done
            cells "$shape" "$size" "$(seconds "$label-preview")" "$(seconds "$label-apply")" "$(seconds "$label-converged")" \
                "$(megabytes "$label-apply")"
        done
    done
}
