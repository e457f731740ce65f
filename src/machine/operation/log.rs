//! Updates a run's state as an *operation* (an apply, discard, rollback or undo) starts, resumes
//! and ends. An operation is *pending* while its `Move` of files is under way, and then joins the
//! log that `undo` takes from. The *timeline* is the run's conversation and its *checkpoints*
//! (saved git trees); a rollback replaces it, and keeps the old one for `undo`. No file is touched
//! here.

use super::record::{FinishedOperation, PendingOperation, side_of};
use crate::domain::*;
use crate::machine::illegal::require;
use crate::machine::ownership::modes_keeping;
use crate::machine::{Illegal, State, Timeline};

impl State {
    /// The plan of the operation that has begun and not ended.
    pub(crate) fn unfinished(&self) -> Option<&Move> {
        self.pending.as_ref().map(|pending| &pending.plan)
    }

    /// The files that the unfinished operation moves, and where.
    pub(crate) fn files_to_move(&self) -> Option<(&FileMove, Side)> {
        self.pending
            .as_ref()
            .map(|pending| (&pending.files, pending.side))
    }

    /// What `undo` would take back.
    pub(crate) fn undoable(&self) -> Option<Goal> {
        match &self.pending {
            Some(PendingOperation {
                replaces: Some(replaced),
                ..
            }) => Some(replaced.plan.goal),
            Some(pending) if !Wish::Undo.is_served_by(pending.plan.goal) => Some(pending.plan.goal),
            _ => self.operations.last().map(|operation| operation.goal),
        }
    }

    pub(in crate::machine) fn start_move(&mut self, plan: &Move) -> Result<(), Illegal> {
        let is_undo = Wish::Undo.is_served_by(plan.goal);
        require(is_undo || self.pending.is_none(), "one operation at a time")?;
        // An undo moves files in the same folder as the operation that it takes back.
        let side_goal = if is_undo {
            self.undoable()
        } else {
            Some(plan.goal)
        };
        let side_goal = side_goal.ok_or(Illegal("nothing to undo".into()))?;
        if plan.goal == Goal::Apply {
            self.commit = None;
        }
        self.pending = Some(PendingOperation {
            plan: plan.clone(),
            files: plan.files.clone(),
            side: side_of(side_goal),
            replaces: self.pending.take().map(Box::new),
        });
        Ok(())
    }

    pub(in crate::machine) fn resume_move(&mut self, files: &FileMove) -> Result<(), Illegal> {
        let pending = self
            .pending
            .as_mut()
            .ok_or(Illegal("no move was started".into()))?;
        pending.files = files.clone();
        Ok(())
    }

    pub(in crate::machine) fn abandon_move(&mut self) {
        let replaced = self.pending.take().and_then(|pending| pending.replaces);
        self.pending = replaced.map(|replaced| *replaced);
    }

    pub(in crate::machine) fn finish_move(&mut self) -> Result<(), Illegal> {
        let pending = self
            .pending
            .take()
            .ok_or(Illegal("no move was started".into()))?;
        let plan = pending.plan;
        let mut operation = FinishedOperation {
            goal: plan.goal,
            plan: Some(plan.clone()),
            timeline: None,
            ending: self.ending.clone(),
        };
        match plan.goal {
            Goal::Apply => self.disposal = Some(Disposal::Applied),
            Goal::Discard => self.dispose_by_discard(),
            Goal::Rollback { step } => {
                require(step <= self.timeline.step, "a rollback goes back")?;
                // Every tool call needs a result, also in a timeline that may be brought back.
                self.drop_calls("Not run: the run was rolled back.");
                if operation.ending == Some(Ending::WaitingApproval) {
                    operation.ending = None;
                }
                let rewound = self.rewound(step, &plan);
                operation.timeline = Some(Box::new(self.timeline.clone()));
                self.rollbacks += 1;
                self.switch_timeline(rewound, None);
            }
            // The operation that was taken back never ended, so it is not in the log.
            Goal::Undo if pending.replaces.is_some() => return Ok(()),
            Goal::Undo | Goal::UndoRollback => return self.take_back_latest(&plan),
        }
        self.operations.push(operation);
        Ok(())
    }

