//! The lists of tools that other modules need, each derived from the tools' descriptions.

use std::sync::LazyLock;

use super::builtin::{ALL, edit_file};
use super::description::{Description, RuleUse, ToolKind};
use super::offer::Offer;
use crate::domain::{Role, ToolSchema};
use crate::policy::PathTools;

pub(super) fn named(name: &str) -> Option<&'static Description> {
    ALL.iter().find(|tool| tool.name == name)
}

/// Our name for what another agent calls `name`, or else `name` itself.
pub(super) fn own_name(name: &str) -> &str {
    match ALL.iter().find(|tool| tool.aliases.contains(&name)) {
        Some(tool) => tool.name,
        None => name,
    }
}

/// Our name for a tool that a role file lists. Only a tool's first alias counts there, so that a new
/// alias never lets a role do more than it could.
pub fn listed_name(name: &str) -> &str {
    match ALL.iter().find(|tool| tool.aliases.first() == Some(&name)) {
        Some(tool) => tool.name,
        None => name,
    }
}

/// MCP tools and an embedder's tools are `Other`.
pub fn kind_of(name: &str) -> ToolKind {
    match named(name) {
        Some(tool) => tool.kind,
        None => ToolKind::Other,
    }
}

pub fn offered(offer: &Offer) -> Vec<ToolSchema> {
    ALL.iter().filter_map(|tool| (tool.offer)(offer)).collect()
}

/// The built-in tools that a permission rule or `--approve` can name.
pub fn rule_names<'a>() -> impl Iterator<Item = &'a str> {
    let ruled = ALL.iter().filter(|tool| tool.rules != RuleUse::Unused);
    ruled.map(|tool| tool.name)
}

/// The tools whose rules hold for every read, and for every write, of a path.
pub fn path_tools() -> &'static PathTools {
    static TOOLS: LazyLock<PathTools> = LazyLock::new(|| {
        let mut tools = PathTools::default();
        for tool in ALL {
            match tool.rules {
                RuleUse::AllReads => tools.reading.push(tool.name),
                RuleUse::AllWrites => tools.writing.push(tool.name),
                RuleUse::OwnCalls | RuleUse::Unused => {}
            }
        }
        // The rule that "always" saves bears the first name.
        tools
            .writing
            .sort_by_key(|name| *name != edit_file::TOOL.name);
        tools
    });
    &TOOLS
}

/// Whether a sub-agent in `role` has the tool `name`. A role that lists no tool has them all.
pub fn role_permits(role: &Role, name: &str) -> bool {
    let replaced = named(name).and_then(|tool| tool.replaces);
    let covers = |listed: &String| {
        let needs_the_search = name == "mcp" && listed.starts_with("mcp");
        let lists_all_mcp_tools = listed == "mcp" && name.starts_with("mcp__");
        listed == name || replaced == Some(listed) || needs_the_search || lists_all_mcp_tools
    };
    role.tools.is_empty() || role.tools.iter().any(covers)
}
