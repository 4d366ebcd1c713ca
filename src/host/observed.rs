//! What has been read from a host, and the reads that add to it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::entry::{Attributes, Kind, Principal};
use super::record::records;
use crate::ssh::{Output, quote};

/// Files up to this size come along with their attributes, which saves a round trip.
pub const SMALL_FILE: u64 = 256 << 10;
/// The largest file that kmend compares or edits.
pub const LARGEST_FILE: u64 = 32 << 20;

/// A question to a host. None of them changes anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    Path {
        path: String,
        content_limit: u64,
    },
    /// The names in a folder that end in `suffix`, and those files.
    Folder {
        path: String,
        suffix: &'static str,
    },
    /// The first line of a file in `/proc/sys`, then a second line if it can be written.
    Kernel(String),
    /// A read-only shell script.
    Probe(String),
    /// Likewise, but slow, and with an answer that time alone does not change.
    Trial(String),
}

/// Keeps a command's arguments far below the kernel's limit.
const KERNEL_VALUES_AT_ONCE: usize = 64;

impl Read {
    /// The scripts that answer `reads`: one for all paths, one for all kernel values, then one for each probe.
    /// Reads that share a script share its processes, which are most of what a read costs a host.
    pub fn scripts<'a>(reads: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let (mut paths, mut values, mut probes) = (String::new(), Vec::new(), Vec::new());
        for read in reads {
            match read {
                Self::Path { path, content_limit } => paths += &format!("k_path {} {content_limit}\n", quote(path)),
                Self::Folder { path, suffix } => paths += &format!("k_folder {} {}\n", quote(path), quote(suffix)),
                Self::Kernel(path) => values.push(quote(path)),
                Self::Probe(script) | Self::Trial(script) => probes.push(script.clone()),
            }
        }
        let kernel = values.chunks(KERNEL_VALUES_AT_ONCE).map(|paths| format!("k_kernel {}\n", paths.join(" ")));
        [paths + "k_flush", kernel.collect()].into_iter().chain(probes).collect()
    }
}

/// Paths are resolved ones: no link stands in their folders.
#[derive(Debug, Default)]
pub struct Observed {
    pub(super) kinds: HashMap<String, Kind>,
    pub(super) attributes: HashMap<String, Attributes>,
    pub(super) contents: HashMap<String, Arc<[u8]>>,
    pub(super) listings: HashMap<(String, String), Vec<String>>,
    pub(super) probes: HashMap<Read, Arc<Output>>,
    /// Asking again would tell nothing new, so what these left open cannot be read.
    pub(super) answered: HashSet<Read>,
}

impl Observed {
    /// Takes what [`Read::scripts`] printed for the same reads, in the same order.
    pub fn learn(&mut self, reads: impl IntoIterator<Item = Read>, outputs: Vec<Output>) {
        let mut outputs = outputs.into_iter();
        let (Some(paths), Some(kernel)) = (outputs.next(), outputs.next()) else { return };
        self.learn_paths(&paths.stdout);
        let kernel = KernelValues::parse(&kernel.stdout);
        for read in reads {
            let output = match &read {
                Read::Path { .. } | Read::Folder { .. } => {
                    self.answered.insert(read);
                    continue;
                }
                Read::Kernel(path) => Some(kernel.answer(path)),
                Read::Probe(_) | Read::Trial(_) => outputs.next(),
            };
            if let Some(output) = output {
                self.learn_probe(read, output);
            }
        }
    }

    pub(super) fn learn_probe(&mut self, read: Read, output: Output) {
        self.probes.insert(read, Arc::new(output));
    }

    pub(super) fn has_asked(&self, read: &Read) -> bool {
        self.answered.contains(read) || self.probes.contains_key(read)
    }

