//! A run that this process owns.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::agent::check_text;
use super::driver::{self, World};
use super::host::Host;
use super::journal::Journal;
use super::{Agent, Frontend, Options, Silent};
use crate::config::Config;
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::{Effect, State};
use crate::store::{Claim, Store};
use crate::workspace::{self, Origin};

pub(super) const SIGNAL: &str = "signal";

pub struct Run {
    pub(super) agent: Agent,
    pub(super) state: State,
    /// Entries that go to disk with the next commit. A new run starts with one sync this way.
    unsaved: Vec<Entry>,
    pub(super) host: Host,
    pub(super) store: Store,
    /// Last, so that the run is free only when its keeper is gone.
    _claim: Claim,
}

impl Run {
    pub(super) fn create(
        agent: &Agent,
        owned: (Store, Claim),
        spec: RunSpec,
        more: Vec<Event>,
        config: Option<Config>,
    ) -> Result<Self> {
        let events = [Event::RunCreated {
            run: Box::new(spec),
        }]
        .into_iter()
        .chain(more);
        let entries = events
            .zip(1..)
            .map(|(event, seq)| Entry {
                event,
                seq,
                at: agent.now(),
            })
            .collect();
        Self::from_entries(agent, owned, entries, config)
    }

    pub(super) fn from_entries(
        agent: &Agent,
        owned: (Store, Claim),
        entries: Vec<Entry>,
        config: Option<Config>,
    ) -> Result<Self> {
        Self::new(agent, owned, State::fold(&entries)?, entries, config)
    }

    pub(super) fn load(agent: &Agent, owned: (Store, Claim), id: &RunId) -> Result<Self> {
        let state = agent.view(&owned.0, id)?;
        Self::new(agent, owned, state, Vec::new(), None)
    }

    fn new(
        agent: &Agent,
        (store, claim): (Store, Claim),
        state: State,
        unsaved: Vec<Entry>,
        config: Option<Config>,
    ) -> Result<Self> {
        let interrupt = Interrupt::open(&agent.dirs.run(&state.run.id).join(SIGNAL))?;
        let config = config.map_or_else(|| agent.config_of(&state.run), Ok)?;
        let host = Host::new(agent, &state, config, interrupt, !unsaved.is_empty());
        Ok(Self {
            agent: agent.clone(),
            state,
            unsaved,
            host,
            store,
            _claim: claim,
        })
    }

