//! `mcp`: finds and calls the tools of MCP servers, so that their schemas stay out of the prompt.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::domain::ToolSchema;
use crate::tools::action::{Action, Meaning, within_the_run};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "mcp",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Other,
    rules: RuleUse::Unused,
    availability: Availability::WhereOffered,
    offer,
    parse,
};

/// An MCP tool's full name is `mcp__SERVER__TOOL`.
pub const PREFIX: &str = "mcp__";

/// Find MCP tools and their arguments with `search` (empty lists all), then call one by its full name.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct McpCall {
    search: Option<String>,
    tool: Option<String>,
    arguments: Option<Map<String, Value>>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.mcp_servers.is_empty() {
        return None;
    }
    let mut patterns = Vec::new();
    for server in run.mcp_servers {
        patterns.push(format!("{PREFIX}{server}__*"));
    }
    let mut tool = schema::<McpCall>(TOOL.name);
    tool.description += &format!(" There are: {}", patterns.join(", "));
    Some(tool)
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: McpCall = arguments.read()?;
    let Some(name) = call.tool else {
        let words = call.search.unwrap_or_default();
        let action = Action::SearchMcp(words.clone());
        return Ok(Meaning::pathless(words, within_the_run(), action));
    };
    if !name.starts_with(PREFIX) {
        return Err("Give the tool's full name, mcp__SERVER__TOOL.".into());
    }
    Ok(Meaning::mcp_call(name, call.arguments.unwrap_or_default()))
}
