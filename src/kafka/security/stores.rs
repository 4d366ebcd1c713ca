//! Key stores and trust stores in PEM, PKCS12 and JKS, told apart by their content.

use jiff::Timestamp;
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
use pkcs8::ObjectIdentifier;
use pkcs8::der::{self, Any, Encode, Tag, TagNumber};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::certificate::X509Certificate;

use super::jks;
use crate::model::{Error, Result};

pub const WRONG_PASSWORD: &str = "its password is wrong or missing";
const JCEKS_MAGIC: [u8; 4] = [0xce, 0xce, 0xce, 0xce];

#[derive(Default)]
pub struct Store {
    pub identities: Vec<Identity>,
    pub trusted: Vec<CertificateDer<'static>>,
}

pub struct Identity {
    /// PEM text may hold a chain alone.
    pub key: Option<Key>,
    /// The key's own certificate comes first.
    pub chain: Vec<CertificateDer<'static>>,
}

pub enum Key {
    Plain(Vec<u8>),
    EncryptedPkcs8(Vec<u8>),
    Jks(Vec<u8>),
}

/// The earliest expiry in the chains of a key store's keys, or `None` if it has no chain.
pub fn certificate_expiry(store: &[u8], password: Option<&str>) -> Result<Option<Timestamp>> {
    let expiry = |certificate| {
        Timestamp::from_second(parse(certificate)?.validity().not_after.timestamp()).or(Ok(Timestamp::MAX))
    };
    let unreadable = |cause: String| Error::input(format!("cannot read the key store: {cause}"));
    let store = Store::read(store, password).map_err(unreadable)?;
    let expiries = store.identities.iter().flat_map(|identity| &identity.chain).map(expiry);
    Ok(expiries.collect::<Result<Vec<_>, String>>().map_err(unreadable)?.into_iter().min())
}

pub fn parse<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, String> {
    let parsed = x509_parser::parse_x509_certificate(certificate);
    parsed.map(|(_, parsed)| parsed).map_err(|error| format!("a certificate in it is damaged ({error})"))
}

impl Store {
    /// An error is a cause that speaks of the store as "it".
    pub fn read(bytes: &[u8], password: Option<&str>) -> Result<Self, String> {
        match bytes {
            _ if bytes.starts_with(&jks::MAGIC) => jks::read(bytes, password),
            _ if bytes.starts_with(&JCEKS_MAGIC) => Err("it is a JCEKS store, not PEM, PKCS12 or JKS".to_owned()),
            // A DER sequence of more than 127 bytes, which no text starts with.
            [0x30, 0x80..=0x84, ..] => Self::from_pkcs12(bytes, password.unwrap_or_default()),
            _ => Self::from_pem(bytes),
        }
    }

    fn from_pkcs12(bytes: &[u8], password: &str) -> Result<Self, String> {
        let entries =
            KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict).map_err(|error| match error {
                p12_keystore::error::Error::MacError(_) => WRONG_PASSWORD.to_owned(),
                other => format!("it is not a PKCS12 store that kmend can read ({other})"),
            })?;
        let certificate = |certificate: &p12_keystore::Certificate| certificate.as_der().to_vec().into();
        let mut store = Self::default();
        for (_, entry) in entries.entries() {
            match entry {
                KeyStoreEntry::PrivateKeyChain(entry) => store.identities.push(Identity {
                    key: Some(Key::Plain(entry.key().as_der().to_vec())),
                    chain: entry.certs().iter().map(certificate).collect(),
                }),
                KeyStoreEntry::Certificate(trusted) => store.trusted.push(certificate(trusted)),
                KeyStoreEntry::Secret(_) => {}
            }
        }
        Ok(store)
    }

    fn from_pem(bytes: &[u8]) -> Result<Self, String> {
        // The parser's own message may quote part of a key.
        let blocks = pem::parse_many(bytes).map_err(|_| "its PEM text is damaged")?;
        if blocks.is_empty() {
            return Err("it is not PEM, PKCS12 or JKS".to_owned());
        }
        let (mut key, mut chain) = (None, Vec::new());
        for block in blocks {
            match block.tag() {
                "CERTIFICATE" => chain.push(block.into_contents().into()),
                "ENCRYPTED PRIVATE KEY" => key = Some(Key::EncryptedPkcs8(block.into_contents())),
                tag if tag.ends_with("PRIVATE KEY") => key = Some(Key::Plain(block.into_contents())),
                _ => {}
            }
        }
        Ok(Self { trusted: chain.clone(), identities: vec![Identity { key, chain }] })
    }
}

