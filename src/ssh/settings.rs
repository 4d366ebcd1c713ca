//! One host's ssh_config, as `ssh -G` resolves it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use super::text::last_words;
use crate::model::{Error, Result};

/// `ssh -G` prints some paths unexpanded, but expands ControlPath, which kmend has no use for. So this makes ssh
/// itself tell the home folder and the tokens that describe the laptop.
const LOCAL_TOKENS_OPTION: &str = "ControlPath=~/%C,%i,%L,%l,%u";
const LOCAL_TOKENS: [char; 5] = ['C', 'i', 'L', 'l', 'u'];

#[derive(Debug)]
pub struct Settings {
    pub hostname: String,
    pub port: u16,
    pub user: String,
    /// For each step of connecting and logging in.
    pub timeout: Duration,
    options: HashMap<String, Vec<String>>,
}

impl Settings {
    /// `args` are options for `ssh`, where the first value of each wins.
    pub async fn resolve(args: &[String], host: &str, default_timeout: Duration) -> Result<Self> {
        let mut ssh = tokio::process::Command::new("ssh");
        ssh.args(["-G", "-T", "-o", LOCAL_TOKENS_OPTION]).args(args).args(["--", host]);
        let output = tokio::time::timeout(default_timeout, ssh.stdin(Stdio::null()).kill_on_drop(true).output())
            .await
            .map_err(|_| {
                Error::unreachable(format!("`ssh -G {host}` did not finish in {default_timeout:?}"))
                    .hint("look for a slow `Match exec` or CanonicalizeHostname in your ssh_config")
            })?
            .map_err(|error| {
                Error::unreachable(format!("cannot run `ssh -G` to read your ssh_config: {error}"))
                    .hint("install the OpenSSH client")
            })?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            let complaint = complaint.split("usage: ssh").next().unwrap_or_default();
            return Err(Error::unreachable(format!("`ssh -G {host}` failed: {}", last_words(complaint.as_bytes())))
                .hint("correct your ssh_config, ansible_host or ansible_ssh_common_args"));
        }
        Self::parse(&String::from_utf8_lossy(&output.stdout), default_timeout).ok_or_else(|| {
            Error::unreachable(format!("`ssh -G {host}` printed no host name, port and user"))
                .hint("check that `ssh` is OpenSSH, and that ansible_ssh_common_args holds only options")
        })
    }

    pub fn parse(dump: &str, default_timeout: Duration) -> Option<Self> {
        let mut options: HashMap<String, Vec<String>> = HashMap::new();
        for (name, value) in dump.lines().filter_map(|line| line.split_once(' ')) {
            options.entry(name.to_ascii_lowercase()).or_default().push(value.to_owned());
        }
        let first = |name: &str| options.get(name)?.first();
        let seconds = first("connecttimeout").and_then(|value| value.parse::<u32>().ok()).filter(|value| *value > 0);
        Some(Self {
            hostname: first("hostname")?.clone(),
            port: first("port")?.parse().ok()?,
            user: first("user")?.clone(),
            timeout: seconds.map_or(default_timeout, |seconds| Duration::from_secs(seconds.into())),
            options,
        })
    }

    /// Every value of an option, by its lower-case name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.options.get(name).into_iter().flatten().map(String::as_str)
    }

    /// An option's value, unless that is `none`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| *value != "none")
    }

    pub fn enabled(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !matches!(value, "no" | "false"))
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|value| value.split(','))
    }

    /// Whether an algorithm list has `algorithm`. An older ssh that lacks the option restricts nothing.
    pub fn allows(&self, name: &str, algorithm: &str) -> bool {
        self.get(name).is_none() || self.list(name).any(|allowed| allowed == algorithm)
    }

    /// `host:port`, for messages.
    pub fn address(&self) -> String {
        match self.hostname.contains(':') {
            true => format!("[{}]:{}", self.hostname, self.port),
            false => format!("{}:{}", self.hostname, self.port),
        }
    }

    /// The files of a known-hosts option. ssh joins them with spaces, so a word that follows an absolute path and
    /// starts no new one is taken as more of that path.
    pub fn files(&self, name: &str) -> Vec<PathBuf> {
        let mut paths: Vec<String> = Vec::new();
        for word in self.get(name).into_iter().flat_map(|value| value.split(' ')) {
            match paths.last_mut() {
                Some(path) if path.starts_with(['/', '~']) && !word.starts_with(['/', '~']) => path.extend([" ", word]),
                _ => paths.push(word.to_owned()),
            }
        }
        paths.iter().map(|path| self.in_home(path)).collect()
    }

    /// Expands a leading `~/`.
    pub fn in_home(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), self.token('d')) {
            (Some(rest), Some(home)) => format!("{home}/{rest}").into(),
            _ => path.into(),
        }
    }

    /// Expands `~/`, `%` tokens and `${VARIABLE}`.
    pub fn path(&self, pattern: &str) -> PathBuf {
        let mut parts = pattern.split("${");
        let mut path = self.expand(parts.next().unwrap_or_default());
        for part in parts {
            match part.split_once('}').and_then(|(name, rest)| Some((std::env::var(name).ok()?, rest))) {
                Some((value, rest)) => path.extend([value, self.expand(rest)]),
                None => path.extend(["${", part]),
            }
        }
        self.in_home(&path)
    }

    /// Expands `%` tokens. An unknown one stays, so that it shows in the error that follows.
    pub fn expand(&self, pattern: &str) -> String {
        let mut text = String::new();
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match (c == '%').then(|| chars.next()).flatten() {
                Some(letter) => text.push_str(&self.token(letter).unwrap_or_else(|| format!("%{letter}"))),
                None => text.push(c),
            }
        }
        text
    }

    fn token(&self, letter: char) -> Option<String> {
        let local = self.get("controlpath").and_then(|path| path.rsplit_once('/'));
        let value = match letter {
            '%' => "%",
            'h' => &self.hostname,
            'p' => return Some(self.port.to_string()),
            'r' => &self.user,
            'n' => self.get("host").unwrap_or(&self.hostname),
            'k' => self.get("hostkeyalias").or(self.get("host")).unwrap_or(&self.hostname),
            'd' => local?.0,
            _ => LOCAL_TOKENS.iter().zip(local?.1.split(',')).find(|(token, _)| **token == letter)?.1,
        };
        Some(value.to_owned())
    }
}

