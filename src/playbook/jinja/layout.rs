//! Filters that lay text out: case, padding, wrapping and comments.

use std::collections::VecDeque;
use std::sync::LazyLock;

use fancy_regex::Regex;
use minijinja::{State, Value};

use super::arguments::{Filter, bind, count_or, flag, flag_or, text_or};
use super::missing::{required, text};
use super::strings::{convert, gave_up};
use super::{Result, invalid};
use crate::playbook::python::repr;

pub const FILTERS: &[(&str, Filter)] = &[
    ("lower", |_, value, arguments| convert(value, arguments, str::to_lowercase)),
    ("upper", |_, value, arguments| convert(value, arguments, str::to_uppercase)),
    ("capitalize", |_, value, arguments| convert(value, arguments, |text| capitalized(text, |_| false))),
    ("title", |_, value, arguments| {
        convert(value, arguments, |text| capitalized(text, |it| it.is_whitespace() || "-({[<".contains(it)))
    }),
    ("trim", |state, value, arguments| {
        let [characters] = bind(arguments, ["chars"])?;
        Value::from(text(value)?).call_method(state, "strip", characters.as_slice())
    }),
    ("center", |_, value, arguments| {
        let [width] = bind(arguments, ["width"])?;
        Ok(padded(&text(value)?, "center", count_or(width, 80)?, " ").into())
    }),
    ("wordcount", |_, value, arguments| {
        bind(arguments, [])?;
        Ok(text(value)?.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty()).count().into())
    }),
    ("pprint", |_, value, arguments| bind(arguments, []).and(required(value).map(|value| repr(&value).into()))),
    ("indent", indent),
    ("truncate", truncate),
    ("wordwrap", wordwrap),
    ("comment", comment),
];

/// In lower case, but for the first character and those after one that `ends_a_word`.
pub fn capitalized(text: &str, ends_a_word: fn(char) -> bool) -> String {
    let word = |word: &str| {
        let mut characters = word.chars();
        characters.next().into_iter().flat_map(char::to_uppercase).collect::<String>()
            + &characters.as_str().to_lowercase()
    };
    text.split_inclusive(ends_a_word).map(word).collect()
}

/// `how` is the name of Python's method.
pub fn padded(text: &str, how: &str, width: usize, fill: &str) -> String {
    let spare = width.saturating_sub(text.chars().count());
    let left = match how {
        "ljust" => 0,
        "center" => spare / 2 + (spare & width & 1),
        _ => spare,
    };
    [&fill.repeat(left), text, &fill.repeat(spare - left)].concat()
}

fn indent(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [width, first, blank] = bind(arguments, ["width", "first", "blank"])?;
    let margin = match width.as_ref().and_then(Value::as_str) {
        Some(margin) => margin.to_owned(),
        None => " ".repeat(count_or(width, 4)?),
    };
    let whole = text(value)? + "\n";
    let lines = whole.lines().enumerate().map(|(number, line)| {
        let is_indented = if number == 0 { flag(&first) } else { flag(&blank) || !line.is_empty() };
        [if is_indented { &margin } else { "" }, line].concat()
    });
    Ok(lines.collect::<Vec<_>>().join("\n").into())
}

fn truncate(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [length, splits_words, end, leeway] = bind(arguments, ["length", "killwords", "end", "leeway"])?;
    let (whole, length, end) = (text(value)?, count_or(length, 255)?, text_or(end, "...")?);
    let room = length.checked_sub(end.chars().count()).ok_or_else(|| invalid("the length is less than the end's"))?;
    if whole.chars().count() <= length + count_or(leeway, 5)? {
        return Ok(whole.into());
    }
    let kept: String = whole.chars().take(room).collect();
    let words = kept.rsplit_once(' ').filter(|_| !flag(&splits_words)).map_or(kept.as_str(), |(words, _)| words);
    Ok([words, &end].concat().into())
}

struct Wrapping {
    width: usize,
    splits_words: bool,
    at_hyphens: bool,
}

fn wordwrap(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [width, splits_words, newline, at_hyphens] =
        bind(arguments, ["width", "break_long_words", "wrapstring", "break_on_hyphens"])?;
    let (width, newline) = (count_or(width, 79)?, text_or(newline.filter(|it| !it.is_none()), "\n")?);
    if width == 0 {
        return Err(invalid("the width must be above 0"));
    }
    let wrapping =
        Wrapping { width, splits_words: flag_or(&splits_words, true), at_hyphens: flag_or(&at_hyphens, true) };
    let whole = text(value)?;
    let paragraphs = whole.lines().map(|line| Ok(wrapping.lines(wrapping.pieces(line)?).join(&newline)));
    Ok(paragraphs.collect::<Result<Vec<_>>>()?.join(&newline).into())
}

