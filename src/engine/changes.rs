//! What a person does with a run's changes: take, drop or rewind them, and take that back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::agent::real_folder;
use super::operate::{self, OperationOutcome};
use super::secrets::Secrets;
use super::{Frontend, Live, Run, Silent, driver};
use crate::domain::*;
use crate::machine::Effect;
use crate::store::Notice;
use crate::workspace::{Objects, Origin};

/// What an apply did.
#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Applied {
    /// The files that the run changed.
    pub files: Vec<DiffStat>,
    /// The checkout now holds exactly the tree on which the checks passed.
    pub matches_verified_tree: bool,
    /// The run had passed its checks.
    pub verified: bool,
    /// A commit was made.
    pub committed: bool,
    /// How many files that commit holds.
    pub committed_files: usize,
    /// Changes that `--commit` could not tell apart from the user's uncommitted or ignored files,
    /// and those in a submodule.
    pub left_uncommitted: Vec<PathBuf>,
    /// The commands with which the run installed packages in its worktree. The checkout lacks them.
    pub installs: Vec<String>,
    /// What else a person should know.
    pub notes: Vec<String>,
}

/// What a discard, a rollback or an undo did.
#[derive(Debug, Default, serde::Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Moved {
    /// The files that it changed.
    pub files: Vec<DiffStat>,
    /// What else a person should know.
    pub notes: Vec<String>,
}

/// Passes on only why an operation has to wait.
struct WaitReporter(Option<Notice>);

impl Frontend for WaitReporter {
    fn live(&mut self, live: Live) {
        if let (Live::Blocked(why), Some(notice)) = (live, &self.0) {
            notice(why);
        }
    }
}

impl Run {
    /// The run's own changes as they are on disk now: a patch, and each file's line counts.
    pub fn diff(&self) -> Result<(Vec<u8>, Vec<DiffStat>), Error> {
        Ok(self.agent.diff_at_rest(&self.state)?)
    }

    /// Merges the changes into the checkout as it is now, all or nothing, and removes the worktree.
    pub fn apply(&mut self, options: ApplyOptions) -> Result<Applied, Error> {
        let outcome = self.operate(Wish::Apply(options), Overlap::Refuse)?;
        let objects = self.objects()?;
        let Some(own) = self.state.own_changes(&objects)? else {
            return Err(anyhow::anyhow!("the run has no checkpoint").into());
        };
        let verified = self.state.phase == Phase::Finished;
        let made = self.state.commit.clone().unwrap_or_default();
        let judged = self
            .state
            .timeline
            .report
            .as_ref()
            .map(|report| &report.tree);
        let result = outcome.plan.as_ref().and_then(|plan| plan.result.as_ref());
        Ok(Applied {
            files: objects.stat(&own.base, &own.tree)?,
            matches_verified_tree: verified && result == judged && made.altered.is_empty(),
            verified,
            committed: made.files > 0,
            committed_files: made.files,
            left_uncommitted: made.left_uncommitted,
            installs: self.state.summary().installs,
            notes: outcome.notes,
        })
    }

    /// Drops the changes: the worktree and its branch go, or in place, the files go back.
    pub fn discard(&mut self) -> Result<Moved, Error> {
        Ok(self.discard_with(Overlap::Refuse)?)
    }

    pub(crate) fn discard_with(&mut self, overlap: Overlap) -> Result<Moved> {
        if self.state.run.place.workdir.exists() {
            // This stops a command that has outlived its agent.
            self.interrupt().raise(Halt::Interrupt);
            self.transact(&mut Silent, |journal, parts| {
                driver::settle_calls(journal, parts)
            })?;
            self.interrupt().clear();
        } else if self.state.unfinished().is_none() {
            self.state.require_undisposed()?;
            self.record(Event::Discarded)?;
            self.put_away()?;
            self.forget_secrets();
            return Ok(Moved::default());
        }
        let moved = self.moved_by(Wish::Discard, overlap)?;
        self.forget_secrets();
        Ok(moved)
    }

    /// Takes the files and the conversation back to the end of a step.
    pub fn rollback(&mut self, step: u32) -> Result<Moved, Error> {
        Ok(self.rollback_with(step, Overlap::Refuse)?)
    }

