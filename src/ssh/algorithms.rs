//! The algorithms to offer: those that ssh_config allows and russh has, cheapest first.

use std::time::Duration;

use russh::keys::Algorithm;
use russh::{Preferred, compression, kex};

use super::known_hosts::Known;
use super::settings::Settings;

/// From this round trip on, compression costs less than TCP's slow start, which begins anew after each pause.
const FAR: Duration = Duration::from_millis(30);

/// `dialled` is how long the hosts take to accept a connection.
pub fn preferred(settings: &Settings, known: &Known, dialled: Duration) -> Preferred {
    let mut exchanges: Vec<kex::Name> = supported(settings, "kexalgorithms");
    // Post-quantum exchanges double the cost of a login, and group exchange asks for 8192 bits.
    exchanges.sort_by_key(|name| (!name.as_ref().starts_with("curve25519"), name.as_ref().contains("group-exchange")));
    exchanges.extend([kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT]);

    let mut keys = Vec::new();
    let mut certificates = Vec::new();
    for name in settings.list("hostkeyalgorithms").filter(|name| !name.contains("sk-")) {
        match name.strip_suffix("-cert-v01@openssh.com") {
            Some(plain) => certificates.extend(host_key_algorithm(plain)),
            None => keys.extend(host_key_algorithm(name)),
        }
    }
    // A host has several keys; ask for one that can be checked.
    keys.sort_by_key(|algorithm| !known.has_key_for(algorithm));
    if !known.has_authority() && !keys.is_empty() {
        certificates.clear();
    }

    let compresses = settings.enabled("compression") || dialled >= FAR;
    let compression = compresses.then_some(compression::ZLIB_LEGACY).into_iter().chain([compression::NONE]);

    Preferred {
        compression: compression.collect(),
        kex: exchanges.into(),
        key: keys.into(),
        host_key_certificates: certificates.into(),
        cipher: supported(settings, "ciphers").into(),
        mac: supported(settings, "macs").into(),
    }
}

fn supported<'a, Name: TryFrom<&'a str>>(settings: &'a Settings, option: &str) -> Vec<Name> {
    settings.list(option).filter_map(|name| name.try_into().ok()).collect()
}

fn host_key_algorithm(name: &str) -> Option<Algorithm> {
    Algorithm::new(name)
        .ok()
        .filter(|algorithm| matches!(algorithm, Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(option: &str, dialled: Duration) -> Preferred {
        let settings = Settings::parse(&format!("hostname h\nport 22\nuser u\n{option}"), Duration::ZERO).unwrap();
        preferred(&settings, &Known::default(), dialled)
    }

    fn exchanges(allowed: &str) -> Vec<String> {
        offered(&format!("kexalgorithms {allowed}"), Duration::ZERO)
            .kex
            .iter()
            .map(|it| it.as_ref().to_owned())
            .collect()
    }

    #[test]
    fn a_near_host_gets_compression_only_if_that_is_asked_for() {
        let cases = [("no", Duration::ZERO), ("yes", Duration::ZERO), ("no", FAR)];
        let first = cases.map(|(asked, dialled)| offered(&format!("compression {asked}"), dialled).compression[0]);
        assert_eq!(first, [compression::NONE, compression::ZLIB_LEGACY, compression::ZLIB_LEGACY]);
    }

    #[test]
    fn curve25519_comes_first_only_where_it_is_allowed() {
        assert_eq!(
            exchanges("mlkem768x25519-sha256,curve25519-sha256")[..2],
            ["curve25519-sha256", "mlkem768x25519-sha256"]
        );
        assert_eq!(
            exchanges("from-the-future,ecdh-sha2-nistp384"),
            ["ecdh-sha2-nistp384", "ext-info-c", "kex-strict-c-v00@openssh.com"]
        );
    }
}
