//! The commands and their flags. The doc comments are the help text, so a type that needs
//! explaining has a plain comment.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use crate::domain::{Mode, Overlap, SandboxKind};
use crate::engine::Options;

const AFTER_HELP: &str =
    "Start with `codeagent demo`, which needs no key, or `codeagent run \"TASK\"` in a repository.
An ID can be any unique start of a run's id.

Exit codes: 0 finished or answered, 1 failed, 2 bad usage, 3 unverified, 4 stopped,
5 waiting for approval, 75 waiting for quota, 130 interrupted or cancelled.";

/// A coding agent that you can leave alone. Without a command, it opens a conversation.
#[derive(Parser)]
#[command(name = "codeagent", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    /// Act as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", display_order = 900)]
    pub dir: Option<PathBuf>,
    /// Print only JSON, one object a line
    #[arg(long, global = true, display_order = 901)]
    pub json: bool,
    #[command(flatten)]
    pub chat: ChatArgs,
    #[command(subcommand)]
    pub command: Option<CliCommand>,
}

// For `codeagent` without a command.
#[derive(Args)]
pub struct ChatArgs {
    /// Pick up this repository's latest conversation
    #[arg(long = "continue", short)]
    pub resume: bool,
    /// Hold the conversation in a worktree, not in your checkout
    #[arg(long)]
    pub worktree: bool,
    /// The conversation's model
    #[arg(long, short, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// What contains its commands [default: os]
    #[arg(long, value_name = "KIND", hide_possible_values = true)]
    pub sandbox: Option<SandboxKind>,
    /// read-only, ask or workspace-write
    #[arg(long, value_name = "MODE", hide_possible_values = true)]
    pub permission_mode: Option<Mode>,
    /// A command that has to pass, in place of the detected checks (repeatable)
    #[arg(long = "check", value_name = "COMMAND")]
    pub checks: Vec<String>,
    /// Run checks only on /verify
    #[arg(long, conflicts_with = "checks")]
    pub no_verify: bool,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Do a task in a worktree, until the project's checks pass
    Run(RunArgs),
    /// Answer a question about the code, and change nothing
    Ask(AskArgs),
    /// Continue a run, or give it a follow-up
    Resume(ResumeArgs),
    /// List the runs, or show one with its evidence
    Status(StatusArgs),
    /// Show a run step by step
    Trace(TraceArgs),
    /// Show a run's changes as a patch
    Diff {
        /// The run's id, as `codeagent status` lists it
        id: String,
        /// Only the files, and how many lines changed
        #[arg(long)]
        stat: bool,
    },
    /// Merge a run's changes into your checkout, all or nothing
    Apply {
        /// The run's id, as `codeagent status` lists it
        id: String,
        /// Commit them, with your identity, hooks and signing
        #[arg(long)]
        commit: bool,
        /// Even if checks newly fail, changed tests were not accepted, or work of yours would go
        #[arg(long)]
        force: bool,
    },
    /// Drop a run's changes, its worktree and its branch
    Discard {
        /// The run's id, as `codeagent status` lists it
        id: String,
        #[command(flatten)]
        partial: PartialArgs,
    },
    /// Take a run's files and conversation back to an earlier step
    Rollback {
        /// The run's id, as `codeagent status` lists it
        id: String,
        /// The model turn to go back to the end of; 0 is the start
        #[arg(long, value_name = "STEP", default_value_t = 0)]
        to: u32,
        /// Undo the latest rollback
        #[arg(long, conflicts_with_all = ["to", "partial"])]
        undo: bool,
        #[command(flatten)]
        partial: PartialArgs,
    },
    /// Take back a run's latest apply, discard or rollback, and keep your later edits
    Undo {
        /// The run's id, as `codeagent status` lists it
        id: String,
        #[command(flatten)]
        partial: PartialArgs,
    },
    /// Start a new run from a step of another
    Fork(ForkArgs),
    /// Allow the call that a run waits for, or accept its changed tests
    Approve {
        /// The run's id, as `codeagent status` lists it
        id: String,
    },
    /// Refuse the call that a run waits for
    Deny {
        /// The run's id, as `codeagent status` lists it
        id: String,
        /// What to tell the model
        note: Option<String>,
    },
    /// End a run for good, from any terminal; its changes stay
    Cancel {
        /// The run's id, as `codeagent status` lists it
        id: String,
    },
    /// Run the checks alone, on a run or on your checkout
    Verify(VerifyArgs),
    /// Write a run to one file, to resume it elsewhere
    Export {
        /// The run's id, as `codeagent status` lists it
        id: String,
        /// [default: ID.codeagent.tar]
        file: Option<PathBuf>,
        /// The same as FILE
        #[arg(long, short, value_name = "FILE", conflicts_with = "file")]
        output: Option<PathBuf>,
    },
    /// Bring an exported run into this repository
    Import { file: PathBuf },
    /// Free disk space; work that was neither applied nor discarded stays
    Gc,
    /// Watch a replayed run fix a small service; it needs no key
    Demo,
    /// Show the detected checks, and write .codeagent/config.toml
    Init {
        /// Run the tests, and let runs finish despite those that fail now
        #[arg(long)]
        allow_old_failures: bool,
    },
    /// Choose a model, and try it
    Setup,
    /// Keep providers' keys in the OS keyring
    #[command(subcommand)]
    Key(KeyCommand),
    /// Show each setting, and where it comes from
    Config,
    /// Accept this repository's settings as they are now
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// Explain the permission table
    #[command(subcommand)]
    Permissions(PermissionsCommand),
    /// Check the model, key, sandbox, Docker, git and checks
    Doctor,
    /// Print what the model gets before your task
    SystemPrompt {
        #[command(flatten)]
        options: Options,
    },
    /// Manage MCP servers
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Replay the evaluation suite, or run it on a model
    Eval(EvalArgs),
    /// Work through the queue and the schedules, and serve a page for review
    Serve(ServeArgs),
    /// Queue tasks at set times
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Serve an editor over the Agent Client Protocol
    Acp {
        #[command(flatten)]
        options: Options,
    },
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command to a folder
    Man { folder: Option<PathBuf> },
}

