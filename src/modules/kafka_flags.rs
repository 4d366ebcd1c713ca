//! Changes each JVM flag in the place where it wins: the unit, an environment file or a start script.

use std::cmp::Reverse;

use super::kafka_unit::{edit_unit, note_winner};
use crate::formats::{env_file, jvm, shell, unit};
use crate::host::{
    Carrier, HEAP_VARIABLE, JAVA_COMMAND, Launch, Memo, Node, PERFORMANCE_VARIABLE, Place, UNIT_FOLDERS, UnitFiles,
    View, Viewed, is_heap_flag,
};
use crate::model::{Error, Location, Result};
use crate::ssh::quote;

/// Setting a variable in the unit exports it, which brings a script's unexported assignment to life. So an edit may
/// move the winner, and call for another.
const MOST_ROUNDS: usize = 3;

pub fn set_flags(view: &mut View, node: &Node, wanted: &[String]) -> Viewed<()> {
    for _ in 0..MOST_ROUNDS {
        let launch = view.launch(node)?;
        let after = merged(&launch.carriers, wanted)?;
        let mut edits: Vec<(&Carrier, Vec<String>)> =
            launch.carriers.iter().zip(after).filter(|(carrier, flags)| carrier.flags != *flags).collect();
        if edits.is_empty() {
            view.set_memo(Memo::ExpectedFlags, &node.unit, Some(&wanted.join(" ")));
            return check_process(view, node, &launch, wanted);
        }
        // From the end of a script, so that the other places stay where they are.
        edits.sort_by_key(|(it, _)| Reverse(if let Place::Script { range, .. } = &it.place { range.start } else { 0 }));
        edits.dedup_by_key(|(carrier, _)| carrier.place.clone());
        for (carrier, flags) in edits {
            write(view, node, &launch.unit, carrier, &flags)?;
        }
    }
    let error = Error::task(format!("the start scripts of {} undo each change to its flags", node.unit));
    Err(error.hint("set each KAFKA_*_OPTS variable in one place only").into())
}

/// The files say the right thing. If a restart would not bring it in either, something unseen overrides them.
fn check_process(view: &mut View, node: &Node, launch: &Launch, wanted: &[String]) -> Viewed<()> {
    let lost = node.process.as_ref().and_then(|process| process.flags_not_in_force(wanted).into_iter().next());
    let Some(lost) = lost else { return Ok(()) };
    let disk = view.unstaged(|view| view.launch(node))?;
    if disk.flags() != launch.flags() || !view.owed_flags(node, &disk, launch)?.is_empty() {
        return Ok(());
    }
    let location = launch.blind_spot.clone().or(launch.unit.last("ExecStart").map(|line| line.at.clone()));
    let error = Error::task(format!("{} asks for {lost}, but its start script overrides that", node.unit)).hint(
        "remove the flag from the script, so that the unit decides; if the process is only old, `kmend roll --all`",
    );
    Err(Error { location, ..error }.into())
}

/// Each carrier's flags once `wanted` are in force.
fn merged(carriers: &[Carrier], wanted: &[String]) -> Result<Vec<Vec<String>>> {
    let mut merged: Vec<Vec<String>> = carriers.iter().map(|carrier| carrier.flags.clone()).collect();
    for flag in wanted {
        let alone = std::slice::from_ref(flag);
        if jvm::is_collector(flag) {
            // Two collectors are fatal wherever they stand.
            for flags in merged.iter_mut().filter(|flags| !flags.contains(flag)) {
                *flags = jvm::merge(flags, alone);
                flags.retain(|other| other != flag);
            }
        }
        let winner = merged.iter().rposition(|flags| jvm::effective(flags, flag).is_some());
        let index = winner.map_or_else(|| home(carriers, flag), Ok)?;
        merged[index] = jvm::merge(&merged[index], alone);
    }
    Ok(merged)
}

/// Where a flag goes that nothing sets yet: into its usual variable, and into the unit rather than a script.
fn home(carriers: &[Carrier], flag: &str) -> Result<usize> {
    let variable = if is_heap_flag(flag) { HEAP_VARIABLE } else { PERFORMANCE_VARIABLE };
    let is_unused = carriers.iter().all(|carrier| carrier.variable != variable);
    let fit = |carrier: &Carrier| match (&carrier.place, carrier.variable) {
        (Place::Unit(_), name) if name == variable => Some(0),
        (Place::Script { .. }, name) if name == variable => Some(1),
        // A command that runs java itself may have a variable of its own for flags, such as JAVA_OPTS.
        (Place::Unit(name), JAVA_COMMAND | HEAP_VARIABLE) if is_unused && name.contains("OPT") => Some(2),
        (_, name) if name == variable => Some(3),
        _ => None,
    };
    let best = carriers.iter().enumerate().filter_map(|(index, it)| Some((fit(it)?, Reverse(index)))).min();
    best.map(|(_, Reverse(index))| index).ok_or_else(|| {
        let location = carriers.iter().find(|carrier| carrier.variable == JAVA_COMMAND).and_then(|it| it.at.clone());
        let error = Error::task(format!("this command runs java itself, and has no variable to take {flag}"));
        Error { location, ..error.hint(format!("put ${variable} among its flags")) }
    })
}

