//! An audit in each format. People get each rule once, with the first few of its hosts or topics; JSON has them all.

use std::fmt::Write;

use console::style;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::markup::{Markup, Tone};
use super::{Report, plain, told_once};
use crate::audit::{Audit, Fixes, Group, Severity, yaml};
use crate::formats::secrets;
use crate::model::{Error, Result, count, some_of};

const VERSION: u32 = 1;
const MOST_ROWS: usize = 10;
const MOST_LINES_OF_A_FIX: usize = 6;
const MOST_LINES_OF_THE_BLOCK: usize = 100;

/// A report, before it is dressed for a terminal, Markdown or HTML. All of its text is raw.
enum Part {
    Heading(String),
    Finding(Severity, &'static str, String),
    Text(String),
    /// Subjects, and what was seen of them.
    Rows(Vec<(String, String)>),
    /// The flag says that it is there to be copied, so that a terminal shows it with no indent.
    Yaml(String, bool),
}

impl Report {
    pub fn audit(self, audit: &Audit, shows_all: bool) -> Result<()> {
        let data = if self.0 == super::Format::Json { data(audit) } else { Value::Null };
        self.document(&data, &audit.errors, |markup| render(audit, shows_all, markup))
    }

    pub fn audit_variables(self, audit: &Audit) -> Result<()> {
        let text = match &audit.fixes[..] {
            [fixes] if !fixes.variables.is_empty() => block(fixes),
            [] | [_] => "{}\n".to_owned(),
            several => {
                let error =
                    Error::input(format!("the hosts are of {} clusters, each with its own variables", several.len()));
                return Err(error.hint("select one cluster's hosts with --limit"));
            }
        };
        self.result(&(), &audit.errors, || plain(&text))
    }
}

fn data(audit: &Audit) -> Value {
    let listed = |groups: &[Group]| -> Vec<Value> {
        let each = groups.iter().flat_map(|group| group.findings.iter().map(move |finding| (group, finding)));
        each.map(|(Group { rule, cluster, .. }, finding)| {
            json!({
                "id": rule.id, "severity": rule.severity, "title": rule.title, "cluster": cluster,
                "subject": finding.subject, "evidence": finding.evidence, "reason": rule.reason,
                "fix": finding.fix, "variables": finding.variables,
            })
        })
        .collect()
    };
    let not_checked: Vec<String> = audit.not_checked.iter().map(|gap| secrets::mask(gap)).collect();
    json!({
        "version": VERSION, "findings": listed(&audit.groups), "waived": listed(&audit.waived), "fixes": audit.fixes,
        "clients": audit.clients, "not_checked": not_checked, "errors": audit.errors,
    })
}

fn block(fixes: &Fixes) -> String {
    let warning = |name| format!("# Add these entries to the {name} that you have; do not replace it.\n");
    fixes.merge_by_hand.iter().map(warning).collect::<String>() + &yaml(&fixes.variables)
}

/// Subjects of which the same was seen share a row.
fn rows<'a>(seen: impl Iterator<Item = (&'a str, &'a str)>, shows_all: bool) -> Part {
    let mut subjects: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    seen.for_each(|(subject, evidence)| _ = subjects.entry(evidence).or_default().insert(subject));
    let shown = if shows_all { usize::MAX } else { MOST_ROWS };
    let row = |(evidence, names): (&&str, &IndexSet<&str>)| {
        let names = if shows_all { Vec::from_iter(names.iter().copied()).join(", ") } else { some_of(names) };
        (names, evidence.to_string())
    };
    let mut rows: Vec<_> = subjects.iter().take(shown).map(row).collect();
    let more: usize = subjects.values().skip(shown).map(IndexSet::len).sum();
    rows.extend((more > 0).then(|| (format!("{more} more"), "--all lists them".to_owned())));
    Part::Rows(rows)
}

fn group_parts(group: &Group, names_cluster: bool, shows_all: bool) -> Vec<Part> {
    let Group { rule, cluster, findings } = group;
    let place = cluster.iter().filter(|_| names_cluster).map(|id| format!(", in cluster {id}")).collect::<String>();
    let mut parts = vec![
        Part::Finding(rule.severity, rule.id, format!("{}{place}", rule.title)),
        rows(findings.iter().map(|finding| (&*finding.subject, &*finding.evidence)), shows_all),
        Part::Text(format!("Why: {}", rule.reason)),
    ];
    let mut fixes: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    findings.iter().for_each(|finding| _ = fixes.entry(&finding.fix).or_default().insert(&finding.subject));
    for (fix, subjects) in &fixes {
        let whose = if fixes.len() > 1 { format!(" for {}", some_of(subjects)) } else { String::new() };
        parts.push(Part::Text(format!("Fix{whose}: {fix}")));
    }
    let variables = yaml(&group.variables());
    let mut lines: Vec<&str> = variables.lines().collect();
    if lines.len() > MOST_LINES_OF_A_FIX && !shows_all {
        lines.splice(MOST_LINES_OF_A_FIX - 1.., ["  # and more, with the variables at the end"]);
    }
    parts.extend((!lines.is_empty()).then(|| Part::Yaml(lines.join("\n"), false)));
    parts
}

