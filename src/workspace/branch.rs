//! Commits a run's changes to the user's repository: on the run's branch, or on theirs.
//!
//! Only the run's own changes go in, through the repository's filters. What the user had not
//! committed stays out, so the branch is safe to push.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{AttrCheckFlags, Commit, Index, MergeFileInput, Oid, Repository, Signature};

use super::objects::{Blob, Objects, SUBMODULE, SYMLINK, rebuild};
use super::origin::{Origin, output_of};
use crate::domain::{Place, Problem, RunId, TreeId};

/// The run's changes, fitted onto a commit.
struct Fitted {
    tree: Oid,
    paths: Vec<PathBuf>,
    /// Changes that cannot be told apart from the user's uncommitted work, or lie in a submodule.
    left_out: Vec<PathBuf>,
}

fn trailer(run: &RunId) -> String {
    format!("Codeagent-Run: {run}")
}

impl Origin {
    /// Brings the run's branch up to date. Returns the changed paths that it does not hold.
    pub fn publish(
        &self,
        objects: &Objects,
        run: &RunId,
        place: &Place,
        (base, tree): (&TreeId, &TreeId),
        subject: &str,
    ) -> Result<Vec<PathBuf>> {
        let (Some(repository), Some(branch)) = (&self.repository, &place.branch) else {
            return Ok(Vec::new());
        };
        let name = format!("refs/heads/{branch}");
        let head = place
            .head
            .as_ref()
            .and_then(|head| repository.find_commit(self.oid(head).ok()?).ok());
        let tip = repository
            .find_reference(&name)
            .and_then(|reference| reference.peel_to_commit())
            .ok();
        if tip
            .as_ref()
            .is_some_and(|tip| !self.is_ours(repository, &name, tip, run, place))
        {
            anyhow::bail!(
                "{branch} is checked out or has commits of yours, so it was left as it is"
            );
        }
        let fitted = self.fit(repository, objects, head.as_ref(), base, tree)?;
        let parent = tip.or(head);
        let target = match &parent {
            Some(parent) if parent.tree_id() == fitted.tree => parent.id(),
            _ => {
                let author = repository
                    .signature()
                    .or_else(|_| Signature::now("codeagent", "codeagent@localhost"))?;
                let (message, tree) = (
                    format!("{subject}\n\n{}\n", trailer(run)),
                    repository.find_tree(fitted.tree)?,
                );
                repository.commit(
                    None,
                    &author,
                    &author,
                    &message,
                    &tree,
                    &parent.iter().collect::<Vec<_>>(),
                )?
            }
        };
        self.set_reference(&name, target)?;
        Ok(fitted.left_out)
    }

    /// Whether we may move or delete the branch without losing anything of the user's.
    fn is_ours(
        &self,
        repository: &Repository,
        name: &str,
        tip: &Commit,
        run: &RunId,
        place: &Place,
    ) -> bool {
        let made_here = place.head == Some(tip.id().to_string())
            || String::from_utf8_lossy(tip.message_bytes()).contains(&trailer(run));
        let on_it = |checkout: &Repository| {
            checkout
                .head()
                .is_ok_and(|head| head.name_bytes() == name.as_bytes())
        };
        let linked = repository
            .commondir()
            .join("worktrees")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut checkouts = linked
            .chain([repository.commondir().to_owned()])
            .flat_map(Repository::open);
        made_here && !checkouts.any(|checkout| on_it(&checkout))
    }

    /// Returns whether the branch is gone.
    pub fn delete_branch(&self, run: &RunId, place: &Place) -> Result<bool> {
        let (Some(repository), Some(branch)) = (&self.repository, &place.branch) else {
            return Ok(true);
        };
        let name = format!("refs/heads/{branch}");
        match repository
            .find_reference(&name)
            .and_then(|reference| reference.peel_to_commit())
        {
            Ok(tip) if !self.is_ours(repository, &name, &tip, run, place) => Ok(false),
            _ => self.delete_reference(&name).map(|()| true),
        }
    }

