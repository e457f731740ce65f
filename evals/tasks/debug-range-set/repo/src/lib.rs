//! Tracks which parts of a download have arrived.

mod ranges;

pub use ranges::RangeSet;

/// Whether every byte of a file of this size has arrived.
pub fn is_complete(received: &RangeSet, size: u64) -> bool {
    received.covers(0..size)
}
