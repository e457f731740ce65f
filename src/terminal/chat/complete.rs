//! Suggestions for `/command` and `@path`.

use std::path::PathBuf;

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher};

use crate::workspace::walker;

const FILES_MAX: usize = 100_000;
const SUGGESTED_MAX: usize = 30;

#[derive(Clone)]
pub struct Suggestion {
    pub text: String,
    pub note: String,
    /// How many bytes before the cursor it replaces.
    pub replaces: usize,
}

pub struct Completer {
    pub commands: Vec<(String, String)>,
    pub cwd: PathBuf,
    /// Listed when first wanted.
    pub files: Option<Vec<String>>,
}

impl Completer {
    pub fn suggest(&mut self, before_cursor: &str) -> Vec<Suggestion> {
        let word = before_cursor
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or_default();
        let suggestion = |text: String, note: &str| Suggestion {
            text,
            note: note.to_owned(),
            replaces: word.len(),
        };
        if let Some(start) = word.strip_prefix('/')
            && word == before_cursor
        {
            return self
                .commands
                .iter()
                .filter(|(name, _)| name.starts_with(start))
                .map(|(name, what)| suggestion(format!("/{name}"), what))
                .collect();
        }
        let Some(query) = word.strip_prefix('@') else {
            return Vec::new();
        };
        let list = || {
            let files = walker(&self.cwd)
                .build()
                .flatten()
                .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
                .take(FILES_MAX);
            let mut files: Vec<_> = files
                .filter_map(|entry| {
                    Some(
                        entry
                            .path()
                            .strip_prefix(&self.cwd)
                            .ok()?
                            .to_str()?
                            .to_owned(),
                    )
                })
                .collect();
            files.sort_by_key(|file| (file.starts_with('.'), file.len()));
            files
        };
        let ranked = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart).match_list(
            self.files.get_or_insert_with(list).iter(),
            &mut Matcher::new(Config::DEFAULT.match_paths()),
        );
        ranked
            .into_iter()
            .take(SUGGESTED_MAX)
            .map(|(file, _)| {
                suggestion(
                    if file.contains(' ') {
                        format!("@\"{file}\"")
                    } else {
                        format!("@{file}")
                    },
                    "",
                )
            })
            .collect()
    }
}
