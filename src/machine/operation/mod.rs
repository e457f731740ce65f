//! Apply, discard and rollback are entries in a log, and `undo` takes back the latest.
//!
//! `plan.rs` turns a person's wish into a `Move` of files, or into a refusal, with `apply.rs`,
//! `rewind.rs` and `undo.rs`. The engine records the move and then makes it. `log.rs` folds those
//! events into the state.

mod apply;
mod checkout;
mod conflicts;
mod log;
mod modes;
mod plan;
mod record;
mod refit;
mod refusals;
mod rewind;
mod undo;

pub use checkout::CheckoutAccess;
pub(super) use record::{FinishedOperation, PendingOperation};
pub use rewind::require_step;