impl Wrapping {
    /// Words and the blanks between them. A line may break after any.
    fn pieces(&self, paragraph: &str) -> Result<VecDeque<VecDeque<char>>> {
        /// After a hyphen between two syllables, and around a dash between two words.
        static JOINT: LazyLock<Regex> = LazyLock::new(|| {
            let joints = r#"(?<=\pL\pL-|\pL-\pL-)(?=\pL-?\pL)|(?<=[\w!"'&.,?])(?=--+\w)|(?<=[\w!"'&.,?]--)(?=\w)"#;
            Regex::new(joints).expect("a fixed pattern")
        });
        let (mut pieces, characters) = (VecDeque::new(), paragraph.chars().collect::<Vec<_>>());
        for run in characters.chunk_by(|a, b| a.is_ascii_whitespace() == b.is_ascii_whitespace()) {
            let (run, mut start) = (String::from_iter(run), 0);
            for joint in
                JOINT.find_iter(run.as_str()).take(if self.at_hyphens && run.contains('-') { usize::MAX } else { 0 })
            {
                let end = joint.map_err(gave_up)?.start();
                pieces.push_back(run[std::mem::replace(&mut start, end)..end].chars().collect());
            }
            pieces.push_back(run[start..].chars().collect());
        }
        Ok(pieces)
    }

    fn lines(&self, mut pieces: VecDeque<VecDeque<char>>) -> Vec<String> {
        let mut lines = Vec::new();
        while !pieces.is_empty() {
            if !lines.is_empty() && pieces[0].iter().all(char::is_ascii_whitespace) {
                pieces.pop_front();
            }
            let mut line = Vec::new();
            while pieces.front().is_some_and(|piece| line.len() + piece.len() <= self.width) {
                line.extend(pieces.pop_front().unwrap_or_default());
            }
            match pieces.front_mut().filter(|piece| piece.len() > self.width) {
                Some(long) if self.splits_words => {
                    let room = self.width - line.len();
                    let is_joint = |at: &usize| long[*at] == '-' && long.range(..*at).any(|it| *it != '-');
                    let end = (0..room).rfind(|at| self.at_hyphens && is_joint(at)).map_or(room, |at| at + 1);
                    line.extend(long.drain(..end));
                }
                Some(_) if line.is_empty() => line.extend(pieces.pop_front().unwrap_or_default()),
                _ => {}
            }
            lines.extend(Some(String::from_iter(line).trim_ascii_end().to_owned()).filter(|line| !line.is_empty()));
        }
        lines
    }
}

fn comment(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [style, decoration, beginning, end, prefix, postfix, prefixes, postfixes, newline] = bind(
        arguments,
        ["style", "decoration", "beginning", "end", "prefix", "postfix", "prefix_count", "postfix_count", "newline"],
    )?;
    let usual = match text_or(style, "plain")?.as_str() {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        other => return Err(invalid(format!("there is no style `{other}`"))),
    };
    let (decoration, newline, whole) = (text_or(decoration, usual.1)?, text_or(newline, "\n")?, text(value)?);
    let bare = decoration.trim_end();
    let filled = |line: String| Some(line).filter(|line| !line.is_empty());
    let prefix = filled(text_or(prefix, bare)?).map(|prefix| if prefix == newline { String::new() } else { prefix });
    let mut lines = Vec::from_iter(filled(text_or(beginning, usual.0)?));
    lines.extend(std::iter::repeat_n(prefix, count_or(prefixes, 1)?).flatten());
    let mut body = whole.split(&newline).peekable();
    while let Some(line) = body.next() {
        // An empty last line keeps the blank that ends the decoration.
        lines.push(if line.is_empty() && body.peek().is_some() {
            bare.to_owned()
        } else {
            [&decoration, line].concat()
        });
    }
    lines.extend(std::iter::repeat_n(text_or(postfix, bare)?, count_or(postfixes, 1)?));
    lines.extend(filled(text_or(end, usual.2)?));
    Ok(lines.join(&newline).into())
}
