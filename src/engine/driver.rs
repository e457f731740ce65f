//! The loop: ask the machine, commit, act.

use anyhow::Result;

use super::journal::Journal;
use super::world::{Pause, Stop, World};
use crate::domain::*;
use crate::machine::{Effect, Look, Safety};

/// Takes the run up, and returns when it is at rest. An error means that it could not be started,
/// or that nothing more can be stored.
pub fn resume(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    journal.deliver()?;
    while !journal.state().is_done() {
        catch_up(journal, world)?;
        journal.record(Event::Started)?;
        drive(journal, world)?;
        // A message can arrive while the last hooks run.
        let has_ended = matches!(
            journal.state().phase,
            Phase::Finished | Phase::Answered | Phase::Unverified
        );
        if !has_ended || !journal.deliver()? || journal.state().timeline.claim().is_some() {
            break;
        }
    }
    journal.commit()
}

/// Performs effects until the machine names no more.
fn drive(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    while let Some(effect) = journal.state().next() {
        match step(journal, world, effect) {
            Ok(()) => {}
            Err(error) if journal.is_spoilt() => return Err(error),
            Err(_) if !journal.state().phase.is_working() => break,
            Err(error) => rest(journal, world, ending_for(&error))?,
        }
    }
    journal.commit()
}

/// Performs one effect, unless a request to stop or a new message comes first.
fn step(journal: &mut Journal, world: &mut dyn World, effect: Effect) -> Result<()> {
    if !effect.is_owed() {
        world.halted()?;
    }
    if effect.listens() && journal.deliver()? {
        return Ok(());
    }
    match effect {
        Effect::Record(Event::Ended { ending }) => rest(journal, world, ending),
        Effect::Record(event) => journal.record(event),
        Effect::Ask(..) => {
            perform(journal, world, effect)?;
            if journal.state().question().is_none() || journal.deliver()? {
                return Ok(());
            }
            world.halted()?;
            let (state, frontend) = journal.split();
            let detour = if frontend.attended() {
                None
            } else {
                state.detour()
            };
            match detour {
                Some(event) => journal.record(event),
                None => rest(journal, world, Ending::WaitingApproval),
            }
        }
        effect => perform(journal, world, effect),
    }
}

/// Commits what the effect rests on, has it performed, and records what came of it.
pub fn perform(journal: &mut Journal, world: &mut dyn World, effect: Effect) -> Result<()> {
    match effect.safety() {
        Safety::None => {}
        Safety::ReplyWritten => journal.write_reply()?,
        Safety::Synced => journal.commit()?,
    }
    let (state, progress) = journal.split();
    let (events, outcome) = match world.perform(effect, state, progress) {
        Ok(events) => (events, Ok(())),
        Err(Stop { events, error }) => (events, Err(error)),
    };
    // An event that names spare copies of files is committed at once: the scan before the next
    // change replaces those copies, so after a crash it could not be worked out again.
    let names_copies = events.iter().any(Event::names_copies);
    for event in events {
        journal.record(event)?;
    }
    if names_copies {
        journal.commit()?;
    }
    outcome
}

/// Settles the calls that an earlier owner left in flight.
pub fn settle_calls(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    while let Some(effect @ Effect::Recover(..)) = journal.state().next_to_catch_up() {
        perform(journal, world, effect)?;
    }
    Ok(())
}

/// Settles the calls in flight, and saves the files as they are now.
pub fn catch_up(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    settle_calls(journal, world)?;
    if let Some(effect @ Effect::Checkpoint(Look::AfterChange(_))) =
        journal.state().next_to_catch_up()
    {
        perform(journal, world, effect)?;
    }
    let Some(effect) = journal.state().next_to_catch_up() else {
        return Ok(());
    };
    let (state, progress) = journal.split();
    let mut events = world
        .perform(effect, state, progress)
        .map_err(|stop| stop.error)?;
    // An empty checkpoint would make a run that no one has touched look recently updated.
    events
        .retain(|event| !matches!(event, Event::Checkpointed { layers, .. } if layers.is_empty()));
    for event in events {
        journal.record(event)?;
    }
    Ok(())
}

/// Catches up, brings a run whose process died to rest, and updates its branch.
pub fn come_to_rest(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    catch_up(journal, world)?;
    if journal.state().phase.is_working() {
        return rest(journal, world, Ending::Interrupted);
    }
    if !journal.state().is_handed_over() {
        perform(journal, world, Effect::HandOver)?;
    }
    Ok(())
}

/// Records the run's ending, after putting its changes on its branch.
pub fn rest(journal: &mut Journal, world: &mut dyn World, ending: Ending) -> Result<()> {
    // The work is in the workspace either way, so the outcome stands.
    match hand_over(journal, world) {
        Err(error) if journal.is_spoilt() => return Err(error),
        Err(error) => journal.record(Event::Noted {
            text: format!("The run's latest changes are not listed or on its branch: {error:#}"),
        })?,
        Ok(()) => {}
    }
    journal.record(Event::Ended { ending })?;
    journal.commit()
}

fn hand_over(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    if let Some(look) = journal.state().checkpoint_before_rest() {
        perform(journal, world, Effect::Checkpoint(look))?;
    }
    perform(journal, world, Effect::HandOver)
}

/// How a run comes to rest after an effect has failed with this error.
pub fn ending_for(error: &anyhow::Error) -> Ending {
    match cause::<Halt>(error) {
        Some(Halt::Interrupt) => return Ending::Interrupted,
        Some(Halt::Cancel) => return Ending::Cancelled,
        None => {}
    }
    if let Some(Pause(ending)) = cause::<Pause>(error) {
        return ending.clone();
    }
    let problem = cause::<Problem>(error);
    let reason = if cause::<crate::exec::SandboxError>(error).is_some() {
        FailureClass::Sandbox
    } else if problem.is_some_and(|problem| problem.usage) {
        FailureClass::Settings
    } else {
        FailureClass::System
    };
    let message = with_hint(error);
    Ending::Failed { reason, message }
}
