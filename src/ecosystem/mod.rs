//! What we know of each language and build tool. The gate, the workspace and the sandbox ask this
//! module, and name no language themselves.
//!
//! `description.rs` says what there is to know, and `languages/` holds one file of answers for each
//! ecosystem. `detect.rs`, `files.rs` and `commands.rs` put questions to all of them. The other
//! files are helpers for those.

mod ci;
mod commands;
mod description;
mod detect;
mod files;
mod folder;
mod found;
mod languages;
mod patterns;
mod shell;
mod small_file;
mod tally;
mod task_runners;
mod variables;

#[cfg(test)]
mod tests;

pub use commands::{check_variables, is_native, narrow};
pub use description::{BreakingLine, BuildFolder, Ecosystem};
pub use detect::{DetectedProject, detect};
pub use files::*;
pub use languages::{ALL, every};
pub use patterns::{fits, is_named};
pub use tally::Tally;
pub use variables::{Inherited, ProjectCopy, VariableList};
