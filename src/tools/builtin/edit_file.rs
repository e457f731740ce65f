//! `edit_file`: replaces pieces of text in one file.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{ToolSchema, count};
use crate::edit;
use crate::tools::action::Meaning;
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::edit_plan::{Draft, EditContext, Editing, ShownEdit};
use crate::tools::offer::{Offer, hide_parameters, schema};

pub const TOOL: Description = Description {
    name: "edit_file",
    aliases: &["edit", "multiedit"],
    replaces: None,
    kind: ToolKind::Edit,
    rules: RuleUse::AllWrites,
    availability: Availability::Everyone,
    offer,
    parse,
};

/// Replace text that occurs once in a file. The result shows the changed lines.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EditFile {
    #[serde(
        alias = "file_path",
        alias = "filePath",
        alias = "file",
        alias = "filename"
    )]
    path: String,
    #[serde(
        alias = "old_str",
        alias = "oldString",
        alias = "oldText",
        alias = "old_text",
        alias = "old"
    )]
    old_string: Option<String>,
    #[serde(
        alias = "new_str",
        alias = "newString",
        alias = "newText",
        alias = "new_text",
        alias = "new"
    )]
    new_string: Option<String>,
    #[serde(default, alias = "replaceAll")]
    replace_all: bool,
    /// Several replacements instead, made together or not at all
    #[serde(default)]
    edits: Vec<Replacement>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replacement {
    #[serde(
        alias = "old_str",
        alias = "oldString",
        alias = "oldText",
        alias = "old_text",
        alias = "old"
    )]
    old_string: String,
    #[serde(
        alias = "new_str",
        alias = "newString",
        alias = "newText",
        alias = "new_text",
        alias = "new"
    )]
    new_string: String,
    #[schemars(skip)]
    #[serde(default, alias = "replaceAll")]
    replace_all: bool,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.read_only || run.patches {
        return None;
    }
    let mut tool = schema::<EditFile>(TOOL.name);
    if run.lean {
        hide_parameters(&mut tool, &["edits"]);
    }
    Some(tool)
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let mut call: EditFile = arguments.read()?;
    // From here on, `edits` holds every replacement.
    let has_list = !call.edits.is_empty();
    match (call.old_string.take(), call.new_string.take()) {
        (None, None) if has_list => {}
        (Some(old), Some(new)) if has_list && old.is_empty() && new.is_empty() => {}
        (Some(old_string), Some(new_string)) => {
            let first = Replacement {
                old_string,
                new_string,
                replace_all: call.replace_all,
            };
            call.edits.insert(0, first);
        }
        _ => return Err("Give both old_string and new_string.".into()),
    }
    Ok(Meaning::editing(vec![call.path.clone()], call))
}

impl Editing for EditFile {
    fn plan(&self, context: &EditContext, draft: &mut Draft) -> Result<(), String> {
        let file = draft.open(context, &self.path)?;
        let mut remarks = String::new();
        for (index, replacement) in self.edits.iter().enumerate() {
            let is_blank = file.text.as_ref().is_none_or(String::is_empty);
            if is_blank && replacement.old_string.is_empty() {
                file.text = Some(context.restore_secrets(&replacement.new_string, ""));
                continue;
            }
            let text = file.existing_text(context.files)?;
            let old = context.restore_secrets(&replacement.old_string, text);
            let new = context.restore_secrets(&replacement.new_string, text);
            let edited = edit::replace(text, &old, &new, replacement.replace_all)
                .map_err(|error| self.refusal(index, &error))?;
            let label = self.label(index);
            if let Some(difference) = edited.overlooked {
                _ = writeln!(remarks, "[{label}matched apart from {difference}]");
            }
            if edited.replacements > 1 {
                let replacements = count(edited.replacements, "replacement");
                _ = writeln!(remarks, "[{label}{replacements}]");
            }
            file.text = Some(edited.text);
        }
        draft.remarks = remarks;
        Ok(())
    }

    fn shown(&self) -> Vec<ShownEdit<'_>> {
        let mut shown = Vec::new();
        for replacement in &self.edits {
            shown.push(ShownEdit {
                path: &self.path,
                old: Some(&replacement.old_string),
                new: &replacement.new_string,
            });
        }
        shown
    }
}

impl EditFile {
    /// Names one replacement, where there are several.
    fn label(&self, index: usize) -> String {
        if self.edits.len() > 1 {
            format!("Edit {}: ", index + 1)
        } else {
            String::new()
        }
    }

    fn refusal(&self, index: usize, error: &str) -> String {
        let mut refusal = format!("Nothing was changed. {}{error}", self.label(index));
        if index > 0 {
            refusal += "\n[That is with the earlier edits, which were not saved. Send all again.]";
        }
        refusal
    }
}
