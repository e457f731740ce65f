//! One file of an edit while it is planned in memory, and what the model is told about it.

use std::fmt::Write;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::TextDiff;

use super::file_view::{FileView, TEXT_FILE_BYTES_MAX};
use crate::context::{Redactor, clip};
use crate::domain::{Digest, count};
use crate::edit::TextFile;
use crate::syntax::ParsedSource;

const SHOWN_BYTES_MAX: usize = 1500;
/// Parsing a larger file would cost more than the rest of the step.
const CHECKED_BYTES_MAX: usize = 500_000;
const ANY_WRITE_BIT: u32 = 0o222;

pub struct PlannedFile {
    pub real: PathBuf,
    /// The journal's name for it.
    pub key: PathBuf,
    /// The model's name for it.
    pub shown: String,
    /// `None` if it does not exist yet.
    pub digest_before: Option<Digest>,
    /// The text from before the edit, and the encoding that the new text gets too.
    pub original: TextFile,
    /// The text so far. `None` means that the file is absent, or is to be removed.
    pub text: Option<String>,
    /// `text`, once the plan is finished and it is encoded.
    pub bytes: Option<Vec<u8>>,
    /// The model knows all of `text`.
    pub known: bool,
    /// For a file that is moved here.
    pub permissions: Option<fs::Permissions>,
}

/// How much the result says about a file that existed.
#[derive(Clone, Copy, PartialEq)]
pub enum EditDetail {
    ChangedLines,
    /// The model has just written every line, and need not read them again.
    LineCount,
}

impl PlannedFile {
    /// `path` is what the model wrote, and `real` where that leads.
    pub fn open(files: &FileView, path: &str, real: PathBuf) -> Result<Self, String> {
        let mut original = TextFile::default();
        let mut text = None;
        let mut digest_before = None;
        if let Some(bytes) = editable_bytes(path, &real)? {
            original = TextFile::decode(&bytes).ok_or_else(|| {
                format!("{path} is a binary file. Change it with a shell command.")
            })?;
            text = Some(original.text.clone());
            digest_before = Some(Digest::of(bytes));
        }
        let key = files.key(&real);
        Ok(Self {
            known: digest_before.is_none() || files.seen.get(&key) == digest_before.as_ref(),
            shown: files.show(&real),
            real,
            key,
            digest_before,
            original,
            text,
            bytes: None,
            permissions: None,
        })
    }

    /// The text so far, of a file that has to exist.
    pub fn existing_text(&self, files: &FileView) -> Result<&str, String> {
        match &self.text {
            Some(text) => Ok(text),
            None => Err(files.explain(&self.shown, &self.real, &ErrorKind::NotFound.into())),
        }
    }

    pub fn digest_after(&self) -> Option<Digest> {
        self.bytes.as_ref().map(Digest::of)
    }

    pub fn encode(&mut self) -> Result<(), String> {
        let Some(text) = &self.text else {
            return Ok(());
        };
        for placeholder in Redactor::placeholder_in(text) {
            if !self.original.text.contains(placeholder) {
                return Err(format!(
                    "Nothing was changed: {placeholder} stands for a secret from elsewhere, which \
                     cannot be written to {}.",
                    self.shown
                ));
            }
        }
        self.bytes = Some(self.original.encode(text)?);
        Ok(())
    }

    pub fn diff(&self) -> TextDiff<'_, '_, str> {
        let new = self.text.as_deref().unwrap_or_default();
        TextDiff::configure()
            .timeout(Duration::from_millis(200))
            .diff_lines(self.original.text.as_str(), new)
    }

    /// Adds this file's part of the result to `report`.
    pub fn describe(&self, detail: EditDetail, report: &mut String) {
        let name = &self.shown;
        let Some(text) = &self.text else {
            _ = writeln!(report, "Deleted {name}.");
            return;
        };
        if self.digest_before.is_none() || detail == EditDetail::LineCount {
            let lines = count(text.lines().count(), "line");
            _ = writeln!(report, "Wrote {name} ({lines}).");
        } else {
            let lines = self.changed_lines();
            _ = write!(report, "Edited {name}:\n{}", clip(&lines, SHOWN_BYTES_MAX));
        }
        if let Some(number) = self.new_syntax_error(text) {
            let line = text.lines().nth(number - 1).unwrap_or_default();
            let line = clip(line.trim(), 200);
            _ = writeln!(report, "[New syntax error near line {number}: {line}]");
        }
        if self.real.metadata().is_ok_and(|file| file.nlink() > 1) {
            _ = writeln!(
                report,
                "[{name} had other hard links, which keep the old content.]"
            );
        }
    }

    /// The new lines with their numbers, and one line around each run of them.
    fn changed_lines(&self) -> String {
        let diff = self.diff();
        let mut lines = String::new();
        for operation in diff.grouped_ops(1).iter().flatten() {
            for change in diff.iter_changes(operation) {
                if let Some(index) = change.new_index() {
                    let line = change.value().trim_end_matches(['\r', '\n']);
                    _ = writeln!(lines, "{}\t{line}", index + 1);
                }
            }
        }
        lines
    }

    /// If `text` has more syntax errors than the file had, the line of the likeliest new one.
    fn new_syntax_error(&self, text: &str) -> Option<usize> {
        if text.len() > CHECKED_BYTES_MAX {
            return None;
        }
        let old = &self.original.text;
        let errors = error_lines(&self.real, text);
        if errors.is_empty() || errors.len() <= error_lines(&self.real, old).len() {
            return None;
        }
        let pairs = old.lines().zip(text.lines());
        let unchanged_lines = pairs.take_while(|(old, new)| old == new).count();
        let after_the_edit = errors.iter().find(|line| **line > unchanged_lines);
        after_the_edit.or(errors.first()).copied()
    }
}

fn error_lines(path: &Path, text: &str) -> Vec<usize> {
    match ParsedSource::parse(path, text) {
        Some(source) => source.error_lines(),
        None => Vec::new(),
    }
}

/// `None` if there is no such file yet.
fn editable_bytes(path: &str, real: &Path) -> Result<Option<Vec<u8>>, String> {
    let metadata = match real.metadata() {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("{path}: {error}.")),
    };
    if !metadata.is_file() {
        return Err(format!("{path} is not a file."));
    }
    if metadata.len() > TEXT_FILE_BYTES_MAX {
        return Err(format!(
            "{path} is over 16 MB. Change it with a shell command."
        ));
    }
    if metadata.mode() & ANY_WRITE_BIT == 0 {
        return Err(format!(
            "{path} is read-only. If it is meant to change, chmod it first."
        ));
    }
    match fs::read(real) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) => Err(format!("{path}: {error}.")),
    }
}

/// `None` if the file cannot be read.
pub fn digest_on_disk(path: &Path) -> Option<Digest> {
    fs::read(path).ok().map(Digest::of)
}