    pub fn id(&self) -> &RunId {
        &self.state.run.id
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Raising it stops the run cleanly, from any thread.
    pub fn interrupt(&self) -> &Interrupt {
        &self.host.interrupt
    }

    /// Runs `work`, and commits what it recorded.
    pub(super) fn transact<T>(
        &mut self,
        frontend: &mut dyn Frontend,
        work: impl FnOnce(&mut Journal, &mut Host) -> Result<T>,
    ) -> Result<T> {
        let mut journal = Journal::new(
            &mut self.state,
            std::mem::take(&mut self.unsaved),
            &self.store,
            &*self.agent.clock,
            frontend,
        );
        let result = work(&mut journal, &mut self.host);
        let committed = journal.commit();
        if journal.is_spoilt() {
            self.state = self
                .agent
                .view(&self.store, &self.state.run.id)
                .unwrap_or(self.state.clone());
        }
        result.and_then(|value| committed.map(|()| value))
    }

    pub(super) fn record(&mut self, event: Event) -> Result<()> {
        self.transact(&mut Silent, |journal, _| journal.record(event))
    }

    /// Stores a new run without starting it.
    pub fn save(&mut self) -> Result<Summary> {
        self.transact(&mut Silent, |journal, _| Ok(journal.state().summary()))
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
        self.finish_move()?;
        self.require_open()?;
        self.follow_head()?;
        let clock = self.agent.clock.clone();
        self.transact(frontend, |journal, host| {
            journal.deliver()?;
            while !journal.state().is_done() {
                // Edits made while the run rested are the user's, and a fork has no worktree yet.
                let state = journal.state();
                let away = !state.phase.is_working() || !state.run.place.workdir.is_dir();
                if away && state.in_flight().is_none() {
                    driver::catch_up(journal, host)?;
                }
                journal.record(Event::Started)?;
                host.settings_changed(journal.state());
                driver::drive(journal, host)?;
                host.announce_rest(journal);
                let Some(Ending::WaitingQuota { until, message }) = journal.state().ending.clone()
                else {
                    break;
                };
                if Duration::from_millis((until - clock.now()).max(1) as u64) > patience {
                    break;
                }
                if let Err(halt) = host.wait(journal, until, &message) {
                    journal.record(Event::Ended {
                        ending: if halt.downcast_ref() == Some(&Halt::Cancel) {
                            Ending::Cancelled
                        } else {
                            Ending::Interrupted
                        },
                    })?;
                    break;
                }
            }
            Ok(journal.state().summary())
        })
    }

    /// A run that has waited in the queue starts from the commit that the checkout is on now.
    fn follow_head(&mut self) -> Result<()> {
        let place = &self.state.run.place;
        if self.state.phase != Phase::Queued
            || !self.unsaved.is_empty()
            || self.state.timeline.tree().is_some()
        {
            return Ok(());
        }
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
        let (id, state) = (self.id(), &self.state);
        let closed = state
            .disposal
            .map(|disposal| disposal.to_string())
            .or((state.phase == Phase::Cancelled).then(|| "cancelled".into()));
        closed.map_or(Ok(()), |how| {
            Err(Problem::failure(
                format!("run {id} was {how}"),
                format!("`codeagent fork {id}` starts a new run from where it ended"),
            ))
        })
    }

    /// A follow-up, for the next [`Run::drive`].
    pub fn send(&mut self, text: &str, images: Vec<Image>) -> Result<()> {
        check_text(text)?;
        self.require_open()?;
        let text = self.host.secrets.keep(text)?;
        self.transact(&mut Silent, |journal, _| {
            journal
                .deliver()
                .and_then(|_| journal.record(Event::MessageSent { text, images }))
        })
    }

    /// Something that the model hears with the next message.
    pub fn tell(&mut self, text: &str) -> Result<()> {
        let text = self.host.secrets.redactor.redact(text).into_owned();
        self.record(Event::Told { text })
    }

    /// Prepares a resume by a person in `dir`: their choices, a repository that has moved, and a
    /// quota that may be back early.
    #[expect(clippy::disallowed_methods)]
    pub fn adjust(&mut self, options: &Options, dir: &Path) -> Result<()> {
        self.relocate(dir)?;
        let (mut settings, config) = (self.state.run.settings.clone(), &self.host.config);
        options.apply(
            &mut settings,
            &self.state.run.place.subdir,
            &self.agent.tool_names(),
        )?;
        let mut events = Vec::new();
        if options.model.is_some() || settings.models.is_empty() {
            let notes = self.agent.choose_models(
                config,
                &self.store,
                options.model.as_deref(),
                &mut settings,
            )?;
            events.extend(notes.into_iter().map(|text| Event::Noted { text }));
            self.host.override_provider = settings.models[0].provider.clone();
        }
        // A server may be back on another port.
        let address = self
            .agent
            .variables
            .get("CODEAGENT_BASE_URL")
            .map(|address| address.trim_end_matches('/'));
        for model in settings
            .models
            .iter_mut()
            .chain(&mut settings.cheap_model)
            .filter(|model| model.provider == self.host.override_provider)
        {
            model.base_url = address.map_or(model.base_url.clone(), str::to_owned);
        }
        if settings != self.state.run.settings {
            events.push(Event::SettingsChanged {
                settings: Box::new(settings),
            });
        }
        self.host.doubts_quota = true;
        self.host.own_budget = options.max_cost.is_some() || options.max_tokens.is_some();
        self.transact(&mut Silent, |journal, _| {
            events
                .into_iter()
                .try_for_each(|event| journal.record(event))
        })
    }

    /// Follows a repository that has moved to the one around `dir`.
    pub fn relocate(&mut self, dir: &Path) -> Result<()> {
        let mut place = self.state.run.place.clone();
        if place.origin.is_dir() {
            return Ok(());
        }
        let Some(origin) = Origin::open(&Origin::root_of(&super::agent::real_folder(dir)?))
            .ok()
            .filter(|origin| origin.knows(self.id()))
        else {
            return Origin::open(&place.origin).map(drop);
        };
        if place.in_place() {
            place.workdir.clone_from(&origin.root);
        } else if place.workdir.is_dir() {
            workspace::borrow_objects(&origin, &place.workdir)?;
        }
        place.origin = origin.root;
        self.record(Event::Relocated { place })?;
        self.host.config = self.agent.config_of(&self.state.run)?;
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

    /// Approves the call that waits, or else accepts the changed tests and so finishes the run.
    pub fn approve(&mut self) -> Result<()> {
        if self.state.ending
            != Some(Ending::Unverified {
                reason: Doubt::TestsChanged,
            })
        {
            return self.answer(Answer::Approve { rules: Vec::new() });
        }
        self.catch_up()?;
        let id = self.id().clone();
        self.transact(&mut Silent, |journal, _| {
            let report = journal.state().timeline.current_report();
            let stale = || {
                Problem::failure(
                    "the files have changed since the checks ran",
                    format!("`codeagent verify {id}` runs them again"),
                )
            };
            let ending = report.ok_or_else(stale)?.verdict(true).map_or_else(
                |reason| Ending::Unverified { reason },
                |tree| Ending::Finished { tree },
            );
            journal.record(Event::TestChangesAccepted)?;
            journal.record(Event::Ended { ending })
        })
    }

    /// Runs the gate alone, with no model.
    pub fn verify(&mut self, frontend: &mut dyn Frontend) -> Result<Summary> {
        self.require_open()?;
        self.catch_up()?;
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
        self.transact(frontend, |journal, host| {
            let event = match journal.state().make_room(true) {
                Some(Effect::Summarise(planned)) => host.summarise(journal, planned)?,
                Some(Effect::Record(event)) => event,
                _ => return Ok(false),
            };
            journal.record(event).map(|()| true)
        })
    }

    /// Brings a run whose process died to rest, and saves the files as they are.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        self.finish_move()?;
        self.transact(&mut Silent, |journal, host| {
            let tree = journal.state().timeline.tree().cloned();
            driver::catch_up(journal, host)?;
            if journal.state().phase.is_working() {
                return driver::rest(journal, host, Ending::Interrupted);
            }
            if journal.state().timeline.tree() != tree.as_ref() {
                host.hand_over(journal)
            } else {
                Ok(())
            }
        })
    }

    pub(super) fn cancel(mut self) -> Result<Summary> {
        if !matches!(
            self.state.phase,
            Phase::Cancelled | Phase::Finished | Phase::Answered | Phase::Unverified
        ) {
            // This stops a command that has outlived its agent.
            self.interrupt().raise(Halt::Cancel);
            self.transact(&mut Silent, |journal, host| {
                let caught_up = driver::catch_up(journal, host);
                driver::rest(journal, host, Ending::Cancelled).and(caught_up.or_else(|error| {
                    journal.record(Event::Noted {
                        text: format!("{error:#}"),
                    })
                }))
            })?;
        }
        Ok(self.state.summary())
    }
}
