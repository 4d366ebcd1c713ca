//! Whatever way a host was set up: which source wins, and whether kmend changes that one.

mod access;
mod files;
mod jvm;
mod kernel;
mod layouts;
mod limits;
mod properties;

use serde_json::Value;

use crate::lab::*;
use crate::support::*;

const HOST: &str = "broker1";
const DROP_INS: &str = "/etc/systemd/system/kafka.service.d";
const RESTORED: &str = "/etc/systemd/system /etc/sysctl.d /etc/sysctl.conf /etc/security /etc/pam.d /etc/default \
    /usr/lib/sysctl.d /opt/kafka/config /opt/kafka/bin";
const REMOVED: &str = "/etc/tuned /usr/lib/tuned /run/sysctl.d /var/lib/kmend";

/// One broker, whose files go back to their first state for each case.
struct Bench(Lab);

impl Bench {
    fn start() -> Self {
        let lab = Lab::kafka(1).quick().start();
        lab.sh(HOST, &format!("tar -cPf /run/files.tar {RESTORED}; cp -r /run/lab/sys /run/kernel"));
        Self(lab)
    }

    /// Starts a case. `files` hold paths and contents; a path that ends in `.sh` is made executable.
    fn given(&self, files: &[(&str, &str)]) -> &Self {
        let mut script =
            format!("rm -rf {RESTORED} {REMOVED}; tar -xPf /run/files.tar; cp -r /run/kernel/. /run/lab/sys\n");
        for (path, content) in files {
            let (mode, path) = (if path.ends_with(".sh") { 755 } else { 644 }, kmend::ssh::quote(path));
            script += &format!("printf %s {} | install -D -m {mode} /dev/stdin {path}\n", kmend::ssh::quote(content));
        }
        self.and(&(script + "systemctl daemon-reload"))
    }

    fn and(&self, script: &str) -> &Self {
        self.0.sh(HOST, script);
        self
    }

    fn sh(&self, script: &str) -> String {
        self.0.sh(HOST, script)
    }

    fn read(&self, path: &str) -> String {
        self.sh(&format!("cat {path}"))
    }

    /// The plan, which must exit with `code`. One broker cannot be spared, so restarts show as pending.
    #[track_caller]
    fn plan(&self, arguments: &str, code: i32) -> Planned {
        Planned(json(&kmend(&self.0, &format!("plan --no-restart --format json {arguments}")).exited(code)))
    }

    /// Applies, checks that nothing is left to write, and returns the plan that it applied.
    #[track_caller]
    fn apply(&self, arguments: &str) -> Planned {
        let run = kmend(&self.0, &format!("apply --no-restart --format json {arguments}")).succeeded();
        self.plan(arguments, 0).lacks("changes", "");
        Planned(json(&run)["plan"].clone())
    }

    /// Restarts Kafka behind kmend's back.
    fn restart(&self) -> &Self {
        self.and("systemctl restart kafka");
        self.0.wait_until("the broker serves", || !self.sh("ss -Hlt sport = 9092").is_empty());
        self.0.witness().wait_until_in_sync();
        self
    }
}

struct Planned(Value);

impl Planned {
    /// A field of the first host, or else of the plan.
    fn items(&self, field: &str) -> Vec<String> {
        let list = self.0["hosts"][0].get(field).or(self.0.get(field)).unwrap_or_else(|| panic!("{:#}", self.0));
        list.as_array().unwrap().iter().map(|item| item.as_str().map_or(item.to_string(), String::from)).collect()
    }

    #[track_caller]
    fn has(&self, field: &str, text: &str) -> &Self {
        assert!(self.items(field).iter().any(|item| item.contains(text)), "no `{text}` in {field}: {:#}", self.0);
        self
    }

    #[track_caller]
    fn lacks(&self, field: &str, text: &str) -> &Self {
        assert!(!self.items(field).iter().any(|item| item.contains(text)), "`{text}` in {field}: {:#}", self.0);
        self
    }

    #[track_caller]
    fn is_empty(&self) {
        self.lacks("changes", "").lacks("restart_pending", "");
    }
}

/// Arguments that run one role with nothing but these variables, given as the inside of a YAML map.
fn only(tag: &str, variables: &str) -> String {
    format!("--tags={tag} -e {}", kmend::ssh::quote(&format!("{{kmend_profile: none, {variables}}}")))
}

#[test]
fn limits_kernel_values_and_files_on_odd_hosts() {
    let bench = Bench::start();
    limits::cases(&bench);
    kernel::cases(&bench);
    files::cases(&bench);
}

#[test]
fn flags_and_properties_on_odd_hosts() {
    let bench = Bench::start();
    properties::cases(&bench);
    jvm::cases(&bench);
}
