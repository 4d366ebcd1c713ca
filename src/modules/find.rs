//! `find`: lists the paths below some folders that meet every given test.

use std::collections::BTreeMap;

use super::args::wrong;
use super::inode::{self, Inode, PRINT};
use super::lines::cannot_match;
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{Kind, View, Viewed, all, file_name, join};
use crate::model::{Error, Result};
use crate::playbook::{python_regex, to_text};
use crate::ssh::quote;

pub static MODULE: Module = Module {
    spec: spec(
        "find",
        &[
            aliased(required("paths", "The folders to look in."), &["name", "path"]),
            aliased(optional("patterns", "Globs, of which a name must match one."), &["pattern"]),
            aliased(optional("excludes", "Globs, of which a name must match none."), &["exclude"]),
            optional("use_regex", "Both are regular expressions, matched from the name's start."),
            optional("file_type", "`file`, the default; `directory`, `link` or `any`."),
            optional("recurse", "Look in the folders below too."),
            optional("depth", "With `recurse`, how many levels."),
            optional("hidden", "Include names that start with a dot."),
            optional("age", "At least this old, such as `2d`; if negative, at most. Units: s, m, h, d, w."),
            optional("age_stamp", "`mtime`, the default; `atime` or `ctime`."),
            optional("size", "At least this large, such as `1m`; if negative, at most. Units: b, k, m, g, t."),
            optional("contains", "A pattern that a line of the file must start with."),
            optional("get_checksum", "Add each file's SHA-1."),
        ],
    ),
    run,
    target: None,
};

const SECONDS: [(char, f64); 5] = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0), ('w', 604_800.0)];
const BYTES: [(char, f64); 5] =
    [('b', 1.0), ('k', 1024.0), ('m', 1_048_576.0), ('g', 1_073_741_824.0), ('t', 1_099_511_627_776.0)];

struct Found {
    /// Below the folder as the task names it.
    path: String,
    resolved: String,
    inode: Inode,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let depth = if args.flag("recurse", false)? { args.number("depth")?.filter(|depth| *depth > 0) } else { Some(1) };
    let folders = args.comma_list("paths")?;
    let listings = all(folders.iter().map(|folder| below(view, folder, depth)))?;
    let mut skipped = serde_json::Map::new();
    for (folder, _) in folders.iter().zip(&listings).filter(|(_, listing)| listing.is_none()) {
        skipped.insert(folder.clone(), format!("'{folder}' is not a directory").into());
    }
    let everything: Vec<Found> = listings.into_iter().flatten().flatten().collect();
    let examined = everything.len();
    let mut selected = select(args, view, everything)?;
    if let (Some(pattern), None | Some("file")) = (args.text("contains")?, args.text("file_type")?.as_deref()) {
        let holding = all(selected.into_iter().map(|found| {
            let content = view.read(&found.resolved)?.unwrap_or_default();
            Ok(any_starts_with(String::from_utf8_lossy(&content).lines(), &pattern)?.then_some(found))
        }))?;
        selected = holding.into_iter().flatten().collect();
    }
    let mut files: Vec<_> = selected.iter().map(|found| found.inode.fields(&found.path)).collect();
    if args.flag("get_checksum", false)? {
        let regular = selected.iter().zip(&mut files).filter(|(found, _)| found.inode.kind == 'f');
        let (paths, regular): (Vec<_>, Vec<_>) = regular.map(|(found, fields)| (&*found.resolved, fields)).unzip();
        for (fields, sum) in regular.into_iter().zip(inode::checksums(view, &paths, "sha1")?) {
            fields["checksum"] = sum.into();
        }
    }
    let outcome = Outcome { found_nothing: files.is_empty(), ..Outcome::default() }
        .with("matched", files.len())
        .with("examined", examined);
    Ok(outcome.with("files", files).with("skipped_paths", skipped))
}

