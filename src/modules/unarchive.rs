//! `unarchive`: unpacks a tar or zip archive on the host, unless what it holds is there.

use super::attributes::{GROUP, MODE, OWNER, Wanted};
use super::command::{exists, with_environment};
use super::curl::{self, Curl, public_part};
use super::{Args, Command, Module, Outcome, optional, required, spec};
use crate::host::{Kind, LARGEST_FILE, View, Viewed};
use crate::model::Error;
use crate::ssh::{print_bytes, quote};

pub static MODULE: Module = Module {
    spec: spec(
        "unarchive",
        &[
            required(
                "src",
                "An archive of up to 32 MiB beside the playbook or in a `files` folder. A zip's name ends in `.zip`.",
            ),
            required("dest", "The directory to unpack it in."),
            optional("remote_src", "If true, `src` is a file on the host, or a URL."),
            optional("copy", "The opposite of `remote_src`."),
            optional("creates", "Do nothing if this path exists."),
            optional("extra_opts", "More options for `tar` or `unzip`."),
            optional("keep_newer", "Keep files that are newer than the archive's."),
            curl::VALIDATE_CERTS,
            OWNER,
            GROUP,
            MODE,
        ],
    ),
    run,
    target: None,
};

/// tar tells the compression of a file by itself, but not that of a pipe.
const COMPRESSIONS: [(&str, &str); 5] = [("gz", "-z"), ("bz2", "-j"), ("tbz", "-j"), ("xz", "-J"), ("zst", "--zstd")];
/// Options of tar that write nothing while it compares.
const HARMLESS: [&str; 7] = ["--strip", "--exclude", "--transform", "--xform", "--wildcards", "--no-same-", "--show-"];
/// Turns the names in an archive into paths below the working directory, and adds the folders at their top.
const PATHS: &str = r#"awk -F/ '$0 != "" && !/(^|\/)\.\.(\/|$)/ { sub("/+$", ""); print "./" $0; if (NF > 1 && $1 != "" && $1 != "." && !top[$1]++) print "./" $1 }'"#;
const EACH: &str = r"xargs -r -d '\n'";
const NO_LINKS: &str = r#"while IFS= read -r k_path; do [ -L "$k_path" ] || printf '%s\n' "$k_path"; done"#;

enum Source {
    /// A resolved path on the host.
    File(String),
    /// Shell text that prints the archive.
    Stream(String),
}

struct Archive {
    name: String,
    source: Source,
    options: Vec<String>,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (dest, creates) = (args.required("dest")?, args.text("creates")?);
    if let Some(path) = &creates
        && exists(view, path)?
    {
        return Ok(Outcome::default().with("skipped", true).with("msg", format!("skipped, since {path} exists")));
    }
    let (kind, wanted, archive) = (view.kind(&dest), Wanted::from(args, view), Archive::from(args, view));
    let (kind, wanted, archive) = (kind?, wanted?, archive?);
    if kind != Kind::Directory {
        let error = Error::task(format!("{dest} is {}, not a directory", kind.noun()));
        return Err(error.hint("create it first, with the file module").into());
    }
    let resolved = view.resolve(&dest)?;
    let enter = format!("cd {}", quote(&resolved));
    // tar sees the host as it is, without what earlier tasks make or remove.
    let can_compare = view.unstaged(|view| view.kind(&resolved))? == Kind::Directory && !view.removes_near(&resolved);
    let outcome = if creates.is_none() && can_compare && archive.is_unpacked(args, view, &enter, &wanted)? {
        Outcome::default()
    } else {
        super::kafka_data::spare(view, "unpacking in", &resolved, false)?;
        let script = with_environment(args, &format!("{enter} && {}", archive.unpack(args, &wanted)?))?;
        Outcome::running(Command::shown_as(format!("unpack {} in {dest}", archive.name), script))
    };
    Ok(outcome.with("dest", dest).with("src", args.required("src")?))
}

/// The file on the laptop that the task sends and unpacks, if it does.
pub fn sent_archive(args: &Args) -> Viewed<Option<String>> {
    let is_sent = args.task.module.name == MODULE.spec.name && !args.flag("remote_src", !args.flag("copy", true)?)?;
    if is_sent { args.text("src") } else { Ok(None) }
}

impl Archive {
    fn from(args: &Args, view: &mut View) -> Viewed<Self> {
        let (src, options) = (args.required("src")?, args.list("extra_opts")?);
        let source = if sent_archive(args)?.is_some() {
            let bytes = args.task.read_file("files", &src)?.bytes;
            if bytes.len() as u64 > LARGEST_FILE {
                let error = Error::input(format!("{src} is larger than 32 MiB, which is the most that kmend sends"));
                return Err(error.hint("serve it at a URL, and set `remote_src: true`").into());
            }
            Source::Stream(print_bytes(&bytes))
        } else if src.contains("://") {
            return Ok(Self { name: public_part(&src), source: Source::Stream(Curl::download(args, &src)?), options });
        } else if view.kind(&src)? == Kind::File {
            Source::File(view.resolve(&src)?)
        } else {
            return Err(Error::task(format!("there is no file {src} to unpack")).into());
        };
        Ok(Self { name: src, source, options })
    }

