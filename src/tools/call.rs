//! Finds the tool that the model has called, and lets it read the arguments.

use serde_json::Value;

use super::action::{Action, Meaning, by_rule};
use super::arguments::Arguments;
use super::builtin::mcp;
use super::catalogue::{named, own_name};
use super::description::Availability;
use super::edit_plan::ShownEdit;
use crate::context::clip;
use crate::domain::{Prompt, Reach, ToolCall, nearest};
use crate::policy::ToolRule;

/// A call that has been understood.
#[derive(Debug)]
pub struct Call {
    /// The name that rules, hooks and roles know it by.
    pub name: String,
    pub availability: Availability,
    pub meaning: Meaning,
}

impl Call {
    pub fn parse(call: &ToolCall, prompt: &Prompt) -> Result<Self, String> {
        let arguments = Arguments::new(&call.arguments)?;
        let lower_case = call.name.trim_start_matches("functions.").to_lowercase();
        // An embedder's tool may bear another agent's name for one of ours.
        let name = if prompt.offers(&call.name) {
            &lower_case
        } else {
            own_name(&lower_case)
        };
        if let Some(tool) = named(name)
            && (tool.availability != Availability::WhereOffered || prompt.offers(name))
        {
            let meaning = (tool.parse)(&arguments)?;
            return Ok(Self::new(name, tool.availability, meaning));
        }
        let arguments = arguments.object()?;
        let meaning = if name.starts_with(mcp::PREFIX) && prompt.offers(mcp::TOOL.name) {
            Meaning::mcp_call(call.name.clone(), arguments)
        } else if prompt.offers(&call.name) {
            embedded_call(call.name.clone(), arguments.into())
        } else {
            return Err(no_such_tool(call, name, prompt));
        };
        Ok(Self::new(&call.name, Availability::WhereOffered, meaning))
    }

    fn new(tool: &str, availability: Availability, meaning: Meaning) -> Self {
        // An MCP tool keeps its own name when it is called through our `mcp` tool.
        let name = if let Action::CallMcp { name, .. } = &meaning.action {
            name.clone()
        } else {
            tool.to_owned()
        };
        Self {
            name,
            availability,
            meaning,
        }
    }

    /// What the call would change, going by its arguments alone. Empty unless it is an edit.
    pub fn shown_edits(&self) -> Vec<ShownEdit<'_>> {
        if let Action::Edit(editing) = &self.meaning.action {
            editing.shown()
        } else {
            Vec::new()
        }
    }
}

/// A call for a person: its tool, and what it is about.
pub fn describe(call: &ToolCall, prompt: &Prompt) -> (String, String) {
    match Call::parse(call, prompt) {
        Ok(parsed) => (parsed.name, parsed.meaning.subject),
        Err(_) => (call.name.clone(), call.arguments.clone()),
    }
}

fn embedded_call(name: String, arguments: Value) -> Meaning {
    let subject = arguments.to_string();
    let access = by_rule(ToolRule::ExternalTool, "", Reach::Anything);
    Meaning::pathless(subject, access, Action::CallEmbedded { name, arguments })
}

fn no_such_tool(call: &ToolCall, name: &str, prompt: &Prompt) -> String {
    let names: Vec<&str> = prompt.tools.iter().map(|tool| tool.name.as_str()).collect();
    let suggestion = match nearest(name, names.iter().copied()) {
        Some(meant) => format!(" Did you mean {meant}?"),
        None => String::new(),
    };
    format!(
        "There is no tool `{}`.{suggestion} The tools are: {}.",
        clip(&call.name, 80),
        names.join(", ")
    )
}
