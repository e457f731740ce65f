//! Holds both ends of a command's output in bounded memory, and spills the whole to disk.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::log::RedactedLog;
use crate::context::Redactor;
use crate::exec::interrupt::readable;
use crate::exec::job::{CommandOutcome, Exit};

pub const CHUNK_BYTES: usize = 1 << 16;
/// A process that goes on writing must not hold back its shell's result.
const DRAINED_CHUNKS_MAX: usize = 32;
const LINE_BYTES_MAX: usize = 300;

/// One command's output so far.
pub struct Capture {
    /// The most that `head` and `tail` each hold.
    end_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total_bytes: u64,
    log_path: PathBuf,
    /// `None` while all the output fits in `head`.
    log: Option<io::Result<RedactedLog>>,
    redactor: Redactor,
}

impl Capture {
    pub fn new(log_path: PathBuf, end_bytes: usize, redactor: Redactor) -> Self {
        Self {
            end_bytes,
            head: Vec::new(),
            tail: VecDeque::new(),
            total_bytes: 0,
            log_path,
            log: None,
            redactor,
        }
    }

    /// Reads once from the pipe. Returns whether it is still open.
    pub fn read(&mut self, pipe: &mut PipeReader) -> io::Result<bool> {
        let mut buffer = [0; CHUNK_BYTES];
        let read = pipe.read(&mut buffer)?;
        self.push(&buffer[..read]);
        Ok(read > 0)
    }

    /// Takes what is already in the pipe. Returns whether every writer has closed it.
    pub fn drain(&mut self, pipe: &mut PipeReader) -> io::Result<bool> {
        for _ in 0..DRAINED_CHUNKS_MAX {
            if !readable(&[pipe.as_fd()], Some(Duration::ZERO))?[0] {
                break;
            }
            if !self.read(pipe)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        if self.total_bytes > self.end_bytes as u64 {
            self.start_log();
        }
        self.write_log(bytes);
        let head_room = self.end_bytes - self.head.len();
        let (head, rest) = bytes.split_at(bytes.len().min(head_room));
        self.head.extend_from_slice(head);
        let skipped = rest.len().saturating_sub(self.end_bytes);
        self.tail.extend(&rest[skipped..]);
        let excess = self.tail.len().saturating_sub(self.end_bytes);
        self.tail.drain(..excess);
    }

    /// Called only once the output is long, as short output needs no file.
    fn start_log(&mut self) {
        if self.log.is_none() {
            self.log = Some(RedactedLog::create(&self.log_path, self.redactor.clone()));
            self.write_log(&self.head.clone());
        }
    }

    fn write_log(&mut self, bytes: &[u8]) {
        if let Some(Ok(log)) = &mut self.log {
            log.push(bytes);
        }
    }

    /// Writes the last line to the log, even if it has no end.
    pub fn finish_log(&mut self) {
        if let Some(Ok(log)) = &mut self.log {
            log.finish();
        }
    }

    /// Whether the output in memory ends in mid-line, as it does at a prompt.
    pub fn ends_in_mid_line(&self) -> bool {
        let last = self.tail.back().or(self.head.last());
        last.is_some_and(|byte| *byte != b'\n')
    }

    /// For a job that goes on in the background: later reads show only what is new.
    pub fn continued(mut self) -> Self {
        self.start_log();
        self.restart(self.end_bytes);
        self
    }

    /// Forgets the output in memory. The log goes on.
    pub fn restart(&mut self, end_bytes: usize) {
        self.end_bytes = end_bytes;
        self.total_bytes = 0;
        self.head.clear();
        self.tail.clear();
    }

    pub fn last_line(&self) -> String {
        let backwards = self.head.iter().chain(&self.tail).rev();
        let mut end: Vec<u8> = backwards.take(LINE_BYTES_MAX).copied().collect();
        end.reverse();
        let text = String::from_utf8_lossy(&end);
        let line = text.trim_end().rsplit(['\n', '\r']).next();
        line.unwrap_or_default().to_owned()
    }

    pub fn outcome(&self, exit: Exit, started: Instant, lingers: bool) -> CommandOutcome {
        let mut head = self.head.clone();
        let mut tail = Vec::from(self.tail.clone());
        let is_whole = (head.len() + tail.len()) as u64 == self.total_bytes;
        if is_whole {
            head.append(&mut tail);
        }
        CommandOutcome {
            exit,
            head: String::from_utf8_lossy(&head).into_owned(),
            tail: String::from_utf8_lossy(&tail).into_owned(),
            total_bytes: self.total_bytes,
            duration_ms: started.elapsed().as_millis() as u64,
            lingers,
            visits: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::job::LOG_BYTES_MAX;

    #[test]
    fn a_gigabyte_leaves_memory_and_disk_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let mut capture = Capture::new(folder.path().join("log"), 1000, Redactor::default());
        capture.push(b"first");
        for _ in 0..16_384 {
            capture.push(&[b'x'; CHUNK_BYTES]);
        }
        capture.push(b"last");
        let outcome = capture.outcome(Exit::Code(0), Instant::now(), false);
        assert!(outcome.head.starts_with("first") && outcome.tail.ends_with("last"));
        assert_eq!(outcome.total_bytes, (1 << 30) + 9);
        assert!(capture.head.capacity() + capture.tail.capacity() < 8000);
        assert_eq!(
            folder.path().join("log").metadata().unwrap().len(),
            LOG_BYTES_MAX
        );
    }
}