    /// A discard that moves no file.
    pub(in crate::machine) fn take_discard(&mut self) {
        let in_place = self.run.place.in_place();
        match self.operations.last_mut() {
            // Journals of the first format record a discard in the user's own checkout as a
            // rollback to step 0 and then a discard. The two are one operation.
            Some(latest) if in_place && latest.goal == (Goal::Rollback { step: 0 }) => {
                latest.goal = Goal::Discard;
            }
            _ => self.operations.push(FinishedOperation {
                goal: Goal::Discard,
                plan: None,
                timeline: None,
                ending: self.ending.clone(),
            }),
        }
        self.dispose_by_discard();
    }

    fn dispose_by_discard(&mut self) {
        self.disposal = Some(Disposal::Discarded);
        if matches!(
            self.ending,
            None | Some(Ending::WaitingApproval | Ending::WaitingQuota { .. })
        ) {
            self.ending = Some(Ending::Cancelled);
        }
    }

    /// Puts the state back as it was before the latest operation. The files have been moved.
    fn take_back_latest(&mut self, undo: &Move) -> Result<(), Illegal> {
        let operation = self
            .operations
            .pop()
            .ok_or(Illegal("nothing to undo".into()))?;
        let mut ending = operation.ending;
        self.disposal = None;
        let Some(mut timeline) = operation.timeline else {
            // The worktree is made anew, so it has to be set up again.
            self.setup = Default::default();
            self.ending = ending.or(Some(Ending::Interrupted));
            return Ok(());
        };
        // Only journals of the first format have this goal. There `files.to` is the whole tree, and
        // whatever differs from the restored timeline counts as the user's.
        if undo.goal == Goal::UndoRollback && timeline.tree() != Some(&undo.files.to) {
            timeline.save_tree(&undo.files.to, Cause::User, timeline.step);
            ending = None;
        }
        if let Goal::Rollback { step } = operation.goal {
            // What the run did to ignored files since the rollback stays on record.
            for (_, file) in self.timeline.displaced.iter().filter(|(at, _)| *at > step) {
                timeline.displaced.push((timeline.step, file.clone()));
            }
            timeline.copies.clone_from(&self.timeline.copies);
        }
        // The run's changes since the rollback stay, so the checks have to judge the result anew.
        if let Some(tree) = &undo.kept {
            timeline.save_tree(tree, Cause::Run, timeline.step);
            timeline.gate = Default::default();
            ending = None;
        }
        self.calls.clear();
        self.switch_timeline(*timeline, ending);
        Ok(())
    }

    /// The timeline after a rollback to `step`: that step's tree, with the user's later edits kept.
    fn rewound(&self, step: u32, plan: &Move) -> Timeline {
        let mut rewound = self.timeline.until(step);
        let (kept, later) = self.timeline.split_at(step);
        if let Some(target) = kept.last() {
            let modes = modes_keeping(target, later, |cause| cause != Cause::Run);
            // Files that only came into view, as by no longer being ignored, are no one's edit.
            if let Some(tree) = &plan.kept {
                rewound.save_tree(tree, Cause::Revealed, step);
            }
            let edits = Layer {
                tree: plan.files.to.clone(),
                cause: Cause::User,
                modes: target.modes.changes_to(&modes),
            };
            rewound.save(&edits, step);
        }
        rewound
    }

    /// Replaces the timeline, and forgets what belonged to the old one.
    fn switch_timeline(&mut self, timeline: Timeline, ending: Option<Ending>) {
        self.timeline = timeline;
        if self.phase != Phase::Cancelled {
            self.ending = ending.or(Some(Ending::Interrupted));
        }
        self.seen.clear();
        self.asides.clear();
        self.sent_back.clear();
        self.ledger.close();
        self.streaks = Default::default();
        self.detours.way_back = None;
        self.failure = None;
        self.epoch += 1;
    }
}
