# shellcheck shell=sh
export LOG_DIR=/var/log/kafka
export PID_DIR=/run/kafka
export KAFKA_HEAP_OPTS="-Xmx384m -Xms384m"
export KAFKA_OPTS="$KAFKA_OPTS -XX:TieredStopAtLevel=1 -XX:SharedArchiveFile=/opt/kafka/classes.jsa"
