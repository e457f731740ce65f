//! A command for the keeper to run, and what comes of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fence::Fence;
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
}

/// What to do with a job that runs in the background.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum JobAction {
    /// A timeout of zero only reads the new output.
    Wait {
        timeout_ms: u64,
    },
    Stop,
}
