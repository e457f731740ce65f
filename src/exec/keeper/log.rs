//! Writes a job's output to its file without the secrets, however the output is cut into chunks.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::context::Redactor;
use crate::exec::job::LOG_BYTES_MAX;

/// The longest secret, or private key, that is found wherever it lies.
const SECRET_BYTES_MAX: usize = 16 << 10;
/// A line that grows longer than this is written in parts.
const HELD_BYTES_MAX: usize = 128 << 10;
const KEY_START: &str = "-----BEGIN";
/// Enough to hold the start of a key that a cut has split.
const CONTEXT_BYTES_MIN: usize = 64;

/// Dropping it writes the rest.
pub struct RedactedLog {
    file: File,
    redactor: Redactor,
    /// The end of what has been written, which may show that a key is open, and then what has not.
    buffer: Vec<u8>,
    /// Where in `buffer` the unwritten part starts.
    written: usize,
    /// How much more the file may take.
    room: u64,
}

/// A log is searched line by line, so each line of a secret counts as one too.
pub fn redactor_for(secrets: &[String]) -> Redactor {
    let redactor = Redactor::new(secrets.iter().cloned());
    for secret in secrets {
        if secret.contains('\n') {
            for line in secret.lines() {
                redactor.learn(line.trim());
            }
        }
    }
    redactor
}

impl RedactedLog {
    pub fn create(path: &Path, redactor: Redactor) -> io::Result<Self> {
        Ok(Self {
            file: File::create(path)?,
            redactor,
            buffer: Vec::new(),
            written: 0,
            room: LOG_BYTES_MAX,
        })
    }

    /// An unfinished line is held back, as it may end in half a secret.
    pub fn push(&mut self, bytes: &[u8]) {
        if self.room == 0 {
            return;
        }
        let start = self.buffer.len();
        self.buffer.extend_from_slice(bytes);
        if bytes.contains(&b'\n')
            && let Some(line_end) = bytes.iter().rposition(|byte| *byte == b'\n')
        {
            self.write_up_to(start + line_end + 1);
        }
        if self.buffer.len() - self.written > HELD_BYTES_MAX {
            self.write_up_to(self.buffer.len() - SECRET_BYTES_MAX);
        }
    }

    /// Writes what is held back.
    pub fn finish(&mut self) {
        if self.room > 0 && self.buffer.len() > self.written {
            self.write_up_to(self.buffer.len());
        }
    }

    /// A secret that lies across `end` is replaced as a whole.
    fn write_up_to(&mut self, end: usize) {
        let text = text_of_equal_length(&self.buffer);
        let mut clean = Vec::new();
        let mut done = self.written;
        for secret in self.redactor.secrets_in(&text) {
            if secret.end <= done || secret.start >= end {
                continue;
            }
            let start = secret.start.max(done);
            clean.extend_from_slice(&self.buffer[done..start]);
            let hidden = &text[text.floor_char_boundary(start)..secret.end];
            clean.extend_from_slice(Redactor::placeholder_for(hidden).as_bytes());
            done = secret.end;
        }
        let end = end.max(done);
        clean.extend_from_slice(&self.buffer[done..end]);
        let needless = context_start(&text, end);
        drop(text);
        self.buffer.drain(..needless);
        self.written = end - needless;

        let fitting = self.room.min(clean.len() as u64);
        self.room -= fitting;
        // A full disk costs the log, not the command.
        _ = self.file.write_all(&clean[..fitting as usize]);
    }
}

impl Drop for RedactedLog {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Where the text starts that is needed to find the secrets after `end`.
fn context_start(text: &str, end: usize) -> usize {
    let earliest = text.floor_char_boundary(end.saturating_sub(SECRET_BYTES_MAX));
    let latest = text.floor_char_boundary(end.saturating_sub(CONTEXT_BYTES_MIN));
    let recent = &text[earliest..text.floor_char_boundary(end)];
    match recent.rfind(KEY_START) {
        Some(at) => latest.min(earliest + at),
        None => latest,
    }
}

/// With a mark for each byte that is no UTF-8, so that places in the text are places in `bytes`.
fn text_of_equal_length(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for _ in chunk.invalid() {
            text.push('?');
        }
    }
    Cow::Owned(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(output: &[u8], chunk_bytes: usize) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let known = ["correct-horse", "first-half\nsecond-half"].map(String::from);
        let mut log = RedactedLog::create(&path, redactor_for(&known)).unwrap();
        for chunk in output.chunks(chunk_bytes) {
            log.push(chunk);
            assert!(log.buffer.len() <= HELD_BYTES_MAX + 2 * SECRET_BYTES_MAX);
        }
        drop(log);
        std::fs::read(path).unwrap()
    }

    fn private_key(line_break: &str) -> String {
        let body = format!("{}{line_break}", "Ab3d".repeat(16)).repeat(25);
        let kind = "RSA PRIVATE KEY-----";
        format!("-----BEGIN {kind}{line_break}{body}-----END {kind}")
    }

    #[test]
    fn the_size_of_the_chunks_makes_no_difference() {
        let redactor = Redactor::new(["correct-horse".to_owned()]);
        let token = format!("ghp_{}", "Ab3d".repeat(9));
        let hash = "0123456789abcdef".repeat(3);
        let lines = format!("é {token}\n{}\n{hash}\ncorrect-horse", private_key("\r\n"));
        let piece = format!("漢 correct-horse {token} {} {hash} ", private_key("\\n"));
        for output in [lines, piece.repeat(250)] {
            let expected = redactor.redact(&output);
            assert!(!expected.contains("Ab3d") && expected.contains(&hash));
            for chunk_bytes in [1, 7, 4096, 1 << 16] {
                let log = logged(output.as_bytes(), chunk_bytes);
                assert!(log == expected.as_bytes(), "chunks of {chunk_bytes}");
            }
        }
    }

    #[test]
    fn other_bytes_stay_and_each_line_of_a_secret_goes() {
        let log = logged(b"\xff\0first-half\nsecond-half\xc3", 3);
        let first = Redactor::placeholder_for("first-half");
        let second = Redactor::placeholder_for("second-half");
        let mut expected = b"\xff\0".to_vec();
        expected.extend_from_slice(format!("{first}\n{second}").as_bytes());
        expected.push(0xc3);
        assert_eq!(log, expected);
    }
}
