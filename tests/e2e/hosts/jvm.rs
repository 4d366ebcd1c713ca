//! The JVM's flags: units, environment files and start scripts.

use super::*;

const OWN: &str = "/etc/systemd/system/kafka.service.d/zz-kmend.conf";
const UNIT: &str = "/etc/systemd/system/kafka.service.d/override.conf";
const WRAPPER: &str = "/opt/kafka/bin/wrapper.sh";
const DEFAULTS: &str = "/etc/default/kafka";

pub(super) fn cases(bench: &Bench) {
    the_unit_is_edited_where_it_wins(bench);
    a_script_is_edited_where_it_wins(bench);
    what_cannot_be_changed_safely_is_an_error(bench);
    flags_that_would_stop_the_jvm_are_caught(bench);
    a_unit_that_was_not_reloaded_owes_a_restart(bench);
    an_unseen_override_is_not_restarted_for_ever(bench);
    a_removed_flag_owes_a_restart(bench);
}

fn heap() -> String {
    only("jvm", "kmend_heap: 512m")
}

fn with_unit<'a>(bench: &'a Bench, lines: &str, files: &[(&str, &str)]) -> &'a Bench {
    bench.given(&[&[(UNIT, &*format!("[Service]\n{lines}\n"))], files].concat())
}

/// The wrapper's own lines start at line 2.
fn with_wrapper<'a>(bench: &'a Bench, lines: &str, defaults: &str) -> &'a Bench {
    let script = format!("#!/bin/bash\n{lines}\nexec \"$(dirname \"$0\")/kafka-server-start.sh\" \"$@\"\n");
    with_unit(bench, &format!("ExecStart=\nExecStart={WRAPPER} {CONFIG}"), &[(WRAPPER, &script), (DEFAULTS, defaults)])
}

/// The last -Xmx that real systemd and the real shell hand to a `java` that only prints its arguments.
fn next_heap(bench: &Bench) -> String {
    bench.sh(
        r#"mkdir -p /run/echo/bin; cd /etc/systemd/system; rm -f /run/echo/said
        printf '#!/bin/sh\necho $JAVA_TOOL_OPTIONS "$@" $_JAVA_OPTIONS\n' >/run/echo/bin/java; chmod 755 /run/echo/bin/java
        cp kafka.service echo.service; cp -r kafka.service.d echo.service.d
        printf '[Service]\nType=oneshot\nEnvironment=JAVA_HOME=/run/echo\nStandardOutput=file:/run/echo/said\n' >echo.service.d/zzz.conf
        systemctl daemon-reload; systemctl reset-failed; systemctl start echo; rm -r echo.service*
        grep -o -e '-Xmx[^ ]*' /run/echo/said | tail -n 1"#,
    )
}

fn the_unit_is_edited_where_it_wins(bench: &Bench) {
    // An export in a profile never reaches a service.
    bench.given(&[]).and("echo 'export KAFKA_HEAP_OPTS=\"-Xms512m -Xmx512m\"' >/etc/profile.d/kafka.sh");
    bench.apply(&heap()).has("notes", "-Xmx1G -Xms1G: /opt/kafka/bin/kafka-server-start.sh:").has("changes", OWN);
    assert_eq!(next_heap(bench), "-Xmx512m");

    let agent = "-javaagent:/opt/witness/witness.jar=7071 -Dodd=%%p";
    for (lines, defaults, winner) in [
        // Without quotes only the first flag counts.
        ("Environment=KAFKA_HEAP_OPTS=-Xms300m -Xmx300m", "", "override.conf:2"),
        (
            "EnvironmentFile=/etc/default/kafka\nEnvironment=KAFKA_HEAP_OPTS=-Xmx2g",
            "\nKAFKA_HEAP_OPTS=-Xmx3g",
            "kafka:2",
        ),
        ("\nEnvironment=_JAVA_OPTIONS=-Xmx2g", "", "override.conf:3"),
        (&format!("Environment=\"KAFKA_OPTS=-Xmx2g {agent}\""), "", "override.conf:2"),
    ] {
        with_unit(bench, lines, &[(DEFAULTS, defaults)]).apply(&heap()).has("notes", &format!("{winner} was winning"));
        assert_eq!(next_heap(bench), "-Xmx512m", "{lines}");
    }
    assert!(bench.read(UNIT).contains(&format!("-Xmx512m {agent}")));

    with_unit(bench, "Environment=\"KAFKA_JVM_PERFORMANCE_OPTS=-XX:+UseParallelGC -server\"", &[]);
    bench.plan("--tags=jvm", 0).lacks("changes", "G1");
    bench.apply("--tags=jvm -e '{kmend_jvm_flags: [-XX:+UseG1GC]}'");
    assert!(!bench.read(UNIT).contains("Parallel"));
}

