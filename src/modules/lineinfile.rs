//! `lineinfile`: makes sure that one line is in a file, or is not.

use super::attributes::{GROUP, MODE, OWNER};
use super::lines::Lines;
use super::write::{BACKUP, VALIDATE, write_file};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{View, Viewed, parent};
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
    let old = view.read(&path)?;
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
    let is_absent = args.choice("state", &["present", "absent"])? == Some("absent");
    match old {
        Some(_) => {}
        None if is_absent => return Ok(Outcome::default().with("msg", "file not present")),
        None if args.flag("create", false)? => {
            let resolved = view.resolve(&path)?;
            view.make_directories(parent(&resolved))?;
        }
        None => return Err(Error::task(format!("{path} does not exist")).hint("`create: true` makes it").into()),
    }
    let old = old.as_deref().unwrap_or_default();
    let (new, message) = if is_absent { request.absent(old)? } else { request.present(old)? };
    let found = is_absent.then(|| Lines::new(old).len() - Lines::new(&new).len());
    let mut outcome = write_file(args, view, &path, &new)?.with("msg", if new == old { "" } else { &message });
    outcome.fields.extend(found.map(|found| ("found".to_owned(), found.into())));
    let backup = outcome.fields.get("backup_file").cloned().unwrap_or("".into());
    Ok(outcome.with("backup", backup))
}

/// The lines in which a pattern is found. As in Python, it sees each with its newline.
pub fn search(texts: &[String], pattern: &str) -> Result<Vec<usize>> {
    let regex = python_regex(pattern)?;
    let mut found = Vec::new();
    for (index, text) in texts.iter().enumerate() {
        let is_match = regex.is_match(&format!("{text}\n"));
        if is_match.map_err(|error| Error::input(format!("cannot match `{pattern}`: {error}")))? {
            found.push(index);
        }
    }
    Ok(found)
}

fn positions(texts: &[String], test: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..texts.len()).filter(|&index| test(&texts[index])).collect()
}

impl Request {
    /// `None` if the task gives nothing to search for.
    fn matches(&self, texts: &[String]) -> Result<Option<Vec<usize>>> {
        Ok(match (&self.regexp, &self.search_string) {
            (Some(pattern), _) => Some(search(texts, pattern)?),
            (_, Some(needle)) => Some(positions(texts, |text| text.contains(needle))),
            _ => None,
        })
    }

    fn pick(&self, found: &[usize]) -> Option<usize> {
        if self.first_match { found.first() } else { found.last() }.copied()
    }

    /// The new content, and Ansible's words for the change.
    fn present(&self, content: &[u8]) -> Result<(Vec<u8>, String)> {
        let line = self.line.as_deref().ok_or_else(|| Error::input("lineinfile needs `line`"))?;
        let line = line.strip_suffix('\n').unwrap_or(line);
        if self.backrefs && self.regexp.is_none() {
            return Err(Error::input("`backrefs` needs `regexp`"));
        }
        let mut lines = Lines::new(content);
        let texts = lines.texts();
        if let Some(index) = self.pick(&self.matches(&texts)?.unwrap_or_default()) {
            lines.replace(index, &self.expanded(line, &texts[index])?);
        } else if let Some(index) = positions(&texts, |text| text == line).pop() {
            lines.replace(index, line);
        } else if !self.backrefs {
            let place = match (self.after.as_deref(), self.before.as_deref()) {
                (Some("BOF"), _) | (_, Some("BOF")) => Some(0),
                (Some("EOF"), _) | (None, None) => None,
                (Some(after), _) => self.pick(&search(&texts, after)?).map(|index| index + 1),
                (_, Some(before)) => self.pick(&search(&texts, before)?),
            };
            lines.insert(place.unwrap_or(lines.len()), line);
        }
        Ok((lines.bytes(), if lines.len() > texts.len() { "line added" } else { "line replaced" }.to_owned()))
    }

    fn expanded(&self, line: &str, matched: &str) -> Result<String> {
        let Some(pattern) = self.regexp.as_deref().filter(|_| self.backrefs) else { return Ok(line.to_owned()) };
        let (matched, mut expanded) = (format!("{matched}\n"), String::new());
        let regex = python_regex(pattern)?;
        if let Ok(Some(captures)) = regex.captures(matched.as_str()) {
            captures.expand(&python_replacement(line, &regex)?, &mut expanded);
        }
        if expanded.contains(char::REPLACEMENT_CHARACTER) {
            return Err(
                Error::task("`backrefs` would damage a line that is not UTF-8").hint("give the whole line instead")
            );
        }
        Ok(expanded.strip_suffix('\n').unwrap_or(&expanded).to_owned())
    }

    fn absent(&self, content: &[u8]) -> Result<(Vec<u8>, String)> {
        let mut lines = Lines::new(content);
        let texts = lines.texts();
        let found =
            self.matches(&texts)?.or_else(|| self.line.as_ref().map(|line| positions(&texts, |text| text == line)));
        lines.remove(&found.ok_or_else(|| Error::input("lineinfile needs `line`, `regexp` or `search_string`"))?);
        Ok((lines.bytes(), format!("{} line(s) removed", texts.len() - lines.len())))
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
