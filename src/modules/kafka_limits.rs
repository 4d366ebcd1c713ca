//! `kafka_limits`: a floor under the open file limit, for Kafka's unit and for its user's logins.

use super::kafka_unit::{HEADER, OWN_FILE, edit_unit, note_winner};
use super::lines::Lines;
use super::{Args, Module, Outcome, optional, spec};
use crate::formats::{limits, unit};
use crate::host::{Capacity, LIMITS_FOLDER, Memo, Node, OPEN_FILES, View, Viewed};
use crate::model::Error;

pub static MODULE: Module = Module {
    spec: spec("kafka_limits", &[optional("nofile", "The least that the soft and hard limits may be.")]),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let Some(wanted) = args.number::<u64>("nofile")? else { return Ok(Outcome::default()) };
    raise(view, wanted).map(|()| Outcome::default())
}

pub fn raise(view: &mut View, wanted: u64) -> Viewed<()> {
    let (nodes, capacity) = (view.chosen_nodes(), view.capacity());
    // These are needed once the nodes are known, and can share a round trip with them.
    let _ = (view.limits_files(), view.kind(&own_file()));
    let (nodes, capacity) = (nodes?, capacity?);
    let floor = wanted.min(capacity.open_files);
    for node in &nodes {
        if floor < wanted {
            view.note(format!("this host caps open files at {floor}, so that is the limit rather than {wanted}"));
        }
        let (unit, logins) = (raise_unit(view, node, floor, &capacity), raise_logins(view, node, floor, &capacity));
        unit.and(logins)?;
        check_process(view, node, floor)?;
    }
    Ok(())
}

fn own_file() -> String {
    format!("{LIMITS_FOLDER}/{OWN_FILE}")
}

/// The files say enough. If a restart would not bring it in either, a script lowers the limit.
fn check_process(view: &mut View, node: &Node, floor: u64) -> Viewed<()> {
    let Some((now, _)) = node.process.as_ref().map(|process| process.open_files).filter(|(soft, _)| *soft < floor)
    else {
        return Ok(());
    };
    let next = view.next_start(node)?;
    if next.reasons.iter().any(|reason| reason.starts_with(OPEN_FILES))
        || view.memo(Memo::Restarted, &node.unit)?.is_some()
    {
        return Ok(());
    }
    let error =
        Error::task(format!("{} allows {floor} open files or more, but Kafka was started with {now}", node.unit))
            .hint("remove the `ulimit` or the `su` from its start script, so that the unit decides");
    Err(Error { location: next.launch.unit.last("ExecStart").map(|line| line.at.clone()), ..error }.into())
}

/// Without `PAMName=` a service opens no PAM session, so only this limit reaches the broker.
fn raise_unit(view: &mut View, node: &Node, floor: u64, capacity: &Capacity) -> Viewed<()> {
    let files = view.unit_files(&node.unit)?;
    let declared = files.open_files();
    if declared.is_some_and(|((soft, _), _)| soft >= floor) {
        return Ok(());
    }
    declared.inspect(|(_, at)| note_winner(view, "LimitNOFILE", &at.file, at.line));
    // The JVM lifts its soft limit to the hard one, so writing the bare floor could lower it.
    let hard = declared.map_or(capacity.default_open_files, |((_, hard), _)| capacity.given(hard));
    // A process that has enough keeps what it has, whoever gave it that.
    let running = node.process.as_ref().map(|process| process.open_files).filter(|(soft, _)| *soft >= floor);
    let limit = running.map_or(floor.max(hard), |(_, now)| if declared.is_some() { now.max(hard) } else { now });
    edit_unit(view, &node.unit, declared.map(|(_, at)| at), |old| {
        unit::set(old, "Service", "LimitNOFILE", &limit.to_string())
    })
}

fn raise_logins(view: &mut View, node: &Node, floor: u64, capacity: &Capacity) -> Viewed<()> {
    let (account, unit) = (view.account_of(node)?, view.unit_files(&node.unit)?);
    let winner = |view: &mut View, kind| -> Viewed<Option<limits::Winner>> {
        let (soft, hard) = view.login_open_files(&account)?;
        Ok(if kind == "soft" { soft } else { hard })
    };
    // Where PAM reaches the broker, a new line must not lower what it has.
    let running = node.process.as_ref().filter(|_| unit.last("PAMName").is_some()).map_or(0, |it| it.open_files.1);
    for (kind, default) in [("soft", 0), ("hard", capacity.default_open_files.max(running))] {
        let now = winner(view, kind)?;
        if let Some(now) = now.as_ref().filter(|now| now.value < floor) {
            note_winner(view, &format!("{kind} nofile for {}", account.name), &now.file, now.line);
        }
        match now {
            Some(now) if now.value >= floor => continue,
            Some(now) if now.by_user_name => view.edit(&now.file, |old| limits::set_value(old, now.line, floor))?,
            // A line for a group or for everyone is not Kafka's alone, and a line by name outranks it.
            now => {
                let rule = format!(
                    "{} {kind} nofile {}",
                    account.name,
                    if now.is_none() { floor.max(default) } else { floor }
                );
                view.edit(&own_file(), |old| Lines::new(if old.is_empty() { HEADER } else { old }).appending(&rule))?;
            }
        }
        if let Some(still) = winner(view, kind)?.filter(|now| now.value < floor) {
            let cause =
                format!("{}:{} keeps {}'s {kind} limit at {}", still.file, still.line, account.name, still.value);
            return Err(Error::task(cause).hint("raise or remove that line").into());
        }
    }
    Ok(())
}