fn a_script_is_edited_where_it_wins(bench: &Bench) {
    let source = "[ -r /etc/default/kafka ] && . /etc/default/kafka";
    for (lines, defaults, edited) in [
        ("export KAFKA_HEAP_OPTS=-Xmx2g", "", WRAPPER),
        ("export KAFKA_OPTS=\"$KAFKA_OPTS -Xmx2g \\\n  -Dhost=$(hostname)\"", "", WRAPPER),
        (source, "export KAFKA_HEAP_OPTS='-Xmx2g' # ours", DEFAULTS),
        // Not exported, until the unit sets it.
        (source, "KAFKA_HEAP_OPTS=-Xmx2g", DEFAULTS),
        ("[ -n \"$KAFKA_HEAP_OPTS\" ] || export KAFKA_HEAP_OPTS=-Xmx2g", "", OWN),
    ] {
        with_wrapper(bench, lines, defaults).apply(&heap()).has("changes", edited).has("restart_pending", "-Xmx512m");
        assert_eq!(next_heap(bench), "-Xmx512m", "{lines}");
    }
    let java = "KAFKA_HEAP_OPTS=-Xmx2g\nexec java $KAFKA_HEAP_OPTS -cp \"$CLASSPATH\" kafka.Kafka \"$@\"";
    with_wrapper(bench, java, "")
        .plan(&heap(), 0)
        .has("changes", "+KAFKA_HEAP_OPTS=\\\"-Xmx512m -Xms512m")
        .lacks("changes", OWN);
    let start = "/opt/kafka/bin/kafka-server-start.sh";
    with_unit(bench, "", &[])
        .and(&format!("sed -i 's/^export KAFKA_HEAP.*/export KAFKA_HEAP_OPTS=\"-Xmx2g\"/' {start}"));
    bench.apply(&heap()).has("changes", start).lacks("changes", OWN);
    assert_eq!(next_heap(bench), "-Xmx512m");

    let odd = "-Dodd=$(id)'\"%p`";
    let arguments = only("jvm", &format!("kmend_jvm_flags: [{odd:?}]"));
    with_wrapper(bench, "export KAFKA_JVM_PERFORMANCE_OPTS=\"-server\"", "").apply(&arguments);
    next_heap(bench);
    assert!(bench.read("/run/echo/said").contains(odd));
    with_unit(bench, "", &[]).apply(&arguments);
    next_heap(bench);
    assert!(bench.read("/run/echo/said").contains(odd));
}

