//! Plans a rollback, which takes the run back to an earlier *step* (model turn), and a discard,
//! which drops all its changes. *In place*, in the user's own checkout, a discard is a rollback of
//! the files alone. Both replay the *checkpoints* (saved git trees) without the run's changes, so
//! the user's edits stay. *Unheld* files, such as ignored ones, are in no checkpoint, and come back
//! from copies. `../ownership/mod.rs` defines the other words.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::conflicts::settle_overlap;
use super::modes::{bits_to_restore, restore_folders};
use super::refit::fit_unheld;
use super::{CheckoutAccess, NAMED_PATHS_MAX};
use crate::domain::*;
use crate::machine::ownership::{modes_keeping, tree_keeping};
use crate::machine::{Checkpoint, State, Timeline};

/// How many paths the note about unheld files that cannot be put back names.
const UNRESTORED_PATHS_MAX: usize = 8;

impl State {
    pub(super) fn plan_discard(
        &self,
        overlap: Overlap,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        self.require_undisposed()?;
        // `held_from` is above 0 once `gc` has removed checkpoints.
        let had_checkpoints = || self.timeline.tree().is_some() || self.timeline.held_from > 0;
        if self.run.place.in_place() && had_checkpoints() {
            self.plan_rewind(0, Goal::Discard, overlap, disk)
        } else {
            Ok(vec![Event::Discarded])
        }
    }

    pub(super) fn plan_rollback(
        &self,
        step: u32,
        overlap: Overlap,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        self.require_undisposed()?;
        require_step(step, self.timeline.step)?;
        self.plan_rewind(step, Goal::Rollback { step }, overlap, disk)
    }

    /// Plans the move that takes the run's changes after `step` out of the files, and keeps all
    /// others.
    fn plan_rewind(
        &self,
        step: u32,
        goal: Goal,
        overlap: Overlap,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        let (target, later) = self.rewind_target(step, goal)?;
        let now = later.last().unwrap_or(target);
        let trees = disk.trees();
        let mut events = Vec::new();
        let first_undone_step = if goal == Goal::Discard { 0 } else { step + 1 };
        let (folders, unheld): (Vec<Change>, Vec<Change>) = self
            .displaced_from(first_undone_step, trees, &mut events)
            .into_iter()
            .partition(|change| change.new.as_ref().and_then(Version::folder_bits).is_some());
        let to = tree_without_the_run(disk, overlap, target, later, &mut events)?;
        let mut files = FileMove::between(&now.tree, &to);
        for change in &unheld {
            fit_unheld(disk, change, &mut files, &mut events)?;
        }
        // Files that only came into view stay, except for those that the run moved out of an
        // ignored place to which they now return: after `mv .env config.txt`, `config.txt` goes.
        let revealed = tree_keeping(trees, target, later, |cause| cause == Cause::Revealed)?.tree;
        let mut moved = moved_away(trees, &target.tree, &revealed, &files)?;
        let arrivals: HashSet<&PathBuf> =
            self.timeline.copies.iter().map(|(path, _)| path).collect();
        moved.retain(|(path, _)| arrivals.contains(path));
        files.to = trees.update(&files.to, &moved)?;
        let modes = modes_keeping(target, later, |cause| cause != Cause::Run);
        files.bits = bits_to_restore(disk, &files, &now.modes, &modes)?;
        restore_folders(disk, folders, &mut files);
        events.push(Event::MoveStarted {
            plan: Move {
                files,
                goal,
                commit: None,
                result: None,
                kept: Some(trees.update(&revealed, &moved)?),
            },
        });
        Ok(events)
    }

    /// The checkpoint to go back to, and those after it.
    fn rewind_target(&self, step: u32, goal: Goal) -> Result<(&Checkpoint, &[Checkpoint])> {
        let id = &self.run.id;
        if step < self.timeline.held_from {
            return Err(Problem::failure(
                format!(
                    "`gc` has removed the checkpoints of run {id} before step {}",
                    self.timeline.held_from
                ),
                "they are kept for 30 days; take the changes back with git",
            ));
        }
        let (kept, later) = match goal {
            // A hook can change files before the first step, so go back to the very first tree.
            Goal::Discard => self
                .timeline
                .checkpoints
                .split_at_checked(1)
                .unwrap_or_default(),
            _ => self.timeline.split_at(step),
        };
        let Some(target) = kept.last() else {
            return Err(Problem::failure(
                format!("run {id} has no checkpoints"),
                "it changed nothing",
            ));
        };
        Ok((target, later))
    }

    /// For undoing a rollback to `step`: the last tree of `earlier`, the timeline that the rollback
    /// replaced, with what the run has done since the rollback.
    pub(super) fn with_changes_since(
        &self,
        step: u32,
        earlier: &Timeline,
        trees: &dyn Trees,
    ) -> Result<Option<TreeId>> {
        let (kept, later) = self.timeline.split_at(step);
        let (Some(start), Some(tree)) = (kept.last(), earlier.tree()) else {
            return Ok(None);
        };
        let own = tree_keeping(trees, start, later, |cause| cause == Cause::Run)?;
        Ok(Some(trees.merge(&start.tree, tree, &own.tree)?.tree))
    }

