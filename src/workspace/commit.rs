//! `apply --commit`, and its undoing. Both go through the git program, so that the user's hooks and
//! signing apply, and both can be repeated after a crash.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use git2::{Commit, Index, Oid, Repository, RepositoryState};

use super::checkout::read_version;
use super::fit::merge_text;
use super::objects::{path_of, rebuild, tree_id};
use super::origin::{bytes_of, input, output_of};
use super::{Objects, Origin};
use crate::domain::*;
use crate::machine::OwnChanges;

/// An editor's `git status` holds the index for a moment.
const INDEX_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Committed {
    pub commit: crate::domain::Commit,
    pub notes: Vec<String>,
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
        let made = self.marked_commit(repository, plan).or_else(head);
        let Some(made) = made.filter(|made| Some(made.id()) == head().as_ref().map(Commit::id))
        else {
            return Ok(committed);
        };
        let start = parent
            .as_ref()
            .map_or_else(|| objects.empty(), |parent| Ok(tree_id(parent.tree_id())))?;
        let staged = objects.changes(&tree_id(fitted.tree), &tree_id(made.tree_id()))?;
        let intruders = self.intruders(objects, plan, &start, &staged)?;
        let mut paths: BTreeSet<PathBuf> =
            staged.iter().map(|change| change.path.clone()).collect();
        paths.extend(
            objects
                .changes(&plan.from, &plan.to)?
                .into_iter()
                .map(|change| change.path),
        );
        for change in self.altered(objects, plan, paths)? {
            let is_it = |other: &Change| other.path == change.path && other.new == change.new;
            if staged.iter().any(is_it) && !intruders.iter().any(is_it) {
                committed.commit.reworked.push(change.clone());
            }
            if change.old.is_some() {
                committed.commit.altered.push(change.path);
            }
        }
        if !intruders.is_empty() {
            let mut updates = Vec::new();
            for change in &intruders {
                let blob = change
                    .old
                    .as_ref()
                    .map(|old| objects.blob(old))
                    .transpose()?;
                updates.push((change.path.as_os_str().as_bytes(), blob));
            }
            let tree = rebuild(
                repository,
                repository,
                Some(&made.tree()?),
                &updates,
                &mut Vec::new(),
            )?;
            let without_hooks = ["-c", "core.hooksPath=/dev/null"];
            let mut git = self.committer(
                repository,
                objects,
                tree.unwrap_or(fitted.tree),
                plan,
                &without_hooks,
            )?;
            output_of(git.args(["--amend", "--no-edit", "--allow-empty"]))?;
            committed.notes.push(format!(
                "A git hook added work that is not the run's to the commit, so it was amended without: {}.",
                first_paths(intruders.iter().map(|change| &change.path), 8)
            ));
        }
        if let Err(error) = self.carry_index(repository, objects, parent.as_ref(), head().as_ref())
        {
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

    /// Those of these files that are not as the plan left them. Their content is stored.
    fn altered(
        &self,
        objects: &Objects,
        plan: &CommitPlan,
        paths: BTreeSet<PathBuf>,
    ) -> Result<Vec<Change>> {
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

    /// What hooks have staged of files with uncommitted work. Elsewhere they are free to format.
    fn intruders(
        &self,
        objects: &Objects,
        plan: &CommitPlan,
        start: &TreeId,
        staged: &[Change],
    ) -> Result<Vec<Change>> {
        let mut intruders = Vec::new();
        for change in staged {
            let path = &change.path;
            let found = objects.version(&plan.from, path)?;
            // No checkpoint shows a secret file or a large one.
            let is_seen = found.is_some() || change.old.is_some();
            let is_clean = is_seen && found == objects.version(start, path)?
                || found.is_some_and(|found| self.holds(objects, Some(start), path, &found));
            if !is_clean || plan.withheld.contains(path) {
                intruders.push(change.clone());
            }
        }
        Ok(intruders)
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
        let flags = bytes_of(&mut self.git(&["ls-files", "-v", "-z"]))?;
        wait_for_index(repository)?;
        output_of(
            self.git(&["update-index", "-z", "--index-info"])
                .stdin(input(&updates)?),
        )?;
        self.restore_flags(&flags)?;
        // The new entries have no stats, so plumbing would take their files for changed.
        _ = output_of(&mut self.git(&["update-index", "-q", "--refresh"]));
        Ok(())
    }

    /// An entry that is replaced loses its flags. `earlier` is what `ls-files -v` said before.
    fn restore_flags(&self, earlier: &[u8]) -> Result<()> {
        for (option, tags) in [("--skip-worktree", b"Ss"), ("--assume-unchanged", b"hs")] {
            let mut flagged = Vec::new();
            for line in earlier.split_inclusive(|byte| *byte == 0) {
                if let [tag, b' ', path @ ..] = line
                    && tags.contains(tag)
                {
                    flagged.push(path);
                }
            }
            if flagged.is_empty() {
                continue;
            }
            let now = bytes_of(&mut self.git(&["ls-files", "-z"]))?;
            let now: HashSet<&[u8]> = now.split_inclusive(|byte| *byte == 0).collect();
            flagged.retain(|path| now.contains(path));
            output_of(
                self.git(&["update-index", option, "-z", "--stdin"])
                    .stdin(input(&flagged.concat())?),
            )?;
        }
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
                    staging.is_merging = true;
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
