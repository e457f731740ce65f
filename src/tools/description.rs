//! What a built-in tool says about itself. Every list of tools is derived from these descriptions.

use super::action::Meaning;
use super::arguments::Arguments;
use super::offer::Offer;
use crate::domain::ToolSchema;

pub struct Description {
    pub name: &'static str,
    /// What other agents call it, in lower case. Models use all of them, and role files the first.
    pub aliases: &'static [&'static str],
    /// The tool that some models get this one in place of. A role that lists that one has both.
    pub replaces: Option<&'static str>,
    pub kind: ToolKind,
    pub rules: RuleUse,
    pub availability: Availability,
    /// The schema for a run, or `None` if that run is not offered the tool.
    pub offer: fn(&Offer) -> Option<ToolSchema>,
    /// Reads one call, and says what it reaches and how it is carried out.
    pub parse: fn(&Arguments) -> Result<Meaning, String>,
}

/// What a tool is for, which decides how its calls are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    /// Runs a command of the model's choosing.
    Command,
    /// Runs or follows commands that were chosen earlier.
    Process,
    Web,
    Planning,
    Other,
}

impl ToolKind {
    /// Whether it does no more than look at files.
    pub fn only_looks(self) -> bool {
        matches!(self, Self::Read | Self::Search)
    }

    /// Whether the model can use it to change files.
    pub fn changes_files(self) -> bool {
        matches!(self, Self::Edit | Self::Command)
    }
}

/// What it means when a permission rule names the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleUse {
    /// The rule holds for every read of a path, by any tool or command.
    AllReads,
    /// The rule holds for every write to a path, by any tool or command.
    AllWrites,
    /// The rule holds for this tool's calls.
    OwnCalls,
    /// People have no reason to write a rule for it.
    Unused,
}

/// Who may call a tool. Models call tools that they were not offered, and mostly that is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Everyone,
    /// It needs settings, so it exists only in a run that was offered it.
    WhereOffered,
    /// Sub-agents may not call it.
    MainAgent,
    /// Neither sub-agents nor runs that only read may call it.
    MainAgentThatWrites,
}
