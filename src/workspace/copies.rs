//! Finds new files that are copies of the user's ignored ones, which no commit may get.
//! The ignored files are called the originals here.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::blob::FILE_BYTES_MAX;
use super::listing::UnheldListing;
use super::{Workspace, seed};
use crate::domain::{Change, Scope, Trees};
use crate::ecosystem;
use crate::machine::is_edited_copy;

/// How many pairs of files one scan compares in search of a copy that was edited.
const PAIRS_MAX: usize = 500;
/// Of a larger original, only exact copies are found.
const EDITED_BYTES_MAX: u64 = 4 << 20;

/// Changed files, by their present size.
type ChangesBySize<'a> = BTreeMap<u64, Vec<&'a Change>>;

/// The sizes that an edited copy of a file of this size may have.
fn similar_sizes(size: u64) -> RangeInclusive<u64> {
    size / 2..=size * 3
}

/// The new files that may be edited copies of an original of this size. At most `limit` files are
/// considered.
fn new_files_of_similar_size<'a>(
    by_size: &ChangesBySize<'a>,
    size: u64,
    limit: usize,
) -> Vec<&'a Change> {
    if size > EDITED_BYTES_MAX {
        return Vec::new();
    }
    let similar = by_size
        .range(similar_sizes(size))
        .flat_map(|(_, changes)| changes);
    similar
        .take(limit)
        .filter(|change| change.old.is_none())
        .copied()
        .collect()
}

impl Workspace {
    /// The originals that a worktree was given, with their sizes.
    fn seeded_originals(&self) -> Vec<(PathBuf, u64)> {
        let origin = &self.site.place.origin;
        let mut listing = UnheldListing::default();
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

    /// The original as it was before the run's latest change. It is empty if it cannot be read, and
    /// so matches no file.
    fn original_content(&self, path: &Path) -> Vec<u8> {
        let place = &self.site.place;
        let file = if place.in_place() {
            self.spares.copy_of(path)
        } else {
            place.origin.join(path)
        };
        fs::read(file).unwrap_or_default()
    }

    fn group_by_size<'a>(&self, changes: &'a [Change]) -> ChangesBySize<'a> {
        let root = &self.site.place.workdir;
        let mut by_size = ChangesBySize::new();
        for change in changes.iter().filter(|change| change.new.is_some()) {
            if let Ok(found) = root.join(&change.path).symlink_metadata() {
                by_size.entry(found.len()).or_default().push(change);
            }
        }
        by_size
    }

    /// The originals that are worth comparing with these changes, the likeliest secrets first.
    fn originals_to_compare(&self, by_size: &ChangesBySize) -> Vec<(&Path, u64)> {
        let mut originals = self.originals();
        originals.retain(|(path, size)| {
            let is_near = by_size.range(similar_sizes(*size)).next().is_some();
            is_near && (1..=FILE_BYTES_MAX).contains(size) && !ecosystem::has_dependency_name(path)
        });
        // Private settings and data lie near the top.
        originals.sort_by_cached_key(|&(path, _)| (path.iter().count(), path.as_os_str()));
        originals
    }

    /// The changed files that are copies of an original. An exact copy counts, and so does a new
    /// file that a command has copied and edited.
    pub(super) fn copies_among(
        &self,
        changes: &[Change],
        scope: &Scope,
    ) -> Result<HashSet<PathBuf>> {
        let by_size = self.group_by_size(changes);
        let mut copies = HashSet::new();
        if by_size.is_empty() {
            return Ok(copies);
        }
        let mut pairs_left = if *scope == Scope::Everything {
            PAIRS_MAX
        } else {
            0
        };
        for (path, size) in self.originals_to_compare(&by_size) {
            let near = new_files_of_similar_size(&by_size, size, pairs_left);
            pairs_left -= near.len();
            let mut alike = by_size.get(&size).cloned().unwrap_or_default();
            if alike.is_empty() && near.is_empty() {
                continue;
            }
            let original = self.original_content(path);
            let id = self.objects.hash(&original)?.to_string();
            alike.retain(|change| change.new.as_ref().is_some_and(|new| new.id.as_str() == id));
            for change in near {
                if let Some(new) = &change.new
                    && is_edited_copy(&original, &self.objects.content(new)?)
                {
                    alike.push(change);
                }
            }
            alike.retain(|change| change.path != path);
            if !alike.is_empty() && !self.was_held(&original, path, changes)? {
                copies.extend(alike.into_iter().map(|change| change.path.clone()));
            }
        }
        Ok(copies)
    }

    /// Whether the last checkpoint had the original's content already. Build output often repeats a
    /// source file, which is no secret.
    fn was_held(&self, content: &[u8], original: &Path, changes: &[Change]) -> Result<bool> {
        let id = self.objects.hash(content)?;
        let name = id.to_string();
        for change in changes {
            let Some(old) = &change.old else { continue };
            let is_namesake = change.path.file_name() == original.file_name();
            if old.id.as_str() == name
                || (is_namesake && is_edited_copy(content, &self.objects.content(old)?))
            {
                return Ok(true);
            }
        }
        let is_unchanged = |path: &PathBuf| changes.iter().all(|change| change.path != *path);
        let mut files = self.scanner.files.iter();
        Ok(files.any(|(path, file)| file.blob.id == id && is_unchanged(path)))
    }
}
