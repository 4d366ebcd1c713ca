//! This layer's part in `crate::fuzz`.

use std::time::Duration;

use super::known_hosts::{self, Known};
use super::settings::{Settings, last_jump};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub fn samples() -> Vec<Vec<u8>> {
    let hashed = "|1|AAAAAAAAAAAAAAAAAAAAAAAAAAA=|AAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    vec![
        format!("k?,!k2,[k1]:22 {KEY} c\n@revoked * {KEY}\n@cert-authority {hashed} {KEY}\n").into(),
        "hostname k1\nport 22\nuser a\nconnecttimeout 5\nidentityfile ~/%h-%C${HOME}\nproxyjump a@[::1]:2,ssh://b:3\n"
            .into(),
    ]
}

pub fn feed(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    Known::default().add(&known_hosts::parse("file", &text), "k1");
    if let Some(settings) = Settings::parse(&text, Duration::ZERO) {
        let _ = (settings.address(), settings.files("identityfile"), settings.expand(&text));
        let _ = last_jump(settings.get("proxyjump").unwrap_or_default(), &[]);
    }
}
