//! Reads and edits settings files, with errors that name the line and say what was meant.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};

use super::file::SettingsFile;
use crate::domain::{Problem, nearest};
use crate::text::read_text;
use crate::workspace::write_atomically;

const BYTES_MAX: u64 = 1 << 20;
/// Word processors and web pages put these in place of plain quotes and spaces.
const TYPOGRAPHIC: [char; 5] = ['“', '”', '‘', '’', '\u{a0}'];

/// The text of a file of at most 1 MB. `None` if there is no such file.
pub fn read_limited(path: &Path) -> Result<Option<String>> {
    let refuse = |why: &str| {
        let message = format!("{}: {why}", path.display());
        Problem::usage(message, "fix or remove that file")
    };
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Ok(metadata) if !metadata.is_file() || metadata.len() > BYTES_MAX => {
            Err(refuse("not a file of at most 1 MB"))
        }
        _ => match read_text(path) {
            Ok(text) => Ok(Some(text)),
            Err(error) => Err(refuse(&error.to_string())),
        },
    }
}

/// Like [`read_limited`], but empty for a file that is missing or refused.
pub fn read_or_empty(path: &Path) -> String {
    match read_limited(path) {
        Ok(Some(text)) => text,
        Ok(None) | Err(_) => String::new(),
    }
}

/// Like [`read_limited`], but `None` for a file that is refused or blank too.
pub fn read_unless_blank(path: &Path) -> Option<String> {
    let text = read_or_empty(path);
    if text.trim().is_empty() {
        None
    } else {
        Some(text)
    }
}

/// The keys that a settings file sets, once they are found valid. Empty if there is no such file.
pub fn read_settings(path: &Path) -> Result<toml::Table> {
    let Some(text) = read_limited(path)? else {
        return Ok(toml::Table::new());
    };
    let explain = |error: toml::de::Error| problem_in(path, &text, &error);
    toml::from_str::<SettingsFile>(&text).map_err(explain)?;
    text.parse().map_err(explain)
}

fn problem_in(path: &Path, text: &str, error: &toml::de::Error) -> anyhow::Error {
    let offset = match error.span() {
        Some(span) => text.floor_char_boundary(span.start),
        None => 0,
    };
    let line_index = text[..offset].matches('\n').count();
    let (message, mut hint) = message_and_hint(error.message());
    let line = text.lines().nth(line_index).unwrap_or_default();
    if line.contains(TYPOGRAPHIC) {
        hint = "the line has typographic quotes or spaces; use plain ones".into();
    }
    let message = format!("{}:{}: {message}", path.display(), line_index + 1);
    Problem::usage(message, hint)
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`", with the nearest name as a hint.
fn message_and_hint(message: &str) -> (String, String) {
    let mut quoted_names = message.split('`').skip(1).step_by(2);
    if message.starts_with("unknown")
        && let Some((problem, expected)) = message.split_once(", expected")
        && let Some(unknown) = quoted_names.next()
    {
        let hint = match nearest(unknown, quoted_names) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("expected{expected}"),
        };
        let problem = problem
            .replace("field", "setting")
            .replace("variant", "value");
        return (problem, hint);
    }
    let hint = "`codeagent config` lists the settings and their forms";
    (message.trim().to_owned(), hint.to_owned())
}

/// Changes a settings file and keeps its comments and layout.
pub fn edit_settings(path: &Path, change: impl FnOnce(&mut toml_edit::DocumentMut)) -> Result<()> {
    // A file with a mistake in it is reported, and left alone.
    read_settings(path)?;
    let mut document: toml_edit::DocumentMut = read_limited(path)?.unwrap_or_default().parse()?;
    change(&mut document);
    write_atomically(path, document.to_string().as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}
