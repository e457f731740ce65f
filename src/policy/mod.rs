//! The permission table. It sees a parsed command or a resolved path, the user's settings and
//! facts about the disk. It never reads what the model or a tool has said.
//!
//! Start at `decide`. It takes a call apart, each part adds what the rules say about it to the
//! `findings`, and the strictest finding wins.
//!
//! - The rules are those of `rules.toml` (`rules`, `rule_id`) and of the settings (`user_rules`).
//! - `shell` flattens a script into simple commands, and `wrappers` finds commands inside others.
//! - `command` judges each program, `operands` and `find` work out which files it touches, and
//!   `paths` and `unsaved` judge those files.
//! - `hosts` judges the hosts that a call names, or that `downloads` finds in its command.

mod arguments;
mod command;
mod decide;
mod downloads;
mod find;
mod findings;
mod git_options;
mod host_names;
mod hosts;
mod operands;
mod path_names;
mod paths;
mod request;
mod rule_id;
mod rules;
mod secrets;
mod shell;
mod simple_command;
mod special_cases;
mod table;
mod unsaved;
mod user_rules;
mod wrappers;

#[cfg(test)]
mod tests;

pub use hosts::allowed_hosts;
pub use path_names::normalize;
pub use request::AccessRequest;
pub(crate) use rule_id::ToolRule;
pub use rules::{approvable_names, built_in};
pub use secrets::{CREDENTIAL_PATHS, is_secret_name};
pub use table::{Disk, Located, Table, intended};
pub use user_rules::{PathTools, SHELL, UserRule, hidden_patterns, hides};
