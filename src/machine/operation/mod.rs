//! An *operation* is a person's command on the changes of a *run*, the agent's work on one task.
//! *Apply* takes them into the user's checkout, *discard* drops them, and *rollback* returns to an
//! earlier *step* (model turn). Each is an entry in a log, and `undo` takes back the latest.
//! `../ownership/mod.rs` defines *checkpoint*, *cause*, *unheld*, *in place* and *worktree*.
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

/// How many paths a refusal, or a note about conflicts, names.
const NAMED_PATHS_MAX: usize = 20;
