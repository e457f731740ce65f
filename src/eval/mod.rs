//! Evaluation: tasks with checks that the agent cannot see, replayed or run on a model.

mod comparison;
mod formats;
mod grading;
mod harbor;
mod interval;
mod progress;
mod report;
mod runner;
mod score;
mod suite;
mod table;

pub use comparison::compare;
pub use formats::{prediction, trajectory};
pub use harbor::export_to_harbor;
pub use progress::EvalPlan;
pub use report::EvalReport;
pub use runner::Evaluation;
pub use suite::{files_in, select};
