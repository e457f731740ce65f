//! `write_file`: creates a file, or replaces all of one.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::ToolSchema;
use crate::tools::action::Meaning;
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::edit_plan::{Draft, EditContext, Editing, ShownEdit};
use crate::tools::offer::{Offer, schema};
use crate::tools::planned_file::EditDetail;

pub const TOOL: Description = Description {
    name: "write_file",
    aliases: &["write"],
    replaces: None,
    kind: ToolKind::Edit,
    rules: RuleUse::AllWrites,
    availability: Availability::Everyone,
    offer,
    parse,
};

/// Create a file, or replace one that you have read in full.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteFile {
    #[serde(
        alias = "file_path",
        alias = "filePath",
        alias = "file",
        alias = "filename"
    )]
    path: String,
    #[serde(alias = "contents", alias = "text", alias = "file_text")]
    content: String,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.read_only {
        return None;
    }
    Some(schema::<WriteFile>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: WriteFile = arguments.read()?;
    Ok(Meaning::editing(vec![call.path.clone()], call))
}

impl Editing for WriteFile {
    fn plan(&self, context: &EditContext, draft: &mut Draft) -> Result<(), String> {
        draft.detail = EditDetail::LineCount;
        let file = draft.open(context, &self.path)?;
        context.overwrite(file, &self.content)
    }

    fn shown(&self) -> Vec<ShownEdit<'_>> {
        vec![ShownEdit {
            path: &self.path,
            old: None,
            new: &self.content,
        }]
    }
}
