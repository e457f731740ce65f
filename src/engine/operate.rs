//! Carries out an apply, a discard, a rollback or an undo: lock, plan, commit, move.

use anyhow::Result;

use super::driver::{self, perform};
use super::journal::Journal;
use super::world::World;
use crate::domain::*;
use crate::machine::Effect;

/// What an operation did.
#[derive(Debug, Default)]
pub struct OperationOutcome {
    /// `None` if there were no files to move.
    pub plan: Option<Move>,
    pub notes: Vec<String>,
}

/// Carries out the wish under the lock on the checkout. After a kill, the same wish completes the
/// operation, and an undo takes it back.
pub fn operate(
    journal: &mut Journal,
    world: &mut dyn World,
    wish: Wish,
    overlap: Overlap,
) -> Result<OperationOutcome> {
    // Our own command, should it have outlived its agent, holds the checkout too.
    driver::settle_calls(journal, world)?;
    perform(journal, world, Effect::LockCheckout)?;
    let outcome = with_the_lock(journal, world, wish, overlap);
    let committed = journal.commit();
    let released = perform(journal, world, Effect::ReleaseCheckout);
    let outcome = outcome?;
    committed?;
    released?;
    Ok(outcome)
}

fn with_the_lock(
    journal: &mut Journal,
    world: &mut dyn World,
    wish: Wish,
    overlap: Overlap,
) -> Result<OperationOutcome> {
    if journal.state().unfinished().is_none() {
        driver::come_to_rest(journal, world)?;
    }
    let earlier = journal.state().unfinished().cloned();
    let known_notes = journal.state().notes.len();
    perform(journal, world, Effect::Plan(wish, overlap))?;
    let plan = journal.state().unfinished().cloned();
    if let Some(plan) = &plan {
        let attempt = if earlier.is_some() {
            MoveAttempt::AfterACrash
        } else {
            MoveAttempt::First
        };
        move_files(journal, world, attempt)?;
        match (&plan.commit, plan.goal) {
            (Some(order), Goal::Apply) => commit(journal, world, order, &plan.files)?,
            (Some(order), _) => perform(journal, world, Effect::Uncommit(order.clone()))?,
            (None, _) => {}
        }
        journal.record(Event::MoveFinished)?;
    }
    tidy(journal, world)?;
    Ok(OperationOutcome {
        plan,
        notes: journal.state().notes[known_notes..].to_vec(),
    })
}

/// Whether this process started the operation, or found it unfinished.
#[derive(Clone, Copy, PartialEq)]
enum MoveAttempt {
    First,
    AfterACrash,
}

/// All or nothing. Where neither can be had, the operation stays unfinished, and the error says so.
fn move_files(journal: &mut Journal, world: &mut dyn World, attempt: MoveAttempt) -> Result<()> {
    let Some((files, side)) = journal.state().files_to_move() else {
        return Ok(());
    };
    let back = files.reversed();
    let Err(error) = perform(journal, world, Effect::MoveFiles(files.clone(), side)) else {
        return Ok(());
    };
    if journal.is_spoilt() {
        return Err(error);
    }
    // After a crash, an earlier process may have moved some of the files already.
    let is_as_before = attempt == MoveAttempt::First
        && (error.is::<Untouched>()
            || perform(journal, world, Effect::MoveFiles(back, side)).is_ok());
    if !is_as_before {
        return Err(journal
            .state()
            .unfinished_problem()
            .context(format!("{error:#}")));
    }
    journal.record(Event::MoveAbandoned)?;
    Err(Problem::failure(
        format!("{error:#}; nothing was changed"),
        "put that right, and try again",
    ))
}

/// Makes the commit of an apply. If that fails, the files are moved back.
fn commit(
    journal: &mut Journal,
    world: &mut dyn World,
    order: &CommitPlan,
    files: &FileMove,
) -> Result<()> {
    let Err(error) = perform(journal, world, Effect::Commit(order.clone())) else {
        return Ok(());
    };
    if journal.is_spoilt() {
        return Err(error);
    }
    let id = journal.state().run.id.clone();
    match perform(
        journal,
        world,
        Effect::MoveFiles(files.reversed(), Side::Checkout),
    ) {
        Ok(()) => {
            journal.record(Event::MoveAbandoned)?;
            let verb = if files.from == files.to {
                "committed"
            } else {
                "applied"
            };
            Err(Problem::failure(
                format!("the commit failed, so nothing was {verb}: {error:#}"),
                "put that right and try again, or apply without --commit",
            ))
        }
        // The files were edited meanwhile, such as by a git hook that reformats and then refuses.
        Err(obstacle) if obstacle.is::<Untouched>() => {
            journal.record(Event::MoveFinished)?;
            tidy(journal, world)?;
            Err(Problem::failure(
                format!(
                    "the commit failed, and the changes stay in your checkout, uncommitted, \
                     because they were edited meanwhile ({obstacle}): {error:#}"
                ),
                format!("commit them yourself, or take them back with `codeagent undo {id}`"),
            ))
        }
        Err(_) => Err(journal
            .state()
            .unfinished_problem()
            .context(format!("the commit failed: {error:#}"))),
    }
}

/// Removes the worktree, or updates the branch. The operation is done by now, so a failure here is
/// only noted.
fn tidy(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    let tidied = if journal.state().disposal.is_some() {
        perform(journal, world, Effect::PutAway)
    } else {
        driver::catch_up(journal, world).and_then(|()| perform(journal, world, Effect::HandOver))
    };
    match tidied {
        Err(error) if !journal.is_spoilt() => journal.record(Event::Noted {
            text: format!("{error:#}."),
        }),
        other => other,
    }
}
