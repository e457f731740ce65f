//! Finds new files that are copies of the user's ignored ones, which no commit may get.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::scanner::FILE_BYTES_MAX;
use super::spares::Listing;
use super::{Workspace, seed};
use crate::domain::{Change, Trees};
use crate::machine::is_edited_copy;

/// How many new files are compared with one that has gone.
const NAMESAKES_MAX: usize = 20;

/// An ignored file of the user's, with its size.
pub type Original = (PathBuf, u64);

impl Workspace {
    /// Those that a worktree was given.
    fn seeded_originals(&self) -> Vec<Original> {
        let origin = &self.site.place.origin;
        let mut listing = Listing::default();
        for top in &self.ignored_at_start {
            if !seed::is_dependency(origin, top) {
                listing.add(origin, top);
            }
        }
        let files = listing
            .files
            .into_iter()
            .filter(|(_, found)| found.is_file());
        files.map(|(path, found)| (path, found.len())).collect()
    }

    fn originals(&self) -> Vec<(&Path, u64)> {
        if self.site.place.in_place() {
            return self.spares.originals();
        }
        let seeded = self.seeded.get_or_init(|| self.seeded_originals());
        seeded
            .iter()
            .map(|(path, size)| (path.as_path(), *size))
            .collect()
    }

    /// As it was before the run's latest change. What cannot be read is like no other file.
    fn original_content(&self, path: &Path) -> Vec<u8> {
        let place = &self.site.place;
        let file = if place.in_place() {
            self.spares.copy_of(path)
        } else {
            place.origin.join(path)
        };
        fs::read(file).unwrap_or_default()
    }

    /// An exact copy counts, and so does a file that was moved and edited under its own name.
    pub(super) fn copies_among(&self, changes: &[Change]) -> Result<HashSet<PathBuf>> {
        let mut copies = HashSet::new();
        if changes.iter().all(|change| change.new.is_none()) {
            return Ok(copies);
        }
        let root = &self.site.place.workdir;
        let mut by_size: HashMap<u64, Vec<&Change>> = HashMap::new();
        let mut by_name: HashMap<Option<&OsStr>, Vec<&Change>> = HashMap::new();
        for change in changes {
            if let (Some(_), Ok(found)) = (&change.new, root.join(&change.path).symlink_metadata())
            {
                by_size.entry(found.len()).or_default().push(change);
                if change.old.is_none() {
                    by_name
                        .entry(change.path.file_name())
                        .or_default()
                        .push(change);
                }
            }
        }
        for (path, size) in self.originals() {
            let same_size = by_size.get(&size).map_or(&[][..], Vec::as_slice);
            let moved = by_name
                .get(&path.file_name())
                .filter(|_| !root.join(path).exists());
            if same_size.is_empty() && moved.is_none() || !(1..=FILE_BYTES_MAX).contains(&size) {
                continue;
            }
            let theirs = self.original_content(path);
            let id = self.objects.hash(&theirs)?.to_string();
            let mut alike = same_size.to_vec();
            alike.retain(|change| change.new.as_ref().is_some_and(|new| new.id.as_str() == id));
            for change in moved.into_iter().flatten().take(NAMESAKES_MAX) {
                if let Some(new) = &change.new
                    && is_edited_copy(&theirs, &self.objects.content(new)?)
                {
                    alike.push(change);
                }
            }
            alike.retain(|change| change.path != path);
            if !alike.is_empty() && !self.was_held(&theirs, changes)? {
                copies.extend(alike.into_iter().map(|change| change.path.clone()));
            }
        }
        Ok(copies)
    }

    /// Build output often repeats a source file, which is no secret.
    fn was_held(&self, content: &[u8], changes: &[Change]) -> Result<bool> {
        let id = self.objects.hash(content)?;
        let name = id.to_string();
        let was_changed = changes
            .iter()
            .flat_map(|change| &change.old)
            .any(|old| old.id.as_str() == name);
        let is_unchanged = |path: &PathBuf| changes.iter().all(|change| change.path != *path);
        let mut files = self.scanner.files.iter();
        Ok(was_changed || files.any(|(path, file)| file.blob.id == id && is_unchanged(path)))
    }
}
