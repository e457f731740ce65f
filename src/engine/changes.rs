//! What a person does with a run's changes: see, take, drop or rewind them.

use anyhow::Result;

use super::driver::World;
use super::host::{objects_of, own_base};
use super::{Agent, Options, Run, Silent};
use crate::domain::*;
use crate::machine::{Checkpoint, State};
use crate::workspace::{self, Conflict, Objects, Origin, transplant};

#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Applied {
    pub files: Vec<DiffStat>,
    /// The checkout now holds exactly the tree on which the checks passed.
    pub matches_verified_tree: bool,
    pub verified: bool,
    pub committed: bool,
    /// Changes that `--commit` could not tell apart from the user's uncommitted work.
    pub left_uncommitted: Vec<std::path::PathBuf>,
}

fn explain_conflict(error: anyhow::Error, hint: String) -> anyhow::Error {
    if error.is::<Conflict>() {
        Problem::failure(format!("{error}; nothing was changed"), hint)
    } else {
        error
    }
}

/// `tree` with the edits among `later` that were not the run's.
#[expect(clippy::disallowed_methods)]
pub(super) fn keeping_outside_edits(
    objects: &Objects,
    tree: &TreeId,
    later: &[Checkpoint],
) -> Result<TreeId> {
    let mut before = tree;
    // Edits in a row count as one, so that an edit which was taken back conflicts with nothing.
    let mut stretches = later
        .chunk_by(|a, b| a.outside == b.outside)
        .flat_map(<[_]>::last);
    stretches.try_fold(tree.clone(), |kept, point| {
        let before = std::mem::replace(&mut before, &point.tree);
        if point.outside {
            objects.merge(before, &kept, &point.tree)
        } else {
            Ok(kept)
        }
    })
}

impl Agent {
    /// The run's own changes as of its last checkpoint: a patch, and its figures.
    pub fn diff(&self, state: &State) -> Result<(Vec<u8>, Vec<DiffStat>)> {
        let Some(tree) = state.timeline.tree() else {
            return Ok(Default::default());
        };
        let objects = objects_of(self, &state.run)?;
        let base = own_base(&objects, state)?;
        Ok((objects.patch(&base, tree)?, objects.stat(&base, tree)?))
    }

    /// A new run in a worktree of its own, from the end of a step of another, which may be at work.
    pub fn fork(&self, source: &State, step: Option<u32>, options: &Options) -> Result<Run> {
        let (timeline, from) = (&source.timeline, source.run.id.clone());
        let answered = timeline.step - u32::from(source.has_open_calls());
        let step = step.unwrap_or(answered);
        check_step(step, answered)?;
        let (id, claim) = self.new_id()?;
        let own = self.place(
            &id,
            &source.run.place.origin,
            &source.run.place.origin,
            !source.keeps_checkpoints(),
        )?;
        let place = Place {
            workdir: own.workdir,
            branch: own.branch,
            ..source.run.place.clone()
        };
        let spec = RunSpec {
            id,
            kind: RunKind::Task,
            batch: None,
            place,
            ..source.run.clone()
        };
        let trees = timeline
            .base()
            .zip(timeline.split_at(step).0.last())
            .map(|(base, point)| (base.clone(), point.tree.clone()));
        if let Some((base, tree)) = &trees {
            objects_of(self, &spec)?
                .unpack(&objects_of(self, &source.run)?.pack([base, tree].into_iter())?)?;
        }
        super::host::Secrets::copy(self, &from, &spec.id)?;
        let mut events = vec![Event::Forked {
            from,
            messages: timeline.messages_until(step).to_vec(),
            trees,
        }];
        events.extend(source.prompt.as_ref().map(|prompt| Event::Prepared {
            prompt: (**prompt).clone(),
            checks: source.checks.clone(),
        }));
        let origin = spec.place.origin.clone();
        let mut run = Run::create(self, (self.store()?, claim), spec, events, None)?;
        run.adjust(options, &origin)?;
        Ok(run)
    }
}

fn check_step(step: u32, last: u32) -> Result<()> {
    if step <= last {
        Ok(())
    } else {
        Err(Problem::usage(
            format!("there is no step {step}"),
            format!("the steps are 0 (the start) to {last}"),
        ))
    }
}

impl Run {
    /// The run's own changes as they are on disk now.
    pub fn diff(&mut self) -> Result<(Vec<u8>, Vec<DiffStat>)> {
        self.catch_up_in_worktree()?;
        self.agent.diff(&self.state)
    }