fn write(view: &mut View, node: &Node, files: &UnitFiles, carrier: &Carrier, flags: &[String]) -> Viewed<()> {
    let Carrier { variable, place, at, .. } = carrier;
    let text = flags.join(" ");
    let replaced = carrier.flags.iter().filter(|flag| !flags.contains(flag));
    // The value of a property may be a secret.
    let replaced: Vec<String> =
        replaced.map(|it| if it.starts_with("-D") { jvm::key(it) } else { it.clone() }).collect();
    if let Some(at) = at.as_ref().filter(|_| !replaced.is_empty()) {
        note_winner(view, &replaced.join(" "), &at.file, at.line);
    }
    let how = match place {
        // Writing the variable would freeze, or garble, what the script works out at each start.
        _ if text.contains(shell::UNKNOWN) => "along with text that only the start can tell",
        Place::Unit(name) => return set_variable(view, node, files, name, &text),
        // In a command, an emptied pair of quotes would still be an argument.
        Place::Script { file, range, quoting } if *variable != JAVA_COMMAND || flags.len() == carrier.flags.len() => {
            return view.edit(file, |old| shell::replace(old, range.clone(), *quoting, &text));
        }
        Place::Conditional => "under a condition that only the start decides",
        _ => "in a command, or from text that is put together",
    };
    let wanted: Vec<String> =
        flags.iter().filter(|flag| !carrier.flags.contains(flag)).map(|it| jvm::key(it)).collect();
    let setting = if wanted.is_empty() { replaced } else { wanted }.join(", ");
    let error = Error::task(format!("{variable} is set here {how}, so kmend cannot safely change {setting}"))
        .hint("assign the flags as plain text to a KAFKA_*_OPTS variable, in the unit or in the script");
    Err(Error { location: at.clone(), ..error }.into())
}

fn set_variable(view: &mut View, node: &Node, files: &UnitFiles, name: &str, value: &str) -> Viewed<()> {
    match files.environment.get(name) {
        Some(variable) if variable.in_environment_file => {
            if name == HEAP_VARIABLE || value.split(' ').any(is_heap_flag) {
                refuse_if_shared(view, node, &variable.at)?;
            }
            view.edit(&variable.at.file, |old| env_file::set(old, name, value))
        }
        winner => edit_unit(view, &node.unit, winner.map(|it| &it.at), |old| unit::set_environment(old, name, value)),
    }
}

/// ZooKeeper and Connect take their heap from the same variable.
fn refuse_if_shared(view: &mut View, node: &Node, at: &Location) -> Viewed<()> {
    let lines = ["", "-"].map(|optional| format!("-e {}", quote(&format!("EnvironmentFile={optional}{}", at.file))));
    let files = UNIT_FOLDERS.map(|folder| format!("{folder}/*.service {folder}/*.service.d/*.conf"));
    let users = view.probe_text(format!("grep -l -s -x -F {} {}", lines.join(" "), files.join(" ")))?;
    let template = node.unit.split_once('@').map_or(node.unit.clone(), |(stem, _)| format!("{stem}@.service"));
    let other = users.lines().find(|path| ![&node.unit, &template].iter().any(|own| path.contains(&format!("/{own}"))));
    let Some(other) = other.or((&*at.file == "/etc/environment").then_some("every login")) else { return Ok(()) };
    let error = Error::task(format!("{other} reads this file too, and would get the broker's heap")).at(at);
    Err(error.hint(format!("move the heap's flags to a file that only {} reads", node.unit)).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::words;

    fn after(heap: &str, performance: &str, opts: &str, wanted: &str) -> Vec<String> {
        let carriers = |flags: Vec<Vec<String>>| -> Vec<Carrier> {
            let carrier = |(variable, flags): (&'static str, _)| Carrier {
                variable,
                flags,
                place: Place::Unit(variable.into()),
                at: None,
                is_default: false,
            };
            [HEAP_VARIABLE, PERFORMANCE_VARIABLE, "KAFKA_OPTS"].into_iter().zip(flags).map(carrier).collect()
        };
        let once = merged(&carriers([heap, performance, opts].map(words).into()), &words(wanted)).unwrap();
        assert_eq!(merged(&carriers(once.clone()), &words(wanted)).unwrap(), once, "a second run changes nothing");
        once.iter().map(|flags| flags.join(" ")).collect()
    }

    #[test]
    fn a_flag_changes_where_it_wins_and_others_survive() {
        assert_eq!(
            after("-Xms1G -Xmx1G", "-server", "-javaagent:a.jar -Xmx2g", "-Xms6g -Xmx6g -XX:MetaspaceSize=96m"),
            ["-Xms6g -Xmx1G", "-server -XX:MetaspaceSize=96m", "-javaagent:a.jar -Xmx6g"]
        );
    }

    #[test]
    fn a_named_collector_drives_out_its_rivals_everywhere() {
        assert_eq!(
            after("-Xmx1G -XX:+UseG1GC", "-XX:G1HeapRegionSize=16M -server", "", "-XX:+UseZGC"),
            ["-Xmx1G", "-server -XX:+UseZGC", ""]
        );
    }
}
