//! Facts about the operating system, the user and the time.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{Facts, Sources, fields};
use crate::host::record::{after, numbers_after};
use crate::model::clock;

/// The `ID` of os-release, then Ansible's distribution and family.
const DISTRIBUTIONS: [(&str, &str, &str); 13] = [
    ("debian", "Debian", "Debian"),
    ("ubuntu", "Ubuntu", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("centos", "CentOS", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("almalinux", "AlmaLinux", "RedHat"),
    ("ol", "OracleLinux", "RedHat"),
    ("fedora", "Fedora", "RedHat"),
    ("amzn", "Amazon", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("arch", "Archlinux", "Archlinux"),
    ("alpine", "Alpine", "Alpine"),
];

/// A family, a program that it may have, and Ansible's name for that.
const PACKAGE_MANAGERS: [(&str, &str, &str); 7] = [
    ("Debian", "/usr/bin/apt-get", "apt"),
    ("RedHat", "/usr/bin/dnf5", "dnf5"),
    ("RedHat", "/usr/bin/dnf", "dnf"),
    ("RedHat", "/usr/bin/yum", "yum"),
    ("Suse", "/usr/bin/zypper", "zypper"),
    ("Archlinux", "/usr/bin/pacman", "pacman"),
    ("Alpine", "/sbin/apk", "apk"),
];

pub fn facts(sources: &Sources) -> Value {
    let uname: Vec<&str> = sources.text("uname").split(' ').collect();
    let node_name = uname.get(1).copied().unwrap_or_default();
    let fqdn = Some(sources.text("fqdn")).filter(|name| !name.is_empty()).unwrap_or(node_name);
    let facts = json!({
        "system": uname.first(),
        "nodename": node_name,
        "hostname": node_name.split('.').next(),
        "fqdn": fqdn,
        "domain": fqdn.split_once('.').map_or("", |(_, domain)| domain),
        "kernel": uname.get(2),
        "kernel_version": sources.text("/proc/sys/kernel/version"),
        "architecture": uname.get(3),
        "machine": uname.get(3),
        "userspace_bits": if uname.get(3).is_some_and(|it| it.contains("64") || *it == "s390x") { "64" } else { "32" },
        "machine_id": sources.text("/etc/machine-id").lines().next(),
        "python_version": sources.text("python").strip_prefix("Python "),
        "service_mgr": if sources.has("/run/systemd/system") { "systemd" } else { "unknown" },
        "selinux": selinux(sources),
        "env": environment(sources),
        "date_time": date_time(sources),
    });
    [facts, distribution(sources), user(sources)].into_iter().flat_map(fields).collect()
}

fn setting<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    after(text, &format!("{key}=")).map(|value| value.trim_matches(['"', '\'']))
}

fn distribution(sources: &Sources) -> Value {
    let release = |key| setting(sources.text("/etc/os-release"), key).unwrap_or_default();
    let known = |id: &str| DISTRIBUTIONS.iter().find(|(known, ..)| *known == id);
    let name = known(release("ID")).map_or(release("NAME"), |(_, name, _)| name);
    let family = known(release("ID")).or_else(|| release("ID_LIKE").split(' ').find_map(known));
    let family = family.map_or(name, |(.., family)| family);
    // These two keep the point release in a file of their own.
    let fuller = match release("ID") {
        "debian" => sources.text("/etc/debian_version"),
        "centos" => sources.text("/etc/centos-release"),
        _ => "",
    };
    let fuller = fuller.split(' ').find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let version =
        fuller.map_or(release("VERSION_ID").to_owned(), |it| it.split('.').take(2).collect::<Vec<_>>().join("."));
    let in_brackets = release("VERSION").split(['(', ')']).nth(1);
    let codename = setting(sources.text("/etc/os-release"), "VERSION_CODENAME").or(in_brackets).unwrap_or("NA");
    let manager = PACKAGE_MANAGERS.iter().find(|(of, program, _)| *of == family && sources.has(program));
    let has_lsb = sources.has("/usr/bin/lsb_release") || sources.has("/etc/lsb-release");
    let lsb = |key, otherwise| setting(sources.text("/etc/lsb-release"), key).unwrap_or(otherwise);
    let lsb_release = lsb("DISTRIB_RELEASE", release("VERSION_ID"));
    let lsb = json!({
        "id": lsb("DISTRIB_ID", name),
        "description": lsb("DISTRIB_DESCRIPTION", release("PRETTY_NAME")),
        "release": lsb_release,
        "codename": lsb("DISTRIB_CODENAME", codename),
        "major_release": lsb_release.split('.').next(),
    });
    json!({
        "distribution": name,
        "distribution_version": version,
        "distribution_major_version": version.split('.').next(),
        "distribution_minor_version": version.split('.').nth(1).filter(|_| name == "Debian"),
        "distribution_release": codename,
        "os_family": family,
        "pkg_mgr": manager.map_or("unknown", |(.., name)| name),
        "lsb": if has_lsb { lsb } else { json!({}) },
    })
}

fn user(sources: &Sources) -> Value {
    let entry: Vec<&str> = sources.text("user").split(':').collect();
    let id = |index: usize| entry.get(index)?.parse::<u32>().ok();
    let [users, groups] = ["Uid:", "Gid:"].map(|key| numbers_after::<u32>(sources.text("/proc/self/status"), key));
    json!({
        "user_id": entry.first(), "user_uid": id(2), "user_gid": id(3),
        "user_gecos": entry.get(4), "user_dir": entry.get(5), "user_shell": entry.get(6),
        "real_user_id": users.first(), "effective_user_id": users.get(1),
        "real_group_id": groups.first(), "effective_group_id": groups.get(1),
    })
}

fn environment(sources: &Sources) -> Facts {
    let text = String::from_utf8_lossy(sources.bytes("/proc/self/environ"));
    // kmend's shell has an LC_ALL of its own.
    let login_locale = sources.text("locale").trim_end_matches('\0');
    let variables = text.split('\0').filter_map(|entry| entry.split_once('=')).filter(|(name, _)| *name != "LC_ALL");
    let variables = variables.chain((!login_locale.is_empty()).then_some(("LC_ALL", login_locale)));
    variables.map(|(name, value)| (name.to_owned(), value.into())).collect()
}

fn selinux(sources: &Sources) -> Value {
    let configured = |key| setting(sources.text("/etc/selinux/config"), key).unwrap_or("unknown");
    match sources.text("/sys/fs/selinux/enforce") {
        "" => json!({ "status": "disabled" }),
        enforces => json!({
            "status": "enabled",
            "policyvers": sources.text("/sys/fs/selinux/policyvers").parse::<u32>().ok(),
            "config_mode": configured("SELINUX"),
            "mode": if enforces == "1" { "enforcing" } else { "permissive" },
            "type": configured("SELINUXTYPE"),
        }),
    }
}

/// The run's one time, in the host's zone.
fn date_time(sources: &Sources) -> Facts {
    const LOCAL: &str = "year=%Y month=%m weekday=%A weekday_number=%w weeknumber=%W day=%d hour=%H minute=%M \
        second=%S epoch=%s epoch_int=%s date=%F time=%T iso8601_basic=%Y%m%dT%H%M%S%6f \
        iso8601_basic_short=%Y%m%dT%H%M%S tz=%Z tz_offset=%z";
    let zone = TimeZone::tzif("host", sources.bytes("/etc/localtime")).unwrap_or(TimeZone::UTC);
    let (now, local) = (clock::now(), clock::now().to_zoned_datetime(zone.clone()));
    let seasons = zone.following(now).take(2).find(|change| change.dst().is_dst());
    let summer = seasons.map_or(local.strftime("%Z").to_string(), |change| change.abbreviation().to_owned());
    let local = LOCAL.split(' ').filter_map(|it| it.split_once('=')).map(|(name, it)| (name, local.strftime(it)));
    let universal = [("iso8601", now.strftime("%FT%TZ")), ("iso8601_micro", now.strftime("%FT%T.%6fZ"))];
    let written = local.chain(universal).map(|(name, time)| (name, time.to_string())).chain([("tz_dst", summer)]);
    written.map(|(name, text)| (name.to_owned(), text.into())).collect()
}
