//! What a run was asked to do, where, and within which bounds. Stored with the run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Image, Model, RunId, Side, is_default};

const SUBJECT_CHARS_MAX: usize = 72;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub id: RunId,
    pub task: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    #[serde(default)]
    pub kind: RunKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch: Option<Batch>,
    pub place: Place,
    pub settings: Settings,
}

impl RunSpec {
    /// For a commit: the task's first line, cut at a word.
    pub fn subject(&self) -> String {
        let line = self.task.trim().lines().next().unwrap_or_default().trim();
        let Some((end, _)) = line.char_indices().nth(SUBJECT_CHARS_MAX) else {
            return line.to_owned();
        };
        let start = &line[..end];
        format!(
            "{}…",
            start.rsplit_once(' ').map_or(start, |(words, _)| words)
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    #[default]
    Task,
    /// A server starts it, and wakes it when it can go on.
    Queued,
    /// Budgets count per turn, and a turn that changed nothing skips the gate.
    Conversation,
    /// It works in its parent's workspace, under its parent's checkpoints and gate.
    Child { parent: RunId, role: Role },
}

/// A kind of sub-agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub model: Option<String>,
    /// Empty means all that the mode allows.
    pub tools: Vec<String>,
    pub read_only: bool,
}

impl Role {
    pub fn permits(&self, tool: &str) -> bool {
        let tool = if tool == "apply_patch" {
            "edit_file"
        } else {
            tool
        };
        let lists = |listed: &String| {
            listed == tool
                || listed.starts_with("mcp") && tool == "mcp"
                || listed == "mcp" && tool.starts_with("mcp__")
        };
        self.tools.is_empty() || self.tools.iter().any(lists)
    }
}

/// Runs that were started together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub name: String,
    /// For all of them together.
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The root of the user's checkout.
    pub origin: PathBuf,
    /// The root of the tree that the run works in.
    pub workdir: PathBuf,
    /// The working folder, relative to either root.
    pub subdir: PathBuf,
    /// The commit that the checkout was on.
    pub head: Option<String>,
    pub branch: Option<String>,
}

impl Place {
    pub fn in_place(&self) -> bool {
        self.origin == self.workdir
    }

    pub fn root(&self, side: Side) -> &Path {
        match side {
            Side::Checkout => &self.origin,
            Side::Workspace => &self.workdir,
        }
    }

    pub fn cwd(&self) -> PathBuf {
        self.workdir.join(&self.subdir).components().collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The main model, then its fallbacks.
    pub models: Vec<Model>,
    /// For summaries and exploring.
    pub cheap_model: Option<Model>,
    /// A read-only run that describes the change instead of making it.
    pub dry_run: bool,
    pub budget: Budget,
    pub permissions: Permissions,
    pub sandbox: Sandbox,
    pub verify: Verify,
    pub limits: Limits,
    pub extensions: Extensions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extensions {
    pub hooks: Vec<Hook>,
    /// Names only: a server's definition can hold secrets, so it is read from the settings files.
    pub mcp_servers: Vec<String>,
    pub language_servers: bool,
    /// Hosts that `web_fetch` may reach although their addresses are private.
    pub private_hosts: Vec<String>,
    /// The repository's skills and roles count.
    pub trusted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub event: HookPoint,
    pub command: String,
    /// The tools that it is for; all, if empty.
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

impl Hook {
    /// The words of its command that may name a script: the program, or an interpreter's argument.
    pub fn scripts(&self) -> impl Iterator<Item = String> {
        shlex::split(&self.command)
            .unwrap_or_default()
            .into_iter()
            .take(2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookPoint {
    RunStart,
    PreTool,
    PostTool,
    /// After a file tool has changed files, with their paths as arguments.
    PostEdit,
    PreFinish,
    /// The run has ended, or waits.
    RunEnd,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub steps: u32,
    pub tool_calls: Option<u32>,
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost: f64,
    /// Waits do not count.
    #[serde(with = "humantime_serde")]
    pub time: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            steps: 200,
            tool_calls: None,
            tokens: None,
            cost: 10.0,
            time: Duration::from_hours(2),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(with = "humantime_serde")]
    pub command_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub check_timeout: Duration,
    /// Long, because a local model may read a prompt for minutes.
    #[serde(with = "humantime_serde")]
    pub first_token_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// The most that one command or search shows the model.
    pub output_bytes: usize,
    pub read_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            command_timeout: Duration::from_mins(10),
            check_timeout: Duration::from_mins(30),
            first_token_timeout: Duration::from_mins(10),
            idle_timeout: Duration::from_mins(3),
            output_bytes: 16_000,
            read_bytes: 48_000,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    pub mode: Mode,
    pub on_ask: OnAsk,
    pub yes: bool,
    /// Tools, rules and classes whose asks are approved up front.
    pub approve: Vec<String>,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

/// Ordered from the strictest to the loosest.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    /// Read and answer; change nothing
    ReadOnly,
    /// Ask before every change
    Ask,
    /// Change the workspace freely
    #[default]
    WorkspaceWrite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum OnAsk {
    /// Save the run and exit 5, until `approve` or `deny`
    #[default]
    Park,
    /// Refuse the call and go on
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub kind: SandboxKind,
    /// More folders that commands may write to.
    pub writable: Vec<PathBuf>,
    /// More files and folders that commands cannot read.
    pub hidden: Vec<PathBuf>,
    /// Host loopback ports that commands may reach.
    pub ports: Vec<u16>,
    /// Variables that commands get although they look like credentials.
    pub pass_env: Vec<String>,
    pub image: Option<String>,
    pub memory_mb: Option<u32>,
    pub processes: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxKind {
    /// The kernel's own fences
    #[default]
    Os,
    /// A container of the run's own
    Docker,
    /// None: unknown commands ask
    Off,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verify {
    pub skip: bool,
    pub allow_test_changes: bool,
    pub allow_old_failures: bool,
    /// Tests that may go on failing, if they fail at the start.
    pub known_failures: Vec<String>,
    /// Replace the detected checks.
    pub checks: Vec<ProjectCommand>,
    /// Runs once in each new worktree.
    pub setup: Option<ProjectCommand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProjectCommand {
    pub command: String,
    /// Where it runs, relative to the root.
    pub dir: PathBuf,
    /// The user wrote or trusted it, which answers whatever the table would ask.
    pub trusted: bool,
}
