#!/bin/bash
# Runs once, inside a new Kafka layer with no network: writes the tools' launchers, compiles the
# witness, and archives the classes that a broker and its clients load, so that JVMs start faster.
set -euo pipefail
bin=/opt/kafka/bin

while read -r tool class; do
    cat >"$bin/kafka-$tool.sh" <<LAUNCHER
#!/bin/sh
exec "\$(dirname "\$0")/kafka-run-class.sh" $class "\$@"
LAUNCHER
done <<TOOLS
acls $(grep -qs org/apache/kafka/tools/AclCommand /opt/kafka/libs/kafka-tools-[0-9]* && echo org.apache.kafka.tools || echo kafka.admin).AclCommand
configs kafka.admin.ConfigCommand
features org.apache.kafka.tools.FeatureCommand
leader-election org.apache.kafka.tools.LeaderElectionCommand
metadata-quorum org.apache.kafka.tools.MetadataQuorumCommand
reassign-partitions org.apache.kafka.tools.reassign.ReassignPartitionsCommand
storage kafka.tools.StorageTool
topics org.apache.kafka.tools.TopicCommand
TOOLS
chmod 755 "$bin"/* /opt/witness/run

CLASSPATH=$(printf '%s:' /opt/kafka/libs/*.jar) java -m jdk.compiler/com.sun.tools.javac.Main -d /tmp/classes /opt/witness/*.java
java -m jdk.jartool/sun.tools.jar.Main --create --file /opt/witness/witness.jar -C /tmp/classes .

ip link set lo up
hostname localhost
cat >/tmp/server.properties <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
log.dirs=/tmp/data
PROPERTIES
echo bootstrap.servers=127.0.0.1:9092 >/tmp/client.properties

export LOG_DIR=/tmp KAFKA_JVM_PERFORMANCE_OPTS='-XX:TieredStopAtLevel=1 -XX:DumpLoadedClassList=/tmp/%p.classes'
$bin/kafka-storage.sh format --cluster-id kmend-lab-cluster-000A --config /tmp/server.properties
$bin/kafka-server-start.sh /tmp/server.properties >/tmp/server.log &
$bin/kafka-topics.sh --bootstrap-server 127.0.0.1:9092 --create --topic warm || { cat /tmp/server.log && exit 1; }
$bin/kafka-configs.sh --bootstrap-server 127.0.0.1:9092 --describe --topic warm
/opt/witness/run /tmp/client.properties produce warm </dev/null
/opt/witness/run /tmp/client.properties partitions
kill $!
wait

sed 's/ id: .*//' /tmp/*.classes | awk '!seen[$0]++' >/tmp/all
KAFKA_HEAP_OPTS=-Xmx512M KAFKA_JVM_PERFORMANCE_OPTS='-Xshare:dump -XX:SharedClassListFile=/tmp/all' \
    KAFKA_OPTS=-XX:SharedArchiveFile=/opt/kafka/classes.jsa $bin/kafka-run-class.sh kafka.Kafka
