#!/bin/bash
# Starts a broker or controller with the defaults of Apache's script of this name.
set -eu
: "${1:?usage: $0 [-daemon] server.properties [--override KEY=VALUE]...}"
export KAFKA_HEAP_OPTS=${KAFKA_HEAP_OPTS:--Xmx1G -Xms1G}
read -ra options <<<"${EXTRA_ARGS--name kafkaServer -loggc}"
if [[ $1 == -daemon ]]; then
    options+=(-daemon)
    shift
fi
exec "$(dirname "$0")/kafka-run-class.sh" "${options[@]}" kafka.Kafka "$@"
