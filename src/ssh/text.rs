//! Small helpers for text from files and from other machines.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const FILE_LIMIT_MIB: u64 = 64;

/// The bytes of a key, a store or a config on the laptop.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let (mut limited, mut bytes) = (File::open(path)?.take(FILE_LIMIT_MIB << 20), Vec::new());
    limited.read_to_end(&mut bytes)?;
    if limited.limit() == 0 {
        Err(io::Error::other(format!("it holds {FILE_LIMIT_MIB} MiB or more")))
    } else {
        Ok(bytes)
    }
}

/// The text of a key or known-hosts file; `None` if there is no such file.
pub fn read_file(path: &Path) -> io::Result<Option<String>> {
    match read_bounded(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        bytes => Ok(Some(String::from_utf8_lossy(&bytes?).trim_start_matches('\u{feff}').to_owned())),
    }
}

/// Text from another machine, made safe for a terminal.
pub fn printable(text: &str) -> String {
    console::strip_ansi_codes(text).chars().filter(|c| *c == '\n' || !c.is_control()).collect()
}

/// The end of a program's output, on one line, for an error message.
pub fn last_words(output: &[u8]) -> String {
    let text = printable(&String::from_utf8_lossy(output.rchunks(600).next().unwrap_or_default()));
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")
}

/// A word that no output holds by chance.
pub fn nonce() -> String {
    hex::encode(rand::random::<[u8; 12]>())
}
