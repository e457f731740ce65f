//! What a person's messages and changes of settings do to a run.

use std::path::PathBuf;

use super::State;
use super::open_call::Stage;
use crate::domain::*;

impl State {
    pub(super) fn take_settings(&mut self, settings: &Settings) {
        if settings.models != self.run.settings.models {
            self.use_model(0);
        }
        if settings.permissions != self.run.settings.permissions {
            self.reconsider(|stage| matches!(stage, Stage::Asking(_)));
        }
        if settings.permissions.mode != Mode::ReadOnly {
            self.planning = None;
        }
        if settings.verify.checks != self.run.settings.verify.checks {
            self.timeline.added_checks.clear();
            self.timeline.kept_checks.clear();
        }
        if settings.sandbox != self.run.settings.sandbox {
            self.memory.forget_all_but_passed_baselines();
        }
        self.run.settings = settings.clone();
    }

    pub(super) fn take_mode(&mut self, mode: Mode) {
        self.run.settings.permissions.mode = mode;
        self.planning = None;
        self.reconsider(|stage| matches!(stage, Stage::Asking(_) | Stage::Allowed(_)));
    }

    /// Gives the model a notice. At rest it is held back, as it is no reason to go on.
    pub(super) fn tell(&mut self, text: String) {
        if self.ending.is_some() {
            self.asides.push(text);
        } else {
            self.queued.push(Message::notice(text));
        }
    }

    pub(super) fn take_message(&mut self, text: &str, images: &[Image], paths: &[PathBuf]) {
        self.run.settings.open_paths(paths);
        if !paths.is_empty() {
            self.memory.forget_all_but_passed_baselines();
        }
        for text in self.asides.drain(..) {
            self.queued.push(Message::notice(text));
        }
        self.queued.push(Message::User {
            text: text.to_owned(),
            images: images.to_vec(),
        });
        self.sent_back.clear();
        self.streaks = Default::default();
        self.hooks.objections = 0;
        self.detours.count = 0;
        if !self.is_conversation() {
            return;
        }
        self.spent_before_turn = self.spent;
        // A person who stopped the agent and says something else does not want the rest.
        if self.ending.is_some() {
            self.drop_calls("Not run: the user interrupted.");
        }
    }

    /// Has the calls at these stages judged again, also those that a detour may come back to.
    pub(super) fn reconsider(&mut self, is_void: impl Fn(&Stage) -> bool) {
        let way_back = self.detours.way_back.iter_mut();
        let set_aside = way_back.flat_map(|way_back| &mut way_back.calls);
        for open in self.calls.iter_mut().chain(set_aside) {
            if is_void(&open.stage) {
                open.stage = Stage::New;
            }
        }
    }
}
