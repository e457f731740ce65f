//! `ask_user`: puts a question to the person at the terminal or in the editor.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::ToolSchema;
use crate::tools::action::{Action, Meaning, within_the_run};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "ask_user",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Other,
    rules: RuleUse::Unused,
    availability: Availability::Everyone,
    offer,
    parse,
};

/// Ask the user a question that you cannot settle yourself.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AskUser {
    question: String,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || !run.attended {
        return None;
    }
    Some(schema::<AskUser>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let AskUser { question } = arguments.read()?;
    let action = Action::AskUser(question.clone());
    Ok(Meaning::pathless(question, within_the_run(), action))
}
