//! `symbols`: outlines files and finds definitions, by parsing them on demand.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{ToolResult, ToolSchema};
use crate::policy::AccessRequest;
use crate::syntax::{Definition, Language, ParsedSource, SOURCE_BYTES_MAX};
use crate::text::read_text;
use crate::tools::action::{
    Action, Meaning, ReadContext, Reading, SymbolQuery, SymbolQuestion, answer,
};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::file_view::FileView;
use crate::tools::listing::FileMatches;
use crate::tools::offer::{Offer, hide_parameters, schema};

pub const TOOL: Description = Description {
    name: "symbols",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Search,
    rules: RuleUse::OwnCalls,
    availability: Availability::Everyone,
    offer,
    parse,
};

/// Beyond this, an outline would be cut anyway.
const OUTLINED_FILES_MAX: usize = 400;
const FULL_DEFINITIONS_MAX: usize = 3;
const BODY_LINES_MAX: usize = 60;
const LINE_BYTES_MAX: usize = 300;

/// Outline a file or folder, or with `name`, show where that is defined. Rust, Python, JS, TS, Go.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Symbols {
    #[serde(alias = "file_path")]
    path: Option<String>,
    #[serde(alias = "symbol")]
    name: Option<String>,
    /// Ask the language server about `name` in the file `path`
    query: Option<SymbolQuery>,
    /// Where `name` is, for a query
    line: Option<usize>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean {
        return None;
    }
    let mut tool = schema::<Symbols>(TOOL.name);
    if !run.has_language_server {
        hide_parameters(&mut tool, &["query", "line"]);
    }
    Some(tool)
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: Symbols = arguments.read()?;
    let root = call.root().to_owned();
    let subject = call.name.as_ref().unwrap_or(&root).clone();
    let Some(query) = call.query else {
        return Ok(Meaning::reading(subject, root, call));
    };
    Ok(Meaning {
        subject,
        access: AccessRequest::Read(root.clone().into()),
        paths: vec![root],
        action: Action::AskLanguageServer(SymbolQuestion {
            query,
            path: call.path,
            name: call.name,
            line: call.line,
        }),
    })
}

impl Reading for Symbols {
    fn run(&self, context: &ReadContext) -> anyhow::Result<ToolResult> {
        Ok(answer(self.look_up(&context.files)))
    }
}

impl Symbols {
    fn root(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn look_up(&self, files: &FileView) -> Result<String, String> {
        let root = files.locate_existing(self.root())?;
        match self.name.as_deref() {
            None | Some("") => outline(files, &root),
            Some(name) => definitions(files, &root, name),
        }
    }
}

/// `None` for a file that is too large, or in a language that we cannot parse.
fn source_text(path: &Path) -> Option<String> {
    Language::of(path)?;
    if path.metadata().ok()?.len() > SOURCE_BYTES_MAX as u64 {
        return None;
    }
    read_text(path).ok()
}

/// Every definition of one file, or the top-level names of each file in a folder.
fn outline(files: &FileView, root: &Path) -> Result<String, String> {
    let is_one_file = root.is_file();
    let sources = AtomicUsize::new(0);
    let outline_file = |path: &Path| {
        let source = source_text(path)?;
        if sources.fetch_add(1, Ordering::Relaxed) >= OUTLINED_FILES_MAX {
            return None;
        }
        let definitions = ParsedSource::parse(path, &source)?.outline();
        let text = if is_one_file {
            full_outline(&definitions)
        } else {
            format!("{}: {}\n", files.show(path), top_level_names(&definitions))
        };
        Some(FileMatches { text, matches: 1 })
    };
    let listing = files.search_files(root, None, || outline_file)?;
    if sources.into_inner() > OUTLINED_FILES_MAX {
        return Err(format!(
            "There are over {OUTLINED_FILES_MAX} source files here. Give a smaller folder, or a \
             name."
        ));
    }
    let text = listing.render(None, "Give a smaller path.");
    if text.is_empty() {
        return Err("No definitions in Rust, Python, JavaScript, TypeScript or Go here.".into());
    }
    Ok(text)
}

fn full_outline(definitions: &[Definition]) -> String {
    let mut text = String::new();
    for definition in definitions {
        let (first, last) = definition.lines;
        let indent = "  ".repeat(definition.depth);
        _ = writeln!(text, "{first}-{last}\t{indent}{}", definition.header);
    }
    text
}

fn top_level_names(definitions: &[Definition]) -> String {
    let top_level = definitions.iter().filter(|one| one.depth == 0);
    let mut names: Vec<&str> = top_level.map(|one| one.name.as_str()).collect();
    names.dedup();
    names.join(", ")
}

/// `qualified` may be a bare name, `Type.method` or `module::function`.
fn definitions(files: &FileView, root: &Path, qualified: &str) -> Result<String, String> {
    let mut parts = qualified.rsplit(['.', ':']).filter(|part| !part.is_empty());
    let name = parts.next().unwrap_or(qualified);
    let parent = parts.next();
    let search_file = |path: &Path| {
        let source = source_text(path)?;
        if !source.contains(name) {
            return None;
        }
        let mut text = String::new();
        let mut matches = 0;
        for definition in ParsedSource::parse(path, &source)?.outline() {
            let is_inside = |parent| belongs_to(&definition, path, parent);
            if definition.name == name && parent.is_none_or(is_inside) {
                show_definition(&files.show(path), &source, &definition, &mut text);
                matches += 1;
            }
        }
        if matches == 0 {
            return None;
        }
        Some(FileMatches { text, matches })
    };
    let listing = files.search_files(root, None, || search_file)?;
    if listing.files == 0 {
        return Err(format!("No definition of {qualified} was found. Try grep."));
    }
    let are_many = listing.matches > FULL_DEFINITIONS_MAX;
    let text = listing.render(Some("definitions"), "Give a path, or Type.name.");
    if are_many {
        return Ok(first_lines_only(&text));
    }
    Ok(text)
}

/// Whether `parent` is the type around the definition, or its file or one of its folders.
fn belongs_to(definition: &Definition, path: &Path, parent: &str) -> bool {
    let is_parent = |part| Path::new(part).file_stem() == Some(parent.as_ref());
    definition.parent.as_deref() == Some(parent) || path.iter().any(is_parent)
}

/// Adds the definition's place to `text`, and then its numbered lines.
fn show_definition(file_name: &str, source: &str, definition: &Definition, text: &mut String) {
    let (first, last) = definition.lines;
    _ = writeln!(text, "{file_name}:{first}-{last}");
    let body = source.lines().enumerate().take(last).skip(first - 1);
    for (index, line) in body.take(BODY_LINES_MAX) {
        let start = &line[..line.floor_char_boundary(LINE_BYTES_MAX)];
        _ = writeln!(text, "{}\t{start}", index + 1);
    }
    if last - first >= BODY_LINES_MAX {
        let next = first + BODY_LINES_MAX;
        _ = writeln!(text, "[Go on with read_file offset={next}.]");
    }
}

/// Keeps each place and the first line of code under it, which is enough to tell many apart.
fn first_lines_only(text: &str) -> String {
    let mut kept = String::new();
    let mut follows_code = false;
    for line in text.lines() {
        let is_code = line.contains('\t');
        if !(is_code && follows_code) {
            _ = writeln!(kept, "{line}");
        }
        follows_code = is_code;
    }
    kept
}