    fn learn_paths(&mut self, printed: &[u8]) {
        let mut sizes = Vec::new();
        // The first sight of a path stands: it is what the plan shows, and what a commit checks.
        for (record_kind, mut record) in records(printed) {
            let path = record.field();
            let kind = match record_kind.as_str() {
                "absent" => Kind::Absent,
                "file" => Kind::File,
                "directory" => Kind::Directory,
                "special" => Kind::Special,
                "link" => Kind::Link(record.field()),
                "size" => {
                    sizes.push((path, record.field().parse().unwrap_or_default()));
                    continue;
                }
                "joined" => {
                    self.learn_joined(std::mem::take(&mut sizes), record.rest());
                    continue;
                }
                other => {
                    self.learn_detail(other, path, record);
                    continue;
                }
            };
            self.kinds.entry(path).or_insert(kind);
        }
    }

    /// If a file has changed its size meanwhile, all stay unread, and each is asked for again when it is needed.
    fn learn_joined(&mut self, sizes: Vec<(String, u32)>, mut joined: &[u8]) {
        if sizes.iter().map(|(_, size)| *size as usize).sum::<usize>() == joined.len() {
            for (path, size) in sizes {
                let content = joined.split_off(..size as usize).unwrap_or_default();
                self.contents.entry(path).or_insert_with(|| content.into());
            }
        }
    }

    fn learn_detail(&mut self, record_kind: &str, path: String, mut record: super::record::Record) {
        match record_kind {
            "attributes" => self.attributes.extend(
                parse_attributes(&record.field()).filter(|_| !self.attributes.contains_key(&path)).map(|a| (path, a)),
            ),
            "content" => drop(self.contents.entry(path).or_insert_with(|| record.rest().into())),
            "unreadable" => drop(self.contents.remove(&path)),
            "listing" => drop(self.listings.insert((path, record.field()), Vec::new())),
            "name" => self.listings.entry((path, record.field())).or_default().push(record.field()),
            _ => {}
        }
    }

    /// Forgets processes, units and kernel values, which move by themselves. Files stay as they were reviewed.
    pub fn forget_probes(&mut self) {
        self.probes.retain(|read, output| matches!(read, Read::Trial(_)) && output.status == 0);
    }
}

/// What `k_kernel` printed.
#[derive(Default)]
struct KernelValues {
    /// Lines of `PATH:VALUE`.
    values: String,
    writable: HashSet<String>,
}

impl KernelValues {
    fn parse(printed: &[u8]) -> Self {
        let mut all = Self::default();
        for (kind, mut record) in records(printed) {
            match kind.as_str() {
                "writable" => drop(all.writable.insert(record.field())),
                _ => all.values += &String::from_utf8_lossy(record.rest()),
            }
        }
        all
    }

    fn answer(&self, path: &str) -> Output {
        let value = self.values.lines().find_map(|line| line.strip_prefix(path)?.strip_prefix(':'));
        let writable = if self.writable.contains(path) { "writable\n" } else { "" };
        let stdout = value.map(|value| format!("{value}\n{writable}")).unwrap_or_default();
        Output { status: 0, stdout: stdout.into_bytes(), stderr: Vec::new() }
    }
}

