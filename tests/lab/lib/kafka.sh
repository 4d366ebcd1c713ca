# shellcheck shell=bash disable=SC2154
# Configures, formats and enables Kafka on hosts that have not booted yet.

CONFIG=/opt/kafka/config

# in_root HOST COMMAND... runs a command on a host's file system before it boots.
in_root() {
    unshare --mount --uts --root="$(root_of "$1")" --mount-proc \
        /usr/bin/env -i PATH=/usr/sbin:/usr/bin sh -ec 'hostname localhost; exec "$@"' sh "${@:2}"
}

commas() {
    local IFS=,
    echo "$*"
}

# add_service HOST UNIT LAUNCHER CONFIG-FILE DATA-FOLDER takes the configuration on standard input.
add_service() {
    local host=$1 unit=$2 launcher=$3 config=$CONFIG/$4 data=$5 root
    root=$(root_of "$host")
    cat >"$root$config"
    chroot "$root" install -d -o kafka -g kafka "${data%/*}" "$data" "/var/log/$unit"
    cat >"$root/etc/systemd/system/$unit.service" <<UNIT
[Unit]
Description=$unit
After=network.target${zookeeper:+$([[ $unit == zookeeper ]] || echo ' zookeeper.service')}

[Service]
User=kafka
Group=kafka
Environment=LOG_DIR=/var/log/$unit${quick:+
Environment=\"KAFKA_OPTS=-XX:TieredStopAtLevel=1 -XX:SharedArchiveFile=/opt/kafka/classes.jsa\"}
ExecStart=/opt/kafka/bin/$launcher $config
LimitNOFILE=4096

[Install]
WantedBy=multi-user.target
UNIT
    ln -s "/etc/systemd/system/$unit.service" "$root/etc/systemd/system/multi-user.target.wants/"
}

# add_kafka HOST UNIT CONFIG-FILE DATA-FOLDER takes the configuration on standard input.
add_kafka() {
    add_service "$1" "$2" kafka-server-start.sh "$3" "$4"
    [[ -z $zookeeper ]] || return 0
    in_root "$1" setpriv --reuid=kafka --regid=kafka --init-groups /opt/kafka/bin/kafka-storage.sh format \
        --cluster-id "$cluster_id" --config "$CONFIG/$3" ${secured:+"${SCRAM_USERS[@]}"} >/dev/null &
    formatting+=($!)
}

# listeners HOST NAME:PORT...
listeners() {
    local listener all=()
    for listener in "${@:2}"; do
        all+=("${listener%:*}://$1:${listener#*:}")
    done
    commas "${all[@]}"
}

# kraft_properties ROLES NODE-ID
kraft_properties() {
    cat <<PROPERTIES
process.roles=$1
node.id=$2
controller.quorum.voters=$(commas "${voters[@]}")
controller.listener.names=CONTROLLER
PROPERTIES
    [[ -z $quick ]] || printf '%s\n' broker.session.timeout.ms=3000 broker.heartbeat.interval.ms=500
}

# broker_properties HOST NODE-ID
broker_properties() {
    local host=$1 id=$2 served=(PLAINTEXT:9092) quorum=()
    [[ -z $secured ]] || served=("${SECURED_LISTENERS[@]}")
    echo "# Who this node is"
    if [[ -n $zookeeper ]]; then
        printf '%s\n' "broker.id=$id" "zookeeper.connect=$(commas "${voting[@]/%/:2181}")"
    elif ((${#dedicated[@]} || id > ${#voting[@]})); then
        kraft_properties broker "$id"
    else
        kraft_properties broker,controller "$id"
        quorum=(CONTROLLER:9093)
    fi
    ((racks == 0)) || echo "broker.rack=rack$(((id - 1) % racks + 1))"
    cat <<PROPERTIES

# Network
listeners=$(listeners '' "${served[@]}" "${quorum[@]}")
advertised.listeners=$(listeners "$host" "${served[@]}")
${secured:+$(secured_properties)
}
# Logs
log.dirs=/var/lib/kafka/data
num.partitions=1
log.retention.hours=168
unclean.leader.election.enable=true

# Internal topics
offsets.topic.num.partitions=3
offsets.topic.replication.factor=${#voting[@]}
transaction.state.log.num.partitions=3
transaction.state.log.replication.factor=${#voting[@]}
transaction.state.log.min.isr=$((${#voting[@]} < 3 ? 1 : 2))
PROPERTIES
}

# controller_properties HOST NODE-ID
controller_properties() {
    kraft_properties controller "$2"
    cat <<PROPERTIES
listeners=CONTROLLER://$1:9093
${secured:+$(secured_properties)
}log.dirs=/var/lib/kafka/controller
unclean.leader.election.enable=true
PROPERTIES
}

zookeeper_properties() {
    local index
    printf '%s\n' dataDir=/var/lib/zookeeper/data clientPort=2181 admin.enableServer=false \
        tickTime=2000 initLimit=10 syncLimit=5
    for index in "${!voting[@]}"; do
        echo "server.$((index + 1))=${voting[index]}:2888:3888"
    done
}

# install_cluster NUMBER BROKER-HOST...; dedicated controllers belong to the first cluster.
install_cluster() {
    local number=$1 members=("${@:2}") voting=("${@:2:3}") dedicated=() voters=() formatting=()
    local cluster_id host id job
    cluster_id=kmend$(head -c 12 /dev/urandom | basenc --base64url)A
    ((number != 1)) || dedicated=("${controllers[@]}")

    id=$((${#dedicated[@]} ? 100 : 0))
    for host in "${dedicated[@]:-${voting[@]}}"; do
        voters+=("$((++id))@$host:9093")
    done
    id=100
    for host in "${dedicated[@]}"; do
        add_kafka "$host" kafka-controller controller.properties /var/lib/kafka/controller \
            <<<"$(controller_properties "$host" $((id + 1)))"
        ((++id))
    done
    id=0
    for host in "${members[@]}"; do
        ((++id))
        add_kafka "$host" kafka server.properties /var/lib/kafka/data <<<"$(broker_properties "$host" "$id")"
        if [[ -n $zookeeper ]] && ((id <= ${#voting[@]})); then
            zookeeper_properties | add_service "$host" zookeeper zookeeper-server-start.sh zookeeper.properties /var/lib/zookeeper/data
            echo "$id" >"$(root_of "$host")/var/lib/zookeeper/data/myid"
        fi
    done
    for job in "${formatting[@]}"; do
        wait "$job"
    done
    {
        echo "bootstrap.servers=$(commas "${members[@]/%/:9092}")"
        [[ -z $secured ]] || sasl_client SASL_PLAINTEXT PLAIN broker
    } >"$(root_of client)/opt/witness/cluster$number.properties"
}
