//! The loop: ask the machine, commit, act.

use anyhow::Result;

use super::journal::Journal;
use crate::domain::*;
use crate::machine::{self, Effect, Permit, State};

/// Everything outside the machine. A method that takes the journal may record events of its own,
/// and commits them before it acts on them.
pub trait World {
    fn halted(&self) -> Result<(), Halt>;
    fn prepare(&mut self, journal: &mut Journal) -> Result<(Prompt, Vec<Check>)>;
    /// Starts a checkpoint that [`World::checkpoint`] will collect.
    fn begin_checkpoint(&mut self, state: &State, scope: Scope);
    fn checkpoint(&mut self, journal: &mut Journal, scope: &Scope) -> Result<TreeId>;
    fn set_up(&mut self, journal: &mut Journal) -> Result<()>;
    fn run_hooks(&mut self, journal: &mut Journal, point: HookPoint) -> Result<Option<String>>;
    /// Returns the reply, or the failure, as an event.
    fn call_model(&mut self, journal: &mut Journal) -> Result<Event>;
    fn summarise(&mut self, journal: &mut Journal, planned: Compaction) -> Result<Event>;
    fn wait(&mut self, journal: &mut Journal, until: Millis, why: &str) -> Result<()>;
    /// The inner error says why the call is malformed.
    fn decide(
        &mut self,
        journal: &mut Journal,
        call: &ToolCall,
    ) -> Result<Result<Decision, String>>;
    fn ask(
        &mut self,
        journal: &mut Journal,
        call: &ToolCall,
        decision: &Decision,
    ) -> Option<Answer>;
    /// Changes nothing. The error is the result of a call that cannot even start.
    fn intend(&mut self, state: &State, permit: &Permit) -> Result<Intent, ToolResult>;
    /// Results come in the order of the calls. An error leaves its call in flight.
    fn execute(
        &mut self,
        journal: &mut Journal,
        calls: &[(Permit, Intent)],
    ) -> Vec<Result<ToolResult>>;
    fn evidence(&mut self, journal: &mut Journal, intent: &Intent) -> Result<Evidence>;
    fn verify(&mut self, journal: &mut Journal) -> Result<Report>;
    /// Lists the run's changes and puts them on its branch.
    fn hand_over(&mut self, journal: &mut Journal) -> Result<()>;
}

/// Brings the run to rest in a way that only an adapter can see the need for.
#[derive(Debug)]
pub struct Pause(pub Ending);

impl std::fmt::Display for Pause {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.phase().fmt(out)
    }
}

impl std::error::Error for Pause {}

/// Returns when the run is at rest. An error means that nothing more can be stored.
pub fn drive(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    loop {
        let effect = journal.state().next();
        if effect == Effect::Rest {
            return journal.commit();
        }
        match step(journal, world, effect) {
            Ok(()) => {}
            Err(error) if journal.is_spoilt() => return Err(error),
            Err(error) => rest(journal, world, ending_for(&error))?,
        }
    }
}

#[expect(clippy::disallowed_methods)]
fn step(journal: &mut Journal, world: &mut dyn World, effect: Effect) -> Result<()> {
    // A command in flight is settled first, also when a person is asking to stop.
    if !matches!(effect, Effect::Record(_) | Effect::Recover(..)) {
        world.halted()?;
    }
    let listens = matches!(
        effect,
        Effect::CallModel
            | Effect::Decide(_)
            | Effect::Verify
            | Effect::Record(Event::Ended { .. })
    );
    if listens && journal.deliver()? {
        return Ok(());
    }
    // These only look, so what came before can share a sync with whatever acts on them. The world
    // commits by itself before a look that takes long.
    if !matches!(
        effect,
        Effect::Record(_)
            | Effect::Prepare
            | Effect::Decide(_)
            | Effect::Checkpoint(_)
            | Effect::RunTools(_)
            | Effect::CallModel
    ) {
        journal.commit()?;
    }
    let event = match effect {
        Effect::Rest => return Ok(()),
        Effect::Record(Event::Ended { ending }) => return rest(journal, world, ending),
        Effect::Record(event) => event,
        Effect::Prepare => {
            let (prompt, checks) = world.prepare(journal)?;
            Event::Prepared { prompt, checks }
        }
        Effect::Checkpoint(scope) => Event::Checkpointed {
            tree: world.checkpoint(journal, &scope)?,
        },
        Effect::SetUp => return world.set_up(journal),
        Effect::RunHooks(event) => Event::HooksFinished {
            event,
            output: world.run_hooks(journal, event)?,
        },
        Effect::CallModel => {
            journal.commit()?;
            journal
                .state()
                .checkpoint_due()
                .into_iter()
                .for_each(|scope| world.begin_checkpoint(journal.state(), scope));
            world.call_model(journal)?
        }
        Effect::Summarise(planned) => world.summarise(journal, planned)?,
        Effect::Wait { until, error } => {
            world.wait(journal, until, &error.message)?;
            Event::Waited
        }
        Effect::Decide(call) => match world.decide(journal, &call)? {
            Ok(decision) => Event::ToolDecided {
                call: call.id,
                decision,
            },
            Err(error) => Event::ToolRejected {
                call: call.id,
                error,
            },
        },
        Effect::Ask(call, decision) => match world.ask(journal, &call, &decision) {
            Some(answer) => Event::AskAnswered {
                call: call.id,
                answer,
            },
            None if journal.deliver()? => return Ok(()),
            None => {
                return world
                    .halted()
                    .map_err(Into::into)
                    .and_then(|()| rest(journal, world, Ending::WaitingApproval));
            }
        },
        Effect::RunTools(permits) => return run_tools(journal, world, permits),
        Effect::Recover(call, intent) => return recover(journal, world, &call, &intent),
        Effect::Verify => Event::GateClosed {
            report: world.verify(journal)?,
        },
    };
    journal.record(event)
}

