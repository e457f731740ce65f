//! The tools that the model can call. Each is one file in `builtin/`, and the other files hold what
//! several of them share.
//!
//! A call that fails is not an error of the run. It is a result, written so that the model's next
//! call can succeed, and so the `Err(String)`s in this module are all addressed to the model.

mod action;
mod arguments;
mod builtin;
mod call;
mod catalogue;
mod command_output;
mod description;
mod edit_plan;
mod edit_recovery;
mod file_view;
mod listing;
mod offer;
mod planned_file;
mod web;

#[cfg(test)]
mod tests;

pub use action::*;
pub use call::{Call, describe};
pub use catalogue::{kind_of, listed_name, offered, path_tools, role_permits, rule_names};
pub use command_output::{Connectivity, clean_output, render_outcome};
pub use description::{Availability, ToolKind};
pub use edit_plan::{EditPlan, Editing};
pub use edit_recovery::finish_interrupted_write;
pub use file_view::FileView;
pub use offer::Offer;
