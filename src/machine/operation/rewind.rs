//! Plans a rollback, and a discard, which in place is a rollback of the files alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Checkout;
use super::plan::{conflict, fit_unheld};
use crate::domain::*;
use crate::machine::State;
use crate::machine::ownership::{modes_keeping, tree_keeping};

pub(super) fn usual_bits(modes: &Modes, version: &Version) -> Option<Bits> {
    let usual = modes.usual()?;
    match version.mode {
        FILE => Some(Bits::File(usual)),
        EXECUTABLE => Some(Bits::File(Modes::with_execute(usual))),
        _ => None,
    }
}

impl State {
    pub(super) fn plan_discard(&self, disk: &dyn Checkout) -> Result<Vec<Event>> {
        self.require_undisposed()?;
        if self.run.place.in_place()
            && (self.timeline.tree().is_some() || self.timeline.held_from > 0)
        {
            self.plan_rewind(0, Goal::Discard, disk)
        } else {
            Ok(vec![Event::Discarded])
        }
    }

    pub(super) fn plan_rollback(&self, step: u32, disk: &dyn Checkout) -> Result<Vec<Event>> {
        self.require_undisposed()?;
        require_step(step, self.timeline.step)?;
        self.plan_rewind(step, Goal::Rollback { step }, disk)
    }

    fn plan_rewind(&self, step: u32, goal: Goal, disk: &dyn Checkout) -> Result<Vec<Event>> {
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
        let (kept, later) = self.timeline.split_at(step);
        let Some(target) = kept.last() else {
            return Err(Problem::failure(
                format!("run {id} has no checkpoints"),
                "it changed nothing",
            ));
        };
        let now = later.last().unwrap_or(target);
        let is_kept = |cause| cause != Cause::Run;
        let to = tree_keeping(disk.trees(), target, later, is_kept)?;
        if !to.conflicts.is_empty() {
            let hint = "these were edited since, in the same places; undo those edits first, or \
                        fork the run at that step";
            return Err(conflict(&to.conflicts, hint));
        }
        let mut files = FileMove::between(&now.tree, &to.tree);
        files.bits = bits_to_restore(
            disk,
            &files,
            &now.modes,
            &modes_keeping(target, later, is_kept),
        )?;
        let mut events = Vec::new();
        for change in self.displaced_after(step, disk.trees(), &mut events) {
            fit_unheld(disk, &change, &mut files, &mut events)?;
        }
        events.push(Event::MoveStarted {
            plan: Move {
                files,
                goal,
                commit: None,
                result: None,
            },
        });
        Ok(events)
    }

    /// For each file outside the checkpoints: from what the run left, to the user's latest version.
    fn displaced_after(&self, step: u32, trees: &dyn Trees, notes: &mut Vec<Event>) -> Vec<Change> {
        let mut changes: BTreeMap<&PathBuf, Change> = BTreeMap::new();
        for (_, file) in self.timeline.displaced.iter().filter(|(at, _)| *at > step) {
            let change = changes.entry(&file.path).or_insert_with(|| Change {
                path: file.path.clone(),
                old: None,
                new: None,
            });
            let is_users = file.saved.is_some() && file.saved != change.old;
            if is_users
                && let Some(earlier) = std::mem::replace(&mut change.new, file.saved.clone())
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
        changes
            .into_values()
            .filter(|change| change.new.is_some())
            .collect()
    }
}

pub fn require_step(step: u32, last: u32) -> Result<()> {
    if step <= last {
        return Ok(());
    }
    Err(Problem::usage(
        format!("there is no step {step}"),
        format!("the steps are 0 (the start) to {last}"),
    ))
}

fn bits_to_restore(
    disk: &dyn Checkout,
    files: &FileMove,
    now: &Modes,
    wanted: &Modes,
) -> Result<Vec<BitsMove>> {
    let trees = disk.trees();
    let usual_folder = wanted
        .usual()
        .map(|usual| Bits::Folder(Modes::with_execute(usual)));
    let changes = trees.changes(&files.from, &files.to)?;
    let differing = now.changes_to(wanted);
    let mut paths: Vec<&Path> = differing.keys().map(AsRef::as_ref).collect();
    paths.extend(changes.iter().flat_map(|change| change.path.ancestors()));
    paths.sort();
    paths.dedup();
    let mut moves = Vec::new();
    for path in paths {
        if path.to_str().is_none_or(str::is_empty) {
            continue;
        }
        let from = disk.bits(Side::Workspace, path);
        let to = match (wanted.0.get(path), trees.version(&files.to, path)?) {
            (Some(bits), _) => Some(*bits),
            (None, Some(version)) => usual_bits(wanted, &version),
            (None, None) => usual_folder,
        };
        // A folder can go and come back on the way, so its bits are always stated.
        if from != to || matches!(from, Some(Bits::Folder(_))) {
            moves.push(BitsMove {
                path: path.to_owned(),
                from,
                to,
            });
        }
    }
    Ok(moves)
}
