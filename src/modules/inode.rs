//! What `stat` and `find` tell of a path: the host's answer, with the staged edits laid over it.

use serde_json::{Value, json};
use sha1::{Digest, Sha1};
use sha2::{Sha224, Sha256, Sha384, Sha512};

use crate::host::{Kind, View, Viewed, all};
use crate::model::Error;
use crate::ssh::quote;

pub const ALGORITHMS: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
/// The end of a `find` command whose output `parse` reads.
pub const PRINT: &str = r"-printf '%y/%m/%U/%G/%u/%g/%s/%A@/%T@/%C@/%i/%n/%D/%p\0'";
/// Keeps a command's arguments far below the kernel's limit.
const FILES_AT_ONCE: usize = 100;

#[derive(Clone, Default)]
pub struct Inode {
    /// The letter that `find -type` takes.
    pub kind: char,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    owner: String,
    group: String,
    pub size: u64,
    pub atime: f64,
    pub mtime: f64,
    pub ctime: f64,
    number: u64,
    links: u64,
    device: u64,
}

/// Each path with its inode.
pub fn parse(listing: &str) -> impl Iterator<Item = (String, Inode)> {
    listing.split_terminator('\0').filter_map(|record| {
        let mut fields = record.splitn(14, '/');
        let inode = Inode {
            kind: fields.next()?.parse().ok()?,
            mode: u32::from_str_radix(fields.next()?, 8).ok()?,
            uid: fields.next()?.parse().ok()?,
            gid: fields.next()?.parse().ok()?,
            owner: fields.next()?.to_owned(),
            group: fields.next()?.to_owned(),
            size: fields.next()?.parse().ok()?,
            atime: fields.next()?.parse().ok()?,
            mtime: fields.next()?.parse().ok()?,
            ctime: fields.next()?.parse().ok()?,
            number: fields.next()?.parse().ok()?,
            links: fields.next()?.parse().ok()?,
            device: fields.next()?.parse().ok()?,
        };
        Some((fields.next()?.to_owned(), inode))
    })
}

/// The host's time, in seconds since 1970.
pub fn now(view: &mut View) -> Viewed<f64> {
    Ok(view.probe_text("date +%s.%N")?.trim().parse().map_err(|_| Error::task("cannot read the host's clock"))?)
}

/// In hex, by one of `ALGORITHMS`.
pub fn digest(algorithm: &str, content: &[u8]) -> String {
    match algorithm {
        "md5" => hex::encode(*md5::compute(content)),
        "sha1" => hex::encode(Sha1::digest(content)),
        "sha224" => hex::encode(Sha224::digest(content)),
        "sha256" => hex::encode(Sha256::digest(content)),
        "sha384" => hex::encode(Sha384::digest(content)),
        _ => hex::encode(Sha512::digest(content)),
    }
}

/// A file's digest, or `None` if it may not be read.
pub fn checksum(view: &mut View, resolved: &str, algorithm: &str) -> Viewed<Option<String>> {
    match if view.is_staged(resolved) { view.entry(resolved)?.content } else { None } {
        Some(content) => Ok(Some(digest(algorithm, &content))),
        None => Ok(view.probe_text(format!("{algorithm}sum <{}", quote(resolved)))?.lines().next().map(sum_in)),
    }
}

/// Like `checksum` for each file, with far fewer processes on the host.
pub fn checksums(view: &mut View, resolved: &[&str], algorithm: &str) -> Viewed<Vec<Option<String>>> {
    let of_batch = |paths: &[&str]| {
        if !paths.iter().any(|path| view.is_staged(path)) {
            let quoted: Vec<String> = paths.iter().map(|path| quote(path)).collect();
            let said = view.probe_text(format!("{algorithm}sum -- {}", quoted.join(" ")))?;
            // A file that cannot be read has no line.
            if said.lines().count() == paths.len() {
                return Ok(said.lines().map(|line| Some(sum_in(line))).collect());
            }
        }
        all(paths.iter().map(|path| checksum(view, path, algorithm)))
    };
    Ok(all(resolved.chunks(FILES_AT_ONCE).map(of_batch))?.concat())
}

