//! The most that a host can give a broker: open files and memory.

use super::record::{after, numbers_after};
use super::view::{View, Viewed};

const PROBE: &str = "cat /proc/1/limits /proc/1/status /proc/meminfo
{ read -r k_line </proc/1/uid_map && echo \"UidMap: $k_line\"; } 2>/dev/null
printf 'CgroupMemory: '; k_print /sys/fs/cgroup/memory.max; k_print /sys/fs/cgroup/memory/memory.limit_in_bytes; echo
systemctl show -p DefaultLimitNOFILE";
const CAP_SYS_RESOURCE: u64 = 1 << 24;
const USUAL_NR_OPEN: u64 = 1 << 20;

pub struct Capacity {
    /// The highest limit on open files that any process here can be given.
    pub open_files: u64,
    /// What `LimitNOFILE=infinity` is sure to give.
    unlimited_open_files: u64,
    /// The hard limit of services and logins that set none.
    pub default_open_files: u64,
    pub memory: u64,
}

impl Capacity {
    /// What a unit gets that asks for `limit` open files. systemd cuts it down without a word.
    pub fn given(&self, limit: u64) -> u64 {
        if limit == u64::MAX { self.unlimited_open_files } else { limit.min(self.open_files) }
    }
}

impl View<'_> {
    pub fn capacity(&mut self) -> Viewed<Capacity> {
        let (text, nr_open) = (self.probe_text(PROBE), self.kernel("fs.nr_open"));
        Ok(parse(&text?, nr_open?.and_then(|value| value.parse().ok()).unwrap_or(USUAL_NR_OPEN)))
    }
}

fn parse(text: &str, nr_open: u64) -> Capacity {
    let number = |prefix, index: usize| numbers_after::<u64>(text, prefix).get(index).copied();
    let init_limit = number("Max open files", 1).unwrap_or(nr_open).min(nr_open);
    // Inside a user namespace the capability shows but does not reach resource limits.
    let is_real_root = number("UidMap:", 2).is_none_or(|span| span == u64::from(u32::MAX));
    let capabilities = after(text, "CapEff:").and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0);
    let open_files = if is_real_root && capabilities & CAP_SYS_RESOURCE != 0 { nr_open } else { init_limit };
    let installed = number("MemTotal:", 0).map_or(u64::MAX, |kib| kib.saturating_mul(1024));
    Capacity {
        open_files,
        unlimited_open_files: init_limit,
        default_open_files: number("DefaultLimitNOFILE=", 0).unwrap_or(0).min(open_files),
        memory: number("CgroupMemory:", 0).unwrap_or(u64::MAX).min(installed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(capabilities: &str, uid_map: &str) -> Capacity {
        let limits = "Max open files            20000                20000                files";
        parse(
            &format!("{limits}\nCapEff:\t{capabilities}\nMemTotal: 2048 kB\nUidMap: {uid_map}\nCgroupMemory: max\n"),
            1 << 20,
        )
    }

    #[test]
    fn init_can_pass_its_own_limit_only_with_the_capability_in_the_first_namespace() {
        assert_eq!(host("000001ffffffffff", "0 0 4294967295").open_files, 1 << 20);
        assert_eq!(host("000001fffeffffff", "0 0 4294967295").open_files, 20000);
        assert_eq!(host("000001ffffffffff", "0 100000 65536").open_files, 20000);
        assert_eq!(host("0", "").memory, 2 << 20);
    }
}
