//! Feeds mutated inputs to every parser that kmend has of its own. None may panic.
//!
//! `KMEND_FUZZ_SECONDS=600 cargo test --lib fuzz -- --nocapture` runs longer; `KMEND_FUZZ_SEED` takes another path.

use std::panic::catch_unwind;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const SHORT_RUN: u64 = 500;
const LONGEST_INPUT: usize = 4096;
const TOKENS: [&[u8]; 24] = [
    b"\n",
    b"\r\n",
    b"\\",
    b"\\\n",
    b"\"",
    b"'",
    b"=",
    b":",
    b" ",
    b"#",
    b"%",
    b"$(",
    b"${",
    b"{{",
    b"[",
    b"]",
    b"*",
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\xc3\xa9",
    b"\x7f\xff\xff\xff",
    b"-1",
    b"99999999999999999999",
];

type Layer = (fn() -> Vec<Vec<u8>>, fn(&[u8]));

fn mutate(random: &mut StdRng, input: &mut Vec<u8>, other: &[u8]) {
    let mut range = |length: usize| {
        let start = random.random_range(0..=length);
        start..random.random_range(start..=length.min(start + 24))
    };
    let (place, borrowed) = (range(input.len()), range(other.len()));
    let token = TOKENS[random.random_range(0..TOKENS.len())];
    match random.random_range(0..12) {
        0 => input.truncate(place.end),
        1 => drop(input.drain(place)),
        2 => drop(input.splice(place.clone(), input[place].repeat(random.random_range(2..200)))),
        3 | 4 => drop(input.splice(place, other[borrowed].to_vec())),
        5..8 => drop(input.splice(place.start..place.start, token.to_vec())),
        _ => input[place].iter_mut().take(1).for_each(|byte| *byte = random.random()),
    }
    input.truncate(LONGEST_INPUT);
}

#[test]
fn no_input_makes_a_parser_panic() {
    use crate::{formats, kafka, playbook, ssh};
    let layers: [Layer; 4] = [
        (formats::fuzz::samples, formats::fuzz::feed),
        (playbook::fuzz::samples, playbook::fuzz::feed),
        (ssh::fuzz::samples, ssh::fuzz::feed),
        (kafka::fuzz::samples, kafka::fuzz::feed),
    ];
    let setting = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let samples: Vec<Vec<u8>> = layers.iter().flat_map(|(samples, _)| samples()).collect();
    let mut random = StdRng::seed_from_u64(setting("KMEND_FUZZ_SEED").unwrap_or(9092));
    let (began, seconds, mut inputs) = (Instant::now(), setting("KMEND_FUZZ_SECONDS"), 0);
    while seconds.map_or(inputs < SHORT_RUN, |seconds| began.elapsed().as_secs() < seconds) {
        let [mut input, other] = [(); 2].map(|()| samples[random.random_range(0..samples.len())].clone());
        for _ in 0..random.random_range(1..6) {
            mutate(&mut random, &mut input, &other);
        }
        let fed = catch_unwind(|| layers.iter().for_each(|(_, feed)| feed(&input)));
        assert!(fed.is_ok(), "input {inputs}: b\"{}\"", input.escape_ascii());
        inputs += 1;
    }
    println!("{inputs} inputs");
}