/// `sha1sum` starts a line with a backslash if it has escaped the name.
fn sum_in(line: &str) -> String {
    line.trim_start_matches('\\').chars().take_while(char::is_ascii_hexdigit).collect()
}

impl Inode {
    pub fn at(view: &mut View, resolved: &str) -> Viewed<Option<Self>> {
        let listing = view.probe_text(format!("find {} -maxdepth 0 {PRINT}", quote(resolved)))?;
        Self::staged_over(view, resolved, parse(&listing).next().map(|(_, inode)| inode))
    }

    pub fn staged_over(view: &mut View, resolved: &str, observed: Option<Self>) -> Viewed<Option<Self>> {
        if !view.is_staged(resolved) {
            return Ok(observed);
        }
        let entry = view.entry(resolved)?;
        let (kind, size) = match &entry.kind {
            Kind::Absent => return Ok(None),
            Kind::File => ('f', entry.content.as_ref().map(|content| content.len())),
            Kind::Directory => ('d', None),
            Kind::Link(to) => ('l', Some(to.len())),
            Kind::Special => (observed.as_ref().map_or('p', |inode| inode.kind), None),
        };
        let mut inode = match observed.filter(|inode| inode.kind == kind) {
            Some(inode) if view.unstaged(|view| view.entry(resolved))?.content == entry.content => inode,
            Some(inode) => Self { mtime: now(view)?, ctime: now(view)?, ..inode },
            None => Self::new(view, kind)?,
        };
        inode.size = size.map_or(inode.size, |size| size as u64);
        inode.mode = entry.attributes.mode.unwrap_or(inode.mode);
        if let Some(owner) = entry.attributes.owner.filter(|owner| owner.id != inode.uid) {
            (inode.uid, inode.owner) = (owner.id, owner.name);
        }
        if let Some(group) = entry.attributes.group.filter(|group| group.id != inode.gid) {
            (inode.gid, inode.group) = (group.id, group.name);
        }
        Ok(Some(inode))
    }

    /// As the host would make it.
    fn new(view: &mut View, kind: char) -> Viewed<Self> {
        let (time, maker) = (now(view), view.probe_text("umask; id -u; id -g; id -un; id -gn"));
        let (time, maker) = (time?, maker?);
        let field = |index| maker.lines().nth(index).unwrap_or_default();
        let umask = u32::from_str_radix(field(0), 8).unwrap_or(0o022);
        Ok(Self {
            kind,
            mode: match kind {
                'l' => 0o777,
                'd' => 0o777 & !umask,
                _ => 0o666 & !umask,
            },
            uid: field(1).parse().unwrap_or_default(),
            gid: field(2).parse().unwrap_or_default(),
            owner: field(3).to_owned(),
            group: field(4).to_owned(),
            atime: time,
            mtime: time,
            ctime: time,
            links: 1,
            ..Self::default()
        })
    }

    pub fn fields(&self, path: &str) -> Value {
        let mut fields = json!({
            "path": path, "mode": format!("{:04o}", self.mode), "uid": self.uid, "gid": self.gid,
            "pw_name": self.owner, "gr_name": self.group, "size": self.size, "atime": self.atime, "mtime": self.mtime,
            "ctime": self.ctime, "inode": self.number, "nlink": self.links, "dev": self.device,
        });
        for (name, kind) in
            ["isreg", "isdir", "islnk", "ischr", "isblk", "isfifo", "issock"].iter().zip("fdlcbps".chars())
        {
            fields[name] = (self.kind == kind).into();
        }
        let bits = ["xoth", "woth", "roth", "xgrp", "wgrp", "rgrp", "xusr", "wusr", "rusr"].into_iter().zip(0..);
        for (name, bit) in bits.chain([("isgid", 10), ("isuid", 11)]) {
            fields[name] = (self.mode >> bit & 1 == 1).into();
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_the_one_that_a_host_would_print() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a\\b\nc");
        std::fs::write(&path, "text").unwrap();
        for algorithm in ALGORITHMS {
            let said = std::process::Command::new(format!("{algorithm}sum")).arg(&path).output().unwrap().stdout;
            let sums = Vec::from_iter(str::from_utf8(&said).unwrap().lines().map(sum_in));
            assert_eq!(sums, [digest(algorithm, b"text")]);
        }
    }
}
