//! Java's JKS key store format.

use bytes::Buf;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Reader};
use sha1::{Digest, Sha1};
use tokio_rustls::rustls::pki_types::CertificateDer;

use super::stores::{Identity, Key, Store, WRONG_PASSWORD};

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const DIGEST_LENGTH: usize = 20;

/// As in Java, the store's integrity is checked only if there is a password.
pub fn read(bytes: &[u8], password: Option<&str>) -> Result<Store, String> {
    let damaged = || "it is a JKS store, but cut short or damaged".to_owned();
    let (body, digest) = bytes.split_last_chunk::<DIGEST_LENGTH>().ok_or_else(damaged)?;
    let store = entries(body).ok_or_else(damaged)?;
    if password.is_some_and(|password| keyed_digest(password, &[b"Mighty Aphrodite", body]) != *digest) {
        return Err(WRONG_PASSWORD.to_owned());
    }
    Ok(store)
}

/// Undoes Sun's own key protection: a salt, the key XORed with a chain of digests, and a digest of the key.
pub fn unlock(protected: &[u8], password: &str) -> Option<Vec<u8>> {
    let fields = AnyRef::from_der(protected).ok()?.sequence(|fields| {
        fields.decode::<AnyRef>()?;
        fields.decode::<AnyRef>()
    });
    let (salt, rest) = fields.ok()?.value().split_first_chunk::<DIGEST_LENGTH>()?;
    let (encrypted, check) = rest.split_last_chunk::<DIGEST_LENGTH>()?;
    let stream = std::iter::successors(Some(*salt), |block| Some(keyed_digest(password, &[block]))).skip(1).flatten();
    let key: Vec<u8> = encrypted.iter().zip(stream).map(|(a, b)| a ^ b).collect();
    (keyed_digest(password, &[&key]) == *check).then_some(key)
}

fn keyed_digest(password: &str, parts: &[&[u8]]) -> [u8; DIGEST_LENGTH] {
    let password: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    parts.iter().fold(Sha1::new_with_prefix(password), Sha1::chain_update).finalize().into()
}

fn entries(body: &[u8]) -> Option<Store> {
    const PRIVATE_KEY: u32 = 1;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let mut fields = Fields(body.strip_prefix(&MAGIC)?);
    fields.number().filter(|&version| version == 2)?;
    let mut store = Store::default();
    for _ in 0..fields.number()? {
        let (kind, _alias, _created) = (fields.number()?, fields.name()?, fields.0.try_get_u64().ok()?);
        match kind {
            PRIVATE_KEY => {
                let key = Key::Jks(fields.blob()?.to_vec());
                let chain = (0..fields.number()?).map(|_| fields.certificate()).collect::<Option<_>>()?;
                store.identities.push(Identity { key: Some(key), chain });
            }
            TRUSTED_CERTIFICATE => store.trusted.push(fields.certificate()?),
            _ => return None,
        }
    }
    Some(store)
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn number(&mut self) -> Option<u32> {
        self.0.try_get_u32().ok()
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        let length = self.0.try_get_u16().ok()?;
        self.0.split_off(..usize::from(length))
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.0.split_off(..length as usize)
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let _format = self.name()?;
        Some(self.blob()?.to_vec().into())
    }
}
