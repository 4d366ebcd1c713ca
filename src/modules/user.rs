//! `user`: makes, changes or removes an account.

use std::collections::BTreeSet;

use super::group::id_in;
use super::{Args, Command, Module, Outcome, Reading, aliased, optional, required, spec};
use crate::host::{Kind, View, Viewed, all, parent};
use crate::model::Error;
use crate::ssh::{print_bytes, quote};

pub static MODULE: Module = Module {
    spec: spec(
        "user",
        &[
            aliased(required("name", "The account."), &["user"]),
            optional("state", "`present` or `absent`."),
            optional("uid", "Its id."),
            optional("non_unique", "Allow an id that another account has."),
            optional("group", "Its own group."),
            optional("groups", "Its other groups; it leaves those that are not named."),
            optional("append", "Leave no group."),
            optional("comment", "Its description."),
            optional("home", "Its home folder."),
            optional("shell", "Its shell."),
            optional("system", "A new account gets an id from the system's range."),
            aliased(optional("create_home", "True by default: make the home if it is missing."), &["createhome"]),
            optional("move_home", "Move the old home to a new `home`."),
            optional("password", "The password's hash."),
            optional("update_password", "`always`, the default, or `on_create`."),
            optional("remove", "With `absent`, remove its home too."),
            optional("force", "With `absent`, remove it even while it is in use."),
        ],
    ),
    run,
    target: None,
};

/// Fills `$k_home` from /etc/skel, with the mode that `useradd` would give it.
const MAKE_HOME: &str = r#"mkdir -p -- "$k_home" && { ! [ -d /etc/skel ] || cp -RP /etc/skel/. "$k_home"; } &&
k_mode=$(awk '$1 == "HOME_MODE" { m = $2 } $1 == "UMASK" { u = $2 } END { print m ? "0" m : "0777 & ~0" (u ? u : 22) }' /etc/login.defs) &&
chmod "$(printf %o "$(($k_mode))")" "$k_home" && chown -hR -- "$k_user:" "$k_home""#;

struct Account<'a> {
    uid: &'a str,
    gid: &'a str,
    comment: &'a str,
    home: &'a str,
    shell: &'a str,
}

/// A command as the plan shows it, and as it runs.
type Step = (String, String);

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let name = args.required("name")?;
    let lookup = format!("getent passwd -- {}", quote(&name));
    let record = view.probe_text(&lookup)?;
    let account = Account::parse(&record);
    let state = args.choice("state", &["present", "absent"])?.unwrap_or("present");
    let mut outcome = if state == "absent" {
        let options = switch(args, "force", " -f")?.to_owned() + switch(args, "remove", " -r")?;
        if let (Some(account), true) = (&account, args.flag("remove", false)?) {
            super::kafka_data::spare(view, "removing the home", account.home, true)?;
        }
        let removal = Command::plain(format!("userdel{options} -- {}", quote(&name)));
        if account.is_some() { Outcome::running(removal) } else { Outcome::default() }
    } else {
        let mut steps = match &account {
            None => create(args, view, &name)?,
            Some(account) => modify(args, view, &name, account)?,
        };
        steps.extend(password(args, view, &name, account.is_none())?);
        let (texts, scripts): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
        let script = format!("{} && {lookup}", scripts.join(" && "));
        match texts.is_empty() {
            true => described(&record),
            false => Outcome::running(Command { text: texts.join(" && "), script, reading: Reading::Line(described) }),
        }
    };
    if args.value("groups")?.is_some() {
        outcome = outcome.with("groups", args.comma_list("groups")?.join(","));
    }
    for (flag, default) in [("system", false), ("create_home", true), ("append", false), ("move_home", false)] {
        outcome = outcome.with(flag, args.flag(flag, default)?);
    }
    Ok(outcome.with("name", name).with("state", state))
}

impl<'a> Account<'a> {
    fn parse(record: &'a str) -> Option<Self> {
        let [_, _, uid, gid, comment, home, shell] = record.lines().next()?.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { uid, gid, comment, home, shell })
    }
}

fn described(record: &str) -> Outcome {
    let Some(Account { uid, gid, comment, home, shell }) = Account::parse(record) else { return Outcome::default() };
    let ids = Outcome::default().with("uid", uid.parse::<u32>().ok()).with("group", gid.parse::<u32>().ok());
    ids.with("comment", comment).with("home", home).with("shell", shell)
}

