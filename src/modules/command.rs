//! `command`, `shell` and `raw`: run something that kmend cannot see into.

use glob::{MatchOptions, Pattern};

use super::{Args, Command, Module, Outcome, Reading, optional, spec};
use crate::host::{Kind, View, Viewed, join};
use crate::model::Error;
use crate::playbook::{ModuleSpec, Param, to_text};
use crate::ssh::{Output, print_bytes, quote};

const CMD: Param = optional("cmd", "The command; usually written straight after the module's name.");
const CHDIR: Param = optional("chdir", "The folder to run in.");
pub const CREATES: Param = optional("creates", "Do nothing if this path or glob exists.");
pub const REMOVES: Param = optional("removes", "Do nothing unless this path or glob exists.");
const EXECUTABLE: Param = optional("executable", "By default /bin/sh.");
const STDIN: Param = optional("stdin", "Its standard input.");
const STDIN_NEWLINE: Param = optional("stdin_add_newline", "True by default.");
const STRIP: Param = optional("strip_empty_ends", "True by default: drop newlines from the end of its output.");
const WILDCARDS: [char; 3] = ['*', '?', '['];

pub static COMMAND: Module = Module {
    spec: ModuleSpec {
        free_form: Some("cmd"),
        ..spec(
            "command",
            &[
                CMD,
                optional("argv", "The command as a list of words."),
                CHDIR,
                CREATES,
                REMOVES,
                STDIN,
                STDIN_NEWLINE,
                STRIP,
            ],
        )
    },
    run: command,
    target: None,
};

pub static SHELL: Module = Module {
    spec: ModuleSpec {
        free_form: Some("cmd"),
        ..spec("shell", &[CMD, EXECUTABLE, CHDIR, CREATES, REMOVES, STDIN, STDIN_NEWLINE])
    },
    run: shell,
    target: None,
};

pub static RAW: Module =
    Module { spec: ModuleSpec { free_form: Some("cmd"), ..spec("raw", &[CMD, EXECUTABLE]) }, run: shell, target: None };

fn command(args: &Args, view: &mut View) -> Viewed<Outcome> {
    run(args, view, |feed| {
        let (text, words) = match args.text("cmd")? {
            Some(text) => {
                // A `#` starts no comment here.
                let words = shlex::split(&text.replace('#', "\0"))
                    .ok_or_else(|| Error::input("the command has an open quote"))?;
                (text, words.iter().map(|word| word.replace('\0', "#")).collect())
            }
            None => args.list("argv").map(|words| (words.join(" "), words))?,
        };
        if words.is_empty() {
            return Err(Error::input("command needs a command to run").into());
        }
        let words: Vec<String> = words.iter().map(|word| quote(word)).collect();
        Ok((text, format!("{feed}exec {}", words.join(" "))))
    })
}

fn shell(args: &Args, view: &mut View) -> Viewed<Outcome> {
    run(args, view, |feed| {
        let text = args.required("cmd")?;
        let executable = quote(&args.text("executable")?.unwrap_or("/bin/sh".to_owned()));
        // Through a pipe rather than `-c`, so that the text stays out of the process list.
        let script = format!(
            "{{ {}; }} | {{ {feed}exec {executable} /dev/fd/3; }} 3<&0 </dev/null",
            print_bytes(text.as_bytes())
        );
        Ok((text, script))
    })
}

/// `build` gets the shell text that feeds standard input, and gives the command as written and as shell text.
fn run(args: &Args, view: &mut View, build: impl FnOnce(&str) -> Viewed<(String, String)>) -> Viewed<Outcome> {
    let folder = args.text("chdir")?;
    if let Some(reason) = reason_to_skip(args, view, folder.as_deref())? {
        let output = Output { status: 0, stdout: reason.into(), stderr: Vec::new() };
        return Ok(Outcome { fields: command_fields(&output, true), ..Outcome::default() });
    }
    let newline = if args.flag("stdin_add_newline", true)? { "\n" } else { "" };
    let feed = args.text("stdin")?.map(|input| format!("{{ {}; }} | ", print_bytes((input + newline).as_bytes())));
    let (text, script) = build(&feed.unwrap_or_default())?;
    let mut steps = Vec::new();
    steps.extend(folder.map(|folder| format!("cd -- {}", quote_path(&folder))));
    steps.push(script);
    let strips_newlines = args.flag("strip_empty_ends", args.task.module.name != RAW.spec.name)?;
    let script = with_environment(args, &steps.join(" && "))?;
    let command = Command { text, script, reading: Reading::Streams { strips_newlines } };
    Ok(Outcome { may_only_read: true, ..Outcome::running(command) })
}

