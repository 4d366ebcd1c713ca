//! Decides whether to trust the key that a host shows.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

use russh::keys::ssh_key::certificate::CertType;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PublicKey};
use tokio::io::AsyncWriteExt;
use wildmatch::WildMatch;

use super::known_hosts::{self, Kind, Known, Line};
use super::quote::quote;
use super::settings::Settings;
use super::slots::Slots;
use super::terminal::Terminal;
use super::text::{last_words, printable, read_file};
use crate::model::{Error, Location, Result};

const REVOKED_HINT: &str = "the host needs a new key; ask whoever runs it";

#[derive(Default)]
pub struct HostKeys {
    files: Slots<PathBuf, Mutex<Option<Vec<Line>>>>,
    /// Held while a new key is decided on, so that each is asked about and recorded once.
    deciding: Slots<String, tokio::sync::Mutex<()>>,
}

impl HostKeys {
    /// What the files hold about this host. For want of a key under `[host]:port`, ssh tries the bare name too.
    pub fn known(&self, settings: &Settings) -> Result<Known> {
        let mut known = self.known_as(settings, &recorded_name(settings))?;
        if known.of(Kind::Key).next().is_none() && recorded_name(settings) != bare_name(settings) {
            self.add_known(&mut known, settings, &bare_name(settings))?;
        }
        Ok(known)
    }

    fn known_as(&self, settings: &Settings, name: &str) -> Result<Known> {
        let mut known = Known::default();
        self.add_known(&mut known, settings, name)?;
        Ok(known)
    }

    fn add_known(&self, known: &mut Known, settings: &Settings, name: &str) -> Result<()> {
        for path in [settings.files("userknownhostsfile"), settings.files("globalknownhostsfile")].concat() {
            self.with_lines(&path, |lines| known.add(lines, name))?;
        }
        Ok(())
    }

    fn with_lines(&self, path: &Path, visit: impl FnOnce(&mut Vec<Line>)) -> Result<()> {
        let slot = self.files.get(path.to_owned());
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if slot.is_none() {
            let text = read_file(path).map_err(|error| {
                Error::unreachable(format!("cannot read {}: {error}", path.display()))
                    .hint("host keys cannot be checked without it; make it readable")
            })?;
            *slot = Some(known_hosts::parse(&path.to_string_lossy(), &text.unwrap_or_default()));
        }
        visit(slot.get_or_insert_default());
        Ok(())
    }

    pub async fn verify(
        &self,
        settings: &Settings,
        known: &Known,
        (key, certificate): &(KeyData, Option<Certificate>),
        terminal: Option<&Terminal>,
    ) -> Result<()> {
        let certificate = certificate.as_ref();
        check_size(settings, key)?;
        check_revoked(settings, known, key, certificate).await?;
        let flaw = certificate.map(|certificate| certificate_flaw(settings, known, certificate));
        if flaw == Some(None) || known.find(Kind::Key, key).is_some() {
            return Ok(());
        }
        let flaw = flaw.flatten().map(|flaw| format!(", and its certificate {flaw}")).unwrap_or_default();

        let name = recorded_name(settings);
        let turn = self.deciding.get(name.clone());
        let _turn = turn.lock().await;
        let known = self.known_as(settings, &name)?;
        if known.find(Kind::Key, key).is_some() {
            return Ok(());
        }
        if let Some((_, location)) = known.of(Kind::Key).next() {
            let forget = format!("ssh-keygen -f {} -R {}", quote(&location.file), quote(&name));
            return Err(Error::unreachable(format!("the host key has changed to {}{flaw}", describe(key)))
                .at(location)
                .hint(format!("someone may be posing as the host. If it was rebuilt, run: {forget}")));
        }
        let unknown = format!("the host key {} is unknown{flaw}", describe(key));
        let policy = settings.get("stricthostkeychecking").unwrap_or("ask");
        let trusted = match (policy, terminal) {
            ("accept-new" | "false" | "no", _) => true,
            ("ask", Some(terminal)) => terminal.confirm(format!("{name}: {unknown}. Trust it from now on?")).await,
            _ => false,
        };
        if !trusted {
            return Err(Error::unreachable(unknown).hint(
                "check the fingerprint and add it to known_hosts, for instance by logging in once with ssh; \
                 or set StrictHostKeyChecking=accept-new",
            ));
        }
        match self.record(settings, &name, key) {
            // Who has turned checking off does not rely on the record.
            Err(_) if matches!(policy, "false" | "no") => Ok(()),
            recorded => recorded,
        }
    }

    fn record(&self, settings: &Settings, name: &str, key: &KeyData) -> Result<()> {
        let files = settings.files("userknownhostsfile");
        let Some(path) = files.first().filter(|path| *path != Path::new("/dev/null")) else { return Ok(()) };
        let mut written = Err(io::Error::other("the key cannot be encoded"));
        if let Some(line) = known_hosts::new_line(name, key, settings.enabled("hashknownhosts")) {
            self.with_lines(path, |lines| {
                written = append_line(path, &line);
                if written.is_ok() {
                    lines.extend(Line::parse(&line, Location { file: path.to_string_lossy().into(), line: 0 }));
                }
            })?;
        }
        written.map_err(|error| {
            Error::unreachable(format!("cannot record the host key in {}: {error}", path.display()))
                .hint("make it writable, or name another UserKnownHostsFile")
        })
    }
}

