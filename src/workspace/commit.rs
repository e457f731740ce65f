//! `apply --commit`, and its undoing. Both go through the git program, so that the user's hooks and
//! signing apply, and both can be repeated after a crash.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use git2::{Commit, Index, Oid, Repository, RepositoryState};

use super::checkout::read_version;
use super::git::{output_of, tree_id};
use super::index::wait_for_index;
use super::rebuild::rebuild;
use super::{Objects, Origin};
use crate::domain::{Change, CommitPlan, Problem, TreeId, Trees, first_paths};
use crate::machine::OwnChanges;

/// What came of a commit, and what a person should hear about it.
#[derive(Default)]
pub struct Committed {
    pub commit: crate::domain::Commit,
    pub notes: Vec<String>,
}

fn head_of(repository: &Repository) -> Option<Commit<'_>> {
    let head = repository.head().ok()?;
    head.peel_to_commit().ok()
}

/// The tree of `commit` without these changes. `None` if nothing is left of it.
fn tree_without(
    repository: &Repository,
    objects: &Objects,
    commit: &Commit,
    changes: &[Change],
) -> Result<Option<Oid>> {
    let mut updates = Vec::new();
    for change in changes {
        let blob = objects.optional_blob(change.old.as_ref())?;
        updates.push((change.path.as_os_str().as_bytes(), blob));
    }
    let tree = commit.tree()?;
    rebuild(
        repository,
        repository,
        Some(&tree),
        &updates,
        &mut Vec::new(),
    )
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

    /// Fails, with advice for a person, if no commit can be made at present.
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

    /// The commit that was made for this plan, if any. The plan's mark in the reflog names it.
    fn marked_commit<'a>(
        &self,
        repository: &'a Repository,
        plan: &CommitPlan,
    ) -> Option<Commit<'a>> {
        let mut git = self.git(&[
            "log",
            "--walk-reflogs",
            "--no-show-signature",
            "--format=%H %gs",
            "HEAD",
        ]);
        let log = output_of(&mut git).ok()?;
        let mark = format!(" {}:", plan.mark);
        let (id, _) = log.lines().find_map(|line| line.split_once(&mark))?;
        repository.find_commit(self.oid(id).ok()?).ok()
    }

    /// Commits the plan's changes, unless an earlier try has done so. Git gets `stdin` to hold for
    /// as long as it lives, which lets it keep a lock.
    pub fn commit(
        &self,
        objects: &Objects,
        plan: &CommitPlan,
        subject: &str,
        stdin: Stdio,
    ) -> Result<Committed> {
        let repository = self.repository_to_commit_to()?;
        let earlier = self.marked_commit(repository, plan);
        let parent = match &earlier {
            Some(commit) => commit.parent(0).ok(),
            None => head_of(repository),
        };
        let own = OwnChanges {
            base: plan.from.clone(),
            tree: plan.to.clone(),
            mixed: plan.withheld.clone(),
        };
        let fitted = self.fit(repository, objects, parent.as_ref(), &own)?;
        let mut committed = Committed::default();
        committed.commit.files = fitted.files;
        committed.commit.left_uncommitted = fitted.left_out;
        if fitted.files == 0 {
            return Ok(committed);
        }
        if earlier.is_none() {
            self.can_commit()?;
            let mut git = self.committer(repository, objects, fitted.tree, plan, &[])?;
            output_of(git.args(["--message", subject]).stdin(stdin))?;
        }
        let marked = self.marked_commit(repository, plan);
        let Some(made) = marked.or_else(|| head_of(repository)) else {
            return Ok(committed);
        };
        // Once the user has moved on from the commit, it is not ours to amend.
        if head_of(repository).map(|head| head.id()) != Some(made.id()) {
            return Ok(committed);
        }
        let start = objects.tree_or_empty(parent.as_ref())?;
        let staged_by_hooks = objects.changes(&tree_id(fitted.tree), &tree_id(made.tree_id()))?;
        let intruders = self.intruders(objects, plan, &start, &staged_by_hooks)?;
        for change in self.altered(objects, plan, &staged_by_hooks)? {
            let is_it = |other: &Change| other.path == change.path && other.new == change.new;
            if staged_by_hooks.iter().any(is_it) && !intruders.iter().any(is_it) {
                committed.commit.reworked.push(change.clone());
            }
            if change.old.is_some() {
                committed.commit.altered.push(change.path);
            }
        }
        if !intruders.is_empty() {
            let tree = tree_without(repository, objects, &made, &intruders)?.unwrap_or(fitted.tree);
            let without_hooks = ["-c", "core.hooksPath=/dev/null"];
            let mut git = self.committer(repository, objects, tree, plan, &without_hooks)?;
            output_of(git.args(["--amend", "--no-edit", "--allow-empty"]))?;
            committed.notes.push(format!(
                "A git hook added work that is not the run's to the commit, \
                 so it was amended without: {}.",
                first_paths(intruders.iter().map(|change| &change.path), 8)
            ));
        }
        let head = head_of(repository);
        if let Err(error) = self.carry_index(repository, objects, parent.as_ref(), head.as_ref()) {
            committed.notes.push(format!(
                "The commit was made, but git's index could not follow it ({error:#}). `git reset \
                 -- PATH` brings a file up to date."
            ));
        }
        Ok(committed)
    }

    /// `git commit` of this tree. An index of its own keeps out whatever the user has staged.
    fn committer(
        &self,
        repository: &Repository,
        objects: &Objects,
        tree: Oid,
        plan: &CommitPlan,
        options: &[&str],
    ) -> Result<Command> {
        let path = objects.folder.join("commit-index");
        _ = std::fs::remove_file(&path);
        _ = std::fs::remove_file(path.with_extension("lock"));
        let mut index = Index::open_ext(&path, self.format())?;
        index.read_tree(&repository.find_tree(tree)?)?;
        index.write()?;
        let mut git = self.git(options);
        git.args(["-c", "core.logAllRefUpdates=true", "commit", "--quiet"]);
        git.env("GIT_INDEX_FILE", &path)
            .env("GIT_REFLOG_ACTION", &plan.mark);
        Ok(git)
    }

    /// Of the files that the plan or the hooks changed, those that are not on disk as the plan left
    /// them. Their content is stored.
    fn altered(
        &self,
        objects: &Objects,
        plan: &CommitPlan,
        staged_by_hooks: &[Change],
    ) -> Result<Vec<Change>> {
        let planned = objects.changes(&plan.from, &plan.to)?;
        let changes = staged_by_hooks.iter().chain(&planned);
        let paths: BTreeSet<PathBuf> = changes.map(|change| change.path.clone()).collect();
        let mut altered = Vec::new();
        for path in paths.into_iter().filter(|path| path.to_str().is_some()) {
            let old = objects.version(&plan.to, &path)?;
            let new = read_version(objects, &self.root.join(&path)).unwrap_or_default();
            if old != new {
                altered.push(Change { path, old, new });
            }
        }
        objects.sync()?;
        Ok(altered)
    }

    /// What the hooks have staged in files that had uncommitted work of the user's. In other files,
    /// they are free to reformat.
    fn intruders(
        &self,
        objects: &Objects,
        plan: &CommitPlan,
        start: &TreeId,
        staged_by_hooks: &[Change],
    ) -> Result<Vec<Change>> {
        let mut intruders = Vec::new();
        for change in staged_by_hooks {
            let path = &change.path;
            let found = objects.version(&plan.from, path)?;
            // No checkpoint shows a secret file or a large one.
            let is_seen = found.is_some() || change.old.is_some();
            let is_clean = (is_seen && found == objects.version(start, path)?)
                || found.is_some_and(|found| self.holds(objects, Some(start), path, &found));
            if !is_clean || plan.withheld.contains(path) {
                intruders.push(change.clone());
            }
        }
        Ok(intruders)
    }

    /// Takes the plan's commit out of the user's history. Returns a note if it has to stay.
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
        if !is_head || holders > 1 || repository.state() != RepositoryState::Clean {
            let why = match holders {
                0 => "has been amended, rebased or removed since",
                _ if is_head => "is on another branch too, or a merge is under way",
                _ => "is no longer the one that your checkout is on",
            };
            return Ok(Some(format!(
                "The commit {} {why}, so your history stays as it is.",
                &id[..10]
            )));
        }
        self.carry_index(repository, objects, Some(&commit), parent.as_ref())?;
        let mut git = self.git(&["update-ref", "-m", "codeagent undo"]);
        match parent {
            Some(parent) => git.args(["HEAD", &parent.id().to_string(), &id]),
            None => git.args(["-d", "HEAD", &id]),
        };
        output_of(&mut git)?;
        Ok(None)
    }
}
