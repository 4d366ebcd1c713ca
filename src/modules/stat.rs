//! `stat`: what stands at a path.

use serde_json::json;

use super::inode::{ALGORITHMS, Inode, checksum, digest};
use super::{Args, Module, Outcome, aliased, optional, required, spec};
use crate::host::{Entry, Kind, View, Viewed, attempt};

pub static MODULE: Module = Module {
    spec: spec(
        "stat",
        &[
            aliased(required("path", "The path to look at."), &["dest", "name"]),
            optional("follow", "Look at what a link leads to."),
            optional("get_checksum", "True by default."),
            aliased(
                optional("checksum_algorithm", "`sha1` by default; or `md5`, `sha224`, `sha256`, `sha384`, `sha512`."),
                &["checksum", "checksum_algo"],
            ),
            aliased(
                optional("get_mime", "Accepted. The result never has `mimetype`."),
                &["mime", "mime_type", "mime-type"],
            ),
            aliased(
                optional("get_attributes", "Accepted. The result never has `attributes`."),
                &["attr", "attributes"],
            ),
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let path = args.required("path")?;
    let ids = view.probe_text("id -u; id -G");
    let resolved = if args.flag("follow", false)? { view.resolve(&path)? } else { view.resolve_folder(&path)? };
    let Entry { kind, content, .. } = view.entry(&resolved)?;
    let inode = if kind == Kind::Absent { Ok(None) } else { Inode::at(view, &resolved) };
    let algorithm = args.choice("checksum_algorithm", &ALGORITHMS)?.unwrap_or("sha1");
    let is_summed = kind == Kind::File && args.flag("get_checksum", true)?;
    let sum = match content {
        _ if !is_summed => None,
        // Between the tries of `until` the file may move on from what was read.
        Some(content) if args.task.until.is_empty() => Some(digest(algorithm, &content)),
        _ => checksum(view, &resolved, algorithm)?,
    };
    let Some(inode) = inode? else {
        return Ok(Outcome { found_nothing: true, ..Outcome::default() }.with("stat", json!({ "exists": false })));
    };

    let mut fields = inode.fields(&path);
    fields["exists"] = true.into();
    if let Some(sum) = sum {
        fields["checksum"] = sum.into();
    }
    let mut reached = Some(inode);
    if let Kind::Link(to) = kind {
        // A loop of links leads nowhere.
        let source = attempt(view.resolve(&path))?.ok();
        reached = source.as_ref().map(|source| Inode::at(view, source)).transpose()?.flatten();
        (fields["lnk_target"], fields["lnk_source"]) = (to.into(), source.unwrap_or(resolved).into());
    }
    let ids: Vec<u32> = ids?.split_whitespace().filter_map(|id| id.parse().ok()).collect();
    let rights = reached.map_or(0, |inode| rights(&inode, &ids));
    for (name, bit) in [("readable", 4), ("writeable", 2), ("executable", 1)] {
        fields[name] = (rights & bit != 0).into();
    }
    Ok(Outcome::default().with("stat", fields))
}

/// The bits of the mode that count for a user, whose id is followed by those of its groups.
fn rights(inode: &Inode, ids: &[u32]) -> u32 {
    match ids {
        [0, ..] => 6 | u32::from(inode.kind == 'd' || inode.mode & 0o111 != 0),
        [user, ..] if *user == inode.uid => inode.mode >> 6,
        [_, groups @ ..] if groups.contains(&inode.gid) => inode.mode >> 3,
        _ => inode.mode,
    }
}
