//! TLS and SASL settings, from a standard `client.properties`.

#[cfg(test)]
mod fixtures;
#[cfg(test)]
pub mod fuzz;
mod jaas;
mod jks;
mod sasl;
mod scram;
mod stores;
mod tls;
mod trust;

use std::collections::BTreeMap;

use sasl::Login;
pub use stores::certificate_expiry;
use tls::Tls;
pub use tls::provider as tls_provider;

use crate::model::{Error, Result};

/// How to secure a connection and log in. The default is PLAINTEXT.
#[derive(Clone, Debug, Default)]
pub struct Security {
    pub(super) tls: Option<Tls>,
    pub(super) login: Option<Login>,
}

impl Security {
    /// The paths of the stores whose contents [`Security::from_properties`] needs.
    pub fn files_named(properties: &BTreeMap<String, String>) -> Vec<String> {
        let settings = Settings(properties);
        let keys = [tls::TRUST_STORE, tls::KEY_STORE].into_iter().filter(|_| settings.protocol().ends_with("SSL"));
        let mut paths: Vec<String> = keys.filter_map(|key| settings.get(key)).map(String::from).collect();
        paths.dedup();
        paths
    }

    /// `files` maps each of [`Security::files_named`] to its content.
    pub fn from_properties(
        properties: &BTreeMap<String, String>,
        files: &BTreeMap<String, Vec<u8>>,
    ) -> Result<Security> {
        let settings = Settings(properties);
        let (has_tls, has_login) = match settings.protocol().as_str() {
            "PLAINTEXT" => return Ok(Security::default()),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            other => {
                return Err(Error::input(format!("security.protocol is {other:?}"))
                    .hint("use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"));
            }
        };
        settings.refuse_providers()?;
        Ok(Security {
            login: has_login.then(|| Login::new(settings)).transpose()?,
            tls: has_tls.then(|| Tls::new(settings, files)).transpose()?,
        })
    }

    pub fn protocol(&self) -> &'static str {
        match (&self.login, &self.tls) {
            (None, None) => "PLAINTEXT",
            (None, Some(_)) => "SSL",
            (Some(_), None) => "SASL_PLAINTEXT",
            (Some(_), Some(_)) => "SASL_SSL",
        }
    }

    pub fn mechanism(&self) -> Option<&str> {
        self.login.as_ref().map(Login::mechanism)
    }
}

#[derive(Clone, Copy)]
struct Settings<'a>(&'a BTreeMap<String, String>);

impl<'a> Settings<'a> {
    fn written(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(String::as_str)
    }

    fn get(self, key: &str) -> Option<&'a str> {
        self.written(key).filter(|value| !value.is_empty())
    }

    fn protocol(self) -> String {
        self.get("security.protocol").unwrap_or("PLAINTEXT").to_ascii_uppercase()
    }

    /// A placeholder sent as a password would fail with no clue as to why.
    fn refuse_providers(self) -> Result<()> {
        let providers = self.get("config.providers").into_iter().flat_map(|names| names.split(','));
        for placeholder in providers.map(|name| format!("${{{}:", name.trim())) {
            let mut ours = self.0.iter().filter(|(key, _)| key.starts_with("ssl.") || key.starts_with("sasl."));
            if let Some((key, _)) = ours.find(|(_, value)| value.contains(&placeholder)) {
                return Err(Error::input(format!("{key} comes from a config provider, which kmend cannot run"))
                    .hint("give kmend a client config that holds the value itself"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::fixtures::properties;
    use super::*;

    const JAAS: &str = "sasl.jaas.config=a.ScramLoginModule required username=\"u\" password=\"hunter2\";";

    fn security(text: &str) -> Result<Security> {
        Security::from_properties(&properties(text), &BTreeMap::new())
    }

    #[test]
    fn reads_a_login_and_never_shows_it() {
        let text = format!("security.protocol=sasl_plaintext\nsasl.mechanism=SCRAM-SHA-512\n{JAAS}");
        let found = security(&text).unwrap();
        assert_eq!((found.protocol(), found.mechanism()), ("SASL_PLAINTEXT", Some("SCRAM-SHA-512")));
        assert!(!format!("{found:?}").contains("hunter2"));
        assert_eq!(security(JAAS).unwrap().protocol(), "PLAINTEXT");
    }

    #[test]
    fn says_what_it_cannot_use() {
        for (text, cause) in [
            ("security.protocol=TLS", "\"TLS\""),
            ("security.protocol=SASL_SSL", "GSSAPI"),
            ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "OAUTHBEARER"),
            ("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN", "sasl.jaas.config"),
            ("security.protocol=SSL\nconfig.providers=a, file\nssl.key.password=${file:/a:b}", "config provider"),
            ("security.protocol=SSL\nssl.truststore.location=/a", "/a"),
        ] {
            let error = security(text).unwrap_err();
            assert!(error.cause.contains(cause), "{error}");
        }
    }

    #[test]
    fn only_tls_needs_files() {
        let stores = "ssl.truststore.location=/a\nssl.keystore.location=/b";
        assert_eq!(Security::files_named(&properties(&format!("{stores}\nsecurity.protocol=SSL"))), ["/a", "/b"]);
        assert!(Security::files_named(&properties(stores)).is_empty());
    }
}
