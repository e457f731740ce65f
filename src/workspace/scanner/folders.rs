//! Lists a scanner's folders, to find the files that are new and those that are ignored.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::Scanner;
use crate::domain::Problem;
use crate::ecosystem;
use crate::workspace::blob::FILE_BYTES_MAX;
use crate::workspace::disk::{bits_of, entries_of, folder_metadata};
use crate::workspace::stat::Stat;

/// How much one scan takes in of files that are new to it.
const NEW_BYTES_MAX: u64 = 2 << 30;
const NEW_FILES_MAX: usize = 100_000;

impl Scanner {
    /// Lists the folders whose entries may have changed. New files become `pending`.
    pub fn list(&mut self) -> Result<()> {
        let now = SystemTime::now();
        let mut queue: Vec<PathBuf> = self.folders.keys().cloned().collect();
        while let Some(folder) = queue.pop() {
            let absolute = self.root.join(&folder);
            let Some(metadata) = folder_metadata(&absolute) else {
                self.forget_folder(&folder);
                continue;
            };
            let stat = Stat::of(&metadata);
            let listed_at = self.folders.insert(folder.clone(), stat.settled(now));
            if listed_at.flatten() == Some(stat) {
                continue;
            }
            self.forget_entries_of(&folder);
            self.note_bits(&folder, bits_of(&absolute));
            queue.extend(self.list_folder(&folder));
            if self.pending.len() > NEW_FILES_MAX {
                self.forget_listings();
                return Err(self.too_much());
            }
        }
        Ok(())
    }

    /// Takes note of the new entries of one folder. Returns the new folders among them.
    fn list_folder(&mut self, folder: &Path) -> Vec<PathBuf> {
        let mut new_folders = Vec::new();
        for entry in entries_of(&self.root.join(folder)) {
            let path = folder.join(entry.file_name());
            if entry.file_name().eq_ignore_ascii_case(".git") {
                if !folder.as_os_str().is_empty() {
                    self.nested_repositories.insert(path);
                }
                continue;
            }
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_known = if is_folder {
                self.folders.contains_key(&path)
            } else {
                self.files.contains_key(&path)
            };
            if is_known {
                continue;
            }
            if self.is_ignored(&path)
                || (is_folder && ecosystem::marks_itself_generated(&entry.path()))
            {
                self.ignored.insert(path);
            } else if is_folder {
                new_folders.push(path);
            } else {
                self.pending.insert(path);
            }
        }
        new_folders
    }

    /// Has the next `list` go through every folder.
    pub(super) fn forget_listings(&mut self) {
        self.folders = HashMap::from([(PathBuf::new(), None)]);
        self.ignored.clear();
        self.nested_repositories.clear();
        if let Some(table) = &mut self.bits {
            table.forget_folders();
        }
    }

    fn forget_folder(&mut self, folder: &Path) {
        self.folders.remove(folder);
        self.forget_entries_of(folder);
        if let Some(table) = &mut self.bits {
            table.forget_folder(folder);
        }
    }

    fn forget_entries_of(&mut self, folder: &Path) {
        self.ignored.retain(|path| path.parent() != Some(folder));
        self.nested_repositories.remove(&folder.join(".git"));
    }

    pub(super) fn is_left_out(&self, path: &Path) -> bool {
        self.left_out.iter().any(|left_out| left_out == path)
    }

    pub(super) fn is_ignored(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1);
        self.is_left_out(path)
            || above.any(|folder| self.ignored.contains(folder))
            || self.ignore_rules.is_path_ignored(path).unwrap_or(false)
    }

    /// Fails if the new files are too large, taken together, for a checkpoint.
    pub(super) fn check_pending_size(&self) -> Result<()> {
        let mut total_bytes = 0;
        for path in &self.pending {
            if let Ok(metadata) = self.root.join(path).symlink_metadata()
                && metadata.len() <= FILE_BYTES_MAX
            {
                total_bytes += metadata.len();
            }
        }
        if total_bytes > NEW_BYTES_MAX {
            return Err(self.too_much());
        }
        Ok(())
    }

    fn too_much(&self) -> anyhow::Error {
        Problem::failure(
            format!(
                "{} holds over {NEW_FILES_MAX} files or {} GB that git does not track",
                self.root.display(),
                NEW_BYTES_MAX >> 30
            ),
            "add data and build output to .gitignore, or start in the project's own folder",
        )
    }
}
