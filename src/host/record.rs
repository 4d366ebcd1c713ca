//! The records that the shell functions print.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Random, so that no file's content can pose as a record.
pub(super) static SEPARATOR: LazyLock<String> = LazyLock::new(|| hex::encode(rand::random::<[u8; 12]>()));

static SPLITTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(&SEPARATOR).expect("hex digits are a valid pattern"));

/// Fields that each end in NUL, then any bytes.
pub(super) struct Record<'a>(&'a [u8]);

impl<'a> Record<'a> {
    pub fn field(&mut self) -> String {
        let end = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        let field = String::from_utf8_lossy(&self.0[..end]).into_owned();
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        field
    }

    pub fn remaining_fields(mut self) -> Vec<String> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| self.field())).collect()
    }

    pub fn rest(self) -> &'a [u8] {
        self.0
    }
}

/// Each record with its first field, which names its kind.
pub(super) fn records(output: &[u8]) -> impl Iterator<Item = (String, Record<'_>)> {
    SPLITTER.split(output).skip(1).map(Record).map(|mut record| (record.field(), record))
}

/// What follows `prefix` on the first line that starts with it.
pub(super) fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(prefix)).map(str::trim)
}

/// The numbers at the start of what follows `prefix`.
pub(super) fn numbers_after<T: std::str::FromStr>(text: &str, prefix: &str) -> Vec<T> {
    after(text, prefix).unwrap_or_default().split_whitespace().map_while(|word| word.parse().ok()).collect()
}
