//! Starts a lab for a test and works in it; `docs/lab.md` describes the lab.

mod builder;
mod downtimes;
mod files;
mod programs;
mod run;
mod webhook;
mod witness;

pub use builder::Builder;
pub use downtimes::{Downtime, Downtimes};
pub use files::FileDigest;
pub use programs::extra_programs;
pub use run::Run;
pub use webhook::{Webhook, check_metrics};
pub use witness::{Partition, Produced, Producer, Setting, Witness};

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub const LAB_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");
const INSTALL_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/install");

/// Bounds that only a hang reaches, even on a busy machine.
const WAIT_LIMIT: Duration = Duration::from_secs(240);
const RUN_LIMIT: &str = "15m";

/// A running lab. It ends when this is dropped, or when the process dies.
pub struct Lab {
    name: String,
    dir: PathBuf,
    hosts: Vec<String>,
    witnesses: [Witness; 2],
    supervisor: Child,
}

impl Lab {
    /// Hosts `broker1` to `brokerN`, without Kafka.
    pub fn hosts(count: usize) -> Builder {
        Builder::new(count)
    }

    /// Hosts `broker1` to `brokerN`, whose brokers have the node ids 1 to N.
    pub fn kafka(count: usize) -> Builder {
        Builder::new(count).flag("--kafka")
    }

    /// Its name for the `lab` script.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Every host of the inventory.
    pub fn host_names(&self) -> &[String] {
        &self.hosts
    }

    /// The laptop's working folder, which holds `inventory`.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The laptop's home folder, which holds `.ssh`.
    pub fn home(&self) -> PathBuf {
        self.dir.with_file_name("home")
    }

    /// Writes a file under the working folder, with the folders that lead to it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// A command that runs in the laptop's working folder. Its child's process id is the program's own.
    pub fn laptop(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = script("laptop", &self.name);
        command.arg(program).env_remove("SSH_AUTH_SOCK");
        command
    }

    /// Runs `kmend ARGS -i inventory` to its end.
    pub fn kmend(&self, args: &[&str]) -> Run {
        self.run_with_inventory(&kmend_binary(), args)
    }

    /// Runs `ansible-playbook ARGS -i inventory` to its end. The hosts need `python()`.
    pub fn ansible_playbook(&self, args: &[&str]) -> Run {
        let venv = Run::of(Command::new(INSTALL_SCRIPT).arg("ansible")).succeeded().stdout;
        self.run_with_inventory(&Path::new(venv.trim_end()).join("bin/ansible-playbook"), args)
    }

    fn run_with_inventory(&self, program: &Path, args: &[&str]) -> Run {
        let mut command = self.laptop("timeout");
        command.args(["--verbose", "--signal=KILL", RUN_LIMIT]).arg(program).args(args).args(["-i", "inventory"]);
        Run::of(command.env("LC_ALL", "C.UTF-8").env("ANSIBLE_PIPELINING", "true"))
    }

    /// Runs a script under `sh -e` as root on a host, without SSH.
    pub fn try_sh(&self, host: &str, text: &str) -> Run {
        Run::of(script("host", &self.name).args([host, "sh", "-ec", text]))
    }

    /// The output of a script that must succeed, less its last newlines, as `$(...)` gives it.
    pub fn sh(&self, host: &str, text: &str) -> String {
        self.try_sh(host, text).succeeded().stdout.trim_end_matches('\n').to_owned()
    }

    /// The broker's process id on its host, or 0 while it is stopped.
    pub fn broker_pid(&self, host: &str) -> u32 {
        self.sh(host, "systemctl show --property=MainPID --value kafka").parse().unwrap()
    }

    /// Returns once systemd has started the new boot's units; a broker serves a little later.
    pub fn reboot(&self, host: &str) {
        let boot_id = "cat /proc/sys/kernel/random/boot_id";
        let old = self.sh(host, boot_id);
        // The shutdown may take this shell with it, so its status says nothing.
        self.try_sh(host, "systemctl reboot");
        self.wait_until(&format!("{host} has rebooted"), || {
            let run = self.try_sh(host, &format!("systemctl -q is-active multi-user.target; {boot_id}"));
            run.code == 0 && run.stdout.trim_end() != old
        });
    }

    pub fn wait_until(&self, what: &str, done: impl FnMut() -> bool) {
        wait_until(what, done);
    }

    /// Kafka's own client, on the first cluster.
    pub fn witness(&self) -> &Witness {
        &self.witnesses[0]
    }

    pub fn second_witness(&self) -> &Witness {
        &self.witnesses[1]
    }

    pub fn producer(&self, topic: &str) -> Producer {
        self.witness().producer(topic)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if thread::panicking() {
            for host in &self.hosts {
                eprintln!("--- journal of {host}\n{}", self.try_sh(host, "journalctl -qn 15 | cut -c-240").stdout);
            }
        }
        // `wait` closes the supervisor's input first, which is its signal to end the lab.
        let ended = self.supervisor.wait().is_ok_and(|status| status.success());
        assert!(ended || thread::panicking(), "lab {} did not end cleanly", self.name);
    }
}

/// The binary under test: `KMEND_BIN`, or else the one that cargo built.
pub fn kmend_binary() -> PathBuf {
    fs::canonicalize(env::var_os("KMEND_BIN").unwrap_or(env!("CARGO_BIN_EXE_kmend").into())).expect("no kmend binary")
}

pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_LIMIT;
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(200));
    }
}

fn script(action: &str, lab: &str) -> Command {
    let mut command = Command::new(LAB_SCRIPT);
    command.args([action, lab]);
    command
}
