//! `job`: follows or stops a command that runs in the background.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Reach, ToolSchema};
use crate::policy::ToolRule;
use crate::tools::action::{Action, JobRequest, JobVerb, Meaning, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "job",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Process,
    rules: RuleUse::Unused,
    availability: Availability::Everyone,
    offer,
    parse,
};

/// Get a background job's new output, wait for its end, or stop it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobCall {
    #[serde(alias = "job")]
    id: Option<u64>,
    #[serde(default)]
    action: JobVerb,
    #[schemars(skip)]
    timeout: Option<u64>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || run.read_only {
        return None;
    }
    Some(schema::<JobCall>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: JobCall = arguments.read()?;
    let id = call.id.map(|id| id.to_string()).unwrap_or_default();
    let subject = format!("{} {id}", call.action);
    // The job may have changed any file since it was last looked at.
    let access = by_rule(ToolRule::Delegate, "", Reach::Anything);
    let action = Action::AttendJob(JobRequest {
        id: call.id,
        verb: call.action,
        timeout_seconds: call.timeout,
    });
    Ok(Meaning::pathless(subject, access, action))
}
