//! What a person has entered before, in this repository.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use super::editor::Vertical;
use crate::context::Redactor;

const ENTRIES_MAX: usize = 1000;
const ENTRY_BYTES_MAX: usize = 10_000;
const FOUND_MAX: usize = 50;

pub struct History {
    /// Holds one JSON string on each line.
    path: PathBuf,
    /// The oldest first.
    entries: Vec<String>,
    /// While browsing: the entry that is shown, and the draft that it replaced.
    browsing: Option<(usize, String)>,
}

impl History {
    /// It also shortens a file that has grown to twice what is kept.
    pub fn load(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let lines: Vec<&str> = text.lines().collect();
        let recent = &lines[lines.len().saturating_sub(ENTRIES_MAX)..];
        if lines.len() > 2 * ENTRIES_MAX {
            _ = crate::workspace::write_atomically(&path, (recent.join("\n") + "\n").as_bytes());
        }
        Self {
            entries: recent
                .iter()
                .flat_map(|line| serde_json::from_str(line))
                .collect(),
            path,
            browsing: None,
        }
    }

    /// It is only a convenience, so a failure to save it is passed over.
    pub fn add(&mut self, text: &str) {
        self.browsing = None;
        if text.trim().is_empty()
            || text.len() > ENTRY_BYTES_MAX
            || self.entries.last().is_some_and(|last| last == text)
        {
            return;
        }
        self.entries.push(text.to_owned());
        _ = std::fs::create_dir_all(self.path.parent().unwrap_or(&self.path));
        let line = serde_json::Value::from(Redactor::default().redact(text));
        let opened = std::fs::File::options()
            .append(true)
            .create(true)
            .open(&self.path);
        if let Ok(mut file) = opened {
            _ = writeln!(file, "{line}");
        }
    }

    /// The entry above or below the one that is shown; below the latest comes the draft.
    pub fn step(&mut self, direction: Vertical, draft: &str) -> Option<String> {
        let shown = match &self.browsing {
            Some((index, _)) => *index,
            None => self.entries.len(),
        };
        let next = match direction {
            Vertical::Up => shown.checked_sub(1)?,
            Vertical::Down => shown + 1,
        };
        let kept_draft = self.browsing.take().map(|(_, draft)| draft);
        let Some(entry) = self.entries.get(next) else {
            return kept_draft;
        };
        self.browsing = Some((next, kept_draft.unwrap_or(draft.to_owned())));
        Some(entry.clone())
    }

    /// The entries that contain `query`: each once, and the latest first.
    pub fn search(&self, query: &str) -> Vec<String> {
        let query = query.to_lowercase();
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for entry in self.entries.iter().rev() {
            if entry.to_lowercase().contains(&query) && seen.insert(entry) {
                found.push(entry.clone());
            }
            if found.len() == FOUND_MAX {
                break;
            }
        }
        found
    }
}
