# shellcheck shell=bash
# What a lab has outside its own namespaces: one folder and one cgroup tree, both named after it.

STATE_PREFIX=/var/tmp/kmend-lab-
if [[ -e /sys/fs/cgroup/cgroup.procs ]]; then
    HIERARCHIES=(/sys/fs/cgroup)
elif [[ -e /sys/fs/cgroup/unified ]]; then
    HIERARCHIES=(/sys/fs/cgroup/systemd /sys/fs/cgroup/unified)
else
    HIERARCHIES=(/sys/fs/cgroup/systemd)
fi

fail() {
    echo "lab: $*" >&2
    exit 1
}

choose_lab() {
    ((EUID == 0)) || fail "the lab needs root"
    [[ $1 =~ ^[[:alnum:]][[:alnum:]-]*$ ]] || fail "a lab's name is letters, digits and dashes, not '$1'"
    name=$1 state=$STATE_PREFIX$1 cgroup=kmend-lab-$1
}

# The supervisor holds a lock on the lab's folder for as long as it lives.
is_running() {
    [[ -O $state ]] && ! flock --nonblock --shared "$state" true
}

require_running() {
    is_running || fail "no lab called $name is running"
}

join_cgroup() {
    local hierarchy
    for hierarchy in "${HIERARCHIES[@]}"; do
        mkdir -p "$hierarchy/$cgroup/$1"
        echo 0 >"$hierarchy/$cgroup/$1/cgroup.procs"
    done
}

processes_in() {
    find "${HIERARCHIES[0]}/$cgroup/$1" -name cgroup.procs -exec cat {} + 2>/dev/null || true
}

# Prints the process id, as the caller sees it, of a host's first process.
init_of() {
    local pid
    for pid in $(processes_in "$1/payload"); do
        if grep -qsP "^NSpid:.*\t1$" "/proc/$pid/status"; then
            echo "$pid"
            return
        fi
    done
    return 1
}

# retry SECONDS COMMAND... succeeds as soon as COMMAND does.
retry() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

remove_cgroups() {
    local hierarchy
    processes_in . | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
    for hierarchy in "${HIERARCHIES[@]}"; do
        [[ ! -d $hierarchy/$cgroup ]] || find "$hierarchy/$cgroup" -type d -delete 2>/dev/null || return 1
    done
}

remove_lab() {
    retry 60 remove_cgroups || fail "could not remove the cgroup $cgroup"
    rm -rf "$state"
}
