//! What a person has entered before, in this repository.

use std::io::Write;
use std::path::PathBuf;

use crate::context::Redactor;

const ENTRIES_MAX: usize = 1000;
const ENTRY_BYTES_MAX: usize = 10_000;

pub struct History {
    path: PathBuf,
    entries: Vec<String>,
    /// While browsing: the entry that is shown, and the draft that it replaced.
    browsing: Option<(usize, String)>,
}

impl History {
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
        _ = std::fs::File::options()
            .append(true)
            .create(true)
            .open(&self.path)
            .and_then(|mut file| writeln!(file, "{line}"));
    }

    /// The entry before or after the one that is shown; after the last comes the draft.
    pub fn step(&mut self, back: bool, draft: &str) -> Option<String> {
        let at = self
            .browsing
            .as_ref()
            .map_or(self.entries.len(), |(at, _)| *at);
        let next = if back { at.checked_sub(1)? } else { at + 1 };
        let Some(entry) = self.entries.get(next) else {
            return self.browsing.take().map(|(_, draft)| draft);
        };
        self.browsing = Some((
            next,
            self.browsing
                .take()
                .map_or(draft.to_owned(), |(_, draft)| draft),
        ));
        Some(entry.clone())
    }

    /// The latest first.
    pub fn search(&self, query: &str) -> Vec<String> {
        let query = query.to_lowercase();
        let mut seen = std::collections::HashSet::new();
        self.entries
            .iter()
            .rev()
            .filter(|entry| entry.to_lowercase().contains(&query) && seen.insert(*entry))
            .take(50)
            .cloned()
            .collect()
    }
}
