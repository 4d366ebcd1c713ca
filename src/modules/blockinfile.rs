//! `blockinfile`: keeps a block of lines between two marker lines.

use super::attributes::{GROUP, MODE, OWNER};
use super::lines::{Change, Line, Lines, cannot_match};
use super::write::{BACKUP, CREATE, File, VALIDATE};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{View, Viewed};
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
            CREATE,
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
    let file = File::read(args, view, &path)?;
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
    file.require(args)?;
    if file.old.is_none() && !is_present {
        return Ok(Outcome::default().with("msg", format!("File {path} not present")));
    }
    let new = request.edit(file.content())?;
    let message = match &file.old {
        None => "File created",
        Some(old) if **old == *new => "",
        _ if request.block.is_empty() => "Block removed",
        _ => "Block inserted",
    };
    Ok(file.write_with_folders(args, view, &new)?.with("msg", message))
}

impl Request {
    fn edit(&self, content: &[u8]) -> Result<Vec<u8>> {
        let lines = Lines::new(content);
        let old = match (lines.equal_to(&self.begin).pop(), lines.equal_to(&self.end).pop()) {
            (Some(begin), Some(end)) => Some(begin.start.min(end.start)..begin.end().max(end.end())),
            _ => None,
        };
        let place = old.clone().map_or_else(|| self.new_place(lines).map(|place| place..place), Ok)?;
        let has_text = |line: Option<Line>| line.is_some_and(|line| !line.bytes().is_empty());
        let (above, below) = (place.start.checked_sub(1).and_then(|it| lines.around(it)), lines.starting_at(place.end));
        let is_crlf = lines.is_crlf();
        let block =
            self.block.split_terminator('\n').map(|line| line.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(line));
        let mut new = Vec::new();
        if !self.block.is_empty() {
            new.extend((self.blank_before && has_text(above)).then_some(""));
            new.extend([self.begin.as_str()].into_iter().chain(block).chain([self.end.as_str()]));
            new.extend((self.blank_after && has_text(below)).then_some(""));
        }
        let added = new.into_iter().map(|text| Change::Insert(place.start, text));
        Ok(lines.with(added.chain(old.map(Change::Remove))))
    }

    fn new_place(&self, lines: Lines) -> Result<usize> {
        let (pattern, is_after) = match (self.after.as_deref(), self.before.as_deref()) {
            (_, Some("BOF")) => return Ok(lines.start),
            (Some("EOF"), _) | (None, None) => return Ok(lines.end()),
            (Some(after), _) => (after, true),
            (_, Some(before)) => (before, false),
        };
        let line = if pattern.starts_with("(?m") {
            // Such a pattern may span lines, and its first match counts.
            let whole: String = lines.iter().map(Line::with_newline).collect();
            let found = python_regex(pattern)?.find(whole.as_str()).map_err(|error| cannot_match(pattern, error))?;
            let place = found.map(|found| if is_after { found.end() } else { found.start() });
            place.and_then(|place| lines.iter().nth(whole[..place].matches('\n').count()))
        } else {
            lines.matching(pattern)?.pop()
        };
        Ok(line.map_or(lines.end(), |line| if is_after { line.end() } else { line.start }))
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

    #[test]
    fn a_new_block_goes_where_it_is_told_with_its_empty_lines_once() {
        let placed =
            |after: &str| Request { after: Some(after.into()), blank_before: true, blank_after: true, ..block("b") };
        let once = placed("(?m)^x\ny").edit(b"x\r\ny\r\nz").unwrap();
        assert_eq!(once, b"x\r\ny\r\n\r\n<\r\nb\r\n>\r\n\r\nz");
        assert_eq!(placed("x").edit(&once).unwrap(), once);
        assert_eq!(placed("z").edit(b"z").unwrap(), b"z\n\n<\nb\n>\n");
    }
}