    /// Commits the changes on the current branch with the git program, so that the user's hooks
    /// and signing apply. Returns the changed paths that stay uncommitted.
    pub fn commit(
        &self,
        objects: &Objects,
        (from, to): (&TreeId, &TreeId),
        subject: &str,
    ) -> Result<Vec<PathBuf>> {
        let repository = self.repository.as_ref().ok_or_else(|| {
            Problem::usage(
                "there is no repository to commit to",
                "apply without --commit",
            )
        })?;
        if repository.state() != git2::RepositoryState::Clean {
            return Err(Problem::failure(
                "a merge or rebase is under way",
                "finish it first, or apply without --commit",
            ));
        }
        let head = repository
            .head()
            .and_then(|head| head.peel_to_commit())
            .ok();
        let fitted = self.fit(repository, objects, head.as_ref(), from, to)?;
        if fitted.paths.is_empty() {
            return Ok(fitted.left_out);
        }
        // An index of its own keeps whatever the user has staged out of the commit.
        let scratch = tempfile::tempdir()?;
        let mut index = Index::open_ext(&scratch.path().join("index"), self.format())?;
        index.read_tree(&repository.find_tree(fitted.tree)?)?;
        index.write()?;
        output_of(
            self.git(&["commit", "--quiet", "--message", subject])
                .env("GIT_INDEX_FILE", scratch.path().join("index")),
        )?;
        let names: Vec<&[u8]> = fitted
            .paths
            .iter()
            .map(|path| path.as_os_str().as_bytes())
            .collect();
        output_of(
            self.git(&[
                "reset",
                "--quiet",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            ])
            .stdin(input(&names.join(&0))?),
        )?;
        Ok(fitted.left_out)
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
        objects.update(
            tree,
            &paths
                .split('\0')
                .filter(|path| !path.is_empty() && !path.ends_with('/'))
                .map(committed)
                .collect::<Vec<_>>(),
        )
    }

    fn fit(
        &self,
        repository: &Repository,
        objects: &Objects,
        onto: Option<&Commit>,
        from: &TreeId,
        to: &TreeId,
    ) -> Result<Fitted> {
        // libgit2 cannot read a split or sparse index, and wants one only to look up attributes.
        if repository.index().is_err() {
            repository.set_index(&mut Index::new_ext(self.format())?)?;
        }
        let onto = onto.map(Commit::tree).transpose()?;
        let committed = |path: &Path| {
            let entry = onto.as_ref()?.get_path(path).ok()?;
            Some(Blob {
                id: entry.id(),
                mode: entry.filemode() as u32,
            })
        };
        let changes = objects.changes(from, to)?;
        // A renamed or copied file of the user's is as private as the original.
        let adds = changes.iter().any(|change| change.old.is_none());
        let start = if adds {
            objects.files(from)?
        } else {
            Vec::new()
        };
        let added: HashSet<Oid> = changes
            .iter()
            .filter_map(|change| change.new)
            .map(|blob| blob.id)
            .collect();
        let empty = objects.hash(b"")?;
        let private = start.iter().filter(|(path, blob)| {
            added.contains(&blob.id) && blob.id != empty && committed(path).is_none()
        });
        let private: HashSet<Oid> = private.map(|(_, blob)| blob.id).collect();
        let (mut fitted, mut left_out) = (Vec::new(), Vec::new());
        for change in changes {
            let path = change.path.as_path();
            let in_submodule = path
                .ancestors()
                .skip(1)
                .any(|above| committed(above).is_some_and(|blob| blob.mode == SUBMODULE));
            let result = match (change.old, committed(path), change.new) {
                _ if in_submodule => None,
                (_, _, None) => Some(None),
                (None, _, Some(new)) if !private.contains(&new.id) => {
                    Some(Some(self.store(repository, objects, path, new)?))
                }
                (Some(old), Some(committed), Some(new)) => self
                    .carry_over(repository, objects, path, [old, committed, new])?
                    .map(Some),
                _ => None,
            };
            match result {
                Some(blob) if blob != committed(path) => fitted.push((change.path, blob)),
                Some(_) => {}
                None => left_out.push(change.path),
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
            paths: fitted.into_iter().map(|(path, _)| path).collect(),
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
        let (ancestor, theirs) = (objects.read(old)?, objects.read(new)?);
        // Git may have changed the line endings on the way out.
        if ancestor.contains(&b'\r') && !ours.contains(&b'\r') {
            ours = ours
                .split(|byte| *byte == b'\n')
                .collect::<Vec<_>>()
                .join(&b"\r\n"[..]);
        }
        let side = |content| {
            let mut side = MergeFileInput::new();
            side.content(content);
            side
        };
        let merged = git2::merge_file(&side(&ancestor), &side(&ours), &side(&theirs), None)?;
        let content = if ancestor == ours {
            &theirs
        } else if merged.is_automergeable() {
            merged.content()
        } else {
            return Ok(None);
        };
        Ok(Some(Blob {
            id: self.write_clean(repository, path, content)?,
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

fn input(content: &[u8]) -> Result<std::fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
