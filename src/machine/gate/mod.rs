//! The gate decides whether a run's change has been shown to work. The model's "done" opens it.
//!
//! # Words
//!
//! - A *check* is a command of the project's: a lint, a build, a test suite. An *advisory* one
//!   cannot finish a run by itself, and blocks one only by getting worse.
//! - A *survey* names the starting tree, the current tree, and the files that differ.
//! - A *trial* is one run of one check on one tree. `domain::Trial` lists the kinds.
//! - The *baseline* is the trial on the starting tree. It tells old failures from new ones.
//! - A *spoiled copy* is the current tree with one changed file broken on purpose. A check that
//!   does not notice has not exercised that file.
//! - The *terms* are what a person has asked for and accepted, such as tests that may fail.
//! - The *report* sums the trials up, and `Report::verdict` says whether it finishes the run.
//!
//! # Steps
//!
//! 1. Choose the checks that the changed files call for (`choice.rs`).
//! 2. Run each on the current tree, and set it beside its baseline (`judge.rs`, `compare.rs`).
//!    Doubtful failures get a second try (`repeats.rs`). A check that got worse ends the pass.
//! 3. Ask whether the tests demand less than they did (`weakening.rs`).
//! 4. Ask whether a check exercised each changed source file (`coverage.rs`).
//!
//! Nothing here runs a command or remembers which step it is at. The report is worked out afresh
//! from the results so far, and the first result that it needs and does not have is the next
//! trial. That is what each `?` on an `OrNextStep` does.
//!
//! `run.rs` ties the gate to a run, `baselines.rs` starts baselines while the model still works,
//! and `memory.rs` keeps results from one pass to the next.

mod baselines;
mod choice;
mod compare;
mod coverage;
mod judge;
mod memory;
mod order;
mod repeats;
mod run;
mod setup;
mod setup_stage;
mod steps;
mod survey;
mod terms;
mod trials;
mod weakening;

pub use choice::{given_checks, relevant_checks};
#[cfg(test)]
pub use compare::compare;
pub use order::{GateStep, ReadingOrder, TrialOrder, Tried};
pub use survey::survey;
pub use terms::Terms;
pub use trials::{Depth, Trials};

pub(super) use memory::TrialMemory;
pub(super) use setup_stage::SetupStage;
pub(super) use trials::Gate;
