//! What the keeper needs from a place where commands run: this machine, or a container.

use std::fs::File;
use std::os::fd::OwnedFd;

use anyhow::Result;

use super::job::{Exit, Job};

/// Starts jobs, and tracks each by its id.
pub trait Launcher {
    /// A slow start, such as the download of an image, reports to `progress`, which returns
    /// whether to go on.
    fn launch(
        &mut self,
        job: &Job,
        streams: JobStreams,
        progress: &mut dyn FnMut(&str) -> bool,
    ) -> Result<()>;
    /// How the job's shell ended, once it has.
    fn exit(&mut self, job: u64) -> Option<Exit>;
    /// Ends the job's whole process tree.
    fn kill(&mut self, job: u64);
    /// Whether any process of the job is still running.
    fn lingers(&mut self, job: u64) -> bool;
    /// Lets go of a job that has ended.
    fn forget(&mut self, job: u64);
}

/// A job's standard input, output and error. For a job with `terminal`, the launcher makes the
/// terminal: `input` then gives what is typed, and `output` takes all that the terminal shows.
pub struct JobStreams {
    pub input: Option<File>,
    pub output: OwnedFd,
    pub errors: OwnedFd,
}
