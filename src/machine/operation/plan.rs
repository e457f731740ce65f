//! The entry point for planning an *operation*: an apply, discard, rollback or undo of a run's
//! changes. It turns the `Wish`, what the person asked for, into events for the engine to carry
//! out, or into a refusal. An operation that was cut short is *pending*, and has to be completed or
//! undone before any other.

use anyhow::Result;

use super::conflicts::note_left_alone;
use super::refit::refit;
use super::{CheckoutAccess, NAMED_PATHS_MAX, PendingOperation};
use crate::domain::*;
use crate::machine::State;

impl State {
    /// The events that start the operation, or take it up again. An error is a refusal.
    pub(crate) fn plan(
        &self,
        wish: Wish,
        overlap: Overlap,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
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
    pub(crate) fn completing_command(&self) -> Option<String> {
        let id = &self.run.id;
        Some(match self.unfinished()?.goal {
            Goal::Rollback { step } => format!("codeagent rollback {id} --to {step}"),
            goal => format!("codeagent {goal} {id}"),
        })
    }

    /// The refusal for whatever has to wait until the unfinished operation is completed or undone.
    pub(crate) fn unfinished_problem(&self) -> anyhow::Error {
        let id = &self.run.id;
        let goal = match self.unfinished() {
            Some(plan) => plan.goal,
            None => Goal::Undo,
        };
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

    /// Refuses if the run's changes have been applied or discarded.
    pub(crate) fn require_undisposed(&self) -> Result<()> {
        let id = &self.run.id;
        match self.disposal {
            Some(how) => Err(Problem::failure(
                format!("run {id} was {how} already"),
                format!(
                    "`codeagent diff {id}` still shows its changes, and `codeagent undo {id}` \
                     reopens it"
                ),
            )),
            None => Ok(()),
        }
    }

    /// Takes up an operation that was cut short.
    fn plan_the_rest(
        &self,
        pending: &PendingOperation,
        disk: &dyn CheckoutAccess,
    ) -> Result<Vec<Event>> {
        let mut rest = refit(disk, pending.side, &pending.plan.files)?;
        if Wish::Undo.is_served_by(pending.plan.goal) {
            // An undo is the way out, so conflicts do not stop it from being completed.
            note_left_alone(&rest.conflicts, &mut rest.notes);
        } else if !rest.conflicts.is_empty() {
            let names = first_paths(&rest.conflicts, NAMED_PATHS_MAX);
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
}
