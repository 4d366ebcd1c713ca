//! `kafka_jvm`: the heap and the JVM's flags, merged flag by flag into the variables that carry them.

use super::args::wrong;
use super::kafka_unit::edit_unit;
use super::{Args, Module, Outcome, optional, spec};
use crate::formats::{env_file, jvm, unit};
use crate::host::{
    Carriers, HEAP_VARIABLE, Memo, Node, PERFORMANCE_VARIABLE, UnitFiles, View, Viewed, all, carriers, file_name,
    is_heap_flag, words,
};
use crate::model::{Error, Guard, Trip};
use crate::playbook::to_text;

pub static MODULE: Module = Module {
    spec: spec(
        "kafka_jvm",
        &[
            optional("heap", "A broker's exact heap. `null` leaves it alone."),
            optional(
                "default_heap",
                "Used if `heap` is left out: at most half of the memory, and a larger heap is kept.",
            ),
            optional("default_flags", "Flags that give way to a collector that the broker has been given."),
            optional("flags", "Flags merged over those. `null` leaves all flags alone."),
        ],
    ),
    run,
    target: None,
};

/// Free memory moves a little from boot to boot, and the heap must not move with it.
const HEAP_STEP: u64 = 64 << 20;

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let nodes = view.chosen_nodes()?;
    all(nodes.iter().map(|node| tune(args, view, node)))?;
    Ok(Outcome::default())
}

fn tune(args: &Args, view: &mut View, node: &Node) -> Viewed<()> {
    let files = view.unit_files(&node.unit)?;
    let before = carriers(node, &files);
    let now: Vec<String> = before.values().flatten().cloned().collect();
    let declared: Vec<String> = args.list("flags")?.iter().flat_map(|flags| words(flags)).collect();
    if let Some(odd) = declared.iter().find(|flag| !flag.starts_with('-')) {
        return Err(Error::input(format!("`{odd}` is no JVM flag: each starts with `-` and holds no blank")).into());
    }
    let leaves_flags = args.given("flags")?.is_some_and(|flags| flags.is_none());
    let mut wanted = if leaves_flags { Vec::new() } else { args.list("default_flags")? };
    if let (Some(chosen), None) = (jvm::collector(&now), jvm::collector(&declared)) {
        let is_rival = |flag: &String| jvm::is_collector(flag) && flag != chosen;
        wanted.retain(|flag| !is_rival(flag) && jvm::belongs_to_collector(flag).is_none_or(|owner| owner == chosen));
    }
    let mut wanted = jvm::merge(&jvm::merge(&heap_flags(args, view, node, &now)?, &wanted), &declared);
    if !node.is_broker() {
        // A controller keeps its own heap.
        wanted.retain(|flag| !is_heap_flag(flag));
    }

    let after = merged(before.clone(), &wanted);
    for (name, flags) in after.iter().filter(|(name, flags)| before[*name] != **flags) {
        set_variable(view, node, &files, name, &flags.join(" "))?;
    }
    if let Some(process) = node.process.as_ref().filter(|_| after == before) {
        // If the process was given every flag of the unit, a restart would lead to the same flags again.
        let running = process.flags();
        if let Some(lost) =
            process.flags_not_in_force(&wanted).first().filter(|_| now.iter().all(|it| running.contains(it)))
        {
            let error = Error::task(format!("{} asks for {lost}, but its start script overrides that", node.unit));
            return Err(error.hint("remove the flag from the script, so that the unit decides").into());
        }
    }
    view.set_memo(Memo::ExpectedFlags, &node.unit, Some(&wanted.join(" ")));
    Ok(())
}

