//! Lines with their place in a file, and the two edits that every editor is made of.

use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub start: usize,
    /// Without the line ending.
    pub text: &'a [u8],
    /// Where the following line starts.
    pub next: usize,
}

impl Line<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether the line ends in a backslash that is not itself escaped.
    pub fn continues(&self) -> bool {
        ends_in_escape(self.text)
    }
}

pub fn ends_in_escape(text: &[u8]) -> bool {
    text.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

pub fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Splits at LF, CRLF and CR.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut next = 0;
    (1..).map_while(move |number| {
        let start = next;
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let (text, after) = rest.split_at(rest.iter().position(|&byte| is_break(byte)).unwrap_or(rest.len()));
        next += text.len() + if after.starts_with(b"\r\n") { 2 } else { after.len().min(1) };
        Some(Line { number, start, text, next })
    })
}

/// As `lines`, for text that is only read.
pub fn text_lines(text: &str) -> impl Iterator<Item = &str> {
    lines(text.as_bytes()).map(|line| &text[line.start..line.end()])
}

/// Continued lines joined into one, remembering where in the file each byte came from.
#[derive(Default)]
pub struct Joined {
    pub text: Vec<u8>,
    offsets: Vec<usize>,
}

impl Joined {
    pub fn push(&mut self, start: usize, text: &[u8]) {
        self.text.extend_from_slice(text);
        self.offsets.extend(start..start + text.len());
    }

    /// The part of the file that holds `range` of the joined text. An empty range lies just after the byte before it.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        let end = range.end.checked_sub(1).map_or(0, |last| self.offsets[last] + 1);
        if range.is_empty() { end..end } else { self.offsets[range.start]..end }
    }
}

/// `range` of `bytes`, less the white space around it.
pub fn trim(bytes: &[u8], range: Range<usize>) -> Range<usize> {
    let rest = bytes[range.clone()].trim_ascii_start();
    let start = range.end - rest.len();
    start..start + rest.trim_ascii_end().len()
}

pub fn replace(bytes: &[u8], range: Range<usize>, text: &[u8]) -> Vec<u8> {
    [&bytes[..range.start], text, &bytes[range.end..]].concat()
}

/// Inserts whole lines at `at`, which is the start of a line or the end of the file, with the file's line ending.
pub fn insert(bytes: &[u8], at: usize, new_lines: &[&str]) -> Vec<u8> {
    let before = &bytes[..at];
    let ending = line_ending(before).or_else(|| line_ending(bytes)).unwrap_or("\n");
    let unfinished = before.last().is_some_and(|&byte| !is_break(byte));
    let text = [if unfinished { ending } else { "" }, &new_lines.join(ending), ending].concat();
    replace(bytes, at..at, text.as_bytes())
}

fn line_ending(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes[..=bytes.iter().rposition(|&byte| is_break(byte))?] {
        [.., b'\r', b'\n'] => "\r\n",
        [.., b'\r'] => "\r",
        _ => "\n",
    })
}

/// For formats that cannot escape a line break, where one would start another setting.
pub fn on_one_line(value: &str) -> String {
    value.trim_ascii().replace(['\n', '\r', '\0'], " ")
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
