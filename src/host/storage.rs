//! What a folder lies on: its file system, how full that is, and the disks below it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::entry::{file_name, is_within};
use super::record::records;
use super::view::{View, Viewed, all};
use crate::ssh::quote;

/// `lsblk` reads these columns from `/sys`, and lists a device once for each device below it.
const DEVICES: &str = "k_record mounts; cat /proc/self/mountinfo
k_record devices; lsblk -a -r -n -o KNAME,PKNAME,MAJ:MIN,TYPE,TRAN,NAME,VENDOR,MODEL";

const NETWORK_FILE_SYSTEMS: [&str; 16] = [
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "ceph",
    "glusterfs",
    "lustre",
    "gpfs",
    "gfs2",
    "ocfs2",
    "9p",
    "sshfs",
    "s3fs",
    "gcsfuse",
    "ceph-fuse",
    "juicefs",
];
const NETWORK_TRANSPORTS: [&str; 3] = ["iscsi", "fc", "fcoe"];
const NETWORK_MODELS: [&str; 2] = ["Elastic Block Store", "PersistentDisk"];
/// How RAID controllers name their volumes. They do not tell the level.
const RAID_MODELS: [&str; 5] = ["RAID", "PERC", "LOGICAL VOLUME", "MR9", "SMC3"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Folder {
    pub path: String,
    /// With its links followed.
    pub real_path: String,
    pub mount_point: String,
    pub file_system: String,
    /// The file system's device number, as `8:1`.
    pub device: String,
    /// The whole disks below it. A file system with no block device has none.
    pub disks: BTreeSet<String>,
    /// Such as `raid10`, or just `raid` where the level does not show.
    pub raid: Option<String>,
    /// What shows that it is reached over a network.
    pub network: Option<String>,
    pub used_bytes: u64,
    /// What a user other than root can still write.
    pub free_bytes: u64,
}

impl Folder {
    pub fn shares_a_disk_with(&self, other: &Self) -> bool {
        self.device == other.device || !self.disks.is_disjoint(&other.disks)
    }

    /// As `df` counts it.
    pub fn percent_full(&self) -> Option<u64> {
        let (used, free) = (u128::from(self.used_bytes), u128::from(self.free_bytes));
        (used * 100).checked_div(used + free)?.try_into().ok()
    }
}

impl View<'_> {
    /// One answer for each path: `None` if it is not there.
    pub fn folders(&mut self, paths: &[String]) -> Viewed<Vec<Option<Folder>>> {
        let look = |path: &String| format!("stat -f -c '%S %b %f %a' -- {0} && readlink -f -- {0}", quote(path));
        let (devices, seen) = (self.probe(DEVICES), all(paths.iter().map(|path| self.probe_text(look(path)))));
        let devices = devices?;
        let mut texts = records(&devices.stdout).map(|(_, record)| String::from_utf8_lossy(record.rest()));
        let (mounts, devices) = (texts.next().unwrap_or_default(), texts.next().unwrap_or_default());
        Ok(paths.iter().zip(seen?).map(|(path, seen)| folder(path, &seen, &mounts, &devices)).collect())
    }
}

/// The kernel writes a blank as `\040`, and `lsblk` as `\x20`.
fn unescaped(field: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:([01][0-7]{2})|x([0-7][0-9a-f]))").expect("a valid pattern"));
    let character = |found: &Captures| {
        let code = |group, radix| u8::from_str_radix(found.get(group)?.as_str(), radix).ok();
        code(1, 8).or(code(2, 16)).map(|code| char::from(code).to_string()).unwrap_or_default()
    };
    ESCAPE.replace_all(field, character).into_owned()
}

fn folder(path: &str, seen: &str, mounts: &str, devices: &str) -> Option<Folder> {
    let (counts, real_path) = seen.strip_suffix('\n')?.split_once('\n')?;
    let counts: Vec<u64> = counts.split(' ').map_while(|count| count.parse().ok()).collect();
    let [block, total, unused, free] = counts[..] else { return None };
    let mount = |line: &str| {
        let (place, kind) = line.split_once(" - ")?;
        let (place, mut kind): (Vec<&str>, _) = (place.split(' ').collect(), kind.split(' '));
        Some((unescaped(place.get(4)?), place[2].to_owned(), kind.next()?.to_owned(), unescaped(kind.next()?)))
    };
    // Of several on one point, the last covers the others.
    let (mount_point, device, file_system, source) = mounts
        .lines()
        .filter_map(mount)
        .filter(|(point, ..)| point == "/" || is_within(real_path, point))
        .max_by_key(|(point, ..)| point.len())?;
    let is_remote = NETWORK_FILE_SYSTEMS.contains(&file_system.trim_start_matches("fuse."));
    let mut folder = Folder {
        path: path.to_owned(),
        real_path: real_path.to_owned(),
        mount_point,
        network: is_remote.then(|| file_system.clone()),
        file_system,
        device,
        used_bytes: total.saturating_sub(unused).saturating_mul(block),
        free_bytes: free.saturating_mul(block),
        ..Folder::default()
    };
    add_disks(&mut folder, &source, devices);
    Some(folder)
}

