//! `include_vars`: reads variables from a file or folder on the laptop, for the rest of the run.

use super::{Args, Module, Outcome, optional, spec};
use crate::host::{Halt, View, Viewed};
use crate::model::{Error, Gap};
use crate::playbook::{ModuleSpec, Param, Vars, VarsFile, python_regex, too_slow};

const PARAMS: &[Param] = &[
    optional(
        "file",
        "A YAML or JSON file, looked for under `vars` first; usually written straight after the module's name.",
    ),
    optional("dir", "A folder whose files are read in the order of their names."),
    optional("name", "Put the variables in one map of this name."),
    optional("hash_behaviour", "`merge` lays each map over the one that has its name now; `replace` is the default."),
    optional("depth", "With `dir`: how many levels to read. 0, the default, is all."),
    optional("files_matching", "With `dir`: a regular expression that a file's name must match."),
    optional("ignore_files", "With `dir`: regular expressions for the ends of names to pass over."),
    optional("extensions", "With `dir`: by default `json`, `yaml` and `yml`."),
    optional("ignore_unknown_extensions", "With `dir`: pass over other files, rather than fail."),
];

pub static MODULE: Module =
    Module { spec: ModuleSpec { free_form: Some("file"), ..spec("include_vars", PARAMS) }, run, target: None };

fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    include(args).map_err(|halt| match halt {
        // Which variables would be unknown is itself unknown.
        Halt::Unknown => {
            let error = Error::input("what `include_vars` reads cannot depend on a result that only an apply has");
            error.lacking(Gap::Feature).into()
        }
        halt => halt,
    })
}

fn include(args: &Args) -> Viewed<Outcome> {
    let paths = match (args.text("file")?, args.text("dir")?) {
        (Some(file), None) => vec![file.trim_end_matches('\n').to_owned()],
        (None, Some(folder)) => chosen_in(args, &folder)?,
        _ => return Err(Error::input("include_vars needs either `file` or `dir`").into()),
    };
    let files = paths.iter().map(|path| args.task.read_vars(path)).collect::<Result<Vec<_>, _>>()?;
    let names: Vec<String> = files.iter().map(|file| file.name.clone()).collect();
    let mut vars: Vars = files.into_iter().flat_map(|file| file.vars).collect();
    if let Some(name) = args.text("name")? {
        vars = [(name, VarsFile::nest(vars, &args.task.location))].into();
    }
    if args.choice("hash_behaviour", &["replace", "merge"])? == Some("merge") {
        args.scope.merge_into(&mut vars)?;
    }
    Ok(Outcome::setting(args, vars.into_iter().collect()).with("ansible_included_var_files", names))
}

fn chosen_in(args: &Args, folder: &str) -> Viewed<Vec<String>> {
    let depth = args.number("depth")?.filter(|depth| *depth > 0).unwrap_or(usize::MAX);
    let wanted = python_regex(&args.text("files_matching")?.unwrap_or_default())?;
    let ignored = args.list("ignore_files")?;
    let ignored = ignored.iter().flat_map(|it| it.split_whitespace()).map(|end| python_regex(&format!("{end}$")));
    let ignored = ignored.collect::<Result<Vec<_>, _>>()?;
    let endings = Some(args.list("extensions")?).filter(|list| !list.is_empty());
    let endings = endings.unwrap_or_else(|| ["json", "yaml", "yml"].map(String::from).into());

    let mut paths = Vec::new();
    for (name, level, path) in args.task.list_vars(folder)?.files {
        let is_ignored = ignored.iter().try_fold(false, |any, it| Ok(any || it.is_match(&name)?)).map_err(too_slow)?;
        if level > depth || is_ignored || !wanted.is_match(&name).map_err(too_slow)? {
            continue;
        }
        if endings.iter().any(|known| known == name.rsplit_once('.').map_or("", |(_, ending)| ending)) {
            paths.push(path);
        } else if !args.flag("ignore_unknown_extensions", false)? {
            let error = Error::input(format!("{path} does not have a valid extension: {}", endings.join(", ")));
            return Err(error.hint("set `ignore_unknown_extensions`").into());
        }
    }
    Ok(paths)
}
