//! Frees disk space. What is unsure is kept.

use anyhow::Result;

use super::host::{CHECKPOINTS, LOGS};
use super::{Agent, Run};
use crate::domain::{Millis, Phase};
use crate::store::{Filter, Topic};
use crate::workspace::{self, Origin};

const DAY_MS: Millis = 86_400_000;
/// The work of a run in place is in the checkout; only the means to undo it go.
const UNDO_KEPT_MS: Millis = 30 * DAY_MS;

#[derive(Debug, Default, serde::Serialize)]
pub struct Freed {
    pub bytes: u64,
    /// Runs with work that was neither applied nor discarded.
    pub kept: Vec<String>,
}

impl Agent {
    pub fn gc(&self) -> Result<Freed> {
        let (store, mut freed) = (self.store()?, Freed::default());
        for row in store.list(&Filter::default())? {
            let folders = [
                self.dirs.trees(&row.id),
                self.dirs.run(&row.id).join(CHECKPOINTS),
                self.dirs.run(&row.id).join(LOGS),
            ];
            let size = || {
                folders
                    .iter()
                    .map(|folder| workspace::size_of_tree(folder))
                    .sum::<u64>()
            };
            if !folders.iter().any(|folder| folder.exists()) {
                continue;
            }
            let before = size();
            // One that is live, or that cannot be looked into, is left alone.
            if self.is_live(&row.id)
                || !self
                    .open(row.id.as_str())
                    .and_then(|mut run| run.collect())
                    .unwrap_or(false)
            {
                freed.kept.push(row.id.to_string());
            }
            freed.bytes += before.saturating_sub(size());
        }
        store.forget_facts(Topic::CheckRun, self.now() - DAY_MS)?;
        store.compact()?;
        Ok(freed)
    }
}

impl Run {
    /// Returns whether nothing of value is left in it.
    #[expect(clippy::disallowed_methods)]
    fn collect(&mut self) -> Result<bool> {
        let (run, folder) = (self.state.run.clone(), self.agent.dirs.run(self.id()));
        let expired = run.place.in_place()
            && !self.state.phase.is_working()
            && self.agent.now() - self.state.updated_at > UNDO_KEPT_MS;
        if self.state.disposal.is_some() || expired {
            self.remove_worktree()?;
            Origin::open(&run.place.origin).map_or(Ok(()), |origin| origin.unpin(&run.id))?;
            [CHECKPOINTS, LOGS]
                .iter()
                .try_for_each(|name| workspace::remove_tree(&folder.join(name)))?;
            return Ok(true);
        }
        if run.place.in_place() || !run.place.workdir.exists() {
            return Ok(
                self.state.timeline.base() == self.state.timeline.tree() || run.place.in_place()
            );
        }
        // Its keeper may still be at work in there.
        if self.state.phase.is_working() {
            return Ok(false);
        }
        self.catch_up()?;
        let unchanged =
            self.state.timeline.checkpoints.len() <= 1 && self.host.holds_nothing_else(&self.state);
        if unchanged
            && matches!(
                self.state.phase,
                Phase::Unverified | Phase::Answered | Phase::Cancelled
            )
        {
            return self.remove_worktree().map(|()| true);
        }
        workspace::remove_build_output(&run.place.workdir).map(|_| false)
    }
}
