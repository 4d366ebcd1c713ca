use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::units::*;
use super::*;
use crate::engine::Hardware;

fn workload(rate: &str) -> Workload {
    Workload {
        rate: traffic(rate).unwrap(),
        message_bytes: None,
        compressed_to: 1.0,
        retention_seconds: 86_400.0,
        replicas: 3,
        overhead: 0.0,
        disk_bytes: None,
        link: None,
        link_share: 0.7,
        plan_on: 1.0 / 3.0,
    }
}

#[test]
fn sizes_and_times_are_read_as_people_type_them() {
    for (text, bytes) in [("1KB", 1e3), ("1 kb", 1e3), ("1KiB", 1024.0), (" 1.5 TB ", 1.5e12), ("2gib", 2147483648.0)] {
        assert_eq!(units::size(text), Ok(bytes), "{text}");
    }
    assert_eq!(["1,500", "1 500 bytes", "1_500B", "15e2"].map(message_size), [const { Ok(1500.0) }; 4]);
    assert_eq!(["14d", "14 days", "2w", "336 Hours", "1209600000ms"].map(duration), [const { Ok(1_209_600.0) }; 5]);
    assert_eq!(["75%", "75 %", "0.75", ".75", "3/4"].map(share), [const { Ok(0.75) }; 5]);
    assert_eq!(["0%", "150%"].map(fraction), [Ok(0.0), Ok(1.5)]);
}

#[test]
fn rates_tell_bits_from_bytes() {
    for text in ["100M/day", "100 million messages a day", "100,000,000 per day", "1e8/d", "0.1 billion / 24h"] {
        assert_eq!(messages(text), Ok(Rate { amount: 1e8, seconds: 86_400.0 }), "{text}");
    }
    for text in ["1TB/hour", "1 TB an hour", "1tb/h", "8 Tbit per hour"] {
        assert_eq!(traffic(text), Ok(Rate { amount: 1e12, seconds: 3600.0 }), "{text}");
    }
    for text in ["1Gbit/s", "1 Gbps", "1gbps", "1Gb/s", "1G", "1GbE", "1Gbit", "1000Mb", "125MB/s", "125 MBps"] {
        assert_eq!(link(text), Ok(1e9), "{text}");
    }
}

#[test]
fn what_could_mean_two_things_is_refused() {
    assert!(
        ["4", "4G", "1,5 KB", "0,500 KB", "-1KB", "0B", "KB", "1Kbit", "1e99B", ""]
            .iter()
            .all(|it| units::size(it).is_err())
    );
    assert!(["14", "5m", "1d12h", "0d"].iter().all(|it| duration(it).is_err()));
    assert!(["100mb/s", "1Tb/day", "1TB", "5/s", "1TB/0s"].iter().all(|it| traffic(it).is_err()));
    assert!(["100M", "1MB/s"].iter().all(|it| messages(it).is_err()));
    assert!(["10", "10GB", "1000"].iter().all(|it| link(it).is_err()));
    assert!(["70", "0%", "101%", "1/0", "0/0", "3/2"].iter().all(|it| share(it).is_err()));
}

#[test]
fn an_exact_fit_takes_no_further_broker_and_the_replicas_are_the_least() {
    let exact = Workload { link: Some(1e9), ..workload("700Mbit/s") };
    assert_eq!(super::size(&exact).unwrap().brokers, 9);
    assert_eq!(super::size(&Workload { link: Some(1e9), ..workload("701Mbit/s") }).unwrap().brokers, 12);
    let small = super::size(&Workload { disk_bytes: Some(1e12), ..workload("1GB/day") }).unwrap();
    assert_eq!((small.brokers_for_disk, small.brokers), (Some(1), 3));
    assert!(super::size(&workload("1EB/s")).unwrap_err().cause.contains("more than 10 EB"));
    assert!(super::size(&Workload { link: Some(1.0), ..exact }).unwrap_err().cause.contains("a million brokers"));
}

/// What each check needs, has and concludes, for brokers with these terabytes and gigabits; 0 is unknown.
fn compared(workload: Workload, brokers: &[(u64, u64)]) -> Vec<(u64, Option<u64>, Option<bool>)> {
    let broker = |&(disk, link): &(u64, u64)| Hardware {
        cluster: "c".into(),
        host: "h".into(),
        disk_bytes: (disk > 0).then_some(disk * TERA),
        link: (link > 0).then_some(link * GIGA),
    };
    let comparison = compare(&workload, &Vec::from_iter(brokers.iter().map(broker))).unwrap().remove(0);
    comparison.checks.iter().map(|check| (check.needs.unwrap(), check.has, check.enough)).collect()
}

const GIGA: u64 = 1_000_000_000;
const TERA: u64 = 1000 * GIGA;

#[test]
fn a_cluster_is_as_large_as_its_smallest_disk_and_slowest_link() {
    let (load, disk) = (workload("700Mbit/s"), 22_680 * GIGA);
    assert_eq!(
        compared(load, &[(8, 10); 3]),
        [(disk, Some(24 * TERA), Some(true)), (3 * GIGA, Some(10 * GIGA), Some(true)), (3, Some(3), Some(true))]
    );
    assert_eq!(
        compared(Workload { link: Some(1e10), ..load }, &[(80, 10), (80, 1), (4, 10)]),
        [(disk, Some(12 * TERA), Some(false)), (3 * GIGA, Some(GIGA), Some(false)), (9, Some(3), Some(false))]
    );
}

#[test]
fn what_a_host_does_not_tell_is_never_called_enough() {
    let verdicts = |workload, brokers| Vec::from_iter(compared(workload, brokers).into_iter().map(|check| check.2));
    let load = workload("700Mbit/s");
    assert_eq!(verdicts(load, &[(8, 10), (8, 10), (8, 0)]), [Some(true), None, None]);
    assert_eq!(verdicts(load, &[(0, 10), (8, 10)]), [None, Some(true), Some(false)]);
    assert_eq!(verdicts(Workload { link: Some(1e10), ..load }, &[(8, 0); 3]), [Some(true); 3]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(9092), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_is_an_amount_above_zero_or_a_refusal(text in "[0-9.,e]{0,5} ?[KkMGiİéBb%]{0,3}(ps|/| a )?[0-9]?[sdé]?") {
        let amounts = [units::size(&text), message_size(&text), duration(&text), link(&text), share(&text)];
        let rates = [messages(&text), traffic(&text)].map(|rate| rate.map(|rate| rate.amount / rate.seconds));
        prop_assert!(amounts.into_iter().chain(rates).flatten().all(|amount| amount > 0.0 && amount.is_finite()));
    }

    #[test]
    fn the_count_of_brokers_is_enough_exactly_when_disks_and_links_are(
        megabits in 1..5000_u32, brokers in 3..40_usize, disk in 1..30_u64, link in 1..10_u64,
    ) {
        let checks = compared(workload(&format!("{megabits}Mbit/s")), &vec![(disk, link); brokers]);
        prop_assert_eq!(checks[2].2, Some(checks[0].2.unwrap() && checks[1].2.unwrap()));
    }
}
