//! `sysctl`: one kernel parameter in one file, as Ansible's module writes it.

use minijinja::value::ValueKind;

use super::lines::{Change, Line, Lines};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::formats::sysctl::same_value;
use crate::host::{View, Viewed};
use crate::model::{Error, Result};
use crate::playbook::{ModuleSpec, Value, to_text};

pub static MODULE: Module = Module {
    spec: ModuleSpec {
        aliases: &["ansible.posix.sysctl"],
        ..spec(
            "sysctl",
            &[
                aliased(required("name", "The parameter."), &["key"]),
                aliased(optional("value", "Its value."), &["val"]),
                optional("state", "`present` or `absent`."),
                optional("sysctl_file", "By default /etc/sysctl.conf."),
                optional("sysctl_set", "Also set the live value."),
                optional("reload", "True by default: also set the live value, of this parameter alone."),
                optional("ignoreerrors", "Write the file even if the kernel has no such parameter."),
            ],
        )
    },
    run,
    target: Some(path),
};

fn path(args: &Args) -> Viewed<String> {
    Ok(args.text("sysctl_file")?.unwrap_or("/etc/sysctl.conf".to_owned()))
}

pub fn kernel_text(key: &str, value: &Value) -> Result<String> {
    let text = match value.kind() {
        ValueKind::Seq => super::strings(value).join(" "),
        _ => to_text(value),
    };
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok("1".to_owned()),
        "false" | "no" | "off" => Ok("0".to_owned()),
        other if other.is_empty() || other.contains(['\n', '\r']) => {
            Err(Error::input(format!("{key} needs a value of one line")))
        }
        _ => Ok(text.trim().to_owned()),
    }
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (path, key) = (path(args)?, args.required("name")?.trim().to_owned());
    let (old, live) = (view.read(&path), view.kernel(&key));
    let (old, live) = (old?.unwrap_or_default(), live?);
    let value = match args.choice("state", &["present", "absent"])? {
        Some("absent") => None,
        _ => Some(kernel_text(&key, &args.value("value")?.unwrap_or(Value::from("")))?),
    };
    if let Some(new) = rewritten(&old, &key, value.as_deref()) {
        view.write(&path, &new)?;
    }
    let is_live = args.flag("reload", true)? || args.flag("sysctl_set", false)?;
    if let (Some(value), true) = (value, is_live && (live.is_some() || !args.flag("ignoreerrors", false)?)) {
        view.set_kernel(&key, &value)?;
    }
    Ok(Outcome::default())
}

/// `None` if the file says so already. Ansible tidies every line when it writes; unlike it, this keeps other keys'
/// duplicates, since dropping the later one would change their value.
fn rewritten(content: &[u8], key: &str, value: Option<&str>) -> Option<Vec<u8>> {
    let lines = Lines::new(content);
    let value_in = |line: Line| pair(&line.text()).filter(|(name, _)| *name == key).map(|(_, now)| now.to_owned());
    let own: Vec<Line> = lines.containing(key).into_iter().filter(|line| value_in(*line).is_some()).collect();
    match (own.last().copied().and_then(value_in), value) {
        (None, None) => return None,
        (Some(now), Some(value)) if same_value(&now, value) => return None,
        _ => {}
    }
    let (new, mut changes) = (value.map(|value| format!("{key}={value}")), Vec::new());
    let mut new = new.as_deref();
    for line in lines.iter() {
        if own.binary_search_by_key(&line.start, |own| own.start).is_ok() {
            changes.extend(new.take().map(|new| Change::Insert(line.start, new)).into_iter().chain([line.removal()]));
        } else {
            changes.extend(tidied(line).map(|text| Change::Replace(line, text.into())));
        }
    }
    Some(lines.with(changes.into_iter().chain(new.map(|new| Change::Insert(lines.end(), new)))))
}

fn pair(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=').filter(|_| !text.trim_start().starts_with(['#', ';']))?;
    Some((name.trim(), value.trim()))
}

/// `None` if it has no blank to lose, or is not UTF-8.
fn tidied(line: Line) -> Option<String> {
    let is_tidy = line.is_ended() && line.bytes().iter().all(u8::is_ascii_graphic);
    let text = if is_tidy { None } else { str::from_utf8(line.bytes()).ok() }?;
    Some(pair(text).map_or_else(|| text.trim().to_owned(), |(name, value)| format!("{name}={value}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_tidies_the_file_but_keeps_what_other_keys_mean() {
        let new = rewritten(b"# c \nb = 1\nk = 5\nb = 2\nk=6", "k", Some("7")).unwrap();
        assert_eq!(new, b"# c\nb=1\nk=7\nb=2\n");
        assert_eq!(rewritten(b"k = 4096  8192\r\n", "k", Some("4096 8192")), None);
        assert_eq!(rewritten(b"k=1\nb=1\n", "k", None).unwrap(), b"b=1\n");
    }
}
