//! The client's side of SCRAM (RFC 5802). Like Kafka, it does not normalise the password.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};

use crate::model::{Error, Result, Secret};

pub struct Hash(hmac::Algorithm, pbkdf2::Algorithm);

pub static SHA_256: Hash = Hash(hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256);
pub static SHA_512: Hash = Hash(hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512);

/// Fewer would make the proof cheap to crack, and more would let a server stall kmend. Kafka's tools stop at 16384.
const ITERATIONS: RangeInclusive<u32> = 4096..=100_000;

pub struct Scram {
    hash: &'static Hash,
    nonce: String,
    introduction: String,
}

/// The last message of a server that knows the password.
pub struct Expected(String);

impl Scram {
    pub fn new(hash: &'static Hash, user: &str, nonce: &str, is_delegation_token: bool) -> Self {
        let user = user.replace('=', "=3D").replace(',', "=2C");
        let extension = if is_delegation_token { ",tokenauth=true" } else { "" };
        Self { hash, nonce: nonce.to_owned(), introduction: format!("n={user},r={nonce}{extension}") }
    }

    pub fn first_message(&self) -> String {
        format!("n,,{}", self.introduction)
    }

    /// The answer to the server's challenge.
    pub fn prove(&self, password: &Secret, challenge: &[u8]) -> Result<(String, Expected)> {
        let challenge = String::from_utf8_lossy(challenge);
        let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
        let bad = |part: &str| Error::refused(format!("the listener's SCRAM challenge has no acceptable {part}"));
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce)).ok_or_else(|| bad("nonce"))?;
        let salt = field("s=").and_then(|salt| BASE64.decode(salt).ok()).ok_or_else(|| bad("salt"))?;
        let iterations = field("i=").and_then(|count| count.parse::<NonZeroU32>().ok());
        let iterations = iterations.filter(|count| ITERATIONS.contains(&count.get()));
        let iterations = iterations.ok_or_else(|| bad(&format!("iteration count ({ITERATIONS:?})")))?;

        let Hash(mac, derivation) = *self.hash;
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());
        let mut salted = vec![0; mac.digest_algorithm().output_len()];
        pbkdf2::derive(derivation, iterations, &salt, password.expose().as_bytes(), &mut salted);
        let answer = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{answer}", self.introduction);
        let client_key = sign(&salted, "Client Key");
        let signature = sign(digest::digest(mac.digest_algorithm(), client_key.as_ref()).as_ref(), &transcript);
        let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let server_signature = sign(sign(&salted, "Server Key").as_ref(), &transcript);
        Ok((format!("{answer},p={}", BASE64.encode(proof)), Expected(format!("v={}", BASE64.encode(server_signature)))))
    }
}

impl Expected {
    pub fn check(self, message: &[u8]) -> Result<()> {
        if message.split(|&byte| byte == b',').next() == Some(self.0.as_bytes()) {
            return Ok(());
        }
        Err(Error::refused("the listener accepted the SCRAM login but could not prove that it knows the password"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    fn prove(challenge: &str) -> Result<(String, Expected)> {
        Scram::new(&SHA_256, "user", &NONCE[..20], false).prove(&Secret::new("pencil"), challenge.as_bytes())
    }

    #[test]
    fn follows_the_example_in_rfc_7677() {
        let challenge = format!("r={NONCE},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
        let (answer, expected) = prove(&challenge).unwrap();
        assert_eq!(answer, format!("c=biws,r={NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(expected.check(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), Ok(()));
        assert!(prove(&challenge).unwrap().1.check(b"v=AAAA").is_err());
    }

    #[test]
    fn escapes_the_user_name() {
        assert_eq!(Scram::new(&SHA_512, "a=b,c", "N", true).first_message(), "n,,n=a=3Db=2Cc,r=N,tokenauth=true");
    }

    #[test]
    fn refuses_a_weak_or_foreign_challenge() {
        for rest in ["s=AAAA,i=1", "s=AAAA,i=4000000000", "s=!,i=4096", ""] {
            assert!(prove(&format!("r={NONCE},{rest}")).is_err(), "{rest}");
        }
        assert!(prove("r=other,s=AAAA,i=4096").is_err());
    }
}
