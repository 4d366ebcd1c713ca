//! A file as lines, for the modules that edit one at a time. Bytes that no edit touches stay as they are.

use std::borrow::Cow;

const BOM: &[u8] = b"\xef\xbb\xbf";

pub struct Lines<'a> {
    bom: &'a [u8],
    /// Each line's text, and its ending.
    lines: Vec<(Cow<'a, [u8]>, &'a [u8])>,
    newline: &'static [u8],
}

impl<'a> Lines<'a> {
    pub fn new(content: &'a [u8]) -> Self {
        let (bom, body) = content.split_at(if content.starts_with(BOM) { BOM.len() } else { 0 });
        let split = |line: &'a [u8]| {
            let text = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
            (Cow::Borrowed(text), &line[text.len()..])
        };
        let lines: Vec<_> = body.split_inclusive(|&byte| byte == b'\n').map(split).collect();
        let newline: &[u8] = if lines.first().is_some_and(|(_, ending)| *ending == b"\r\n") { b"\r\n" } else { b"\n" };
        Self { bom, lines, newline }
    }

    pub fn is_crlf(&self) -> bool {
        self.newline == b"\r\n"
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Bytes that are not UTF-8 show as U+FFFD.
    pub fn texts(&self) -> Vec<String> {
        self.lines.iter().map(|(text, _)| String::from_utf8_lossy(text).into_owned()).collect()
    }

    pub fn replace(&mut self, index: usize, text: &str) {
        self.lines[index].0 = text.as_bytes().to_vec().into();
        self.end_line(index);
    }

    pub fn insert(&mut self, index: usize, text: &str) {
        self.insert_all(index, &[text]);
    }

    pub fn insert_all(&mut self, index: usize, texts: &[&str]) {
        if let Some(previous) = index.checked_sub(1) {
            self.end_line(previous);
        }
        self.lines.splice(index..index, texts.iter().map(|text| (text.as_bytes().to_vec().into(), self.newline)));
    }

    /// `indexes` are in ascending order.
    pub fn remove(&mut self, indexes: &[usize]) {
        let mut index = 0..;
        self.lines.retain(|_| index.next().is_some_and(|index| indexes.binary_search(&index).is_err()));
    }

    fn end_line(&mut self, index: usize) {
        if self.lines[index].1.is_empty() {
            self.lines[index].1 = self.newline;
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let parts = self.lines.iter().flat_map(|(text, ending)| [text.as_ref(), *ending]);
        std::iter::once(self.bom).chain(parts).collect::<Vec<_>>().concat()
    }
}
