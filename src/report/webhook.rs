//! Posts messages to a Slack-compatible webhook. Its URL is a credential, and never shows.

use std::io::Write;
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use super::plain;
use crate::formats::{secrets, vaulted};
use crate::kafka::tls_provider;
use crate::model::{Error, Result, Secret};

const PATIENCE: Duration = Duration::from_secs(15);
/// Slack splits or cuts a message that is much longer.
const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 300;

#[derive(Clone)]
pub struct Webhook(Secret);

impl Webhook {
    /// Takes a URL, or `@FILE` for a file that holds one.
    pub fn open(given: &str) -> Result<Self> {
        let read = |file| {
            std::fs::read_to_string(file)
                .map_err(|error| Error::input(format!("cannot read the webhook's URL from {file}: {error}")))
        };
        let text = given.strip_prefix('@').map_or(Ok(given.to_owned()), read)?;
        let url = text.trim_start_matches('\u{feff}').trim();
        let is_web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
        if !url.parse().is_ok_and(is_web) {
            let hint = "give one that starts with https:// or http://, or @FILE for a file that holds it";
            return Err(Error::input("--webhook was not given a URL").hint(hint));
        }
        vaulted::remember(url);
        Ok(Self(Secret::new(url)))
    }

    /// Tells webhooks apart, and gives none away.
    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(self.0.expose()).into()
    }

    /// Returns whether it arrived. A failure is a warning, since it says nothing about the hosts.
    pub async fn post(&self, lines: &[String]) -> bool {
        let (url, body) = (self.0.clone(), body(lines));
        let sent = tokio::task::spawn_blocking(move || send(url.expose(), &body)).await;
        let Err(cause) = sent.unwrap_or_else(|error| Err(error.to_string())) else { return true };
        let label = console::style("warning:").yellow().bold().for_stderr();
        let _ = writeln!(std::io::stderr(), "{label} the webhook was not told: {}", plain(&cause));
        false
    }
}

fn send(url: &str, body: &str) -> Result<(), String> {
    let tls =
        TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(tls_provider());
    // A redirect would turn the post into a GET, and its answer into a false success.
    let config = ureq::Agent::config_builder().tls_config(tls.build()).timeout_global(Some(PATIENCE)).max_redirects(0);
    let agent = config.http_status_as_error(false).build().new_agent();
    match agent.post(url).content_type("application/json").send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("it answered {}", response.status())),
        Err(ureq::Error::BadUri(_)) => Err("its URL is malformed".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

fn body(lines: &[String]) -> String {
    let shown = lines.iter().take(MOST_LINES).map(|line| {
        let line = plain(&secrets::mask(line));
        let line = console::truncate_str(line.lines().next().unwrap_or_default(), LONGEST_LINE, "...");
        // These three are all that Slack takes for links and mentions.
        line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    });
    let more = lines.len().checked_sub(MOST_LINES).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    serde_json::json!({ "text": shown.chain(more).collect::<Vec<_>>().join("\n") }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_holds_no_secret_no_mention_and_no_log() {
        let lines = ["b1: <!channel> & co\n  | a log".to_owned(), "ssl.key.password=hunter2".to_owned()];
        assert_eq!(body(&lines), r#"{"text":"b1: &lt;!channel&gt; &amp; co\nssl.key.password=********"}"#);
        assert!(body(&vec!["x".to_owned(); 23]).ends_with(r#"x\nand 3 more"}"#));
    }

    #[test]
    fn a_refused_url_is_not_repeated() {
        let error = Webhook::open("hooks.example/T0KEN").err().unwrap().to_string();
        assert!(error.contains("not given a URL") && !error.contains("T0KEN"), "{error}");
    }
}