    pub(crate) fn rollback_with(&mut self, step: u32, overlap: Overlap) -> Result<Moved> {
        self.moved_by(Wish::Rollback { step }, overlap)
    }

    /// Takes back the latest apply, discard or rollback. `overlap` says what happens where the same
    /// lines were edited since; other edits are kept.
    pub fn undo(&mut self, overlap: Overlap) -> Result<Moved, Error> {
        Ok(self.moved_by(Wish::Undo, overlap)?)
    }

    /// Like [`Run::undo`], but refuses anything other than a rollback.
    pub(crate) fn undo_rollback(&mut self) -> Result<Moved> {
        self.state.require_undisposed()?;
        if !matches!(self.state.undoable(), Some(Goal::Rollback { .. })) {
            return Err(Problem::failure(
                format!("run {} has no rollback to undo", self.id()),
                "`codeagent trace` shows what has happened",
            ));
        }
        Ok(self.undo(Overlap::Refuse)?)
    }

    /// Finishes a rollback that was cut short, so that the run can go on.
    pub(super) fn complete_rollback(&mut self) -> Result<()> {
        match self.state.unfinished().map(|plan| plan.goal) {
            Some(Goal::Rollback { step }) => Ok(self.rollback(step).map(drop)?),
            _ => Ok(()),
        }
    }

    /// Fails if `dir` lies in another checkout of the run's project, where a person would expect
    /// the files to change.
    pub(crate) fn require_own_checkout(&self, dir: &Path) -> Result<()> {
        let place = &self.state.run.place;
        let root = Origin::root_of(&real_folder(dir)?);
        if root == place.origin || root.starts_with(&place.workdir) {
            return Ok(());
        }
        let Ok(here) = Origin::open(&root) else {
            return Ok(());
        };
        let is_same_project = here.knows(self.id())
            || place
                .head
                .as_ref()
                .is_some_and(|head| here.has_commit(head));
        if !is_same_project {
            return Ok(());
        }
        Err(Problem::failure(
            format!(
                "run {} belongs to {}, and this is another checkout of that project; \
                 nothing was changed",
                self.id(),
                place.origin.display()
            ),
            format!(
                "run this there, or take the changes here with `codeagent diff {} | git apply`",
                self.id()
            ),
        ))
    }

    fn operate(&mut self, wish: Wish, overlap: Overlap) -> Result<OperationOutcome> {
        let mut reporter = WaitReporter(self.agent.notice.clone());
        self.transact(&mut reporter, |journal, parts| {
            operate::operate(journal, parts, wish, overlap)
        })
    }

    fn objects(&self) -> Result<Objects> {
        let origin = Origin::open(&self.state.run.place.origin)?;
        Objects::open_to_look(&self.parts.shared.site().store, &origin)
    }

    fn moved_by(&mut self, wish: Wish, overlap: Overlap) -> Result<Moved> {
        let OperationOutcome { plan, notes } = self.operate(wish, overlap)?;
        let Some(Move { files: moved, .. }) = plan else {
            return Ok(Moved {
                files: self.state.summary().diff,
                notes,
            });
        };
        let mut files = self.objects()?.stat(&moved.from, &moved.to)?;
        // The trees show neither files that no checkpoint holds, nor most changes of permissions.
        let mut others: Vec<&PathBuf> = moved.unheld.iter().map(|change| &change.path).collect();
        for bits in &moved.bits {
            if let (Some(from), Some(to)) = (bits.from, bits.to)
                && from.permissions() != to.permissions()
            {
                others.push(&bits.path);
            }
        }
        let listed: HashSet<String> = files.iter().map(|file| file.path.clone()).collect();
        for path in others {
            let path = path.display().to_string();
            if !listed.contains(&path) {
                files.push(DiffStat {
                    path,
                    added: 0,
                    removed: 0,
                });
            }
        }
        Ok(Moved { files, notes })
    }

    /// Removes the worktree and the branch.
    pub(super) fn put_away(&mut self) -> Result<()> {
        self.transact(&mut Silent, |journal, parts| {
            driver::perform(journal, parts, Effect::PutAway)
        })
    }

    /// Deletes the secrets that were kept for the run and its sub-agents.
    pub(super) fn forget_secrets(&self) {
        for id in self.state.children().chain([self.id()]) {
            Secrets::forget(&self.agent.dirs.run(id));
        }
    }
}
