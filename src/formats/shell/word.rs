//! Parses the shell's words: quotes, escapes and expansions.

use super::parse::{Parser, ends_word};
use super::syntax::{Literal, Part, Quoting, Word};

/// Longest first. Any other operator makes the value unknown.
const OPERATORS: [&str; 11] = [":-", ":=", ":+", ":?", "-", "=", "+", "?", "%/*", "##*/", "[0]"];

impl Parser<'_> {
    pub fn word(&mut self) -> Option<Word> {
        let mut parts = self.parts(Quoting::Bare, ends_word)?;
        let opens_array = matches!(parts.as_slice(), [Part::Literal(it)] if it.text.ends_with('='));
        if opens_array && self.peek() == Some(b'(') {
            parts.extend(self.parenthesised()?.0);
        }
        (!parts.is_empty()).then_some(Word(parts))
    }

    /// Passes over arithmetic, an array or a process substitution.
    pub fn parenthesised(&mut self) -> Option<Word> {
        self.eat("(").then_some(())?;
        while !self.eat(")") {
            match self.peek()? {
                b'(' => drop(self.nested(Self::parenthesised)?),
                _ => drop(self.parts(Quoting::Bare, |byte| matches!(byte, b'(' | b')'))?),
            }
        }
        Some(Word(vec![Part::Unknown]))
    }

    /// Takes one byte, or with `ends` all up to the first that it accepts. A line break stands alone.
    fn literal(&mut self, quoting: Quoting, ends: impl Fn(u8) -> bool) -> Option<Literal> {
        let (start, line) = (self.at, self.line);
        if self.take()? != b'\n' {
            self.take_while(|byte| byte != b'\n' && !ends(byte));
        }
        let bytes = &self.bytes[start..self.at];
        let text = String::from_utf8_lossy(bytes).into_owned();
        Some(Literal { start: (text.as_bytes() == bytes).then_some(start), text, line, quoting })
    }

    fn parts(&mut self, quoting: Quoting, ends: fn(u8) -> bool) -> Option<Vec<Part>> {
        let mut parts = Vec::new();
        while let Some(byte) = self.peek().filter(|&byte| !ends(byte)) {
            match (byte, quoting) {
                (b'\'' | b'"', Quoting::Bare) | (b'"', Quoting::Double) => parts.extend(self.nested(Self::quoted)?),
                (_, Quoting::Single) => parts.push(Part::Literal(self.literal(quoting, ends)?)),
                (b'\\', _) if self.eat("\\\n") => {}
                (b'\\', _) => {
                    let escapes = |next: &u8| quoting == Quoting::Bare || b"\"\\`$".contains(next);
                    self.at += usize::from(self.rest().get(1).is_some_and(escapes));
                    let escaped = self.literal(Quoting::Single, |byte| byte.is_ascii())?;
                    parts.push(Part::Literal(Literal { start: None, ..escaped }));
                }
                (b'$', _) => parts.push(self.nested(|parser| parser.expansion(quoting))?),
                (b'`', _) => parts.push(self.backquotes(quoting)?),
                _ => parts.push(Part::Literal(self.literal(quoting, |byte| {
                    ends(byte) || b"\"\\`$".contains(&byte) || byte == b'\'' && quoting == Quoting::Bare
                })?)),
            }
        }
        Some(parts)
    }

    fn quoted(&mut self) -> Option<Vec<Part>> {
        let (quoting, ends): (_, fn(u8) -> bool) = match self.take()? {
            b'"' => (Quoting::Double, |byte| byte == b'"'),
            _ => (Quoting::Single, |byte| byte == b'\''),
        };
        let empty = Literal { text: String::new(), line: self.line, start: Some(self.at), quoting };
        let parts = self.parts(quoting, ends)?;
        self.take()?;
        Some(if parts.is_empty() { vec![Part::Literal(empty)] } else { parts })
    }

    /// The bytes up to `closing`, without the backslashes that escape.
    fn escaped_until(&mut self, closing: u8) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            match self.take()? {
                byte if byte == closing => return Some(text),
                b'\\' if [closing, b'\\', b'$'].contains(&self.peek()?) => text.push(self.take()?),
                byte => text.push(byte),
            }
        }
    }

    fn backquotes(&mut self, quoting: Quoting) -> Option<Part> {
        self.take();
        let text = self.escaped_until(b'`')?;
        Some(Part::Output { command: self.backquoted(&text)?, is_quoted: quoting == Quoting::Double })
    }

    fn name(&mut self, is_braced: bool) -> String {
        let name = match self.peek() {
            Some(byte) if b"@*#?$!-".contains(&byte) || byte.is_ascii_digit() && !is_braced => {
                self.take();
                &[byte]
            }
            _ => self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        };
        String::from_utf8_lossy(name).into_owned()
    }

    fn expansion(&mut self, quoting: Quoting) -> Option<Part> {
        let (is_quoted, line) = (quoting == Quoting::Double, self.line);
        self.take();
        if self.rest().starts_with(b"((") {
            return self.parenthesised().map(|_| Part::Unknown);
        }
        if self.eat("(") {
            return Some(Part::Output { command: self.list().filter(|_| self.eat(")"))?, is_quoted });
        }
        if !is_quoted && self.eat("'") {
            return self.escaped_until(b'\'').map(|_| Part::Unknown);
        }
        let is_braced = self.eat("{");
        let name = self.name(is_braced);
        if name.is_empty() && !is_braced {
            return Some(Part::Literal(Literal { text: "$".to_owned(), line, start: None, quoting }));
        }
        if !is_braced || self.eat("}") {
            return Some(Part::Variable { name, is_quoted, operation: None });
        }
        let operator = OPERATORS.into_iter().find(|operator| self.eat(operator));
        let operand = Word(self.parts(quoting, |byte| byte == b'}')?);
        self.take()?;
        Some(operator.map_or(Part::Unknown, |it| Part::Variable { name, is_quoted, operation: Some((it, operand)) }))
    }
}
