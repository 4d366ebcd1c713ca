//! Could the node start again? Asked while it still runs, of its own Java and its own jars.

use crate::formats::{jvm, properties, shell};
use crate::host::{Kind, NextStart, Node, Properties, View, Viewed, all, attempt, is_within, join, parent};
use crate::kafka::certificate_expiry;
use crate::model::{Guard, Trip};
use crate::ssh::{print_bytes, quote};

/// A start writes checkpoints and snapshots, and a full disk takes the folder offline.
const LEAST_FREE_KIB: u64 = 100 << 10;

/// A JVM that cannot have its heap would otherwise leave a report on the host.
const NO_CRASH_FILE: &str = "-XX:+SuppressFatalErrorMessage";

type Problems = Viewed<Vec<String>>;

pub(super) fn check(view: &mut View, node: &Node, next: &NextStart, tries_config: bool) -> Viewed<()> {
    let flags = next.launch.flags();
    let checks = [
        flag_trial(view, node, next, &flags),
        named_files(view, node, next, &flags),
        data_dirs(view, node, &next.properties),
    ];
    let refusals = if tries_config { config_trial(view, node, next) } else { Ok(Vec::new()) };
    for problem in all(checks)?.concat() {
        view.trip(Trip::new(Guard::CannotStart, format!("{} could not start again: {problem}", node.unit)));
    }
    for refusal in refusals? {
        view.trip(Trip::new(Guard::InvalidValue, format!("Kafka refuses the new {}: {refusal}", node.config_path)));
    }
    Ok(())
}

/// Shell text that runs what follows as the node's user: its java is that user's to change, and must not run as root.
fn as_user(node: &Node, next: &NextStart) -> String {
    let ids = match &node.process {
        Some(process) => {
            let groups: Vec<String> = process.groups.iter().chain([&process.gid]).map(u32::to_string).collect();
            format!("--reuid {} --regid {} --groups {}", process.uid, process.gid, groups.join(","))
        }
        None => {
            let user = quote(next.launch.unit.last("User").map_or("root", |user| &user.value));
            format!("--reuid {user} --regid \"$(id -g {user})\" --init-groups")
        }
    };
    format!("k_as {ids} --")
}

fn java(node: &Node, next: &NextStart) -> String {
    let home =
        next.launch.environment.get("JAVA_HOME").filter(|home| home.starts_with('/') && !home.contains(shell::UNKNOWN));
    let home = home.map(|home| join(home, "bin/java"));
    let running = node.process.as_ref().map(|process| match process.command.java.starts_with('/') {
        true => process.command.java.as_str(),
        // The kernel marks a program that an upgrade has replaced.
        false if process.executable.is_empty() || process.executable.ends_with(" (deleted)") => "java",
        false => &process.executable,
    });
    quote(home.as_deref().or(running).unwrap_or("java"))
}

fn flag_trial(view: &mut View, node: &Node, next: &NextStart, flags: &[String]) -> Problems {
    let flags: Vec<String> = jvm::for_trial(flags).iter().map(|flag| quote(flag)).collect();
    let output = view.trial(format!(
        "(ulimit -c 0; {} {} {} {NO_CRASH_FILE} -version 2>&1)",
        as_user(node, next),
        java(node, next),
        flags.join(" ")
    ))?;
    let said = String::from_utf8_lossy(&output.stdout);
    let said: Vec<&str> =
        said.lines().filter(|line| !line.is_empty() && !line.starts_with("Error: ")).take(3).collect();
    Ok((output.status != 0).then(|| format!("its java refuses the flags: {}", said.join("; "))).into_iter().collect())
}

/// `StorageTool info` loads the config as a broker would, ranges and rules across keys included, and writes nothing.
fn config_trial(view: &mut View, node: &Node, next: &NextStart) -> Problems {
    let Some((process, class_path)) = node.process.as_ref().and_then(|it| Some((it, it.class_path()?))) else {
        return Ok(Vec::new());
    };
    let mut content = view.read(&node.config_path)?.unwrap_or_default().to_vec();
    for (key, value) in &next.launch.overrides {
        content = properties::set(&content, key, value)?;
    }
    let java =
        format!("{} -Xmx128m -XX:-UsePerfData -XX:TieredStopAtLevel=1 -cp {}", java(node, next), quote(class_path));
    // The user cannot reopen root's pipe, so `cat` hands it one of its own.
    let tool = format!("cd {}; cat | {java} kafka.tools.StorageTool info -c /dev/stdin", quote(&process.folder));
    let output =
        view.trial(format!("{{ {}; }} | {} sh -c {} 2>&1", print_bytes(&content), as_user(node, next), quote(&tool)))?;
    let said = String::from_utf8_lossy(&output.stdout);
    let refusal = |line: &str| {
        let (_, cause) = line.split_once("ConfigException: ").or(line.split_once("IllegalArgumentException: "))?;
        // Providers read the service's environment, which this trial lacks.
        let is_about_a_value =
            ["Invalid value", "requirement failed"].iter().any(|it| cause.starts_with(it)) && !cause.contains("${");
        (!next.properties.contains_key("config.providers") || is_about_a_value).then(|| cause.to_owned())
    };
    Ok(said.lines().find_map(refusal).into_iter().collect())
}

