//! `grep`: searches the text of files, in this process and in parallel.

use std::fmt::Write;
use std::path::Path;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{ToolResult, ToolSchema};
use crate::tools::action::{Meaning, ReadContext, Reading, answer};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::file_view::FileView;
use crate::tools::listing::{FileMatches, search_subject};
use crate::tools::offer::{Offer, hide_parameters, schema};

pub const TOOL: Description = Description {
    name: "grep",
    aliases: &[],
    replaces: None,
    kind: ToolKind::Search,
    rules: RuleUse::AllReads,
    availability: Availability::Everyone,
    offer,
    parse,
};

const LINE_BYTES_MAX: usize = 300;
const CONTEXT_MAX: usize = 30;
/// A file with a longer line is data, and is skipped from there on.
const BUFFER_BYTES_MAX: usize = 64 << 20;

/// Search files for a regular expression, skipping ignored ones.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grep {
    #[serde(alias = "query", alias = "regex")]
    pattern: String,
    path: Option<String>,
    /// Only files like *.py
    #[serde(alias = "include")]
    glob: Option<String>,
    /// Lines around each match
    #[serde(default, alias = "-C", alias = "-A", alias = "-B")]
    context: usize,
    #[serde(default, alias = "output_mode")]
    mode: GrepMode,
    #[serde(
        default,
        alias = "-i",
        alias = "case_insensitive",
        alias = "ignoreCase"
    )]
    ignore_case: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum GrepMode {
    #[default]
    #[serde(alias = "content")]
    Lines,
    #[serde(alias = "files_with_matches")]
    Files,
    Count,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    let mut tool = schema::<Grep>(TOOL.name);
    if run.lean {
        hide_parameters(&mut tool, &["mode", "context", "ignore_case"]);
    }
    Some(tool)
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: Grep = arguments.read()?;
    let subject = search_subject(&call.pattern, call.path.as_deref());
    Ok(Meaning::reading(subject, call.root().to_owned(), call))
}

impl Reading for Grep {
    fn run(&self, context: &ReadContext) -> anyhow::Result<ToolResult> {
        Ok(answer(self.search(&context.files)))
    }
}

impl Grep {
    fn root(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn search(&self, files: &FileView) -> Result<String, String> {
        let root = files.locate_existing(self.root())?;
        let (matcher, syntax_error) = self.matcher()?;
        let context = self.context.min(CONTEXT_MAX);
        let mut builder = SearcherBuilder::new();
        builder
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(BUFFER_BYTES_MAX))
            .before_context(context)
            .after_context(context);
        let listing = files.search_files(&root, self.glob.as_deref(), || {
            let mut searcher = builder.build();
            let matcher = matcher.clone();
            move |path: &Path| self.search_file(files, &mut searcher, &matcher, path)
        })?;
        if listing.files == 0 {
            return match syntax_error {
                None => Ok("No matches.".into()),
                Some(error) => Err(format!(
                    "No matches as plain text, and it is not a valid regular expression: {error}"
                )),
            };
        }
        let matches_are = match self.mode {
            GrepMode::Lines | GrepMode::Count => Some("matches"),
            GrepMode::Files => None,
        };
        Ok(listing.render(matches_are, "Narrow the pattern, path or glob."))
    }

    /// `parse(` is far more often meant as text than as a broken expression. So a pattern that does
    /// not compile is searched for as it stands, and its error comes with the matcher.
    fn matcher(&self) -> Result<(RegexMatcher, Option<grep_regex::Error>), String> {
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(self.ignore_case)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'));
        let error = match builder.build(&self.pattern) {
            Ok(matcher) => return Ok((matcher, None)),
            Err(error) => error,
        };
        match builder.fixed_strings(true).build(&self.pattern) {
            Ok(matcher) => Ok((matcher, Some(error))),
            Err(_) => Err(error.to_string()),
        }
    }

    fn search_file(
        &self,
        files: &FileView,
        searcher: &mut Searcher,
        matcher: &RegexMatcher,
        path: &Path,
    ) -> Option<FileMatches> {
        let mut lines = MatchedLines {
            files,
            path,
            name: None,
            mode: self.mode,
            text: String::new(),
            matches: 0,
        };
        _ = searcher.search_path(matcher, path, &mut lines);
        let matches = lines.matches;
        if matches == 0 {
            return None;
        }
        let text = match self.mode {
            GrepMode::Lines => lines.text,
            GrepMode::Files => format!("{}\n", files.show(path)),
            GrepMode::Count => format!("{}:{matches}\n", files.show(path)),
        };
        Some(FileMatches { text, matches })
    }
}

/// Collects what the searcher reports of one file.
struct MatchedLines<'a> {
    files: &'a FileView<'a>,
    path: &'a Path,
    /// Worked out at the first match, since most files have none.
    name: Option<String>,
    mode: GrepMode,
    text: String,
    matches: usize,
}

impl MatchedLines<'_> {
    fn push(&mut self, number: Option<u64>, separator: char, line: &[u8]) {
        if self.mode != GrepMode::Lines || self.text.len() > self.files.output_bytes {
            return;
        }
        let name = self.name.get_or_insert_with(|| self.files.show(self.path));
        let number = number.unwrap_or(0);
        let mut line = String::from_utf8_lossy(line);
        // A secret that the cut goes through would not be recognised later.
        if line.len() > LINE_BYTES_MAX {
            line = self.files.redactor.redact(&line).into_owned().into();
        }
        let end = line.floor_char_boundary(LINE_BYTES_MAX);
        let start = line[..end].trim_end();
        _ = write!(self.text, "{name}{separator}{number}{separator}{start}");
        if end < line.trim_end().len() {
            self.text.push_str(" [line cut]");
        }
        self.text.push('\n');
    }
}

/// Each method returns whether the search of the file goes on.
impl Sink for MatchedLines<'_> {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> std::io::Result<bool> {
        self.matches += 1;
        self.push(found.line_number(), ':', found.bytes());
        Ok(self.mode != GrepMode::Files)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> std::io::Result<bool> {
        self.push(around.line_number(), '-', around.bytes());
        Ok(true)
    }
}
