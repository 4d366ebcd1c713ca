//! This layer's part in `crate::fuzz`.

use super::{env_file, ini, jvm, limits, properties, secrets, settings, shell, sysctl, unit};

pub fn samples() -> Vec<Vec<u8>> {
    let samples = [
        "# c\r\na = b \\\n  c\nssl.key.password:\\u00e9\nsasl.jaas.config=a.B required \\\n password=\"x\";\n",
        "A=\"a \\$b\" 'c'\n; x\\\nB = y\\\n z\n",
        "kafka soft nofile 1\n@ops - nofile unlimited # x\n900:1000 hard nofile 100k\n@:20 -\n",
        "vm.a = 1\n-vm/a\nvm.[a-c]*=2 3\n; x\n",
        "[Service]\nEnvironment=\"A=a %%p\" B='\\x41\\u00e9' \\\n C=3\nLimitNOFILE=1:infinity\nTimeoutSec=1min 3.5s\n",
        "1h 2.5min 3us",
        "java -Xmx1g -XX:+UseG1GC -cp a -Xlog:gc*:file=\"a:b\":time --add-opens a=b kafka.Kafka s --override a=b",
        "f() { U=\"$U -a\"; return; }\n[ -f /env.sh ] && . /env.sh || f\ncase $1 in start|x) shift;; esac\ncat <<E\nx\nE\n\
         for i in a; do U+=`dirname $0`; done\nA=${A:=b} exec env B=1 sh -c 'java $U kafka.Kafka \"$@\"' x y",
        include_str!("../../tests/lab/kafka/bin/kafka-server-start.sh"),
        include_str!("../../tests/lab/kafka/bin/kafka-run-class.sh"),
    ];
    samples.map(Vec::from).into()
}

pub fn feed(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let files = [("file", input)];
    let _ = (properties::set(input, "a", &text), env_file::set(input, "A", &text), secrets::mask(&text));
    let _ = (settings::in_diff(&text), settings::in_line(&text), settings::canonical(&text));
    let _ = (ini::parse(&text, ini::Dialect::default()), secrets::hidden_in(&text, &secrets::mask(&text)));
    let account = limits::Account { name: "kafka", uid: 999, groups: &[("ops".to_owned(), 20)] };
    let _ = (limits::effective(&files, &account, "nofile"), limits::hard_open_files(&files));
    let _ = (limits::set_value(input, 1, 1), sysctl::comment_out(input, 2));
    let _ = (sysctl::effective(&files, "vm.b"), sysctl::set(input, "vm.a", &text), sysctl::proc_path(&text));
    let _ = (unit::set(input, "Service", "LimitNOFILE", &text), unit::set_environment(input, "A", &text));
    for value in unit::directives(input).iter().map(|directive| directive.value.as_str()).chain([&*text]) {
        let _ = (unit::words(value), unit::parse_limit(value), unit::parse_timespan(value), jvm::parse_size(value));
    }
    let words: Vec<String> = text.split_whitespace().map(String::from).collect();
    let _ = (jvm::kafka_command_line(&words), jvm::for_trial(&words), jvm::log_files(&words));
    let _ = (jvm::merge(&words, &words), shell::tests::read(input, input));
}