/// The `ssh` options and host name for the last hop of a ProxyJump list. As with ssh, the hops before it become its
/// own ProxyJump, and of the target's options (`target_args`) only `-F` carries over.
pub fn last_jump(jumps: &str, target_args: &[String]) -> (Vec<String>, String) {
    let mut args = Vec::new();
    let mut words = target_args.iter();
    while let Some(word) = words.next() {
        if word.starts_with("-F") {
            args.push(word.clone());
            args.extend((word == "-F").then(|| words.next().cloned()).flatten());
        }
    }
    let mut hop = jumps;
    if let Some((earlier, last)) = jumps.rsplit_once(',') {
        args.extend(["-J".to_owned(), earlier.to_owned()]);
        hop = last;
    }
    hop = hop.trim_start_matches("ssh://");
    if let Some((user, rest)) = hop.rsplit_once('@') {
        args.extend(["-l".to_owned(), user.to_owned()]);
        hop = rest;
    }
    if let Some((host, port)) = hop.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        args.extend(["-p".to_owned(), port.to_owned()]);
        hop = host;
    }
    (args, hop.trim_matches(['[', ']']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const DEFAULT: Duration = Duration::from_secs(60);

    async fn resolve(config: &str, args: &[&str], host: &str) -> Result<Settings> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        let args: Vec<String> =
            [args, &["-F", file.path().to_str().unwrap()]].concat().into_iter().map(Into::into).collect();
        Settings::resolve(&args, host, DEFAULT).await
    }

    #[tokio::test]
    async fn options_beat_the_config_file() {
        let config = "Host a\r\n  HOSTNAME=%h.example\r\n  Port 2200\r\n  User kafka\r\n  ConnectTimeout 2m";
        let settings = resolve(config, &["-l", "ops"], "a").await.unwrap();
        assert_eq!((settings.address().as_str(), settings.user.as_str()), ("a.example:2200", "ops"));
        assert_eq!(settings.timeout, Duration::from_secs(120));
        assert_eq!(resolve(config, &[], "b").await.unwrap().timeout, DEFAULT);
    }

    #[tokio::test]
    async fn paths_expand_as_ssh_expands_them() {
        // ssh expands this pattern itself in UserKnownHostsFile, and leaves it alone in IdentityFile.
        let pattern = "~/x/%%-%C-%d-%h-%i-%k-%L-%l-%n-%p-%r-%u-${HOME}";
        let config = format!("HostName b\nHostKeyAlias c\nIdentityFile {pattern}\nUserKnownHostsFile {pattern}");
        let settings = resolve(&config, &[], "a").await.unwrap();
        let ours = settings.path(settings.get("identityfile").unwrap());
        assert_eq!(ours.to_str(), settings.get("userknownhostsfile"));
    }

    #[tokio::test]
    async fn known_hosts_paths_may_hold_spaces() {
        let config = "UserKnownHostsFile \"/My Keys/hosts\" /b\nGlobalKnownHostsFile none";
        let settings = resolve(config, &[], "a").await.unwrap();
        assert_eq!(settings.files("userknownhostsfile"), [PathBuf::from("/My Keys/hosts"), "/b".into()]);
        assert!(settings.files("globalknownhostsfile").is_empty());
    }

    #[tokio::test]
    async fn a_bad_config_is_named_with_its_line() {
        let error = resolve("\nPrt 22", &[], "a").await.unwrap_err();
        assert!(error.cause.contains("line 2: Bad configuration option: prt"), "{error}");
    }

    #[test]
    fn the_last_jump_is_reached_through_the_others() {
        let jump = |jumps, args: &str| {
            let (args, host) = last_jump(jumps, &args.split(' ').map(Into::into).collect::<Vec<_>>());
            format!("{} {host}", args.join(" "))
        };
        assert_eq!(jump("a", "-o User=x -F file"), "-F file a");
        assert_eq!(jump("a,u@b:2,me@corp@c:33", "-Ffile"), "-Ffile -J a,u@b:2 -l me@corp -p 33 c");
        assert_eq!(jump("ssh://u@[::1]:2", ""), "-l u -p 2 ::1");
        assert_eq!(jump("[::1]", ""), " ::1");
    }

    proptest! {
        #![proptest_config(crate::ssh::seeded(500))]

        #[test]
        fn any_value_is_read_back_and_expands(value in r"([%~/${} ,@:\[\]hCd]|\PC){0,20}") {
            let dump = format!("hostname h\nport 22\nuser u\ncontrolpath {value}\nproxycommand {value}\n");
            let settings = Settings::parse(&dump, DEFAULT).unwrap();
            prop_assert_eq!(settings.all("proxycommand").collect::<Vec<_>>(), [&value]);
            prop_assert_eq!(&settings.expand(&value.replace('%', "%%")), &value);
            settings.path(&value);
            settings.files("proxycommand");
            last_jump(&value, &[]);
        }
    }
}