    fn is_zip(&self) -> bool {
        self.name.to_lowercase().ends_with(".zip")
    }

    fn quoted_options(&self) -> String {
        self.options.iter().map(|option| format!(" {}", quote(option))).collect()
    }

    fn is_unpacked(&self, args: &Args, view: &mut View, enter: &str, wanted: &Wanted) -> Viewed<bool> {
        let is_harmless =
            |option: &String| !option.starts_with('-') || HARMLESS.iter().any(|it| option.starts_with(it));
        if self.is_zip() || args.flag("keep_newer", false)? || !self.options.iter().all(is_harmless) {
            let cause =
                "a zip, `keep_newer` or these `extra_opts` keep kmend from telling whether the archive is unpacked";
            return Err(Error::input(cause).hint("add `creates`").into());
        }
        let tar = match &self.source {
            Source::File(path) if view.is_staged(path) => return Ok(false),
            Source::File(path) => format!("LC_ALL=C tar -f {}", quote(path)),
            Source::Stream(print) => {
                let compression = COMPRESSIONS.iter().find(|(ending, _)| self.name.to_lowercase().ends_with(ending));
                format!("{print} | LC_ALL=C tar -f - {}", compression.map_or("", |(_, option)| option))
            }
        } + &self.quoted_options();
        let mut ask = |script: String| view.trial(with_environment(args, &format!("{enter} && {script}"))?);
        let differences = ask(format!("id -u && {tar} --diff"));
        let attributes = wanted
            .is_any()
            .then(|| ask(format!("{} | {NO_LINKS} | {EACH} stat -c '%a %u %g %F' | LC_ALL=C sort -u", members(&tar))));
        let (differences, attributes) = (differences?, attributes.transpose()?);

        let said = String::from_utf8_lossy(&differences.stdout);
        let mut lines = said.lines();
        // Only root gets the archive's owners and exact modes.
        let is_exact = lines.next() == Some("0") && !self.options.iter().any(|it| it.starts_with("--no-same-"));
        let overridden =
            [("Uid", wanted.owner.is_some()), ("Gid", wanted.group.is_some()), ("Mode", wanted.mode.is_some())];
        let is_expected = |line: &str| {
            overridden
                .iter()
                .any(|(what, is_given)| (*is_given || !is_exact) && line.ends_with(&format!(": {what} differs")))
        };
        // tar also misses the folder whose whole name `--strip-components` has taken.
        let is_missing = |line: &str| line.contains("Cannot ") && !line.starts_with("tar: : ");
        let complaints = String::from_utf8_lossy(&differences.stderr);
        let is_complete = !complaints.lines().any(is_missing);
        // Taking that for "not unpacked" would report a change, and notify a restart, on every run.
        if differences.status > 1 && is_complete {
            let cause = format!("tar cannot compare {}: {}", self.name, complaints.lines().next().unwrap_or_default());
            return Err(Error::task(cause).hint("add `creates`").into());
        }
        let has_attributes =
            attributes.is_none_or(|it| !String::from_utf8_lossy(&it.stdout).lines().any(|it| wanted.would_change(it)));
        Ok(is_complete && lines.all(is_expected) && has_attributes)
    }

    fn unpack(&self, args: &Args, wanted: &Wanted) -> Viewed<String> {
        let mut steps = vec![match &self.source {
            Source::File(path) => format!("k_archive={}", quote(path)),
            Source::Stream(print) => {
                format!(r#"k_archive=$(mktemp) && trap 'rm -f "$k_archive"' EXIT && {print} >"$k_archive""#)
            }
        }];
        let (options, keeps_newer) = (self.quoted_options(), args.flag("keep_newer", false)?);
        let members = if self.is_zip() {
            steps.push(format!("unzip -q -o{}{options} \"$k_archive\"", if keeps_newer { " -u" } else { "" }));
            let flatten = if self.options.iter().any(|it| it == "-j") { " | sed 's|.*/||'" } else { "" };
            format!("unzip -Z1 \"$k_archive\"{flatten} | {PATHS}")
        } else {
            let tar = format!("tar -f \"$k_archive\"{options}");
            steps.push(format!("{tar} --extract{}", if keeps_newer { " --keep-newer-files" } else { "" }));
            members(&tar)
        };
        steps.extend(wanted.chown("").map(|command| format!("{members} | {EACH} {command}")));
        steps.extend(wanted.chmod("").map(|command| format!("{members} | {NO_LINKS} | {EACH} {command}")));
        Ok(steps.join(" && "))
    }
}

fn members(tar: &str) -> String {
    format!("{tar} --list --show-transformed-names --quoting-style=literal | {PATHS}")
}