/// In order of their paths. `None` if `folder` is none.
fn below(view: &mut View, folder: &str, depth: Option<usize>) -> Viewed<Option<Vec<Found>>> {
    if view.kind(folder)? != Kind::Directory {
        return Ok(None);
    }
    let top = view.resolve(folder)?;
    let limit = depth.map(|depth| format!("-maxdepth {depth}")).unwrap_or_default();
    let output = view.probe(format!("find {} -mindepth 1 {limit} {PRINT}", quote(&top)))?;
    if output.status != 0 && !view.is_staged(&top) {
        view.note(format!("find could not read everything in {folder}"));
    }
    let mut inodes: BTreeMap<_, _> = view.staged_below(&top).into_iter().map(|path| (path, None)).collect();
    inodes.extend(inode::parse(&String::from_utf8_lossy(&output.stdout)).map(|(path, inode)| (path, Some(inode))));
    let found = all(inodes.into_iter().map(|(resolved, observed)| {
        let relative = resolved.strip_prefix(&top).unwrap_or_default().trim_start_matches('/');
        if depth.is_some_and(|depth| relative.split('/').count() > depth) {
            return Ok(None);
        }
        let path = join(if folder.starts_with('~') { &top } else { folder }, relative);
        Ok(Inode::staged_over(view, &resolved, observed)?.map(|inode| Found { path, resolved, inode }))
    }))?;
    Ok(Some(found.into_iter().flatten().collect()))
}

/// The tests that need no file's content.
fn select(args: &Args, view: &mut View, everything: Vec<Found>) -> Viewed<Vec<Found>> {
    let kind = args.choice("file_type", &["file", "directory", "link", "any"])?.unwrap_or("file");
    let (patterns, excludes) = (args.comma_list("patterns")?, args.comma_list("excludes")?);
    let (is_regex, hidden) = (args.flag("use_regex", false)?, args.flag("hidden", false)?);
    let (age, size) = (amount(args, "age", &SECONDS)?, amount(args, "size", &BYTES)?);
    let stamp = args.choice("age_stamp", &["mtime", "atime", "ctime"])?;
    let now = if age.is_some() { inode::now(view)? } else { 0.0 };
    let reaches =
        |bound: Option<f64>, value: f64| bound.is_none_or(|it| if it < 0.0 { value <= -it } else { value >= it });
    let mut selected = Vec::new();
    for found in everything {
        let (name, inode) = (file_name(&found.path), &found.inode);
        let time = match stamp {
            Some("atime") => inode.atime,
            Some("ctime") => inode.ctime,
            _ => inode.mtime,
        };
        if (kind == "any" || kind.starts_with(inode.kind))
            && (hidden || !name.starts_with('.'))
            && reaches(age, now - time)
            && (inode.kind != 'f' || reaches(size, inode.size as f64))
            && (patterns.is_empty() || matches_any(name, &patterns, is_regex)?)
            && !matches_any(name, &excludes, is_regex)?
        {
            selected.push(found);
        }
    }
    Ok(selected)
}

fn matches_any(name: &str, patterns: &[String], is_regex: bool) -> Result<bool> {
    for pattern in patterns {
        let is_match = match is_regex {
            true => any_starts_with([name], pattern)?,
            false => glob::Pattern::new(pattern)
                .map_err(|error| Error::input(format!("`{pattern}` is no glob: {}", error.msg)))?
                .matches(name),
        };
        if is_match {
            return Ok(true);
        }
    }
    Ok(false)
}

fn any_starts_with<'a>(texts: impl IntoIterator<Item = &'a str>, pattern: &str) -> Result<bool> {
    let regex = python_regex(pattern)?;
    for text in texts {
        let found = regex.find(text).map_err(|error| cannot_match(pattern, error))?;
        if found.is_some_and(|found| found.start() == 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn amount(args: &Args, name: &str, units: &[(char, f64)]) -> Viewed<Option<f64>> {
    let Some(value) = args.value(name)? else { return Ok(None) };
    let text = to_text(&value).trim().to_lowercase();
    let (digits, unit) =
        units.iter().find_map(|(letter, unit)| Some((text.strip_suffix(*letter)?, *unit))).unwrap_or((&text, 1.0));
    let number: i64 = digits.parse().map_err(|_| wrong(name, &value, "a whole number, with or without a unit"))?;
    Ok(Some(number as f64 * unit))
}
