//! The HTML page's grid: a row for each setting that changes, and a column for each host or lot of like hosts.

use indexmap::IndexMap;

use super::super::markup::escape_html;
use super::diffs::Diff;
use super::names::{host_list, without_own_name};
use super::outline::{Class, Outline, Restart};
use super::units::human;
use crate::model::{Plan, Setting, count};

/// In a larger fleet, hosts for which the plan holds the same share a column.
const MOST_HOST_COLUMNS: usize = 6;
/// A diff with more settings, such as that of a whole new file, is one row.
const MOST_ROWS_OF_A_DIFF: usize = 30;
/// The grid grows with hosts times settings, and no one reads a larger one.
const MOST_CELLS: usize = 50_000;

type Column<'a> = (&'a [usize], &'a Class);
/// By title and setting: what each column that has a change there shows.
type Rows<'a> = IndexMap<&'a str, IndexMap<&'a str, IndexMap<usize, String>>>;

pub fn grid(outline: &Outline) -> String {
    if outline.classes.iter().all(|class| class.diffs.is_empty() && class.restart == Restart::No) {
        return String::new();
    }
    let mut columns: Vec<Column> = outline.classes.iter().map(|class| (&class.hosts[..], class)).collect();
    if outline.plan.hosts.len() <= MOST_HOST_COLUMNS {
        columns = columns.into_iter().flat_map(|(hosts, class)| hosts.chunks(1).map(move |it| (it, class))).collect();
        columns.sort_by_key(|(hosts, _)| *hosts);
    }
    let mut rows: Rows = outline.diffs.iter().map(|diff| (&*diff.title, IndexMap::new())).collect();
    for (column, (_, class)) in columns.iter().enumerate() {
        for diff in class.diffs.iter().map(|diff| &outline.diffs[*diff]) {
            let of_title = rows.entry(&diff.title).or_default();
            for (name, cell) in cells(diff) {
                of_title.entry(name).or_default().entry(column).or_default().push_str(&cell);
            }
        }
    }
    if rows.values().map(IndexMap::len).sum::<usize>().saturating_mul(columns.len()) > MOST_CELLS {
        return format!("<p>The hosts differ too much for a grid of {MOST_CELLS} cells. The diffs follow.</p>\n");
    }

    let mut out = "<table class=\"grid\">\n<thead><tr><th>Setting</th>".to_owned();
    for (hosts, class) in &columns {
        let (class, odd) = if class.is_odd { (" class=\"odd\"", " (odd)") } else { ("", "") };
        out += &format!("<th scope=\"col\"{class}>{}{odd}</th>", escape_html(&host_list(hosts, outline.plan)));
    }
    out += "</tr></thead>\n<tbody>\n";
    for (title, settings) in &rows {
        let title = title.lines().next().unwrap_or_default();
        // A kernel value's title already names its one setting.
        let is_one_row = settings.len() == 1 && settings.keys().all(|it| it.is_empty() || title.ends_with(it));
        if !is_one_row {
            out +=
                &format!("<tr class=\"file\"><th colspan=\"{}\">{}</th></tr>\n", columns.len() + 1, escape_html(title));
        }
        for (name, cells) in settings {
            let name = if name.is_empty() { "as a whole" } else { name };
            let (class, name) = if is_one_row { (" class=\"file\"", title) } else { ("", name) };
            out += &row(
                class,
                name,
                (0..columns.len()).map(|column| cells.get(&column).map(String::as_str)),
                &columns,
                outline.plan,
            );
        }
    }
    if columns.iter().any(|(_, class)| class.restart != Restart::No) {
        let restarts = columns.iter().map(|(_, class)| (class.restart != Restart::No).then(|| class.restart.words()));
        out += &row(" class=\"file\"", "Kafka", restarts, &columns, outline.plan);
    }
    out + "</tbody>\n</table>\n<p class=\"quiet\">A dot: nothing to change. Amber: unlike the usual change. ↻: takes a restart. Unset: that file has no line for it.</p>\n"
}

/// A change other than the one that most hosts get stands out.
fn row<'a>(
    class: &str,
    name: &str,
    cells: impl Iterator<Item = Option<&'a str>>,
    columns: &[Column],
    plan: &Plan,
) -> String {
    let general = |cell: &str, hosts: &[usize]| without_own_name(cell, &plan.hosts[hosts[0]].name);
    let cells: Vec<_> =
        cells.zip(columns).map(|(cell, (hosts, _))| cell.map(|it| (it, general(it, hosts), hosts.len()))).collect();
    let mut votes: IndexMap<&str, usize> = IndexMap::new();
    cells.iter().flatten().for_each(|(_, general, hosts)| *votes.entry(general).or_default() += hosts);
    let usual = votes.into_iter().rev().max_by_key(|(_, hosts)| *hosts).map(|(general, _)| general);
    let cells = cells.iter().map(|cell| match cell {
        None => "<td class=\"same\">·</td>".to_owned(),
        Some((cell, general, _)) if usual == Some(general) => format!("<td class=\"drift\">{cell}</td>"),
        Some((cell, ..)) => format!("<td class=\"drift odd\">{cell}</td>"),
    });
    format!("<tr{class}><th scope=\"row\">{}</th>{}</tr>\n", escape_html(name), cells.collect::<String>())
}

fn cells(diff: &Diff) -> Vec<(&str, String)> {
    if (1..=MOST_ROWS_OF_A_DIFF).contains(&diff.settings.len()) {
        return diff.settings.iter().map(|setting| (&*setting.name, cell(setting))).collect();
    }
    let facts = diff.lines.iter().map(|line| &line.text).take_while(|text| !text.starts_with(['@', '+', '-', ' ']));
    let edited = diff.lines.iter().filter(|line| line.text.starts_with(['+', '-'])).count();
    let words: Vec<String> = facts.cloned().chain((edited > 0).then(|| count(edited, "line"))).collect();
    vec![("", format!("<div>{}</div>", escape_html(&words.join(", "))))]
}

fn cell(setting: &Setting) -> String {
    let [from, to] = [&setting.from, &setting.to].map(|value| match value {
        Some(value) => {
            escape_html(&human(&setting.name, value).filter(|it| !it.starts_with("about")).unwrap_or(value.clone()))
        }
        None => "<i>unset</i>".to_owned(),
    });
    format!("<div>{from} → <b>{to}</b>{}</div>", if setting.restarts { " ↻" } else { "" })
}
