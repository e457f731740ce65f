//! The state machine. [`State::apply`] folds one journal entry in, and [`State::next`] says what
//! to do now. It knows no disk, network, clock or randomness, so resuming a run is the same
//! code as running it.
//!
//! Start with `state.rs` (the data), `transitions.rs` (`apply`) and `next.rs` (`next`). Most other
//! files add the methods for one subject to `State`, such as `calls.rs` or `hooks.rs`. A method
//! named `take_…` folds an event in. The types that `State` holds know nothing of it.
//!
//! A run works either *in place*, in the user's own checkout, or in a *worktree* of its own. It is
//! *at rest* while it has an ending. *Format 1* is the first stored format, which has to keep
//! reading.

mod batch_budget;
mod calls;
mod checkpoints;
mod children;
mod detour_log;
mod detours;
mod effect;
mod failure;
mod gate;
mod guards;
mod hook_progress;
mod hooks;
mod illegal;
mod lifecycle;
mod next;
mod open_call;
mod operation;
mod ownership;
mod phases;
mod queries;
mod recovery;
mod requests;
mod rights;
mod state;
mod steering;
mod streaks;
mod summary;
mod timeline;
mod transitions;
mod usual_bits;
mod verifying;
mod view;
mod visits;

#[cfg(test)]
mod tests;

pub use effect::{Effect, Look, Permit, Safety};
#[cfg(test)]
pub use gate::relevant_checks;
pub use gate::{Depth, GateStep, ReadingOrder, Terms, TrialOrder, Trials, given_checks, survey};
#[cfg(test)]
pub use gate::{Tried, compare};
pub use illegal::Illegal;
pub use operation::{CheckoutAccess, require_step};
pub use ownership::{Ledger, OwnChanges, Timeliness, Uncommitted, is_edited_copy};
pub use recovery::result_after_crash;
pub use requests::SHORT_WAIT_MS_MAX;
pub use state::State;
pub use timeline::{Checkpoint, Timeline};
pub use usual_bits::is_usual_permissions;
