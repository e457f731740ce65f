//! The real world: files, commands, models and tools. Each part owns its own state, and starts
//! when it is first needed.

mod checkpoints;
mod checks;
mod child_run;
mod children;
mod commands;
mod fence;
mod files;
mod first_look;
mod hooks;
mod instructions;
mod locks;
mod models;
mod moves;
mod permissions;
mod scans;
mod servers;
mod shared;
mod shell;
mod tool_context;
mod tool_requests;
mod tools;

pub use checks::{Checks, remember_failures};
pub use child_run::{ChildRun, ChildRuns};
pub use commands::Commands;
pub use files::RunFiles;
pub use first_look::{Attendance, first_look};
pub use models::Models;
pub use permissions::Judge;
pub use scans::scan_order;
pub use shared::SharedContext;
pub use shell::finished_command;
use tool_context::ToolContext;
use tools::Tools;

use super::Frontend;
use super::world::{Stop, World};
use crate::domain::*;
use crate::machine::{Effect, State};

/// The [`World`] of a real run. It passes each effect to the part that performs it.
pub struct Parts {
    pub shared: SharedContext,
    pub models: Models,
    /// Dropped before the commands, whose keeper ends the tools' servers.
    tools: Tools,
    commands: Commands,
    checks: Checks,
    pub files: RunFiles,
}

impl Parts {
    pub fn new(shared: SharedContext, models: Models) -> Self {
        Self {
            shared,
            models,
            tools: Tools::default(),
            commands: Commands::default(),
            checks: Checks::default(),
            files: RunFiles::default(),
        }
    }

    /// Takes over the run's latest settings and place, and drops what was set up for earlier ones.
    fn follow(&mut self, state: &State) {
        let known = &self.shared.run;
        let run = &state.run;
        self.shared.window = state.model().map(Model::window);
        if known.settings == run.settings && known.place == run.place {
            return;
        }
        if model_addresses(known) != model_addresses(run) {
            self.models.disconnect();
        }
        let keeper_of = |run| commands::keeper_setup(&self.shared.agent, run).sandbox;
        let needs_new_keeper = keeper_of(known) != keeper_of(run) || known.place != run.place;
        let needs_new_fence = needs_new_keeper
            || known.settings.sandbox != run.settings.sandbox
            || known.settings.extensions != run.settings.extensions
            || known.settings.permissions.deny != run.settings.permissions.deny;
        if needs_new_keeper {
            self.end_processes();
            self.files.close();
        }
        self.shared.run = run.clone();
        if needs_new_fence {
            self.commands.fencing.forget_survey();
            // A call that was judged with it may be about to run.
            if self.shared.sight.take().is_some() {
                _ = self.commands.sight(&self.shared);
            }
        }
    }

    /// Ends the terminals that a killed agent left.
    pub fn dismiss_earlier_keeper(&self) {
        self.commands.dismiss_earlier_keeper(&self.shared);
    }

    fn end_processes(&mut self) {
        self.tools = Tools::default();
        self.commands = Commands::default();
        self.checks = Checks::default();
    }

