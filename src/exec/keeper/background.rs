//! Collects the output of a job that goes on after the agent has had its first result.

use std::io::{PipeReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::capture::{CHUNK_BYTES, Capture};
use crate::exec::job::{CommandOutcome, Exit};

/// A job that was left running, with a thread that reads its output.
pub struct BackgroundJob {
    /// Whether the job has a fence, which decides where it runs.
    pub fenced: bool,
    /// Shared with the reading thread, and with nothing else.
    capture: Arc<Mutex<Capture>>,
}

impl BackgroundJob {
    pub fn start_reading(fenced: bool, mut output: PipeReader, capture: Capture) -> Self {
        let capture = Arc::new(Mutex::new(capture.continued()));
        let shared = Arc::clone(&capture);
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                lock(&shared).push(&buffer[..read]);
            }
        });
        Self { fenced, capture }
    }

    /// The reading thread lets go of the capture once it has read all the output.
    pub fn has_all_output(&self) -> bool {
        Arc::strong_count(&self.capture) == 1
    }

    /// The output since the last call. The next call gives `output_bytes` of each end.
    pub fn take_outcome(
        &self,
        exit: Exit,
        started: Instant,
        output_bytes: usize,
    ) -> CommandOutcome {
        let lingers = exit == Exit::Running;
        let mut capture = lock(&self.capture);
        let outcome = capture.outcome(exit, started, lingers);
        capture.restart(output_bytes);
        outcome
    }
}

fn lock(capture: &Mutex<Capture>) -> MutexGuard<'_, Capture> {
    capture.lock().unwrap_or_else(PoisonError::into_inner)
}
