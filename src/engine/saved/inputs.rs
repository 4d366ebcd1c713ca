//! What a step is given beyond the text that the plan shows, as a digest. Secrets are taken out first.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use minijinja::value::ValueKind;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::super::step::Call;
use super::record::readable;
use crate::formats::secrets::{MASK, is_secret_key, mask, regex};
use crate::formats::vaulted;
use crate::modules::{self, Args, public_part, strings};
use crate::playbook::{Task, Template, Value, to_text};

/// The digests of the archives that tasks send, which most hosts share.
#[derive(Default)]
pub struct Archives(HashMap<(*const Task, String), String>);

pub fn digest(call: &Call, shown: &str, archives: &mut Archives) -> String {
    let render = |template: &Template| {
        let rendered = call.scope.render(&template.with_expressions_replaced(&names_a_secret, MASK));
        rendered.ok().flatten().unwrap_or_default()
    };
    let is_bound = |name: &str| match name {
        "chdir" => true,
        // These only decide whether it runs.
        "creates" | "removes" => false,
        // As `chpasswd` and `--password-stdin` do, a command may say that all its input is a secret.
        "stdin" if names_a_secret(shown) => false,
        _ => !call.is_secret,
    };
    let arguments = call.task.args.iter().filter(|(name, _)| is_bound(name));
    let mut inputs: Vec<String> = arguments.map(|(name, it)| public(name, &render(it))).collect();
    inputs.sort();
    inputs.push(format!("{} as {}", call.task.module.name, mask(&call.identity.to_string())));
    if !call.is_secret {
        inputs.extend(call.task.environment.iter().map(|it| public("environment", &render(it))));
        inputs.extend(archives.digest(call));
    }
    sha256(&format!("{inputs:?}"))
}

impl Archives {
    fn digest(&mut self, call: &Call) -> Option<String> {
        let src = modules::sent_archive(&Args { task: &call.task, scope: &call.scope }).ok()??;
        let key = (Arc::as_ptr(&call.task), src);
        if !self.0.contains_key(&key) {
            let bytes = call.task.read_file("files", &key.1).ok()?.bytes;
            let content = if vaulted::is_file(&bytes) { MASK.to_owned() } else { mask(&readable(&bytes)) };
            self.0.insert(key.clone(), sha256(&content));
        }
        self.0.get(&key).cloned()
    }
}

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// Wider than what a diff masks: nobody sees these values, so nobody would notice that one is a secret.
fn is_secret_name(name: &str) -> bool {
    static MORE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?i-u)^vault|(?:pass|pwd?|auth|cookie|session|sig|signature)$"));
    is_secret_key(name) || MORE.is_match(name)
}

fn names_a_secret(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_secret_name)
}

/// A named value, without its secrets.
fn public(name: &str, value: &Value) -> String {
    let shown = match value.kind() {
        _ if is_secret_name(name) => MASK.to_owned(),
        ValueKind::Map => {
            let keys = value.try_iter().into_iter().flatten();
            let mut entries: Vec<_> =
                keys.map(|key| public(&to_text(&key), &value.get_item(&key).unwrap_or_default())).collect();
            entries.sort();
            format!("{entries:?}")
        }
        // Joined, since a flag makes the next word a secret.
        ValueKind::Seq if matches!(name, "argv" | "extra_opts") => {
            let words = strings(value);
            format!("{} words: {}", words.len(), mask(&words.join(" ")))
        }
        ValueKind::Seq => {
            format!("{:?}", Vec::from_iter(value.try_iter().into_iter().flatten().map(|it| public("", &it))))
        }
        _ if matches!(name, "url" | "src" | "checksum") && to_text(value).contains("://") => {
            public_url(&to_text(value))
        }
        _ => mask(&to_text(value)),
    };
    format!("{}={shown}", vaulted::mask(name))
}

fn public_url(url: &str) -> String {
    let url = vaulted::mask(url);
    let base = public_part(&url);
    // A `?` may also stand in the password, ahead of the host.
    let address = base.split_once("://").map_or("", |(_, address)| address);
    let query = url.split_once(&format!("{address}?")).map_or("", |(_, query)| query);
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((name, value)) if name != "key" => public(name, &value.into()),
        _ => MASK.to_owned(),
    });
    format!("{}?{:?}", mask(&base), Vec::from_iter(pairs))
}

#[cfg(test)]
mod tests {
    use minijinja::value::Serde;

    use super::*;

    fn with(name: &str, json: &str, word: &str) -> String {
        let value: serde_json::Value = serde_json::from_str(&json.replace("WORD", word)).unwrap();
        public(name, &Serde(value).into())
    }

    #[test]
    fn nothing_that_is_hashed_depends_on_a_secret() {
        for (name, json) in [
            ("url_password", r#""WORD""#),
            ("url", r#""https://WORD@h/a?x=1&sig=WORD&key=WORD&access_token=WORD&WORD""#),
            ("src", r#""https://me:a?b=WORD@h/a.tgz""#),
            ("headers", r#"{"Cookie": "WORD", "Authorization": "Basic WORD", "X-API-Key": "WORD"}"#),
            ("body", r#"{"users": [{"name": "a", "password": "WORD"}]}"#),
            ("environment", r#"{"SSHPASS": "WORD", "https_proxy": "http://me:WORD@proxy"}"#),
            ("argv", r#"["tool", "--password", "WORD"]"#),
            ("stdin", r#""a=1\nssl.key.password=WORD""#),
        ] {
            assert_eq!(with(name, json, "aaa"), with(name, json, "bbb"));
        }
    }

    #[test]
    fn all_else_counts() {
        for (name, json) in [
            ("url", r#""https://me:p@h/a?sig=s&topic=WORD""#),
            ("checksum", r#""sha256:WORD""#),
            ("body", r#"{"password": "p", "topics": [{"name": "WORD"}]}"#),
            ("environment", r#"{"TARGET": "WORD"}"#),
            ("stdin", r#""WORD""#),
        ] {
            assert_ne!(with(name, json, "aaa"), with(name, json, "bbb"));
        }
        assert_ne!(with("argv", r#"["rm", "a b"]"#, ""), with("argv", r#"["rm", "a", "b"]"#, ""));
    }
}
