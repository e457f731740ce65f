//! A run that this process owns.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::agent::check_text;
use super::driver;
use super::journal::{Backing, Journal};
use super::parts::{Models, Parts, Shared};
use super::{Agent, Frontend, Options, Silent};
use crate::config::Config;
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::{Effect, State};
use crate::store::{Claim, Store};
use crate::workspace::{self, Origin, Spares};

pub(super) const SIGNAL: &str = "signal";

pub struct Run {
    pub(super) agent: Agent,
    pub(super) state: State,
    /// Entries that go to disk with the next commit. A new run starts with one sync this way.
    unsaved: Vec<Entry>,
    pub(super) parts: Parts,
    pub(super) store: Store,
    /// Last, so that the run is free only when its keeper is gone.
    _claim: Claim,
}

impl Drop for Run {
    /// Once every change is in a checkpoint, what it displaced has been kept.
    fn drop(&mut self) {
        if self.state.run.place.in_place()
            && !self.state.phase.is_working()
            && !self.state.has_unsettled_changes()
        {
            _ = Spares::remove(&self.agent.dirs.checkpoints(self.id()));
        }
    }
}

impl Run {
    pub(super) fn create(
        agent: &Agent,
        owned: (Store, Claim),
        spec: RunSpec,
        more: Vec<Event>,
        config: Option<Config>,
    ) -> Result<Self> {
        let config = config.map_or_else(|| agent.config_of(&spec), Ok)?;
        let shared = Self::share(agent, config, &spec)?;
        let mut entries = Vec::new();
        for (mut event, seq) in [Event::RunCreated {
            run: Box::new(spec),
        }]
        .into_iter()
        .chain(more)
        .zip(1..)
        {
            shared.secrets.take_out_of(&mut event)?;
            entries.push(Entry {
                event,
                seq,
                at: agent.now(),
            });
        }
        Ok(Self::new(owned, shared, State::fold(&entries)?, entries))
    }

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

    pub(super) fn load(agent: &Agent, owned: (Store, Claim), id: &RunId) -> Result<Self> {
        let state = agent.view(&owned.0, id)?;
        let shared = Self::share(agent, agent.config_of(&state.run)?, &state.run)?;
        // On a resume, the environment may be set up for another provider by now.
        let named = agent
            .variables
            .get("CODEAGENT_MODEL")
            .and_then(|id| id.split('/').next());
        let named = named.and_then(|name| shared.config.provider(name).ok());
        let mut run = Self::new(owned, shared, state, Vec::new());
        if let Some((name, _)) = named {
            run.parts.models.main_provider = name;
        }
        Ok(run)
    }

    fn share(agent: &Agent, config: Config, spec: &RunSpec) -> Result<Shared> {
        let interrupt = Interrupt::open(&agent.dirs.run(&spec.id).join(SIGNAL))?;
        Ok(Shared::new(agent, config, spec.clone(), interrupt))
    }

    fn new(
        (mut store, claim): (Store, Claim),
        shared: Shared,
        state: State,
        unsaved: Vec<Entry>,
    ) -> Self {
        let main = state.run.settings.models.first();
        let models = Models::new(main.map(|model| model.provider.clone()).unwrap_or_default());
        store.interrupt = Some(shared.interrupt.clone());
        Self {
            agent: shared.agent.clone(),
            state,
            unsaved,
            parts: Parts::new(shared, models),
            store,
            _claim: claim,
        }
    }

    /// Makes it a sub-agent of the run that has this interrupt and this provider.
    pub(super) fn answer_to(&mut self, interrupt: &Interrupt, main_provider: &str) {
        self.parts.shared.interrupt = interrupt.clone();
        self.store.interrupt = Some(interrupt.clone());
        main_provider.clone_into(&mut self.parts.models.main_provider);
    }

