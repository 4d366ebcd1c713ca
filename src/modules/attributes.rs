//! The `owner`, `group` and `mode` that several modules take.

use super::args::wrong;
use super::{Args, optional};
use crate::host::{Attributes, Entry, Kind, Principal, View, Viewed};
use crate::playbook::{Param, to_text};
use crate::ssh::quote;

pub const OWNER: Param = optional("owner", "A user's name or id.");
pub const GROUP: Param = optional("group", "A group's name or id.");
pub const MODE: Param = optional("mode", "Octal, such as `\"0644\"`, or symbolic, such as `u=rw,g=r`.");

pub struct Wanted {
    pub owner: Option<Principal>,
    pub group: Option<Principal>,
    /// As `chmod` takes it.
    pub mode: Option<String>,
}

impl Wanted {
    pub fn from(args: &Args, view: &mut View) -> Viewed<Self> {
        let owner = args.text("owner")?.map(|name| view.user(&name)).transpose();
        let group = args.text("group")?.map(|name| view.group(&name)).transpose();
        let mode = match args.value("mode")? {
            None => None,
            Some(value) => {
                let bits = value.as_i64().filter(|_| value.is_integer());
                let text = bits.map_or(to_text(&value).trim().replace("0o", "0"), |bits| format!("{bits:04o}"));
                apply_mode(&text, 0, false).ok_or_else(|| wrong("mode", &value, "octal or symbolic"))?;
                if let Some(bits) = bits.filter(|bits| (600..=777).contains(bits)) {
                    view.note(format!("`mode: {bits}` is a decimal number, and means {text}; write \"0{bits}\""));
                }
                Some(text)
            }
        };
        Ok(Self { owner: owner?, group: group?, mode })
    }

    pub fn is_any(&self) -> bool {
        self.owner.is_some() || self.group.is_some() || self.mode.is_some()
    }

    fn over(&self, entry: &Entry) -> Attributes {
        let is_directory = entry.kind == Kind::Directory;
        let has = &entry.attributes;
        let usual = if is_directory { 0o755 } else { 0o644 };
        let mode = self.mode.as_ref().filter(|_| !matches!(entry.kind, Kind::Link(_)));
        Attributes {
            mode: mode.and_then(|mode| apply_mode(mode, has.mode.unwrap_or(usual), is_directory)).or(has.mode),
            owner: self.owner.clone().or(has.owner.clone()),
            group: self.group.clone().or(has.group.clone()),
        }
    }

    /// For a file of which `stat -c '%a %u %g %F'` has printed `line`.
    pub fn would_change(&self, line: &str) -> bool {
        let fields: Vec<&str> = line.splitn(4, ' ').collect();
        let principal = |index: usize| Some(Principal { id: fields.get(index)?.parse().ok()?, name: String::new() });
        let attributes =
            Attributes { mode: u32::from_str_radix(fields[0], 8).ok(), owner: principal(1), group: principal(2) };
        let kind = if line.ends_with("directory") { Kind::Directory } else { Kind::File };
        let entry = Entry { kind, attributes, content: None };
        self.over(&entry) != entry.attributes
    }

    /// The commands that give the owner and the group to the paths that follow them.
    pub fn chown(&self, options: &str) -> impl Iterator<Item = String> {
        let command = move |(program, who): (&str, &Option<Principal>)| {
            Some(format!("{program} -h{options} -- {}", quote(&who.as_ref()?.name)))
        };
        [("chown", &self.owner), ("chgrp", &self.group)].into_iter().filter_map(command)
    }

    /// Likewise for the mode. It follows a link.
    pub fn chmod(&self, options: &str) -> Option<String> {
        self.mode.as_ref().map(|mode| match u32::from_str_radix(mode, 8) {
            Ok(bits) => format!("chmod{options} -- {bits:05o}"),
            Err(_) => format!("chmod{options} -- {}", quote(mode)),
        })
    }

    pub fn apply(&self, view: &mut View, resolved: &str) -> Viewed<()> {
        let entry = view.entry(resolved)?;
        view.put(resolved, Entry { attributes: self.over(&entry), ..entry })
    }
}

fn apply_mode(text: &str, mut mode: u32, is_directory: bool) -> Option<u32> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o7777);
    }
    for clause in text.split(',') {
        let (who, mut actions) = clause.split_at(clause.find(['+', '-', '='])?);
        let mask = |who| Some([0o4700, 0o2070, 0o1007, 0o7777]["ugoa".find(who)?]);
        let mask = if who.is_empty() { 0o7777 } else { who.chars().try_fold(0, |all, who| Some(all | mask(who)?))? };
        while let Some(rest) = actions.get(1..) {
            let (rights, later) = rest.split_at(rest.find(['+', '-', '=']).unwrap_or(rest.len()));
            let right = |right| match right {
                'r' => Some(0o444),
                'w' => Some(0o222),
                'x' => Some(0o111),
                'X' => Some(if is_directory || mode & 0o111 != 0 { 0o111 } else { 0 }),
                's' => Some(0o6000),
                't' => Some(0o1000),
                other => Some((mode >> (3 * "ogu".find(other)?) & 7) * 0o111),
            };
            let bits = rights.chars().try_fold(0, |all, each| Some(all | right(each)?))? & mask;
            mode = match actions.as_bytes()[0] {
                b'+' => mode | bits,
                b'-' => mode & !bits,
                _ => mode & !mask | bits,
            };
            actions = later;
        }
    }
    Some(mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_mean_what_they_do_to_chmod() {
        for (text, before, after) in [
            ("0640", 0o777, Some(0o640)),
            ("u=rw,g=r,o=", 0o777, Some(0o640)),
            ("go-w+x", 0o666, Some(0o655)),
            ("a+X", 0o644, Some(0o644)),
            ("a+X", 0o744, Some(0o755)),
            ("g=u,g+s", 0o700, Some(0o2770)),
            ("0899", 0, None),
            ("z+r", 0, None),
            ("u+é", 0, None),
            ("", 0, None),
        ] {
            assert_eq!(apply_mode(text, before, false), after, "{text}");
        }
    }
}
