//! How the agent and its keeper reach each other: the keeper's arguments, its files, and the
//! messages that the two exchange, one line of JSON each.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::fence::SandboxTier;
use super::job::{CommandOutcome, Job, JobAction};
use crate::domain::{RunId, Sandbox};
use crate::proxy::ProxySetup;

/// The first argument that makes our binary a keeper.
pub const KEEPER_ARGUMENT: &str = "__keeper";
/// The variable that marks every process of a job, so that strays can be found.
pub const JOB_VARIABLE: &str = "CODEAGENT_JOB";

/// All that a keeper knows of its run. As JSON, it is the keeper's second argument.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeeperSetup {
    pub run: RunId,
    /// The keeper's own files. No command can write here.
    pub folder: PathBuf,
    /// The folder of whole outputs, by job number.
    pub logs: PathBuf,
    pub sandbox: Sandbox,
    /// The ports on this machine's loopback that `network.allow` lists.
    pub listed_ports: Vec<u16>,
}

impl KeeperSetup {
    pub fn log(&self, job: u64) -> PathBuf {
        self.logs.join(format!("{job}.log"))
    }

    /// The certificate by which commands trust the proxy.
    pub fn authority_file(&self) -> PathBuf {
        self.folder.join("proxy.crt")
    }

    /// The value of [`JOB_VARIABLE`] in the job's processes.
    pub(super) fn marker(&self, job: u64) -> String {
        format!("{}:{job}", self.run)
    }

    /// Locked while a keeper lives. It is empty once all the keeper's processes have ended.
    pub(super) fn lock_file(&self) -> PathBuf {
        self.folder.join("lock")
    }

    /// Where the keeper notes the start and the end of each durable job.
    pub(super) fn notes_file(&self) -> PathBuf {
        self.folder.join("note")
    }

    /// Through this pipe, a later agent stops the command of a keeper that it did not start.
    pub(super) fn stop_pipe(&self) -> PathBuf {
        self.folder.join("stop")
    }
}

/// A message from the agent to the keeper.
#[derive(Serialize, Deserialize)]
pub enum KeeperRequest {
    /// The first message to a keeper with a sandbox. It holds credentials, so it is no argument.
    Downloads(ProxySetup),
    Run(Job),
    /// Starts a server whose standard input and output are two named pipes.
    Serve {
        job: Job,
        output: PathBuf,
    },
    /// Waits for, or stops, a job that was left running.
    Background {
        id: u64,
        action: JobAction,
        output_bytes: usize,
    },
    /// Ends the request in flight.
    Stop,
    /// The agent is done, and everything ends. A connection that closes without this means a crash.
    HangUp,
}

/// A message from the keeper to the agent.
#[derive(Debug, Serialize, Deserialize)]
pub enum KeeperResponse {
    /// The first message of a keeper that has started well.
    Ready(SandboxTier),
    /// The first message to an agent that takes a waiting keeper over.
    Adopted {
        tier: SandboxTier,
        sandbox: Box<Sandbox>,
    },
    /// The latest line of output, or of an image's download.
    Progress(String),
    Done(CommandOutcome),
    /// The sandbox failed; nothing ran.
    Refused(String),
    /// Nothing was typed, for this reason.
    NotTyped(String),
    /// There is no outcome to give: a server has started, or there is no such background job.
    Missing,
}

impl KeeperResponse {
    pub fn refused(error: &anyhow::Error) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

/// Writes `message` as one line of JSON.
pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