    /// For each file outside the checkpoints that the run has changed from `step` on: the change
    /// from what the run left back to the user's latest version.
    fn displaced_from(&self, step: u32, trees: &dyn Trees, notes: &mut Vec<Event>) -> Vec<Change> {
        let mut changes: BTreeMap<&PathBuf, Change> = BTreeMap::new();
        for (_, file) in self.timeline.displaced.iter().filter(|(at, _)| *at >= step) {
            let change = changes.entry(&file.path).or_insert_with(|| Change {
                path: file.path.clone(),
                old: None,
                new: None,
            });
            // If the run found something other than what it had left, the user wrote that.
            let is_users = file.saved.is_some() && file.saved != change.old;
            if is_users
                && let Some(earlier) = std::mem::replace(&mut change.new, file.saved.clone())
                && earlier.folder_bits().is_none()
            {
                let text = format!(
                    "You changed {} during the run. What it held before that is in {}.",
                    file.path.display(),
                    trees.copy_path(&earlier).display()
                );
                notes.push(Event::Noted { text });
            }
            change.old.clone_from(&file.left);
        }
        let (known, unknown): (Vec<Change>, _) = changes
            .into_values()
            .partition(|change| change.new.is_some());
        if !unknown.is_empty() {
            let text = format!(
                "Only your own version of these is kept, so they stay as they are until a \
                 rollback goes back before the run changed them: {}.",
                first_paths(
                    unknown.iter().map(|change| &change.path),
                    UNRESTORED_PATHS_MAX
                )
            );
            notes.push(Event::Noted { text });
        }
        known
    }
}

/// The tree of `target`, with the later changes that were not the run's.
fn tree_without_the_run(
    disk: &dyn CheckoutAccess,
    overlap: Overlap,
    target: &Checkpoint,
    later: &[Checkpoint],
    notes: &mut Vec<Event>,
) -> Result<TreeId> {
    let trees = disk.trees();
    let kept = tree_keeping(trees, target, later, |cause| cause != Cause::Run)?;
    if kept.conflicts.is_empty() {
        return Ok(kept.tree);
    }
    // A check that mends the run's own lines must not bar the way back. So only the conflicts count
    // that remain without the edits made during checks.
    let sure = tree_keeping(trees, target, later, |cause| {
        !matches!(cause, Cause::Run | Cause::DuringCheck)
    })?;
    let (conflicts, mended): (Vec<PathBuf>, _) = kept
        .conflicts
        .into_iter()
        .partition(|path| sure.conflicts.contains(path));
    let now = &later.last().unwrap_or(target).tree;
    let mut files = Vec::new();
    let mut earlier = Vec::new();
    for path in &conflicts {
        files.push((path.clone(), trees.version(now, path)?));
        for version in overwritten_versions(trees, target, later, path)? {
            earlier.push((path, version));
        }
    }
    notes.extend(settle_overlap(disk, overlap, &conflicts, &earlier)?);
    for path in &mended {
        files.push((path.clone(), trees.version(&sure.tree, path)?));
    }
    if !mended.is_empty() {
        let text = format!(
            "The run's lines in these were edited while a check ran. Those edits go too, and \
             `undo` brings them back: {}.",
            first_paths(&mended, NAMED_PATHS_MAX)
        );
        notes.push(Event::Noted { text });
    }
    trees.update(&kept.tree, &files)
}

/// Each version of the file that someone else had written and the run then changed.
fn overwritten_versions(
    trees: &dyn Trees,
    target: &Checkpoint,
    later: &[Checkpoint],
    path: &Path,
) -> Result<Vec<Version>> {
    let mut overwritten = Vec::new();
    let mut last = trees.version(&target.tree, path)?;
    let mut maker = Cause::User;
    for point in later {
        let now = trees.version(&point.tree, path)?;
        if now == last {
            continue;
        }
        if point.cause == Cause::Run
            && maker != Cause::Run
            && let Some(version) = last
        {
            overwritten.push(version);
        }
        last = now;
        maker = point.cause;
    }
    Ok(overwritten)
}

/// Removals of the files that the run moved out of an ignored place, where `files` is about to put
/// the original back.
fn moved_away(
    trees: &dyn Trees,
    target: &TreeId,
    revealed: &TreeId,
    files: &FileMove,
) -> Result<Vec<(PathBuf, Option<Version>)>> {
    let returning = files.unheld.iter().filter(|change| change.old.is_none());
    let returning: HashSet<&BlobId> = returning
        .flat_map(|change| &change.new)
        .map(|version| &version.id)
        .collect();
    let mut removals = Vec::new();
    for Change { path, old, new } in trees.changes(target, revealed)? {
        let is_double = new.as_ref().is_some_and(|new| returning.contains(&new.id));
        if old.is_none() && is_double && trees.version(&files.to, &path)? == new {
            removals.push((path, None));
        }
    }
    Ok(removals)
}

/// Refuses a step that the run has not reached.
pub fn require_step(step: u32, last: u32) -> Result<()> {
    if step <= last {
        return Ok(());
    }
    Err(Problem::usage(
        format!("there is no step {step}"),
        format!("the steps are 0 (the start) to {last}"),
    ))
}
