//! What a tool call asks the table for.

use std::path::PathBuf;

use super::rule_id::ToolRule;
use crate::domain::Reach;

/// What a call asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum AccessRequest {
    Shell {
        command: String,
        /// It asks for the whole network.
        network: bool,
        /// The hosts that it asks to download from, as the model wrote them.
        hosts: Vec<String>,
    },
    Read(PathBuf),
    Write(Vec<PathBuf>),
    /// A call that one built-in rule covers; the user's rules match on `subject`.
    Other {
        rule: ToolRule,
        subject: String,
        reach: Reach,
    },
}
