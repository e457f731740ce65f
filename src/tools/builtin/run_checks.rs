//! `run_checks`: asks the gate for its verdict before the model is done.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Reach, ToolSchema};
use crate::policy::{AccessRequest, ToolRule};
use crate::tools::action::{Action, Meaning, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "run_checks",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Process,
    rules: RuleUse::Unused,
    availability: Availability::MainAgentThatWrites,
    offer,
    parse,
};

/// Get the verdict of the checks now. They are not repeated when you finish.
#[derive(Debug, Deserialize, JsonSchema)]
struct RunChecks {
    /// A command that has to pass too, from now on.
    add: Option<String>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || run.read_only || !run.has_checks {
        return None;
    }
    Some(schema::<RunChecks>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let RunChecks { add } = arguments.read()?;
    // Only the permission is settled here. The machine adds the check once the call is permitted.
    let access = match add {
        Some(command) if !command.trim().is_empty() => AccessRequest::Shell {
            command,
            network: false,
            hosts: Vec::new(),
        },
        Some(_) | None => by_rule(ToolRule::Delegate, "", Reach::Anything),
    };
    Ok(Meaning::pathless(String::new(), access, Action::RunChecks))
}
