//! Starts and resumes sub-agents. Each is a run with a journal of its own.

use anyhow::{Context, Result};

use super::child_run::{ChildRun, ChildRuns, OpenChild};
use super::{RunFiles, SharedContext};
use crate::config::Config;
use crate::domain::*;
use crate::engine::Agent;
use crate::engine::world::Pause;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::tools;

/// All that it takes to run a child. It can be shared between threads.
pub struct Delegation<'a> {
    agent: &'a Agent,
    child_runs: Option<ChildRuns>,
    interrupt: &'a Interrupt,
    main_provider: &'a str,
    parent: &'a State,
    report_bytes_max: usize,
}

/// The role's own model, if it names one.
fn model_of(config: &Config, parent: &State, role: &Role) -> Result<Option<Model>> {
    let Some(id) = &role.model else {
        return Ok(None);
    };
    let main = parent.model().map(Model::id).unwrap_or_default();
    Ok(Some(config.model(id, &main)?))
}

/// What the child that `call` asks for is created from. `siblings` is how many start together.
pub fn spec_of(
    shared: &SharedContext,
    parent: &State,
    call: &tools::SubTask,
    id: &RunId,
    siblings: u32,
) -> Result<RunSpec> {
    let role = shared.role(&call.role).map_err(anyhow::Error::msg)?;
    let model = model_of(&shared.config, parent, &role)?;
    Ok(parent.child_spec(id, &call.task, role, model, siblings))
}

impl<'a> Delegation<'a> {
    pub fn new(shared: &'a SharedContext, main_provider: &'a str, parent: &'a State) -> Self {
        Self {
            agent: &shared.agent,
            child_runs: shared.child_runs,
            interrupt: &shared.interrupt,
            main_provider,
            parent,
            report_bytes_max: shared.output_bytes(),
        }
    }

    fn child_runs(&self) -> Result<ChildRuns> {
        self.child_runs.context("only a run can have sub-agents")
    }

    /// `None` if the child has not been created.
    fn load(&self, id: &RunId) -> Result<Option<OpenChild>> {
        let load = self.child_runs()?.load;
        let Some(mut child) = load(self.agent, id)? else {
            return Ok(None);
        };
        child.answer_to(self.interrupt, self.main_provider);
        Ok(Some(child))
    }

    /// Resumes the child under the settings of `spec`, or else creates it.
    fn open(&self, spec: RunSpec) -> Result<OpenChild> {
        if let Some(mut child) = self.load(&spec.id)? {
            child.record(Event::SettingsChanged {
                settings: Box::new(spec.settings),
            })?;
            return Ok(child);
        }
        let create = self.child_runs()?.create;
        let mut child = create(self.agent, &self.parent.run.id, spec)?;
        child.answer_to(self.interrupt, self.main_provider);
        Ok(child)
    }

    /// The result of the call, or an error that brings the parent to rest as well.
    fn report(&self, child: &dyn ChildRun) -> Result<ToolResult> {
        let ending = match child.state().report_to_parent(self.report_bytes_max) {
            Ok(result) => return Ok(result),
            Err(ending) => ending,
        };
        self.interrupt.check()?;
        if ending == Ending::Cancelled {
            return Err(Halt::Interrupt.into());
        }
        Err(Pause(ending).into())
    }

    /// Runs a child that takes no checkpoints.
    pub fn run(&self, spec: RunSpec) -> Result<ToolResult> {
        let mut child = self.open(spec)?;
        child.drive()?;
        self.report(child.as_ref())
    }

    /// Runs a child that takes checkpoints. They are added to `events`, whatever happens.
    pub fn run_with(
        &self,
        files: &mut RunFiles,
        spec: RunSpec,
        events: &mut Vec<Event>,
    ) -> Result<ToolResult> {
        let mut child = self.open(spec)?;
        self.lend(files, &mut child, events, |child| child.drive())?;
        self.report(child.as_ref())
    }

    /// Settles what the child had in flight, so that nothing of it is still changing files.
    pub fn evidence(
        &self,
        files: &mut RunFiles,
        id: &RunId,
        events: &mut Vec<Event>,
    ) -> Result<Evidence> {
        let Some(mut child) = self.load(id)? else {
            return Ok(Evidence::None);
        };
        self.lend(files, &mut child, events, |child| child.come_to_rest())?;
        Ok(Evidence::Child(child.state().spent))
    }

    /// Lets the child `work` with the parent's workspace and locks, and adds its checkpoints to
    /// `events`.
    fn lend(
        &self,
        files: &mut RunFiles,
        child: &mut OpenChild,
        events: &mut Vec<Event>,
        work: impl FnOnce(&mut OpenChild) -> Result<()>,
    ) -> Result<()> {
        std::mem::swap(files, child.files());
        let outcome = work(child);
        std::mem::swap(files, child.files());
        let entries = child.stored_entries()?;
        events.extend(self.parent.follow_child(child.state(), &entries));
        outcome
    }
}
