//! How sure we can be of a pass rate.

/// For a 95% interval.
const Z: f64 = 1.96;

/// The bounds of the 95% Wilson score interval, to three decimals.
pub fn wilson(passed: usize, total: usize) -> (f64, f64) {
    if total == 0 {
        return (0.0, 1.0);
    }
    let rate = passed as f64 / total as f64;
    let n = total as f64;
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let bound = |value: f64| {
        (value / (1.0 + Z * Z / n) * 1000.0)
            .round()
            .clamp(0.0, 1000.0)
            / 1000.0
    };
    (bound(centre - spread), bound(centre + spread))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_wilsons() {
        assert_eq!(
            [wilson(8, 10), wilson(0, 5), wilson(1, 1)],
            [(0.49, 0.943), (0.0, 0.434), (0.207, 1.0)]
        );
    }
}