// How long a command that drives a run stays with it.
#[derive(Args, Default)]
pub struct WaitArgs {
    /// Sleep through a spent quota, if it returns within DURATION
    #[arg(
        long,
        value_name = "DURATION",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "7d",
        value_parser = humantime::parse_duration
    )]
    pub wait: Option<Duration>,
    /// Go on in the background, and return at once
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct RunArgs {
    /// What to do; - reads it from standard input
    #[arg(required_unless_present = "each")]
    pub task: Option<String>,
    /// Work in your checkout, with checkpoints
    #[arg(long)]
    pub in_place: bool,
    /// Plan the change, and make none
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub waiting: WaitArgs,
    /// Leave it for `codeagent serve`
    #[arg(long, conflicts_with_all = ["in_place", "detach"], help_heading = "Many runs")]
    pub queue: bool,
    /// One task for each line of FILE
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["task", "in_place", "detach"],
        help_heading = "Many runs"
    )]
    pub each: Option<PathBuf>,
    /// Try N times side by side, and let the gate pick; --model can list several
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u8).range(1..=32),
        conflicts_with_all = ["each", "in_place", "detach", "queue", "dry_run"],
        help_heading = "Many runs"
    )]
    pub attempts: Option<u8>,
    /// How many of them run at once [default: 4 for --each, all attempts]
    #[arg(
        long,
        short,
        value_name = "N",
        value_parser = clap::value_parser!(u8).range(1..),
        help_heading = "Many runs"
    )]
    pub jobs: Option<u8>,
    /// Dollars for all of them together [default for --attempts: --max-cost]
    #[arg(long, value_name = "USD", help_heading = "Many runs")]
    pub batch_cost: Option<f64>,
    /// Tokens for all of them together [default for --attempts: --max-tokens]
    #[arg(long, value_name = "N", help_heading = "Many runs")]
    pub batch_tokens: Option<u64>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct AskArgs {
    /// - reads it from standard input
    pub question: String,
    #[command(flatten)]
    pub waiting: WaitArgs,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// The run's id, as `codeagent status` lists it
    #[arg(required_unless_present_any = ["last", "due"])]
    pub id: Option<String>,
    /// A follow-up; - reads it from standard input
    pub message: Option<String>,
    /// This repository's latest run
    #[arg(long)]
    pub last: bool,
    /// Every run whose quota is back, as from cron
    #[arg(long, conflicts_with_all = ["id", "last", "detach"])]
    pub due: bool,
    #[command(flatten)]
    pub waiting: WaitArgs,
    #[command(flatten)]
    pub options: Options,
    /// Set by --detach, on the process that goes on.
    #[arg(long, hide = true)]
    pub detached: bool,
}