fn heap_flags(args: &Args, view: &mut View, node: &Node, now: &[String]) -> Viewed<Vec<String>> {
    let (value, is_declared) = match args.given("heap")? {
        Some(declared) => (Some(declared), true),
        None => (args.value("default_heap")?, false),
    };
    let Some(value) = value.filter(|value| !value.is_none() && node.is_broker()) else { return Ok(Vec::new()) };
    let size = jvm::parse_size(to_text(&value).trim()).filter(|size| *size >= HEAP_STEP);
    let mut size = size.ok_or_else(|| wrong("heap", &value, "a size of 64m or more, such as 6g or 1536m"))?;
    let status = view.unit_status(&node.unit)?;
    let limits = ["MemoryMax", "MemoryLimit"].into_iter().filter_map(|limit| status.get(limit).parse().ok());
    let memory = limits.fold(view.capacity()?.memory, u64::min);
    if !is_declared {
        size = size.min((memory / 2 / HEAP_STEP).max(1) * HEAP_STEP);
        if current_heap(now, memory) > size {
            return Ok(Vec::new());
        }
    } else if size >= memory {
        let message =
            format!("a heap of {} does not fit in the {} MiB that Kafka may use", to_text(&value), memory >> 20);
        view.trip(Trip::new(Guard::Heap, message));
    }
    let size = jvm::size_text(size);
    Ok(vec![format!("-Xms{size}"), format!("-Xmx{size}")])
}

fn current_heap(flags: &[String], memory: u64) -> u64 {
    let value_of = |example| {
        let flag = jvm::effective(flags, &jvm::key(example))?;
        flag.strip_prefix("-Xmx").or(flag.split_once('=').map(|(_, value)| value))
    };
    let share = value_of("-XX:MaxRAMPercentage=1").and_then(|percent| percent.parse().ok()).unwrap_or(25.0);
    value_of("-Xmx1g").and_then(jvm::parse_size).unwrap_or((memory as f64 * share / 100.0) as u64)
}

/// Changes each flag in the variable where it wins now.
fn merged(mut carriers: Carriers, wanted: &[String]) -> Carriers {
    for flag in wanted {
        let key = jvm::key(flag);
        if jvm::is_collector(flag) {
            // Two collectors are fatal wherever they stand.
            for flags in carriers.values_mut().filter(|flags| !flags.contains(flag)) {
                *flags = jvm::merge(flags, std::slice::from_ref(flag));
                flags.retain(|other| other != flag);
            }
        }
        let home = if is_heap_flag(flag) { HEAP_VARIABLE } else { PERFORMANCE_VARIABLE };
        let winner = carriers.iter().rev().find(|(_, flags)| jvm::effective(flags, &key).is_some());
        let name = winner.map_or(home, |(name, _)| *name);
        carriers[name] = jvm::merge(&carriers[name], std::slice::from_ref(flag));
    }
    carriers
}

fn set_variable(view: &mut View, node: &Node, files: &UnitFiles, name: &str, value: &str) -> Viewed<()> {
    let command = files.start_command();
    let runs_java_itself = command.first().is_some_and(|program| file_name(program) == "java");
    if runs_java_itself && name.starts_with("KAFKA_") && !command.contains(&format!("${name}")) {
        let error = Error::task(format!("{} runs java itself, and so ignores {name}", node.unit));
        return Err(error.hint(format!("put ${name} among the flags of its ExecStart=")).into());
    }
    match files.environment.get(name) {
        Some(variable) if !variable.is_literal => {
            let error = Error::task(format!("{name} holds a systemd specifier, so kmend cannot rewrite it safely"));
            Err(error.at(&variable.at).hint("spell it out, or write `%%` for a plain `%`").into())
        }
        Some(variable) if variable.in_environment_file => {
            view.edit(&variable.at.file, |old| env_file::set(old, name, value))
        }
        winner => edit_unit(view, &node.unit, winner.map(|it| &it.at), |old| unit::set_environment(old, name, value)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(heap: &str, performance: &str, opts: &str, wanted: &str) -> Vec<String> {
        let carriers = [(HEAP_VARIABLE, heap), (PERFORMANCE_VARIABLE, performance), ("KAFKA_OPTS", opts)];
        let carriers = merged(carriers.into_iter().map(|(name, flags)| (name, words(flags))).collect(), &words(wanted));
        assert_eq!(merged(carriers.clone(), &words(wanted)), carriers, "a second run changes nothing");
        carriers.values().map(|flags| flags.join(" ")).collect()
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

    #[test]
    fn the_current_heap_may_be_a_share_of_memory() {
        assert_eq!(current_heap(&words("-Xmx1g -XX:MaxHeapSize=8g"), 0), 8 << 30);
        assert_eq!(current_heap(&words("-XX:MaxRAMPercentage=75.0"), 16 << 30), 12 << 30);
    }
}
