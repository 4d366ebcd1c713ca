# shellcheck shell=bash disable=SC2154
# The laptop, the hosts and the network between them.

SUBNET=10.77.0
declare -A address_of

root_of() {
    echo "$state/hosts/$1/root"
}

on() {
    "$here/lab" host "$name" "$@"
}

# make_laptop HOST... gives the laptop its bridge, its names for the hosts, and its SSH settings.
make_laptop() {
    local host last=10 ssh=$state/home/.ssh
    ip -batch - <<COMMANDS
link set lo up
link add lab type bridge
address add $SUBNET.1/24 dev lab
link set lab up
rule add priority 1 to $SUBNET.0/24 ipproto tcp dport 22 lookup main
rule add priority 2 to $SUBNET.0/24 ipproto tcp prohibit
COMMANDS
    echo "127.0.0.1 localhost $HOSTNAME" >"$state/names"
    for host; do
        address_of[$host]=$SUBNET.$((++last))
        echo "${address_of[$host]} $host" >>"$state/names"
    done
    mkdir -m 700 "$ssh"
    ssh-keygen -q -t ed25519 -N '' -C admin -f "$ssh/id_ed25519"
    printf '%s\n' 'Host *' '    User admin' '    IdentityFile ~/.ssh/id_ed25519' >"$ssh/config"
}

make_host() {
    local host=$1 folder=$state/hosts/$1 root
    root=$(root_of "$host")
    mkdir -p "$root" "$folder"/{upper,work}
    mount -t overlay "$host" -o "lowerdir=$LAB_LAYERS,upperdir=$folder/upper,workdir=$folder/work" "$root"
    tar -C "$here/host" -c --owner=0 --group=0 --mode=u=rwX,go=rX . | tar -C "$root" -x
    echo "$host" >"$root/etc/hostname"
    tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
    cp "$state/names" "$root/etc/hosts"

    ssh-keygen -q -t ed25519 -N '' -C '' -f "$root/etc/ssh/ssh_host_ed25519_key"
    echo "$host,${address_of[$host]} $(<"$root/etc/ssh/ssh_host_ed25519_key.pub")" >>"$state/home/.ssh/known_hosts"
    install -d -m 700 -o 1000 -g 1000 "$root/home/admin/.ssh"
    install -m 600 -o 1000 -g 1000 "$state/home/.ssh/id_ed25519.pub" "$root/home/admin/.ssh/authorized_keys"

    ip -batch - <<COMMANDS
netns add $host
link add $host type veth peer name eth0 netns $host
link set $host master lab up
COMMANDS
    ip -netns "$host" -batch - <<COMMANDS
link set lo up
address add ${address_of[$host]}/24 dev eth0
link set eth0 up
COMMANDS
}

# boot HOST COMMAND... keeps a host running with COMMAND as its first process.
boot() {
    local host=$1
    (
        local status=133
        # That status is how systemd-nspawn reports a reboot.
        while ((status == 133)); do
            status=0
            (
                join_cgroup "$host"
                exec systemd-nspawn --directory="$(root_of "$host")" --machine="$host" --register=no --keep-unit \
                    --console=pipe --resolv-conf=off --timezone=off --link-journal=no --quiet \
                    --network-namespace-path="/run/netns/$host" /usr/lib/lab/boot "${@:2}"
            ) || status=$?
            find "${HIERARCHIES[@]/%//$cgroup/$host}" -type d -delete
        done
    ) >"$state/hosts/$host/console" 2>&1 &
}

give_up() {
    cat "$state/hosts/$1/console" >&2
    on "$1" journalctl --no-pager --lines=60 >&2 || true
    fail "$1 $2"
}

listens() {
    [[ -n $(ss --net="$1" --no-header --listening --tcp "sport = $2") ]]
}

await_port() {
    retry 240 listens "$1" "$2" || give_up "$1" "does not listen on port $2"
}