fn run_tools(journal: &mut Journal, world: &mut dyn World, permits: Vec<Permit>) -> Result<()> {
    let mut started = Vec::new();
    for permit in permits {
        let call = permit.call().id.clone();
        match world.intend(journal.state(), &permit) {
            Ok(intent) => {
                journal.record(Event::ToolStarted {
                    call,
                    intent: intent.clone(),
                })?;
                started.push((permit, intent));
            }
            Err(result) => journal.record(Event::ToolFinished { call, result })?,
        }
    }
    journal.commit()?;
    let mut outcome = Ok(());
    for ((permit, _), result) in started.iter().zip(world.execute(journal, &started)) {
        match result {
            Ok(result) => journal.record(Event::ToolFinished {
                call: permit.call().id.clone(),
                result,
            })?,
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}

fn recover(
    journal: &mut Journal,
    world: &mut dyn World,
    call: &ToolCall,
    intent: &Intent,
) -> Result<()> {
    let evidence = world.evidence(journal, intent)?;
    journal.commit_one(machine::recover(
        &call.id,
        intent,
        journal.state().hooked(),
        evidence,
    ))
}

/// Settles what a dead owner left in flight, and saves the files as they are now.
pub fn catch_up(journal: &mut Journal, world: &mut dyn World) -> Result<()> {
    if let Some((call, intent)) = journal
        .state()
        .in_flight()
        .map(|(call, intent)| (call.clone(), intent.clone()))
    {
        recover(journal, world, &call, &intent)?;
    }
    if journal.state().keeps_checkpoints()
        && journal.state().timeline.tree().is_some()
        && journal.state().disposal.is_none()
    {
        let tree = world.checkpoint(journal, &Scope::Everything)?;
        if journal.state().checkpoint_due().is_some()
            || journal.state().timeline.tree() != Some(&tree)
        {
            journal.record(Event::Checkpointed { tree })?;
        }
    }
    Ok(())
}

pub fn rest(journal: &mut Journal, world: &mut dyn World, ending: Ending) -> Result<()> {
    let mut save = |journal: &mut Journal| {
        let due = journal
            .state()
            .checkpoint_due()
            .filter(|_| journal.state().in_flight().is_none());
        if let Some(scope) = due.filter(|_| journal.state().timeline.tree().is_some()) {
            let tree = world.checkpoint(journal, &scope)?;
            journal.record(Event::Checkpointed { tree })?;
        }
        journal.commit()?;
        world.hand_over(journal)
    };
    // The work is in the workspace either way, so the outcome stands.
    match save(journal) {
        Err(error) if journal.is_spoilt() => return Err(error),
        Err(error) => journal.record(Event::Noted {
            text: format!("The run's latest changes are not listed or on its branch: {error:#}"),
        })?,
        Ok(()) => {}
    }
    journal.commit_one(Event::Ended { ending })
}

fn ending_for(error: &anyhow::Error) -> Ending {
    match (
        error.downcast_ref(),
        error.downcast_ref(),
        error.downcast_ref::<Problem>(),
    ) {
        (Some(Halt::Interrupt), ..) => Ending::Interrupted,
        (Some(Halt::Cancel), ..) => Ending::Cancelled,
        (_, Some(Pause(ending)), _) => ending.clone(),
        (_, _, problem) => {
            let class = match error.to_string() {
                message if message.starts_with("sandbox") => "sandbox",
                _ if problem.is_some_and(|problem| problem.usage) => "settings",
                _ => "system",
            };
            let hint = problem
                .map(|problem| format!("; {}", problem.hint))
                .unwrap_or_default();
            Ending::Failed {
                reason: class.into(),
                message: format!("{error:#}{hint}"),
            }
        }
    }
}
