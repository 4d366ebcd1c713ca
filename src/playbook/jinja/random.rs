//! `random` and `shuffle`, with the numbers that Python draws from the same seed.

use std::sync::LazyLock;

use minijinja::{State, Value};
use sha2::{Digest, Sha512};

use super::arguments::{Filter, bind, list};
use super::{Result, invalid};
use crate::formats::secrets;
use crate::model::clock;

pub const FILTERS: &[(&str, Filter)] = &[("random", random), ("shuffle", shuffle)];

fn random(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [start, step, seed] = bind(arguments, ["start", "step", "seed"])?;
    let mut twister = Twister::seeded(seed)?;
    if !value.is_integer() {
        let items = list(value)?;
        return Ok(items[twister.below(items.len() as i128)? as usize].clone());
    }
    let number = |given: Option<Value>| given.map_or(Ok(0), i64::try_from).map(i128::from);
    let (start, end, step) = (number(start)?, number(Some(value.clone()))?, number(step)?);
    let step = if step == 0 { 1 } else { step };
    Ok(crate::playbook::python::integer(start + step * twister.below((end - start + step - step.signum()) / step)?))
}

fn shuffle(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [seed] = bind(arguments, ["seed"])?;
    let (mut twister, mut items) = (Twister::seeded(seed.filter(Value::is_true))?, list(value)?);
    for last in (1..items.len()).rev() {
        items.swap(last, twister.below(last as i128 + 1)? as usize);
    }
    Ok(items.into())
}

/// Bytes that follow from the playbooks' clock, so that a saved plan's apply gets them again. They keep nothing secret.
pub fn for_this_plan(purpose: &str) -> [u8; 64] {
    Sha512::digest(format!("{} {}", clock::now(), secrets::mask(purpose))).into()
}

/// Bytes that nobody can guess, but that one run always gives for one `purpose`. The key is never stored: with it, a
/// salt would confirm a guess at its password.
pub fn for_this_run(purpose: &str) -> [u8; 64] {
    static KEY: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
    Sha512::new().chain_update(*KEY).chain_update(purpose).finalize().into()
}

struct Twister(rand_mt::Mt);

impl Twister {
    fn seeded(seed: Option<Value>) -> Result<Self> {
        let seed = seed.unwrap_or_default();
        let big_endian = match (seed.as_str(), seed.as_i64()) {
            (Some(text), _) => [text.as_bytes(), &Sha512::digest(text)].concat(),
            (_, Some(number)) => number.unsigned_abs().to_be_bytes().into(),
            _ => {
                return Err(invalid(
                    "it needs a seed, so that a preview and its apply agree: add seed=inventory_hostname",
                ));
            }
        };
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u32::from(*byte));
        let mut key: Vec<u32> = big_endian.rchunks(4).map(word).collect();
        key.truncate(key.iter().rposition(|word| *word != 0).unwrap_or(0) + 1);
        Ok(Self(rand_mt::Mt::new_with_key(key)))
    }

    fn below(&mut self, bound: i128) -> Result<i128> {
        let bits = bound.checked_ilog2().ok_or_else(|| invalid("there is nothing to choose from"))? + 1;
        loop {
            let word = |low: u32| i128::from(self.0.next_u32() >> 32u32.saturating_sub(bits - low)) << low;
            let drawn = (0..bits).step_by(32).map(word).sum();
            if drawn < bound {
                return Ok(drawn);
            }
        }
    }
}
