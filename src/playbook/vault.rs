//! Ansible Vault's formats 1.1 and 1.2, and the passwords that this run was given.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Mutex, PoisonError, RwLock};

use ctr::cipher::{KeyIvInit, StreamCipher};
use ring::{hmac, pbkdf2};

use super::files::Place;
use super::limits::MAX_TEXT_BYTES;
use super::script;
use crate::model::{Error, Result};

const ROUNDS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

static PASSWORDS: RwLock<Vec<Vec<u8>>> = RwLock::new(Vec::new());

/// Adds one to those that every vault is tried with.
pub fn add_password(password: &[u8]) -> Result<()> {
    if password.is_empty() {
        return Err(Error::input("the vault password is empty"));
    }
    PASSWORDS.write().unwrap_or_else(PoisonError::into_inner).push(password.to_vec());
    Ok(())
}

/// An executable file is run, and prints the password. One named `*-client` is told the vault's `label`.
pub fn add_password_file(path: &Path, label: &str) -> Result<()> {
    // Were the path to come first, as in `.vault_pass: cannot read the file`, the cause would be masked as a secret.
    let naming_it =
        |error: Error| Error { cause: format!("{}, at {}", error.cause, path.display()), location: None, ..error };
    passwords_in(path, label).and_then(|all| all.iter().try_for_each(|it| add_password(it))).map_err(naming_it)
}

fn passwords_in(path: &Path, label: &str) -> Result<Vec<Vec<u8>>> {
    if script::is_executable(path) {
        let is_client = path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client"));
        let request = ["--vault-id", label];
        let printed = script::output(path, if is_client { &request } else { &[] })?;
        return Ok(vec![String::from_utf8_lossy(&printed).trim_matches(['\r', '\n']).into()]);
    }
    // To Ansible a byte order mark is part of the password, so a vault may have been made with it or without.
    let bytes = Place::Disk(path.into()).read(MAX_TEXT_BYTES)?.bytes;
    Ok(vec![without_lead(&bytes).trim_ascii_end().into(), bytes.trim_ascii().into()])
}

fn without_lead(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start()
}

pub(super) fn is_vault(text: &[u8]) -> bool {
    without_lead(text).starts_with(b"$ANSIBLE_VAULT;")
}

/// For AES, then for the signature, then the counter's start.
fn keys(password: &[u8], salt: &[u8]) -> [u8; 80] {
    // It is slow on purpose, and each host opens the files that it includes.
    static MADE: Mutex<BTreeMap<[Vec<u8>; 2], [u8; 80]>> = Mutex::new(BTreeMap::new());
    *MADE.lock().unwrap_or_else(PoisonError::into_inner).entry([password, salt].map(Vec::from)).or_insert_with(|| {
        let mut keys = [0; 80];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, password, &mut keys);
        keys
    })
}

fn signer(keys: &[u8; 80]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, &keys[32..64])
}

fn apply_cipher(keys: &[u8; 80], data: &mut [u8]) {
    let cipher = ctr::Ctr128BE::<aes::Aes256>::new_from_slices(&keys[..32], &keys[64..]);
    cipher.expect("the lengths are fixed").apply_keystream(data);
}

pub(super) fn encrypt(plain: &[u8], password: &[u8], salt: &[u8], label: &str) -> String {
    let (keys, padding) = (keys(password, salt), 16 - plain.len() % 16);
    let mut data = [plain, &vec![padding as u8; padding]].concat();
    apply_cipher(&keys, &mut data);
    let body = hex::encode([salt, hmac::sign(&signer(&keys), &data).as_ref(), &data].map(hex::encode).join("\n"));
    let lines: String = body.as_bytes().chunks(80).map(|line| String::from_utf8_lossy(line) + "\n").collect();
    match label {
        "" | "default" => format!("$ANSIBLE_VAULT;1.1;AES256\n{lines}"),
        label => format!("$ANSIBLE_VAULT;1.2;AES256;{label}\n{lines}"),
    }
}

pub(super) fn decrypt(text: &[u8]) -> Result<Vec<u8>> {
    decrypt_with(text, &PASSWORDS.read().unwrap_or_else(PoisonError::into_inner))
}

pub(super) fn decrypt_with(text: &[u8], passwords: &[Vec<u8>]) -> Result<Vec<u8>> {
    let damaged = || Error::input("the vault is damaged").hint("check it with `ansible-vault view`");
    let mut words = without_lead(text).splitn(2, |byte| b"\r\n".contains(byte));
    let header: Vec<&[u8]> =
        words.next().unwrap_or_default().split(|byte| *byte == b';').map(<[u8]>::trim_ascii).collect();
    if !matches!(header[..], [b"$ANSIBLE_VAULT", b"1.1" | b"1.2", b"AES256", ..]) {
        return Err(Error::input("a vault must start with `$ANSIBLE_VAULT;1.1;AES256`, or the same with 1.2"));
    }
    let digits: Vec<u8> = words.flatten().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let body = hex::decode(digits).map_err(|_| damaged())?;
    let parts: Option<Vec<Vec<u8>>> =
        body.splitn(3, |byte| *byte == b'\n').map(|part| hex::decode(part).ok()).collect();
    let [salt, signature, mut data] = parts.and_then(|parts| <[_; 3]>::try_from(parts).ok()).ok_or_else(damaged)?;

    let signs = |keys: &[u8; 80]| hmac::verify(&signer(keys), &data, &signature).is_ok();
    let keys = passwords.iter().map(|password| keys(password, &salt)).find(signs).ok_or_else(|| {
        let cause = if passwords.is_empty() {
            "no password was given for this vault"
        } else {
            "the password does not open this vault"
        };
        Error::input(cause).hint("give its password with --vault-password-file, --vault-id or --ask-vault-pass")
    })?;
    apply_cipher(&keys, &mut data);
    let length = data.last().and_then(|padding| data.len().checked_sub(usize::from(*padding))).ok_or_else(damaged)?;
    data.truncate(length);
    Ok(data)
}
