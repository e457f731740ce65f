//! Collects the output of a job that goes on after the agent has had its first result.

use std::io::{PipeReader, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::capture::{CHUNK_BYTES, Capture};
use super::keyboard::JobKeyboard;
use crate::exec::job::{CommandOutcome, Exit};

/// How long a terminal has to be silent after what looks like a prompt.
const QUIET_AT_PROMPT: Duration = Duration::from_millis(400);
/// After a whole line, such as the echo of the input, the program is more likely at work.
const QUIET_ELSEWHERE: Duration = Duration::from_secs(2);

/// A job that was left running, with a thread that reads its output.
pub struct BackgroundJob {
    /// Whether the job has a fence, which decides where it runs.
    pub fenced: bool,
    /// Only a job on a terminal has one.
    pub keyboard: Option<JobKeyboard>,
    /// Shared with the reading thread, and with nothing else.
    output: Arc<Mutex<BackgroundOutput>>,
}

struct BackgroundOutput {
    capture: Capture,
    last_read: Option<Instant>,
}

impl BackgroundJob {
    pub fn start_reading(fenced: bool, mut pipe: PipeReader, capture: Capture) -> Self {
        let output = Arc::new(Mutex::new(BackgroundOutput {
            capture: capture.continued(),
            last_read: None,
        }));
        let shared = Arc::clone(&output);
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let Ok(read @ 1..) = pipe.read(&mut buffer) {
                let mut output = lock(&shared);
                output.capture.push(&buffer[..read]);
                output.last_read = Some(Instant::now());
            }
            lock(&shared).capture.finish_log();
        });
        Self {
            fenced,
            keyboard: None,
            output,
        }
    }

    /// The reading thread lets go of the capture once it has read all the output.
    pub fn has_all_output(&self) -> bool {
        Arc::strong_count(&self.output) == 1
    }

    /// Whether the job seems to have said all that it will in answer to what happened at `since`.
    pub fn has_gone_quiet(&self, since: Instant) -> bool {
        let output = lock(&self.output);
        let Some(last_read) = output.last_read.filter(|read| *read >= since) else {
            return since.elapsed() >= QUIET_ELSEWHERE;
        };
        if output.capture.ends_in_mid_line() {
            last_read.elapsed() >= QUIET_AT_PROMPT
        } else {
            last_read.elapsed() >= QUIET_ELSEWHERE
        }
    }

    /// The output since the last call. The next call gives `output_bytes` of each end.
    pub fn take_outcome(
        &self,
        exit: Exit,
        started: Instant,
        output_bytes: usize,
    ) -> CommandOutcome {
        let lingers = exit == Exit::Running;
        let mut output = lock(&self.output);
        let outcome = output.capture.outcome(exit, started, lingers);
        output.capture.restart(output_bytes);
        outcome
    }
}

impl Drop for BackgroundJob {
    /// The keeper may exit before the reading thread has seen the end.
    fn drop(&mut self) {
        lock(&self.output).capture.finish_log();
    }
}

fn lock(output: &Mutex<BackgroundOutput>) -> MutexGuard<'_, BackgroundOutput> {
    output.lock().unwrap_or_else(PoisonError::into_inner)
}
