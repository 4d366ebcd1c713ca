//! The keys and certificates to offer a host, from files and from the agent.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use russh::keys::agent::AgentIdentity;
use russh::keys::{self, Certificate, PrivateKey, PublicKey};
use tokio::sync::OnceCell;

use super::agent::Agent;
use super::settings::Settings;
use super::slots::Slots;
use super::terminal::Terminal;
use super::text::{printable, read_file};

const PASSPHRASE_TRIES: usize = 3;

/// A thing, or why it cannot be used.
type Usable<T> = Result<T, String>;

#[derive(Clone)]
pub struct Identity {
    /// For messages.
    pub name: String,
    pub holder: Holder,
    /// What to offer. `None` for an encrypted PEM file, which hides its public key too.
    pub public: Option<AgentIdentity>,
}

#[derive(Clone)]
pub enum Holder {
    Agent(Arc<Agent>),
    File(Arc<KeyFile>),
}

pub struct KeyFile {
    path: PathBuf,
    text: String,
    public: Option<PublicKey>,
    certificate: Option<Certificate>,
    private: OnceCell<Usable<Arc<PrivateKey>>>,
}

impl KeyFile {
    fn read(path: &Path) -> Usable<Option<Self>> {
        let beside = |suffix: &str| {
            let stem = path.to_string_lossy();
            read_file(Path::new(&format!("{}{suffix}", stem.trim_end_matches(".pub")))).ok().flatten()
        };
        let text = read_file(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let Some(text) = text.or_else(|| beside(".pub")) else { return Ok(None) };
        let text = text.trim().replace("\r\n", "\n");
        let header = PrivateKey::from_openssh(&text).ok();
        let encrypted = header.as_ref().map_or_else(
            || ["ENCRYPTED", "Encryption: aes"].iter().any(|mark| text.contains(mark)),
            PrivateKey::is_encrypted,
        );
        let private = (!encrypted).then(|| match keys::decode_secret_key(&text, None) {
            Ok(key) if key.algorithm().as_str().starts_with("sk-") => {
                Err("a security key works only through the agent; add it with ssh-add".to_owned())
            }
            Ok(key) => Ok(Arc::new(key)),
            Err(_) => Err("it holds no private key that kmend can read, and the agent does not have it".to_owned()),
        });
        let public = match (&private, header) {
            (Some(Ok(key)), _) => Some(key.public_key().clone()),
            (_, Some(header)) => Some(header.public_key().clone()),
            _ => beside(".pub").and_then(|text| PublicKey::from_openssh(text.trim()).ok()),
        };
        let public = public.or_else(|| PublicKey::from_openssh(&text).ok());
        let certificate = beside("-cert.pub").and_then(|text| Certificate::from_openssh(text.trim()).ok());
        Ok(Some(Self { path: path.to_owned(), text, public, certificate, private: OnceCell::new_with(private) }))
    }

    /// The private key, if using it takes no question.
    pub fn unlocked(&self) -> Option<Usable<Arc<PrivateKey>>> {
        self.private.get().cloned()
    }

    /// The private key. Its passphrase is asked for once in a run.
    pub async fn unlock(&self, terminal: Option<&Terminal>) -> Usable<Arc<PrivateKey>> {
        let Some(terminal) = terminal else {
            let locked = "it needs a passphrase, and there is no terminal to ask on; add it with ssh-add";
            return self.unlocked().unwrap_or_else(|| Err(locked.to_owned()));
        };
        let ask = async || {
            for _ in 0..PASSPHRASE_TRIES {
                let passphrase = terminal.secret(format!("Passphrase for {}", self.path.display())).await;
                let passphrase =
                    passphrase.filter(|text| !text.expose().is_empty()).ok_or("no passphrase was given")?;
                let text = self.text.clone();
                let decrypt = move || keys::decode_secret_key(&text, Some(passphrase.expose()));
                if let Ok(Ok(key)) = tokio::task::spawn_blocking(decrypt).await {
                    return Ok(Arc::new(key));
                }
            }
            Err("the passphrase is wrong, or the key's cipher is one that only ssh-add reads".to_owned())
        };
        self.private.get_or_init(ask).await.clone()
    }
}

/// Each file is read, and each agent asked, once in a run.
#[derive(Default)]
pub struct Keyring {
    files: Slots<PathBuf, OnceLock<Usable<Option<Arc<KeyFile>>>>>,
    certificates: Slots<PathBuf, OnceLock<Usable<Certificate>>>,
    agents: Slots<PathBuf, OnceCell<Usable<Arc<Agent>>>>,
}

impl Keyring {
    /// In ssh's order (configured keys that the agent has, the agent's others, the remaining files), except that
    /// `chosen` comes first. What cannot be used is explained in `notes`.
    pub async fn identities(
        &self,
        settings: &Settings,
        chosen: Option<&Path>,
        notes: &mut Vec<String>,
    ) -> Vec<Identity> {
        let agent = self.agent(settings).await.and_then(|agent| agent.map_err(|note| notes.push(note)).ok());
        let certificates: Vec<Certificate> = settings
            .all("certificatefile")
            .filter_map(|path| self.certificate(&settings.path(path)).map_err(|note| notes.push(note)).ok())
            .collect();
        let held = agent.iter().flat_map(|agent| agent.identities.iter().map(move |identity| (agent, identity)));
        let offers = |name: String, holder: Holder, public: Option<&AgentIdentity>, beside: Option<&Certificate>| {
            let key = public.map(|public| public.public_key().key_data().clone());
            let fitting = certificates.iter().chain(beside).filter(|it| Some(it.public_key()) == key.as_ref());
            let mut offers: Vec<Identity> = fitting
                .map(|certificate| Identity {
                    name: format!("the certificate of {name}"),
                    holder: holder.clone(),
                    public: Some(certificate.clone().into()),
                })
                .collect();
            offers.push(Identity { name, holder, public: public.cloned() });
            offers
        };

        let (mut first, mut last) = (Vec::new(), Vec::new());
        let chosen = chosen.map(|path| settings.in_home(&path.to_string_lossy()));
        let configured = settings.all("identityfile").filter(|path| *path != "none").map(|path| settings.path(path));
        let mut seen = Vec::new();
        for path in chosen.clone().into_iter().chain(configured) {
            if seen.contains(&path) {
                continue;
            }
            seen.push(path.clone());
            let (name, is_chosen) = (path.display().to_string(), Some(&path) == chosen.as_ref());
            let file = match self.files.get(path.clone()).get_or_init(|| Ok(KeyFile::read(&path)?.map(Arc::new))) {
                Ok(Some(file)) => file.clone(),
                // ssh lists its default files whether they exist or not.
                Ok(None) => {
                    notes.extend(is_chosen.then(|| format!("{name} does not exist")));
                    continue;
                }
                Err(note) => {
                    notes.push(note.clone());
                    continue;
                }
            };
            let key = file.public.as_ref().map(PublicKey::key_data);
            let in_agent: Vec<_> = held.clone().filter(|(_, it)| Some(it.public_key().key_data()) == key).collect();
            for (agent, public) in &in_agent {
                let holder = Holder::Agent(Arc::clone(agent));
                first.extend(offers(name.clone(), holder, Some(public), file.certificate.as_ref()));
            }
            if in_agent.is_empty() {
                let public = file.public.clone().map(AgentIdentity::from);
                let found = offers(name, Holder::File(file.clone()), public.as_ref(), file.certificate.as_ref());
                if is_chosen { first.extend(found) } else { last.extend(found) }
            }
        }
        for (agent, public) in held {
            let name = format!("the agent's key \"{}\"", printable(public.comment()));
            let mut found = offers(name, Holder::Agent(agent.clone()), Some(public), None);
            if settings.enabled("identitiesonly") {
                // What remains are the certificates that ssh_config names.
                found.pop();
            }
            found.retain(|new| !first.iter().any(|old| same_offer(old, new)));
            first.extend(found);
        }
        first.extend(last);
        first
    }

    async fn agent(&self, settings: &Settings) -> Option<Usable<Arc<Agent>>> {
        let socket = Agent::socket(settings)?;
        let slot = self.agents.get(socket.clone());
        Some(slot.get_or_init(async || Agent::open(socket, settings.timeout).await.map(Arc::new)).await.clone())
    }

    fn certificate(&self, path: &Path) -> Usable<Certificate> {
        let read = || Certificate::read_file(path).map_err(|error| format!("{}: {error}", path.display()));
        self.certificates.get(path.to_owned()).get_or_init(read).clone()
    }
}

fn same_offer(a: &Identity, b: &Identity) -> bool {
    use AgentIdentity::{Certificate, PublicKey};
    match (&a.public, &b.public) {
        (Some(PublicKey { key: a, .. }), Some(PublicKey { key: b, .. })) => a.key_data() == b.key_data(),
        (Some(Certificate { certificate: a, .. }), Some(Certificate { certificate: b, .. })) => {
            a.signature() == b.signature()
        }
        _ => false,
    }
}
