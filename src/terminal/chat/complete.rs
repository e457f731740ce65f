//! Suggestions for `/command` and `@path`.

use std::path::{Path, PathBuf};

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

use super::input::LISTED_COMMANDS;
use crate::config::Skill;
use crate::workspace::walker;

const FILES_MAX: usize = 100_000;
const SUGGESTED_MAX: usize = 30;

#[derive(Clone)]
pub struct Suggestion {
    pub text: String,
    /// Shown beside the text.
    pub note: String,
    /// How many bytes before the cursor it replaces.
    pub replaces: usize,
}

pub struct Completer {
    /// The name and description of each slash command and skill.
    commands: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// Listed when first wanted.
    files: Option<Vec<String>>,
}

impl Completer {
    pub fn new(skills: Vec<Skill>, cwd: PathBuf) -> Self {
        let mut commands = Vec::new();
        for &(command, what) in LISTED_COMMANDS {
            commands.push((command.name().to_owned(), what.to_owned()));
        }
        for skill in skills {
            commands.push((skill.name, skill.description));
        }
        Self {
            commands,
            cwd,
            files: None,
        }
    }

    /// The files may have changed.
    pub fn forget_files(&mut self) {
        self.files = None;
    }

    /// For the word that ends at the cursor.
    pub fn suggest(&mut self, before_cursor: &str) -> Vec<Suggestion> {
        let word = before_cursor
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let mut suggestions = Vec::new();
        let mut add = |text: String, note: &str| {
            suggestions.push(Suggestion {
                text,
                note: note.to_owned(),
                replaces: word.len(),
            });
        };
        let is_first_word = word == before_cursor;
        if is_first_word && let Some(start) = word.strip_prefix('/') {
            for (name, what) in &self.commands {
                if name.starts_with(start) {
                    add(format!("/{name}"), what);
                }
            }
        } else if let Some(query) = word.strip_prefix('@') {
            let files = self.files.get_or_insert_with(|| list_files(&self.cwd));
            let pattern = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart);
            let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
            let ranked = pattern.match_list(files.iter(), &mut matcher);
            for (file, _) in ranked.into_iter().take(SUGGESTED_MAX) {
                add(mention(file), "");
            }
        }
        suggestions
    }
}

/// How a message names a file.
fn mention(file: &str) -> String {
    if file.contains(' ') {
        format!("@\"{file}\"")
    } else {
        format!("@{file}")
    }
}

/// Relative to `dir`: short paths first, and hidden ones last.
fn list_files(dir: &Path) -> Vec<String> {
    let entries = walker(dir)
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    let mut files: Vec<String> = Vec::new();
    for entry in entries.take(FILES_MAX) {
        if let Ok(relative) = entry.path().strip_prefix(dir)
            && let Some(file) = relative.to_str()
        {
            files.push(file.to_owned());
        }
    }
    files.sort_by_key(|file| (file.starts_with('.'), file.len()));
    files
}
