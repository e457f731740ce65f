//! Reads a call as the model wrote it, and says what it asks for.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::arguments::*;
use crate::context::OUTPUT_PATH;
use crate::domain::{Prompt, Reach, ToolCall, nearest};
use crate::edit::{FilePatch, Operation, parse_patch};
use crate::policy::Request;

pub const ARGUMENT_BYTES_MAX: usize = 8 << 20;
/// Other agents' tools take these, and they change nothing.
const COMMENTARY: &[&str] = &["description", "explanation", "justification", "reason"];
const OTHER_NAMES: &[(&str, &str)] = &[
    ("bash", "shell"),
    ("exec_command", "shell"),
    ("run_command", "shell"),
    ("read", "read_file"),
    ("write", "write_file"),
    ("edit", "edit_file"),
    ("multiedit", "edit_file"),
    ("todowrite", "plan"),
    ("update_plan", "plan"),
    ("task", "agent"),
    ("webfetch", "web_fetch"),
];

#[derive(Clone, Debug)]
pub enum Call {
    Shell(Shell),
    ReadFile(ReadFile),
    WriteFile(WriteFile),
    EditFile(EditFile),
    ApplyPatch(Vec<FilePatch>),
    Grep(Grep),
    Glob(Glob),
    Symbols(Symbols),
    Job(JobCall),
    Plan(SetPlan),
    RunChecks(RunChecks),
    Agent(Agent),
    Remember(Remember),
    AskUser(AskUser),
    WebFetch(url::Url),
    WebSearch(WebSearch),
    McpSearch(String),
    Mcp {
        name: String,
        arguments: Map<String, Value>,
    },
    /// A tool of the program that embeds us.
    Custom {
        name: String,
        arguments: Value,
    },
}

impl Call {
    /// The error is written for the model.
    pub fn parse(call: &ToolCall, prompt: &Prompt) -> Result<Self, String> {
        let lower = call.name.trim_start_matches("functions.").to_lowercase();
        // A program's own tool may bear another agent's name for one of ours.
        let name = OTHER_NAMES
            .iter()
            .find(|(theirs, _)| *theirs == lower && !prompt.offers(&call.name))
            .map_or(lower.as_str(), |(_, ours)| ours);
        if call.arguments.len() > ARGUMENT_BYTES_MAX {
            return Err(format!(
                "The arguments are over {} MB. Work in smaller parts.",
                ARGUMENT_BYTES_MAX >> 20
            ));
        }
        let arguments = match serde_json::from_str(&call.arguments) {
            Ok(Value::Object(arguments)) => arguments,
            _ if name == "apply_patch" => {
                Map::from_iter([("input".into(), call.arguments.clone().into())])
            }
            Ok(_) => return Err("The arguments must be a JSON object.".into()),
            Err(error) => return Err(format!("The arguments are not valid JSON: {error}.")),
        };
        let parsed = match name {
            "shell" => Self::Shell(typed::<Shell>(arguments)?.settled()?),
            "read_file" => Self::ReadFile(typed(arguments)?),
            "write_file" => Self::WriteFile(typed(arguments)?),
            "edit_file" => Self::EditFile(typed::<EditFile>(arguments)?.settled()?),
            "apply_patch" => Self::ApplyPatch(parse_patch(&typed::<ApplyPatch>(arguments)?.input)?),
            "grep" => Self::Grep(typed(arguments)?),
            "glob" => Self::Glob(typed(arguments)?),
            "symbols" => Self::Symbols(typed(arguments)?),
            "job" => Self::Job(typed(arguments)?),
            "plan" => Self::Plan(typed(arguments)?),
            "run_checks" => Self::RunChecks(typed(arguments)?),
            "agent" => Self::Agent(typed(arguments)?),
            "remember" => Self::Remember(typed(arguments)?),
            "ask_user" => Self::AskUser(typed(arguments)?),
            "web_fetch" => {
                Self::WebFetch(super::web::parse_url(&typed::<WebFetch>(arguments)?.url)?)
            }
            "web_search" if prompt.offers(name) => Self::WebSearch(typed(arguments)?),
            "mcp" if prompt.offers(name) => match typed(arguments)? {
                Mcp {
                    tool: Some(name),
                    arguments,
                    ..
                } if name.starts_with("mcp__") => Self::Mcp {
                    name,
                    arguments: arguments.unwrap_or_default(),
                },
                Mcp { tool: Some(_), .. } => {
                    return Err("Give the tool's full name, mcp__SERVER__TOOL.".into());
                }
                Mcp { search, .. } => Self::McpSearch(search.unwrap_or_default()),
            },
            _ if name.starts_with("mcp__") && prompt.offers("mcp") => Self::Mcp {
                name: call.name.clone(),
                arguments,
            },
            _ if prompt.offers(&call.name) => Self::Custom {
                name: call.name.clone(),
                arguments: arguments.into(),
            },
            _ => {
                let names: Vec<&str> = prompt.tools.iter().map(|tool| tool.name.as_str()).collect();
                let meant = nearest(name, names.iter().copied())
                    .map(|meant| format!(" Did you mean {meant}?"))
                    .unwrap_or_default();
                return Err(format!(
                    "There is no tool `{}`.{meant} The tools are: {}.",
                    crate::context::clip(&call.name, 80),
                    names.join(", ")
                ));
            }
        };
        Ok(parsed)
    }

