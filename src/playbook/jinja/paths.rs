//! Filters and tests on paths. Those that look at a disk look at the laptop's.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use minijinja::{State, Value};
use regex::{Captures, Regex};

use super::arguments::{Filter, bind, list, only, text_or};
use super::missing::text;
use super::strings::convert;
use super::{Result, invalid};
use crate::playbook::vault;

pub const FILTERS: &[(&str, Filter)] = &[
    ("basename", |_, value, arguments| convert(value, arguments, |path| split_path(path, &['/']).1.to_owned())),
    ("dirname", |_, value, arguments| convert(value, arguments, |path| split_path(path, &['/']).0.to_owned())),
    ("splitext", splitext),
    ("path_join", path_join),
    ("normpath", |_, value, arguments| convert(value, arguments, |path| joined(&steps(path.as_ref())))),
    ("relpath", relpath),
    ("commonpath", commonpath),
    ("realpath", |_, value, arguments| bind(arguments, []).and(realpath(&text(value)?))),
    ("expanduser", |_, value, arguments| convert(value, arguments, expanduser)),
    ("expandvars", |_, value, arguments| convert(value, arguments, expandvars)),
    ("fileglob", fileglob),
    ("win_basename", |_, value, arguments| convert(value, arguments, |it| split_path(drive(it).1, WINDOWS).1.into())),
    ("win_dirname", |_, value, arguments| {
        convert(value, arguments, |path| [drive(path).0, split_path(drive(path).1, WINDOWS).0].concat())
    }),
    ("win_splitdrive", |_, value, arguments| {
        bind(arguments, [])?;
        Ok(Value::from_iter(<[&str; 2]>::from(drive(&text(value)?))))
    }),
];

pub const TESTS: &[(&str, Filter)] = &[
    ("exists", |_, value, _| holds(value, Path::exists)),
    ("file", |_, value, _| holds(value, Path::is_file)),
    ("is_file", |_, value, _| holds(value, Path::is_file)),
    ("directory", |_, value, _| holds(value, Path::is_dir)),
    ("is_dir", |_, value, _| holds(value, Path::is_dir)),
    ("link", |_, value, _| holds(value, Path::is_symlink)),
    ("is_link", |_, value, _| holds(value, Path::is_symlink)),
    ("link_exists", |_, value, _| holds(value, |path| path.symlink_metadata().is_ok())),
    ("abs", |_, value, _| holds(value, Path::is_absolute)),
    ("is_abs", |_, value, _| holds(value, Path::is_absolute)),
    ("mount", |_, value, _| holds(value, is_mount)),
    ("is_mount", |_, value, _| holds(value, is_mount)),
    ("same_file", same_file),
    ("is_same_file", same_file),
    ("vaulted_file", vaulted_file),
];

const WINDOWS: &[char] = &['/', '\\'];

fn holds(path: &Value, test: fn(&Path) -> bool) -> Result {
    Ok(test(Path::new(&text(path)?)).into())
}

fn cannot_read(error: std::io::Error) -> minijinja::Error {
    invalid(format!("cannot read the path: {error}"))
}

fn is_mount(path: &Path) -> bool {
    let (Ok(own), Ok(parent)) = (path.symlink_metadata(), path.join("..").metadata()) else { return false };
    !own.is_symlink() && (own.dev() != parent.dev() || own.ino() == parent.ino())
}

fn same_file(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let identity = |path| std::fs::metadata(text(path)?).map(|it| (it.dev(), it.ino())).map_err(cannot_read);
    Ok((identity(value)? == identity(&only(arguments, "f2")?)?).into())
}

fn vaulted_file(_: &mut State, value: &Value, _: &[Value]) -> Result {
    use std::io::Read;
    let mut start = Vec::new();
    std::fs::File::open(text(value)?).and_then(|file| file.take(64).read_to_end(&mut start)).map_err(cannot_read)?;
    Ok(vault::is_vault(&start).into())
}

