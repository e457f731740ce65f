//! A run that this process owns: how it is put together, and how its journal is written.
//! What can be done with one is in `control.rs`, `approvals.rs`, `adjust.rs` and `changes.rs`.

use anyhow::Result;

use super::driver;
use super::journal::{Backing, Journal};
use super::parts::{ChildRun, ChildRuns, Models, Parts, RunFiles, SharedContext};
use super::secrets::Secrets;
use super::{Agent, Frontend, Silent};
use crate::config::Config;
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::store::{Claim, Store};
use crate::workspace::Spares;

/// One task or conversation, from [`Agent::create`] or [`Agent::open`]. No other process can drive
/// it until this is dropped.
pub struct Run {
    pub(super) agent: Agent,
    pub(super) state: State,
    /// Entries that go to disk with the next commit. A new run starts with one sync this way.
    pub(super) unsaved: Vec<Entry>,
    pub(super) parts: Parts,
    pub(super) store: Store,
    /// Last, so that the run is free only when its keeper is gone.
    _claim: Claim,
}

impl Drop for Run {
    /// Removes the spare copies of ignored files. They are no longer needed once every change is in
    /// a checkpoint, which keeps what the change displaced.
    fn drop(&mut self) {
        if !self.state.phase.is_working() {
            self.parts.dismiss_earlier_keeper();
        }
        if self.state.run.place.in_place()
            && !self.state.phase.is_working()
            && !self.state.has_unsettled_changes()
        {
            _ = Spares::remove(&self.agent.dirs.checkpoints(self.id()));
        }
    }
}

impl Run {
    /// A run whose journal starts with its creation and then `more`. Nothing is stored yet.
    pub(super) fn create(
        agent: &Agent,
        owned: (Store, Claim),
        spec: RunSpec,
        more: Vec<Event>,
        config: Config,
    ) -> Result<Self> {
        let shared = Self::share(agent, config, &spec)?;
        let mut events = vec![Event::RunCreated {
            run: Box::new(spec),
        }];
        events.extend(more);
        let mut entries = Vec::new();
        for (mut event, seq) in events.into_iter().zip(1..) {
            shared.secrets.take_out_of(&mut event)?;
            entries.push(Entry {
                event,
                seq,
                at: agent.now(),
            });
        }
        let state = State::fold(&entries)?;
        Ok(Self::new(owned, shared, state, entries))
    }

    /// A run with a journal from elsewhere. Nothing is stored yet.
    pub(super) fn from_entries(
        agent: &Agent,
        owned: (Store, Claim),
        entries: Vec<Entry>,
        config: Config,
    ) -> Result<Self> {
        let state = State::fold(&entries)?;
        let shared = Self::share(agent, config, &state.run)?;
        Ok(Self::new(owned, shared, state, entries))
    }

    /// A run as the store has it.
    pub(super) fn load(agent: &Agent, (store, claim): (Store, Claim), id: &RunId) -> Result<Self> {
        let state = agent.view(&store, id)?;
        let shared = Self::share(agent, agent.config_of(&state.run)?, &state.run)?;
        let mut run = Self::new((store, claim), shared, state, Vec::new());
        // On a resume, the environment may be set up for another provider by now.
        if let Some(model) = agent.variables.get("CODEAGENT_MODEL")
            && let Some(prefix) = model.split('/').next()
            && let Ok((name, _)) = run.parts.shared.config.provider(prefix)
        {
            run.parts.models.main_provider = name;
        }
        Ok(run)
    }

    fn share(agent: &Agent, config: Config, spec: &RunSpec) -> Result<SharedContext> {
        let interrupt = Interrupt::open(&agent.signal_path(&spec.id))?;
        let mut shared = SharedContext::new(agent, config, spec.clone(), interrupt);
        shared.child_runs = Some(ChildRuns {
            load: SubAgentRun::load,
            create: SubAgentRun::create,
        });
        Ok(shared)
    }

    fn new(
        (mut store, claim): (Store, Claim),
        shared: SharedContext,
        state: State,
        unsaved: Vec<Entry>,
    ) -> Self {
        let main_provider = match state.run.settings.models.first() {
            Some(model) => model.provider.clone(),
            None => String::new(),
        };
        store.interrupt = Some(shared.interrupt.clone());
        Self {
            agent: shared.agent.clone(),
            state,
            unsaved,
            parts: Parts::new(shared, Models::new(main_provider)),
            store,
            _claim: claim,
        }
    }

