//! Evaluation: tasks with checks that the agent cannot see, replayed or run on a model.

mod formats;
mod harbor;
mod report;
mod runner;
mod score;
mod suite;

pub use formats::{prediction, trajectory};
pub use harbor::export_to_harbor;
pub use report::{Report, compare};
pub use runner::{Evaluation, Plan};
pub use suite::{files_in, select};