    pub fn id(&self) -> &RunId {
        &self.state.run.id
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Raising it stops the run cleanly, from any thread.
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
        if journal.is_spoilt()
            && let Ok(stored) = self.agent.view(&self.store, &self.state.run.id)
        {
            self.state = stored;
        }
        result.and_then(|value| committed.map(|()| value))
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
    pub fn save(&mut self) -> Result<Summary> {
        self.record_all([])?;
        Ok(self.state.summary())
    }

    /// Works until the run comes to rest: at its end, or to wait for a person or a quota.
    pub fn drive(&mut self, frontend: &mut dyn Frontend) -> Result<Summary> {
        self.drive_waiting(frontend, Duration::ZERO)
    }

    /// Also sleeps through quotas that return within `patience`.
    pub fn drive_waiting(
        &mut self,
        frontend: &mut dyn Frontend,
        patience: Duration,
    ) -> Result<Summary> {
        self.complete_rollback()?;
        self.require_open()?;
        self.follow_head()?;
        let clock = self.agent.clock.clone();
        self.transact(frontend, |journal, parts| {
            driver::resume(journal, parts)?;
            while let Some(Ending::WaitingQuota { until, message }) = journal.state().ending.clone()
                && Duration::from_millis((until - clock.now()).max(1) as u64) <= patience
            {
                match parts.shared.wait(until, &message, journal.split().1) {
                    Ok(()) => driver::resume(journal, parts)?,
                    Err(halt) => journal.record(Event::Ended {
                        ending: driver::ending_for(&halt.into()),
                    })?,
                }
            }
            Ok(journal.state().summary())
        })
    }

    /// A run that has waited in the queue starts from the commit that the checkout is on now.
    fn follow_head(&mut self) -> Result<()> {
        let state = &self.state;
        if state.phase != Phase::Queued
            || !self.unsaved.is_empty()
            || state.timeline.tree().is_some()
        {
            return Ok(());
        }
        let place = &state.run.place;
        match Origin::open(&place.origin).map(|origin| origin.head()) {
            Ok(head) if head != place.head => self.record(Event::Relocated {
                place: Place {
                    head,
                    ..place.clone()
                },
            }),
            _ => Ok(()),
        }
    }

    /// Fails for a run that was cancelled, applied or discarded.
    pub fn require_open(&self) -> Result<()> {
        let id = self.id();
        let fork = format!("`codeagent fork {id}` starts a new run from where it ended");
        match (
            self.state.unfinished().map(|plan| plan.goal),
            self.state.disposal,
        ) {
            (Some(Goal::Rollback { .. }), _) => Ok(()),
            (Some(_), _) => Err(self.state.unfinished_problem()),
            (None, Some(how)) => Err(Problem::failure(
                format!("run {id} was {how}"),
                format!("{fork}, and `codeagent undo {id}` reopens this one"),
            )),
            (None, None) if self.state.phase == Phase::Cancelled => {
                Err(Problem::failure(format!("run {id} was cancelled"), fork))
            }
            (None, None) => Ok(()),
        }
    }

    /// A follow-up, for the next [`Run::drive`].
    pub fn send(&mut self, text: &str, images: Vec<Image>) -> Result<()> {
        check_text(text)?;
        self.complete_rollback()?;
        self.require_open()?;
        self.transact(&mut Silent, |journal, _| {
            journal.deliver()?;
            journal.record(Event::MessageSent {
                text: text.to_owned(),
                images,
            })
        })
    }

    /// Something that the model hears with the next message.
    pub fn tell(&mut self, text: &str) -> Result<()> {
        self.record(Event::Told {
            text: text.to_owned(),
        })
    }

    /// Prepares a resume by a person in `dir`: their choices, a repository that has moved, and a
    /// quota that may be back early.
    pub fn adjust(&mut self, options: &Options, dir: &Path) -> Result<()> {
        self.relocate(dir)?;
        let mut settings = self.state.run.settings.clone();
        options.apply(
            &mut settings,
            &self.state.run.place.subdir,
            &self.agent.tool_names(),
        )?;
        let Parts { shared, models, .. } = &mut self.parts;
        let mut events = Vec::new();
        if options.model.is_some() || settings.models.is_empty() {
            let notes = self.agent.choose_models(
                &shared.config,
                &self.store,
                options.model.as_deref(),
                &mut settings,
            )?;
            events.extend(notes.into_iter().map(|text| Event::Noted { text }));
            models
                .main_provider
                .clone_from(&settings.models[0].provider);
        }
        // A server may be back on another port.
        if let Some(address) = self.agent.variables.get("CODEAGENT_BASE_URL") {
            for model in settings.models.iter_mut().chain(&mut settings.cheap_model) {
                if model.provider == models.main_provider {
                    address
                        .trim_end_matches('/')
                        .clone_into(&mut model.base_url);
                }
            }
        }
        if settings != self.state.run.settings {
            models.disconnect();
            events.push(Event::SettingsChanged {
                settings: Box::new(settings),
            });
        }
        let has_own_budget = options.max_cost.is_some() || options.max_tokens.is_some();
        if has_own_budget && self.state.binding_batch().is_some() {
            events.push(Event::BatchLeft);
        }
        models.doubts_quota = true;
        self.record_all(events)
    }

    /// Follows a repository that has moved to the one around `dir`.
    pub fn relocate(&mut self, dir: &Path) -> Result<()> {
        let Some(place) = super::look::moved_place(&self.state.run, dir)? else {
            return Ok(());
        };
        if !place.in_place() && place.workdir.is_dir() {
            workspace::borrow_objects(&Origin::open(&place.origin)?, &place.workdir)?;
        }
        self.record(Event::Relocated { place })?;
        self.parts.shared.config = self.agent.config_of(&self.state.run)?;
        Ok(())
    }

    /// Answers the call that waits. The answer is for that call alone.
    pub fn answer(&mut self, answer: Answer) -> Result<()> {
        self.require_open()?;
        let id = self.id();
        let (call, _) = self.state.question().ok_or_else(|| {
            Problem::failure(
                format!("run {id} is not asking for anything"),
                format!("`codeagent status {id}` shows where it stands"),
            )
        })?;
        self.record(Event::AskAnswered {
            call: call.id.clone(),
            answer,
        })
    }

    /// Approves the call that waits. Or else accepts the receipt's changed tests, old failures and
    /// uncovered files, and so finishes the run. The failures become known for the repository.
    pub fn approve(&mut self) -> Result<()> {
        if !matches!(self.state.ending, Some(Ending::Unverified { reason }) if reason.can_be_approved())
        {
            return self.answer(Answer::Approve { rules: Vec::new() });
        }
        self.come_to_rest()?;
        let report = self.state.timeline.current_report().ok_or_else(|| {
            Problem::failure(
                "the files have changed since the checks ran",
                format!("`codeagent verify {}` runs them again", self.id()),
            )
        })?;
        let mut accepted = report.clone();
        accepted.accept();
        let ending = match accepted.verdict(true) {
            Ok(tree) => Ending::Finished { tree },
            Err(reason) => Ending::Unverified { reason },
        };
        let origin = &self.state.run.place.origin;
        super::parts::remember_failures(&self.agent.store()?, origin, &report.checks)?;
        let mut events = Vec::new();
        if !report.test_changes.is_empty() {
            events.push(Event::TestChangesAccepted);
        }
        events.extend([Event::GapsAccepted, Event::Ended { ending }]);
        self.record_all(events)
    }

    /// Runs the gate alone, with no model.
    pub fn verify(&mut self, frontend: &mut dyn Frontend) -> Result<Summary> {
        self.require_open()?;
        self.come_to_rest()?;
        if self.state.prompt.is_none()
            || !self.state.keeps_checkpoints()
            || self.state.has_open_calls()
        {
            return Err(Problem::failure(
                format!("run {} has nothing to verify yet", self.id()),
                "resume it first",
            ));
        }
        self.record(Event::VerifyRequested)?;
        self.drive(frontend)
    }

    /// Shortens the history now. Returns whether there was anything to gain.
    pub fn compact(&mut self, frontend: &mut dyn Frontend) -> Result<bool> {
        self.transact(frontend, |journal, parts| {
            let epoch = journal.state().epoch;
            // A summary may have to wait its turn first.
            while journal.state().epoch == epoch {
                match journal.state().make_room(true) {
                    Some(effect @ (Effect::Summarise(_) | Effect::Record(_))) => {
                        driver::perform(journal, parts, effect)?;
                    }
                    _ => return Ok(false),
                }
            }
            Ok(true)
        })
    }

    /// Brings a run whose process died to rest, and saves the files as they are.
    pub(super) fn come_to_rest(&mut self) -> Result<()> {
        if self.state.unfinished().is_some() {
            return Err(self.state.unfinished_problem());
        }
        self.transact(&mut Silent, |journal, parts| {
            driver::come_to_rest(journal, parts)
        })
    }

    pub(super) fn cancel(mut self) -> Result<Summary> {
        if matches!(
            self.state.phase,
            Phase::Cancelled | Phase::Finished | Phase::Answered | Phase::Unverified
        ) {
            return Ok(self.state.summary());
        }
        if self.state.unfinished().is_some() {
            return Err(self.state.unfinished_problem());
        }
        // This stops a command that has outlived its agent.
        self.interrupt().raise(Halt::Cancel);
        self.transact(&mut Silent, |journal, parts| {
            if let Err(error) = driver::catch_up(journal, parts) {
                journal.record(Event::Noted {
                    text: format!("{error:#}"),
                })?;
            }
            driver::rest(journal, parts, Ending::Cancelled)
        })?;
        Ok(self.state.summary())
    }
}
