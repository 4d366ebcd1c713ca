//! The conditions of `test`, `[` and `[[` that can be decided ahead of the start.

use super::follow::{Follower, Status};
use super::syntax::{Part, Word};
use super::value::{is_empty, known};

impl Follower<'_> {
    /// `words` follow the command's name.
    pub fn test(&mut self, words: &[Word]) -> Status {
        for part in words.iter().flat_map(|word| &word.0) {
            if let Part::Variable { name, .. } = part
                && self.state.scope.value(name).is_empty() == Some(true)
            {
                self.found_empty.push(name.clone());
            }
        }
        let operands = words.iter().filter(|word| !matches!(word.bare(), Some("]" | "]]")));
        let operands: Vec<String> = operands.map(|word| self.expand(word).text()).collect();
        match operands.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            ["!", operands @ ..] => self.holds(operands).map(|holds| !holds),
            operands => self.holds(operands),
        }
    }

    fn holds(&mut self, operands: &[&str]) -> Status {
        match *operands {
            ["-z", text] => is_empty(text),
            ["-n", text] | [text] => is_empty(text).map(|is_empty| !is_empty),
            [left, operator @ ("=" | "==" | "!="), right] if !right.contains(['*', '?', '[']) => {
                let is_equal = match left.strip_prefix(known(right)?) {
                    Some(rest) => is_empty(rest)?,
                    None => known(left).map(|_| false)?,
                };
                Some(is_equal == (operator != "!="))
            }
            ["-h" | "-L", path] => self.disk.is_link(known(&self.absolute(path))?),
            ["-e" | "-f" | "-r" | "-s" | "-x", path] => {
                let path = self.absolute(path);
                self.tested.insert(path.clone());
                self.sourced.contains(&path).then_some(())?;
                Some(self.disk.read(&path)?.is_some())
            }
            _ => None,
        }
    }
}
