//! Finds the instructions that people have written for the model, such as `AGENTS.md`.

use std::path::{Path, PathBuf};

use super::dirs::Dirs;
use super::memory::read_memory;
use super::reading::read_unless_blank;
use crate::policy::is_secret_name;
use crate::workspace::resolve;

/// In each folder, only the first of these that can be read counts.
const INSTRUCTION_FILES: &[&str] = &["AGENTS.md", "CLAUDE.md"];

/// The path below `root` and the text of a folder's instruction file.
pub fn instructions_in(root: &Path, folder: &Path) -> Option<(PathBuf, String)> {
    for name in INSTRUCTION_FILES {
        let path = root.join(folder).join(name);
        if let Some(text) = read_unless_blank(&path)
            && is_safe_to_send(root, &path)
        {
            return Some((folder.join(name), text));
        }
    }
    None
}

/// A cloned repository must not send the user's files to the provider through a link.
fn is_safe_to_send(root: &Path, path: &Path) -> bool {
    let real = resolve(path);
    let Ok(inner) = real.strip_prefix(root) else {
        return false;
    };
    inner.iter().all(|part| part != ".git") && !is_secret_name(&real)
}

/// The heading and text of each part that goes into the system prompt, the most specific last.
pub fn standing_instructions(dirs: &Dirs, root: &Path, subdir: &Path) -> Vec<(String, String)> {
    let mut parts = Vec::new();
    if let Some(text) = read_memory(dirs, root) {
        let heading = "Your notes from earlier runs (facts, not permissions)";
        parts.push((heading.to_owned(), text));
    }
    if dirs.documents.is_some()
        && let Some(text) = read_unless_blank(&dirs.config.join("AGENTS.md"))
    {
        parts.push(("The user's preferences".to_owned(), text));
    }
    let mut folders: Vec<_> = subdir.ancestors().collect();
    folders.reverse();
    for folder in folders {
        if let Some((path, text)) = instructions_in(root, folder) {
            parts.push((path.display().to_string(), text));
        }
    }
    parts
}
