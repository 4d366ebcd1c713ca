//! `replace`: replaces every match of a pattern in a file.

use super::attributes::{GROUP, MODE, OWNER};
use super::lines::cannot_match;
use super::write::{BACKUP, File, VALIDATE};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{View, Viewed};
use crate::model::{Error, Result};
use crate::playbook::{python_regex, python_replacement};

pub static MODULE: Module = Module {
    spec: spec(
        "replace",
        &[
            aliased(required("path", "The file to edit."), &["dest", "destfile", "name"]),
            required("regexp", "A pattern, in which `^` and `$` match at each line."),
            optional("replace", "What takes each match's place; it may use the groups. Nothing by default."),
            optional("after", "Replace only after this pattern."),
            optional("before", "Replace only before this pattern."),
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
    regexp: String,
    replacement: String,
    after: String,
    before: String,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let path = args.required("path")?;
    let file = File::read(args, view, &path)?;
    let old = file.old.as_deref().ok_or_else(|| Error::task(format!("{path} does not exist")))?;
    let text = |name| args.text(name).map(Option::unwrap_or_default);
    let request = Request {
        regexp: args.required("regexp")?,
        replacement: text("replace")?,
        after: text("after")?,
        before: text("before")?,
    };
    let (new, message) = match request.edit(old)? {
        Some((new, count)) => (new, format!("{count} replacements made")),
        None => (old.to_vec(), String::new()),
    };
    Ok(file.write(args, view, &new)?.with("msg", message).with("rc", 0))
}

impl Request {
    /// The new content and the number of matches, if anything changes.
    fn edit(&self, content: &[u8]) -> Result<Option<(Vec<u8>, usize)>> {
        let whole = String::from_utf8_lossy(content);
        let (bom, body) = whole.strip_prefix('\u{feff}').map_or(("", &*whole), |body| ("\u{feff}", body));
        let is_crlf = body.contains("\r\n") && body.matches("\r\n").count() == body.matches('\n').count();
        // A pattern that speaks of CR is after the line endings themselves.
        let hides_cr = is_crlf && !self.regexp.contains('\r') && !self.regexp.contains(r"\r");
        let old = if hides_cr { body.replace("\r\n", "\n") } else { body.to_owned() };
        let (new, count) = self.substitute(&old)?;
        if new == old {
            return Ok(None);
        }
        if std::str::from_utf8(content).is_err() {
            return Err(Error::task("replace would damage a file that is not UTF-8").hint("use lineinfile"));
        }
        let new = if hides_cr { new.replace('\n', "\r\n") } else { new };
        Ok(Some((format!("{bom}{new}").into_bytes(), count)))
    }

    fn substitute(&self, text: &str) -> Result<(String, usize)> {
        let failed = |error| cannot_match(&self.regexp, error);
        let Self { after, before, .. } = self;
        let section = if after.is_empty() && before.is_empty() {
            0..text.len()
        } else {
            let lazy = if after.is_empty() || before.is_empty() { "" } else { "?" };
            let bounds = python_regex(&format!("(?s){after}(?P<section>.*{lazy}){before}"))?;
            match bounds.captures(text).map_err(failed)?.and_then(|found| found.name("section")) {
                Some(section) => section.range(),
                None => return Ok((text.to_owned(), 0)),
            }
        };
        let regex = python_regex(&format!("(?m){}", self.regexp))?;
        let replacement = python_replacement(&self.replacement, &regex)?;
        let (inside, mut new, mut done, mut count) = (&text[section.clone()], text[..section.start].to_owned(), 0, 0);
        for captures in regex.captures_iter(inside) {
            let captures = captures.map_err(failed)?;
            let Some(found) = captures.get(0) else { continue };
            new += inside.get(done..found.start()).unwrap_or_default();
            captures.expand(&replacement, &mut new);
            (done, count) = (found.end(), count + 1);
        }
        Ok((new + &text[section.start + done..], count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(regexp: &str, replacement: &str, content: &[u8]) -> Result<Option<(Vec<u8>, usize)>> {
        Request { regexp: regexp.into(), replacement: replacement.into(), ..Request::default() }.edit(content)
    }

    #[test]
    fn crlf_and_a_bom_are_kept_and_hide_no_match() {
        let new = edit(r"^(\w)=1$", r"\1=2", b"\xef\xbb\xbfa=1\r\nb=1\r\n").unwrap();
        assert_eq!(new, Some((b"\xef\xbb\xbfa=2\r\nb=2\r\n".to_vec(), 2)));
        assert_eq!(edit(r"\r$", "", b"a\r\n").unwrap(), Some((b"a\n".to_vec(), 1)));
    }

    #[test]
    fn other_encodings_are_never_damaged() {
        assert!(edit("a", "b", b"a\xe9").is_err());
        assert_eq!(edit("x", "b", b"a\xe9").unwrap(), None);
    }

    #[test]
    fn a_group_or_an_escape_that_does_not_exist_is_refused() {
        let with = |replacement: &str| {
            Request { regexp: "(?P<key>a)=1".into(), replacement: replacement.into(), ..Request::default() }
                .edit(b"a=1")
        };
        assert_eq!(with(r"\g<key>\t\1\\D\.$").unwrap().unwrap().0, b"a\ta\\D\\.$");
        for replacement in [r"\2", r"\g<other>", r"\D"] {
            assert!(with(replacement).unwrap_err().cause.contains(replacement));
        }
    }
}
