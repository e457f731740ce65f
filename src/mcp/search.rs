//! Finds the MCP tools that fit the model's query, and lists them.

use std::fmt::Write;

use rmcp::model::Tool;
use serde_json::Value;

use crate::context::clip;

/// More matches than this are listed without their arguments.
const DETAILED_MAX: usize = 6;
const SUMMARY_CHARS_MAX: usize = 80;

/// A server's tool, under the name by which the model calls it.
pub struct OfferedTool<'a> {
    full_name: String,
    tool: &'a Tool,
}

impl<'a> OfferedTool<'a> {
    pub fn new(server: &str, tool: &'a Tool) -> Self {
        let full_name = format!("mcp__{server}__{}", tool.name);
        Self { full_name, tool }
    }

    fn description(&self) -> &str {
        self.tool.description.as_deref().unwrap_or_default()
    }
}

/// What the model searches for, in lower case.
pub struct McpQuery {
    whole: String,
    words: Vec<String>,
}

impl McpQuery {
    pub fn new(query: &str) -> Self {
        let whole = query.to_lowercase();
        let words = whole
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .filter(|word| !word.is_empty() && *word != "mcp")
            .map(str::to_owned)
            .collect();
        Self { whole, words }
    }

    pub fn names_server(&self, server: &str) -> bool {
        self.words.contains(&server.to_lowercase())
    }

    /// Keeps the tools that score at least two thirds of the best score.
    pub fn keep_best(&self, tools: &mut Vec<OfferedTool>) {
        let best = tools.iter().map(|tool| self.score(tool)).max().unwrap_or(0);
        tools.retain(|tool| self.score(tool) * 3 >= best * 2);
    }

    fn score(&self, offered: &OfferedTool) -> usize {
        let name = offered.full_name.to_lowercase();
        let description = offered.description().to_lowercase();
        let mut score = 0;
        if name == self.whole || offered.tool.name.to_lowercase() == self.whole {
            score += 100;
        }
        for word in &self.words {
            if name.contains(word.as_str()) {
                score += 2;
            }
            if description.contains(word.as_str()) {
                score += 1;
            }
        }
        score
    }
}

/// A few tools are listed in full, and many with one line each.
pub fn list(tools: &[OfferedTool]) -> String {
    let mut text = String::new();
    if tools.len() <= DETAILED_MAX {
        for offered in tools {
            let description = clip(offered.description(), 1500);
            let schema = Value::from((*offered.tool.input_schema).clone()).to_string();
            _ = writeln!(text, "{}: {description}", offered.full_name);
            _ = writeln!(text, "  arguments: {}", clip(&schema, 6000));
        }
        return text;
    }
    for offered in tools {
        let first_line = offered.description().chars().take_while(|c| *c != '\n');
        let summary: String = first_line.take(SUMMARY_CHARS_MAX).collect();
        _ = writeln!(text, "{}: {summary}", offered.full_name);
    }
    text.push_str("Search for one by name to see its arguments.");
    text
}