fn what_cannot_be_changed_safely_is_an_error(bench: &Bench) {
    for lines in [
        "export KAFKA_HEAP_OPTS=\"-Xmx$(calc)m\"",
        "export KAFKA_HEAP_OPTS=$(cat /etc/heap)",
        "SIZE=2g; export KAFKA_OPTS=\"-Xmx$SIZE\"",
        "if [ \"$(nproc)\" -gt 1 ]; then export KAFKA_HEAP_OPTS=-Xmx2g; fi",
        r#"export KAFKA_OPTS=${KAFKA_OPTS_UNSET:-"-Xmx$(calc)m -Dhost=$(hostname)"}"#,
        "if [ \"$(hostname)\" = a ]; then export KAFKA_HEAP_OPTS=-Xmx2g; exec /opt/kafka/bin/kafka-server-start.sh \"$@\"; fi",
    ] {
        with_wrapper(bench, lines, "").plan(&heap(), 1).has("errors", "wrapper.sh:2: KAFKA_");
    }
    let default = r#"export KAFKA_JMX_OPTS=${KAFKA_JMX_OPTS:-"-Xmx2g -Dhost=$(hostname)"}"#;
    with_wrapper(bench, default, "").plan(&heap(), 1).has("errors", "only the start can tell");
    let zookeeper = ("/etc/systemd/system/zookeeper.service", "[Service]\nEnvironmentFile=-/etc/default/kafka\n");
    with_unit(bench, "EnvironmentFile=/etc/default/kafka", &[(DEFAULTS, "KAFKA_HEAP_OPTS=-Xmx1g"), zookeeper]);
    bench.plan(&heap(), 1).has("errors", "zookeeper.service reads this file too");
    bench.given(&[]).plan(&only("jvm", "kmend_heap: 1g, kmend_jvm_flags: [-Xmx2g]"), 2).has("errors", "given twice");
    let java =
        |flags| format!("ExecStart=\nExecStart=/usr/bin/java {flags} -cp /opt/kafka/libs/* kafka.Kafka {CONFIG}");
    for flags in ["-Xms1g -Xmx1g", "$KAFKA_HEAP_OPTS -Xmx1g", "-server"] {
        with_unit(bench, &java(flags), &[]).plan(&heap(), 1).has("errors", "override.conf:3: ");
    }
    with_unit(bench, &java("-server $JAVA_OPTS"), &[]).plan(&heap(), 0).has("changes", "JAVA_OPTS=-Xms512m -Xmx512m");
}

fn flags_that_would_stop_the_jvm_are_caught(bench: &Bench) {
    let flag = |flag| only("jvm", &format!("kmend_jvm_flags: ['{flag}']"));
    bench.given(&[]).plan(&flag("-XX:+PrintGCDateStamps"), 5).has("guards", "PrintGCDateStamps");
    bench.plan(&flag("-Xlog:gc:file=/var/log/none/gc.log"), 5).has("guards", "/var/log/none is missing");
}

fn a_unit_that_was_not_reloaded_owes_a_restart(bench: &Bench) {
    let write =
        format!("mkdir {DROP_INS}; printf '[Service]\\nEnvironment=\"KAFKA_HEAP_OPTS=-Xms512m -Xmx512m\"\\n' >{UNIT}");
    bench.given(&[]).and(&write).plan(&heap(), 0).lacks("changes", "file").has("restart_pending", "-Xmx512m");
    kmend(&bench.0, &format!("apply --allow no-spare-replica,no-spare-voter {}", heap())).succeeded();
    bench.and("grep -q Xmx512m /proc/$(systemctl show -p MainPID --value kafka)/cmdline").plan(&heap(), 0).is_empty();
}

fn an_unseen_override_is_not_restarted_for_ever(bench: &Bench) {
    with_wrapper(bench, "eval \"$(printf 'export KAFKA_%s_OPTS=-Xmx300m' HEAP)\"", "").apply(&heap());
    // File times count in whole seconds.
    bench.and("sleep 2").restart().plan(&heap(), 1).has("errors", "wrapper.sh:2: kafka.service asks for -Xms512m");
    bench.plan(ONLY_PROPERTIES, 0).is_empty();
}

fn a_removed_flag_owes_a_restart(bench: &Bench) {
    let unit = "Environment=\"KAFKA_HEAP_OPTS=-Xms256m -Xmx512m\"";
    with_unit(bench, &format!("{unit} KAFKA_JMX_OPTS=-Xmx300m"), &[]).restart();
    with_unit(bench, unit, &[]).plan(ONLY_PROPERTIES, 0).has("restart_pending", "-Xmx512m");
}

#[test]
fn a_controller_does_not_get_the_brokers_heap_from_a_shared_script() {
    let bench = Bench(Lab::kafka(1).quick().controllers(1).colocated().start());
    bench.plan(&heap(), 0).has("changes", OWN).lacks("changes", "kafka-controller");
    bench.and("sed -i 's/^export KAFKA_HEAP.*/export KAFKA_HEAP_OPTS=-Xmx1G/' /opt/kafka/bin/kafka-server-start.sh");
    bench.plan(&heap(), 1).has("errors", "take their heap from the same line");
}
