//! A command for the keeper to run, and what comes of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fence::Fence;
use crate::domain::{HostVisit, Network, VisitOutcome};
use crate::ecosystem::every;
use crate::workspace::Handover;

/// The most of one command's output that is kept on disk.
pub const LOG_BYTES_MAX: u64 = 64 << 20;

/// One shell script, and how to run it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub id: u64,
    pub script: String,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    pub timeout_ms: u64,
    /// `None` runs the job without a sandbox, as for the user's own hooks and servers.
    pub fence: Option<Fence>,
    /// The hosts that the proxy serves, besides the user's registries.
    pub hosts: Network,
    /// It is a package manager's command.
    pub installs: bool,
    /// How much of each end of the output comes back.
    pub output_bytes: usize,
    /// At the timeout, the job is left running instead of being killed.
    pub background: bool,
    /// The job goes on if the agent dies, and its result is noted on disk.
    pub durable: bool,
    /// For a command in the user's own checkout: how the keeper locks the checkout, and scans it if
    /// the agent dies.
    pub handover: Option<Box<Handover>>,
    /// A file to read as standard input.
    pub input: Option<PathBuf>,
    /// The job runs in the background on a terminal, which takes typed input and outlives a crash
    /// of the agent. The first outcome comes once the output has gone quiet, or at the timeout.
    pub terminal: bool,
    /// The known secrets, which are kept out of the job's log and notes.
    pub secrets: Vec<String>,
}

impl Job {
    /// Makes it a package manager's command.
    pub fn mark_as_install(&mut self) {
        self.installs = true;
        let hinders = |name: &str| every(|one| one.hindering_variables).any(|one| *one == name);
        self.env.retain(|(name, _)| !hinders(name));
    }
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    OutOfMemory,
    /// A person or the model stopped it.
    Stopped,
    /// It has not ended, and goes on in the background.
    Running,
}

/// How a job ended, and both ends of its output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandOutcome {
    pub exit: Exit,
    pub head: String,
    /// Empty when `head` is the whole output.
    pub tail: String,
    pub total_bytes: u64,
    pub duration_ms: u64,
    /// Processes of the job are still running.
    pub lingers: bool,
    /// What the proxy has been asked for since the last outcome.
    #[serde(default)]
    pub visits: Vec<HostVisit>,
}

impl CommandOutcome {
    pub fn has_downloaded(&self) -> bool {
        let mut visits = self.visits.iter();
        visits.any(|visit| visit.outcome == VisitOutcome::Contacted)
    }
}

/// What to do with a job that runs in the background.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobAction {
    /// A timeout of zero only reads the new output.
    Wait {
        timeout_ms: u64,
    },
    /// Types into the job's terminal, and waits until the output has gone quiet.
    Type {
        keys: String,
        timeout_ms: u64,
    },
    /// Only tells whether the keeper has the job. The output stays unread.
    Probe,
    Stop,
}
