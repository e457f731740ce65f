use std::ops::Range;

/// A set of byte offsets.
#[derive(Debug, Default)]
pub struct RangeSet {
    ranges: Vec<Range<u64>>,
}

impl RangeSet {
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    pub fn insert(&mut self, mut new: Range<u64>) {
        let first = self.ranges.partition_point(|r| r.end <= new.start);
        let last = self.ranges.partition_point(|r| r.start < new.end);
        if first < last {
            new.start = new.start.min(self.ranges[first].start);
            new.end = new.end.max(self.ranges[first].end);
        }
        self.ranges.splice(first..last, [new]);
    }

    pub fn remove(&mut self, gone: Range<u64>) {
        let mut kept = Vec::new();
        for r in self.ranges.drain(..) {
            if r.start < gone.start {
                kept.push(r.start..r.end.min(gone.start));
            } else if r.end > gone.end {
                kept.push(r.start.max(gone.end)..r.end);
            }
        }
        self.ranges = kept;
    }

    /// Whether every offset in `wanted` is in the set.
    pub fn covers(&self, wanted: Range<u64>) -> bool {
        let holds = |r: &Range<u64>| r.start <= wanted.start && wanted.end <= r.end;
        self.ranges.iter().any(holds)
    }
}