    /// In place, whatever has changed since a run came to rest is not its business.
    fn catch_up_in_worktree(&mut self) -> Result<()> {
        if self.state.run.place.in_place() && !self.state.phase.is_working() {
            self.finish_move()
        } else {
            self.catch_up()
        }
    }

    /// Merges the changes into the checkout as it is now, all or nothing, and removes the worktree.
    #[expect(clippy::fn_params_excessive_bools)]
    pub fn apply(&mut self, commit: bool, force: bool) -> Result<Applied> {
        let interrupted = self
            .state
            .pending_move
            .clone()
            .filter(|plan| plan.goal == Goal::Apply);
        if interrupted.is_none() {
            self.catch_up_in_worktree()?;
            self.require_undisposed()?;
            self.require_fit_to_apply(force)?;
        }
        let (id, run) = (self.id().clone(), self.state.run.clone());
        let timeline = &self.state.timeline;
        let tree = timeline
            .tree()
            .filter(|tree| Some(*tree) != timeline.base())
            .cloned()
            .ok_or_else(|| {
                Problem::failure(
                    format!("run {id} has no changes"),
                    "there is nothing to apply",
                )
            })?;
        let (origin, objects) = (
            Origin::open(&run.place.origin)?,
            objects_of(&self.agent, &run)?,
        );
        let base = own_base(&objects, &self.state)?;
        let hint = || {
            format!(
                "undo your edits to them, or merge by hand with `codeagent diff {id} | git apply --reject`"
            )
        };
        let plan = match interrupted {
            Some(plan) => plan,
            None => {
                let from = workspace::snapshot(&objects, &origin)?;
                let to = if run.place.in_place() {
                    Ok(from.clone())
                } else {
                    objects.merge(&base, &from, &tree)
                };
                let plan = Move {
                    to: to.map_err(|error| explain_conflict(error, hint()))?,
                    from,
                    goal: Goal::Apply,
                };
                self.record(Event::MoveStarted { plan: plan.clone() })?;
                plan
            }
        };
        let own = if run.place.in_place() {
            (&base, &tree)
        } else {
            (&plan.from, &plan.to)
        };
        let moved = transplant(&objects, &origin.root, &plan.from, &plan.to, true).and_then(|()| {
            let committed = commit
                .then(|| origin.commit(&objects, own, &super::host::subject(&run)))
                .transpose();
            committed.or_else(|error| {
                transplant(&objects, &origin.root, &plan.to, &plan.from, true).and(Err(
                    error.context("the commit failed, so nothing was applied")
                ))
            })
        });
        let left_uncommitted = match moved {
            Ok(left) => left.unwrap_or_default(),
            Err(error) => {
                return self.abandon_move(&objects, &plan, explain_conflict(error, hint()));
            }
        };
        self.record(Event::MoveFinished)?;
        self.remove_worktree()?;
        let verified = self.state.phase == Phase::Finished;
        Ok(Applied {
            files: objects.stat(&base, &tree)?,
            matches_verified_tree: verified && plan.to == tree,
            verified,
            committed: commit,
            left_uncommitted,
        })
    }

    fn require_undisposed(&self) -> Result<()> {
        let id = self.id();
        self.state.disposal.map_or(Ok(()), |how| {
            Err(Problem::failure(
                format!("run {id} was {how} already"),
                format!("`codeagent diff {id}` still shows its changes"),
            ))
        })
    }

