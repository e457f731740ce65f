//! Frees disk space. It keeps whatever may hold work, and can start on a disk that is full.

use anyhow::Result;

use super::{Agent, Run};
use crate::domain::{Millis, Phase, RunId};
use crate::store::{Filter, Topic};
use crate::workspace::{self, Origin, Spares};

const DAY_MS: Millis = 86_400_000;
/// How long an apply, a discard, a rollback and the changes of a run in place can be undone.
const UNDO_KEPT_MS: Millis = 30 * DAY_MS;

/// What a clean-up did.
#[derive(Debug, Default, serde::Serialize)]
pub struct Freed {
    pub bytes: u64,
    /// Runs with work that was neither applied nor discarded.
    pub kept: Vec<String>,
}

/// What is left of a run after its clean-up.
enum Remains {
    /// Changes that a person may still want.
    Work,
    /// At most what an undo needs.
    NoWork,
}

impl Agent {
    /// Cleans up after every run that no process has open.
    pub(crate) fn gc(&self) -> Result<Freed> {
        let store = self.store()?;
        let mut freed = Freed::default();
        for row in store.list(&Filter::default())? {
            let id = &row.id;
            let folders = [
                self.dirs.trees(id),
                self.dirs.checkpoints(id),
                self.dirs.logs(id),
                self.dirs.own_folders(id),
            ];
            if !folders.iter().any(|folder| folder.exists()) {
                continue;
            }
            // One that is live, or that cannot be looked into, is left alone.
            let Ok(mut run) = self.open(id.as_str()) else {
                freed.kept.push(id.to_string());
                continue;
            };
            let before = run.size_on_disk();
            if !matches!(run.collect(), Ok(Remains::NoWork)) {
                freed.kept.push(id.to_string());
            }
            freed.bytes += before.saturating_sub(run.size_on_disk());
        }
        // These need room, and on a disk that is still full they wait for the next time.
        _ = store.forget_facts(Topic::CheckRun, self.now() - DAY_MS);
        _ = store.compact();
        Ok(freed)
    }
}

impl Run {
    /// The ids of the run and its sub-agents.
    fn family(&self) -> impl Iterator<Item = &RunId> {
        self.state.children().chain([self.id()])
    }

    fn size_on_disk(&self) -> u64 {
        let dirs = &self.agent.dirs;
        let folders = self.family().flat_map(|id| [dirs.trees(id), dirs.run(id)]);
        folders.map(|folder| workspace::size_of_tree(&folder)).sum()
    }

    /// Removes what the run no longer needs.
    fn collect(&mut self) -> Result<Remains> {
        let state = &self.state;
        let place = state.run.place.clone();
        let has_changes = state.timeline.base() != state.timeline.tree();
        // Its keeper may still be at work, and its files may be half moved.
        if state.phase.is_working() || state.unfinished().is_some() {
            return Ok(Remains::Work);
        }
        // A run that waits for a person or a quota will go on with its downloads and temporary files.
        if !matches!(
            state.phase,
            Phase::WaitingApproval | Phase::WaitingQuota | Phase::Interrupted
        ) {
            for id in self.family() {
                workspace::remove_tree(&self.agent.dirs.own_folders(id))?;
            }
        }
        let is_old = self.agent.now() - state.updated_at > UNDO_KEPT_MS;
        if state.disposal.is_some() || place.in_place() && is_old {
            self.remove_output()?;
            if is_old {
                self.remove_checkpoints()?;
            }
            return Ok(Remains::NoWork);
        }
        if place.in_place() || !place.workdir.exists() {
            return Ok(if has_changes && !place.in_place() {
                Remains::Work
            } else {
                Remains::NoWork
            });
        }
        workspace::remove_build_output(&place.workdir)?;
        self.come_to_rest()?;
        let state = &self.state;
        let has_ended = matches!(
            state.phase,
            Phase::Unverified | Phase::Answered | Phase::Cancelled
        );
        if !has_ended || state.timeline.checkpoints.len() > 1 {
            return Ok(Remains::Work);
        }
        let workspace = self.parts.files.workspace(&self.parts.shared, state)?;
        if !workspace.leftovers(&state.ledger)?.is_empty() {
            return Ok(Remains::Work);
        }
        self.put_away()?;
        Ok(Remains::NoWork)
    }

    /// Removes all but the journal and the checkpoints.
    fn remove_output(&mut self) -> Result<()> {
        let dirs = &self.agent.dirs;
        for child in self.state.children() {
            workspace::remove_tree(&dirs.run(child))?;
            workspace::remove_tree(&dirs.trees(child))?;
        }
        workspace::remove_tree(&dirs.logs(self.id()))?;
        Spares::remove(&dirs.checkpoints(self.id()))?;
        self.forget_secrets();
        // Its apply or discard was killed at the very end.
        if dirs.trees(self.id()).exists() {
            self.put_away()?;
        }
        Ok(())
    }

    fn remove_checkpoints(&self) -> Result<()> {
        workspace::remove_tree(&self.agent.dirs.checkpoints(self.id()))?;
        match Origin::open(&self.state.run.place.origin) {
            Ok(origin) => origin.unpin(self.id()),
            Err(_) => Ok(()),
        }
    }
}
