//! What a change in the settings files does to a run that is resumed.

use std::mem::replace;

use super::State;
use super::open_call::Stage;
use crate::domain::*;

impl State {
    /// The event that brings the run in line with what the settings files say. `None` if it is.
    pub(crate) fn follow_rights(&self, mut rights: Rights) -> Option<Event> {
        let settings = &self.run.settings;
        settings.rights_stamp.as_ref()?;
        // In place, the model may be the one who changed the repository's settings or ended trust
        // in them. So nothing is lifted until a person trusts them as they are.
        if self.run.place.in_place() && !rights.trusted && rights.stamp != settings.rights_stamp {
            rights.ask = union(&settings.permissions.ask, rights.ask);
            rights.deny = union(&settings.permissions.deny, rights.deny);
            rights.hidden = union(&settings.sandbox.hidden, rights.hidden);
            rights.stamp.clone_from(&settings.rights_stamp);
        }
        if with_rights(settings, &rights) == *settings {
            return None;
        }
        Some(Event::RightsChanged {
            rights: Box::new(rights),
        })
    }

    pub(super) fn take_rights(&mut self, rights: &Rights) {
        let settings = with_rights(&self.run.settings, rights);
        let before = replace(&mut self.run.settings, settings);
        let now = &self.run.settings;
        if now.sandbox != before.sandbox || now.network != before.network {
            self.memory.forget_all_but_passed_baselines();
        }
        for open in &mut self.calls {
            if let Stage::Allowed(decision) = &open.stage
                && decision.decision == Verdict::Ask
            {
                open.approved = Some(decision.clone());
            }
        }
        self.reconsider(|stage| matches!(stage, Stage::Asking(_) | Stage::Allowed(_)));
    }
}

/// The run's flags, its checks and what a person has allowed it stay as they are.
fn with_rights(settings: &Settings, rights: &Rights) -> Settings {
    let own = &settings.own_rights;
    let mut settings = settings.clone();
    settings.permissions.allow = [rights.allow.as_slice(), own.rules.as_slice()].concat();
    settings.permissions.ask.clone_from(&rights.ask);
    settings.permissions.deny.clone_from(&rights.deny);
    settings.network.allow.clone_from(&rights.hosts);
    settings.sandbox.readable = [rights.readable.as_slice(), own.paths.as_slice()].concat();
    settings.sandbox.writable.clone_from(&rights.writable);
    settings.sandbox.hidden.clone_from(&rights.hidden);
    settings.extensions.trusted = rights.trusted;
    settings.rights_stamp.clone_from(&rights.stamp);
    settings
}

fn union<T: Clone + PartialEq>(earlier: &[T], later: Vec<T>) -> Vec<T> {
    let mut all = earlier.to_vec();
    for item in later {
        if !all.contains(&item) {
            all.push(item);
        }
    }
    all
}
