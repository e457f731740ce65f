//! `glob`: finds files by name.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{ToolResult, ToolSchema};
use crate::tools::action::{Meaning, ReadContext, Reading, answer};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::file_view::FileView;
use crate::tools::listing::{FileMatches, search_subject};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "glob",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Search,
    rules: RuleUse::AllReads,
    availability: Availability::Everyone,
    offer,
    parse,
};

/// List files that match a pattern like src/**/*.rs.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Glob {
    #[serde(alias = "glob")]
    pattern: String,
    #[schemars(skip)]
    path: Option<String>,
}

fn offer(_: &Offer) -> Option<ToolSchema> {
    Some(schema::<Glob>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: Glob = arguments.read()?;
    let subject = search_subject(&call.pattern, call.path.as_deref());
    Ok(Meaning::reading(subject, call.root().to_owned(), call))
}

impl Reading for Glob {
    fn run(&self, context: &ReadContext) -> anyhow::Result<ToolResult> {
        Ok(answer(self.list(&context.files)))
    }
}

impl Glob {
    fn root(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn list(&self, files: &FileView) -> Result<String, String> {
        let root = files.locate_existing(self.root())?;
        // A pattern that starts in the user's checkout means the same files in the worktree.
        let pattern = match Path::new(&self.pattern).strip_prefix(&files.place.origin) {
            Ok(inside) => files.place.workdir.join(inside).display().to_string(),
            Err(_) => self.pattern.clone(),
        };
        let name_file = |path: &Path| {
            let text = files.show(path) + "\n";
            Some(FileMatches { text, matches: 1 })
        };
        let listing = files.search_files(&root, Some(&pattern), || name_file)?;
        if listing.files == 0 {
            let advice = "No files match. Ignored folders are searched only when given as `path`.";
            return Ok(advice.into());
        }
        Ok(listing.render(None, "Narrow the pattern."))
    }
}
