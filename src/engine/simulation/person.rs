//! A patient person, who works on in the checkout and starts again whatever was cut short.

use super::guarantees::{self, ExpectedCheckout, Violation, ensure};
use super::outside::Outside;
use super::process::FakeProcess;
use crate::domain::*;
use crate::engine::journal::Journal;
use crate::engine::{driver, operate};
use crate::machine::State;

const STARTS_MAX: usize = 60;

/// How one `codeagent` command ended.
enum CommandEnd {
    Done,
    Refused(String),
    /// A fault cut it short.
    Struck,
}

/// Runs one `codeagent` command.
fn command(
    outside: &Outside,
    work: impl FnOnce(&mut Journal, &mut FakeProcess) -> anyhow::Result<()>,
) -> Result<CommandEnd, Violation> {
    outside.user_works();
    outside.facts().process = Default::default();
    let id = &outside.script.run.id;
    let outcome = outside.own(id, |journal| work(journal, &mut FakeProcess(outside)));
    if let Some(violation) = outside.facts().violation.take() {
        return Err(violation);
    }
    let is_struck = outside.facts().process.struck;
    match outcome {
        Ok(((), state)) => ensure(
            stored(outside)? == state,
            "the journal alone gives the state",
        )
        .map(|()| CommandEnd::Done),
        Err(_) if is_struck => Ok(CommandEnd::Struck),
        Err(error) if error.is::<Problem>() => Ok(CommandEnd::Refused(error.to_string())),
        Err(error) => Err(format!("{error:#}")),
    }
}

fn stored(outside: &Outside) -> Result<State, Violation> {
    outside
        .stored(&outside.script.run.id)
        .map_err(|error| error.to_string())
}

/// Drives the run to its end, carries out each wish, and checks the guarantees on the way.
pub fn live_through(outside: &Outside) -> Result<(), Violation> {
    let ended = run_to_the_end(outside)?;
    guarantees::of_a_run(outside, &ended)?;
    guarantees::of_detours(outside, &ended)?;
    let mut history = vec![ExpectedCheckout::new(outside, &ended)];
    for wish in &outside.script.wishes {
        have_done(outside, *wish, &mut history)?;
        guarantees::of_the_files(outside, &stored(outside)?, &history[history.len() - 1])?;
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
        if let CommandEnd::Refused(why) = outcome {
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

/// Repeats an operation until it ends or is refused. `history` holds what the checkout should be
/// after each operation that can be undone.
fn have_done(
    outside: &Outside,
    wish: Wish,
    history: &mut Vec<ExpectedCheckout>,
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
                Wish::Undo => _ = history.pop(),
                wish => history.push(history[history.len() - 1].after(wish)),
            }
            return ensure(!history.is_empty(), "only what was done is undone");
        }
        match outcome {
            CommandEnd::Done => return Err("an operation ends or is refused".into()),
            CommandEnd::Refused(why) => {
                ensure(
                    state.unfinished().is_none(),
                    "a refusal leaves nothing half done",
                )?;
                return ensure(
                    history[history.len() - 1].may_refuse(wish, &state, history.len()),
                    &format!("needlessly refused: {why}"),
                );
            }
            // Every other time, the person takes back what was cut short.
            CommandEnd::Struck
                if state.unfinished().is_some() && outside.script.seed.is_multiple_of(2) =>
            {
                asked = Wish::Undo;
            }
            CommandEnd::Struck => {}
        }
    }
    Err("an operation ends".into())
}
