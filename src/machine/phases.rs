//! The table of legal phase changes.

use crate::domain::Phase::{self, *};

/// Where a resume may lead.
const RESUMED: &[Phase] = &[Preparing, Thinking, Acting, Verifying];
/// From any phase but `Cancelled`, which is final.
const ANY_TIME: &[Phase] = &[Stopped, Interrupted, Failed, Cancelled];

/// Each phase with those that may follow it.
const TABLE: &[(Phase, &[Phase])] = &[
    (Queued, &[Preparing, Thinking, Verifying]),
    (Preparing, &[Thinking, Verifying]),
    (Thinking, &[Acting, Verifying, WaitingQuota]),
    (Acting, &[Thinking, WaitingApproval, WaitingQuota]),
    (Verifying, &[Thinking, Finished, Unverified, Answered]),
    (WaitingApproval, &[Acting, Thinking]),
    (WaitingQuota, &[Thinking, Acting]),
    (Answered, &[Thinking, Verifying]),
    (Finished, &[Thinking, Verifying]),
    (Unverified, &[Thinking, Verifying, Finished]),
    (Stopped, RESUMED),
    (Interrupted, RESUMED),
    (Failed, RESUMED),
];

pub fn is_legal(from: Phase, to: Phase) -> bool {
    from == to
        || TABLE
            .iter()
            .any(|(row, next)| *row == from && (next.contains(&to) || ANY_TIME.contains(&to)))
}
