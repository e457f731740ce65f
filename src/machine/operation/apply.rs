//! Plans `codeagent apply`, which merges a run's own changes into the user's checkout and may
//! commit them. The run worked either in a *worktree* (a copy), or *in place*, in the checkout
//! itself. Its own changes are those from `own.base` to `own.tree`. Files that hold uncommitted or
//! ignored content of the user's are *withheld*: applied, but left out of the commit.

use std::path::PathBuf;

use anyhow::Result;

use super::CheckoutAccess;
use super::conflicts::conflict;
use super::refit::isolate;
use crate::domain::*;
use crate::machine::{OwnChanges, State, Uncommitted};

impl State {
    pub(super) fn plan_apply(
        &self,
        options: ApplyOptions,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        self.require_undisposed()?;
        let id = &self.run.id;
        let trees = disk.trees();
        if !options.force {
            self.require_a_fit_verdict()?;
        }
        let own = match self.own_changes(trees)? {
            Some(own) if own.base != own.tree => own,
            _ => {
                let message = format!("run {id} has no changes");
                return Err(Problem::failure(message, "there is nothing to apply"));
            }
        };
        // In place the changes are in the checkout already, so no file moves.
        let (from, to) = if self.run.place.in_place() {
            (own.base.clone(), own.tree.clone())
        } else {
            self.merge_into_checkout(&own, options, disk)?
        };
        let mut plan = Move {
            files: isolate(trees, &[])?,
            goal: Goal::Apply,
            commit: None,
            result: Some(to.clone()),
            kept: None,
        };
        if !self.run.place.in_place() {
            let changes = trees.changes(&from, &to)?;
            plan.files = isolate(trees, &changes)?;
            plan.files.bits = self.bits_to_apply(&changes, disk);
        }
        if options.commit {
            disk.can_commit()?;
            let mut withheld = self.withheld(trees, &own)?;
            withheld.extend(self.carried_earlier(&own, disk)?);
            // The mark goes into git's reflog, where the commit is found again after a crash.
            let mark = format!("codeagent apply {id}.{}", self.seq + 1);
            plan.commit = Some(CommitPlan {
                from,
                to,
                withheld,
                mark,
            });
        }
        Ok(vec![Event::MoveStarted { plan }])
    }

    /// The files to which the run copied uncommitted work, even if the user has since edited that
    /// work or put it away.
    fn carried_earlier(&self, own: &OwnChanges, disk: &dyn CheckoutAccess) -> Result<Vec<PathBuf>> {
        let trees = disk.trees();
        let Some(committed) = disk.committed() else {
            return Ok(Vec::new());
        };
        let Some(start) = self.timeline.base() else {
            return Ok(Vec::new());
        };
        // The user's work: what was uncommitted at the start, and their edits during the run.
        let mut sources = trees.changes(&committed, start)?;
        for pair in self.timeline.checkpoints.windows(2) {
            if self.hands_over(pair[1].cause) {
                continue;
            }
            for edit in trees.changes(&pair[0].tree, &pair[1].tree)? {
                let old = trees.version(&committed, &edit.path)?;
                if old != edit.new {
                    sources.push(Change { old, ..edit });
                }
            }
        }
        let work = Uncommitted {
            trees,
            committed: &committed,
            from: &own.base,
            to: &own.tree,
            is_committed: &|path, version| disk.is_committed(path, version),
        };
        let mut carried = work.carried_from(sources)?;
        // A name that is not UTF-8 cannot be stored.
        carried.retain(|path| path.to_str().is_some());
        Ok(carried)
    }

    /// The checkout as it is, and as it would be with the run's changes.
    fn merge_into_checkout(
        &self,
        own: &OwnChanges,
        options: ApplyOptions,
        disk: &dyn CheckoutAccess,
    ) -> Result<(TreeId, TreeId)> {
        let id = &self.run.id;
        let trees = disk.trees();
        let changes = trees.changes(&own.base, &own.tree)?;
        let snapshot = disk.snapshot()?;
        // The snapshot leaves out ignored files, and the run may have written to the path of one.
        let mut unseen = Vec::new();
        for change in &changes {
            if trees.version(&snapshot, &change.path)?.is_none()
                && let Some(version) = disk.read(Side::Checkout, &change.path)?
            {
                unseen.push((change.path.clone(), Some(version)));
            }
        }
        let from = trees.update(&snapshot, &unseen)?;
        let merged = trees.merge(&own.base, &from, &own.tree)?;
        if !merged.conflicts.is_empty() {
            let hint = format!(
                "undo your edits to them, or merge by hand with `codeagent diff {id} | git apply \
                 --reject`"
            );
            return Err(conflict(&merged.conflicts, hint));
        }
        if !options.force {
            self.require_the_judged_tree(trees, own)?;
            self.require_whole_moves(&changes, disk)?;
            self.require_uncommitted_work_kept(&from, &merged.tree, disk)?;
        }
        Ok((from, merged.tree))
    }
}
