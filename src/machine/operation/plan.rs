//! Turns a person's wish into a plan, or into the reason why nothing may be done.

use std::path::PathBuf;

use anyhow::Result;

use super::Checkout;
use super::log::{Pending, side_of};
use crate::domain::*;
use crate::machine::State;
use crate::machine::ownership::is_reformatted;

pub(super) fn conflict(paths: &[PathBuf], hint: impl Into<String>) -> anyhow::Error {
    let names = first_paths(paths, 20);
    Problem::failure(
        format!("conflicting changes in {names}; nothing was changed"),
        hint,
    )
}

/// Refuses, or else notes the files that stay as they are and lays out their `earlier` versions.
pub(super) fn settle_overlap(
    disk: &dyn Checkout,
    overlap: Overlap,
    paths: &[PathBuf],
    earlier: &[(&PathBuf, Version)],
) -> Result<Vec<Event>> {
    if overlap == Overlap::Refuse && !paths.is_empty() {
        let hint = "these were edited since, in the same places; undo those edits first, or add \
                    --partial to take back the other files and get copies of these as they were";
        return Err(conflict(paths, hint));
    }
    let mut notes = Vec::from_iter(left_alone(paths));
    for (path, version) in earlier {
        let text = format!(
            "What {} held before is in {}.",
            path.display(),
            disk.lay_out(version)?.display()
        );
        notes.push(Event::Noted { text });
    }
    Ok(notes)
}

/// The two sides of these changes as trees that hold nothing else, and borrow nothing.
pub(super) fn isolate(trees: &dyn Trees, changes: &[Change]) -> Result<FileMove> {
    let own = |version: &Option<Version>| match version {
        Some(version) => trees
            .store(&trees.content(version)?, version.mode)
            .map(Some),
        None => Ok(None),
    };
    let mut old = Vec::new();
    let mut new = Vec::new();
    for change in changes {
        old.push((change.path.clone(), own(&change.old)?));
        new.push((change.path.clone(), own(&change.new)?));
    }
    let empty = trees.empty()?;
    Ok(FileMove::between(
        &trees.update(&empty, &old)?,
        &trees.update(&empty, &new)?,
    ))
}

/// A move, made to fit the files as they are now.
struct Refitted {
    files: FileMove,
    /// Edited since in the same places, and so left as they are.
    conflicts: Vec<PathBuf>,
    notes: Vec<Event>,
}

/// Any part of the move may have been made already, and any file may have been edited since.
fn refit(disk: &dyn Checkout, side: Side, wanted: &FileMove) -> Result<Refitted> {
    let trees = disk.trees();
    let changes = trees.changes(&wanted.from, &wanted.to)?;
    let mut found = Vec::new();
    for change in &changes {
        found.push((change.path.clone(), disk.read(side, &change.path)?));
    }
    let isolated = isolate(trees, &changes)?;
    let now = trees.update(&trees.empty()?, &found)?;
    let merged = trees.merge(&isolated.from, &now, &isolated.to)?;
    let mut files = FileMove::between(&now, &merged.tree);
    for bits in &wanted.bits {
        let actual = disk.bits(side, &bits.path);
        let was_changed = match (actual, bits.from) {
            (Some(actual), Some(expected)) => actual.permissions() != expected.permissions(),
            _ => false,
        };
        if !was_changed && !merged.conflicts.contains(&bits.path) {
            files.bits.push(BitsMove {
                from: actual,
                ..bits.clone()
            });
        }
    }
    let mut notes = Vec::new();
    for change in &wanted.unheld {
        fit_unheld(disk, change, &mut files, &mut notes)?;
    }
    Ok(Refitted {
        files,
        conflicts: merged.conflicts,
        notes,
    })
}

/// Such a file cannot be merged, so one that has changed since stays as it is.
pub(super) fn fit_unheld(
    disk: &dyn Checkout,
    wanted: &Change,
    files: &mut FileMove,
    notes: &mut Vec<Event>,
) -> Result<()> {
    let now = disk.set_aside(&wanted.path)?;
    if now == wanted.new {
        return Ok(());
    }
    if now == wanted.old {
        files.unheld.push(wanted.clone());
    } else if let Some(version) = &wanted.new {
        let text = format!(
            "{} has changed since, so it stays as it is. Its earlier content is in {}.",
            wanted.path.display(),
            disk.trees().copy_path(version).display()
        );
        notes.push(Event::Noted { text });
    }
    Ok(())
}

