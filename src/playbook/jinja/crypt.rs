//! `password_hash`, `vault` and `unvault`.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use base64::Engine;
use base64::alphabet::{BCRYPT, CRYPT};
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use minijinja::{State, Value};

use super::arguments::{Filter, bind, count_or, needed, text_or};
use super::missing::text;
use super::random::for_this_run;
use super::{Result, invalid, raise};
use crate::formats::vaulted;
use crate::playbook::vault;

pub const FILTERS: &[(&str, Filter)] = &[("password_hash", password_hash), ("vault", seal), ("unvault", unseal)];

const MAX_ROUNDS: usize = 10_000_000;
const MAX_COST: usize = 16;
/// SHA-crypt takes time by the square of the length.
const MAX_PASSWORD_BYTES: usize = 4096;

fn password_hash(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    // It is slow on purpose, and each host's task is evaluated several times.
    static MADE: LazyLock<Mutex<HashMap<[u8; 64], Value>>> = LazyLock::new(Mutex::default);
    let [kind, salt, salt_size, rounds, ident] =
        bind(arguments, ["hashtype", "salt", "salt_size", "rounds", "ident"])?.map(|it| it.filter(Value::is_true));
    let (password, kind, ident) = (text(value)?, text_or(kind, "sha512")?, text_or(ident, "2b")?);
    if password.len() > MAX_PASSWORD_BYTES {
        return Err(invalid(format!("the password is longer than {MAX_PASSWORD_BYTES} bytes")));
    }
    let is_bcrypt = ["blowfish", "bcrypt"].contains(&kind.as_str());
    let size = count_or(salt_size, if is_bcrypt { 22 } else { 16 })?;
    let salt = text_or(salt, &for_this_run(&password).into_iter().take(size).map(digit).collect::<String>())?;
    let rounds = rounds.map(|rounds| count_or(Some(rounds), 0)).transpose()?;
    let key = for_this_run(&format!("{:?}", (&password, &kind, &salt, rounds, &ident)));
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(hash) = made.get(&key) {
        return Ok(hash.clone());
    }
    let hash = match kind.trim_end_matches("_crypt") {
        "sha512" => sha_crypt(6, &password, &salt, rounds.unwrap_or(656_000))?,
        "sha256" => sha_crypt(5, &password, &salt, rounds.unwrap_or(535_000))?,
        _ if is_bcrypt => blowfish(&password, &salt, rounds.unwrap_or(12), &ident)?,
        other => return Err(invalid(format!("{other} is not supported; use sha512, sha256 or bcrypt"))),
    };
    Ok(made.entry(key).or_insert(hash.into()).clone())
}

/// Of the lowest six bits.
fn digit(bits: u8) -> char {
    CRYPT.as_str().as_bytes()[usize::from(bits % 64)].into()
}

fn sha_crypt(id: u8, password: &str, salt: &str, rounds: usize) -> Result<String> {
    if salt.len() > 16 || !salt.chars().all(|it| CRYPT.as_str().contains(it)) {
        return Err(invalid("the salt may have up to 16 letters, digits, dots and slashes"));
    }
    let params = sha_crypt::Params::new(rounds as u32).ok().filter(|_| rounds <= MAX_ROUNDS);
    let params = params.ok_or_else(|| invalid(format!("`rounds` must be from 1000 to {MAX_ROUNDS}")))?;
    let digest = match id {
        6 => sha_crypt::sha512_crypt(password.as_bytes(), salt.as_bytes(), params).to_vec(),
        _ => sha_crypt::sha256_crypt(password.as_bytes(), salt.as_bytes(), params).to_vec(),
    };
    // The crate writes a hash out only for a salt that is valid Base64. The format takes one byte from each third.
    let third = digest.len() / 3;
    let groups = (0..third).map(|at| {
        let mut group = [0, 1, 2].map(|part| digest[at + part * third]);
        group.rotate_left(if id == 6 { at % 3 } else { at * 2 % 3 });
        group.to_vec()
    });
    let digits = groups.chain([digest[third * 3..].iter().rev().copied().collect()]).flat_map(|group| {
        let word = group.iter().fold(0, |word, byte| word << 8 | u32::from(*byte));
        (0..=group.len()).map(move |at| digit((word >> (6 * at)) as u8))
    });
    let rounds = if rounds == 5000 { String::new() } else { format!("rounds={rounds}$") };
    Ok(format!("${id}${rounds}{salt}${}", String::from_iter(digits)))
}

fn blowfish(password: &str, salt: &str, cost: usize, ident: &str) -> Result<String> {
    let salt = GeneralPurpose::new(&BCRYPT, NO_PAD.with_decode_allow_trailing_bits(true)).decode(salt).ok();
    let salt = salt.and_then(|salt| salt.try_into().ok());
    let salt = salt.ok_or_else(|| invalid("the salt must have 22 letters, digits, dots and slashes"))?;
    let version = match ident {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        _ => return Err(invalid("`ident` must be 2a, 2b or 2y")),
    };
    let hash = (cost <= MAX_COST).then(|| bcrypt::hash_with_salt(password, cost as u32, salt).ok()).flatten();
    Ok(hash.ok_or_else(|| invalid(format!("`rounds` must be from 4 to {MAX_COST}")))?.format_for_version(version))
}

fn seal(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [secret, salt, label] = bind(arguments, ["secret", "salt", "vault_id"])?;
    let (data, secret) = (text(value)?, text(&needed(secret)?)?);
    let salt = salt.filter(Value::is_true).as_ref().map(text).transpose()?;
    let salt = salt.map_or_else(|| for_this_run(&data)[..32].to_vec(), String::into_bytes);
    Ok(vault::encrypt(data.as_bytes(), secret.as_bytes(), &salt, &text_or(label, "filter_default")?).into())
}

fn unseal(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [secret, _] = bind(arguments, ["secret", "vault_id"])?;
    let (sealed, secret) = (text(value)?, text(&needed(secret)?)?);
    if !vault::is_vault(sealed.as_bytes()) {
        return Ok(sealed.into());
    }
    let data = vault::decrypt_with(sealed.as_bytes(), &[secret.into_bytes()]);
    let data = data.map_err(|error| raise(crate::model::Error { hint: None, ..error }))?;
    let data = String::from_utf8(data).map_err(|_| invalid("the vaulted value is not UTF-8 text"))?;
    vaulted::remember(&data);
    Ok(data.into())
}
