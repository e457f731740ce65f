//! `agent`: hands a task to a sub-agent.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::clip;
use crate::domain::{Reach, ToolSchema};
use crate::policy::ToolRule;
use crate::tools::action::{Action, Meaning, SubTask, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "agent",
    aliases: &["task"],
    replaces: None,
    kind: ToolKind::Planning,
    rules: RuleUse::OwnCalls,
    availability: Availability::MainAgent,
    offer,
    parse,
};

const DEFAULT_ROLE: &str = "explorer";

/// Give a self-contained task to a sub-agent with a fresh context, and get its report.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentCall {
    #[serde(alias = "prompt")]
    task: String,
    #[serde(alias = "subagent_type")]
    role: Option<String>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || run.roles.is_empty() {
        return None;
    }
    let mut roles = Vec::new();
    for role in run.roles {
        roles.push(format!("{}: {}", role.name, clip(&role.description, 200)));
    }
    let mut tool = schema::<AgentCall>(TOOL.name);
    tool.parameters["properties"]["role"]["description"] = roles.join("; ").into();
    Some(tool)
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let AgentCall { task, role } = arguments.read()?;
    let role = role.unwrap_or_else(|| DEFAULT_ROLE.into());
    let subject = format!("{role}: {task}");
    // The engine knows the roles, and narrows the reach for one that only reads.
    let access = by_rule(ToolRule::Delegate, &role, Reach::Anything);
    let action = Action::Delegate(SubTask { role, task });
    Ok(Meaning::pathless(subject, access, action))
}
