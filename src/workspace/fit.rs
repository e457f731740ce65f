//! Fits a run's changes onto a commit of the user's repository.
//!
//! Only the run's own changes go in, through the repository's filters. What the user had not
//! committed stays out, so the result is safe to push.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Commit, Index, MergeFileInput, Oid, Repository, Tree};

use super::blob::{Blob, is_folder};
use super::filters::has_filter;
use super::git::output_of;
use super::rebuild::rebuild;
use super::{Objects, Origin};
use crate::domain::{SUBMODULE, SYMLINK, TreeId, Trees};
use crate::machine::{OwnChanges, Uncommitted};

/// A commit's tree with the run's changes, stored in the user's repository.
pub(super) struct Fitted {
    pub tree: Oid,
    /// How many files differ from the commit's.
    pub files: usize,
    /// Changes that cannot be told apart from the user's uncommitted work, or lie in a submodule.
    pub left_out: Vec<PathBuf>,
}

/// `None` if the two sides conflict.
pub(super) fn merge_text(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Option<Vec<u8>>> {
    if ancestor == ours {
        return Ok(Some(theirs.to_vec()));
    }
    let side = |content| {
        let mut side = MergeFileInput::new();
        side.content(content);
        side
    };
    let merged = git2::merge_file(&side(ancestor), &side(ours), &side(theirs), None)?;
    if !merged.is_automergeable() {
        return Ok(None);
    }
    Ok(Some(merged.content().to_vec()))
}

/// The file, link or submodule at this path.
fn blob_at(tree: Option<&Tree>, path: &Path) -> Option<Blob> {
    let entry = tree?.get_path(path).ok()?;
    if is_folder(&entry) {
        return None;
    }
    Some(Blob::of_entry(&entry))
}

fn is_in_submodule(tree: Option<&Tree>, path: &Path) -> bool {
    let mut above = path.ancestors().skip(1);
    above.any(|folder| blob_at(tree, folder).is_some_and(|blob| blob.mode == SUBMODULE))
}

/// Writes `old` with these paths set or removed.
fn write_tree(
    repository: &Repository,
    old: Option<&Tree>,
    files: &[(PathBuf, Option<Blob>)],
) -> Result<Oid> {
    let updates: Vec<_> = files
        .iter()
        .map(|(path, blob)| (path.as_os_str().as_bytes(), *blob))
        .collect();
    match rebuild(repository, repository, old, &updates, &mut Vec::new())? {
        Some(tree) => Ok(tree),
        None => Ok(repository.treebuilder(None)?.write()?),
    }
}

/// What becomes of one changed file in the commit.
enum FittedFile {
    Written(Blob),
    Removed,
    /// The change cannot be made without the user's uncommitted work.
    LeftOut,
}

impl Origin {
    /// `tree`, a checkpoint of the checkout, with the uncommitted changes taken back.
    pub fn without_uncommitted(&self, objects: &Objects, tree: &TreeId) -> Result<TreeId> {
        let Some(repository) = &self.repository else {
            return Ok(tree.clone());
        };
        let Ok(head) = repository.head().and_then(|head| head.peel_to_tree()) else {
            return Ok(tree.clone());
        };
        // The git program knows which differences are only a filter's or a sparse checkout's.
        let list = |arguments: &[&str]| output_of(&mut self.git(arguments));
        let changed = list(&[
            "diff",
            "HEAD",
            "--name-only",
            "--no-renames",
            "--ignore-submodules",
            "-z",
        ])?;
        let untracked = list(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        let paths = changed + &untracked;
        let mut committed = Vec::new();
        for path in paths.split('\0') {
            if path.is_empty() || path.ends_with('/') {
                continue;
            }
            let blob = match head.get_path(Path::new(path)) {
                Ok(entry) if repository.find_blob(entry.id()).is_ok() => {
                    Some(Blob::of_entry(&entry))
                }
                _ => None,
            };
            committed.push((PathBuf::from(path), blob));
        }
        objects.with_blobs(tree, &committed)
    }

    /// Makes the run's `own` changes in the tree of the commit `onto`.
    pub(super) fn fit(
        &self,
        repository: &Repository,
        objects: &Objects,
        onto: Option<&Commit>,
        own: &OwnChanges,
    ) -> Result<Fitted> {
        // libgit2 cannot read a split or sparse index, and wants one only to look up attributes.
        if repository.index().is_err() {
            repository.set_index(&mut Index::new_ext(self.format())?)?;
        }
        let start = objects.tree_or_empty(onto)?;
        let work = Uncommitted {
            trees: objects,
            committed: &start,
            from: &own.base,
            to: &own.tree,
            is_committed: &|path, version| self.holds(objects, Some(&start), path, version),
        };
        let withheld: HashSet<PathBuf> = work
            .carried()?
            .into_iter()
            .chain(own.mixed.clone())
            .collect();
        let onto = onto.map(Commit::tree).transpose()?;
        let mut files = Vec::new();
        let mut left_out: Vec<PathBuf> = Vec::new();
        for change in objects.changes(&own.base, &own.tree)? {
            let path = change.path.as_path();
            let old = objects.optional_blob(change.old.as_ref())?;
            let committed = blob_at(onto.as_ref(), path);
            let new = objects.optional_blob(change.new.as_ref())?;
            let fitted = if withheld.contains(path) || is_in_submodule(onto.as_ref(), path) {
                FittedFile::LeftOut
            } else {
                match (old, committed, new) {
                    (_, _, None) => FittedFile::Removed,
                    (None, _, Some(new)) => {
                        FittedFile::Written(self.store(repository, objects, path, new)?)
                    }
                    (Some(old), Some(committed), Some(new)) => {
                        self.carry_over(repository, objects, path, [old, committed, new])?
                    }
                    // The run has edited a file that the user never committed.
                    (Some(_), None, Some(_)) => FittedFile::LeftOut,
                }
            };
            let blob = match fitted {
                FittedFile::Written(blob) => Some(blob),
                FittedFile::Removed => None,
                FittedFile::LeftOut => {
                    left_out.push(PathBuf::from(path.to_string_lossy().into_owned()));
                    continue;
                }
            };
            if blob != committed {
                files.push((change.path, blob));
            }
        }
        Ok(Fitted {
            tree: write_tree(repository, onto.as_ref(), &files)?,
            files: files.len(),
            left_out,
        })
    }

    /// Makes the change from `old` to `new` on the committed version of a file.
    fn carry_over(
        &self,
        repository: &Repository,
        objects: &Objects,
        path: &Path,
        [old, committed, new]: [Blob; 3],
    ) -> Result<FittedFile> {
        let mode = if new.mode == old.mode {
            committed.mode
        } else {
            new.mode
        };
        let committed_content = repository
            .find_blob(committed.id)
            .map(|blob| blob.content().to_vec());
        let was_clean = old.id == committed.id
            || (has_filter(repository, path)
                && self.hash_filtered(path, &objects.read(old)?)? == committed.id);
        if was_clean {
            let id = self.store(repository, objects, path, new)?.id;
            return Ok(FittedFile::Written(Blob { id, mode }));
        }
        // What a filter has made of a file cannot be merged line by line.
        if has_filter(repository, path) {
            return Ok(FittedFile::LeftOut);
        }
        let Ok(mut ours) = committed_content else {
            return Ok(FittedFile::LeftOut);
        };
        let ancestor = objects.read(old)?;
        let theirs = objects.read(new)?;
        // Git may have changed the line endings when it checked the file out.
        if ancestor.contains(&b'\r') && !ours.contains(&b'\r') {
            ours = ours
                .split(|byte| *byte == b'\n')
                .collect::<Vec<_>>()
                .join(&b"\r\n"[..]);
        }
        let Some(content) = merge_text(&ancestor, &ours, &theirs)? else {
            return Ok(FittedFile::LeftOut);
        };
        let id = self.write_filtered(repository, path, &content)?;
        Ok(FittedFile::Written(Blob { id, mode }))
    }

    /// Copies a checkpoint's blob into the user's repository, through its filters.
    fn store(
        &self,
        repository: &Repository,
        objects: &Objects,
        path: &Path,
        blob: Blob,
    ) -> Result<Blob> {
        let content = objects.read(blob)?;
        let id = if blob.mode == SYMLINK {
            repository.blob(&content)?
        } else {
            self.write_filtered(repository, path, &content)?
        };
        Ok(Blob { id, ..blob })
    }
}