impl Key {
    pub fn unlock(self, password: &str) -> Result<PrivateKeyDer<'static>, String> {
        let wrong_password = || "ssl.key.password is wrong or missing".to_owned();
        let der = match self {
            Self::Plain(der) => der,
            Self::Jks(protected) => jks::unlock(&protected, password).ok_or_else(wrong_password)?,
            Self::EncryptedPkcs8(encrypted) => {
                let archive = as_pkcs12(&encrypted).map_err(|error| format!("its key is damaged ({error})"))?;
                match Pkcs12Archive::from_pkcs12(&archive, password).map(|mut archive| archive.keys.pop()) {
                    Ok(Some(bag)) => bag.key.as_der().to_vec(),
                    Err(p12_keystore::error::Error::UnsupportedEncryptionScheme) => {
                        return Err("its key is encrypted with neither PBES2 nor PBE-SHA1-3DES".to_owned());
                    }
                    _ => return Err(wrong_password()),
                }
            }
        };
        der.try_into().map_err(|_| "its key is damaged, or encrypted in a form other than PKCS#8".to_owned())
    }
}

/// Wraps an encrypted key in a bare PKCS12 archive. Keys for Kafka often use PBE-SHA1-3DES, since older Java reads
/// nothing stronger, and only the PKCS12 library has that cipher.
fn as_pkcs12(encrypted_key: &[u8]) -> der::Result<Vec<u8>> {
    const DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
    const SHROUDED_KEY_BAG: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.10.1.2");
    const VERSION: u8 = 3;
    let wrap = |tag, content: &[u8]| Any::new(tag, content)?.to_der();
    let typed = |kind: ObjectIdentifier, content: &[u8]| {
        let explicit = wrap(Tag::ContextSpecific { constructed: true, number: TagNumber(0) }, content)?;
        wrap(Tag::Sequence, &[kind.to_der()?, explicit].concat())
    };
    let list_as_data = |item: &[u8]| typed(DATA, &wrap(Tag::OctetString, &wrap(Tag::Sequence, item)?)?);
    let safes = list_as_data(&list_as_data(&typed(SHROUDED_KEY_BAG, encrypted_key)?)?)?;
    wrap(Tag::Sequence, &[VERSION.to_der()?, safes].concat())
}

#[cfg(test)]
mod tests {
    use super::super::fixtures::FILES;
    use super::*;

    #[test]
    fn the_expiry_is_the_earliest_in_the_keys_own_chain() {
        let expiry = |name: &str| certificate_expiry(&FILES[name], Some("storepass")).unwrap();
        assert!(expiry("ca.pem") < expiry("client.pem"));
        for store in ["client.p12", "legacy.p12", "client.jks", "client-pbes2.pem"] {
            assert_eq!(expiry(store), expiry("ca.pem"), "{store}");
        }
        assert_eq!([expiry("trust.jks"), expiry("trust.p12")], [None; 2]);
    }

    #[test]
    fn a_wrong_password_is_named() {
        for store in ["client.p12", "client.jks"] {
            assert!(certificate_expiry(&FILES[store], Some("other")).unwrap_err().cause.ends_with(WRONG_PASSWORD));
        }
    }

    #[test]
    fn a_store_that_is_cut_short_is_an_error() {
        for store in ["client.p12", "client.jks"].map(|name| &FILES[name]) {
            assert!((0..store.len()).all(|length| certificate_expiry(&store[..length], None).is_err()));
        }
    }
}