fn named_files(view: &mut View, node: &Node, next: &NextStart, flags: &[String]) -> Problems {
    let stores = next
        .properties
        .iter()
        .filter(|(key, path)| key.ends_with("store.location") && !path.is_empty() && !path.contains("${"));
    let from_flags = flags.iter().filter_map(|flag| {
        let agent = flag.strip_prefix("-javaagent:").and_then(|rest| rest.split('=').next());
        agent.or(flag.strip_prefix("-Djava.security.auth.login.config=").map(|path| path.trim_start_matches('=')))
    });
    let program = next
        .launch
        .unit
        .start_command()
        .first()
        .map(|word| word.trim_start_matches(['-', '@', '+', '!', ':']).to_owned());
    let needed =
        stores.clone().map(|(_, path)| node.absolute(path)).chain(from_flags.map(str::to_owned)).chain(program);
    let log_folders = jvm::log_files(flags).into_iter().map(|file| parent(&node.absolute(&file)).to_owned());
    let needed: Vec<String> =
        needed.chain(log_folders).filter(|path| path.starts_with('/') && !path.contains('%')).collect();

    let mut checks: Vec<Viewed<Option<String>>> =
        needed.iter().map(|path| unreadable(view, node, next, path)).collect();
    for (key, path) in stores.filter(|(key, _)| key.ends_with("keystore.location")) {
        let password = next
            .properties
            .get(&key.replace(".location", ".password"))
            .or(next.properties.get("ssl.keystore.password"));
        checks.push(expired(view, &node.absolute(path), password.map(String::as_str)));
    }
    let missing = next.launch.unit.missing_files.iter().map(|path| format!("its environment file {path} is missing"));
    Ok(all(checks)?.into_iter().flatten().chain(missing).collect())
}

fn unreadable(view: &mut View, node: &Node, next: &NextStart, path: &str) -> Viewed<Option<String>> {
    let readable = view.probe(format!("{} test -r {}", as_user(node, next), quote(path)));
    if view.kind(path)? == Kind::Absent {
        return Ok(Some(format!("{path} is missing")));
    }
    let resolved = view.resolve(path)?;
    let is_as_observed = view.entry(&resolved)? == view.unstaged(|view| view.entry(&resolved))?;
    Ok((is_as_observed && readable?.status != 0).then(|| format!("its user may not read {path}")))
}

fn expired(view: &mut View, path: &str, password: Option<&str>) -> Viewed<Option<String>> {
    let Ok(Some(store)) = attempt(view.read(path))? else { return Ok(None) };
    Ok(match certificate_expiry(&store, password) {
        Ok(expiry) => expiry
            .filter(|at| *at <= jiff::Timestamp::now())
            .map(|at| format!("the certificate in {path} expired at {at}")),
        Err(error) => {
            view.note(format!("the expiry of {path} is not checked: {}", error.cause));
            None
        }
    })
}

fn data_dirs(view: &mut View, node: &Node, next: &Properties) -> Problems {
    let (table, mounted) = (view.read("/etc/fstab"), view.probe_text("cat /proc/mounts"));
    let dirs = all(node.data_dirs(next).iter().map(|dir| data_dir(view, node, next, dir)));
    let (table, mounted, dirs) = (table?.unwrap_or_default(), mounted?, dirs?);
    let points = |text: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        lines.filter_map(|line| line.split_whitespace().nth(1)).map(|it| it.trim_end_matches('/').to_owned()).collect()
    };
    let (mut unmounted, mounted) = (points(&String::from_utf8_lossy(&table)), points(&mounted));
    unmounted.retain(|point| point.starts_with('/') && node.data_dirs(next).iter().any(|dir| is_within(dir, point)));
    unmounted.retain(|point| !mounted.contains(point));
    let unmounted = unmounted.iter().map(|point| format!("{point} is in /etc/fstab, but is not mounted"));
    Ok(dirs.into_iter().flatten().chain(unmounted).collect())
}

fn data_dir(view: &mut View, node: &Node, next: &Properties, dir: &str) -> Viewed<Option<String>> {
    let space = view.probe_text(format!("[ -w {0} ] || echo read-only; df -Pk -- {0}", quote(dir)));
    let (meta, space) = (view.read(&join(dir, "meta.properties"))?, space?);
    let Some(meta) = meta else {
        // Under ZooKeeper a new folder is set up by the broker; one that it had must not have gone.
        let is_needed = node.is_kraft() || node.data_dirs(&node.properties).iter().any(|old| old == dir);
        return Ok(is_needed.then(|| format!("{dir} has no meta.properties")));
    };
    let id_in = |properties: &Properties| properties.get("node.id").or(properties.get("broker.id")).cloned();
    let meta = properties::parse(&meta)?;
    let free: Option<u64> = space.lines().last().and_then(|line| line.split_whitespace().nth(3)?.parse().ok());
    Ok(match (id_in(&meta), id_in(next).filter(|id| id != "-1" && !id.contains("${"))) {
        (Some(has), Some(wanted)) if has != wanted => Some(format!("{dir} belongs to node {has}, not {wanted}")),
        _ if meta.get("cluster.id").is_some_and(|id| *id != node.cluster_id) => {
            Some(format!("{dir} belongs to another cluster"))
        }
        _ if space.starts_with("read-only") => Some(format!("{dir} cannot be written")),
        _ => free.filter(|kib| *kib < LEAST_FREE_KIB).map(|kib| format!("{dir} has only {} MiB free", kib >> 10)),
    })
}
