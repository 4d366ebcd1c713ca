//! A file as lines, for the modules that edit one at a time. Bytes that no edit touches stay as they are.
//! A loop may edit one file thousands of times, so nothing here allocates for each line.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memmem, memrchr};

use crate::model::{Error, Result};
use crate::playbook::python_regex;

const BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy)]
pub struct Lines<'a> {
    content: &'a [u8],
    /// Where the first line starts: after any byte order mark.
    pub start: usize,
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub start: usize,
    /// With its ending, if it has one.
    whole: &'a [u8],
}

pub enum Change<'a> {
    Replace(Line<'a>, Cow<'a, str>),
    /// Whole lines.
    Remove(Range<usize>),
    /// At the start of a line, or at the end of the file.
    Insert(usize, &'a str),
}

impl<'a> Line<'a> {
    /// Where the next line starts.
    pub fn end(self) -> usize {
        self.start + self.whole.len()
    }

    pub fn is_ended(self) -> bool {
        self.whole.ends_with(b"\n")
    }

    pub fn bytes(self) -> &'a [u8] {
        self.whole.strip_suffix(b"\r\n").or(self.whole.strip_suffix(b"\n")).unwrap_or(self.whole)
    }

    /// Bytes that are not UTF-8 show as U+FFFD.
    pub fn text(self) -> Cow<'a, str> {
        str::from_utf8(self.bytes()).map_or_else(|_| String::from_utf8_lossy(self.bytes()), Cow::Borrowed)
    }

    /// As a pattern sees it in Python.
    pub fn with_newline(self) -> Cow<'a, str> {
        match str::from_utf8(self.whole) {
            Ok(text) if text.len() == self.bytes().len() + 1 => text.into(),
            _ => format!("{}\n", self.text()).into(),
        }
    }

    pub fn removal(self) -> Change<'a> {
        Change::Remove(self.start..self.end())
    }
}

impl<'a> Lines<'a> {
    pub fn new(content: &'a [u8]) -> Self {
        Self { content, start: if content.starts_with(BOM) { BOM.len() } else { 0 } }
    }

    pub fn end(self) -> usize {
        self.content.len()
    }

    pub fn is_crlf(self) -> bool {
        self.starting_at(self.start).is_some_and(|first| first.whole.ends_with(b"\r\n"))
    }

    pub fn starting_at(self, start: usize) -> Option<Line<'a>> {
        let rest = self.content.get(start..).filter(|rest| !rest.is_empty())?;
        Some(Line { start, whole: memchr(b'\n', rest).map_or(rest, |last| &rest[..=last]) })
    }

    /// The line that has the byte at `place`.
    pub fn around(self, place: usize) -> Option<Line<'a>> {
        let before = self.content.get(self.start..place)?;
        self.starting_at(self.start + memrchr(b'\n', before).map_or(0, |last| last + 1))
    }

    pub fn iter(self) -> impl Iterator<Item = Line<'a>> {
        std::iter::successors(self.starting_at(self.start), move |line| self.starting_at(line.end()))
    }

    pub fn containing(self, text: &str) -> Vec<Line<'a>> {
        let finder = memmem::Finder::new(text);
        let next = |from: usize| self.around(from + finder.find(&self.content[from..])?).filter(|it| it.start >= from);
        let candidates = std::iter::successors(next(self.start), |line| next(line.end()));
        candidates.filter(|line| finder.find(line.bytes()).is_some()).collect()
    }

    pub fn equal_to(self, text: &str) -> Vec<Line<'a>> {
        self.containing(text).into_iter().filter(|line| line.bytes() == text.as_bytes()).collect()
    }

    pub fn matching(self, pattern: &str) -> Result<Vec<Line<'a>>> {
        let (regex, mut found) = (python_regex(pattern)?, Vec::new());
        for line in self.iter() {
            let is_match = regex.is_match(&*line.with_newline()).map_err(|error| cannot_match(pattern, error))?;
            found.extend(is_match.then_some(line));
        }
        Ok(found)
    }

    /// The file after `changes`, which are in its order. A new line ends as the first one does.
    pub fn with<'b>(self, changes: impl IntoIterator<Item = Change<'b>>) -> Vec<u8> {
        let newline: &[u8] = if self.is_crlf() { b"\r\n" } else { b"\n" };
        let (mut new, mut done) = (Vec::with_capacity(self.end() + 256), 0);
        for change in changes {
            let (old, text, ending) = match change {
                Change::Replace(line, text) => {
                    let own = line.is_ended().then(|| &line.whole[line.bytes().len()..]);
                    (line.start..line.end(), text, own.unwrap_or(newline))
                }
                Change::Remove(old) => (old, "".into(), &[][..]),
                Change::Insert(place, text) => (place..place, text.into(), newline),
            };
            new.extend_from_slice(&self.content[done..old.start]);
            if new.len() > self.start && !new.ends_with(b"\n") {
                new.extend_from_slice(newline);
            }
            new.extend_from_slice(text.as_bytes());
            new.extend_from_slice(ending);
            done = old.end;
        }
        new.extend_from_slice(&self.content[done..]);
        new
    }

    pub fn appending(self, text: &str) -> Vec<u8> {
        self.with([Change::Insert(self.end(), text)])
    }
}

pub fn cannot_match(pattern: &str, error: fancy_regex::Error) -> Error {
    Error::input(format!("cannot match `{pattern}`: {error}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn a_search_finds_what_a_look_at_each_line_does(file in "\u{feff}?[abé\r\n]{0,12}", text in "[abé\r\n]{0,2}") {
            let lines = Lines::new(file.as_bytes());
            let texts = |lines: Vec<Line>| Vec::from_iter(lines.iter().map(|line| line.text().into_owned()));
            let each = Vec::from_iter(file.trim_start_matches('\u{feff}').lines());
            prop_assert_eq!(&texts(lines.iter().collect()), &each);
            prop_assert_eq!(texts(lines.containing(&text)), Vec::from_iter(each.into_iter().filter(|it| it.contains(&text))));
        }
    }

    #[test]
    fn a_line_keeps_its_own_ending_and_a_new_one_gets_the_first_lines() {
        let lines = Lines::new(b"\xef\xbb\xbfa\r\nb\nc");
        let replaced = lines.iter().skip(1).map(|line| Change::Replace(line, "x".into()));
        let changes = [Change::Insert(lines.start, "0")].into_iter().chain(replaced);
        assert_eq!(lines.with(changes), b"\xef\xbb\xbf0\r\na\r\nx\nx\r\n");
        assert_eq!(lines.appending("d"), b"\xef\xbb\xbfa\r\nb\nc\r\nd\r\n");
    }
}
