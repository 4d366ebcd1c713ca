//! Decides whether to trust a listener's certificate.
//!
//! Kafka's certificates are made for Java, which accepts three things that the web does not: a certificate that is
//! itself in the trust store, an X.509 version 1 certificate, and a host name in the common name.

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{GeneralName, X509Certificate, X509Version};

use super::stores;

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub fn new(
        certificates: Vec<CertificateDer<'static>>,
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, roots, checks_name, algorithms }
    }

    /// A version 1 certificate has no extensions, so its issuer's signature and its dates are all there is to check.
    fn check_version_1(&self, leaf: &X509Certificate, now: UnixTime) -> Result<(), CertificateError> {
        let mut trusted = self.certificates.iter().filter_map(|certificate| stores::parse(certificate).ok());
        let issued = |issuer: X509Certificate| {
            (issuer.is_ca() || issuer.version() == X509Version::V1 && issuer.subject() == issuer.issuer())
                && issuer.subject() == leaf.issuer()
                && leaf.verify_signature(Some(issuer.public_key())).is_ok()
        };
        match now.as_secs().cast_signed() {
            _ if !trusted.any(issued) => Err(CertificateError::UnknownIssuer),
            now if now < leaf.validity().not_before.timestamp() => Err(CertificateError::NotValidYet),
            now if now > leaf.validity().not_after.timestamp() => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = parse(certificate)?;
        let for_the_web = || ParsedCertificate::try_from(certificate);
        let is_version_1 = leaf.version() == X509Version::V1;
        match self.certificates.contains(certificate) {
            true => {}
            false if is_version_1 => self.check_version_1(&leaf, now)?,
            false => {
                let algorithms = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(
                    &for_the_web()?,
                    &self.roots,
                    intermediates,
                    now,
                    algorithms,
                )?;
            }
        }
        if self.checks_name && !common_name_matches(&leaf, name) {
            if is_version_1 {
                return Err(CertificateError::NotValidForName.into());
            }
            verify_server_name(&for_the_web()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // Only the check for TLS 1.3 takes a bare key. It allows fewer schemes, among them those that Java prefers.
        if parse(certificate)?.version() == X509Version::V1 {
            return self.verify_tls13_signature(message, certificate, signature);
        }
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_pki.raw.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, CertificateError> {
    stores::parse(certificate).map_err(|_| CertificateError::BadEncoding)
}

/// The common name counts only for a host name, and only if the certificate lists no other host name.
fn common_name_matches(leaf: &X509Certificate, name: &ServerName) -> bool {
    let (ServerName::DnsName(host), Ok(alternatives)) = (name, leaf.subject_alternative_name()) else { return false };
    let mut alternatives = alternatives.iter().flat_map(|extension| &extension.value.general_names);
    let common_name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
    let matches = |pattern: &str| match (pattern.strip_prefix("*."), host.as_ref().split_once('.')) {
        (Some(domain), Some((_, parent))) => domain.eq_ignore_ascii_case(parent),
        _ => pattern.eq_ignore_ascii_case(host.as_ref()),
    };
    !alternatives.any(|name| matches!(name, GeneralName::DNSName(_))) && common_name.is_some_and(matches)
}
