//! Fits a run's changes onto a commit of the user's repository.
//!
//! Only the run's own changes go in, through the repository's filters. What the user had not
//! committed stays out, so the result is safe to push.

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{AttrCheckFlags, Commit, Index, MergeFileInput, Oid, Repository};

use super::objects::{Blob, Objects, rebuild, tree_id};
use super::origin::{Origin, input, output_of};
use crate::domain::{FOLDER, SUBMODULE, SYMLINK, TreeId, Trees, Version};
use crate::machine::{OwnChanges, Uncommitted};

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
    Ok(merged.is_automergeable().then(|| merged.content().to_vec()))
}

impl Origin {
    /// Whether git holds this version of a file: in the tree `committed`, once filters have run,
    /// or in the last commit of a repository within.
    pub(super) fn holds(
        &self,
        objects: &Objects,
        committed: Option<&TreeId>,
        path: &Path,
        version: &Version,
    ) -> bool {
        let is_nested = |above: &&Path| {
            !above.as_os_str().is_empty() && self.root.join(above).join(".git").exists()
        };
        let Ok(content) = objects.content(version) else {
            return false;
        };
        let Some(nested) = path.ancestors().skip(1).find(is_nested) else {
            return self.has_content(committed, path, &content) == Some(true);
        };
        let (Ok(inner), Ok(path)) = (
            Self::open(&self.root.join(nested)),
            path.strip_prefix(nested),
        ) else {
            return false;
        };
        let committed = inner.head().and_then(|head| inner.tree_of(&head));
        inner.has_content(committed.as_ref(), path, &content) == Some(true)
    }

    fn has_content(&self, tree: Option<&TreeId>, path: &Path, content: &[u8]) -> Option<bool> {
        let repository = self.repository.as_ref()?;
        let tree = repository.find_tree(self.oid(tree?.as_str()).ok()?).ok()?;
        let id = tree.get_path(path).ok()?.id();
        if self.has_filter(repository, path) {
            return Some(self.filtered(path, content, false).ok()? == id);
        }
        let without_returns = |bytes: &[u8]| {
            bytes
                .iter()
                .copied()
                .filter(|byte| *byte != b'\r')
                .collect::<Vec<_>>()
        };
        Some(without_returns(repository.find_blob(id).ok()?.content()) == without_returns(content))
    }

