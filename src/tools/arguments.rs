//! Each tool's arguments. The schemas that the model sees are derived from these types, and their
//! doc comments are the descriptions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::domain::PlanItem;

const COMMAND_BYTES_MAX: usize = 120_000;

/// Run a bash command. Each call is a fresh shell in the working folder, without stdin or a terminal.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    #[serde(alias = "cmd", alias = "script")]
    pub command: String,
    /// Seconds
    pub timeout: Option<u64>,
    /// Leave it running as a job
    #[serde(default, alias = "run_in_background")]
    pub background: bool,
    /// Ask the user for network access
    #[serde(default)]
    pub network: bool,
    #[schemars(skip)]
    #[serde(alias = "cwd")]
    workdir: Option<String>,
    #[schemars(skip)]
    timeout_ms: Option<u64>,
}

/// Read a file with line numbers, or list a folder.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    #[serde(
        alias = "file_path",
        alias = "filePath",
        alias = "file",
        alias = "filename"
    )]
    pub path: String,
    /// First line
    #[serde(alias = "start_line", alias = "line_start")]
    pub offset: Option<usize>,
    /// Number of lines
    pub limit: Option<usize>,
    #[schemars(skip)]
    #[serde(alias = "line_end")]
    pub end_line: Option<usize>,
}

/// Create a file, or replace one that you have read in full.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    #[serde(
        alias = "file_path",
        alias = "filePath",
        alias = "file",
        alias = "filename"
    )]
    pub path: String,
    #[serde(alias = "contents", alias = "text", alias = "file_text")]
    pub content: String,
}

/// Replace text that occurs once in a file. The result shows the changed lines.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    #[serde(
        alias = "file_path",
        alias = "filePath",
        alias = "file",
        alias = "filename"
    )]
    pub path: String,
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
    pub edits: Vec<Replacement>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    #[serde(
        alias = "old_str",
        alias = "oldString",
        alias = "oldText",
        alias = "old_text",
        alias = "old"
    )]
    pub old_string: String,
    #[serde(
        alias = "new_str",
        alias = "newString",
        alias = "newText",
        alias = "new_text",
        alias = "new"
    )]
    pub new_string: String,
    #[schemars(skip)]
    #[serde(default, alias = "replaceAll")]
    pub replace_all: bool,
}

/// Edit files with a patch: `*** Begin Patch`; then `*** Update File: PATH` with `@@` hunks of ` `, `-` and `+` lines, `*** Add File: PATH` or `*** Delete File: PATH`; then `*** End Patch`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyPatch {
    #[serde(alias = "patch", alias = "patchText")]
    pub(super) input: String,
}

/// Search files for a regular expression, skipping ignored ones.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grep {
    #[serde(alias = "query", alias = "regex")]
    pub pattern: String,
    pub path: Option<String>,
    /// Only files like *.py
    #[serde(alias = "include")]
    pub glob: Option<String>,
    /// Lines around each match
    #[serde(default, alias = "-C", alias = "-A", alias = "-B")]
    pub context: usize,
    #[serde(default, alias = "output_mode")]
    pub mode: GrepMode,
    #[serde(
        default,
        alias = "-i",
        alias = "case_insensitive",
        alias = "ignoreCase"
    )]
    pub ignore_case: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GrepMode {
    #[default]
    #[serde(alias = "content")]
    Lines,
    #[serde(alias = "files_with_matches")]
    Files,
    Count,
}

/// List files that match a pattern like src/**/*.rs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    #[serde(alias = "glob")]
    pub pattern: String,
    #[schemars(skip)]
    pub path: Option<String>,
}

/// Outline a file or folder, or with `name`, show where that is defined. Rust, Python, JS, TS, Go.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Symbols {
    #[serde(alias = "file_path")]
    pub path: Option<String>,
    #[serde(alias = "symbol")]
    pub name: Option<String>,
    /// Ask the language server about `name` in the file `path`
    pub query: Option<SymbolQuery>,
    /// Where `name` is, for a query
    pub line: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SymbolQuery {
    Definition,
    References,
    Hover,
}

/// Get a background job's new output, wait for its end, or stop it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobCall {
    #[serde(alias = "job")]
    pub id: Option<u64>,
    #[serde(default)]
    pub action: JobVerb,
    #[schemars(skip)]
    pub timeout: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobVerb {
    #[default]
    #[serde(alias = "list")]
    Read,
    Wait,
    #[serde(alias = "kill")]
    Stop,
}

/// Set your to-do list, for work of many steps.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPlan {
    #[serde(alias = "todos", alias = "plan", alias = "steps")]
    pub items: Vec<PlanItem>,
}

/// Get the verdict of the checks now. They are not repeated when you finish.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct RunChecks {
    /// A command that has to pass too, from now on.
    pub add: Option<String>,
}

/// Give a self-contained task to a sub-agent with a fresh context, and get its report.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(alias = "prompt")]
    pub task: String,
    #[serde(alias = "subagent_type")]
    pub role: Option<String>,
}

/// Save a lasting fact or convention of this repository for later runs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remember {
    #[serde(alias = "note", alias = "fact", alias = "content")]
    pub text: String,
}

/// Ask the user a question that you cannot settle yourself.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskUser {
    pub question: String,
}

/// Get a web page as text.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WebFetch {
    pub url: String,
}

/// Search the web.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WebSearch {
    #[serde(alias = "q")]
    pub query: String,
}

/// Find MCP tools and their arguments with `search` (empty lists all), then call one by its full name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    pub(super) search: Option<String>,
    pub(super) tool: Option<String>,
    pub(super) arguments: Option<Map<String, Value>>,
}

impl Agent {
    pub fn role(&self) -> &str {
        self.role.as_deref().unwrap_or("explorer")
    }
}

impl Shell {
    pub(super) fn settled(mut self) -> Result<Self, String> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err("command is empty, or holds a NUL.".into());
        }
        if self.command.len() > COMMAND_BYTES_MAX {
            return Err(format!(
                "command is over {COMMAND_BYTES_MAX} bytes. Use write_file for long text."
            ));
        }
        if let Some(folder) = self
            .workdir
            .take()
            .filter(|folder| !folder.is_empty() && folder != ".")
        {
            self.command = format!(
                "cd {} || exit\n{}",
                shlex::try_quote(&folder).map_err(|error| error.to_string())?,
                self.command
            );
        }
        // Other agents count in milliseconds, and no one means a timeout of three hours.
        let seconds = self
            .timeout
            .map(|given| if given >= 10_000 { given / 1000 } else { given });
        self.timeout = seconds
            .or(self.timeout_ms.map(|ms| ms.div_ceil(1000)))
            .filter(|seconds| *seconds > 0);
        Ok(self)
    }
}

impl EditFile {
    pub(super) fn settled(mut self) -> Result<Self, String> {
        match (self.old_string.take(), self.new_string.take()) {
            (Some(old), Some(new))
                if old.is_empty() && new.is_empty() && !self.edits.is_empty() => {}
            (Some(old_string), Some(new_string)) => self.edits.insert(
                0,
                Replacement {
                    old_string,
                    new_string,
                    replace_all: self.replace_all,
                },
            ),
            (None, None) if !self.edits.is_empty() => {}
            _ => return Err("Give both old_string and new_string.".into()),
        }
        Ok(self)
    }
}