fn parts(audit: &Audit, shows_all: bool) -> Vec<Part> {
    let has_several = audit.fixes.len() > 1;
    let mut parts: Vec<Part> = audit.groups.iter().flat_map(|it| group_parts(it, has_several, shows_all)).collect();
    for client in &audit.clients {
        parts.push(Part::Heading(format!("{} was read as {}", client.file, client.taken_for)));
        parts.extend(client.reminders.iter().map(|reminder| Part::Text(format!("No file shows this: {reminder}"))));
    }
    if !audit.waived.is_empty() {
        let waived = audit.waived.iter().flat_map(|it| &it.findings).map(|it| (&*it.subject, it.rule.id));
        parts.extend([Part::Heading("Waived".to_owned()), rows(waived, shows_all)]);
    }
    if !audit.not_checked.is_empty() {
        let gaps: Vec<String> = audit.not_checked.iter().map(|gap| secrets::mask(gap)).collect();
        let gaps = gaps.iter().map(|gap| gap.split_once(": ").unwrap_or(("", gap)));
        parts.extend([Part::Heading("Not checked".to_owned()), rows(gaps, shows_all)]);
    }
    for fixes in audit.fixes.iter().filter(|fixes| !fixes.variables.is_empty()) {
        let block = block(fixes);
        parts.push(Part::Heading(format!("Variables to paste for {}; then run kmend plan", some_of(&fixes.hosts))));
        parts.push(match block.lines().count() {
            lines if lines > MOST_LINES_OF_THE_BLOCK && !shows_all => {
                Part::Text(format!("They take {lines} lines, which kmend audit --variables prints."))
            }
            _ => Part::Yaml(block, true),
        });
    }
    parts
}

fn totals(audit: &Audit) -> String {
    let of = |severity| audit.groups.iter().filter(|group| group.rule.severity == severity).count();
    let found = [
        (of(Severity::Critical), "critical finding"),
        (of(Severity::Warning), "warning"),
        (of(Severity::Note), "note"),
    ];
    let found: Vec<String> = found.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    let mut text = if found.is_empty() { "No findings".to_owned() } else { found.join(", ") };
    let profiles: IndexSet<&str> = audit.fixes.iter().map(|fixes| &*fixes.profile).collect();
    text.extend((!profiles.is_empty()).then(|| format!(" under the profile {}", some_of(profiles))));
    text.extend((!audit.waived.is_empty()).then(|| format!("; {} waived", audit.waived.len())));
    text.extend(
        (!audit.errors.is_empty()).then(|| format!("; incomplete, with {}", count(audit.errors.len(), "error"))),
    );
    text + "."
}

fn render(audit: &Audit, shows_all: bool, markup: Option<Markup>) -> String {
    let (parts, totals) = (parts(audit, shows_all), totals(audit));
    let Some(markup) = markup else { return format!("{}{}\n", text(&parts), style(plain(&totals)).bold()) };
    let mut body = markup.paragraph(&markup.text(&totals));
    if !audit.errors.is_empty() {
        body += &markup.list(told_once(&audit.errors).iter().map(|error| markup.text(error)));
    }
    body.extend(parts.iter().map(|part| marked_up(part, markup)));
    markup.page("kmend audit", &body)
}

fn text(parts: &[Part]) -> String {
    let mut out = String::new();
    // A line of its own in a host's or a file's text must not pass for one of the report's.
    let line = |text: &str| plain(text).replace('\n', "\\n");
    for part in parts {
        if matches!(part, Part::Heading(_) | Part::Finding(..)) && !out.is_empty() {
            out.push('\n');
        }
        let _ = match part {
            Part::Heading(title) => writeln!(out, "{}", style(line(title)).bold()),
            Part::Finding(severity, id, title) => {
                let label = match severity {
                    Severity::Critical => style(severity.name()).red().bold(),
                    Severity::Warning => style(severity.name()).yellow().bold(),
                    Severity::Note => style(severity.name()).dim(),
                };
                writeln!(out, "{label} {} [{id}]", style(line(title)).bold())
            }
            Part::Text(text) => writeln!(out, "  {}", line(text)),
            Part::Rows(rows) => rows
                .iter()
                .try_for_each(|(names, seen)| writeln!(out, "  {}: {}", style(line(names)).cyan(), line(seen))),
            Part::Yaml(yaml, true) => writeln!(out, "\n{}", plain(yaml).trim_end()),
            Part::Yaml(yaml, false) => {
                plain(yaml).lines().try_for_each(|it| writeln!(out, "    {}", style(it).green()))
            }
        };
    }
    if out.is_empty() { out } else { out + "\n" }
}

fn marked_up(part: &Part, markup: Markup) -> String {
    match part {
        Part::Heading(title) => markup.heading(2, &markup.text(title)),
        Part::Finding(severity, id, title) => {
            let tone = match severity {
                Severity::Critical => Tone::Bad,
                Severity::Warning => Tone::Warning,
                Severity::Note => Tone::Quiet,
            };
            let label = markup.toned(tone, severity.name());
            markup.heading(2, &format!("{label}: {} {}", markup.text(title), markup.code(id)))
        }
        Part::Text(text) => markup.paragraph(&markup.text(text)),
        Part::Rows(rows) => markup
            .table(&["Where", "What"], rows.iter().map(|(names, seen)| vec![markup.text(names), markup.text(seen)])),
        Part::Yaml(yaml, _) => markup.block("yaml", yaml),
    }
}

#[cfg(test)]
mod tests;
