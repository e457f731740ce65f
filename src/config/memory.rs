//! The notes that the model keeps about a repository from one run to the next.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dirs::Dirs;
use super::reading::read_unless_blank;
use crate::workspace::write_atomically;

const MEMORY_FILE: &str = "memory.md";
const MEMORY_BYTES_MAX: usize = 4000;
const NOTE_BYTES_MAX: usize = 400;

/// The notes about the repository at `root`, one a line.
pub fn read_memory(dirs: &Dirs, root: &Path) -> Option<String> {
    read_unless_blank(&dirs.project(root).join(MEMORY_FILE))
}

/// Adds a note, forgets the oldest ones that no longer fit, and returns the memory's file.
pub fn remember(dirs: &Dirs, root: &Path, note: &str) -> Result<PathBuf> {
    let note = note.split_whitespace().collect::<Vec<_>>().join(" ");
    anyhow::ensure!(
        (1..=NOTE_BYTES_MAX).contains(&note.len()),
        "a note is 1 to {NOTE_BYTES_MAX} bytes long"
    );
    let folder = dirs.project(root);
    std::fs::create_dir_all(&folder)?;
    // Several runs in one repository may add notes at the same time.
    let lock = std::fs::File::open(&folder)?;
    lock.lock()?;

    let line = format!("- {note}");
    let before = read_memory(dirs, root).unwrap_or_default();
    let mut lines: Vec<&str> = before.lines().filter(|earlier| *earlier != line).collect();
    lines.push(&line);
    while lines.iter().map(|line| line.len() + 1).sum::<usize>() > MEMORY_BYTES_MAX {
        lines.remove(0);
    }
    let path = folder.join(MEMORY_FILE);
    write_atomically(&path, (lines.join("\n") + "\n").as_bytes())?;
    Ok(path)
}
