//! What the agent and its keeper say to each other, one JSON line at a time.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::domain::{RunId, Sandbox};
use crate::workspace::Handover;

/// The most of one command's output that is kept on disk.
pub const LOG_BYTES_MAX: u64 = 64 << 20;
/// Marks every process of a job, so that strays can be found.
pub const JOB_VARIABLE: &str = "CODEAGENT_JOB";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeeperSetup {
    pub run: RunId,
    /// The keeper's own files. No command can write here.
    pub folder: PathBuf,
    /// Whole outputs, by job number.
    pub logs: PathBuf,
    pub sandbox: Sandbox,
}

impl KeeperSetup {
    pub fn log(&self, job: u64) -> PathBuf {
        self.logs.join(format!("{job}.log"))
    }

    pub(super) fn marker(&self, job: u64) -> String {
        format!("{}:{job}", self.run)
    }
}

/// How much of the sandbox's promise this machine can keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tier {
    Full,
    /// With the reason why namespaces are not to be had.
    WritesOnly(String),
    None(String),
    Off,
}

impl Tier {
    /// What a person needs to know once, if the fence is weaker than they asked for.
    pub fn warning(&self) -> Option<String> {
        let unenforced = match self {
            Self::Full | Self::Off => return None,
            Self::WritesOnly(why) => format!(
                "The sandbox limits only writes here ({why}). It does not block the network, hide \
                 credentials or protect .git"
            ),
            Self::None(why) => format!("There is no sandbox here ({why})"),
        };
        Some(format!(
            "{unenforced}, so unknown commands ask. `--sandbox docker` enforces it all."
        ))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub id: u64,
    pub script: String,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    pub timeout_ms: u64,
    /// `None` runs it on the host, as the user's own hooks and servers are.
    pub fence: Option<Fence>,
    /// How much of each end of the output comes back.
    pub output_bytes: usize,
    /// At the timeout, leave it running.
    pub background: bool,
    /// Its result must outlive the agent.
    pub durable: bool,
    /// For a command in the user's own checkout.
    pub handover: Option<Box<Handover>>,
    /// A file to read as standard input.
    pub input: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence {
    /// All else can be read. A longer path overrides a shorter one.
    pub paths: Vec<(PathBuf, Access)>,
    pub network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Access {
    Write,
    /// Writable, but the host's own: a container has its own in its place.
    Scratch,
    Read,
    /// Read-only although it lies in a scratch folder. A container does not see it.
    Guard,
    Hide,
}

impl Fence {
    /// The paths that exist, parents first.
    pub(super) fn existing(&self) -> Vec<(PathBuf, Access)> {
        let real = |(path, access): &(PathBuf, Access)| Some((path.canonicalize().ok()?, *access));
        let mut paths: Vec<_> = self.paths.iter().filter_map(real).collect();
        paths.sort_by_key(|(path, _)| path.components().count());
        paths
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    OutOfMemory,
    /// A person or the model stopped it.
    Stopped,
    Running,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub exit: Exit,
    pub head: String,
    /// Empty when `head` is the whole output.
    pub tail: String,
    pub total_bytes: u64,
    pub duration_ms: u64,
    /// Processes of the job are still running.
    pub lingers: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum JobAction {
    /// Zero only reads.
    Wait {
        timeout_ms: u64,
    },
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Run(Job),
    /// Starts a server whose standard input and output are two named pipes.
    Serve {
        job: Job,
        output: PathBuf,
    },
    Background {
        id: u64,
        action: JobAction,
        output_bytes: usize,
    },
    /// Ends the request in flight.
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Response {
    Ready(Tier),
    /// The latest line of output, or of an image's download.
    Progress(String),
    Done(Outcome),
    /// The sandbox failed; nothing ran.
    Refused(String),
    Missing,
}

/// The keeper's note of the latest durable job.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Note {
    pub job: u64,
    pub outcome: Option<Outcome>,
}
