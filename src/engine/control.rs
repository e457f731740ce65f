//! Sets a run to work, talks to it, and stops it.

use std::time::Duration;

use anyhow::Result;

use super::named_paths::named_paths;
use super::task::check_text;
use super::{Frontend, Run, Silent, driver};
use crate::domain::*;
use crate::machine::Effect;

impl Run {
    /// Works until the run comes to rest: at its end, or to wait for a person or a quota.
    pub fn drive(&mut self, frontend: &mut dyn Frontend) -> Result<Summary, Error> {
        self.drive_waiting(frontend, Duration::ZERO)
    }

    /// Like [`Run::drive`], but sleeps through quotas that return within `patience`.
    pub fn drive_waiting(
        &mut self,
        frontend: &mut dyn Frontend,
        patience: Duration,
    ) -> Result<Summary, Error> {
        self.complete_rollback()?;
        self.require_open()?;
        self.follow_head()?;
        // A new run has just read the files, and a sub-agent has its parent's rights.
        if self.unsaved.is_empty() && !self.state.is_child() && !self.state.is_conversation() {
            self.follow_rights()?;
        }
        let clock = self.agent.clock.clone();
        Ok(self.transact(frontend, |journal, parts| {
            driver::resume(journal, parts)?;
            while let Some(Ending::WaitingQuota { until, message }) = journal.state().ending.clone()
            {
                let wait_ms = (until - clock.now()).max(1);
                if Duration::from_millis(wait_ms as u64) > patience {
                    break;
                }
                let (_, progress) = journal.split();
                match parts.shared.wait(until, &message, progress) {
                    Ok(()) => driver::resume(journal, parts)?,
                    Err(halt) => journal.record(Event::Ended {
                        ending: driver::ending_for(&halt.into()),
                    })?,
                }
            }
            Ok(journal.state().summary())
        })?)
    }

    /// Fails for a run that was cancelled, applied or discarded.
    pub(crate) fn require_open(&self) -> Result<()> {
        match self.state.unfinished().map(|plan| plan.goal) {
            // Going on with the run completes the rollback first.
            Some(Goal::Rollback { .. }) => return Ok(()),
            Some(_) => return Err(self.state.unfinished_problem()),
            None => {}
        }
        let id = self.id();
        let fork = format!("`codeagent fork {id}` starts a new run from where it ended");
        if let Some(how) = self.state.disposal {
            return Err(Problem::failure(
                format!("run {id} was {how}"),
                format!("{fork}, and `codeagent undo {id}` reopens this one"),
            ));
        }
        if self.state.phase == Phase::Cancelled {
            return Err(Problem::failure(format!("run {id} was cancelled"), fork));
        }
        Ok(())
    }

    /// Adds a message from the user, which the next [`Run::drive`] answers.
    pub fn send(&mut self, text: &str, images: Vec<Image>) -> Result<(), Error> {
        check_text(text)?;
        self.complete_rollback()?;
        self.require_open()?;
        let place = &self.state.run.place;
        let cwd = place.origin.join(&place.subdir);
        let paths = named_paths(text, &self.agent.dirs, &place.origin, &cwd);
        self.transact(&mut Silent, |journal, _| {
            journal.deliver()?;
            journal.record(Event::MessageSent {
                text: text.to_owned(),
                images,
                paths,
            })
        })?;
        Ok(())
    }

    /// Records something that the model hears with the next message.
    pub(crate) fn tell(&mut self, text: &str) -> Result<()> {
        self.record(Event::Told {
            text: text.to_owned(),
        })
    }

    /// Runs the gate alone, with no model.
    pub(crate) fn verify(&mut self, frontend: &mut dyn Frontend) -> Result<Summary> {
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
        Ok(self.drive(frontend)?)
    }

    /// Shortens the history now. Returns whether there was anything to gain.
    pub(crate) fn compact(&mut self, frontend: &mut dyn Frontend) -> Result<bool> {
        self.transact(frontend, |journal, parts| {
            let epoch = journal.state().epoch;
            // A summary may have to wait its turn first.
            while journal.state().epoch == epoch {
                match journal.state().shorten_history() {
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

    /// Ends the run for good, unless it has ended already.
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
