//! `pam_limits`: one line of a limits file, as Ansible's module writes it.

use super::lines::{Change, Lines};
use super::write::BACKUP;
use super::{Args, Module, Outcome, optional, required, spec};
use crate::host::{Halt, View, Viewed};
use crate::model::Error;
use crate::playbook::ModuleSpec;

pub static MODULE: Module = Module {
    spec: ModuleSpec {
        aliases: &["community.general.pam_limits", "community.general.system.pam_limits"],
        ..spec(
            "pam_limits",
            &[
                required("domain", "A user, `@group` or `*`."),
                required("limit_type", "`soft`, `hard` or `-`."),
                required("limit_item", "Such as `nofile`."),
                required("value", "A number, or `unlimited`."),
                optional("dest", "By default /etc/security/limits.conf."),
                optional("use_max", "Keep the file's value if it is higher."),
                optional("use_min", "Keep the file's value if it is lower."),
                optional("comment", "Text for the end of the line."),
                BACKUP,
            ],
        )
    },
    run,
    target: Some(path),
};

#[rustfmt::skip]
const ITEMS: [&str; 19] = [
    "core", "data", "fsize", "memlock", "nofile", "rss", "stack", "cpu", "nproc", "as", "maxlogins", "maxsyslogins",
    "priority", "locks", "sigpending", "msgqueue", "nice", "rtprio", "chroot",
];

fn path(args: &Args) -> Viewed<String> {
    Ok(args.text("dest")?.unwrap_or("/etc/security/limits.conf".to_owned()))
}

fn amount(item: &str, value: &str) -> Option<i64> {
    let is_unlimited = ["unlimited", "infinity", "-1"].contains(&value) && !["nice", "priority"].contains(&item);
    if is_unlimited { Some(i64::MAX) } else { value.parse().ok() }
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let path = path(args)?;
    let old = view.read(&path);
    if matches!(old, Err(Halt::Unread)) {
        // The lockout guard reads these after any change. Now they share a round trip, and its processes.
        let _ = (view.limits_files(), view.sysctl_at_boot(), view.kernel("fs.nr_open"));
    }
    let old = old?.unwrap_or_default();
    let (domain, value) = (args.required("domain")?, args.required("value")?);
    let kind = args.choice("limit_type", &["soft", "hard", "-"])?.unwrap_or("-");
    let item = args.choice("limit_item", &ITEMS)?.unwrap_or("nofile");
    let (use_max, use_min) = (args.flag("use_max", false)?, args.flag("use_min", false)?);
    let comment = args.text("comment")?.filter(|comment| !comment.is_empty());
    let wanted = amount(item, &value).ok_or_else(|| Error::input(format!("`{value}` is no value for {item}")))?;
    if domain.is_empty() || domain.contains(char::is_whitespace) || comment.as_ref().is_some_and(|it| it.contains('\n'))
    {
        return Err(Error::input("`domain` must be one word, and `comment` one line").into());
    }
    if use_max && use_min {
        return Err(Error::input("give only one of `use_max` and `use_min`").into());
    }
    let line = |old_comment: Option<&str>| {
        let comment = comment.as_deref().or(old_comment).map(|comment| format!("\t#{comment}")).unwrap_or_default();
        format!("{domain}\t{kind}\t{item}\t{value}{comment}")
    };

    let (lines, mut changes, mut is_present) = (Lines::new(&old), Vec::new(), false);
    for found in lines.containing(&domain) {
        let text = found.text();
        let (rule, old_comment) = text.split_once('#').map_or((&*text, None), |(rule, it)| (rule, Some(it)));
        let [has_domain, has_kind, has_item, has_value] = rule.split_whitespace().collect::<Vec<_>>()[..] else {
            continue;
        };
        if has_domain == domain && has_kind.eq_ignore_ascii_case(kind) && has_item.eq_ignore_ascii_case(item) {
            is_present = true;
            let is_kept =
                amount(item, has_value).is_some_and(|has| use_max && has >= wanted || use_min && has <= wanted);
            if has_value != value && !is_kept {
                changes.push(Change::Replace(found, line(old_comment).into()));
            }
        }
    }
    if !is_present {
        view.write(&path, &lines.appending(&line(None)))?;
    } else if !changes.is_empty() {
        view.write(&path, &lines.with(changes))?;
    }
    Ok(Outcome::default())
}
