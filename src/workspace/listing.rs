//! Lists the files that no checkpoint holds.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::blob::mode_of;
use super::disk::in_parallel;
use crate::ecosystem;

/// How many files one listing takes.
pub const LISTED_FILES_MAX: usize = 20_000;

/// The files outside the checkpoints. `Spares::list` fills in which of them get a copy.
#[derive(Default)]
pub struct UnheldListing {
    pub files: Vec<(PathBuf, Metadata)>,
    pub folders: Vec<(PathBuf, Metadata)>,
    /// Folders that were not entered: a tool can make them again, or they have too many files.
    pub unlisted: BTreeSet<PathBuf>,
    /// The files that get a copy and have none yet.
    pub to_copy: BTreeSet<PathBuf>,
    /// How many of the files are as the inventory of the spare copies has them.
    pub unchanged: usize,
    /// The user's files for whose copy there is no room.
    pub exposed: Vec<PathBuf>,
    /// The folders of `unlisted` that have too many files.
    pub crowded: Vec<PathBuf>,
}

impl UnheldListing {
    /// Adds all at or below `top`, caches aside. Paths are relative to `root`.
    pub fn add(&mut self, root: &Path, top: &Path) {
        let mut found = Vec::new();
        let mut entries = WalkDir::new(root.join(top))
            .follow_root_links(false)
            .into_iter();
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            let Ok(path) = entry.path().strip_prefix(root) else {
                continue;
            };
            let is_folder = entry.file_type().is_dir();
            let is_rebuilt = is_folder && ecosystem::is_rebuilt(entry.path());
            if is_rebuilt {
                self.unlisted.insert(path.to_owned());
            }
            if is_rebuilt || ecosystem::is_cache(path) || path.to_str().is_none() {
                if is_folder {
                    entries.skip_current_dir();
                }
            } else {
                found.push(path.to_owned());
            }
            if self.files.len() + found.len() > LISTED_FILES_MAX {
                self.unlisted.insert(top.to_owned());
                self.crowded.push(top.to_owned());
                return;
            }
        }
        let stats = in_parallel(&found, |path| root.join(path).symlink_metadata());
        for (path, metadata) in found.into_iter().zip(stats) {
            match metadata {
                Ok(metadata) if metadata.is_dir() => self.folders.push((path, metadata)),
                Ok(metadata) if mode_of(&metadata).is_some() => self.files.push((path, metadata)),
                _ => {}
            }
        }
    }
}
