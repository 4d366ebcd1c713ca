//! Reads from the hosts' journals when each server was down. All hosts share the machine's clock.

use super::Lab;
use std::collections::BTreeMap;

/// Seconds since the epoch, from the stop request (or the death) until a new process served.
#[derive(Clone, Copy, Debug)]
pub struct Downtime {
    pub from: f64,
    /// Infinite while the server is still down.
    pub until: f64,
}

#[derive(Debug, Default)]
struct History {
    starts: usize,
    down: Vec<Downtime>,
}

#[derive(Debug)]
pub struct Downtimes(BTreeMap<String, History>);

impl Downtimes {
    pub fn of(&self, host: &str) -> &[Downtime] {
        &self.0[host].down
    }

    /// How often systemd started the unit, counting the lab's own first start and any that failed.
    pub fn starts(&self, host: &str) -> usize {
        self.0[host].starts
    }

    /// The host of each down time, earliest first.
    pub fn order(&self) -> Vec<&str> {
        self.sorted().into_iter().map(|(host, _)| host).collect()
    }

    /// Each pair of hosts that were down together.
    pub fn overlaps(&self) -> Vec<(&str, &str)> {
        let all = self.sorted();
        let mut pairs = Vec::new();
        for (index, (host, down)) in all.iter().enumerate() {
            let during = all[index + 1..].iter().take_while(|(_, later)| later.from < down.until);
            pairs.extend(during.map(|(other, _)| (*host, *other)));
        }
        pairs
    }

    fn sorted(&self) -> Vec<(&str, Downtime)> {
        let mut all: Vec<_> =
            self.0.iter().flat_map(|(host, history)| history.down.iter().map(|down| (host.as_str(), *down))).collect();
        all.sort_by(|(_, a), (_, b)| a.from.total_cmp(&b.from));
        all
    }
}

impl Lab {
    pub fn downtimes(&self) -> Downtimes {
        self.downtimes_of("kafka", "BROKER")
    }

    pub fn controller_downtimes(&self) -> Downtimes {
        self.downtimes_of("kafka-controller", "CONTROLLER")
    }

    fn downtimes_of(&self, unit: &str, listener_type: &str) -> Downtimes {
        let started = format!(r"systemd\[1\]: Started {unit}\.service");
        let serving = format!(r"listenerType=(ZK_)?{listener_type}, .*Enabling request processing");
        let stopping = format!(
            r"systemd\[1\]: (Stopping {unit}\.service|{unit}\.service: (Main process exited|Deactivated))|due to signal SIG"
        );
        let events = format!(
            "journalctl --sync; journalctl -q -u {unit} -o short-unix | sed -nE \
             -e '/{started}/s/ .*/ started/p' -e '/{serving}/s/ .*/ serving/p' -e '/{stopping}/s/ .*/ stopping/p'"
        );
        Downtimes(self.hosts.iter().map(|host| (host.clone(), history(&self.sh(host, &events)))).collect())
    }
}

fn history(events: &str) -> History {
    let mut history = History::default();
    for line in events.lines() {
        let (time, event) = line.split_once(' ').unwrap();
        let time = time.parse().unwrap();
        match (event, history.down.last_mut().filter(|down| down.until.is_infinite())) {
            ("started", _) => history.starts += 1,
            ("stopping", None) => history.down.push(Downtime { from: time, until: f64::INFINITY }),
            ("serving", Some(down)) => down.until = time,
            _ => {}
        }
    }
    history
}
