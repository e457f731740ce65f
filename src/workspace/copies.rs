//! Finds new files that are copies of the user's ignored ones, which no commit may get.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::scanner::FILE_BYTES_MAX;
use super::spares::Listing;
use super::{Workspace, seed};
use crate::domain::{Change, Scope, Trees};
use crate::ecosystem;
use crate::machine::is_edited_copy;

/// How many pairs of files one look compares in search of a copy that was edited, and how large.
const PAIRS_MAX: usize = 500;
const EDITED_BYTES_MAX: u64 = 4 << 20;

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

    /// An exact copy counts, and so does a new file that a command has copied and edited.
    pub(super) fn copies_among(
        &self,
        changes: &[Change],
        scope: &Scope,
    ) -> Result<HashSet<PathBuf>> {
        let root = &self.site.place.workdir;
        let mut by_size: BTreeMap<u64, Vec<&Change>> = BTreeMap::new();
        for change in changes.iter().filter(|change| change.new.is_some()) {
            if let Ok(found) = root.join(&change.path).symlink_metadata() {
                by_size.entry(found.len()).or_default().push(change);
            }
        }
        let mut copies = HashSet::new();
        if by_size.is_empty() {
            return Ok(copies);
        }
        let mut originals = self.originals();
        originals.retain(|(path, size)| {
            let is_near = by_size.range(size / 2..=size * 3).next().is_some();
            is_near && (1..=FILE_BYTES_MAX).contains(size) && !ecosystem::has_dependency_name(path)
        });
        // Private settings and data lie near the top.
        originals.sort_by_cached_key(|&(path, _)| (path.iter().count(), path.as_os_str()));
        let mut pairs = if *scope == Scope::Everything {
            PAIRS_MAX
        } else {
            0
        };
        for (path, size) in originals {
            let near = by_size
                .range(size / 2..=size * 3)
                .flat_map(|(_, changes)| changes);
            let near = near
                .take(pairs)
                .filter(|change| change.old.is_none() && size <= EDITED_BYTES_MAX);
            let near: Vec<&Change> = near.copied().collect();
            pairs -= near.len();
            let mut alike = by_size.get(&size).cloned().unwrap_or_default();
            if alike.is_empty() && near.is_empty() {
                continue;
            }
            let theirs = self.original_content(path);
            let id = self.objects.hash(&theirs)?.to_string();
            alike.retain(|change| change.new.as_ref().is_some_and(|new| new.id.as_str() == id));
            for change in near {
                if let Some(new) = &change.new
                    && is_edited_copy(&theirs, &self.objects.content(new)?)
                {
                    alike.push(change);
                }
            }
            alike.retain(|change| change.path != path);
            if !alike.is_empty() && !self.was_held(&theirs, path, changes)? {
                copies.extend(alike.into_iter().map(|change| change.path.clone()));
            }
        }
        Ok(copies)
    }

    /// Build output often repeats a source file, which is no secret.
    fn was_held(&self, content: &[u8], original: &Path, changes: &[Change]) -> Result<bool> {
        let id = self.objects.hash(content)?;
        let name = id.to_string();
        for change in changes {
            let Some(old) = &change.old else { continue };
            let is_namesake = change.path.file_name() == original.file_name();
            if old.id.as_str() == name
                || is_namesake && is_edited_copy(content, &self.objects.content(old)?)
            {
                return Ok(true);
            }
        }
        let is_unchanged = |path: &PathBuf| changes.iter().all(|change| change.path != *path);
        let mut files = self.scanner.files.iter();
        Ok(files.any(|(path, file)| file.blob.id == id && is_unchanged(path)))
    }
}
