//! What has to hold, judged by what really happened.

use std::path::Path;

use super::outside::Outside;
use super::script::*;
use crate::domain::*;
use crate::machine::State;

/// The guarantee that was broken, in words.
pub type Violation = String;

pub fn ensure(holds: bool, guarantee: &str) -> Result<(), Violation> {
    if holds {
        Ok(())
    } else {
        Err(guarantee.to_owned())
    }
}

/// Checks what the model was told of calls that no one was there to approve.
pub fn of_detours(outside: &Outside, state: &State) -> Result<(), Violation> {
    let facts = outside.facts();
    let calls = outside.script.calls();
    let name_of = |id: &String| {
        let found = calls.iter().find(|(_, call)| call.id == *id);
        found.map(|(_, call)| call.name.clone())
    };
    let mut raised = Vec::new();
    for entry in &facts.journals[&state.run.id] {
        match &entry.event {
            Event::DetourOffered { call } => {
                ensure(
                    !outside.script.attended && !raised.contains(&name_of(call)),
                    "the model is told once, and only if no person was asked",
                )?;
                raised.push(name_of(call));
            }
            Event::AskAnswered { call, .. } => raised.push(name_of(call)),
            _ => {}
        }
    }
    let mut is_told = false;
    for message in state.messages() {
        match message {
            Message::Tool { output, .. } => is_told |= output.starts_with("Not run: "),
            Message::Assistant(reply) => {
                ensure(!is_told || !reply.calls.is_empty(), "a dead end is dropped")?;
                is_told = false;
            }
            Message::User { .. } | Message::Notice { .. } => {}
        }
    }
    Ok(())
}

/// Checks the calls, the messages and the outcome of a run that has ended.
pub fn of_a_run(outside: &Outside, state: &State) -> Result<(), Violation> {
    let facts = &mut *outside.facts();
    let mut effects = facts.effects.clone();
    effects.sort();
    ensure(
        effects.windows(2).all(|pair| pair[0] != pair[1]),
        "nothing is done twice",
    )?;
    for (_, call) in outside.script.calls() {
        let mut results = state
            .timeline
            .messages
            .iter()
            .filter_map(|message| match &**message {
                Message::Tool {
                    call: id, output, ..
                } if *id == call.id => Some(output),
                _ => None,
            });
        let said = results.next().ok_or("every call has a result")?;
        ensure(results.next().is_none(), "no call has two results")?;
        let has_run = effects.contains(&call.id);
        let is_real = said.starts_with(&output(&call.id));
        match action_of(&call) {
            SimulatedCall::Denied | SimulatedCall::Refused | SimulatedCall::Malformed => {
                ensure(
                    !has_run && !is_real,
                    "a call without permission does not run",
                )?;
            }
            _ if said.starts_with("Not run: ") => {
                ensure(!has_run, "a call that a detour passes by does not run")?;
            }
            _ if said.contains("interrupted after a hook") => {
                ensure(!has_run, "a blocked call does not run")?;
            }
            SimulatedCall::Read | SimulatedCall::Delegate => {
                ensure(is_real, "a read or a sub-agent has its result")?;
            }
            SimulatedCall::RunChecks => ensure(
                said.contains("`run tests`"),
                "the model hears of the checks",
            )?,
            SimulatedCall::External if said.contains("outcome is unknown") => {}
            SimulatedCall::Write | SimulatedCall::Fix if said.contains("has changed since") => {}
            _ if !is_real && said.contains("outcome is unknown") && facts.keepers_killed > 0 => {}
            _ => ensure(has_run && is_real, "nothing is forgotten")?,
        }
    }
    let messages = state.timeline.messages.iter();
    let heard = messages
        .filter(|message| matches!(***message, Message::User { .. }))
        .count();
    ensure(heard == 1 + facts.posted, "each message arrives once")?;
    let workspace = facts.folder(&state.run.place, Side::Workspace);
    let is_deserved = !workspace.has_line("bug") && workspace.lines(TEST).is_some();
    let summary = state.summary();
    // A change that cannot be told from the user's is not the run's to be judged for.
    if summary.unclear.is_empty() {
        ensure(
            (state.phase == Phase::Finished) == is_deserved,
            "only the gate finishes a run",
        )?;
    }
    ensure(
        !summary.files_changed.iter().any(|path| path == REPORT),
        "a check's output is no change",
    )?;
    ensure(
        !summary
            .files_changed
            .iter()
            .any(|path| path.starts_with("mine")),
        "a file of the user's is no change",
    )
}

