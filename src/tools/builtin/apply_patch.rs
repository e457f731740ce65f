//! `apply_patch`: adds, changes, moves and deletes files, in the format that GPT models know.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::ToolSchema;
use crate::edit::{FilePatch, PatchOperation, parse_patch};
use crate::tools::action::Meaning;
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::edit_plan::{Draft, EditContext, Editing, ShownEdit};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "apply_patch",
    aliases: &[],
    replaces: Some("edit_file"),
    kind: ToolKind::Edit,
    rules: RuleUse::AllWrites,
    availability: Availability::Everyone,
    offer,
    parse,
};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(
    description = "Edit files with a patch: `*** Begin Patch`; then `*** Update File: PATH` with \
                   `@@` hunks of ` `, `-` and `+` lines, `*** Add File: PATH` or \
                   `*** Delete File: PATH`; then `*** End Patch`."
)]
struct ApplyPatch {
    #[serde(alias = "patch", alias = "patchText")]
    input: String,
}

#[derive(Debug)]
struct ParsedPatch(Vec<FilePatch>);

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.read_only || !run.patches {
        return None;
    }
    Some(schema::<ApplyPatch>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    // Some models send the bare patch, with no JSON around it.
    let patches = if arguments.object().is_ok() {
        parse_patch(&arguments.read::<ApplyPatch>()?.input)?
    } else {
        parse_patch(arguments.text)?
    };
    let mut paths: Vec<String> = patches.iter().map(|patch| patch.path.clone()).collect();
    for patch in &patches {
        if let PatchOperation::Update {
            move_to: Some(target),
            ..
        } = &patch.operation
        {
            paths.push(target.clone());
        }
    }
    Ok(Meaning::editing(paths, ParsedPatch(patches)))
}

impl Editing for ParsedPatch {
    fn plan(&self, context: &EditContext, draft: &mut Draft) -> Result<(), String> {
        for patch in &self.0 {
            if let Err(error) = plan_file(patch, context, draft) {
                return Err(format!("Nothing was changed. {}: {error}", patch.path));
            }
        }
        Ok(())
    }

    fn shown(&self) -> Vec<ShownEdit<'_>> {
        let mut shown = Vec::new();
        for patch in &self.0 {
            for (old, new) in patch.operation.texts() {
                shown.push(ShownEdit {
                    path: &patch.path,
                    old: Some(old),
                    new,
                });
            }
        }
        shown
    }
}

fn plan_file(patch: &FilePatch, context: &EditContext, draft: &mut Draft) -> Result<(), String> {
    let file = draft.open(context, &patch.path)?;
    let (move_to, hunks) = match &patch.operation {
        PatchOperation::Add(content) => return context.overwrite(file, content),
        PatchOperation::Delete => {
            context.refuse_link(&patch.path)?;
            file.existing_text(context.files)?;
            file.text = None;
            return Ok(());
        }
        PatchOperation::Update { move_to, hunks } => (move_to, hunks),
    };
    if move_to.is_some() {
        context.refuse_link(&patch.path)?;
    }
    let text = file.existing_text(context.files)?;
    let hunks = hunks.map(|part| context.restore_secrets(part, text));
    let patched = hunks.apply(text)?;
    let Some(move_to) = move_to else {
        file.text = Some(patched);
        return Ok(());
    };

    // A moved file keeps its mode and its encoding.
    let permissions = file.real.metadata().map(|file| file.permissions());
    let original = file.original.clone();
    file.text = None;
    let target = draft.open(context, move_to)?;
    if target.text.is_some() {
        return Err(format!("{move_to} exists already."));
    }
    target.text = Some(patched);
    target.permissions = permissions.ok();
    target.original = original;
    target.known = false;
    Ok(())
}
