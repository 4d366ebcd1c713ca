//! Sizes and times as a finding tells them.

fn scaled(amount: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) = units.iter().rfind(|(size, _)| amount >= *size).unwrap_or(&units[0]);
    let number = format!("{:.1}", amount / size);
    format!("{} {unit}", number.trim_end_matches(".0"))
}

pub fn bytes(amount: f64) -> String {
    let units = [(0, "B"), (10, "KiB"), (20, "MiB"), (30, "GiB"), (40, "TiB"), (50, "PiB")];
    scaled(amount, &units.map(|(power, unit)| (2_f64.powi(power), unit)))
}

pub fn time(seconds: f64) -> String {
    scaled(seconds, &[(1.0, "s"), (60.0, "min"), (3600.0, "h"), (86_400.0, "d"), (365.0 * 86_400.0, "years")])
}

/// A proposal drawn from live figures must hold still from one audit to the next.
pub fn power_of_two_below(amount: f64) -> u64 {
    (amount as u64).checked_ilog2().map_or(0, |power| 1 << power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_take_the_largest_unit_that_fits() {
        assert_eq!([0.0, 1023.0, 1536.0, 2_f64.powi(30)].map(bytes), ["0 B", "1023 B", "1.5 KiB", "1 GiB"]);
        assert_eq!([600.0, 604_800.0].map(time), ["10 min", "7 d"]);
        assert_eq!([-1.0, 0.5, 1023.0, 1024.0].map(power_of_two_below), [0, 0, 512, 1024]);
    }
}