    /// The name that rules, hooks and roles know it by.
    pub fn name(&self) -> &str {
        match self {
            Self::Shell(_) => "shell",
            Self::ReadFile(_) => "read_file",
            Self::WriteFile(_) => "write_file",
            Self::EditFile(_) => "edit_file",
            Self::ApplyPatch(_) => "apply_patch",
            Self::Grep(_) => "grep",
            Self::Glob(_) => "glob",
            Self::Symbols(_) => "symbols",
            Self::Job(_) => "job",
            Self::Plan(_) => "plan",
            Self::RunChecks(_) => "run_checks",
            Self::Agent(_) => "agent",
            Self::Remember(_) => "remember",
            Self::AskUser(_) => "ask_user",
            Self::WebFetch(_) => "web_fetch",
            Self::WebSearch(_) => "web_search",
            Self::McpSearch(_) => "mcp",
            Self::Mcp { name, .. } | Self::Custom { name, .. } => name,
        }
    }

    /// The files that it names.
    pub fn paths(&self) -> Vec<&str> {
        match self {
            Self::ReadFile(ReadFile { path, .. }) if path.starts_with(OUTPUT_PATH) => Vec::new(),
            Self::ReadFile(ReadFile { path, .. })
            | Self::WriteFile(WriteFile { path, .. })
            | Self::EditFile(EditFile { path, .. }) => vec![path],
            Self::Grep(Grep { path, .. })
            | Self::Glob(Glob { path, .. })
            | Self::Symbols(Symbols { path, .. }) => vec![path.as_deref().unwrap_or(".")],
            Self::ApplyPatch(files) => {
                let moved_to = files.iter().filter_map(|file| match &file.operation {
                    Operation::Update { move_to, .. } => move_to.as_deref(),
                    _ => None,
                });
                files
                    .iter()
                    .map(|file| file.path.as_str())
                    .chain(moved_to)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// `only_reads` tells whether a sub-agent's role, or a program's own tool, changes nothing.
    pub fn request(&self, only_reads: bool) -> Request {
        let other = |rule, subject: &str, reach| Request::Other {
            rule,
            subject: subject.to_owned(),
            reach,
        };
        let paths: Vec<PathBuf> = self.paths().into_iter().map(PathBuf::from).collect();
        match self {
            Self::Shell(shell) => Request::Shell {
                command: shell.command.clone(),
                network: shell.network,
            },
            Self::WriteFile(_) | Self::EditFile(_) | Self::ApplyPatch(_) => Request::Write(paths),
            Self::ReadFile(_) | Self::Grep(_) | Self::Glob(_) | Self::Symbols(_) => paths
                .into_iter()
                .next()
                .map_or(other("internal", "", Reach::Reads), Request::Read),
            Self::Plan(_) | Self::Remember(_) | Self::AskUser(_) | Self::McpSearch(_) => {
                other("internal", "", Reach::Nothing)
            }
            Self::RunChecks(RunChecks { add: Some(command) }) if !command.trim().is_empty() => {
                Request::Shell {
                    command: command.clone(),
                    network: false,
                }
            }
            Self::Job(_) | Self::RunChecks(_) => other("delegate", "", Reach::Anything),
            Self::Agent(agent) => other(
                "delegate",
                agent.role(),
                if only_reads {
                    Reach::Reads
                } else {
                    Reach::Anything
                },
            ),
            Self::WebFetch(url) => other("web", url.host_str().unwrap_or_default(), Reach::Reads),
            Self::WebSearch(_) => other("web", "serper.dev", Reach::Reads),
            Self::Custom { .. } if only_reads => other("internal", "", Reach::Nothing),
            Self::Mcp { .. } | Self::Custom { .. } => other("external-tool", "", Reach::Anything),
        }
    }
}

/// Models quote numbers, flags and lists, and send null for what they mean to leave out.
fn typed<T: DeserializeOwned>(mut arguments: Map<String, Value>) -> Result<T, String> {
    arguments.retain(|name, value| !value.is_null() && !COMMENTARY.contains(&name.as_str()));
    if let Some(command) = arguments.get_mut("command")
        && let Ok(words) = Vec::<String>::deserialize(&*command)
    {
        *command = shlex::try_join(words.iter().map(String::as_str))
            .map_err(|error| error.to_string())?
            .into();
    }
    loop {
        let error = match serde_path_to_error::deserialize::<_, T>(&arguments) {
            Ok(typed) => return Ok(typed),
            Err(error) => error,
        };
        let field = error.path().to_string();
        let problem = error.inner().to_string();
        let quoted = if problem.starts_with("invalid type") {
            arguments.get(&field).and_then(Value::as_str)
        } else {
            None
        };
        match quoted
            .and_then(|text| serde_json::from_str::<Value>(text).ok())
            .filter(|value| !value.is_string())
        {
            Some(value) => arguments[&field] = value,
            None if problem.starts_with("unknown field") => {
                return Err(format!(
                    "There is no parameter `{field}`; see the tool's schema."
                ));
            }
            None if field == "." => return Err(format!("Bad arguments: {problem}.")),
            None => {
                return Err(format!(
                    "Bad argument `{field}`: {}.",
                    crate::context::clip(&problem, 300)
                ));
            }
        }
    }
}