fn switch(args: &Args, name: &str, option: &'static str) -> Viewed<&'static str> {
    Ok(if args.flag(name, false)? { option } else { "" })
}

fn shown(command: String) -> Step {
    (command.clone(), command)
}

fn group_id(view: &mut View, group: &str) -> Viewed<Option<u32>> {
    Ok(id_in(&view.probe_text(format!("getent group -- {}", quote(group)))?))
}

/// The options that `useradd` and `usermod` share, for what differs from `account`.
fn options(args: &Args, view: &mut View, account: Option<&Account>) -> Viewed<String> {
    let mut options = String::new();
    if let Some(uid) = args.number::<u32>("uid")?.filter(|uid| account.is_none_or(|it| it.uid != uid.to_string())) {
        options += &format!(" -u {uid}{}", switch(args, "non_unique", " -o")?);
    }
    if let Some(group) = args.text("group")? {
        let id = group_id(view, &group)?;
        if account.is_none_or(|it| it.gid.parse().ok() != id) {
            options += &format!(" -g {}", quote(&group));
        }
    }
    let has = account.map_or([None; 3], |it| [it.comment, it.home, it.shell].map(Some));
    for ((name, option), has) in [("comment", "-c"), ("home", "-d"), ("shell", "-s")].into_iter().zip(has) {
        if let Some(value) = args.text(name)?.filter(|value| Some(value.as_str()) != has) {
            let moves = if name == "home" && account.is_some() { switch(args, "move_home", " -m")? } else { "" };
            options += &format!(" {option} {}{moves}", quote(&value));
        }
    }
    Ok(options)
}

fn create(args: &Args, view: &mut View, name: &str) -> Viewed<Vec<Step>> {
    let (namesake, options) = (group_id(view, name), options(args, view, None));
    let (namesake, mut options, mut steps) = (namesake?, options?, Vec::new());
    if namesake.is_some() && args.value("group")?.is_none() {
        options += " -N";
    }
    let groups = args.comma_list("groups")?;
    if !groups.is_empty() {
        options += &format!(" -G {}", quote(&groups.join(",")));
    }
    let has_home = args.flag("create_home", true)?;
    if let Some(home) = args.text("home")?.filter(|_| has_home) {
        let above = parent(home.trim_end_matches('/'));
        if view.kind(above)? == Kind::Absent {
            steps.push(shown(format!("mkdir -p -- {}", quote(above))));
        }
    }
    let (home, system) = (if has_home { "-m" } else { "-M" }, switch(args, "system", " -r")?);
    steps.push(shown(format!("useradd{options} {home}{system} -- {}", quote(name))));
    Ok(steps)
}

fn modify(args: &Args, view: &mut View, name: &str, account: &Account) -> Viewed<Vec<Step>> {
    let home = args.text("home")?.unwrap_or(account.home.to_owned());
    let is_moved = home != account.home && args.flag("move_home", false)?;
    let lacks_home = match args.flag("create_home", true)? && !is_moved {
        true => view.kind(&home).map(|kind| kind == Kind::Absent),
        false => Ok(false),
    };
    let (options, groups) = (options(args, view, Some(account)), memberships(args, view, name));
    let (options, mut steps) = (options? + &groups?, Vec::new());
    if !options.is_empty() {
        steps.push(shown(format!("usermod{options} -- {}", quote(name))));
    }
    if lacks_home? {
        let script = format!("(k_home={} k_user={}; {MAKE_HOME})", quote(&home), quote(name));
        steps.push((format!("make the home {home}"), script));
    }
    Ok(steps)
}

/// The option that gives an account its other groups, unless it has them.
fn memberships(args: &Args, view: &mut View, name: &str) -> Viewed<String> {
    if args.value("groups")?.is_none() {
        return Ok(String::new());
    }
    let groups = args.comma_list("groups")?;
    let wanted = all(groups.iter().map(|group| group_id(view, group)));
    let ids = view.probe_text(format!("id -G -- {}", quote(name)))?;
    let ids: Vec<Option<u32>> = ids.split_whitespace().map(|id| id.parse().ok()).collect();
    // Its own group comes first, and counts whether it is named or not.
    let wanted: BTreeSet<_> = wanted?.into_iter().chain(ids.first().copied()).collect();
    let (has, append) = (BTreeSet::from_iter(ids), switch(args, "append", " -a")?);
    let is_met = if append.is_empty() { wanted == has } else { wanted.is_subset(&has) };
    Ok(if is_met { String::new() } else { format!("{append} -G {}", quote(&groups.join(","))) })
}

fn password(args: &Args, view: &mut View, name: &str, is_new: bool) -> Viewed<Option<Step>> {
    let Some(hash) = args.text("password")? else { return Ok(None) };
    if format!("{name}{hash}").contains([':', '\n']) {
        return Err(Error::input("`name` and `password` cannot hold a colon or a newline").into());
    }
    let is_kept = args.choice("update_password", &["always", "on_create"])? == Some("on_create");
    let lookup = format!("getent shadow -- {}", quote(name));
    if !is_new && (is_kept || view.probe_text(lookup)?.split(':').nth(1) == Some(&hash)) {
        return Ok(None);
    }
    // Through a pipe, so that the hash stays out of the process list.
    let script = format!("{} | chpasswd -e", print_bytes(format!("{name}:{hash}\n").as_bytes()));
    Ok(Some((format!("chpasswd -e (for {name})"), script)))
}
