//! A plan as Markdown or as an HTML page. Either is read apart from the terminal, so it holds the errors too.

use super::super::markup::{Markup, Tone, escape_html};
use super::super::told_once;
use super::diffs::{Diff, Line};
use super::grid::grid;
use super::outline::{DYNAMIC, ELECTION, GUARDS, Outline, PENDING, STEPS, Section};
use crate::model::Plan;

pub fn document(plan: &Plan, markup: Markup) -> String {
    let outline = Outline::of(plan);
    let titled = |title: &str, body: String| match body.is_empty() {
        true => body,
        false => markup.heading(2, &markup.text(&title.replace('`', ""))) + &body,
    };
    let table = |titles: &[&str], rows: Vec<Vec<String>>| match rows.is_empty() {
        true => String::new(),
        false => markup.table(titles, rows),
    };
    let section = |what: &str, section: Section| {
        let row = |(hosts, lines): (String, Vec<String>)| vec![markup.text(&hosts), markup.text(&lines.join("\n"))];
        table(&["Hosts", what], section.into_iter().map(row).collect())
    };
    let guard = |[hosts, message, waiver]: [String; 3]| {
        vec![markup.text(&hosts), markup.toned(Tone::Bad, &markup.text(&message)), markup.code(&waiver)]
    };
    let odd =
        |(hosts, how): (String, String)| vec![markup.toned(Tone::Warning, &markup.text(&hosts)), markup.text(&how)];
    let diffs = |diffs: &[Diff]| diffs.iter().map(|it| diff(it, markup)).collect::<String>();
    let errors = told_once(plan.errors.iter().chain(&plan.holds));
    let parts = [
        markup.paragraph(&markup.text(&outline.totals())),
        outline.refusal().map(|it| markup.paragraph(&markup.toned(Tone::Bad, &markup.text(&it)))).unwrap_or_default(),
        titled("Errors and holds", errors.iter().map(|error| markup.block("text", error)).collect()),
        titled(GUARDS, table(&["Hosts", "Objection", "To waive"], outline.guards().into_iter().map(guard).collect())),
        titled("Odd hosts", table(&["Hosts", "Unlike the others"], outline.odd_hosts().into_iter().map(odd).collect())),
        titled("Drift", if markup == Markup::Html { grid(&outline) } else { String::new() }),
        titled("Topics", diffs(&outline.topics)),
        titled("Changes", diffs(&outline.diffs)),
        titled(STEPS, section("Step", outline.section(|host| &host.steps))),
        titled("Restarts", section("Why", outline.section(|host| &host.restart))),
        titled("Order of the roll", order(&outline, markup)),
        titled(DYNAMIC, diffs(&outline.dynamic)),
        titled(PENDING, section("Why", outline.section(|host| &host.restart_pending))),
        titled("Notes", section("Note", outline.section(|host| &host.notes))),
    ];
    markup.page("kmend plan", &parts.concat())
}

fn diff(diff: &Diff, markup: Markup) -> String {
    let mut out = markup.heading(3, &markup.code(&diff.title));
    let scope = markup.text(&diff.scope);
    match diff.is_odd {
        _ if scope.is_empty() => {}
        true => out += &markup.paragraph(&markup.toned(Tone::Warning, &format!("{scope} (odd)"))),
        false => out += &markup.paragraph(&markup.toned(Tone::Quiet, &scope)),
    }
    out += &match markup {
        Markup::Markdown => markup.block("diff", &diff.lines.iter().map(markdown_line).collect::<String>()),
        Markup::Html => format!("<pre class=\"diff\">{}</pre>\n", diff.lines.iter().map(html_line).collect::<String>()),
    };
    let reasons = diff.reasons.iter().map(|(name, why)| format!("{}: {}", markup.code(name), markup.text(why)));
    let notice = |it: &String| format!("{} {}", markup.toned(Tone::Warning, "Clients will notice:"), markup.text(it));
    let remarks: Vec<String> = reasons.chain(diff.notices.iter().map(notice)).collect();
    if remarks.is_empty() { out } else { out + &markup.list(remarks) }
}

fn markdown_line(line: &Line) -> String {
    let human = line.human.iter().map(|human| format!("  ({human})"));
    let restart = line.restart.iter().map(|restart| format!("  <- {restart}"));
    format!("{}{}\n", line.text, human.chain(restart).collect::<String>())
}

fn html_line(line: &Line) -> String {
    let tag = match line.text.as_bytes().first() {
        Some(b'+') => "ins",
        Some(b'-') => "del",
        _ => "span",
    };
    let human = line.human.iter().map(|human| format!(" <small>({human})</small>"));
    let restart = line.restart.iter().map(|restart| format!(" <mark>{restart}</mark>"));
    format!("<{tag}>{}{}\n</{tag}>", escape_html(&line.text), human.chain(restart).collect::<String>())
}

fn order(outline: &Outline, markup: Markup) -> String {
    if outline.plan.waves.is_empty() {
        return String::new();
    }
    let waves = match markup {
        Markup::Markdown => {
            let rows = outline.waves().into_iter().map(|(numbers, hosts)| match numbers.into_inner() {
                (first, last) if first == last => vec![first.to_string(), markup.text(&hosts.join(" + "))],
                (first, last) => vec![format!("{first} to {last}, one at a time"), markup.text(&hosts.join(", "))],
            });
            markup.table(&["Wave", "Hosts"], rows)
        }
        Markup::Html => {
            let waves = outline.plan.waves.iter().map(|wave| format!("<li>{}</li>\n", markup.text(&wave.join(" + "))));
            format!("<ol class=\"waves\">\n{}</ol>\n", waves.collect::<String>())
        }
    };
    waves + &markup.paragraph(&format!("These waves, {ELECTION}. Each wave is chosen again when its turn comes."))
}
