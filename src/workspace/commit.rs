//! `apply --commit`, and its undoing. Both go through the git program, so that the user's hooks and
//! signing apply, and both can be repeated after a crash.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;
use git2::{Commit, Index, Repository, RepositoryState};

use super::fit::merge_text;
use super::objects::{path_of, tree_id};
use super::origin::{bytes_of, input, output_of};
use super::{Objects, Origin};
use crate::domain::*;
use crate::machine::OwnChanges;

/// An editor's `git status` holds the index for a moment.
const INDEX_PATIENCE: Duration = Duration::from_secs(2);

pub struct Committed {
    /// The changed paths that stay uncommitted.
    pub left_out: Vec<PathBuf>,
    pub note: Option<String>,
}

fn wait_for_index(repository: &Repository) -> Result<()> {
    let lock = repository.path().join("index.lock");
    let started = Instant::now();
    while lock.exists() {
        if started.elapsed() > INDEX_PATIENCE {
            return Err(Problem::failure(
                format!("git's index is locked by {}", lock.display()),
                "wait for the git command that holds it, or remove the file if there is none",
            ));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

impl Origin {
    fn repository_to_commit_to(&self) -> Result<&Repository> {
        let repository = self.repository.as_ref();
        repository.ok_or_else(|| {
            Problem::usage(
                "there is no repository to commit to",
                "apply without --commit",
            )
        })
    }

    pub fn can_commit(&self) -> Result<()> {
        let repository = self.repository_to_commit_to()?;
        if repository.state() != RepositoryState::Clean {
            return Err(Problem::failure(
                "a merge or rebase is under way",
                "finish it first, or apply without --commit",
            ));
        }
        wait_for_index(repository)
    }

    /// The commit that was made for this plan.
    fn marked_commit<'a>(
        &self,
        repository: &'a Repository,
        plan: &CommitPlan,
    ) -> Option<Commit<'a>> {
        let log = output_of(&mut self.git(&[
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            "--format=%H %gs",
            "HEAD",
        ]))
        .ok()?;
        let mark = format!(" {}:", plan.mark);
        let (id, _) = log.lines().find_map(|line| line.split_once(&mark))?;
        repository.find_commit(self.oid(id).ok()?).ok()
    }

    /// Git gets `stdin` to hold, for as long as it lives.
    pub fn commit(
        &self,
        objects: &Objects,
        plan: &CommitPlan,
        subject: &str,
        stdin: Stdio,
    ) -> Result<Committed> {
        let repository = self.repository_to_commit_to()?;
        let head = || {
            repository
                .head()
                .and_then(|head| head.peel_to_commit())
                .ok()
        };
        let earlier = self.marked_commit(repository, plan);
        let parent = match &earlier {
            Some(commit) => commit.parent(0).ok(),
            None => head(),
        };
        let own = OwnChanges {
            base: plan.from.clone(),
            tree: plan.to.clone(),
            mixed: plan.withheld.clone(),
        };
        let fitted = self.fit(repository, objects, parent.as_ref(), &own)?;
        let mut committed = Committed {
            left_out: fitted.left_out,
            note: None,
        };
        if fitted.is_empty {
            return Ok(committed);
        }
        if earlier.is_none() {
            self.can_commit()?;
            // An index of its own keeps whatever the user has staged out of the commit.
            let path = objects.folder.join("commit-index");
            _ = std::fs::remove_file(&path);
            _ = std::fs::remove_file(path.with_extension("lock"));
            let mut index = Index::open_ext(&path, self.format())?;
            index.read_tree(&repository.find_tree(fitted.tree)?)?;
            index.write()?;
            let mut git = self.git(&[
                "-c",
                "core.logAllRefUpdates=true",
                "commit",
                "--quiet",
                "--message",
                subject,
            ]);
            output_of(
                git.env("GIT_INDEX_FILE", &path)
                    .env("GIT_REFLOG_ACTION", &plan.mark)
                    .stdin(stdin),
            )?;
        }
        let made = self.marked_commit(repository, plan).or_else(head);
        if made.as_ref().map(Commit::id) == head().as_ref().map(Commit::id)
            && let Err(error) =
                self.carry_index(repository, objects, parent.as_ref(), made.as_ref())
        {
            committed.note = Some(format!(
                "The commit was made, but git's index could not follow it ({error:#}). `git reset -- PATH` brings a file up to date."
            ));
        }
        Ok(committed)
    }

    /// Returns a note if the commit has to stay.
    pub fn uncommit(&self, objects: &Objects, plan: &CommitPlan) -> Result<Option<String>> {
        let repository = self.repository_to_commit_to()?;
        let Some(commit) = self.marked_commit(repository, plan) else {
            return Ok(None);
        };
        let id = commit.id().to_string();
        let parent = commit.parent(0).ok();
        let holders =
            output_of(&mut self.git(&["for-each-ref", "--contains", &id, "--format=%(refname)"]))?;
        let holders = holders
            .lines()
            .filter(|name| !name.starts_with("refs/codeagent/") && *name != "refs/stash")
            .count();
        let is_head = self.head().as_ref() == Some(&id);
        if !is_head && holders == 0 {
            return Ok(None);
        }
        if !is_head || holders > 1 || repository.state() != RepositoryState::Clean {
            return Ok(Some(format!(
                "The commit {} stays, as it has been pushed or built on. Only your files were taken back.",
                &id[..10]
            )));
        }
        self.carry_index(repository, objects, Some(&commit), parent.as_ref())?;
        let mut git = self.git(&["update-ref", "-m", "codeagent undo"]);
        match parent {
            Some(parent) => git.args(["HEAD", &parent.id().to_string(), &id]),
            None => git.args(["-d", "HEAD", &id]),
        };
        output_of(&mut git).map(|_| None)
    }

    /// Makes the changes between two commits in the index. What only the index holds stays in it.
    fn carry_index(
        &self,
        repository: &Repository,
        objects: &Objects,
        from: Option<&Commit>,
        to: Option<&Commit>,
    ) -> Result<()> {
        let tree = |commit: Option<&Commit>| {
            commit.map_or_else(|| objects.empty(), |commit| Ok(tree_id(commit.tree_id())))
        };
        let index = self.index_entries()?;
        let nothing = objects.hash(b"")?.to_string();
        let mut updates = Vec::new();
        for Change { path, old, new } in objects.changes(&tree(from)?, &tree(to)?)? {
            // `git add --intent-to-add` stages an empty file.
            let staged = index
                .get(&path)
                .filter(|staged| old.is_some() || staged.id.as_str() != nothing);
            let wanted = match (&old, staged, &new) {
                _ if staged == old.as_ref() => new,
                (Some(old), Some(staged), Some(new)) if staged != new => {
                    let [ancestor, ours, theirs] =
                        [old, staged, new].map(|side| objects.content(side));
                    let Some(merged) = merge_text(&ancestor?, &ours?, &theirs?)? else {
                        continue;
                    };
                    let mode = if old.mode == new.mode {
                        staged.mode
                    } else {
                        new.mode
                    };
                    Some(
                        super::objects::Blob {
                            id: repository.blob(&merged)?,
                            mode,
                        }
                        .into(),
                    )
                }
                _ => continue,
            };
            let (mode, id) = wanted.map_or((0, nothing.clone()), |version: Version| {
                (version.mode, version.id.to_string())
            });
            updates.extend(format!("{mode:o} {id}\t").bytes());
            updates.extend(path.as_os_str().as_bytes());
            updates.push(0);
        }
        wait_for_index(repository)?;
        output_of(
            self.git(&["update-index", "-z", "--index-info"])
                .stdin(input(&updates)?),
        )?;
        // The new entries have no stats, so plumbing would take their files for changed.
        _ = output_of(&mut self.git(&["update-index", "-q", "--refresh"]));
        Ok(())
    }

    /// Through the git program, as libgit2 reads neither a split nor a sparse index.
    pub fn index_entries(&self) -> Result<HashMap<PathBuf, Version>> {
        let listing = bytes_of(&mut self.git(&["ls-files", "--stage", "-z"]))?;
        let mut entries = HashMap::new();
        for line in listing.split(|byte| *byte == 0) {
            let Some(tab) = line.iter().position(|byte| *byte == b'\t') else {
                continue;
            };
            let fields = String::from_utf8_lossy(&line[..tab]);
            if let [mode, id, _] = fields.split(' ').collect::<Vec<_>>()[..] {
                let id = BlobId::try_from(id.to_owned()).map_err(anyhow::Error::msg)?;
                entries.insert(
                    path_of(&line[tab + 1..]),
                    Version {
                        id,
                        mode: u32::from_str_radix(mode, 8)?,
                    },
                );
            }
        }
        Ok(entries)
    }

    /// What the index holds beyond the commit and the files. No checkpoint has any of it.
    pub fn staging(&self) -> Result<Staging> {
        let mut staging = Staging::default();
        let Some(repository) = &self.repository else {
            return Ok(staging);
        };
        staging.is_merging = !matches!(
            repository.state(),
            RepositoryState::Clean | RepositoryState::Bisect
        );
        let arguments = [
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=no",
        ];
        for line in bytes_of(&mut self.git(&arguments))?.split(|byte| *byte == 0) {
            match line {
                [b'U', ..] | [_, b'U', ..] | [b'A', b'A', ..] | [b'D', b'D', ..] => {
                    staging.is_merging = true
                }
                [b' ', ..] => {}
                [_, b' ', _, path @ ..] => staging.staged.push(path_of(path)),
                [_, _, _, path @ ..] => staging.only_staged.push(path_of(path)),
                _ => {}
            }
        }
        Ok(staging)
    }
}
