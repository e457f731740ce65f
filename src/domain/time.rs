//! Points in time.

use jiff::Timestamp;

/// Milliseconds since the Unix epoch, by the wall clock, so that waits count suspended time.
pub type Millis = i64;

pub(crate) fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or(Timestamp::MAX)
}
