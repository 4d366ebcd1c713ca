#!/bin/bash
# Starts a ZooKeeper server with the defaults of Apache's script of this name.
set -eu
: "${1:?usage: $0 [-daemon] zookeeper.properties}"
export KAFKA_HEAP_OPTS=${KAFKA_HEAP_OPTS:--Xmx512M -Xms512M}
read -ra options <<<"${EXTRA_ARGS--name zookeeper -loggc}"
if [[ $1 == -daemon ]]; then
    options+=(-daemon)
    shift
fi
exec "$(dirname "$0")/kafka-run-class.sh" "${options[@]}" org.apache.zookeeper.server.quorum.QuorumPeerMain "$@"
