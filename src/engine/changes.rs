//! What a person does with a run's changes: take, drop or rewind them, and take that back.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::agent::real_folder;
use super::operate::{self, Account};
use super::secrets::Secrets;
use super::{Frontend, Live, Run, Silent, driver};
use crate::domain::*;
use crate::machine::Effect;
use crate::store::Notice;
use crate::workspace::{Objects, Origin};

#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Applied {
    pub files: Vec<DiffStat>,
    /// The checkout now holds exactly the tree on which the checks passed.
    pub matches_verified_tree: bool,
    pub verified: bool,
    pub committed: bool,
    pub committed_files: usize,
    /// Changes that `--commit` could not tell apart from the user's uncommitted or ignored files, and
    /// those in a submodule.
    pub left_uncommitted: Vec<PathBuf>,
    /// The commands with which the run installed packages in its worktree. The checkout lacks them.
    pub installs: Vec<String>,
    pub notes: Vec<String>,
}

/// What a discard, a rollback or an undo did.
#[derive(Debug, Default, serde::Serialize, schemars::JsonSchema)]
pub struct Moved {
    pub files: Vec<DiffStat>,
    pub notes: Vec<String>,
}

/// Passes on only why an operation has to wait.
struct Bystander(Option<Notice>);

impl Frontend for Bystander {
    fn live(&mut self, live: Live) {
        if let (Live::Blocked(why), Some(notice)) = (live, &self.0) {
            notice(why);
        }
    }
}

impl Run {
    /// The run's own changes as they are on disk now.
    pub fn diff(&self) -> Result<(Vec<u8>, Vec<DiffStat>)> {
        self.agent.diff_at_rest(&self.state)
    }

    /// Merges the changes into the checkout as it is now, all or nothing, and removes the worktree.
    #[expect(clippy::fn_params_excessive_bools)]
    pub fn apply(&mut self, commit: bool, force: bool) -> Result<Applied> {
        let account = self.operate(Wish::Apply(ApplyOptions { commit, force }), Overlap::Refuse)?;
        let objects = self.objects()?;
        let Some(own) = self.state.own_changes(&objects)? else {
            anyhow::bail!("the run has no checkpoint")
        };
        let verified = self.state.phase == Phase::Finished;
        let made = self.state.commit.clone().unwrap_or_default();
        let judged = self
            .state
            .timeline
            .report
            .as_ref()
            .map(|report| &report.tree);
        let result = account.plan.as_ref().and_then(|plan| plan.result.as_ref());
        Ok(Applied {
            files: objects.stat(&own.base, &own.tree)?,
            matches_verified_tree: verified && result == judged && made.altered.is_empty(),
            verified,
            committed: made.files > 0,
            committed_files: made.files,
            left_uncommitted: made.left_uncommitted,
            installs: self.state.summary().installs,
            notes: account.notes,
        })
    }

    /// Drops the changes: the worktree and its branch go, or in place, the files go back.
    pub fn discard(&mut self) -> Result<Moved> {
        self.discard_with(Overlap::Refuse)
    }

    pub fn discard_with(&mut self, overlap: Overlap) -> Result<Moved> {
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
    pub fn rollback(&mut self, step: u32) -> Result<Moved> {
        self.rollback_with(step, Overlap::Refuse)
    }

    pub fn rollback_with(&mut self, step: u32, overlap: Overlap) -> Result<Moved> {
        self.moved_by(Wish::Rollback { step }, overlap)
    }

    /// Takes back the latest apply, discard or rollback, and keeps what was edited since.
    pub fn undo(&mut self, overlap: Overlap) -> Result<Moved> {
        self.moved_by(Wish::Undo, overlap)
    }

    /// The same, only for a rollback.
    pub fn undo_rollback(&mut self) -> Result<Moved> {
        self.state.require_undisposed()?;
        if !matches!(self.state.undoable(), Some(Goal::Rollback { .. })) {
            return Err(Problem::failure(
                format!("run {} has no rollback to undo", self.id()),
                "`codeagent trace` shows what has happened",
            ));
        }
        self.undo(Overlap::Refuse)
    }

    /// Going on with a run is reason enough to finish taking it back.
    pub(super) fn complete_rollback(&mut self) -> Result<()> {
        match self.state.unfinished().map(|plan| plan.goal) {
            Some(Goal::Rollback { step }) => self.rollback(step).map(drop),
            _ => Ok(()),
        }
    }

    /// Fails if `dir` lies in another checkout of the run's project, where a person would expect
    /// the files to change.
    pub fn require_own_checkout(&self, dir: &Path) -> Result<()> {
        let place = &self.state.run.place;
        let root = Origin::root_of(&real_folder(dir)?);
        if root == place.origin || root.starts_with(&place.workdir) {
            return Ok(());
        }
        let Ok(here) = Origin::open(&root) else {
            return Ok(());
        };
        if !here.knows(self.id())
            && !place
                .head
                .as_ref()
                .is_some_and(|head| here.has_commit(head))
        {
            return Ok(());
        }
        Err(Problem::failure(
            format!(
                "run {} belongs to {}, and this is another checkout of that project; nothing was changed",
                self.id(),
                place.origin.display()
            ),
            format!(
                "run this there, or take the changes here with `codeagent diff {} | git apply`",
                self.id()
            ),
        ))
    }

    fn operate(&mut self, wish: Wish, overlap: Overlap) -> Result<Account> {
        let mut bystander = Bystander(self.agent.notice.clone());
        self.transact(&mut bystander, |journal, parts| {
            operate::operate(journal, parts, wish, overlap)
        })
    }

    fn objects(&self) -> Result<Objects> {
        let origin = Origin::open(&self.state.run.place.origin)?;
        Objects::open_to_look(&self.parts.shared.site().store, &origin)
    }

    fn moved_by(&mut self, wish: Wish, overlap: Overlap) -> Result<Moved> {
        let Account { plan, notes } = self.operate(wish, overlap)?;
        let Some(Move { files: moved, .. }) = plan else {
            return Ok(Moved {
                files: self.state.summary().diff,
                notes,
            });
        };
        let mut files = self.objects()?.stat(&moved.from, &moved.to)?;
        let unheld = moved.unheld.iter().map(|change| &change.path);
        let has_new_mode = |bits: &&BitsMove| match (bits.from, bits.to) {
            (Some(from), Some(to)) => from.permissions() != to.permissions(),
            _ => false,
        };
        let listed: std::collections::HashSet<String> =
            files.iter().map(|file| file.path.clone()).collect();
        for path in unheld.chain(
            moved
                .bits
                .iter()
                .filter(has_new_mode)
                .map(|bits| &bits.path),
        ) {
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

    pub(super) fn put_away(&mut self) -> Result<()> {
        self.transact(&mut Silent, |journal, parts| {
            driver::perform(journal, parts, Effect::PutAway)
        })
    }

    /// Its sub-agents' too.
    pub(super) fn forget_secrets(&self) {
        for id in self.state.children().chain([self.id()]) {
            Secrets::forget(&self.agent.dirs.run(id));
        }
    }
}