/// What `creates` or `removes` has against running the task.
pub fn reason_to_skip(args: &Args, view: &mut View, folder: Option<&str>) -> Viewed<Option<String>> {
    for (param, runs_if) in [("creates", false), ("removes", true)] {
        let Some(path) = args.text(param)? else { continue };
        let whole = folder.filter(|_| !path.starts_with('~')).map_or(path.clone(), |folder| join(folder, &path));
        if exists(view, &whole)? != runs_if {
            return Ok(Some(format!("skipped, since {path} {}", if runs_if { "does not exist" } else { "exists" })));
        }
    }
    Ok(None)
}

/// Runs shell text in a subshell, with the task's `environment`.
pub fn with_environment(args: &Args, script: &str) -> Viewed<String> {
    let mut steps = environment(args)?;
    steps.push(script.to_owned());
    Ok(format!("k_isolated {}", quote(&steps.join(" && "))))
}

fn environment(args: &Args) -> Viewed<Vec<String>> {
    let mut exports = Vec::new();
    for template in &args.task.environment {
        let Some(map) = args.scope.render(template)? else { continue };
        for key in map.try_iter().into_iter().flatten() {
            let (name, value) =
                (to_text(&key), map.get_item(&key).map_err(|_| Error::input("`environment` must be a map"))?);
            if name.is_empty()
                || name.starts_with(char::is_numeric)
                || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return Err(Error::input(format!("`{name}` cannot name an environment variable")).into());
            }
            exports.push(format!("export {name}={}", quote(&to_text(&value))));
        }
    }
    Ok(exports)
}

/// Like `quote`, but leaves a first `~` or `~user` for the shell to expand.
pub fn quote_path(path: &str) -> String {
    let (first, below) = path.split_once('/').unwrap_or((path, ""));
    let is_user = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if first.strip_prefix('~').is_some_and(is_user) { format!("{first}/{}", quote(below)) } else { quote(path) }
}

pub fn exists(view: &mut View, path: &str) -> Viewed<bool> {
    if !path.contains(WILDCARDS) {
        return Ok(view.kind(path)? != Kind::Absent);
    }
    // Unquoted so that it globs; the empty IFS keeps it one word.
    let matches = view.probe_text(format!("(IFS=; k_glob={}; printf '%s\\0' $k_glob)", quote_path(path)));
    let (folder, glob) = split_glob(path);
    let (folder, matches) = (view.resolve(folder)?, matches?);
    let is_staged = view.staged_below(&folder).iter().any(|staged| glob_matches(glob, &staged[folder.len()..]));
    // An earlier task may have removed what the host still has.
    for found in matches.split_terminator('\0').filter(|_| !is_staged) {
        if view.kind(found)? != Kind::Absent {
            return Ok(true);
        }
    }
    Ok(is_staged)
}

/// The last folder that has no wildcard, and the rest.
fn split_glob(path: &str) -> (&str, &str) {
    let fixed = path.split(WILDCARDS).next().unwrap_or_default();
    fixed.rfind('/').map_or((".", path), |slash| path.split_at(slash + 1))
}

/// As in a shell, a wildcard takes neither a slash nor a name's first dot.
fn glob_matches(glob: &str, below: &str) -> bool {
    let options =
        MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, ..MatchOptions::new() };
    Pattern::new(&glob.replace("**", "*")).is_ok_and(|glob| glob.matches_with(below.trim_start_matches('/'), options))
}

/// What `register` holds after a command.
pub fn command_fields(output: &Output, strips_newlines: bool) -> serde_json::Map<String, serde_json::Value> {
    let mut fields = serde_json::Map::new();
    fields.insert("rc".to_owned(), output.status.into());
    for (name, bytes) in [("stdout", &output.stdout), ("stderr", &output.stderr)] {
        let text = String::from_utf8_lossy(bytes);
        let text = if strips_newlines { text.trim_end_matches(['\r', '\n']) } else { &text };
        fields.insert(name.to_owned(), text.into());
        fields.insert(format!("{name}_lines"), text.lines().collect());
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_takes_the_staged_paths_that_a_shell_would() {
        assert_eq!(["/a/b/c*/d", "/*", "c?"].map(split_glob), [("/a/b/", "c*/d"), ("/", "*"), (".", "c?")]);
        assert!(glob_matches("k-[0-9]*.jar", "/k-4.jar") && glob_matches("**/b", "a/b"));
        assert!(!glob_matches("*.jar", "/lib/k.jar") && !glob_matches("*", "/.hidden"));
    }
}
