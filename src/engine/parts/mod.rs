//! The real world: files, commands, models and tools. Each part owns its own state, and starts
//! when it is first needed.

mod checks;
mod children;
mod commands;
mod fence;
mod files;
mod first_look;
mod hooks;
mod models;
mod moves;
mod permissions;
mod reader;
mod servers;
mod shared;
mod shell;
mod tools;

pub use checks::{Checks, remember_failures};
pub use commands::Commands;
pub use files::{Files, scan_order};
pub use first_look::first_look;
pub use models::Models;
pub use permissions::Judge;
pub use shared::Shared;
pub use shell::finished_command;
use tools::{Tools, Workshop};

use super::Frontend;
use super::world::{Stop, World};
use crate::domain::*;
use crate::machine::{Effect, State};

pub struct Parts {
    pub shared: Shared,
    pub models: Models,
    /// Before the commands, whose keeper ends the tools' servers.
    tools: Tools,
    commands: Commands,
    checks: Checks,
    pub files: Files,
}

impl Parts {
    pub fn new(shared: Shared, models: Models) -> Self {
        Self {
            shared,
            models,
            tools: Tools::default(),
            commands: Commands::default(),
            checks: Checks::default(),
            files: Files::default(),
        }
    }

    fn follow(&mut self, state: &State) {
        let known = &self.shared.run;
        let run = &state.run;
        self.shared.window = state.model().map(Model::window);
        if known.settings == run.settings && known.place == run.place {
            return;
        }
        let ids = |run: &RunSpec| {
            run.settings
                .models
                .iter()
                .map(|model| (model.id(), model.base_url.clone()))
                .collect::<Vec<_>>()
        };
        if ids(known) != ids(run) {
            self.models.disconnect();
        }
        if known.settings.sandbox != run.settings.sandbox || known.place != run.place {
            self.end_processes();
            self.files.close();
        }
        self.shared.run = run.clone();
    }

    fn end_processes(&mut self) {
        self.tools = Tools::default();
        self.commands = Commands::default();
        self.checks = Checks::default();
    }

    fn workshop<'a>(
        &'a mut self,
        state: &'a State,
        progress: &'a mut dyn Frontend,
    ) -> (&'a mut Tools, Workshop<'a>) {
        let workshop = Workshop {
            shared: &self.shared,
            commands: &mut self.commands,
            files: &mut self.files,
            main_provider: &self.models.main_provider,
            state,
            progress,
        };
        (&mut self.tools, workshop)
    }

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
            Effect::ReadTests(order) => Event::TestsRead {
                reading: crate::verify::read_tests(
                    &files.workspace(shared, state)?.objects,
                    &order,
                )?,
            },
            other => anyhow::bail!("{other:?} is no effect of the gate"),
        };
        Ok(vec![event])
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
            tools,
            commands,
            checks,
            files,
        } = self;
        let event = match effect {
            Effect::Record(event) => event,
            Effect::Prepare => {
                let (prompt, checks) = first_look(shared, commands, progress.attended());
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
            Effect::Decide(call) => tools::decide(&mut self.workshop(state, progress).1, call)?,
            Effect::Ask(call, decision) => {
                files.release_change();
                return Ok(Vec::from_iter(tools::ask(
                    shared, state, &call, &decision, progress,
                )));
            }
            Effect::Intend(permits) => return Ok(tools.intend(shared, state, &permits)),
            Effect::RunTools(calls) => {
                let (tools, mut workshop) = self.workshop(state, progress);
                return tools.run(&mut workshop, &calls);
            }
            Effect::CloseCall(call, result) => {
                let (tools, mut workshop) = self.workshop(state, progress);
                tools.close(&mut workshop, call, result)
            }
            Effect::Recover(call, intent) => {
                return Ok(tools::recover(
                    &mut self.workshop(state, progress).1,
                    &call,
                    &intent,
                )?);
            }
            Effect::RunHook(hook) => hooks::run_hook(shared, commands, state, &hook, progress)?,
            Effect::StartBaselines(_)
            | Effect::Survey { .. }
            | Effect::PlanTrial(_)
            | Effect::RunTrial(..)
            | Effect::ReadTests(_) => return Ok(self.serve_gate(effect, state, progress)?),
            Effect::HandOver => {
                checks.stop();
                return Ok(files.hand_over(shared, state)?);
            }
            Effect::LockCheckout => return Ok(files.lock_for_operation(shared, progress)?),
            Effect::ReleaseCheckout => {
                files.release_operation();
                return Ok(Vec::new());
            }
            Effect::Plan(wish, overlap) => {
                return Ok(moves::plan(shared, files, state, wish, overlap)?);
            }
            Effect::MoveFiles(plan, side) => {
                return Ok(moves::move_files(shared, files, &plan, side)?);
            }
            Effect::Commit(plan) => return Ok(moves::commit(shared, files, &plan)?),
            Effect::Uncommit(plan) => return Ok(moves::uncommit(shared, &plan)?),
            Effect::PutAway => {
                self.end_processes();
                return Ok(moves::put_away(&self.shared, &mut self.files, state)?);
            }
        };
        Ok(vec![event])
    }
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
        let notes = self.commands.take_notes().into_iter();
        let notes = notes.map(|text| Event::Noted { text });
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
