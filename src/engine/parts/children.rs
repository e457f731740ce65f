//! Starts and resumes sub-agents. Each is a run with a journal of its own.

use anyhow::Result;

use super::{Files, Shared};
use crate::config::Config;
use crate::domain::*;
use crate::engine::secrets::Secrets;
use crate::engine::world::Pause;
use crate::engine::{Agent, Run, Silent, driver};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::tools;

/// All that it takes to run a child. It can be shared between threads.
pub struct Delegation<'a> {
    agent: &'a Agent,
    interrupt: &'a Interrupt,
    main_provider: &'a str,
    parent: &'a State,
    report_bytes_max: usize,
}

fn model_of(config: &Config, parent: &State, role: &Role) -> Result<Option<Model>> {
    let main = parent.model().map(Model::id).unwrap_or_default();
    role.model
        .as_ref()
        .map(|id| config.model(id, &main))
        .transpose()
}

/// `siblings` start together.
pub fn spec_of(
    shared: &Shared,
    parent: &State,
    call: &tools::Agent,
    id: &RunId,
    siblings: u32,
) -> Result<RunSpec> {
    let role = shared.role(call.role()).map_err(anyhow::Error::msg)?;
    let model = model_of(&shared.config, parent, &role)?;
    Ok(parent.child_spec(id, &call.task, role, model, siblings))
}

impl<'a> Delegation<'a> {
    pub fn new(shared: &'a Shared, main_provider: &'a str, parent: &'a State) -> Self {
        Self {
            agent: &shared.agent,
            interrupt: &shared.interrupt,
            main_provider,
            parent,
            report_bytes_max: shared.output_bytes(),
        }
    }

    /// `None` if it has not been created.
    fn load(&self, id: &RunId) -> Result<Option<Run>> {
        let store = self.agent.store()?;
        if store.find(id.as_str()).is_err() {
            return Ok(None);
        }
        let mut child = Run::load(self.agent, (store, self.agent.claim(id)?), id)?;
        child.answer_to(self.interrupt, self.main_provider);
        Ok(Some(child))
    }

    fn open(&self, spec: RunSpec) -> Result<Run> {
        if let Some(mut child) = self.load(&spec.id)? {
            child.record(Event::SettingsChanged {
                settings: Box::new(spec.settings),
            })?;
            return Ok(child);
        }
        let owned = (self.agent.store()?, self.agent.claim(&spec.id)?);
        Secrets::copy(self.agent, &self.parent.run.id, &spec.id)?;
        let mut child = Run::create(self.agent, owned, spec, Vec::new(), None)?;
        child.answer_to(self.interrupt, self.main_provider);
        Ok(child)
    }

    fn report(&self, child: &Run) -> Result<ToolResult> {
        child
            .state()
            .report_to_parent(self.report_bytes_max)
            .map_err(|ending| match self.interrupt.check() {
                Err(halt) => halt.into(),
                Ok(()) if ending == Ending::Cancelled => Halt::Interrupt.into(),
                Ok(()) => Pause(ending).into(),
            })
    }

    pub fn run(&self, spec: RunSpec) -> Result<ToolResult> {
        let mut child = self.open(spec)?;
        child.drive(&mut Silent)?;
        self.report(&child)
    }

    /// For a child that takes checkpoints of its own. They are added to `events`, whatever happens.
    pub fn run_with(
        &self,
        files: &mut Files,
        spec: RunSpec,
        events: &mut Vec<Event>,
    ) -> Result<ToolResult> {
        let mut child = self.open(spec)?;
        self.lend(files, &mut child, events, |child| {
            child.drive(&mut Silent).map(drop)
        })?;
        self.report(&child)
    }

    /// Settles what the child had in flight, so that nothing of it is still changing files.
    pub fn evidence(
        &self,
        files: &mut Files,
        id: &RunId,
        events: &mut Vec<Event>,
    ) -> Result<Evidence> {
        let Some(mut child) = self.load(id)? else {
            return Ok(Evidence::None);
        };
        self.lend(files, &mut child, events, |child| {
            child.transact(&mut Silent, |journal, parts| {
                driver::come_to_rest(journal, parts)
            })
        })?;
        Ok(Evidence::Child(child.state().spent))
    }

    fn lend(
        &self,
        files: &mut Files,
        child: &mut Run,
        events: &mut Vec<Event>,
        work: impl FnOnce(&mut Run) -> Result<()>,
    ) -> Result<()> {
        std::mem::swap(files, &mut child.parts.files);
        let outcome = work(child);
        std::mem::swap(files, &mut child.parts.files);
        let entries = child.store.entries(child.id(), 0)?;
        events.extend(self.parent.follow_child(child.state(), &entries));
        outcome
    }
}