fn split_path<'a>(path: &'a str, separators: &[char]) -> (&'a str, &'a str) {
    let (folder, name) = path.split_at(path.rfind(separators).map_or(0, |slash| slash + 1));
    (Some(folder.trim_end_matches(separators)).filter(|trimmed| !trimmed.is_empty()).unwrap_or(folder), name)
}

/// Takes off `C:` or `\\server\share`.
fn drive(path: &str) -> (&str, &str) {
    static DRIVE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([\\/]{2}[^\\/]*([\\/][^\\/]*)?|.:)").expect("a fixed pattern"));
    path.split_at(DRIVE.find(path).map_or(0, |drive| drive.end()))
}

fn splitext(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let path = text(value)?;
    let name = split_path(&path, &['/']).1.trim_start_matches('.');
    let (stem, ending) = path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot));
    Ok(Value::from_iter([stem, ending]))
}

fn path_join(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    if value.as_str().is_some() {
        return Ok(value.clone());
    }
    Ok(list(value)?.iter().map(text).collect::<Result<PathBuf>>()?.to_string_lossy().into())
}

/// With `.` and `..` worked out, without a look at any disk.
fn steps(path: &Path) -> Vec<Component<'_>> {
    let mut steps = Vec::new();
    for step in path.components() {
        match (step, steps.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = steps.pop(),
            _ => steps.push(step),
        }
    }
    steps
}

fn joined(steps: &[Component]) -> String {
    if steps.is_empty() { ".".to_owned() } else { PathBuf::from_iter(steps).display().to_string() }
}

fn absolute(path: &str) -> Result<PathBuf> {
    std::path::absolute(Path::new(".").join(path)).map_err(cannot_read)
}

fn shared_steps(a: &[Component], b: &[Component]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn relpath(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [start] = bind(arguments, ["start"])?;
    let (path, start) = (absolute(&text(value)?)?, absolute(&text_or(start, ".")?)?);
    let (path, start) = (steps(&path), steps(&start));
    let shared = shared_steps(&path, &start);
    Ok(joined(&[&vec![Component::ParentDir; start.len() - shared], &path[shared..]].concat()).into())
}

fn commonpath(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let paths = list(value)?.iter().map(|path| text(path).map(PathBuf::from)).collect::<Result<Vec<_>>>()?;
    if paths.is_empty() || paths.iter().any(|path| path.is_absolute() != paths[0].is_absolute()) {
        return Err(invalid("it needs paths that are all absolute, or all relative"));
    }
    let all: Vec<Vec<_>> =
        paths.iter().map(|it| it.components().filter(|it| *it != Component::CurDir).collect()).collect();
    let shared = all.iter().map(|path| shared_steps(path, &all[0])).min().unwrap_or(0);
    Ok(PathBuf::from_iter(&all[0][..shared]).display().to_string().into())
}

/// Follows links as far as the path exists.
fn realpath(path: &str) -> Result {
    let path = absolute(path)?;
    let resolved = path.ancestors().find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    Ok(joined(&steps(resolved.as_ref().unwrap_or(&path))).into())
}

fn expanduser(path: &str) -> String {
    let (user, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let home = user.strip_prefix('~').and_then(|name| match name {
        "" => std::env::home_dir().map(|home| home.display().to_string()),
        name => Some(nix::unistd::User::from_name(name).ok()??.dir.display().to_string()),
    });
    home.map_or(
        path.to_owned(),
        |home| if rest.is_empty() { home } else { [home.trim_end_matches('/'), rest].concat() },
    )
}

fn expandvars(path: &str) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(\w+|\{[^}=\x00]+\})").expect("a fixed pattern"));
    let value = |found: &Captures| std::env::var(found[1].trim_matches(['{', '}'])).unwrap_or(found[0].to_owned());
    NAME.replace_all(path, value).into_owned()
}

fn fileglob(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    // To Python, two stars mean no more than one.
    let found = glob::glob_with(&text(value)?.replace("**", "*"), options).map_err(|error| invalid(error.msg))?;
    Ok(found.flatten().filter(|path| path.is_file()).map(|path| path.display().to_string()).collect())
}