fn add_disks(folder: &mut Folder, source: &str, devices: &str) {
    let rows: Vec<[String; 8]> =
        devices.lines().filter_map(|line| line.split(' ').map(unescaped).collect::<Vec<_>>().try_into().ok()).collect();
    // Btrfs has a device number of its own.
    let is_top = |[_, _, number, _, _, name, ..]: &&[String; 8]| {
        *number == folder.device || source.starts_with("/dev/") && file_name(source) == name
    };
    let mut waiting: Vec<&String> = rows.iter().filter(is_top).map(|[device, ..]| device).collect();
    let mut seen = BTreeSet::new();
    while let Some(device) = waiting.pop() {
        if !seen.insert(device) {
            continue;
        }
        for [_, below, _, kind, transport, name, vendor, model] in rows.iter().filter(|[it, ..]| it == device) {
            let made_by = format!("{} {}", vendor.trim(), model.trim());
            let is_named = |names: &[&str]| names.iter().any(|name| made_by.contains(name));
            if kind.starts_with("raid") {
                // RAID 0 over mirrors is as safe as they are.
                folder.raid = folder.raid.take().filter(|_| kind == "raid0").or(Some(kind.clone()));
            } else if name.contains("_rimage_") || is_named(&RAID_MODELS) {
                folder.raid.get_or_insert("raid".to_owned());
            }
            if NETWORK_TRANSPORTS.contains(&transport.as_str()) {
                folder.network = Some(transport.clone());
            } else if is_named(&NETWORK_MODELS) {
                folder.network = Some(model.trim().to_owned());
            } else if device.starts_with("rbd") || device.starts_with("nbd") {
                folder.network = Some(device.clone());
            }
            if below.is_empty() { _ = folder.disks.insert(device.clone()) } else { waiting.push(below) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
        20 1 253:0 / / rw shared:1 - ext4 /dev/mapper/vg-root rw\n\
        21 20 9:0 / /data rw - ext4 /dev/md0 rw\n\
        22 21 9:0 / /data rw - xfs /dev/md0 rw\n\
        23 20 0:40 / /my\\040share rw - nfs4 filer:/kafka rw\n\
        24 20 0:41 / /pool rw - btrfs /dev/sdd rw\n\
        25 20 8:2 / /beside rw - xfs /dev/sda2 rw\n\
        26 20 8:64 / /card rw - xfs /dev/sde rw\n";
    const BLOCK_DEVICES: &str = "\
        sda  8:0 disk sata sda ATA\\x20\\x20 Disk\n\
        sda1 sda 8:1 part  sda1  \n\
        sda2 sda 8:2 part  sda2  \n\
        dm-0 sda1 253:0 lvm  vg-root  \n\
        sdb  8:16 disk sas sdb  \n\
        md0 sdb 9:0 raid5  md0  \n\
        sdc  8:32 disk sas sdc  \n\
        md0 sdc 9:0 raid5  md0  \n\
        sdd  8:48 disk iscsi sdd  \n\
        sde  8:64 disk  sde DELL PERC\\x20H730\n";

    fn at(path: &str) -> Folder {
        folder("/link", &format!("4096 100 30 10\n{path}\n"), MOUNTS, BLOCK_DEVICES).unwrap()
    }

    #[test]
    fn a_folder_lies_on_the_last_of_its_deepest_mounts() {
        let data = at("/data/kafka");
        assert_eq!((&*data.file_system, data.raid.as_deref(), data.percent_full()), ("xfs", Some("raid5"), Some(87)));
        assert_eq!(Vec::from_iter(data.disks), ["sdb", "sdc"]);
        assert_eq!(at("/database").mount_point, "/");
        assert_eq!(folder("/gone", "", MOUNTS, BLOCK_DEVICES), None);
    }

    #[test]
    fn a_disk_is_shared_through_partitions_and_volumes() {
        assert!(at("/beside").shares_a_disk_with(&at("/")));
        assert!(!at("/data").shares_a_disk_with(&at("/")));
    }

    #[test]
    fn network_stores_and_controllers_show() {
        assert_eq!(at("/my share/kafka").network.as_deref(), Some("nfs4"));
        assert_eq!(at("/pool").network.as_deref(), Some("iscsi"));
        assert_eq!((at("/card").raid.as_deref(), at("/card").network), (Some("raid"), None));
    }
}
