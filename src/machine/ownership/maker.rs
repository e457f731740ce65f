//! Decides who made one *sighting*, a change that a scan of the files has found, by what was at
//! work when it happened. The ledger's *watch* records which of the run's tools, hooks or checks
//! that was. Doubt arises mostly *in place*, where the run shares the user's checkout and has no
//! *worktree* (a copy) of its own. `mod.rs` defines the other words.

use super::ledger::{Actor, Timeliness, Watch};
use crate::domain::Sighting;
use crate::machine::State;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Maker {
    Run,
    User,
    Check,
    /// Either the run or the user. It counts as the user's, and a copy is kept.
    Unknown,
}

impl State {
    pub(super) fn maker_of(&self, sighting: &Sighting, timeliness: Timeliness) -> Maker {
        let watch = match &self.ledger.watch {
            Some(watch) if watch.scope.covers(&sighting.path) => watch,
            _ => return self.maker_outside_effects(),
        };
        match watch.actor {
            Actor::Run => self.maker_during_call(watch, sighting, timeliness),
            Actor::Check | Actor::Setup => self.maker_during_check(sighting, timeliness),
        }
    }

    /// No recorded effect could have touched the file, though a background job might.
    fn maker_outside_effects(&self) -> Maker {
        if !self.run.place.in_place() {
            // Only the run's background jobs change a worktree, unless the run was `away`: stopped
            // or crashed.
            return if self.away { Maker::User } else { Maker::Run };
        }
        if self.jobs.is_empty() {
            Maker::User
        } else {
            Maker::Unknown
        }
    }

    fn maker_during_check(&self, sighting: &Sighting, timeliness: Timeliness) -> Maker {
        // A check dies with its agent, so what is found after a crash may be days younger.
        let is_edit = sighting.old.is_some();
        if timeliness == Timeliness::Late && (self.run.place.in_place() || is_edit) {
            Maker::User
        } else {
            Maker::Check
        }
    }

    /// A tool or a hook was at work. The change is the run's unless something casts doubt on that.
    fn maker_during_call(
        &self,
        watch: &Watch,
        sighting: &Sighting,
        timeliness: Timeliness,
    ) -> Maker {
        let path = &sighting.path;
        if watch.confirmed.iter().any(|file| file.starts_with(path)) {
            return Maker::Run;
        }
        // Another run's background job may have changed any file that our tools did not name.
        if self.ledger.is_shared && !self.ledger.has_written(path) {
            return Maker::Unknown;
        }
        let in_place = self.run.place.in_place();
        let is_late = timeliness == Timeliness::Late;
        let is_in_doubt = match watch.end() {
            Some(end) => {
                // The date of a deletion is its folder's, which any new neighbour moves on.
                let is_undated = sighting.new.is_none() && !is_late;
                let came_after = sighting.changed > end && !is_undated;
                came_after && (in_place || is_late)
            }
            // No one saw the call end, as after a crash.
            None => in_place && is_late && !watch.has_outlasted(sighting.changed),
        };
        if is_in_doubt {
            Maker::Unknown
        } else {
            Maker::Run
        }
    }
}
