//! Plans `codeagent undo`, which takes back the latest *operation*: an apply, a discard or a
//! rollback. The operation's `Move`, which took files from one git tree to another, is reversed and
//! then *refitted*: merged into the files as they are now, so that the user's later edits stay.
//! Nothing here changes a file of the user's; the engine carries out the events that are returned.

use anyhow::Result;

use super::CheckoutAccess;
use super::conflicts::{note_left_alone, settle_overlap};
use super::record::{PendingOperation, side_of};
use super::refit::refit;
use crate::domain::*;
use crate::machine::State;
use crate::machine::ownership::is_reformatted;

impl State {
    /// Takes back an operation that never ended. This never refuses, as it is the way out of one
    /// that cannot be completed.
    pub(super) fn plan_undo_of_part(
        &self,
        pending: &PendingOperation,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        let mut back = refit(disk, pending.side, &pending.plan.files.reversed())?;
        note_left_alone(&back.conflicts, &mut back.notes);
        let plan = Move {
            files: back.files,
            goal: Goal::Undo,
            commit: pending.plan.commit.clone(),
            result: None,
            kept: None,
        };
        back.notes.push(Event::MoveStarted { plan });
        Ok(back.notes)
    }

    /// Takes back the latest finished operation. `overlap` says whether to refuse or to skip files
    /// where the user has since edited the same lines.
    pub(super) fn plan_undo(
        &self,
        overlap: Overlap,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        let id = &self.run.id;
        let Some(operation) = self.operations.last() else {
            return Err(Problem::failure(
                format!("run {id} has no apply, discard or rollback to undo"),
                format!("`codeagent rollback {id}` takes back the run's own changes"),
            ));
        };
        let empty = disk.trees().empty()?;
        let mut plan = Move {
            files: FileMove::between(&empty, &empty),
            goal: Goal::Undo,
            commit: None,
            result: None,
            kept: None,
        };
        let mut events = Vec::new();
        if let Some(done) = &operation.plan {
            let wanted = self.reverse_of(done, disk)?;
            let back = refit(disk, side_of(operation.goal), &wanted)?;
            let mut earlier = Vec::new();
            for path in &back.conflicts {
                if let Some(version) = disk.trees().version(&wanted.to, path)? {
                    earlier.push((path, version));
                }
            }
            events.extend(settle_overlap(disk, overlap, &back.conflicts, &earlier)?);
            plan.files = back.files;
            plan.commit.clone_from(&done.commit);
            events.extend(back.notes);
        }
        // The run went on after the rollback, and the changes of those steps have to stay.
        if let Goal::Rollback { step } = operation.goal
            && let Some(earlier) = &operation.timeline
            && self.timeline.step > step
        {
            plan.kept = self.with_changes_since(step, earlier, disk.trees())?;
            let text =
                "The steps since the rollback leave the conversation. Their changes stay.".into();
            events.push(Event::Noted { text });
        }
        events.push(Event::MoveStarted { plan });
        Ok(events)
    }

    /// The reverse of a finished move, with what git's commit hooks changed on top of it.
    fn reverse_of(&self, done: &Move, disk: &dyn CheckoutAccess) -> Result<FileMove> {
        let mut wanted = done.files.reversed();
        if done.commit.is_none() {
            return Ok(wanted);
        }
        match &self.commit {
            Some(commit) => take_back_too(disk.trees(), &commit.reworked, &mut wanted)?,
            // A commit was planned but not made.
            None => wanted.from = as_reformatted(disk, &wanted)?,
        }
        Ok(wanted)
    }
}

/// Extends a move so that it takes back the `later` changes too.
fn take_back_too(trees: &dyn Trees, later: &[Change], files: &mut FileMove) -> Result<()> {
    let moved = trees.changes(&files.from, &files.to)?;
    let mut from = Vec::new();
    let mut to = Vec::new();
    for Change { path, old, new } in later {
        from.push((path.clone(), new.clone()));
        if moved.iter().all(|change| change.path != *path) {
            to.push((path.clone(), old.clone()));
        }
    }
    files.from = trees.update(&files.from, &from)?;
    files.to = trees.update(&files.to, &to)?;
    Ok(())
}

/// The tree that a move starts from, with the files that a commit hook reformatted before it
/// refused the commit.
fn as_reformatted(disk: &dyn CheckoutAccess, files: &FileMove) -> Result<TreeId> {
    let trees = disk.trees();
    let mut reformatted = Vec::new();
    for Change { path, old, .. } in trees.changes(&files.from, &files.to)? {
        if let (Some(old), Some(now)) = (old, disk.read(Side::Checkout, &path)?)
            && is_reformatted(&trees.content(&old)?, &trees.content(&now)?)
        {
            reformatted.push((path, Some(now)));
        }
    }
    trees.update(&files.from, &reformatted)
}
