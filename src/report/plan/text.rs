//! A plan for the terminal.

use console::{measure_text_width, style};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::super::{plain, screen_width};
use super::diffs::{Diff, Line, is_context};
use super::names::without_own_name;
use super::outline::{DYNAMIC, ELECTION, GUARDS, Outline, PENDING, STEPS, Section};
use crate::model::Plan;

/// Lists of hosts wrap here, or at the edge of a narrower terminal.
const WIDTH: usize = 110;
/// After a longer plan, the totals have scrolled away from the question that follows it.
const SCREEN: usize = 24;
/// Comparing two diffs may take the square of their lines.
const LONGEST_COMPARED: usize = 2000;

pub fn text(plan: &Plan) -> String {
    let outline = Outline::of(plan);
    let mut summary = format!("{}\n", style(outline.totals()).bold());
    summary.extend(outline.refusal().map(|refusal| format!("{}\n", style(refusal).red().bold())));
    let odd = |(hosts, how): (String, String)| format!("  {}: {}\n", style(plain(&hosts)).yellow().bold(), plain(&how));
    let mut blocks =
        vec![titled(style("Odd hosts").yellow().bold(), outline.odd_hosts().into_iter().map(odd).collect())];
    blocks.push(titled(style("Topics").bold(), outline.topics.iter().map(diff).collect()));
    for variants in outline.diffs.chunk_by(|a, b| a.title == b.title) {
        blocks.push(diff(&variants[0]));
        blocks.extend(variants[1..].iter().map(|it| variant(it, &variants[0], plan).unwrap_or_else(|| diff(it))));
    }
    blocks.push(section(STEPS, outline.section(|host| &host.steps)));
    blocks.push(section("Restarts", outline.section(|host| &host.restart)) + &order(&outline));
    blocks.push(titled(style(DYNAMIC).bold(), outline.dynamic.iter().map(diff).collect()));
    blocks.push(section(PENDING, outline.section(|host| &host.restart_pending)));
    blocks.push(section("Notes", outline.section(|host| &host.notes)));
    blocks.push(titled(style(GUARDS).red().bold(), outline.guards().into_iter().map(guard).collect()));
    let body: String = blocks.iter().filter(|block| !block.is_empty()).flat_map(|block| ["\n", block]).collect();
    if body.lines().count() < SCREEN { summary + &body } else { format!("{summary}{body}\n{summary}") }
}

fn titled(title: impl std::fmt::Display, body: String) -> String {
    if body.is_empty() { body } else { format!("{title}\n{body}") }
}

fn diff(diff: &Diff) -> String {
    framed(diff, diff.lines.iter().map(line).collect(), &diff.notices)
}

/// Only how a diff departs from the usual one of its target, if that is much shorter.
fn variant(own: &Diff, usual: &Diff, plan: &Plan) -> Option<String> {
    let [ours, theirs] = [own, usual].map(|it| it.lines.iter().filter(|it| !is_context(&it.text)).collect::<Vec<_>>());
    if ours.len() + theirs.len() > LONGEST_COMPARED || own.notices != usual.notices {
        return None;
    }
    // A lone host's diff has its name where the usual one has the placeholder.
    let name = if own.hosts.len() == 1 && usual.is_general { &*plan.hosts[own.hosts[0]].name } else { "" };
    let key = |line: &&Line, name| (without_own_name(&line.text, name), line.restart.is_some());
    let keys =
        [(&theirs, ""), (&ours, name)].map(|(lines, name)| lines.iter().map(|it| key(it, name)).collect::<Vec<_>>());
    let mut operations = capture_diff_slices(Algorithm::Myers, &keys[0], &keys[1]);
    operations.retain(|operation| operation.tag() != DiffTag::Equal);
    let with: String = operations.iter().flat_map(|it| &ours[it.new_range()]).map(|it| line(it)).collect();
    let without: String = operations.iter().flat_map(|it| &theirs[it.old_range()]).map(|it| line(it)).collect();
    let lead = if with.is_empty() { "as the usual diff above, but" } else { "and" };
    let body = titled("    as the usual diff above, but with", with) + &titled(format!("    {lead} without"), without);
    (1..=own.lines.len() / 2).contains(&body.lines().count()).then(|| framed(own, body, &[]))
}

fn framed(diff: &Diff, body: String, notices: &[String]) -> String {
    let title = plain(&diff.title).replace('\n', "\n    ");
    let (title, scope) = (style(format!("~ {title}")).bold(), style(plain(&diff.scope)));
    let mut out = match diff.is_odd {
        _ if diff.scope.is_empty() => format!("{title}\n"),
        true => format!("{title}  {} {}\n", scope.yellow().bold(), style("(odd)").yellow().bold()),
        false => format!("{title}  {}\n", scope.cyan()),
    };
    out += &body;
    for (name, why) in &diff.reasons {
        out += &format!("    {}\n", plain(&format!("why {name}: {}", why.replace('\n', " "))));
    }
    for notice in notices {
        out += &format!("    {}\n", style(format!("! clients will notice: {}", plain(notice))).yellow());
    }
    out
}

fn line(line: &Line) -> String {
    let text = style(plain(&line.text));
    let text = match line.text.as_bytes().first() {
        Some(b'+') => text.green(),
        Some(b'-') => text.red(),
        Some(b'@' | b' ' | b'\\') => text.dim(),
        _ => text,
    };
    let human = line.human.iter().map(|human| format!("  {}", style(format!("({human})")).dim()));
    let restart = line.restart.iter().map(|restart| format!("  {}", style(format!("<- {restart}")).magenta().bold()));
    format!("    {text}{}\n", human.chain(restart).collect::<String>())
}

fn section(title: &str, section: Section) -> String {
    let mut out = String::new();
    for (hosts, lines) in section {
        out += &format!("  {}\n", style(plain(&hosts)).cyan());
        out.extend(lines.iter().map(|line| format!("    {}\n", plain(line).replace('\n', "\n      "))));
    }
    titled(style(title).bold(), out)
}

fn order(outline: &Outline) -> String {
    let waves = outline.waves();
    let mut items: Vec<String> = Vec::new();
    for (numbers, hosts) in &waves {
        match numbers.start() == numbers.end() {
            true => items.push(hosts.join(" + ")),
            // Among waves of several hosts, a range alone would read as one of those.
            false if waves.len() > 1 => items.extend(outline.plan.waves[numbers.start() - 1..*numbers.end()].concat()),
            false => items.extend_from_slice(hosts),
        }
    }
    let mut lines = vec![match &waves[..] {
        [] => return String::new(),
        [(numbers, _)] if *numbers.end() > 1 => "  Order, one at a time:".to_owned(),
        _ => "  Order:".to_owned(),
    }];
    let width = screen_width().min(WIDTH);
    for item in items.iter().map(|item| plain(item) + ",").chain([ELECTION.to_owned()]) {
        match lines.last_mut().filter(|line| measure_text_width(line) + measure_text_width(&item) < width) {
            Some(line) => line.extend([" ", &item]),
            None => lines.push(format!("    {item}")),
        }
    }
    lines.join("\n") + "\n"
}

fn guard([hosts, message, waiver]: [String; 3]) -> String {
    let hosts = if hosts.is_empty() { hosts } else { format!("{}: ", style(plain(&hosts)).cyan()) };
    format!("  {hosts}{}\n    to waive: {}\n", plain(&message), plain(&waiver))
}