    /// `tree`, a checkpoint of the checkout, with the uncommitted changes taken back.
    pub fn without_uncommitted(&self, objects: &Objects, tree: &TreeId) -> Result<TreeId> {
        let Some((repository, head)) = self.repository.as_ref().and_then(|repository| {
            Some((repository, repository.head().ok()?.peel_to_tree().ok()?))
        }) else {
            return Ok(tree.clone());
        };
        // The git program knows which differences are only a filter's or a sparse checkout's.
        let listed = |arguments: &[&str]| output_of(&mut self.git(arguments));
        let paths = listed(&[
            "diff",
            "HEAD",
            "--name-only",
            "--no-renames",
            "--ignore-submodules",
            "-z",
        ])? + &listed(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        let committed = |path: &str| {
            let entry = head
                .get_path(Path::new(path))
                .ok()
                .filter(|entry| repository.find_blob(entry.id()).is_ok());
            (
                PathBuf::from(path),
                entry.map(|entry| Blob {
                    id: entry.id(),
                    mode: entry.filemode() as u32,
                }),
            )
        };
        objects.with_blobs(
            tree,
            &paths
                .split('\0')
                .filter(|path| !path.is_empty() && !path.ends_with('/'))
                .map(committed)
                .collect::<Vec<_>>(),
        )
    }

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
        let start = onto.map_or_else(|| objects.empty(), |commit| Ok(tree_id(commit.tree_id())))?;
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
        let committed = |path: &Path| {
            let entry = onto.as_ref()?.get_path(path).ok()?;
            let mode = entry.filemode() as u32;
            (mode != FOLDER).then_some(Blob {
                id: entry.id(),
                mode,
            })
        };
        let blob = |version: &Option<Version>| {
            version
                .as_ref()
                .map(|version| objects.blob(version))
                .transpose()
        };
        let mut fitted = Vec::new();
        let mut left_out = Vec::new();
        for change in objects.changes(&own.base, &own.tree)? {
            let path = change.path.as_path();
            let is_submodule = |above| committed(above).is_some_and(|blob| blob.mode == SUBMODULE);
            let result = match (blob(&change.old)?, committed(path), blob(&change.new)?) {
                _ if withheld.contains(path) || path.ancestors().skip(1).any(is_submodule) => None,
                (_, _, None) => Some(None),
                (None, _, Some(new)) => Some(Some(self.store(repository, objects, path, new)?)),
                (Some(old), Some(committed), Some(new)) => self
                    .carry_over(repository, objects, path, [old, committed, new])?
                    .map(Some),
                (Some(_), None, Some(_)) => None,
            };
            match result {
                Some(blob) if blob != committed(path) => fitted.push((change.path, blob)),
                Some(_) => {}
                None => left_out.push(change.path.to_string_lossy().into_owned().into()),
            }
        }
        let updates: Vec<_> = fitted
            .iter()
            .map(|(path, blob)| (path.as_os_str().as_bytes(), *blob))
            .collect();
        let tree = match rebuild(
            repository,
            repository,
            onto.as_ref(),
            &updates,
            &mut Vec::new(),
        )? {
            Some(tree) => tree,
            None => repository.treebuilder(None)?.write()?,
        };
        Ok(Fitted {
            tree,
            files: fitted.len(),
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
    ) -> Result<Option<Blob>> {
        let mode = if new.mode == old.mode {
            committed.mode
        } else {
            new.mode
        };
        let committed_content = repository
            .find_blob(committed.id)
            .map(|blob| blob.content().to_vec());
        if old.id == committed.id
            || self.has_filter(repository, path)
                && self.filtered(path, &objects.read(old)?, false)? == committed.id
        {
            return Ok(Some(Blob {
                mode,
                ..self.store(repository, objects, path, new)?
            }));
        }
        let (Ok(mut ours), false) = (committed_content, self.has_filter(repository, path)) else {
            return Ok(None);
        };
        let ancestor = objects.read(old)?;
        let theirs = objects.read(new)?;
        // Git may have changed the line endings on the way out.
        if ancestor.contains(&b'\r') && !ours.contains(&b'\r') {
            ours = ours
                .split(|byte| *byte == b'\n')
                .collect::<Vec<_>>()
                .join(&b"\r\n"[..]);
        }
        let Some(content) = merge_text(&ancestor, &ours, &theirs)? else {
            return Ok(None);
        };
        Ok(Some(Blob {
            id: self.write_clean(repository, path, &content)?,
            mode,
        }))
    }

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
            self.write_clean(repository, path, &content)?
        };
        Ok(Blob { id, ..blob })
    }

    fn write_clean(&self, repository: &Repository, path: &Path, content: &[u8]) -> Result<Oid> {
        if self.has_filter(repository, path) {
            return self.filtered(path, content, true);
        }
        let mut writer = repository.blob_writer(Some(path))?;
        writer.write_all(content)?;
        Ok(writer.commit()?)
    }

    /// libgit2 converts line endings, but runs no LFS, git-crypt or encoding filter.
    fn has_filter(&self, repository: &Repository, path: &Path) -> bool {
        let is_set = |name| {
            repository
                .get_attr(path, name, AttrCheckFlags::default())
                .is_ok_and(|value| value.is_some())
        };
        is_set("filter") || is_set("working-tree-encoding")
    }

    fn filtered(&self, path: &Path, content: &[u8], write: bool) -> Result<Oid> {
        let mut command = self.git(&["hash-object", "--stdin"]);
        command
            .args(write.then_some("-w"))
            .arg("--path")
            .arg(path)
            .stdin(input(content)?);
        self.oid(
            &output_of(&mut command)
                .with_context(|| format!("cannot filter {}", path.display()))?,
        )
    }
}
