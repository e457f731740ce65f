//! `remember`: saves a note that later runs in this repository are given.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::ToolSchema;
use crate::tools::action::{Action, Meaning, within_the_run};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "remember",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Other,
    rules: RuleUse::OwnCalls,
    availability: Availability::MainAgentThatWrites,
    offer,
    parse,
};

/// Save a lasting fact or convention of this repository for later runs.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    #[serde(alias = "note", alias = "fact", alias = "content")]
    text: String,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || !run.remembers {
        return None;
    }
    Some(schema::<Remember>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let Remember { text } = arguments.read()?;
    let action = Action::Remember(text.clone());
    Ok(Meaning::pathless(text, within_the_run(), action))
}
