//! `lineinfile`: makes sure that one line is in a file, or is not.

use super::attributes::{GROUP, MODE, OWNER};
use super::lines::{Change, Line, Lines};
use super::write::{BACKUP, CREATE, File, VALIDATE};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{View, Viewed};
use crate::model::{Error, Result};
use crate::playbook::{python_regex, python_replacement};

pub static MODULE: Module = Module {
    spec: spec(
        "lineinfile",
        &[
            aliased(required("path", "The file to edit."), &["dest", "destfile", "name"]),
            aliased(optional("line", "The line to have."), &["value"]),
            aliased(optional("regexp", "The last line that matches is replaced; all are removed."), &["regex"]),
            optional("search_string", "Like `regexp`, but plain text."),
            optional("state", "`present` or `absent`."),
            optional("backrefs", "`line` may use the groups of `regexp`; with no match nothing is added."),
            optional("insertafter", "A pattern, or `EOF`: where a new line goes."),
            optional("insertbefore", "A pattern, or `BOF`."),
            optional("firstmatch", "Use the first match rather than the last."),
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
    line: Option<String>,
    regexp: Option<String>,
    search_string: Option<String>,
    backrefs: bool,
    after: Option<String>,
    before: Option<String>,
    first_match: bool,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let path = args.required("path")?;
    let file = File::read(args, view, &path)?;
    let request = Request {
        line: args.text("line")?,
        regexp: args.text("regexp")?,
        search_string: args.text("search_string")?,
        backrefs: args.flag("backrefs", false)?,
        after: args.text("insertafter")?.filter(|pattern| !pattern.is_empty()),
        before: args.text("insertbefore")?.filter(|pattern| !pattern.is_empty()),
        first_match: args.flag("firstmatch", false)?,
    };
    if request.regexp.is_some() && request.search_string.is_some()
        || request.after.is_some() && request.before.is_some()
    {
        let cause = "give only one of `regexp` and `search_string`, and only one of `insertafter` and `insertbefore`";
        return Err(Error::input(cause).into());
    }
    let outcome = if args.choice("state", &["present", "absent"])? != Some("absent") {
        file.require(args)?;
        let (new, message) = request.present(file.content())?;
        file.write_with_folders(args, view, &new)?.with("msg", if new == file.content() { "" } else { message })
    } else if file.old.is_some() {
        let (new, found) = request.absent(file.content())?;
        let message = if found == 0 { String::new() } else { format!("{found} line(s) removed") };
        file.write(args, view, &new)?.with("msg", message).with("found", found)
    } else {
        return Ok(Outcome::default().with("msg", "file not present"));
    };
    let backup = outcome.fields.get("backup_file").cloned().unwrap_or("".into());
    Ok(outcome.with("backup", backup))
}

impl Request {
    /// `None` if the task gives nothing to search for.
    fn matches<'a>(&self, lines: Lines<'a>) -> Result<Option<Vec<Line<'a>>>> {
        let by_pattern = self.regexp.as_ref().map(|pattern| lines.matching(pattern)).transpose()?;
        Ok(by_pattern.or_else(|| self.search_string.as_ref().map(|text| lines.containing(text))))
    }

    fn pick<'a>(&self, found: Vec<Line<'a>>) -> Option<Line<'a>> {
        if self.first_match { found.first() } else { found.last() }.copied()
    }

    /// The new content, and Ansible's words for the change.
    fn present(&self, content: &[u8]) -> Result<(Vec<u8>, &'static str)> {
        let text = self.line.as_deref().ok_or_else(|| Error::input("lineinfile needs `line`"))?;
        let text = text.strip_suffix('\n').unwrap_or(text);
        if self.backrefs && self.regexp.is_none() {
            return Err(Error::input("`backrefs` needs `regexp`"));
        }
        let lines = Lines::new(content);
        let replaced = match self.pick(self.matches(lines)?.unwrap_or_default()) {
            Some(line) => Some(Change::Replace(line, self.expanded(text, line)?.into())),
            None => lines.equal_to(text).pop().map(|line| Change::Replace(line, text.into())),
        };
        if replaced.is_some() || self.backrefs {
            return Ok((lines.with(replaced), "line replaced"));
        }
        let place = match (self.after.as_deref(), self.before.as_deref()) {
            (Some("BOF"), _) | (_, Some("BOF")) => Some(lines.start),
            (Some("EOF"), _) | (None, None) => None,
            (Some(after), _) => self.pick(lines.matching(after)?).map(Line::end),
            (_, Some(before)) => self.pick(lines.matching(before)?).map(|line| line.start),
        };
        Ok((lines.with([Change::Insert(place.unwrap_or(lines.end()), text)]), "line added"))
    }

    fn expanded(&self, text: &str, matched: Line) -> Result<String> {
        let Some(pattern) = self.regexp.as_deref().filter(|_| self.backrefs) else { return Ok(text.to_owned()) };
        let (regex, matched, mut expanded) = (python_regex(pattern)?, matched.with_newline(), String::new());
        if let Ok(Some(captures)) = regex.captures(&*matched) {
            captures.expand(&python_replacement(text, &regex)?, &mut expanded);
        }
        if expanded.contains(char::REPLACEMENT_CHARACTER) {
            return Err(
                Error::task("`backrefs` would damage a line that is not UTF-8").hint("give the whole line instead")
            );
        }
        Ok(expanded.strip_suffix('\n').unwrap_or(&expanded).to_owned())
    }

    /// The new content, and how many lines went.
    fn absent(&self, content: &[u8]) -> Result<(Vec<u8>, usize)> {
        let lines = Lines::new(content);
        let found = self.matches(lines)?.or_else(|| self.line.as_ref().map(|text| lines.equal_to(text)));
        let found = found.ok_or_else(|| Error::input("lineinfile needs `line`, `regexp` or `search_string`"))?;
        Ok((lines.with(found.iter().map(|line| line.removal())), found.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(line: &str, regexp: &str) -> Request {
        Request { line: Some(line.into()), regexp: Some(regexp.into()), ..Request::default() }
    }

    #[test]
    fn the_last_match_is_replaced_and_other_bytes_stay() {
        let request = setting("a=3", "^#?a=\\d$");
        assert_eq!(request.present(b"a=1\n#a=2\n\xe9\n").unwrap().0, b"a=1\na=3\n\xe9\n");
        assert_eq!(request.present(b"\xef\xbb\xbfa=1\r\nb=2\r\n").unwrap().0, b"\xef\xbb\xbfa=3\r\nb=2\r\n");
    }

    #[test]
    fn a_new_line_is_never_glued_to_the_last() {
        assert_eq!(setting("a=3", "^a=").present(b"# note").unwrap().0, b"# note\na=3\n");
        assert_eq!(setting("a=3", "^a=").present(b"x\r\n# note").unwrap().0, b"x\r\n# note\r\na=3\r\n");
    }

    #[test]
    fn placement_backrefs_and_removal() {
        let after = Request { after: Some("^x".into()), ..setting("n", "^n") };
        assert_eq!(after.present(b"x1\nx2\ny\n").unwrap().0, b"x1\nx2\nn\ny\n");
        let backrefs = Request { backrefs: true, ..setting(r"\1=$2", r"^(\w+)=1") };
        assert_eq!(backrefs.present(b"key=1\n").unwrap().0, b"key=$2\n");
        assert_eq!(backrefs.present(b"key=5\n").unwrap().0, b"key=5\n");
        assert_eq!(setting("", "^x").absent(b"x1\ny\nx2").unwrap().0, b"y\n");
    }
}
