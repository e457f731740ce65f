//! When the files have to be looked at, and what a look does to the state.
//!
//! A look compares the files with the last checkpoint, and records a new one. `ownership` says
//! whose the changes are.

use super::gate::Gate;
use super::illegal::require;
use super::ownership::Actor;
use super::{Effect, Illegal, Look, State, Timeliness};
use crate::domain::*;

impl State {
    /// A read-only run in place has nothing to undo. A child in a worktree leaves it to its parent.
    pub(crate) fn keeps_checkpoints(&self) -> bool {
        let in_place = self.run.place.in_place();
        if self.is_child() {
            return in_place && !self.read_only();
        }
        !in_place || !self.read_only() || self.is_conversation() || self.timeline.tree().is_some()
    }

    /// The look that is due: the first of all, or one after effects that may have changed files.
    pub(crate) fn checkpoint_due(&self) -> Option<Look> {
        if !self.keeps_checkpoints() {
            return None;
        }
        if self.timeline.tree().is_none() {
            return Some(Look::Plain);
        }
        let watch = self.ledger.watch.as_ref()?;
        Some(Look::AfterChange(watch.scope.clone()))
    }

    /// The look to take before the run rests. There is none while a call that was cut short may
    /// still be at work.
    pub(crate) fn checkpoint_before_rest(&self) -> Option<Look> {
        self.timeline.tree()?;
        match self.in_flight() {
            None | Some((_, Intent::Checks)) => self.checkpoint_due(),
            Some(_) => None,
        }
    }

    /// Names the look that is due, so that whoever takes it can leave it for a later process.
    pub(crate) fn watch_name(&self) -> Option<String> {
        let watch = self.ledger.watch.as_ref()?;
        Some(format!("{} {}", self.run.id, watch.seq))
    }

    /// Whether a look that is taken now follows straight on the changes that it is about.
    pub(crate) fn timeliness(&self) -> Timeliness {
        if self.ledger.is_late() {
            Timeliness::Late
        } else {
            Timeliness::Prompt
        }
    }

    /// Whether something may have changed files that no checkpoint holds yet.
    pub(crate) fn has_unsettled_changes(&self) -> bool {
        self.ledger.watch.is_some() || self.in_flight().is_some()
    }

    /// Every tree that a rollback, or the undoing of one, may need.
    pub(crate) fn trees(&self) -> impl Iterator<Item = &TreeId> {
        let mut timelines = Vec::new();
        for operation in &self.operations {
            if let Some(earlier) = operation.timeline.as_deref() {
                timelines.push(earlier);
            }
        }
        timelines.push(&self.timeline);
        let checkpoints = timelines
            .into_iter()
            .flat_map(|timeline| &timeline.checkpoints);
        checkpoints.map(|point| &point.tree)
    }

    /// The look that has to come before a change. `None` if the change may start.
    pub(super) fn before_change(&self, scope: Scope) -> Option<Effect> {
        if let Some(watch) = &self.ledger.watch
            && watch.can_go_on()
        {
            return None;
        }
        if let Some(look) = self.checkpoint_due() {
            return Some(Effect::Checkpoint(look));
        }
        // In place, the user may have edited a file that is about to change.
        if self.run.place.in_place() && self.keeps_checkpoints() && !self.just_looked {
            return Some(Effect::Checkpoint(Look::BeforeChange(scope)));
        }
        None
    }

    /// From now until the next checkpoint, changes within `scope` are this actor's.
    pub(super) fn watch(&mut self, actor: Actor, scope: Scope) {
        if self.keeps_checkpoints() {
            self.ledger
                .begin(actor, scope, self.timeline.step, self.seq, self.updated_at);
        }
    }

    pub(super) fn take_checkpoint(
        &mut self,
        tree: &TreeId,
        layers: &[Layer],
        displaced: &[Displaced],
    ) -> Result<(), Illegal> {
        let leads_to_tree = layers.last().is_none_or(|last| last.tree == *tree);
        require(leads_to_tree, "the layers lead to the tree")?;
        let watch = self.ledger.close();
        let step = match &watch {
            Some(watch) => watch.step,
            None => self.timeline.step,
        };
        let has_changed = self.timeline.tree() != Some(tree);
        for layer in layers {
            self.timeline.save(layer, step);
        }
        // Without layers, this is format 1, or a sub-agent's look that found nothing of its own.
        let was_watched = watch.is_some_and(|watch| watch.actor == Actor::Run);
        let works_in_worktree = !self.run.place.in_place() && self.phase.is_working();
        let cause = if was_watched || works_in_worktree {
            Cause::Run
        } else {
            Cause::User
        };
        self.timeline.save_tree(tree, cause, step);
        for file in displaced {
            self.ledger.displaced.insert(file.path.clone());
            self.timeline.displaced.push((step, file.clone()));
        }
        if has_changed {
            self.forget_the_old_tree();
        }
        Ok(())
    }

    /// Drops what held only for the files as they were.
    fn forget_the_old_tree(&mut self) {
        self.streaks.files_changed();
        if matches!(self.timeline.gate, Gate::Judged(_)) {
            self.timeline.gate = Gate::Idle;
        }
        // What a run in place has finished stays so while the user works on.
        if self.phase == Phase::Finished && !self.run.place.in_place() {
            self.ending = Some(Ending::Interrupted);
        }
    }
}
