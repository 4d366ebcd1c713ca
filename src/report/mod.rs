//! Events and results as text, JSON, Markdown or HTML. The only layer that prints.

mod audit;
mod drift;
mod history;
mod init;
mod markup;
mod metrics;
mod news;
mod plan;
mod progress;
mod results;
mod size;
mod table;
mod units;
mod webhook;

use std::io::{ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ValueEnum};
use markup::Markup;
pub use metrics::Metrics;
pub use news::News;
pub use progress::Progress;
pub use results::summary;
use serde::Serialize;
pub use units::Invocation;
pub use webhook::Webhook;

use crate::formats::{secrets, vaulted};
use crate::model::{Applied, Error, PLAN_VERSION, Plan, Result, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

impl Format {
    /// What every command offers.
    pub fn text_or_json() -> impl TypedValueParser<Value = Self> {
        PossibleValuesParser::new(["text", "json"]).try_map(|name| Self::from_str(&name, false))
    }

    /// A command whose result is a `document` offers all four, with `#[command(mut_arg("format", Format::all))]`.
    pub fn all(argument: Arg) -> Arg {
        argument.value_parser(clap::value_parser!(Self))
    }
}

/// Results go to standard output; errors and everything else go to standard error.
#[derive(Clone, Copy)]
pub struct Report(pub Format);

impl Report {
    pub fn plan(self, plan: &Plan) -> Result<()> {
        let render = |markup: Option<_>| markup.map_or_else(|| plan::text(plan), |markup| plan::document(plan, markup));
        self.document(plan, plan.errors.iter().chain(&plan.holds), render)
    }

    /// Shows the plan that an apply is about to make. With JSON, standard output is kept for the one result.
    pub fn proposal(self, plan: &Plan) -> Result<()> {
        if self.0 == Format::Text {
            return self.plan(plan);
        }
        let _ = std::io::stderr().write_all(console::strip_ansi_codes(&plan::text(plan)).as_bytes());
        errors(plan.errors.iter().chain(&plan.holds));
        Ok(())
    }

    pub fn applied(self, plan: Option<&Plan>, applied: &Applied, summary: impl FnOnce() -> String) -> Result<()> {
        #[derive(Serialize)]
        struct Outcome<'a> {
            version: u32,
            plan: Option<&'a Plan>,
            applied: &'a Applied,
        }
        self.result(&Outcome { version: PLAN_VERSION, plan, applied }, &applied.errors, summary)
    }

    pub fn status(self, status: &Status) -> Result<()> {
        self.result(status, &status.errors, || results::status_table(status))
    }

    fn result(self, data: &impl Serialize, problems: &[Error], text: impl FnOnce() -> String) -> Result<()> {
        self.document(data, problems, |_| text())
    }

    /// `render` is given the markup that was asked for, or `None` for the terminal. The `problems` follow it.
    fn document<'a>(
        self,
        data: &impl Serialize,
        problems: impl IntoIterator<Item = &'a Error>,
        render: impl FnOnce(Option<Markup>) -> String,
    ) -> Result<()> {
        let output = match self.0 {
            Format::Text => render(None),
            Format::Markdown => render(Some(Markup::Markdown)),
            Format::Html => render(Some(Markup::Html)),
            Format::Json => json(data),
        };
        let printed = print(output.as_bytes());
        errors(problems);
        printed
    }
}

/// Writes to standard output. A closed pipe is the reader's choice, but a full disk must not pass for a result.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::task(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Colours results by the rule that colours `--help`. Left alone, `console` takes an empty `NO_COLOR` for a set one.
pub fn choose_colours() {
    console::set_colors_enabled(AutoStream::choice(&std::io::stdout()) != ColorChoice::Never);
    console::set_colors_enabled_stderr(AutoStream::choice(&std::io::stderr()) != ColorChoice::Never);
}

/// The columns of the terminal that shows standard output; without one, no line is too long.
fn screen_width() -> usize {
    console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

fn json(data: &impl Serialize) -> String {
    let mut json = serde_json::to_value(data).unwrap_or_default();
    mask_errors(&mut json);
    mask_vaulted(&mut json);
    format!("{json:#}\n")
}

/// Errors quote what hosts and commands said.
fn mask_errors(json: &mut serde_json::Value) {
    for (key, value) in json.as_object_mut().into_iter().flatten() {
        match value.as_array_mut() {
            Some(errors) if key == "errors" => {
                errors.iter_mut().for_each(|it| *it = secrets::mask(it.as_str().unwrap_or_default()).into())
            }
            _ => mask_errors(value),
        }
    }
}

fn mask_vaulted(json: &mut serde_json::Value) {
    match json {
        serde_json::Value::String(text) => *text = vaulted::mask(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(mask_vaulted),
        // These two hold kmend's own words, which programs match on.
        serde_json::Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| !matches!(key.as_str(), "kind" | "guard"))
            .for_each(|(_, value)| mask_vaulted(value)),
        _ => {}
    }
}

pub fn errors<'a>(errors: impl IntoIterator<Item = &'a Error>) {
    for text in told_once(errors) {
        let _ = writeln!(std::io::stderr(), "{} {}", console::style("error:").red().bold().for_stderr(), plain(&text));
    }
}

/// Errors with their secrets masked; those that differ only in their host are told once.
fn told_once<'a>(errors: impl IntoIterator<Item = &'a Error>) -> Vec<String> {
    let mut by_text: indexmap::IndexMap<String, Vec<&str>> = indexmap::IndexMap::new();
    for error in errors {
        by_text.entry(Error { host: None, ..error.clone() }.to_string()).or_default().extend(error.host.as_deref());
    }
    let told = by_text.into_iter().map(|(text, hosts)| {
        let hosts = if hosts.is_empty() { String::new() } else { format!("{}: ", hosts.join(", ")) };
        secrets::mask(&(hosts + &text))
    });
    told.collect()
}

/// Text from users and hosts stays text: it cannot move the cursor or reorder what is shown. All
/// text passes here, so this is also where vaulted values are masked, wherever they have got to.
pub fn plain(text: &str) -> String {
    let is_active = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in vaulted::mask(text).chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_shown_rather_than_obeyed() {
        assert_eq!(super::plain("a\x1b[2Kb\r\n\té\u{202e}"), "a\\u{1b}[2Kb\\r\n\té\\u{202e}");
    }
}