/// What the checkout should hold.
#[derive(Clone)]
pub struct ExpectedCheckout {
    /// The calls that changed files and have not been taken back, each with its step.
    calls: Vec<(u32, String, SimulatedCall)>,
    are_in_checkout: bool,
    is_disposed: bool,
    commits: usize,
}

impl ExpectedCheckout {
    pub fn new(outside: &Outside, state: &State) -> Self {
        let mut calls = Vec::new();
        for (step, call) in outside.script.calls() {
            // A sub-agent's calls start with the id of its own.
            for effect in outside
                .facts()
                .effects
                .iter()
                .filter(|effect| effect.starts_with(&call.id))
            {
                calls.push((step, effect.clone(), action_of(&call)));
            }
        }
        calls.retain(|(.., action)| *action != SimulatedCall::External);
        Self {
            calls,
            are_in_checkout: state.run.place.in_place(),
            is_disposed: false,
            commits: 0,
        }
    }

    pub fn after(&self, wish: Wish) -> Self {
        let mut next = self.clone();
        match wish {
            Wish::Apply(options) => {
                next.are_in_checkout = true;
                next.commits += usize::from(options.commit);
            }
            Wish::Discard => next.are_in_checkout = false,
            Wish::Rollback { step } => next.calls.retain(|(at, ..)| *at <= step),
            Wish::Undo => {}
        }
        next.is_disposed = !matches!(wish, Wish::Rollback { .. });
        next
    }

    fn has(&self, action: SimulatedCall) -> bool {
        self.calls.iter().any(|(.., done)| *done == action)
    }

    /// Whether the wish may be refused. The user never edits the run's lines, so a conflict is no
    /// reason. `history_len` is one more than the operations that can be undone.
    pub fn may_refuse(&self, wish: Wish, state: &State, history_len: usize) -> bool {
        match wish {
            Wish::Undo => history_len == 1,
            _ if self.is_disposed => true,
            Wish::Apply(options) => {
                let is_doubtful = state.phase != Phase::Finished || self.has(SimulatedCall::Wreck);
                state.summary().diff.is_empty() || is_doubtful && !options.force
            }
            Wish::Rollback { step } => step > state.timeline.step,
            Wish::Discard => false,
        }
    }
}

/// Checks the user's checkout after an operation.
pub fn of_the_files(
    outside: &Outside,
    state: &State,
    expected: &ExpectedCheckout,
) -> Result<(), Violation> {
    let facts = outside.facts();
    let checkout = &facts.checkout;
    let unclear = state.summary().unclear;
    let is_wrecked = expected.are_in_checkout && expected.has(SimulatedCall::Wreck);
    for (path, line) in &facts.users_lines {
        let copies = unclear.iter().flat_map(|file| &file.copy);
        let mut copies = copies.map(|copy| Version {
            id: copy.display().to_string().try_into().unwrap(),
            mode: FILE,
        });
        let is_kept = checkout.has_line(line)
            || copies.any(|copy| outside.memory.lines(&copy).contains(line));
        let is_gone_by_choice =
            is_wrecked && (path == NOTES || path == DATA && state.run.place.in_place());
        ensure(
            is_kept || is_gone_by_choice,
            &format!("nothing of the user's is lost: {line}"),
        )?;
    }
    let is_clear = |path: &Path| unclear.iter().all(|file| file.path != path);
    for (path, file) in checkout.files.iter().filter(|(path, _)| is_clear(path)) {
        for call in file
            .lines
            .iter()
            .filter_map(|line| line.strip_prefix("run "))
        {
            let stands =
                expected.are_in_checkout && expected.calls.iter().any(|(_, id, _)| id == call);
            // The run's own versions of an ignored file are not kept.
            let is_unheld = path == Path::new(DATA) && is_wrecked;
            ensure(
                stands || is_unheld,
                &format!("what is taken back is gone: {call}"),
            )?;
        }
    }
    if expected.are_in_checkout {
        for (_, id, action) in &expected.calls {
            let adds_a_line = !matches!(
                action,
                SimulatedCall::Fix | SimulatedCall::Cheat | SimulatedCall::Wreck
            );
            ensure(
                !adds_a_line || checkout.has_line(&format!("run {id}")),
                &format!("the run's work is all there: {id}"),
            )?;
        }
    }
    ensure(
        facts.commits.len() == expected.commits,
        "a commit stands or falls with its apply",
    )?;
    ensure(
        state.disposal.is_some() == expected.is_disposed,
        "the run says where it stands",
    )
}
