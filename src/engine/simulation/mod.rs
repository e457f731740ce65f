//! Generated runs go through the real machine, journal and driver, in a world that fails at
//! every point where it can. `SIMULATION_SEEDS` sets how many.

mod script;
mod world;

use script::{Action, Script};
use world::{Fault, Outside, Process};

use super::Silent;
use super::driver;
use super::journal::Journal;
use crate::domain::*;
use crate::machine::State;

const STARTS_MAX: usize = 60;

type Violation = String;

fn ensure(holds: bool, guarantee: &str) -> Result<(), Violation> {
    holds.then_some(()).ok_or_else(|| guarantee.to_owned())
}

/// Resumes, as a patient person would, until the gate has spoken.
fn run_to_the_end(outside: &Outside) -> Result<State, Violation> {
    for _ in 0..STARTS_MAX {
        let mut state = outside.restart().map_err(|illegal| illegal.to_string())?;
        if matches!(state.phase, Phase::Finished | Phase::Unverified) {
            return Ok(state);
        }
        let (mut frontend, mut process) = (Silent, Process(outside));
        let mut journal = Journal::new(&mut state, Vec::new(), outside, outside, &mut frontend);
        let mut resume = || {
            if !journal.state().phase.is_working() && journal.state().in_flight().is_none() {
                driver::catch_up(&mut journal, &mut process)?;
            }
            if let Some((call, _)) = journal.state().question() {
                let (call, answer) = (call.id.clone(), outside.script.answer(call));
                journal.commit_one(Event::AskAnswered { call, answer })?;
            }
            journal.record(Event::Started)?;
            driver::drive(&mut journal, &mut process)
        };
        match resume() {
            Err(error) if !outside.facts().failed => return Err(format!("{error:#}")),
            Err(_) => {}
            Ok(()) => ensure(
                outside.stored() == Ok(state),
                "the journal alone gives the state",
            )?,
        }
    }
    Err("a run ends".into())
}

fn check_guarantees(outside: &Outside) -> Result<(), Violation> {
    let ended = run_to_the_end(outside);
    let facts = outside.facts();
    facts.violation.clone().map_or(Ok(()), Err)?;
    let state = ended?;
    for (id, action) in outside.script.actions() {
        let mut results = state
            .timeline
            .messages
            .iter()
            .filter_map(|message| match &**message {
                Message::Tool { call, output, .. } if *call == id => Some(output),
                _ => None,
            });
        let output = results.next().ok_or("every call has a result")?;
        ensure(results.next().is_none(), "no call has two results")?;
        let times = facts.effects.iter().filter(|done| **done == id).count();
        let (real, unknown) = (
            output.starts_with(&script::output(&id)),
            output.contains("unknown"),
        );
        match action {
            Action::Read => ensure(real, "a read has its result")?,
            Action::Denied | Action::Refused | Action::Malformed => {
                ensure(
                    times == 0 && !real,
                    "a call without permission does not run",
                )?;
            }
            _ if times > 1 => return Err("nothing is done twice".into()),
            Action::External if unknown => {}
            Action::Shell | Action::Approved if unknown && facts.keepers_killed > 0 => {}
            _ => ensure(times == 1 && real, "nothing is forgotten")?,
        }
    }
    let from_person = |message: &&std::sync::Arc<_>| matches!(***message, Message::User { .. });
    let heard = state.timeline.messages.iter().filter(from_person).count();
    ensure(
        heard + facts.inbox.len() == 1 + facts.posted,
        "each message arrives once",
    )?;
    let saved: Vec<_> = state
        .timeline
        .checkpoints
        .iter()
        .map(|point| point.tree.clone())
        .collect();
    let every_version: Vec<_> = (0..=facts.version).map(world::tree).collect();
    ensure(saved == every_version, "any step can be undone")?;
    let deserved = outside.script.checks_pass && facts.version > 0;
    ensure(
        (state.phase == Phase::Finished) == deserved,
        "only the gate finishes a run",
    )
}

/// Returns how many runs it made.
fn simulate(seed: u64, keeper_forgets: bool) -> Result<u64, Violation> {
    let script = Script::generate(seed);
    let attempt = |faults: Vec<(u32, Fault)>| {
        let outside = Outside::new(&script, faults.clone(), keeper_forgets);
        check_guarantees(&outside)
            .map_err(|broken| format!("seed {seed}, {faults:?}: {broken}"))?;
        Ok::<_, Violation>(outside.facts().points)
    };
    let (points, mut random) = (attempt(Vec::new())?, fastrand::Rng::with_seed(seed));
    for point in 0..points {
        let mut faults = vec![(
            point,
            if random.bool() {
                Fault::Kill
            } else {
                Fault::KillAll
            },
        )];
        // Recovery has to survive faults too.
        if random.u8(..4) == 0 {
            let fault = random
                .choice([Fault::Kill, Fault::KillAll, Fault::DiskFull])
                .unwrap();
            faults.push((point + random.u32(1..8), fault));
        }
        attempt(faults)?;
    }
    let mut somewhere = |fault| (random.u32(..points), fault);
    attempt(
        [Fault::DiskFull, Fault::Interrupt, Fault::DiskFull]
            .map(&mut somewhere)
            .into(),
    )?;
    attempt(
        [Fault::Interrupt, Fault::Kill, Fault::Interrupt]
            .map(&mut somewhere)
            .into(),
    )?;
    Ok(u64::from(points) + 3)
}

#[test]
fn the_guarantees_hold_through_a_crash_at_every_point() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let runs: u64 = (0..seeds).map(|seed| simulate(seed, false).unwrap()).sum();
    println!("{seeds} seeds, {runs} runs");
}

#[test]
fn a_recovery_that_takes_a_lost_command_for_unstarted_is_caught() {
    let caught = (0..50).find_map(|seed| simulate(seed, true).err());
    assert!(caught.unwrap().ends_with("nothing is done twice"));
}