impl State {
    /// The events that start the operation, or take it up again. An error is a refusal.
    pub fn plan(&self, wish: Wish, overlap: Overlap, disk: &dyn Checkout) -> Result<Vec<Event>> {
        match (&self.pending, wish) {
            (Some(pending), _) if wish.is_served_by(pending.plan.goal) => {
                self.plan_the_rest(pending, disk)
            }
            (Some(pending), Wish::Undo) => self.plan_undo_of_part(pending, disk),
            (Some(_), _) => Err(self.unfinished_problem()),
            (None, Wish::Undo) => self.plan_undo(overlap, disk),
            (None, Wish::Apply(options)) => self.plan_apply(options, disk),
            (None, Wish::Discard) => self.plan_discard(overlap, disk),
            (None, Wish::Rollback { step }) => self.plan_rollback(step, overlap, disk),
        }
    }

    /// The command that completes the unfinished operation.
    pub fn completing_command(&self) -> Option<String> {
        let id = &self.run.id;
        Some(match self.unfinished()?.goal {
            Goal::Rollback { step } => format!("codeagent rollback {id} --to {step}"),
            goal => format!("codeagent {goal} {id}"),
        })
    }

    pub fn unfinished_problem(&self) -> anyhow::Error {
        let id = &self.run.id;
        let goal = self.unfinished().map_or(Goal::Undo, |plan| plan.goal);
        let mut hint = format!(
            "`{}` completes it",
            self.completing_command().unwrap_or_default()
        );
        if !Wish::Undo.is_served_by(goal) {
            hint.push_str(&format!(", and `codeagent undo {id}` takes it back"));
        }
        let message =
            format!("the {goal} of run {id} was cut short, and may have moved only some files");
        Problem::failure(message, hint)
    }

    pub fn require_undisposed(&self) -> Result<()> {
        let id = &self.run.id;
        match self.disposal {
            Some(how) => Err(Problem::failure(
                format!("run {id} was {how} already"),
                format!(
                    "`codeagent diff {id}` still shows its changes, and `codeagent undo {id}` reopens it"
                ),
            )),
            None => Ok(()),
        }
    }

    fn plan_the_rest(&self, pending: &Pending, disk: &dyn Checkout) -> Result<Vec<Event>> {
        let mut rest = refit(disk, pending.side, &pending.plan.files)?;
        if Wish::Undo.is_served_by(pending.plan.goal) {
            rest.notes.extend(left_alone(&rest.conflicts));
        } else if !rest.conflicts.is_empty() {
            let names = first_paths(&rest.conflicts, 20);
            return Err(Problem::failure(
                format!(
                    "{}; it cannot be completed, as there are conflicting changes in {names}",
                    self.unfinished_problem()
                ),
                format!(
                    "undo your edits to them, or take the rest back with `codeagent undo {}`",
                    self.run.id
                ),
            ));
        }
        rest.notes.push(Event::MoveResumed { files: rest.files });
        Ok(rest.notes)
    }

    /// This never refuses, as it is the way out of an operation that cannot be completed.
    fn plan_undo_of_part(&self, pending: &Pending, disk: &dyn Checkout) -> Result<Vec<Event>> {
        let mut back = refit(disk, pending.side, &pending.plan.files.reversed())?;
        back.notes.extend(left_alone(&back.conflicts));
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

    fn plan_undo(&self, overlap: Overlap, disk: &dyn Checkout) -> Result<Vec<Event>> {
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
            let mut wanted = done.files.reversed();
            match (&done.commit, &self.commit) {
                (None, _) => {}
                (Some(_), None) => wanted.from = as_reformatted(disk, &wanted)?,
                (Some(_), Some(commit)) => {
                    take_back_too(disk.trees(), &commit.reworked, &mut wanted)?;
                }
            }
            let back = refit(disk, side_of(operation.goal), &wanted)?;
            let mut earlier = Vec::new();
            for path in &back.conflicts {
                earlier.extend(
                    disk.trees()
                        .version(&wanted.to, path)?
                        .map(|version| (path, version)),
                );
            }
            events.extend(settle_overlap(disk, overlap, &back.conflicts, &earlier)?);
            plan.files = back.files;
            plan.commit.clone_from(&done.commit);
            events.extend(back.notes);
        }
        if let (Goal::Rollback { step }, Some(earlier)) = (operation.goal, &operation.timeline)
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
}

/// Has a move start from the files as these later changes left them.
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

/// The tree that a move starts from, with what a commit hook has laid out anew before it refused.
fn as_reformatted(disk: &dyn Checkout, files: &FileMove) -> Result<TreeId> {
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

fn left_alone(conflicts: &[PathBuf]) -> Option<Event> {
    let text = format!(
        "These were edited in the same places meanwhile, so they stay as they are: {}.",
        first_paths(conflicts, 20)
    );
    (!conflicts.is_empty()).then_some(Event::Noted { text })
}