fn bare_name(settings: &Settings) -> String {
    settings.get("hostkeyalias").unwrap_or(&settings.hostname).to_ascii_lowercase()
}

fn recorded_name(settings: &Settings) -> String {
    match settings.port == 22 || settings.get("hostkeyalias").is_some() {
        true => bare_name(settings),
        false => format!("[{}]:{}", bare_name(settings), settings.port),
    }
}

fn describe(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

fn append_line(path: &Path, line: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    let separator = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{separator}{line}\n").as_bytes())
}

fn check_size(settings: &Settings, key: &KeyData) -> Result<()> {
    let required = settings.get("requiredrsasize").and_then(|bits| bits.parse().ok()).unwrap_or(1024);
    match key.rsa().map(|rsa| rsa.key_size()) {
        Some(bits) if bits < required => {
            Err(Error::unreachable(format!("the RSA host key has {bits} bits, and RequiredRSASize is {required}"))
                .hint(REVOKED_HINT))
        }
        _ => Ok(()),
    }
}

/// Why the certificate does not vouch for this host, if it does not.
fn certificate_flaw(settings: &Settings, known: &Known, certificate: &Certificate) -> Option<String> {
    let (name, authority) = (bare_name(settings), certificate.signature_key());
    let principals = certificate.valid_principals();
    let algorithm = certificate.signature().algorithm();
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    Some(if known.find(Kind::Authority, authority).is_none() {
        format!("is from an unknown authority, {}", describe(authority))
    } else if !settings.allows("casignaturealgorithms", algorithm.as_str()) {
        format!("is signed with {algorithm}, which CASignatureAlgorithms does not allow")
    } else if now >= certificate.valid_before() {
        "has expired".to_owned()
    } else if now < certificate.valid_after() {
        "is not valid yet".to_owned()
    } else if certificate.validate_at(now, [&authority.fingerprint(HashAlg::Sha256)]).is_err() {
        "has a bad signature".to_owned()
    } else if certificate.cert_type() != CertType::Host || !certificate.critical_options().is_empty() {
        "is not a plain host certificate".to_owned()
    } else if !principals.is_empty() && !principals.iter().any(|principal| WildMatch::new(principal).matches(&name)) {
        format!("is for {}, not {name}", printable(&principals.join(", ")))
    } else {
        return None;
    })
}

async fn check_revoked(
    settings: &Settings,
    known: &Known,
    key: &KeyData,
    certificate: Option<&Certificate>,
) -> Result<()> {
    let revoked = |what: &str, location: &Location| {
        Err(Error::unreachable(format!("{what} is revoked")).at(location).hint(REVOKED_HINT))
    };
    let mut suspects = vec![(format!("the host key {}", describe(key)), key)];
    if let Some(authority) = certificate.map(Certificate::signature_key) {
        suspects.push((format!("the authority of the host's certificate, {},", describe(authority)), authority));
    }
    for (what, key) in &suspects {
        if let Some(location) = known.find(Kind::Revoked, key) {
            return revoked(what, location);
        }
    }

    let Some(path) = settings.get("revokedhostkeys").map(|path| settings.path(path)) else { return Ok(()) };
    let at = |line| Location { file: path.to_string_lossy().into(), line };
    let unreadable = |error: io::Error| {
        Error::unreachable(format!("cannot check RevokedHostKeys: {error}")).at(&at(0)).hint("correct your ssh_config")
    };
    let list = read_file(&path).and_then(|text| text.ok_or(io::ErrorKind::NotFound.into())).map_err(unreadable)?;
    if list.starts_with("SSHKRL") {
        let shown = certificate.map_or_else(|| PublicKey::from(key.clone()).to_openssh(), Certificate::to_openssh);
        let shown = shown.map_err(|error| unreadable(io::Error::other(error)))?;
        return match in_revocation_list(&path, &shown).await.map_err(unreadable)? {
            true => revoked(&format!("the host key {}", describe(key)), &at(0)),
            false => Ok(()),
        };
    }
    for (text, line) in
        list.lines().map(str::trim).zip(1..).filter(|(text, _)| !text.is_empty() && !text.starts_with('#'))
    {
        let listed = PublicKey::from_openssh(text)
            .map_err(|_| unreadable(io::Error::other(format!("line {line} is not a public key"))))?;
        if let Some((what, _)) = suspects.iter().find(|(_, key)| *key == listed.key_data()) {
            return revoked(what, &at(line));
        }
    }
    Ok(())
}

/// Asks `ssh-keygen`, which reads the binary format.
async fn in_revocation_list(list: &Path, key: &str) -> io::Result<bool> {
    let mut command = tokio::process::Command::new("ssh-keygen");
    command.args(["-Q", "-f"]).arg(list).arg("/dev/stdin");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        input.write_all(key.as_bytes()).await?;
    }
    let output = child.wait_with_output().await?;
    match output.status.code() {
        Some(0) => Ok(false),
        Some(1) => Ok(true),
        _ => Err(io::Error::other(last_words(&output.stderr))),
    }
}
