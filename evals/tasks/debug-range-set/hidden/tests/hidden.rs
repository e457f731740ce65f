use std::ops::Range;

use pieces::RangeSet;

const WIDTH: u64 = 6;

fn mask(start: u64, end: u64) -> u32 {
    (start..end).map(|bit| 1 << bit).sum()
}

fn runs(bits: u32, base: u64) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for at in (0..WIDTH).filter(|i| bits >> i & 1 == 1).map(|i| base + i) {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    runs
}

fn build(bits: u32, base: u64) -> RangeSet {
    let mut set = RangeSet::default();
    for run in runs(bits, base) {
        set.insert(run);
    }
    set
}

#[test]
fn every_operation_agrees_with_a_bit_mask() {
    for base in [0, u64::MAX - WIDTH] {
        for bits in 0..1 << WIDTH {
            for (start, end) in (0..=WIDTH).flat_map(|s| (0..=WIDTH).map(move |e| (s, e))) {
                let (range, touched) = (base + start..base + end, mask(start, end));
                let mut set = build(bits, base);
                assert_eq!(set.covers(range.clone()), bits & touched == touched);
                set.insert(range.clone());
                assert_eq!(set.ranges(), runs(bits | touched, base));
                let mut set = build(bits, base);
                set.remove(range);
                assert_eq!(set.ranges(), runs(bits & !touched, base));
            }
        }
    }
}
