//! Brings a resting run up to date with what has changed around it: options, models, repository.

use std::path::Path;

use anyhow::Result;

use super::look::moved_place;
use super::parts::Parts;
use super::{Options, Run};
use crate::domain::*;
use crate::workspace::{self, Origin};

impl Run {
    /// Prepares a resume by a person in `dir`: their choices, a repository that has moved, and a
    /// quota that may be back early.
    pub(crate) fn adjust(&mut self, options: &Options, dir: &Path) -> Result<()> {
        self.relocate(dir)?;
        // Any other run does so whenever it is driven again.
        if self.state.is_conversation() {
            self.follow_rights()?;
        }
        let mut settings = self.state.run.settings.clone();
        let subdir = &self.state.run.place.subdir;
        options.apply(&mut settings, subdir, &self.agent.tool_names())?;
        let Parts { shared, models, .. } = &mut self.parts;
        let mut events = Vec::new();
        let named = options.model.as_deref();
        if named.is_some() || settings.models.is_empty() {
            let notes =
                self.agent
                    .choose_models(&shared.config, &self.store, named, &mut settings)?;
            events.extend(notes.into_iter().map(|text| Event::Noted { text }));
            models
                .main_provider
                .clone_from(&settings.models[0].provider);
        }
        // A server may be back on another port.
        if let Some(address) = self.agent.variables.get("CODEAGENT_BASE_URL") {
            set_address(&mut settings, &models.main_provider, address);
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

    /// Takes up the rules, hosts, paths and trust that the settings files give now.
    pub(super) fn follow_rights(&mut self) -> Result<()> {
        let rights = self.agent.config_of(&self.state.run)?.rights();
        match self.state.follow_rights(rights) {
            Some(event) => self.record(event),
            None => Ok(()),
        }
    }

    /// Follows a repository that has moved to the one around `dir`.
    pub(crate) fn relocate(&mut self, dir: &Path) -> Result<()> {
        let Some(place) = moved_place(&self.state.run, dir)? else {
            return Ok(());
        };
        if !place.in_place() && place.workdir.is_dir() {
            workspace::borrow_objects(&Origin::open(&place.origin)?, &place.workdir)?;
        }
        self.record(Event::Relocated { place })?;
        self.parts.shared.config = self.agent.config_of(&self.state.run)?;
        Ok(())
    }

    /// A run that has waited in the queue starts from the commit that the checkout is on now.
    pub(super) fn follow_head(&mut self) -> Result<()> {
        let has_waited_in_queue = self.state.phase == Phase::Queued
            && self.unsaved.is_empty()
            && self.state.timeline.tree().is_none();
        if !has_waited_in_queue {
            return Ok(());
        }
        let place = &self.state.run.place;
        let Ok(origin) = Origin::open(&place.origin) else {
            return Ok(());
        };
        let head = origin.head();
        if head == place.head {
            return Ok(());
        }
        let place = Place {
            head,
            ..place.clone()
        };
        self.record(Event::Relocated { place })
    }
}

/// Points each model of `provider` at `address`.
fn set_address(settings: &mut Settings, provider: &str, address: &str) {
    let address = address.trim_end_matches('/');
    for model in settings.models.iter_mut().chain(&mut settings.cheap_model) {
        if model.provider == provider {
            address.clone_into(&mut model.base_url);
        }
    }
}
