//! `codeagent apply` brings a run's changes from its *worktree*, the copy in which it worked, into
//! the user's checkout. These are the reasons for which it refuses, unless `--force` is given. The
//! *report* is the latest result of the project's checks, and names the git tree that they ran on.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{CheckoutAccess, NAMED_PATHS_MAX};
use crate::domain::*;
use crate::machine::{OwnChanges, State, Uncommitted};

impl State {
    /// Refuses a change that breaks checks, or that weakens tests without consent.
    pub(super) fn require_a_fit_verdict(&self) -> Result<()> {
        let id = &self.run.id;
        // The last report counts even if it is stale: nothing has shown the failure to be gone.
        let Some(report) = &self.timeline.report else {
            return Ok(());
        };
        match self.verdict(report) {
            Err(Doubt::ChecksFailed) => Err(Problem::forceable(
                format!("checks that passed before fail with the changes of run {id}"),
                format!(
                    "go on with `codeagent resume {id} \"…\"`, or take them anyway with --force"
                ),
            )),
            Err(Doubt::TestsChanged) => Err(Problem::forceable(
                format!("run {id} changed tests, and no one has accepted that"),
                format!(
                    "see them with `codeagent status {id}`, then `codeagent approve {id}`, or use \
                     --force"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses if the worktree has changed since the checks ran.
    pub(super) fn require_the_judged_tree(
        &self,
        trees: &dyn Trees,
        own: &OwnChanges,
    ) -> Result<()> {
        let Some(report) = &self.timeline.report else {
            return Ok(());
        };
        let checkpoints = &self.timeline.checkpoints;
        let mut since = checkpoints
            .iter()
            .rev()
            .take_while(|point| point.tree != report.tree);
        // A revealed file existed before and only came into view, as by no longer being ignored.
        let is_unchanged = since.all(|point| point.cause == Cause::Revealed);
        if is_unchanged || self.verdict_was_waived() {
            return Ok(());
        }
        let id = &self.run.id;
        let changes = trees.changes(&report.tree, &own.tree)?;
        let names = first_paths(changes.iter().map(|change| &change.path), NAMED_PATHS_MAX);
        Err(Problem::forceable(
            format!(
                "the worktree has changed since the checks ran, in {names}; nothing was applied"
            ),
            format!("`codeagent verify {id}` runs them again; --force takes it as it is"),
        ))
    }

    /// Whether the checks were skipped with `--no-verify`.
    fn verdict_was_waived(&self) -> bool {
        self.ending
            == Some(Ending::Unverified {
                reason: Doubt::Skipped,
            })
    }

    /// Refuses if a file that seems deleted was moved to an ignored place, where apply would not
    /// bring it along.
    pub(super) fn require_whole_moves(
        &self,
        changes: &[Change],
        disk: &dyn CheckoutAccess,
    ) -> Result<()> {
        // A deleted file whose content is at another changed path was simply renamed.
        let arrived: BTreeSet<&BlobId> = changes
            .iter()
            .flat_map(|change| &change.new)
            .map(|new| &new.id)
            .collect();
        let mut deleted = Vec::new();
        for change in changes {
            if let Some(old) = &change.old
                && change.new.is_none()
                && !arrived.contains(&old.id)
            {
                deleted.push(change);
            }
        }
        if deleted.is_empty() {
            return Ok(());
        }
        let mut moves = Vec::new();
        for (old, new) in disk.find_unheld(&deleted)? {
            moves.push(format!("{} (now {})", old.display(), new.display()));
        }
        if moves.is_empty() {
            return Ok(());
        }
        Err(Problem::forceable(
            format!(
                "the run moved files to ignored places, which apply does not bring along, so it \
                 would only delete them: {}; nothing was applied",
                first_few(&moves, NAMED_PATHS_MAX)
            ),
            format!(
                "move them yourself first, or copy them from {}; --force deletes them",
                self.run.place.workdir.display()
            ),
        ))
    }

    /// Refuses if going from `from` to `to` would lose the user's uncommitted work.
    pub(super) fn require_uncommitted_work_kept(
        &self,
        from: &TreeId,
        to: &TreeId,
        disk: &dyn CheckoutAccess,
    ) -> Result<()> {
        // Without a commit, nothing sets work in progress apart from the project.
        let Some(committed) = disk.committed() else {
            return Ok(());
        };
        let work = Uncommitted {
            trees: disk.trees(),
            committed: &committed,
            from,
            to,
            is_committed: &|path, version| disk.is_committed(path, version),
        };
        let lost = work.lost()?;
        if lost.is_empty() {
            return Ok(());
        }
        let id = &self.run.id;
        Err(Problem::forceable(
            format!(
                "the run's changes would remove uncommitted work of yours in {}; nothing was \
                 applied",
                first_paths(&lost, NAMED_PATHS_MAX)
            ),
            format!(
                "see them with `codeagent diff {id}`. `codeagent resume {id} \"…\"` can have your \
                 work put back; --force applies them anyway, and `codeagent undo {id}` reverses \
                 that"
            ),
        ))
    }
}
