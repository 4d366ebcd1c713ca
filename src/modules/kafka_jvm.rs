//! `kafka_jvm`: the heap and the JVM's flags, merged flag by flag into the places that carry them.

use super::args::wrong;
use super::kafka_flags::set_flags;
use super::{Args, Module, Outcome, optional, spec};
use crate::formats::jvm;
use crate::host::{Node, View, Viewed, all, is_heap_flag, words};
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
    let controller_heaps = |view: &mut View| {
        let heap = |node| Ok(view.launch(node)?.flags().into_iter().filter(|flag| is_heap_flag(flag)).collect());
        all::<Vec<String>>(nodes.iter().filter(|node| !node.is_broker()).map(heap))
    };
    let before = controller_heaps(view);
    all(nodes.iter().map(|node| tune(args, view, node)))?;
    if before? != controller_heaps(view)? {
        let error = Error::task("the broker and the controller take their heap from the same line");
        return Err(error.hint("set KAFKA_HEAP_OPTS in each one's unit instead").into());
    }
    Ok(Outcome::default())
}

fn tune(args: &Args, view: &mut View, node: &Node) -> Viewed<()> {
    let launch = view.launch(node)?;
    // Where the files cannot tell what the admin chose, the process can.
    let now = node.process.as_ref().filter(|_| launch.blind_spot.is_some()).map_or(launch.flags(), |it| it.flags());
    let declared: Vec<String> = args.list("flags")?.iter().flat_map(|flags| words(flags)).collect();
    if let Some(odd) = declared.iter().find(|flag| !flag.starts_with('-')) {
        return Err(Error::input(format!("`{odd}` is no JVM flag: each starts with `-` and holds no blank")).into());
    }
    if let (Some(_), Some(flag)) = (args.value("heap")?, declared.iter().find(|flag| is_heap_flag(flag))) {
        let error = Error::input(format!("the heap is given twice: as a size, and as {flag} among the flags"));
        return Err(error.hint("keep kmend_heap, or the flags in kmend_jvm_flags").into());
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
    set_flags(view, node, &wanted)
}

fn heap_flags(args: &Args, view: &mut View, node: &Node, now: &[String]) -> Viewed<Vec<String>> {
    let (value, is_declared) = match args.given("heap")? {
        Some(declared) => (Some(declared), true),
        None => (args.value("default_heap")?, false),
    };
    let Some(value) = value.filter(|value| !value.is_none() && node.is_broker()) else { return Ok(Vec::new()) };
    let size = jvm::parse_size(to_text(&value).trim()).filter(|size| *size >= HEAP_STEP);
    let mut size = size.ok_or_else(|| {
        wrong("heap", &value, "a size of 64m or more, such as 6g or 1536m")
            .hint("the built-in roles take it from kmend_heap")
    })?;
    let memory = usable_memory(view, node)?;
    if !is_declared {
        size = size.min(largest_heap(memory));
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

/// The host's memory, or less where the node's unit has a limit.
pub fn usable_memory(view: &mut View, node: &Node) -> Viewed<u64> {
    let status = view.unit_status(&node.unit)?;
    let limits = ["MemoryMax", "MemoryLimit"].into_iter().filter_map(|limit| status.get(limit).parse().ok());
    Ok(limits.fold(view.capacity()?.memory, u64::min))
}

/// The other half is for the page cache.
pub fn largest_heap(memory: u64) -> u64 {
    (memory / 2 / HEAP_STEP).max(1) * HEAP_STEP
}

pub fn current_heap(flags: &[String], memory: u64) -> u64 {
    let value_of = |example| {
        let flag = jvm::effective(flags, &jvm::key(example))?;
        flag.strip_prefix("-Xmx").or(flag.split_once('=').map(|(_, value)| value))
    };
    let share = value_of("-XX:MaxRAMPercentage=1").and_then(|percent| percent.parse().ok()).unwrap_or(25.0);
    value_of("-Xmx1g").and_then(jvm::parse_size).unwrap_or((memory as f64 * share / 100.0) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_current_heap_may_be_a_share_of_memory() {
        assert_eq!(current_heap(&words("-Xmx1g -XX:MaxHeapSize=8g"), 0), 8 << 30);
        assert_eq!(current_heap(&words("-XX:MaxRAMPercentage=75.0"), 16 << 30), 12 << 30);
    }
}
