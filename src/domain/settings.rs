//! The bounds within which a run works. Stored with the run.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Digest, Model, Network, OwnRights};

/// A kind of sub-agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Role {
    /// The name by which the model asks for it.
    pub name: String,
    /// Tells the model what it is good for.
    pub description: String,
    /// Its instructions.
    pub prompt: String,
    /// A model of its own, if it needs one.
    pub model: Option<String>,
    /// The tools that it may use. Empty means all that the mode allows.
    pub tools: Vec<String>,
    /// Whether it may only read.
    pub read_only: bool,
}

/// The settings of one run, resolved from files and options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// The main model, then its fallbacks.
    pub models: Vec<Model>,
    /// For summaries and exploring.
    pub cheap_model: Option<Model>,
    /// A read-only run that describes the change instead of making it.
    pub dry_run: bool,
    /// How much the run may spend.
    pub budget: Budget,
    /// Which calls run, ask or are denied.
    pub permissions: Permissions,
    /// What commands can reach.
    pub sandbox: Sandbox,
    /// The hosts that commands may reach.
    pub network: Network,
    /// How the gate judges the change.
    pub verify: Verify,
    /// Limits on single commands, requests and results.
    pub limits: Limits,
    /// Hooks and servers.
    pub extensions: Extensions,
    /// What a person has allowed this run alone.
    pub own_rights: OwnRights,
    /// The stamp of the [`Rights`](super::Rights) that hold. A run without one, such as an
    /// evaluation's, does not follow the settings files.
    pub rights_stamp: Option<Digest>,
}

impl Settings {
    /// Lets the run read paths that a person has named.
    pub(crate) fn open_paths(&mut self, paths: &[PathBuf]) {
        for path in paths {
            if !self.own_rights.paths.contains(path) {
                self.own_rights.paths.push(path.clone());
                self.sandbox.readable.push(path.clone());
            }
        }
    }
}

/// What the user has plugged into a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Extensions {
    /// Commands to run on certain occasions.
    pub hooks: Vec<Hook>,
    /// The names of its MCP servers. A definition can hold secrets, so it is not stored, and is
    /// read from the settings files.
    pub mcp_servers: Vec<String>,
    /// Whether language servers are used.
    pub language_servers: bool,
    /// Hosts that `web_fetch` may reach although their addresses are private.
    pub private_hosts: Vec<String>,
    /// Whether the user trusts the repository, so that its skills and roles count.
    pub trusted: bool,
}

/// A command of the user's that runs on some occasion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hook {
    /// The occasion.
    pub event: HookPoint,
    /// A shell command.
    pub command: String,
    /// The tools that it is for; all, if empty.
    #[serde(default)]
    pub tools: Vec<String>,
    /// How long it may take, in place of the default.
    #[serde(default, with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

impl Hook {
    /// The words of its command that may name a script: the program, or an interpreter's argument.
    pub(crate) fn scripts(&self) -> impl Iterator<Item = String> {
        shlex::split(&self.command)
            .unwrap_or_default()
            .into_iter()
            .take(2)
    }
}

/// The occasions on which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum HookPoint {
    /// As the run starts.
    RunStart,
    /// Before a tool call.
    PreTool,
    /// After a tool call.
    PostTool,
    /// After a file tool has changed files, with their paths as arguments.
    PostEdit,
    /// When the model says that it is done. The hook can send it back to work.
    PreFinish,
    /// The run has ended, or waits.
    RunEnd,
}

/// How to reach an MCP server: by starting a command, or at a URL.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpServer {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Environment variables for that program.
    pub env: BTreeMap<String, String>,
    /// Where an HTTP server is.
    pub url: Option<String>,
    /// Sent with each request to that URL.
    pub headers: BTreeMap<String, String>,
    /// How long to wait for the server, in place of the default.
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,
}

/// How much a run may spend before it is stopped. `None` means no limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Budget {
    /// The model's turns.
    pub steps: u32,
    /// The model's calls.
    pub tool_calls: Option<u32>,
    /// Input and output tokens together.
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost: f64,
    /// Working time. Waits do not count.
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

/// Limits on single commands, requests and results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// How long one of the model's commands may take.
    #[serde(with = "humantime_serde")]
    pub command_timeout: Duration,
    /// How long one check may take.
    #[serde(with = "humantime_serde")]
    pub check_timeout: Duration,
    /// How long to wait for a reply to begin. A local model may read a prompt for minutes.
    #[serde(with = "humantime_serde")]
    pub first_token_timeout: Duration,
    /// How long a reply that has begun may fall silent.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// The most that one command or search shows the model.
    pub output_bytes: usize,
    /// The most that one read of a file or a web page shows the model.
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

/// The user's part of the permission table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Permissions {
    /// How much the run may do without asking.
    pub mode: Mode,
    /// What happens to a call that needs approval.
    pub on_ask: OnAsk,
    /// Approves all asks up front, except those of the classes that `approve` has to name.
    pub yes: bool,
    /// Tools, rules and classes whose asks are approved up front.
    pub approve: Vec<String>,
    /// Rules for calls that run without asking.
    pub allow: Vec<String>,
    /// Rules for calls that need approval.
    pub ask: Vec<String>,
    /// Rules for calls that never run.
    pub deny: Vec<String>,
}

/// How much a run may do without asking. Ordered from the strictest to the loosest.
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
#[non_exhaustive]
pub enum Mode {
    /// Read and answer; change nothing
    ReadOnly,
    /// Ask before every change
    Ask,
    /// Change the workspace freely
    #[default]
    WorkspaceWrite,
}

/// What happens to a call that needs approval when no one is there to give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnAsk {
    /// Save the run and exit 5, until `approve` or `deny`
    #[default]
    Park,
    /// Refuse the call and go on
    Deny,
}

/// What commands can reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sandbox {
    /// What confines them.
    pub kind: SandboxKind,
    /// More files and folders that commands may read.
    pub readable: Vec<PathBuf>,
    /// More folders that commands may write to.
    pub writable: Vec<PathBuf>,
    /// More files and folders that commands cannot read.
    pub hidden: Vec<PathBuf>,
    /// Host loopback ports that commands may reach.
    pub ports: Vec<u16>,
    /// Variables that commands get although they look like credentials.
    pub pass_env: Vec<String>,
    /// For Docker: the image, in place of the default.
    pub image: Option<String>,
    /// The limit on memory, in place of the default.
    pub memory_mb: Option<u32>,
    /// The limit on processes, in place of the default.
    pub processes: Option<u32>,
}

/// What confines commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxKind {
    /// The kernel's own fences
    #[default]
    Os,
    /// A container of the run's own
    Docker,
    /// None: unknown commands ask
    Off,
}

/// How the gate judges a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Verify {
    /// Runs no checks, so that the run ends as unverified.
    pub skip: bool,
    /// Lets a run finish although the tests demand less than at the start.
    pub allow_test_changes: bool,
    /// Lets a run finish although checks fail as they did at the start.
    pub allow_old_failures: bool,
    /// Tests that may go on failing, if they fail at the start.
    pub known_failures: Vec<String>,
    /// If there are any, these replace the detected checks.
    pub checks: Vec<ProjectCommand>,
    /// Runs once in each new worktree.
    pub setup: Option<ProjectCommand>,
}

/// A check or a set-up command that someone has named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProjectCommand {
    /// A shell command.
    pub command: String,
    /// Where it runs, relative to the root.
    pub dir: PathBuf,
    /// The user wrote or trusted it, so it needs no approval.
    pub trusted: bool,
}
