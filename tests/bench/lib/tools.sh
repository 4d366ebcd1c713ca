# shellcheck shell=bash disable=SC2154
# How each tool previews and applies a playbook. Each run_TOOL takes LABEL, preview or apply, and the playbook.

run_kmend() {
    local verb=(apply --yes)
    [[ $2 == apply ]] || verb=(plan)
    timed "$1" "$kmend" "${verb[@]}" -i inventory "$3"
}

# like_ansible LABEL MODE PLAYBOOK [VARIABLE=VALUE...] COMMAND...
like_ansible() {
    local flags=(-i inventory -f 50 -e ansible_python_interpreter=/usr/bin/python3)
    [[ $2 == apply ]] || flags+=(--check --diff)
    timed "$1" env LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=true "${@:4}" "${flags[@]}" "$3"
}

run_ansible() {
    local ansible
    ansible=$("$here/install" ansible)
    like_ansible "$@" "$ansible/bin/ansible-playbook"
}

run_mitogen() {
    local ansible plugins
    ansible=$("$here/install" ansible)
    plugins=("$ansible"/lib/python*/site-packages/ansible_mitogen/plugins/strategy)
    like_ansible "$@" ANSIBLE_STRATEGY=mitogen_linear ANSIBLE_STRATEGY_PLUGINS="${plugins[0]}" "$ansible/bin/ansible-playbook"
}

run_volant() {
    local ansible volant
    ansible=$("$here/install" ansible)
    volant=$("$here/install" volant)
    like_ansible "$@" XDG_RUNTIME_DIR="$state/home" VOLANT_PYTHON="$ansible/bin/python" \
        VOLANT_AGENT_DIR="$volant/bin" "$volant/bin/volant" playbook
}

# Runs the playbook's twin in Python.
run_pyinfra() {
    local pyinfra flags=(--yes)
    pyinfra=$("$here/install" pyinfra)
    [[ $2 == apply ]] || flags=(--dry --diff)
    echo "brokers = [$(printf '"%s", ' "${hosts[@]}")]" >"$state/work/inventory.py"
    timed "$1" "$pyinfra/bin/pyinfra" --sudo --parallel 50 "${flags[@]}" inventory.py "${3%.yml}.py"
}

# Ansible and Volant leave SSH connections open on the lab's laptop, which would give the next run a warm start.
close_connections() {
    processes_in laptop | xargs --no-run-if-empty kill 2>/dev/null || true
}
