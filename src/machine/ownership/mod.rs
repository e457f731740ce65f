//! Whose is this path?
//!
//! A change is the run's only if one of its recorded effects made it. Each look at the files is
//! labelled by that rule, and diff, apply, commit, rollback, discard and the gate read the labels.
//! The permission table asks [`Ledger::whose`] about what no checkpoint holds.

mod attribute;
mod changes;
mod ledger;
mod likeness;
mod uncommitted;

pub use attribute::Timeliness;
pub use changes::OwnChanges;
pub(super) use changes::{modes_keeping, tree_keeping};
pub(super) use ledger::Actor;
pub use ledger::Ledger;
pub use likeness::is_edited_copy;
pub(super) use likeness::is_reformatted;
pub use uncommitted::Uncommitted;
