//! `uri`: makes an HTTP request from the host.

use minijinja::value::ValueKind;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::args::{number, wrong};
use super::command::{CREATES, REMOVES, reason_to_skip, with_environment};
use super::curl::{self, Curl, public_part};
use super::{Args, Command, Module, Outcome, Reading, optional, required, spec};
use crate::host::{View, Viewed};
use crate::model::{Error, Result};
use crate::playbook::to_text;
use crate::ssh::Output;

pub static MODULE: Module = Module {
    spec: spec(
        "uri",
        &[
            required("url", "What to ask."),
            optional("method", "`GET` by default."),
            optional("body", "What to send."),
            optional("body_format", "`raw`, the default; `json` or `form-urlencoded`."),
            optional("status_code", "The statuses that count as success; 200 by default."),
            optional("return_content", "Put the answer's text in `content`. JSON is always in `json`."),
            optional("follow_redirects", "`safe`, the default, for `GET` and `HEAD` alone; `all` or `none`."),
            optional("ca_path", "A PEM file on the host, with the authorities to trust."),
            curl::TIMEOUT,
            curl::VALIDATE_CERTS,
            curl::HEADERS,
            curl::USERNAME,
            curl::PASSWORD,
            curl::FORCE_BASIC_AUTH,
            curl::CLIENT_CERT,
            curl::CLIENT_KEY,
            curl::USE_PROXY,
            CREATES,
            REMOVES,
        ],
    ),
    run,
    target: None,
};

/// What a task asks of the answer.
#[derive(Clone, Debug)]
pub struct Expectation {
    statuses: Vec<i32>,
    keeps_content: bool,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    if let Some(reason) = reason_to_skip(args, view, None)? {
        return Ok(Outcome::default().with("stdout", reason));
    }
    let (url, method) = (args.required("url")?, args.text("method")?.unwrap_or("GET".to_owned()).to_uppercase());
    if method.is_empty() || !method.chars().all(|c| c.is_ascii_uppercase()) {
        return Err(wrong("method", &method.into(), "one word").into());
    }
    let mut curl = Curl::new(args, &url, 30)?;
    curl.set("dump-header", "/dev/stderr").set("write-out", "\n%{url_effective}").set("proto", "=http,https");
    match method.as_str() {
        "HEAD" => curl.switch("head").set("output", "/dev/null"),
        _ => curl.set("request", &method),
    };
    let redirects = args.choice("follow_redirects", &["safe", "all", "none"])?.unwrap_or("safe");
    if redirects == "all" || redirects == "safe" && matches!(method.as_str(), "GET" | "HEAD") {
        curl.switch("location");
    }
    add_body(args, &mut curl)?;

    let statuses = args.comma_list("status_code")?.into_iter().map(|status| number("status_code", &status.into()));
    let statuses = Some(statuses.collect::<Result<Vec<i32>>>()?).filter(|it| !it.is_empty()).unwrap_or(vec![200]);
    let command = Command {
        text: format!("{method} {}", public_part(&url)),
        // No answer is the status -1, which the task may expect.
        script: with_environment(args, &format!("{{ {} || echo \"curl: failed\" >&2; }}", curl.script()))?,
        reading: Reading::Response(Expectation { statuses, keeps_content: args.flag("return_content", false)? }),
    };
    Ok(Outcome {
        changed: false,
        may_only_read: matches!(method.as_str(), "GET" | "HEAD"),
        ..Outcome::running(command)
    })
}

fn add_body(args: &Args, curl: &mut Curl) -> Viewed<()> {
    let format = args.choice("body_format", &["raw", "json", "form-urlencoded"])?;
    let has_type = args.map("headers")?.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    if format == Some("json") && !has_type {
        curl.set("header", "Content-Type: application/json");
    }
    let Some(body) = args.value("body")? else { return Ok(()) };
    curl.body = Some(match format {
        _ if body.kind() == ValueKind::String => to_text(&body),
        Some("json") => args.json(body)?,
        Some("form-urlencoded") => {
            let pairs = args.map("body")?.into_iter().flat_map(|(key, values)| {
                super::strings(&values).into_iter().map(move |value| format!("{}={}", encoded(&key), encoded(&value)))
            });
            pairs.collect::<Vec<_>>().join("&")
        }
        _ if matches!(body.kind(), ValueKind::Map | ValueKind::Seq) => {
            return Err(Error::input("`body` is not text").hint("set `body_format`").into());
        }
        _ => to_text(&body),
    });
    Ok(())
}

fn encoded(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string().replace("%20", "+")
}

impl Expectation {
    /// Standard error has the headers of each answer; standard output has the last one's body, and then its URL.
    pub fn judge(&self, output: &Output) -> Outcome {
        let (said, printed) = (String::from_utf8_lossy(&output.stderr), String::from_utf8_lossy(&output.stdout));
        let (content, url) = printed.rsplit_once('\n').unwrap_or_default();
        let (mut outcome, mut statuses, mut message) = (Outcome::default(), Vec::new(), String::new());
        if let Some(complaints) = said.strip_suffix("curl: failed\n") {
            message =
                format!("Request failed: {}", complaints.lines().find(|it| it.contains("curl: ")).unwrap_or_default());
        } else {
            for line in said.lines() {
                if line.starts_with("HTTP/") {
                    let mut words = line.splitn(3, ' ').skip(1);
                    statuses.extend(words.next().and_then(|status| status.parse::<i32>().ok()));
                    (outcome, message) = (Outcome::default(), words.next().unwrap_or_default().to_owned());
                } else if let Some((name, value)) = line.split_once(':') {
                    outcome = outcome.with(&name.to_lowercase().replace('-', "_"), value.trim());
                }
            }
        }
        // A header does not get to pose as the task's verdict.
        outcome.fields.retain(|name, _| !matches!(name.as_str(), "skipped" | "json" | "content"));
        let status = statuses.pop().unwrap_or(-1);
        let is_json =
            outcome.fields.get("content_type").and_then(|it| it.as_str()).is_some_and(|it| it.contains("json"));
        if let Some(json) = serde_json::from_str::<serde_json::Value>(content).ok().filter(|_| is_json) {
            outcome = outcome.with("json", json);
        }
        if self.keeps_content {
            outcome = outcome.with("content", content);
        }
        if !self.statuses.contains(&status) {
            outcome.failure = Some(format!("Status code was {status} and not {:?}: {message}", self.statuses));
        }
        let is_redirected = statuses.iter().any(|status| (300..400).contains(status));
        outcome.with("status", status).with("url", url).with("redirected", is_redirected).with("msg", message)
    }
}