    fn tool_context<'a>(
        &'a mut self,
        state: &'a State,
        progress: &'a mut dyn Frontend,
    ) -> (&'a mut Tools, ToolContext<'a>) {
        let tool_context = ToolContext {
            shared: &self.shared,
            commands: &mut self.commands,
            files: &mut self.files,
            main_provider: &self.models.main_provider,
            state,
            progress,
        };
        (&mut self.tools, tool_context)
    }

    /// Performs one of the effects that run checks.
    fn serve_gate(
        &mut self,
        effect: Effect,
        state: &State,
        progress: &mut dyn Frontend,
    ) -> anyhow::Result<Vec<Event>> {
        let Self {
            shared,
            commands,
            checks,
            files,
            ..
        } = self;
        let event = match effect {
            Effect::StartBaselines(orders) => {
                let around = files
                    .workspace(shared, state)?
                    .own_surroundings(&state.ledger, &state.installs);
                let mut judge = Judge::of_run(shared, commands, files, state);
                return checks.plan_baselines(&mut judge, around, orders);
            }
            Effect::Survey { checked } => {
                // The model may have made an environment since.
                commands.fencing.variables = None;
                let workspace = files.workspace(shared, state)?;
                checks.survey(shared, workspace, state, checked.as_ref())?
            }
            Effect::PlanTrial(order) if checks.must_wait(&order) => {
                return checks.wait(shared, progress);
            }
            Effect::PlanTrial(order) => {
                checks.plan_trial(&mut Judge::of_run(shared, commands, files, state), &order)?
            }
            Effect::RunTrial(order, decision) => {
                let workspace = files.workspace(shared, state)?;
                checks.run_trial(shared, commands, workspace, (&order, &decision), progress)?
            }
            Effect::ReadTests(order) => {
                let objects = &files.workspace(shared, state)?.objects;
                let reading = crate::verify::read_tests(objects, &order)?;
                Event::TestsRead { reading }
            }
            other => anyhow::bail!("{other:?} is no effect of the gate"),
        };
        Ok(vec![event])
    }

    fn serve_operation(
        &mut self,
        effect: Effect,
        state: &State,
        progress: &mut dyn Frontend,
    ) -> anyhow::Result<Vec<Event>> {
        let Self {
            shared,
            commands,
            files,
            ..
        } = self;
        match effect {
            Effect::LockCheckout => {
                commands.dismiss_earlier_keeper(shared);
                files.lock_for_operation(shared, progress)
            }
            Effect::ReleaseCheckout => {
                files.release_operation();
                Ok(Vec::new())
            }
            Effect::Plan(wish, overlap) => moves::plan(shared, files, state, wish, overlap),
            Effect::MoveFiles(plan, side) => moves::move_files(shared, files, &plan, side),
            Effect::Commit(plan) => moves::commit(shared, files, &plan),
            Effect::Uncommit(plan) => moves::uncommit(shared, &plan),
            Effect::PutAway => {
                self.end_processes();
                self.dismiss_earlier_keeper();
                moves::put_away(&self.shared, &mut self.files, state)
            }
            other => anyhow::bail!("{other:?} is no effect of an operation"),
        }
    }

    fn dispatch(
        &mut self,
        effect: Effect,
        state: &State,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>, Stop> {
        let Self {
            shared,
            models,
            commands,
            checks,
            files,
            ..
        } = self;
        let event = match effect {
            Effect::Record(event) => event,
            Effect::Prepare => {
                let (prompt, checks) = first_look(shared, commands, Attendance::of(progress));
                Event::Prepared { prompt, checks }
            }
            Effect::Checkpoint(look) => {
                let events = files.checkpoint(shared, state, &look, progress)?;
                commands.take_note_of(files.secret_files(), state.is_setting_up());
                return Ok(events);
            }
            Effect::TallyBatch(batch) => {
                let (tokens, cost_usd) = shared.store()?.batch_spent(&batch.name, &state.run.id)?;
                Event::BatchTallied { tokens, cost_usd }
            }
            Effect::CallModel => {
                files.look_meanwhile(shared, state);
                checks.go_on(shared);
                let baselines = checks.take_results();
                if !baselines.is_empty() {
                    return Ok(baselines);
                }
                return Ok(models.next_reply(shared, state, progress)?);
            }
            Effect::Summarise(planned) => {
                files.look_meanwhile(shared, state);
                models.summarise(shared, state, planned, progress)?
            }
            Effect::Wait { until, why } => {
                files.look_meanwhile(shared, state);
                shared.wait(until, &why, progress)?;
                Event::Waited
            }
            Effect::Decide(call) => {
                tool_requests::decide(&mut self.tool_context(state, progress).1, call)?
            }
            Effect::Ask(call, decision) => {
                files.release_change();
                match tool_requests::ask(shared, state, &call, &decision, progress) {
                    Some(answered) => answered,
                    None => return Ok(Vec::new()),
                }
            }
            Effect::Intend(permits) => {
                let (tools, mut tool_context) = self.tool_context(state, progress);
                return Ok(tools.intend(&mut tool_context, &permits)?);
            }
            Effect::RunTools(calls) => {
                let (tools, mut tool_context) = self.tool_context(state, progress);
                return tools.run(&mut tool_context, &calls);
            }
            Effect::CloseCall(call, result) => {
                let (tools, mut tool_context) = self.tool_context(state, progress);
                tools.close(&mut tool_context, call, result)
            }
            Effect::Recover(call, intent) => {
                let (_, mut tool_context) = self.tool_context(state, progress);
                return Ok(tools::recover(&mut tool_context, &call, &intent)?);
            }
            Effect::RunHook(hook) => hooks::run_hook(shared, commands, state, &hook, progress)?,
            Effect::StartBaselines(_)
            | Effect::Survey { .. }
            | Effect::PlanTrial(_)
            | Effect::RunTrial(..)
            | Effect::ReadTests(_) => return Ok(self.serve_gate(effect, state, progress)?),
            Effect::HandOver => {
                checks.stop();
                commands.deliver_named_files(shared, state);
                return Ok(files.hand_over(shared, state)?);
            }
            Effect::LockCheckout
            | Effect::ReleaseCheckout
            | Effect::Plan(..)
            | Effect::MoveFiles(..)
            | Effect::Commit(_)
            | Effect::Uncommit(_)
            | Effect::PutAway => return Ok(self.serve_operation(effect, state, progress)?),
        };
        Ok(vec![event])
    }
}

/// Each model's id and address.
fn model_addresses(run: &RunSpec) -> Vec<(String, String)> {
    let models = run.settings.models.iter();
    models
        .map(|model| (model.id(), model.base_url.clone()))
        .collect()
}

impl World for Parts {
    fn perform(
        &mut self,
        effect: Effect,
        state: &State,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>, Stop> {
        self.follow(state);
        let outcome = self.dispatch(effect, state, progress);
        let notes = self.commands.take_events().into_iter();
        match outcome {
            Ok(events) => Ok(notes.chain(events).collect()),
            Err(Stop { events, error }) => Err(Stop {
                events: notes.chain(events).collect(),
                error,
            }),
        }
    }

    fn halted(&self) -> Result<(), Halt> {
        self.shared.interrupt.check()
    }
}
