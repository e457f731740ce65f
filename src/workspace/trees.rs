//! Arithmetic on the trees in a run's object store.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{DiffOptions, ErrorCode, Tree, TreeEntry};

use super::Objects;
use super::blob::{Blob, is_folder};
use super::git::{path_of, tree_id};
use crate::domain::{Change, DiffStat, Merged, TreeId, Trees, Version};

/// `None` for a folder.
fn file_of(entry: Option<&TreeEntry>) -> Option<Version> {
    let entry = entry?;
    if is_folder(entry) {
        return None;
    }
    Some(Blob::of_entry(entry).into())
}

impl Objects {
    /// Compares the old and the new tree of `folder`. libgit2's own diff is slower, as it also
    /// walks the folders that are the same on both sides.
    fn collect_changes(
        &self,
        sides: [Option<Tree>; 2],
        folder: &Path,
        changes: &mut Vec<Change>,
    ) -> Result<()> {
        let mut entries: BTreeMap<Vec<u8>, [Option<TreeEntry>; 2]> = BTreeMap::new();
        for (side, tree) in sides.iter().enumerate() {
            for entry in tree.iter().flatten() {
                let name = entry.name_bytes().to_vec();
                entries.entry(name).or_default()[side] = Some(entry);
            }
        }
        for (name, [old, new]) in entries {
            let identity = |entry: &TreeEntry| (entry.id(), entry.filemode());
            if old.as_ref().map(identity) == new.as_ref().map(identity) {
                continue;
            }
            let path = folder.join(path_of(&name));
            let change = Change {
                path: path.clone(),
                old: file_of(old.as_ref()),
                new: file_of(new.as_ref()),
            };
            if change.old != change.new {
                changes.push(change);
            }
            let inner = [self.folder_of(old)?, self.folder_of(new)?];
            if inner.iter().any(Option::is_some) {
                self.collect_changes(inner, &path, changes)?;
            }
        }
        Ok(())
    }

    /// `None` for anything but a folder.
    fn folder_of(&self, entry: Option<TreeEntry>) -> Result<Option<Tree<'_>>> {
        match entry {
            Some(entry) if is_folder(&entry) => Ok(Some(self.reader.find_tree(entry.id())?)),
            _ => Ok(None),
        }
    }

    /// Follows renames, and merges the lines of files that both sides changed.
    fn merge_overlapping(
        &self,
        ancestor: &TreeId,
        ours: &TreeId,
        theirs: &TreeId,
    ) -> Result<Merged> {
        let our_tree = self.tree(ours)?;
        let merged =
            self.reader
                .merge_trees(&self.tree(ancestor)?, &our_tree, &self.tree(theirs)?, None)?;
        let mut conflicts = BTreeSet::new();
        for conflict in merged.conflicts()? {
            let conflict = conflict?;
            for entry in [conflict.ancestor, conflict.our, conflict.their]
                .into_iter()
                .flatten()
            {
                conflicts.insert(path_of(&entry.path));
            }
        }
        let mut options = DiffOptions::new();
        options.include_typechange(true);
        let diff =
            self.reader
                .diff_tree_to_index(Some(&our_tree), Some(&merged), Some(&mut options))?;
        let mut files = Vec::new();
        for delta in diff.deltas() {
            let file = delta.new_file();
            let path = path_of(file.path_bytes().unwrap_or_default());
            if path.ancestors().any(|above| conflicts.contains(above)) {
                continue;
            }
            let mut version = None;
            if !file.id().is_zero() {
                // The merge wrote it through the reader, which may only have borrowed it.
                let blob = Blob {
                    id: file.id(),
                    mode: file.mode().into(),
                };
                version = Some(self.store(&self.read(blob)?, blob.mode)?);
            }
            files.push((path, version));
        }
        Ok(Merged {
            tree: self.update(ours, &files)?,
            conflicts: conflicts.into_iter().collect(),
        })
    }
}

/// Whether two sets of changes touch the same path, or one a file where the other needs a folder.
fn overlap(some: &[Change], others: &[Change]) -> bool {
    let reaches = |from: &[Change], into: &[Change]| {
        let paths: BTreeSet<&Path> = into.iter().map(|change| change.path.as_path()).collect();
        from.iter()
            .flat_map(|change| change.path.ancestors())
            .any(|path| paths.contains(path))
    };
    reaches(some, others) || reaches(others, some)
}

impl Trees for Objects {
    fn empty(&self) -> Result<TreeId> {
        Ok(tree_id(self.writer().treebuilder(None)?.write()?))
    }

    fn changes(&self, from: &TreeId, to: &TreeId) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        if from != to {
            let sides = [Some(self.tree(from)?), Some(self.tree(to)?)];
            self.collect_changes(sides, Path::new(""), &mut changes)?;
        }
        Ok(changes)
    }

    fn stat(&self, from: &TreeId, to: &TreeId) -> Result<Vec<DiffStat>> {
        let diff = self.diff(from, to)?;
        let mut files = Vec::new();
        for (index, delta) in diff.deltas().enumerate() {
            let (_, added, removed) = match git2::Patch::from_diff(&diff, index)? {
                Some(patch) => patch.line_stats()?,
                None => (0, 0, 0),
            };
            let path = String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default());
            files.push(DiffStat {
                path: path.into_owned(),
                added,
                removed,
            });
        }
        Ok(files)
    }

    fn version(&self, tree: &TreeId, path: &Path) -> Result<Option<Version>> {
        match self.tree(tree)?.get_path(path) {
            Ok(entry) => Ok(file_of(Some(&entry))),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn content(&self, version: &Version) -> Result<Vec<u8>> {
        self.read(self.blob(version)?)
    }

    fn store(&self, content: &[u8], mode: u32) -> Result<Version> {
        let id = self.write(content)?;
        Ok(Blob { id, mode }.into())
    }

    fn update(&self, tree: &TreeId, files: &[(PathBuf, Option<Version>)]) -> Result<TreeId> {
        let mut blobs = Vec::new();
        for (path, version) in files {
            let blob = self.optional_blob(version.as_ref())?;
            blobs.push((path.clone(), blob));
        }
        self.with_blobs(tree, &blobs)
    }

    fn merge(&self, ancestor: &TreeId, ours: &TreeId, theirs: &TreeId) -> Result<Merged> {
        let clean = |tree: &TreeId| Merged {
            tree: tree.clone(),
            conflicts: Vec::new(),
        };
        if ancestor == ours || ours == theirs {
            return Ok(clean(theirs));
        }
        let incoming = self.changes(ancestor, theirs)?;
        if overlap(&self.changes(ancestor, ours)?, &incoming) {
            return self.merge_overlapping(ancestor, ours, theirs);
        }
        let files: Vec<_> = incoming
            .into_iter()
            .map(|change| (change.path, change.new))
            .collect();
        Ok(clean(&self.update(ours, &files)?))
    }

    fn copy_path(&self, version: &Version) -> PathBuf {
        self.kept_folder().join(version.id.as_str())
    }
}
