//! A TLS client set up from Kafka's `ssl.*` properties. Protocol versions and ciphers are left to the listener.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::{ResolvesClientCert, Resumption};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{ClientConfig, SignatureScheme};

use super::Settings;
use super::stores::{self, Identity, Store};
use super::trust::Trust;
use crate::kafka::connection::TIMEOUT;
use crate::kafka::errors::{PROTOCOL_HINT, stream_error};
use crate::model::{Error, Result};

pub const TRUST_STORE: &str = "ssl.truststore.location";
pub const KEY_STORE: &str = "ssl.keystore.location";

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug)]
pub struct Tls(Arc<ClientConfig>);

impl Tls {
    pub(super) fn new(settings: Settings, files: &Files) -> Result<Self> {
        let provider = provider();
        let checks_name = settings.written("ssl.endpoint.identification.algorithm") != Some("");
        let trust = Trust::new(trusted(settings, files)?, checks_name, provider.signature_verification_algorithms);
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::task(format!("cannot set up TLS: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust))
            .with_client_cert_resolver(Arc::new(own_keys(settings, files)?));
        // A restarted broker has forgotten its sessions, and should show its certificate again.
        config.resumption = Resumption::disabled();
        Ok(Self(Arc::new(config)))
    }

    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        server_name: &str,
    ) -> Result<TlsStream<S>> {
        let name = ServerName::try_from(server_name.trim_matches(['[', ']']).to_owned())
            .map_err(|_| Error::input(format!("{server_name:?} is not a host name that TLS can check")))?;
        let handshake = TlsConnector::from(Arc::clone(&self.0)).connect(name, stream);
        let outcome = tokio::time::timeout(TIMEOUT, handshake).await.unwrap_or_else(|late| Err(late.into()));
        outcome.map_err(|error| {
            let error = stream_error(&error);
            let cause = format!("no TLS session with {server_name}: {}", error.cause);
            Error { cause, hint: error.hint.or(Some(PROTOCOL_HINT.to_owned())), ..error }
        })
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the library that SSH already uses")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// A store's content, from a file or from PEM text in the properties, and what to call it in an error.
struct Source {
    name: String,
    bytes: Vec<u8>,
}

impl Source {
    fn find(settings: Settings, files: &Files, location: &str, inline: &[&str]) -> Result<Option<Self>> {
        let texts: Vec<&str> = inline.iter().filter_map(|key| settings.get(key)).collect();
        let inline = inline.join(" and ");
        match (settings.get(location), texts.is_empty()) {
            (None, true) => Ok(None),
            (None, false) => Ok(Some(Self { name: inline, bytes: texts.join("\n").into_bytes() })),
            (Some(path), true) => {
                let name = format!("{path} ({location})");
                let bytes = files.get(path).ok_or_else(|| Error::input(format!("{name} is missing")))?.clone();
                Ok(Some(Self { name, bytes }))
            }
            (Some(_), false) => Err(Error::input(format!("{location} is set as well as {inline}")).hint("keep one")),
        }
    }

    fn error(&self, cause: &str) -> Error {
        Error::input(format!("cannot use {}: {cause}", self.name))
    }
}

fn trusted(settings: Settings, files: &Files) -> Result<Vec<CertificateDer<'static>>> {
    let Some(source) = Source::find(settings, files, TRUST_STORE, &["ssl.truststore.certificates"])? else {
        let system = Some(rustls_native_certs::load_native_certs().certs).filter(|roots| !roots.is_empty());
        let hint = format!("set {TRUST_STORE} in the client config");
        return system.ok_or_else(|| Error::input("this machine has no trusted root certificates").hint(hint));
    };
    let store =
        Store::read(&source.bytes, settings.get("ssl.truststore.password")).map_err(|cause| source.error(&cause))?;
    // Java also trusts the certificates of the store's own keys.
    let own = store.identities.into_iter().filter_map(|identity| identity.chain.into_iter().next());
    let certificates: Vec<_> = store.trusted.into_iter().chain(own).collect();
    if certificates.is_empty() {
        return Err(source.error("it holds no trusted certificate").hint("add the CA's with keytool -importcert"));
    }
    Ok(certificates)
}

fn own_keys(settings: Settings, files: &Files) -> Result<OwnKeys> {
    let inline = ["ssl.keystore.key", "ssl.keystore.certificate.chain"];
    let Some(source) = Source::find(settings, files, KEY_STORE, &inline)? else { return Ok(OwnKeys(Vec::new())) };
    let store_password = settings.get("ssl.keystore.password");
    let key_password = settings.get("ssl.key.password").or(store_password).unwrap_or_default();
    let keys = Store::read(&source.bytes, store_password).and_then(|store| {
        if store.identities.is_empty() {
            return Err(NO_KEY.to_owned());
        }
        store.identities.into_iter().map(|identity| certified_key(identity, key_password)).collect()
    });
    keys.map(OwnKeys).map_err(|cause| source.error(&cause))
}

const NO_KEY: &str = "it holds no private key";

fn certified_key(Identity { key, chain }: Identity, password: &str) -> Result<Arc<CertifiedKey>, String> {
    let key = ring::sign::any_supported_type(&key.ok_or(NO_KEY)?.unlock(password)?)
        .map_err(|_| "its key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")?;
    let certificate = stores::parse(chain.first().ok_or("it holds no certificate for its key")?)?;
    if key.public_key().is_some_and(|public| *public != *certificate.public_key().raw) {
        return Err("its first certificate is not that of its key".to_owned());
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

#[derive(Debug)]
struct OwnKeys(Vec<Arc<CertifiedKey>>);

impl ResolvesClientCert for OwnKeys {
    /// As Java does, offers only a key from an issuer that the listener names: a listener for which a certificate is
    /// optional refuses one that it cannot check.
    fn resolve(&self, issuers: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_named =
            |certificate| stores::parse(certificate).is_ok_and(|parsed| issuers.contains(&parsed.issuer().as_raw()));
        self.0.iter().find(|key| issuers.is_empty() || key.cert.iter().any(is_named)).cloned()
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio_rustls::TlsAcceptor;
    use tokio_rustls::rustls::server::WebPkiClientVerifier;
    use tokio_rustls::rustls::sign::SingleCertAndKey;
    use tokio_rustls::rustls::version::{TLS12, TLS13};
    use tokio_rustls::rustls::{RootCertStore, ServerConfig};

    use super::super::fixtures::{FILES, properties};
    use super::*;
    use crate::model::Failure;

    const TRUST: &str = "ssl.truststore.location=ca.pem";
    const CLIENT: &str = "ssl.keystore.location=client.p12\nssl.keystore.password=storepass";

    /// Reads a byte, under each TLS version, from a listener that shows `certificate` and wants one from the CA.
    async fn talk(certificate: &str, name: &str, settings: &str) -> Result<()> {
        let tls = Tls::new(Settings(&properties(settings)), &FILES)?;
        let read = |name: &str| Store::read(&FILES[name], None).unwrap();
        let key = read("server.key").identities.remove(0).key.unwrap().unlock("").unwrap();
        let key = CertifiedKey::new(read(certificate).trusted, ring::sign::any_supported_type(&key).unwrap());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(read("ca.pem").trusted);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build().unwrap();
        let mut outcomes = Vec::new();
        for version in [&TLS13, &TLS12] {
            let config = ServerConfig::builder_with_provider(provider())
                .with_protocol_versions(&[version])
                .unwrap()
                .with_client_cert_verifier(Arc::clone(&clients))
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(key.clone())));
            let (near, far) = tokio::io::duplex(1 << 16);
            let listener = async { TlsAcceptor::from(Arc::new(config)).accept(far).await?.write_u8(1).await };
            let client = async { tls.connect(near, name).await?.read_u8().await.map_err(|error| stream_error(&error)) };
            outcomes.push(tokio::join!(client, listener).0.map(drop));
        }
        assert_eq!(outcomes[0].is_ok(), outcomes[1].is_ok(), "{outcomes:?}");
        outcomes.remove(0)
    }

    /// PEM as it is once the continued lines of a properties file are joined.
    fn inline(name: &str) -> String {
        String::from_utf8_lossy(&FILES[name]).replace('\n', " ")
    }

    #[tokio::test]
    async fn every_kind_of_trust_store() {
        for trust in [
            TRUST.to_owned(),
            "ssl.truststore.location=trust.jks".to_owned(),
            "ssl.truststore.location=trust.jks\nssl.truststore.password=storepass\nssl.truststore.type=PKCS12"
                .to_owned(),
            "ssl.truststore.location=trust.p12\nssl.truststore.password=storepass".to_owned(),
            format!("ssl.truststore.certificates={}", inline("ca.pem")),
        ] {
            assert_eq!(talk("server.pem", "broker.test", &format!("{trust}\n{CLIENT}")).await, Ok(()), "{trust}");
        }
    }

    #[tokio::test]
    async fn every_kind_of_key_store() {
        for key in [
            "ssl.keystore.location=legacy.p12\nssl.keystore.password=storepass".to_owned(),
            "ssl.keystore.location=client.jks\nssl.keystore.password=storepass\nssl.key.password=keypass".to_owned(),
            "ssl.keystore.location=client-pbes2.pem\nssl.key.password=keypass".to_owned(),
            "ssl.keystore.location=client-pbes2-3des.pem\nssl.key.password=keypass".to_owned(),
            "ssl.keystore.location=client-pbes1.pem\nssl.key.password=keypass".to_owned(),
            format!(
                "ssl.keystore.key={}\nssl.keystore.certificate.chain={}",
                inline("client.key"),
                inline("client.pem")
            ),
        ] {
            assert_eq!(talk("server.pem", "broker.test", &format!("{TRUST}\n{key}")).await, Ok(()), "{key}");
        }
    }

    #[tokio::test]
    async fn trusts_what_java_trusts_and_no_more() {
        let any_name = "ssl.truststore.location=ca.pem\nssl.endpoint.identification.algorithm=";
        for (certificate, name, trust, problem) in [
            ("server.pem", "127.0.0.1", TRUST, None),
            ("server.pem", "other.test", TRUST, Some("not valid for name")),
            ("server.pem", "common.test", TRUST, Some("not valid for name")),
            ("server.pem", "other.test", any_name, None),
            ("self-signed.pem", "common.test", "ssl.truststore.location=self-signed.pem", None),
            ("self-signed.pem", "other.test", "ssl.truststore.location=self-signed.pem", Some("not valid for name")),
            ("self-signed.pem", "common.test", any_name, Some("not accepted")),
            ("plain.pem", "common.test", TRUST, None),
            ("plain.pem", "other.test", TRUST, Some("not accepted")),
            ("expired.pem", "common.test", any_name, Some("xpired")),
            ("other-ca-issued.pem", "common.test", any_name, Some("not accepted")),
        ] {
            match (talk(certificate, name, &format!("{trust}\n{CLIENT}")).await, problem) {
                (Ok(()), None) => {}
                (Err(error), Some(problem)) if error.failure == Failure::Refused && error.cause.contains(problem) => {}
                (outcome, _) => panic!("{certificate} as {name}: {outcome:?}"),
            }
        }
    }

    #[tokio::test]
    async fn a_missing_client_certificate_is_a_refusal() {
        let error = talk("server.pem", "broker.test", TRUST).await.unwrap_err();
        assert!(error.failure == Failure::Refused && error.to_string().contains(KEY_STORE), "{error}");
    }

    #[test]
    fn an_unusable_key_store_is_named_with_the_cause() {
        let mismatch =
            format!("ssl.keystore.key={}\nssl.keystore.certificate.chain={}", inline("client.key"), inline("ca.pem"));
        for (key, cause) in [
            ("ssl.keystore.location=client.p12", "client.p12 (ssl.keystore.location): its password"),
            ("ssl.keystore.location=client.jks\nssl.keystore.password=storepass", "ssl.key.password"),
            ("ssl.keystore.location=client-pbes1.pem\nssl.key.password=other", "ssl.key.password"),
            ("ssl.keystore.location=trust.jks", NO_KEY),
            ("ssl.keystore.location=client.pem", NO_KEY),
            (&mismatch, "not that of its key"),
        ] {
            let error = Tls::new(Settings(&properties(&format!("{TRUST}\n{key}"))), &FILES).unwrap_err();
            assert!(error.cause.contains(cause), "{error}");
        }
    }
}
