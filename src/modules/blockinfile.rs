//! `blockinfile`: keeps a block of lines between two marker lines.

use super::attributes::{GROUP, MODE, OWNER};
use super::lineinfile::search;
use super::lines::Lines;
use super::write::{BACKUP, VALIDATE, write_file};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{View, Viewed, parent};
use crate::model::{Error, Result};
use crate::playbook::python_regex;

pub static MODULE: Module = Module {
    spec: spec(
        "blockinfile",
        &[
            aliased(required("path", "The file to edit."), &["dest", "destfile", "name"]),
            aliased(optional("block", "The lines to have. With none, the block is removed."), &["content"]),
            optional("state", "`present` or `absent`."),
            optional("marker", "By default `# {mark} ANSIBLE MANAGED BLOCK`."),
            optional("marker_begin", "`{mark}` in the first line; `BEGIN` by default."),
            optional("marker_end", "`{mark}` in the last line; `END` by default."),
            optional("insertafter", "A pattern, or `EOF`: where a new block goes."),
            optional("insertbefore", "A pattern, or `BOF`."),
            optional("prepend_newline", "Keep an empty line before the block."),
            optional("append_newline", "Keep an empty line after the block."),
            optional("create", "Make the file and its folders if they are missing."),
            OWNER,
            GROUP,
            MODE,
            BACKUP,
            VALIDATE,
        ],
    ),
    run,
    target: Some(|args| args.required("path")),
};

#[derive(Default)]
struct Request {
    begin: String,
    end: String,
    block: String,
    after: Option<String>,
    before: Option<String>,
    blank_before: bool,
    blank_after: bool,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let path = args.required("path")?;
    let old = view.read(&path)?;
    let is_present = args.choice("state", &["present", "absent"])? != Some("absent");
    let marker = args.text("marker")?.unwrap_or("# {mark} ANSIBLE MANAGED BLOCK".to_owned());
    let mark = |name, usual| args.text(name).map(|mark| marker.replace("{mark}", mark.as_deref().unwrap_or(usual)));
    let request = Request {
        begin: mark("marker_begin", "BEGIN")?,
        end: mark("marker_end", "END")?,
        block: if is_present { args.text("block")?.unwrap_or_default() } else { String::new() },
        after: args.text("insertafter")?,
        before: args.text("insertbefore")?,
        blank_before: is_present && args.flag("prepend_newline", false)?,
        blank_after: is_present && args.flag("append_newline", false)?,
    };
    if request.after.is_some() && request.before.is_some() {
        return Err(Error::input("give only one of `insertafter` and `insertbefore`").into());
    }
    if request.begin == request.end || request.begin.contains('\n') || request.end.contains('\n') {
        let error =
            Error::input("the markers must be two different single lines, or each run would add the block again");
        return Err(error.hint("put `{mark}` in `marker`").into());
    }
    if old.is_none() {
        if !args.flag("create", false)? {
            return Err(Error::task(format!("{path} does not exist")).hint("`create: true` makes it").into());
        }
        if !is_present {
            return Ok(Outcome::default().with("msg", format!("File {path} not present")));
        }
        let resolved = view.resolve(&path)?;
        view.make_directories(parent(&resolved))?;
    }
    let new = request.edit(old.as_deref().unwrap_or_default())?;
    let message = match old {
        None => "File created",
        Some(old) if *old == *new => "",
        _ if request.block.is_empty() => "Block removed",
        _ => "Block inserted",
    };
    Ok(write_file(args, view, &path, &new)?.with("msg", message))
}

impl Request {
    fn edit(&self, content: &[u8]) -> Result<Vec<u8>> {
        let mut lines = Lines::new(content);
        let mut texts = lines.texts();
        let last = |marker: &String| texts.iter().rposition(|text| text == marker);
        let place = match (last(&self.begin), last(&self.end)) {
            (Some(begin), Some(end)) => {
                let old = begin.min(end)..=begin.max(end);
                lines.remove(&old.clone().collect::<Vec<_>>());
                texts.drain(old);
                begin.min(end)
            }
            _ => self.new_place(&texts)?,
        };
        let has_text = |index: Option<usize>| index.and_then(|index| texts.get(index)).is_some_and(|it| !it.is_empty());
        let is_crlf = lines.is_crlf();
        let block =
            self.block.split_terminator('\n').map(|line| line.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(line));
        let mut new = Vec::new();
        if !self.block.is_empty() {
            new.extend((self.blank_before && has_text(place.checked_sub(1))).then_some(""));
            new.extend([self.begin.as_str()].into_iter().chain(block).chain([self.end.as_str()]));
            new.extend((self.blank_after && has_text(Some(place))).then_some(""));
            lines.insert_all(place, &new);
        }
        Ok(lines.bytes())
    }

    fn new_place(&self, texts: &[String]) -> Result<usize> {
        let (pattern, is_after) = match (self.after.as_deref(), self.before.as_deref()) {
            (_, Some("BOF")) => return Ok(0),
            (Some("EOF"), _) | (None, None) => return Ok(texts.len()),
            (Some(after), _) => (after, true),
            (_, Some(before)) => (before, false),
        };
        let line = if pattern.starts_with("(?m") {
            // Such a pattern may span lines, and its first match counts.
            let whole = texts.join("\n") + "\n";
            let found = python_regex(pattern)?.find(whole.as_str());
            let found = found.map_err(|error| Error::input(format!("cannot match `{pattern}`: {error}")))?;
            found.map(|found| whole[..if is_after { found.end() } else { found.start() }].matches('\n').count())
        } else {
            search(texts, pattern)?.pop()
        };
        Ok(line.map_or(texts.len(), |line| texts.len().min(line + usize::from(is_after))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(text: &str) -> Request {
        Request { begin: "<".into(), end: ">".into(), block: text.into(), ..Request::default() }
    }

    #[test]
    fn a_block_takes_the_files_line_endings_and_is_found_again() {
        let once = block("a\nb\n").edit(b"\xef\xbb\xbfx\r\n\xe9").unwrap();
        assert_eq!(once, b"\xef\xbb\xbfx\r\n\xe9\r\n<\r\na\r\nb\r\n>\r\n");
        assert_eq!(block("a\r\nb").edit(&once).unwrap(), once);
        assert_eq!(block("a\r\n").edit(b"x\n").unwrap(), b"x\n<\na\r\n>\n");
        assert_eq!(block("c").edit(b"<\na\n>").unwrap(), b"<\nc\n>\n");
        assert_eq!(block("").edit(b"x\n>\na\n<\ny").unwrap(), b"x\ny");
    }
}
