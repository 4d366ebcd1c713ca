//! Chooses a lab's options and starts it.

use super::{Lab, Witness, script};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Each method is the `lab` script's option of the same name.
#[must_use]
pub struct Builder {
    options: Vec<String>,
}

impl Builder {
    pub(super) fn new(hosts: usize) -> Builder {
        Builder { options: Vec::new() }.number("--hosts", hosts)
    }

    pub(super) fn flag(mut self, option: &str) -> Builder {
        self.options.push(option.to_owned());
        self
    }

    fn number(self, option: &str, value: usize) -> Builder {
        self.flag(option).flag(&value.to_string())
    }

    pub fn python(self) -> Builder {
        self.flag("--python")
    }

    pub fn light(self) -> Builder {
        self.flag("--light")
    }

    pub fn quick(self) -> Builder {
        self.flag("--quick")
    }

    pub fn racks(self, count: usize) -> Builder {
        self.number("--racks", count)
    }

    pub fn controllers(self, count: usize) -> Builder {
        self.number("--controllers", count)
    }

    pub fn colocated(self) -> Builder {
        self.flag("--colocated")
    }

    pub fn zookeeper(self) -> Builder {
        self.flag("--zookeeper")
    }

    pub fn second_cluster(self, brokers: usize) -> Builder {
        self.number("--second-cluster", brokers)
    }

    pub fn secured(self) -> Builder {
        self.flag("--secured")
    }

    pub fn layouts(self) -> Builder {
        self.flag("--layouts")
    }

    /// Returns once every host takes logins and every broker serves.
    pub fn start(self) -> Lab {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test-{}-{}", process::id(), STARTED.fetch_add(1, Ordering::Relaxed));
        let mut supervisor =
            script("serve", &name).args(&self.options).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let Some(line) = BufReader::new(supervisor.stdout.take().unwrap()).lines().next() else {
            panic!("the lab with {:?} did not start: {}", self.options, supervisor.wait().unwrap());
        };
        let dir = PathBuf::from(line.unwrap());
        let inventory = fs::read_to_string(dir.join("inventory")).unwrap();
        let is_host = |line: &&str| line.starts_with("broker") || line.starts_with("controller");
        let hosts: indexmap::IndexSet<_> = inventory.lines().filter(is_host).map(String::from).collect();
        let witnesses = [1, 2].map(|cluster| Witness::new(&name, cluster));
        Lab { name, dir, hosts: hosts.into_iter().collect(), witnesses, supervisor }
    }
}
