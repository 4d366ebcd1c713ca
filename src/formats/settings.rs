//! The settings that a diff's lines name, whichever of the usual syntaxes they are in. For showing, never for editing.

use indexmap::IndexMap;

use super::secrets::{CHANGED, MASK};
use super::{jvm, sysctl};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: String,
    /// The variable that carries a JVM flag; for any other setting, its name.
    pub carrier: String,
}

/// A setting's value before and after; `None` where no line sets it.
pub type Values = [Option<String>; 2];

pub fn in_line(line: &str) -> Vec<(Key, String)> {
    let line = line.trim_start_matches('\u{feff}').trim();
    if let [domain, kind @ ("soft" | "hard" | "-"), item, value] =
        line.split_whitespace().take(5).collect::<Vec<_>>()[..]
        && !line.starts_with('#')
        && item.bytes().all(|byte| byte.is_ascii_lowercase())
    {
        return assigned(&format!("{domain} {kind} {item}"), value);
    }
    let exported = line.strip_prefix("export").filter(|rest| rest.starts_with(char::is_whitespace));
    match exported.and_then(|rest| pair(rest.trim_start())).or_else(|| pair(line)) {
        Some(("Environment", value)) => {
            let words = shlex::split(value.trim_end_matches('\\')).unwrap_or_else(|| vec![value.replace('"', "")]);
            words.iter().filter_map(|word| word.split_once('=')).flat_map(|(name, it)| assigned(name, it)).collect()
        }
        Some((name, value)) => assigned(name, value),
        None => Vec::new(),
    }
}

/// `name = value` or `name: value`, after any `-` of sysctl's.
fn pair(line: &str) -> Option<(&str, &str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let line = Some(line.strip_prefix('-').unwrap_or(line)).filter(|line| line.starts_with(is_in_word))?;
    let (name, rest) = line.split_at(line.find(|c| !is_in_word(c) && !matches!(c, '.' | '/' | '-'))?);
    let after_colon = rest.trim_start().strip_prefix(':').filter(|value| value.starts_with(char::is_whitespace));
    Some((name, rest.trim_start().strip_prefix('=').or(after_colon)?.trim_start()))
}

fn assigned(name: &str, value: &str) -> Vec<(Key, String)> {
    let key = |setting: &str| Key { name: setting.to_owned(), carrier: name.to_owned() };
    let words = || value.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    if !words().any(|word| word.starts_with("-X") || word.starts_with("-D")) {
        return vec![(key(name), value.to_owned())];
    }
    words().filter(|word| word.starts_with('-')).map(flag).map(|(name, value)| (key(&name), value.to_owned())).collect()
}

fn flag(word: &str) -> (String, &str) {
    let switch = |prefix, state| Some((format!("-XX:{}", word.strip_prefix(prefix)?), state));
    let sized = ["-Xmx", "-Xms", "-Xmn", "-Xss"].into_iter().find_map(|name| Some((name, word.strip_prefix(name)?)));
    switch("-XX:+", "on").or(switch("-XX:-", "off")).unwrap_or_else(|| {
        let (name, value) = sized.or(word.split_once('=')).unwrap_or((word, "on"));
        (name.to_owned(), value)
    })
}

/// The settings whose values a diff changes.
pub fn in_diff(diff: &str) -> IndexMap<Key, Values> {
    let mut settings: IndexMap<Key, Values> = IndexMap::new();
    for line in diff.lines() {
        let mut sides = ['-', '+'].into_iter().enumerate();
        let Some((side, text)) = sides.find_map(|(side, sign)| Some((side, line.strip_prefix(sign)?))) else {
            continue;
        };
        for (key, value) in in_line(text) {
            settings.entry(key).or_default()[side] = Some(value);
        }
    }
    let has_new_secret = diff.lines().any(|line| line == CHANGED);
    settings.retain(|_, [from, to]| from != to || has_new_secret && to.as_ref().is_some_and(|to| to.contains(MASK)));
    settings
}

/// What all the spellings of a setting share. The open file limit is `nofile`, and each of the heap's sizes is `heap`.
pub fn canonical(setting: &str) -> String {
    match setting {
        _ if setting == "LimitNOFILE" || setting.ends_with(" nofile") => "nofile".to_owned(),
        _ if !setting.starts_with('-') => sysctl::normalize_key(setting),
        _ if ["-Xmx", "-Xms"].map(jvm::key).contains(&jvm::key(setting)) => "heap".to_owned(),
        _ => flag(setting).0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(diff: &str) -> Vec<String> {
        let shown = |(key, values): (Key, Values)| {
            let [from, to] = values.map(Option::unwrap_or_default);
            format!("{}/{}:{from}>{to}", key.carrier, key.name)
        };
        in_diff(diff).into_iter().map(shown).collect()
    }

    #[test]
    fn each_syntax_gives_its_settings() {
        assert_eq!(changes("@@ -1 +1 @@\n x=1\n-a.b = 1\r\n+a.b=2\r\n+#c=3\n+[Service]\n"), ["a.b/a.b:1>2"]);
        assert_eq!(changes("+-a/b: 1\n+c:2\n+d e=3\n+export =4\n"), ["a/b/a/b:>1", "export/export:>4"]);
        assert_eq!(changes("+kafka\tsoft nofile 9\n+# soft nofile 1\n"), ["kafka soft nofile/kafka soft nofile:>9"]);
        assert_eq!(
            changes("-export H=\"-Xmx1g -Xms1g -XX:-A\"\n+export H=\"-Xmx6g -Xms1g -XX:+A\"\n"),
            ["H/-Xmx:1g>6g", "H/-XX:A:off>on"]
        );
        assert_eq!(changes("+Environment=\"O=-Da=b -server\" B=1\n"), ["O/-Da:>b", "O/-server:>on", "B/B:>1"]);
    }

    #[test]
    fn a_masked_value_changes_only_if_the_diff_says_so() {
        let diff = "-O=-Xmx1g -Dpassword=********\n+O=-Xmx2g -Dpassword=********\n";
        assert_eq!((changes(diff).len(), changes(&format!("{diff}{CHANGED}\n")).len()), (1, 2));
    }

    #[test]
    fn spellings_of_one_setting_share_a_name() {
        let pairs = [("-Xms", "-Xmx6g"), ("-XX:+UseG1GC", "-XX:UseG1GC"), ("LimitNOFILE", "kafka soft nofile")];
        for (a, b) in pairs.into_iter().chain([("vm/swappiness", "vm.swappiness"), ("-XX:A=1", "-XX:A")]) {
            assert_eq!(canonical(a), canonical(b));
        }
        assert_eq!(canonical("-Xmx"), "heap");
    }
}
