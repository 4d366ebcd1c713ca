//! `sysctl`: one kernel parameter in one file, as Ansible's module writes it.

use minijinja::value::ValueKind;

use super::lines::Lines;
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
    let mut lines = Lines::new(content);
    let texts = lines.texts();
    let pairs = texts.iter().map(|text| text.split_once('=').filter(|_| !text.trim().starts_with(['#', ';'])));
    let pairs: Vec<_> = pairs.map(|pair| pair.map(|(name, value)| (name.trim(), value.trim()))).collect();
    let own: Vec<usize> = (0..pairs.len()).filter(|&index| pairs[index].is_some_and(|(name, _)| name == key)).collect();
    match (own.last().and_then(|&index| pairs[index]), value) {
        (None, None) => return None,
        (Some((_, now)), Some(value)) if same_value(now, value) => return None,
        _ => {}
    }
    for (index, text) in texts.iter().enumerate().filter(|(_, text)| !text.contains(char::REPLACEMENT_CHARACTER)) {
        lines.replace(index, &pairs[index].map_or(text.trim().to_owned(), |(name, value)| format!("{name}={value}")));
    }
    lines.remove(&own);
    if let Some(value) = value {
        lines.insert(own.first().copied().unwrap_or(lines.len()), &format!("{key}={value}"));
    }
    Some(lines.bytes())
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