    fn require_fit_to_apply(&self, force: bool) -> Result<()> {
        let id = self.id();
        // The last report counts even if it is stale: nothing has shown the failure to be gone.
        match self
            .state
            .timeline
            .report
            .as_ref()
            .map(|report| self.state.verdict(report))
        {
            Some(Err(Doubt::ChecksFailed)) if !force => Err(Problem::failure(
                format!("checks that passed before fail with the changes of run {id}"),
                format!(
                    "go on with `codeagent resume {id} \"…\"`, or take them anyway with --force"
                ),
            )),
            Some(Err(Doubt::TestsChanged)) if !force => Err(Problem::failure(
                format!("run {id} changed tests, and no one has accepted that"),
                format!(
                    "see them with `codeagent status {id}`, then `codeagent approve {id}`, or use --force"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Drops the changes: the worktree and its branch go, or in place, the files go back.
    pub fn discard(&mut self) -> Result<()> {
        // This stops a command that has outlived its agent.
        self.interrupt().raise(Halt::Interrupt);
        let gone = !self.state.run.place.workdir.exists();
        if !gone {
            self.catch_up()?;
        }
        self.require_undisposed()?;
        if !gone && self.state.run.place.in_place() && self.state.timeline.tree().is_some() {
            self.rollback(0)?;
        }
        if self.state.ending.as_ref().is_none_or(|ending| {
            matches!(
                ending,
                Ending::WaitingApproval | Ending::WaitingQuota { .. }
            )
        }) {
            self.record(Event::Ended {
                ending: Ending::Cancelled,
            })?;
        }
        self.record(Event::Discarded)?;
        self.remove_worktree()
    }

    pub(super) fn remove_worktree(&mut self) -> Result<()> {
        self.host.release();
        let run = self.state.run.clone();
        workspace::remove_tree(&self.agent.dirs.trees(&run.id))?;
        if let (Ok(origin), Some(branch)) = (Origin::open(&run.place.origin), &run.place.branch)
            && !origin.delete_branch(&run.id, &run.place)?
        {
            self.record(Event::Noted {
                text: format!("{branch} is checked out or has commits of yours, so it was kept."),
            })?;
        }
        Ok(())
    }

    /// Takes the files and the conversation back to the end of a step. Returns what that changed.
    pub fn rollback(&mut self, step: u32) -> Result<Vec<DiffStat>> {
        self.catch_up()?;
        self.require_undisposed()?;
        check_step(step, self.state.timeline.step)?;
        let objects = objects_of(&self.agent, &self.state.run)?;
        let (kept, later) = self.state.timeline.split_at(step);
        let target = kept.last().ok_or_else(|| {
            Problem::failure(
                format!("run {} has no checkpoints", self.id()),
                "it changed nothing",
            )
        })?;
        let to = keeping_outside_edits(&objects, &target.tree, later);
        self.move_to(&objects, to, Goal::Rollback { step })
    }

    pub fn undo_rollback(&mut self) -> Result<Vec<DiffStat>> {
        self.catch_up()?;
        self.require_undisposed()?;
        let objects = objects_of(&self.agent, &self.state.run)?;
        let nothing = || {
            Problem::failure(
                format!("run {} has no rollback to undo", self.id()),
                "`codeagent trace` shows what has happened",
            )
        };
        let ((before, after), now) = self
            .state
            .latest_rollback()
            .zip(self.state.timeline.tree())
            .ok_or_else(nothing)?;
        let to = objects.merge(after, now, before);
        self.move_to(&objects, to, Goal::UndoRollback)
    }

    fn move_to(
        &mut self,
        objects: &Objects,
        to: Result<TreeId>,
        goal: Goal,
    ) -> Result<Vec<DiffStat>> {
        let hint = "these were edited since, in the same places; undo those edits first, or fork the run at that step";
        let to = to.map_err(|error| explain_conflict(error, hint.into()))?;
        let from = self.state.timeline.tree().cloned().unwrap_or(to.clone());
        let stat = objects.stat(&from, &to)?;
        self.record(Event::MoveStarted {
            plan: Move { from, to, goal },
        })?;
        self.finish_move()?;
        Ok(stat)
    }

    /// Completes a move, be it ours or one that a crash cut short.
    pub(super) fn finish_move(&mut self) -> Result<()> {
        let Some(plan) = self.state.pending_move.clone() else {
            return Ok(());
        };
        let objects = objects_of(&self.agent, &self.state.run)?;
        if let Err(error) = transplant(&objects, self.target_of(&plan), &plan.from, &plan.to, true)
        {
            return self.abandon_move(
                &objects,
                &plan,
                explain_conflict(error, "move them out of the way, and try again".into()),
            );
        }
        self.host.forget_workspace();
        self.record(Event::MoveFinished)?;
        if plan.goal == Goal::Apply {
            self.remove_worktree()
        } else {
            self.transact(&mut Silent, |journal, host| host.hand_over(journal))
        }
    }

    fn target_of(&self, plan: &Move) -> &std::path::Path {
        let place = &self.state.run.place;
        if plan.goal == Goal::Apply {
            &place.origin
        } else {
            &place.workdir
        }
    }

    /// Takes back whatever part of the move was made, as far as the files allow.
    fn abandon_move<T>(
        &mut self,
        objects: &Objects,
        plan: &Move,
        error: anyhow::Error,
    ) -> Result<T> {
        _ = transplant(objects, self.target_of(plan), &plan.to, &plan.from, true);
        self.record(Event::MoveAbandoned).and(Err(error))
    }
}
