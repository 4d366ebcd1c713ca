//! A request made by `curl` on the host. All of it goes through pipes, so none of it is in a process list.

use super::{Args, aliased, optional};
use crate::host::Viewed;
use crate::model::Error;
use crate::playbook::{Param, to_text};
use crate::ssh::print_bytes;

pub const VALIDATE_CERTS: Param = optional("validate_certs", "True by default: check the server's certificate.");
pub const HEADERS: Param = optional("headers", "A map of headers to send.");
pub const USERNAME: Param = aliased(optional("url_username", "Who to log in as."), &["user", "username"]);
pub const PASSWORD: Param = aliased(optional("url_password", "That user's password."), &["password"]);
pub const FORCE_BASIC_AUTH: Param = optional("force_basic_auth", "Send them without waiting to be asked.");
pub const CLIENT_CERT: Param = optional("client_cert", "A PEM file on the host.");
pub const CLIENT_KEY: Param = optional("client_key", "Its key, if that is in a file of its own.");
pub const USE_PROXY: Param = optional("use_proxy", "True by default: heed `https_proxy` and the like.");
pub const TIMEOUT: Param =
    optional("timeout", "Seconds that the server may stay silent; by default 10 for a download, 30 for `uri`.");

pub struct Curl {
    config: String,
    pub body: Option<String>,
}

impl Curl {
    pub fn new(args: &Args, url: &str, usual_timeout: u32) -> Viewed<Self> {
        let mut curl = Self { config: "silent\nshow-error\ngloboff\n".to_owned(), body: None };
        let timeout = args.number("timeout")?.unwrap_or(usual_timeout).to_string();
        curl.set("url", url).set("connect-timeout", &timeout).set("speed-time", &timeout).set("speed-limit", "1");
        for (name, option) in [("client_cert", "cert"), ("client_key", "key"), ("ca_path", "cacert")] {
            if let Some(path) = args.text(name)? {
                curl.set(option, &path);
            }
        }
        if let Some(user) = args.text("url_username")? {
            curl.set("user", &format!("{user}:{}", args.text("url_password")?.unwrap_or_default()));
            curl.switch(if args.flag("force_basic_auth", false)? { "basic" } else { "anyauth" });
        }
        if !args.flag("validate_certs", true)? {
            curl.switch("insecure");
        }
        if !args.flag("use_proxy", true)? {
            curl.set("noproxy", "*");
        }
        for (name, value) in args.map("headers")? {
            let header = format!("{name}: {}", to_text(&value));
            if header.contains(['\r', '\n']) {
                return Err(Error::input(format!("the header `{name}` holds a line break")).into());
            }
            curl.set("header", &header);
        }
        Ok(curl)
    }

    /// Shell text that prints what `url` holds, or fails.
    pub fn download(args: &Args, url: &str) -> Viewed<String> {
        Ok(Self::new(args, url, 10)?.switch("fail").switch("location").script())
    }

    pub fn switch(&mut self, option: &str) -> &mut Self {
        self.config += &format!("{option}\n");
        self
    }

    pub fn set(&mut self, option: &str, value: &str) -> &mut Self {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
        self.switch(&format!("{option} = \"{value}\""))
    }

    pub fn script(&self) -> String {
        let curl = format!("{} | curl --disable --config -", print_bytes(self.config.as_bytes()));
        match &self.body {
            Some(body) => format!("{} | {{ {curl} --data-binary @/dev/fd/3; }} 3<&0", print_bytes(body.as_bytes())),
            None => curl,
        }
    }
}

/// A URL without its login and its query, where secrets are.
pub fn public_part(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    // A password with a bare `/`, `?` or `#` in it ends the authority early, at what cannot be a port.
    let first = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_cut_short = !first.contains('@')
        && first.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err() && !port.ends_with(']'));
    let rest = if is_cut_short { rest.rsplit('@').next().unwrap_or_default() } else { rest };
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shown_url_has_no_login_and_no_query() {
        assert_eq!(super::public_part("https://me:p@ss@host:1/a@b.tgz?sig=x#y"), "https://host:1/a@b.tgz");
        assert_eq!(super::public_part("https://ci:ab/c#d@host/k.tgz"), "https://host/k.tgz");
        assert_eq!(super::public_part("token@host"), "host");
    }
}
