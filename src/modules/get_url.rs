//! `get_url`: downloads a file on the host, unless it is there.

use super::attributes::{GROUP, MODE, OWNER, Wanted};
use super::command::with_environment;
use super::curl::{self, Curl, public_part};
use super::inode::{ALGORITHMS, checksum};
use super::{Args, Command, Module, Outcome, optional, required, spec};
use crate::host::{Kind, View, Viewed, file_name, join, parent};
use crate::model::Error;
use crate::ssh::quote;

pub static MODULE: Module = Module {
    spec: spec(
        "get_url",
        &[
            required("url", "What to download."),
            required("dest", "The file to write, or a directory to write it in."),
            optional("checksum", "`ALGORITHM:DIGEST` or `ALGORITHM:URL`. A file that does not match is replaced."),
            optional("force", "With no `checksum`, compare an existing file with the download."),
            curl::TIMEOUT,
            curl::VALIDATE_CERTS,
            curl::HEADERS,
            curl::USERNAME,
            curl::PASSWORD,
            curl::FORCE_BASIC_AUTH,
            curl::CLIENT_CERT,
            curl::CLIENT_KEY,
            curl::USE_PROXY,
            OWNER,
            GROUP,
            MODE,
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (url, mut dest) = (args.required("url")?, args.required("dest")?);
    let (shown, download) = (public_part(&url), Curl::download(args, &url)?);
    let (kind, wanted) = (view.kind(&dest), Wanted::from(args, view));
    let kind = kind?;
    if dest.ends_with('/') && kind != Kind::Directory {
        return Err(Error::task(format!("{dest} is no directory"))
            .hint("create it first, with the file module")
            .into());
    }
    if kind == Kind::Directory {
        dest = join(&dest, Some(file_name(&shown)).filter(|name| !name.is_empty()).unwrap_or("index.html"));
    }
    let (resolved, wanted) = (view.resolve(&dest)?, wanted?);
    let expected = expected_sum(args, view, file_name(&shown))?;
    let kind = view.kind(&resolved)?;
    let is_current = match (&kind, &expected) {
        (Kind::Absent, _) => false,
        (Kind::File, Some((algorithm, sum))) => checksum(view, &resolved, algorithm)?.as_ref() == Some(sum),
        (Kind::File, None) if args.flag("force", false)? => {
            let served = view.trial(with_environment(args, &format!("{{ {download} || echo failed; }} | sha256sum"))?);
            let (has, served) = (checksum(view, &resolved, "sha256")?, served?);
            has.is_some_and(|sum| served.stdout.starts_with(sum.as_bytes()))
        }
        (Kind::File, None) => true,
        _ => return Err(Error::task(format!("{dest} is {}, not a file", kind.noun())).into()),
    };
    if is_current {
        wanted.apply(view, &resolved)?;
        return Ok(Outcome::default().with("dest", dest).with("url", url).with("msg", "file already exists"));
    }
    if view.kind(parent(&resolved))? != Kind::Directory {
        let error = Error::task(format!("cannot create {dest}: there is no directory {}", parent(&resolved)));
        return Err(error.hint("create it first, with the file module").into());
    }

    // Beside the target, so that it appears whole or not at all.
    let at = quote(&resolved);
    let mut steps = vec![
        format!("k_new=$(mktemp {})", quote(&join(parent(&resolved), ".kmend.XXXXXXXX"))),
        r#"trap 'rm -f "$k_new"' EXIT"#.to_owned(),
        format!("{download} >\"$k_new\""),
    ];
    steps.extend(expected.map(|(algorithm, sum)| {
        let complaint = format!("echo \"the download's checksum is ${{k_sum%% *}}, not {sum}\" >&2");
        format!("k_sum=$({algorithm}sum <\"$k_new\") && {{ [ \"$k_sum\" = '{sum}  -' ] || ! {complaint}; }}")
    }));
    steps.push(match kind {
        Kind::File => format!("cp --attributes-only --preserve=mode,ownership -- {at} \"$k_new\""),
        _ => "chmod =rw \"$k_new\"".to_owned(),
    });
    steps.extend(wanted.chown("").chain(wanted.chmod("")).map(|command| format!("{command} \"$k_new\"")));
    steps.push(format!("mv -f -- \"$k_new\" {at}"));
    super::kafka_data::spare(view, "downloading to", &resolved, false)?;
    let command =
        Command::shown_as(format!("download {shown} to {dest}"), with_environment(args, &steps.join(" && "))?);
    Ok(Outcome::running(command).with("dest", dest).with("url", url))
}

/// The algorithm, and the digest in lower-case hex.
fn expected_sum(args: &Args, view: &mut View, name: &str) -> Viewed<Option<(&'static str, String)>> {
    let Some(given) = args.text("checksum")?.filter(|given| !given.is_empty()) else { return Ok(None) };
    let malformed =
        || Error::input(format!("`checksum` must be one of {}, a colon, and a digest or a URL", ALGORITHMS.join(", ")));
    let (algorithm, sum) = given.split_once(':').ok_or_else(malformed)?;
    let algorithm = ALGORITHMS.into_iter().find(|it| it.eq_ignore_ascii_case(algorithm)).ok_or_else(malformed)?;
    if !sum.contains("://") {
        return Ok(Some((algorithm, digest(sum).ok_or_else(malformed)?)));
    }
    let list = view.trial(with_environment(args, &Curl::download(args, sum)?)?)?;
    let found = listed(&String::from_utf8_lossy(&list.stdout), name).ok_or_else(|| {
        let said = String::from_utf8_lossy(&list.stderr);
        Error::task(format!("{} gives no checksum for {name}. {said}", public_part(sum)).trim_end())
    })?;
    Ok(Some((algorithm, found)))
}

fn digest(text: &str) -> Option<String> {
    let digits = text.split_whitespace().collect::<String>().to_lowercase();
    (!digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit())).then_some(digits)
}

/// From a lone digest, the output of `sha256sum`, or that of `gpg --print-md`, which Apache publishes for Kafka.
fn listed(list: &str, name: &str) -> Option<String> {
    let in_line = |line: &str| {
        let (sum, path) = line.trim().split_once(char::is_whitespace)?;
        digest(sum).filter(|_| file_name(path.trim_start_matches([' ', '*'])) == name)
    };
    list.lines().find_map(in_line).or_else(|| digest(list.strip_prefix(&format!("{name}:")).unwrap_or(list)))
}

#[cfg(test)]
mod tests {
    use super::listed;

    #[test]
    fn published_checksums_are_read_in_their_usual_forms() {
        for list in ["AB12\n", "ff  other.tgz\r\nab12 *./k.tgz\r\n", "k.tgz: AB\n       12\n"] {
            assert_eq!(listed(list, "k.tgz").as_deref(), Some("ab12"), "{list}");
        }
        for list in ["", "ab12  other.tgz\n", "<html>"] {
            assert_eq!(listed(list, "k.tgz"), None, "{list}");
        }
    }
}
