//! Gives a new scanner the stats that git or an earlier process has saved, so that its first scan
//! need not read every file.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use git2::{AttrCheckFlags, Index, IndexEntry, Repository};

use super::Scanner;
use crate::domain::{SUBMODULE, TreeId, Trees};
use crate::workspace::git::path_of;
use crate::workspace::stat::{Stat, index_entry, time_of};
use crate::workspace::{Objects, Origin};

/// Below this, reading the files again costs less than writing the cache.
const UNSAVED_STATS_MIN: usize = 200;

impl Scanner {
    /// Starts from the checkpoint `tree`, and the cache that `save_stats` wrote at `stats`.
    pub fn resume(
        objects: &Objects,
        origin: &Origin,
        root: &Path,
        tree: &TreeId,
        stats: &Path,
    ) -> Result<Self> {
        let mut scanner = Self::at(objects, root, tree)?;
        if let Some(repository) = &origin.repository
            && origin.root == root
            && let Ok(index) = repository.index()
        {
            scanner.adopt_users_stats(repository, &index)?;
        }
        if let Ok(index) = Index::open_ext(stats, objects.format()) {
            scanner.adopt_stats(&index, |_| true);
        }
        Ok(scanner)
    }

    /// Starts from the `head` commit and the stats in the user's index, so that a clean file is
    /// neither read nor stored again.
    pub fn of_checkout(objects: &Objects, origin: &Origin, head: Option<&str>) -> Result<Self> {
        let Some(repository) = &origin.repository else {
            return Self::at(objects, &origin.root, &objects.empty()?);
        };
        let tree = match head.and_then(|head| origin.tree_of(head)) {
            Some(tree) => tree,
            None => objects.empty()?,
        };
        let mut scanner = Self::at(objects, &origin.root, &tree)?;
        // libgit2 reads neither a split nor a sparse index. Every file is hashed then.
        if let Ok(index) = repository.index() {
            scanner.adopt_users_stats(repository, &index)?;
            scanner.expect_tracked(&index, Path::new(""));
        }
        Ok(scanner)
    }

    /// Takes the stats from the user's index, where they vouch for the bytes on disk.
    fn adopt_users_stats(&mut self, repository: &Repository, index: &Index) -> Result<()> {
        let index_written = index
            .path()
            .and_then(|path| path.metadata().ok()?.modified().ok())
            .unwrap_or(UNIX_EPOCH);
        let has_attributes = self
            .files
            .keys()
            .any(|path| path.ends_with(".gitattributes"));
        let may_filter = has_attributes && defines_filters(repository)?;
        let database = repository.odb()?;
        self.adopt_stats(index, |entry| {
            // The file may have changed again within the tick in which the index was written.
            if time_of(entry.mtime.seconds(), entry.mtime.nanoseconds()) >= index_written {
                return false;
            }
            // With converted line endings or a filter in between, the blob is not the file.
            let header = database.read_header(entry.id);
            let has_same_size = header.is_ok_and(|(size, _)| size == entry.file_size as usize);
            has_same_size && !(may_filter && is_filtered(repository, entry))
        });
        Ok(())
    }

    fn adopt_stats(&mut self, index: &Index, is_trusted: impl Fn(&IndexEntry) -> bool) {
        for entry in index.iter() {
            if let Some(file) = self.files.get_mut(&path_of(&entry.path))
                && file.blob.id == entry.id
                && is_trusted(&entry)
            {
                file.stat = Some(Stat::of_entry(&entry));
            }
        }
    }

    /// Has the next scan read the files that git tracks, in submodules too. They count even where
    /// an ignore rule matches them.
    fn expect_tracked(&mut self, index: &Index, folder: &Path) {
        for entry in index.iter() {
            let path = folder.join(path_of(&entry.path));
            if entry.mode == SUBMODULE {
                let inner =
                    Repository::open(self.root.join(&path)).and_then(|submodule| submodule.index());
                if let Ok(index) = &inner {
                    self.expect_tracked(index, &path);
                }
            } else if !self.files.contains_key(&path) {
                self.pending.insert(path);
            }
        }
    }

    /// Writes the cache of stats, in the format of git's index.
    pub fn save_stats(&self, objects: &Objects, path: &Path) -> Result<()> {
        if self.unsaved_stats < UNSAVED_STATS_MIN {
            return Ok(());
        }
        _ = fs::remove_file(path);
        _ = fs::remove_file(path.with_extension("lock"));
        let mut index = Index::open_ext(path, objects.format())?;
        let mut files: Vec<_> = self
            .files
            .iter()
            .filter(|(_, file)| file.stat.is_some())
            .collect();
        files.sort_unstable_by_key(|(path, _)| path.as_os_str());
        for (path, file) in files {
            index.add(&index_entry(path, file.blob, file.stat))?;
        }
        Ok(index.write()?)
    }
}

fn defines_filters(repository: &Repository) -> Result<bool> {
    let config = repository.config()?;
    let mut filters = config.entries(Some("^filter\\."))?;
    Ok(filters.next().is_some())
}

fn is_filtered(repository: &Repository, entry: &IndexEntry) -> bool {
    let path = path_of(&entry.path);
    let filter = repository.get_attr(&path, "filter", AttrCheckFlags::default());
    filter.is_ok_and(|filter| filter.is_some())
}
