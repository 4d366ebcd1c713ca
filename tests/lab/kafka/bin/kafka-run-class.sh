#!/bin/bash
# Stands in for Apache's script of this name, which Maven Central lacks: same variables, defaults and flag order.
set -eu
home=$(dirname "$0")/..
name='' daemon='' gc_log=''
while :; do
    case ${1:?usage: $0 [-daemon] [-name NAME] [-loggc] CLASS [ARGUMENT...]} in
    -name) name=$2 && shift ;;
    -loggc) gc_log=yes ;;
    -daemon) daemon=yes ;;
    *) break ;;
    esac
    shift
done

classes=${CLASSPATH:-}
for jar in "$home"/libs/*.jar; do
    classes+=${classes:+:}$jar
done

java=${JAVA_HOME:+$JAVA_HOME/bin/}java
logs=${LOG_DIR:-$home/logs}
defaults='-server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35'
defaults+=' -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15'
jmx='-Dcom.sun.management.jmxremote=true -Dcom.sun.management.jmxremote.authenticate=false'
jmx+=' -Dcom.sun.management.jmxremote.ssl=false'
if [[ $classes == */kafka_2.13-3.* ]]; then
    defaults+=' -Djava.awt.headless=true'
    log4j=-Dlog4j.configuration=file:$home/config/${name:+server-}log4j.properties
else
    log4j=-Dlog4j2.configurationFile=$home/config/${name:+server-}log4j2.properties
fi
if [[ -z $name ]]; then
    # Unlike Apache's, tools get the cheapest start there is: tests share few cores.
    defaults='-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -XX:SharedArchiveFile=/opt/kafka/classes.jsa'
    jmx=''
fi

flags="${KAFKA_HEAP_OPTS:--Xmx256M} ${KAFKA_JVM_PERFORMANCE_OPTS:-$defaults}"
flags+=" ${KAFKA_GC_LOG_OPTS:-${gc_log:+-Xlog:gc*:file=$logs/$name-gc.log:time,tags:filecount=10,filesize=100M}}"
flags+=" ${KAFKA_JMX_OPTS:-$jmx} ${JMX_PORT:+-Dcom.sun.management.jmxremote.port=$JMX_PORT}"
flags+=" -Dkafka.logs.dir=$logs ${KAFKA_LOG4J_OPTS:-$log4j}"
read -ra before <<<"${flags//$'\n'/ }"
extra=${KAFKA_OPTS:-}
read -ra after <<<"${extra//$'\n'/ }"
set -- "$java" "${before[@]}" -cp "$classes" "${after[@]}" "$@"

[[ -z $name ]] || mkdir -p "$logs"
[[ -n $daemon ]] || exec "$@"
nohup "$@" >"$logs/$name.out" 2>&1 </dev/null &