    /// The id by which [`Agent::open`] finds the run again.
    pub fn id(&self) -> &RunId {
        &self.state.run.id
    }

    /// What the run's journal adds up to.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The run at a glance: its status, changed files, checks and cost.
    pub fn summary(&self) -> Summary {
        self.state.summary()
    }

    /// The run's journal, from its first entry.
    pub fn entries(&self) -> Result<Vec<Entry>, Error> {
        let mut entries = self.store.entries(self.id(), 0)?;
        entries.extend_from_slice(&self.unsaved);
        Ok(entries)
    }

    /// A handle that stops the run cleanly when it is raised, from any thread.
    pub fn interrupt(&self) -> &Interrupt {
        &self.parts.shared.interrupt
    }

    /// Runs `work`, and commits what it recorded.
    pub(super) fn transact<T>(
        &mut self,
        frontend: &mut dyn Frontend,
        work: impl FnOnce(&mut Journal, &mut Parts) -> Result<T>,
    ) -> Result<T> {
        let secrets = self.parts.shared.secrets.clone();
        let backing = Backing {
            log: &self.store,
            clock: &*self.agent.clock,
            secrets: &secrets,
        };
        let mut journal = Journal::open(
            &mut self.state,
            std::mem::take(&mut self.unsaved),
            backing,
            frontend,
        )?;
        let result = work(&mut journal, &mut self.parts);
        let committed = journal.commit();
        // After a failed write, only what is stored counts.
        if journal.is_spoilt()
            && let Ok(stored) = self.agent.view(&self.store, &self.state.run.id)
        {
            self.state = stored;
        }
        let value = result?;
        committed?;
        Ok(value)
    }

    pub(super) fn record(&mut self, event: Event) -> Result<()> {
        self.record_all([event])
    }

    pub(super) fn record_all(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.transact(&mut Silent, |journal, _| {
            for event in events {
                journal.record(event)?;
            }
            Ok(())
        })
    }

    /// Stores a new run without starting it.
    pub(crate) fn save(&mut self) -> Result<Summary> {
        self.record_all([])?;
        Ok(self.state.summary())
    }
}

/// A run that a tool call of another run has started.
struct SubAgentRun(Run);

impl SubAgentRun {
    fn load(agent: &Agent, id: &RunId) -> Result<Option<Box<dyn ChildRun>>> {
        let store = agent.store()?;
        if store.find(id.as_str()).is_err() {
            return Ok(None);
        }
        let run = Run::load(agent, (store, agent.claim(id)?), id)?;
        Ok(Some(Box::new(Self(run))))
    }

    fn create(agent: &Agent, parent: &RunId, spec: RunSpec) -> Result<Box<dyn ChildRun>> {
        let owned = (agent.store()?, agent.claim(&spec.id)?);
        Secrets::copy(agent, parent, &spec.id)?;
        let config = agent.config_of(&spec)?;
        let run = Run::create(agent, owned, spec, Vec::new(), config)?;
        Ok(Box::new(Self(run)))
    }
}

impl ChildRun for SubAgentRun {
    fn state(&self) -> &State {
        &self.0.state
    }

    fn stored_entries(&self) -> Result<Vec<Entry>> {
        self.0.store.entries(self.0.id(), 0)
    }

    fn files(&mut self) -> &mut RunFiles {
        &mut self.0.parts.files
    }

    fn answer_to(&mut self, interrupt: &Interrupt, main_provider: &str) {
        let run = &mut self.0;
        run.parts.shared.interrupt = interrupt.clone();
        run.store.interrupt = Some(interrupt.clone());
        main_provider.clone_into(&mut run.parts.models.main_provider);
    }

    fn record(&mut self, event: Event) -> Result<()> {
        self.0.record(event)
    }

    fn drive(&mut self) -> Result<()> {
        self.0.drive(&mut Silent)?;
        Ok(())
    }

    fn come_to_rest(&mut self) -> Result<()> {
        self.0.transact(&mut Silent, |journal, parts| {
            driver::come_to_rest(journal, parts)
        })
    }
}
