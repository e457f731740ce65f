//! `plan`: sets the to-do list, which people see and which outlasts compaction.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Memo, PlanItem, ToolResult, ToolSchema};
use crate::tools::action::{Action, Meaning, ReadContext, Reading, within_the_run};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "plan",
    aliases: &["todowrite", "update_plan"],
    replaces: None,
    kind: ToolKind::Planning,
    rules: RuleUse::Unused,
    availability: Availability::Everyone,
    offer,
    parse,
};

const ITEMS_MAX: usize = 40;

/// Set your to-do list, for work of many steps.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SetPlan {
    #[serde(alias = "todos", alias = "plan", alias = "steps")]
    items: Vec<PlanItem>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || run.read_only {
        return None;
    }
    Some(schema::<SetPlan>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: SetPlan = arguments.read()?;
    let action = Action::Read(Box::new(call));
    Ok(Meaning::pathless(String::new(), within_the_run(), action))
}

/// The list is stored with the result, so the call itself changes nothing.
impl Reading for SetPlan {
    fn run(&self, _: &ReadContext) -> anyhow::Result<ToolResult> {
        if self.items.len() > ITEMS_MAX {
            let message = format!("A plan has at most {ITEMS_MAX} steps.");
            return Ok(ToolResult::error(message));
        }
        Ok(ToolResult::ok("Saved.").with(Memo::Plan(self.items.clone())))
    }
}
