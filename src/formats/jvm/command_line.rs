//! The command line of a running Kafka process.

use super::{CLASS_PATH_FLAGS, options};

pub const MAIN_CLASSES: [&str; 2] = ["kafka.Kafka", "io.confluent.support.metrics.SupportedKafka"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandLine {
    pub java: String,
    /// All that stands before the main class, without the class path.
    pub flags: Vec<String>,
    pub class_path: Option<String>,
    pub config: String,
    pub overrides: Vec<(String, String)>,
}

/// `None` for any other process, also one that merely mentions Kafka's main class.
pub fn kafka_command_line(argv: &[String]) -> Option<CommandLine> {
    let (java, arguments) = argv.split_first()?;
    if !java.rsplit('/').next()?.starts_with("java") {
        return None;
    }
    let (mut flags, mut class_path, mut length) = (Vec::new(), None, 0);
    for option in options(arguments).take_while(|option| option[0].starts_with(['-', '@'])) {
        length += option.len();
        match (option, option[0].strip_prefix("--class-path=")) {
            ([flag, path], _) if CLASS_PATH_FLAGS.contains(&flag.as_str()) => class_path = Some(path.clone()),
            (_, Some(path)) => class_path = Some(path.to_owned()),
            _ => flags.extend_from_slice(option),
        }
    }
    let [main_class, config, rest @ ..] = &arguments[length..] else { return None };
    let overrides = rest.iter().filter_map(|word| override_of(word)).collect();
    let command_line = CommandLine { java: java.clone(), flags, class_path, config: config.clone(), overrides };
    MAIN_CLASSES.contains(&main_class.as_str()).then_some(command_line)
}

/// The key and value in one of the arguments that follow Kafka's config file.
pub fn override_of(argument: &str) -> Option<(String, String)> {
    let pair = argument.strip_prefix("--override=").unwrap_or(argument);
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    (argument != "--override").then(|| (key.to_owned(), value.to_owned()))
}

pub fn without_class_path(flags: &[String]) -> Vec<String> {
    let is_class_path = |flag: &str| CLASS_PATH_FLAGS.contains(&flag) || flag.starts_with("--class-path=");
    options(flags).filter(|option| !is_class_path(&option[0])).flatten().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::super::flags;
    use super::*;

    #[test]
    fn flags_stand_on_both_sides_of_the_class_path() {
        let argv = "/bin/java -Xmx1G -cp a:b --add-opens c=d kafka.Kafka s.conf --override e=f=g --override=h=i";
        let expected = CommandLine {
            java: "/bin/java".into(),
            flags: flags("-Xmx1G --add-opens c=d"),
            class_path: Some("a:b".into()),
            config: "s.conf".into(),
            overrides: vec![("e".into(), "f=g".into()), ("h".into(), "i".into())],
        };
        assert_eq!(kafka_command_line(&flags(argv)), Some(expected));
    }

    #[test]
    fn other_processes_are_not_kafka() {
        for argv in ["", "grep kafka.Kafka log", "java Tool kafka.Kafka a", "java kafka.Kafka", "java -cp"] {
            assert_eq!(kafka_command_line(&flags(argv)), None, "{argv}");
        }
    }
}
