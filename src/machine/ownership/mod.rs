//! Whose is this change?
//!
//! A *run* is the agent's work on one task. A change is the run's only if one of its recorded
//! *effects* (commands, edits, hooks, checks) made it. That matters most *in place*, where the run
//! works in the user's checkout and not in a copy, a *worktree*. The user edits the same files
//! meanwhile, and their work must never be committed, rolled back or discarded as the run's.
//!
//! # Words
//!
//! - A *checkpoint* is a git tree of the files. It leaves out ignored and very large files, which
//!   are called *unheld*. One of those that the run overwrites or removes is *displaced*.
//! - A *look*, or scan, compares the files with the last checkpoint. It has one *sighting* for each
//!   path that differs, with the time of the change.
//! - The *ledger* knows when each command, edit, hook and check was at work. Its *watch* stands for
//!   those whose changes no checkpoint holds yet.
//! - A *cause* says who made a change: the run or the user. It is *unclear* if either may have. A
//!   file that only came into view, as when it is no longer ignored, is *revealed*.
//! - A *layer* is the part of a look that has one cause. Each layer becomes a checkpoint.
//! - The *gate* runs the project's checks, and judges whether the run has weakened them.
//! - A *byproduct* is a new file that a check left behind. Checkpoints leave it out.
//!
//! # Steps
//!
//! 1. An effect that may change files starts, and the ledger opens a watch (`ledger.rs`).
//! 2. The effect ends, and the workspace takes a look.
//! 3. Each sighting is set beside the watch to find who made it (`maker.rs`), and the look is split
//!    into layers (`attribute.rs`). Unheld files are sorted apart (`displaced.rs`).
//! 4. Diff, apply, commit, rollback, discard and the gate replay the layers whose cause they want
//!    (`replay.rs`, `changes.rs`). The permission table asks [`Ledger::whose`] about unheld files.
//!
//! `uncommitted.rs` follows the user's uncommitted lines through a change, with `lines.rs`.
//! `likeness.rs` knows a formatter's edit, and a copy of a file.

mod attribute;
mod attribution;
mod changes;
mod displaced;
mod ledger;
mod likeness;
mod lines;
mod maker;
mod replay;
mod uncommitted;

pub use changes::OwnChanges;
pub(super) use ledger::Actor;
pub use ledger::{Ledger, Timeliness};
pub use likeness::is_edited_copy;
pub(super) use likeness::is_reformatted;
pub(super) use replay::{modes_keeping, tree_keeping};
pub use uncommitted::Uncommitted;

/// How many paths a note to the user names.
const NOTED_PATHS_MAX: usize = 8;
