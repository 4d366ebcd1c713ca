//! The stores' and logins' part in `crate::fuzz`.

use super::fixtures::FILES;
use super::scram::{SHA_256, Scram};
use super::stores::Store;
use super::{certificate_expiry, jaas};
use crate::model::Secret;

pub fn samples() -> Vec<Vec<u8>> {
    let stores = ["client.jks", "trust.jks", "legacy.p12", "client-pbes2.pem"].map(|name| FILES[name].clone());
    let logins = ["a.B required /* c */ username=\"u\\\"\" password='p' x=y; // z", "r=nonce2,s=c2FsdA==,i=4096"];
    stores.into_iter().chain(logins.map(Vec::from)).collect()
}

pub fn feed(input: &[u8]) {
    // With no password a JKS store's digest is not checked, so that a damaged one is read on.
    let _ = (certificate_expiry(input, None), jaas::options(&String::from_utf8_lossy(input)));
    let store = Store::read(input, (input.first() == Some(&0x30)).then_some("storepass"));
    let keys = store.into_iter().flat_map(|store| store.identities).filter_map(|identity| identity.key);
    keys.for_each(|key| drop(key.unlock("keypass")));
    let _ = Scram::new(&SHA_256, "user", "nonce", false).prove(&Secret::new("password"), input);
}