fn parse_attributes(text: &str) -> Option<Attributes> {
    let [_size, mode, uid, gid, user, group] = text.split(':').collect::<Vec<_>>().try_into().ok()?;
    let principal = |id: &str, name: &str| {
        let name = if name == "UNKNOWN" { id } else { name };
        Some(Principal { id: id.parse().ok()?, name: name.to_owned() })
    };
    Some(Attributes {
        mode: Some(u32::from_str_radix(mode, 8).ok()?),
        owner: Some(principal(uid, user)?),
        group: Some(principal(gid, group)?),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;
    use crate::host::scripts::LIBRARY;

    /// `setup` runs in the same shell, after the prelude.
    fn observe(setup: &str, reads: &[Read]) -> Observed {
        let run = |script: String| {
            let text = format!("{}\n{setup}\n{script}", *LIBRARY);
            let output = std::process::Command::new("sh").args(["-c", &text]).output().unwrap();
            Output { status: 0, stdout: output.stdout, stderr: output.stderr }
        };
        let mut observed = Observed::default();
        observed.learn(reads.to_vec(), Read::scripts(reads).into_iter().map(run).collect());
        observed
    }

    fn folder() -> (tempfile::TempDir, String) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap().to_str().unwrap().to_owned();
        (folder, path)
    }

    fn small(path: String) -> Read {
        Read::Path { path, content_limit: 8 }
    }

    #[test]
    fn each_path_of_a_batch_keeps_its_own_attributes_and_content() {
        let (_kept, at) = folder();
        let files: Vec<_> = (0..150).map(|n| (format!("{at}/{n} $(x) *'\"\n.conf"), 0o400 + n)).collect();
        for (path, mode) in &files {
            fs::write(path, format!("{mode}\0")).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(*mode)).unwrap();
        }
        fs::write(format!("{at}/large"), "nine byte").unwrap();
        symlink("large", format!("{at}/near")).unwrap();
        symlink("near", format!("{at}/far")).unwrap();
        let listing = Read::Folder { path: at.clone(), suffix: ".conf" };
        let observed = observe("", &[small(format!("{at}/far")), listing, small(format!("{at}/near"))]);
        for (path, mode) in files {
            assert_eq!(observed.attributes[&path].mode, Some(mode));
            assert_eq!(*observed.contents[&path], *format!("{mode}\0").as_bytes());
        }
        assert_eq!(observed.kinds[&format!("{at}/far")], Kind::Link("near".into()));
        assert_eq!(observed.kinds[&format!("{at}/near")], Kind::Link("large".into()));
        assert_eq!((observed.contents.len(), observed.attributes.len()), (150, 153));
    }

    #[test]
    fn a_path_that_vanishes_does_not_pass_its_place_on() {
        let (_kept, at) = folder();
        let paths = ["a", "b", "c"].map(|name| format!("{at}/{name}"));
        paths.iter().for_each(|path| fs::write(path, "x").unwrap());
        fs::set_permissions(&paths[2], fs::Permissions::from_mode(0o741)).unwrap();
        let vanish = format!("stat() {{ rm -f {}; command stat \"$@\"; }}", quote(&paths[1]));
        let observed = observe(&vanish, &paths.clone().map(small));
        assert!(observed.attributes.contains_key(&paths[0]) && !observed.attributes.contains_key(&paths[1]));
        assert_eq!(observed.attributes[&paths[2]].mode, Some(0o741));
    }

    #[test]
    fn a_file_that_grows_while_it_is_read_spills_into_no_other() {
        let (_kept, at) = folder();
        let paths = ["a", "b"].map(|name| format!("{at}/{name}"));
        paths.iter().for_each(|path| fs::write(path, "x").unwrap());
        let grow = format!("cat() {{ printf y >>{}; command cat \"$@\"; }}", quote(&paths[0]));
        let joined = format!("{grow}; k_is_steady() {{ [ $k_limit -le $k_small ]; }}");
        assert!(observe(&joined, &paths.clone().map(small)).contents.is_empty());
        let again = observe(&joined, &paths.clone().map(|path| Read::Path { path, content_limit: LARGEST_FILE }));
        assert_eq!(paths.map(|path| again.contents[&path].to_vec()), [b"xyy".to_vec(), b"x".to_vec()]);
    }

    #[test]
    fn kernel_values_and_probes_get_their_own_answers() {
        let (_kept, at) = folder();
        for (name, text) in [("ratio", "4\t5\nstale"), ("ratio2", "a:b"), ("blank", "\n")] {
            fs::write(format!("{at}/{name}"), text).unwrap();
        }
        let kernel = |name: &str| Read::Kernel(format!("{at}/{name}"));
        let cases = [
            (kernel("ratio2"), "a:b\nwritable\n"),
            (Read::Probe("echo one".into()), "one\n"),
            (kernel("ratio"), "4\t5\nwritable\n"),
            (kernel("missing"), ""),
            (Read::Trial("echo two".into()), "two\n"),
            (kernel("blank"), "\nwritable\n"),
        ];
        let observed = observe("", &cases.clone().map(|(read, _)| read));
        for (read, answer) in cases {
            assert_eq!(String::from_utf8_lossy(&observed.probes[&read].stdout), answer, "{read:?}");
        }
    }
}
