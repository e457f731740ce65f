//! A patient person, who works on in the checkout and starts again whatever was cut short.

use super::Violation;
use super::guarantees::{self, Standing, ensure};
use super::outside::Outside;
use super::process::Process;
use crate::domain::*;
use crate::engine::journal::Journal;
use crate::engine::{driver, operate};
use crate::machine::State;

const STARTS_MAX: usize = 60;

enum Outcome {
    Done,
    Refused(String),
    /// By a fault.
    Struck,
}

/// Runs one `codeagent` command.
fn command(
    outside: &Outside,
    work: impl FnOnce(&mut Journal, &mut Process) -> anyhow::Result<()>,
) -> Result<Outcome, Violation> {
    outside.user_works();
    outside.facts().process = Default::default();
    let id = &outside.script.run.id;
    let outcome = outside.own(id, |journal| work(journal, &mut Process(outside)));
    if let Some(violation) = outside.facts().violation.take() {
        return Err(violation);
    }
    let is_struck = outside.facts().process.struck;
    match outcome {
        Ok(((), state)) => ensure(
            stored(outside)? == state,
            "the journal alone gives the state",
        )
        .map(|()| Outcome::Done),
        Err(_) if is_struck => Ok(Outcome::Struck),
        Err(error) if error.is::<Problem>() => Ok(Outcome::Refused(error.to_string())),
        Err(error) => Err(format!("{error:#}")),
    }
}

fn stored(outside: &Outside) -> Result<State, Violation> {
    outside
        .stored(&outside.script.run.id)
        .map_err(|error| error.to_string())
}

pub fn live_through(outside: &Outside) -> Result<(), Violation> {
    let ended = run_to_the_end(outside)?;
    guarantees::of_a_run(outside, &ended)?;
    let mut standings = vec![Standing::new(outside, &ended)];
    for wish in &outside.script.wishes {
        have_done(outside, *wish, &mut standings)?;
        guarantees::of_the_files(outside, &stored(outside)?, &standings[standings.len() - 1])?;
    }
    Ok(())
}

fn run_to_the_end(outside: &Outside) -> Result<State, Violation> {
    for _ in 0..STARTS_MAX {
        let state = stored(outside)?;
        if matches!(state.phase, Phase::Finished | Phase::Unverified)
            && outside.facts().inbox.is_empty()
        {
            return Ok(state);
        }
        let outcome = command(outside, |journal, process| {
            if let Some((call, _)) = journal.state().question() {
                let answer = outside.script.answer(call);
                journal.record(Event::AskAnswered {
                    call: call.id.clone(),
                    answer,
                })?;
            }
            driver::resume(journal, process)
        })?;
        if let Outcome::Refused(why) = outcome {
            return Err(why);
        }
    }
    Err("a run ends".into())
}

/// How many operations of the journal have ended.
fn operations_ended(outside: &Outside) -> usize {
    let has_ended = |entry: &&Entry| matches!(entry.event, Event::MoveFinished | Event::Discarded);
    outside.facts().journals[&outside.script.run.id]
        .iter()
        .filter(has_ended)
        .count()
}

/// `standings` holds what each operation that can be undone has led to.
fn have_done(
    outside: &Outside,
    wish: Wish,
    standings: &mut Vec<Standing>,
) -> Result<(), Violation> {
    let before = operations_ended(outside);
    let mut asked = wish;
    for _ in 0..STARTS_MAX {
        let outcome = command(outside, |journal, process| {
            operate::operate(journal, process, asked, Overlap::Refuse).map(drop)
        })?;
        let state = stored(outside)?;
        if operations_ended(outside) > before {
            match wish {
                _ if asked != wish => {}
                Wish::Undo => _ = standings.pop(),
                wish => standings.push(standings[standings.len() - 1].after(wish)),
            }
            return ensure(!standings.is_empty(), "only what was done is undone");
        }
        match outcome {
            Outcome::Done => return Err("an operation ends or is refused".into()),
            Outcome::Refused(why) => {
                ensure(
                    state.unfinished().is_none(),
                    "a refusal leaves nothing half done",
                )?;
                return ensure(
                    standings[standings.len() - 1].may_refuse(wish, &state, standings.len()),
                    &format!("needlessly refused: {why}"),
                );
            }
            // Every other time, the person takes back what was cut short.
            Outcome::Struck
                if state.unfinished().is_some() && outside.script.seed.is_multiple_of(2) =>
            {
                asked = Wish::Undo;
            }
            Outcome::Struck => {}
        }
    }
    Err("an operation ends".into())
}