#[derive(Args)]
pub struct ForkArgs {
    /// The run's id, as `codeagent status` lists it
    pub id: String,
    /// What to do differently
    pub message: Option<String>,
    /// The model turn to start from the end of; 0 is the start [default: the latest]
    #[arg(long, value_name = "STEP")]
    pub at: Option<u32>,
    #[command(flatten)]
    pub waiting: WaitArgs,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct VerifyArgs {
    /// The run's id, as `codeagent status` lists it
    pub id: Option<String>,
    /// A command that has to pass, in place of the detected checks (repeatable)
    #[arg(long = "check", value_name = "COMMAND")]
    pub checks: Vec<String>,
    /// What contains the checks [default: os]
    #[arg(long, value_name = "KIND")]
    pub sandbox: Option<SandboxKind>,
    /// Accept removed, skipped or changed tests
    #[arg(long)]
    pub allow_test_changes: bool,
    /// Accept tests that fail as they did at the start
    #[arg(long)]
    pub allow_old_failures: bool,
}

#[derive(Args)]
pub struct StatusArgs {
    /// The run's id, as `codeagent status` lists it
    pub id: Option<String>,
    /// As a receipt for a pull request
    #[arg(long, requires = "id", conflicts_with = "json")]
    pub markdown: bool,
    /// Every run, not only the latest twenty
    #[arg(long, conflicts_with = "id")]
    pub all: bool,
}

#[derive(Args)]
pub struct TraceArgs {
    /// The run's id, as `codeagent status` lists it
    pub id: String,
    /// Keep printing until the run comes to rest
    #[arg(long, short)]
    pub follow: bool,
    /// In another tool's form
    #[arg(long, conflicts_with = "follow")]
    pub format: Option<TraceFormat>,
    /// The instance that a SWE-bench prediction is for [default: the folder's name]
    #[arg(long, value_name = "ID")]
    pub instance: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TraceFormat {
    /// A trajectory for Harbor
    Atif,
    /// For `--model replay/FILE` and evaluation tasks
    Transcript,
    /// One line of a predictions file
    SweBench,
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Store a key, typed without echo or piped in
    Set { provider: String },
    /// Show which providers have a key, and where from
    Status { provider: Option<String> },
    /// Remove a stored key
    Delete { provider: String },
}

#[derive(Subcommand)]
pub enum PermissionsCommand {
    /// Show the decision for a shell command here; it does not run
    Check {
        /// As in a run with --in-place, or a conversation
        #[arg(long)]
        in_place: bool,
        /// Read one command from each line of standard input, as a JSON string
        #[arg(long, conflicts_with = "command")]
        stdin: bool,
        #[command(flatten)]
        options: Options,
        #[arg(required_unless_present = "stdin", trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// List your rules, and the built-in ones
    List,
}

#[derive(Subcommand)]
pub enum McpCommand {
    /// Add a server to your settings: NAME -- COMMAND…, or NAME --url URL
    Add {
        name: String,
        #[arg(long, conflicts_with = "command")]
        url: Option<String>,
        /// `Name: value`; ${VARIABLE} is filled in when it is used (repeatable)
        #[arg(long, short = 'H', requires = "url")]
        header: Vec<String>,
        /// NAME=value (repeatable)
        #[arg(long, short)]
        env: Vec<String>,
        #[arg(required_unless_present = "url", trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// List the servers, and where each is set
    List,
    /// Remove a server from your settings
    Remove { name: String },
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct EvalArgs {
    #[command(subcommand)]
    pub command: Option<EvalCommand>,
    #[command(flatten)]
    pub selection: SelectionArgs,
    /// Run a real model, not the transcripts
    #[arg(long)]
    pub live: bool,
    /// Carry on with the live evaluation that was parked or stopped
    #[arg(long)]
    pub resume: bool,
    /// Run each task N times, for pass rates with intervals
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        value_parser = clap::value_parser!(u16).range(1..=1000)
    )]
    pub repeat: u16,
    /// The one model for every task
    #[arg(long, short, value_name = "PROVIDER/MODEL", requires = "live")]
    pub model: Option<String>,
    /// The most tokens for one task
    #[arg(long, value_name = "N", default_value_t = 150_000)]
    pub max_tokens: u64,
    /// Spend without asking first
    #[arg(long, short)]
    pub yes: bool,
    /// Tasks at once [default: one more than the cores for a replay, 1 live]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<usize>,
    /// What contains commands [default: os]
    #[arg(long, value_name = "KIND")]
    pub sandbox: Option<SandboxKind>,
    /// Also write the report here: as Markdown if it ends in .md, else as JSON (repeatable)
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
}

// Which evaluation tasks are meant.
#[derive(Args)]
pub struct SelectionArgs {
    /// core12, context, smoke, a category or a task's name
    #[arg(long, value_name = "NAME")]
    pub slice: Option<String>,
    /// Your own tasks, in place of the built-in ones
    #[arg(long, value_name = "DIR")]
    pub tasks: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum EvalCommand {
    /// Set two JSON reports side by side; exits with 1 on a regression
    Compare { before: PathBuf, after: PathBuf },
    /// Write the tasks as Harbor tasks
    Export {
        folder: PathBuf,
        #[command(flatten)]
        selection: SelectionArgs,
        /// One base image for every task, in place of each language's own
        #[arg(long)]
        image: Option<String>,
    },
}

#[derive(Args)]
pub struct ServeArgs {
    /// On 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 7430)]
    pub port: u16,
    /// How many runs work at once
    #[arg(
        long,
        short,
        value_name = "N",
        default_value_t = 4,
        value_parser = clap::value_parser!(u8).range(1..)
    )]
    pub jobs: u8,
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Queue a task in this repository at set times, while `serve` runs
    Add {
        /// Five fields, such as "0 3 * * MON-FRI"
        cron: String,
        /// What to do each time
        task: String,
        /// Such as Europe/Berlin [default: this machine's]
        #[arg(long, visible_alias = "tz", value_name = "ZONE")]
        timezone: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// List the schedules, each with its next time
    List,
    /// Remove a schedule
    Remove { id: String },
}

#[derive(Debug, clap::Args)]
pub(super) struct PartialArgs {
    /// Leave files alone whose lines you have edited since, and take back the others
    #[arg(long)]
    partial: bool,
}

impl From<PartialArgs> for Overlap {
    fn from(given: PartialArgs) -> Self {
        if given.partial {
            Self::Skip
        } else {
            Self::Refuse
        }
    }
}
