//! When the run's effects were at work, and what they are known to have touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::domain::{Millis, Owner, Scope, Times};

/// The kernel dates files by a clock that lags by up to one tick.
const CLOCK_TICK_MS: Millis = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// A tool or a hook.
    Run,
    Check,
    Setup,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// In order of time.
    spells: Vec<Spell>,
    pub(in crate::machine) watch: Option<Watch>,
    /// New files that a check left behind. Checkpoints leave them out.
    pub byproducts: Vec<PathBuf>,
    /// Files of the user's outside the checkpoints that the run has overwritten or removed.
    pub(in crate::machine) displaced: BTreeSet<PathBuf>,
    /// Another run has a job at work among the files.
    pub(in crate::machine) is_shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Spell {
    actor: Actor,
    began: Millis,
    ended: Millis,
}

/// Effects whose changes no checkpoint holds yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub actor: Actor,
    pub scope: Scope,
    pub step: u32,
    /// The entry that started the latest of them.
    pub seq: u64,
    began: Millis,
    /// When the latest that is known to have ended did so.
    ended: Millis,
    progress: Progress,
    /// The files that the edits among them name.
    written: Vec<PathBuf>,
    /// Files that recovery found exactly as an edit leaves them.
    pub confirmed: Vec<PathBuf>,
    /// Their process died or came to rest before it had looked at the files.
    pub late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Running,
    /// Between a call and its hooks.
    Paused,
    Over,
    /// No one saw the end.
    Lost,
}

impl Watch {
    pub fn end(&self) -> Option<Millis> {
        match self.progress {
            Progress::Paused | Progress::Over => Some(self.ended),
            Progress::Running | Progress::Lost => None,
        }
    }

    /// Whether an effect that is known to have ended was still at work at this time.
    pub(super) fn has_outlasted(&self, time: Millis) -> bool {
        self.ended > self.began && time <= self.ended
    }

    /// Whether the next hook or call of the same step can do without a checkpoint in between.
    pub fn goes_on(&self) -> bool {
        self.actor == Actor::Run && self.progress == Progress::Paused && !self.late
    }

    fn spell(&self) -> Spell {
        Spell {
            actor: self.actor,
            began: self.began,
            ended: self.ended,
        }
    }
}

impl Ledger {
    /// The owner of a file that no checkpoint holds.
    pub fn whose(&self, path: &Path, times: Times) -> Owner {
        if self.byproducts.iter().any(|byproduct| byproduct == path) {
            return Owner::CheckOutput;
        }
        match (self.actor_at(times.born), self.actor_at(times.changed)) {
            _ if self.displaced.contains(path) => Owner::User,
            (None, _) | (_, None) => Owner::User,
            (Some(Actor::Run), Some(_)) => Owner::Run,
            (Some(Actor::Check | Actor::Setup), Some(_)) => Owner::CheckOutput,
        }
    }

    /// Whether overwriting such a file could destroy the only copy of something of the user's.
    pub fn needs_a_copy(&self, path: &Path, times: Times) -> bool {
        let is_known = self.displaced.contains(path) || self.whose(path, times) == Owner::Run;
        // A person can save a file while a check runs.
        !is_known || !self.was_the_run_at(times.changed)
    }

    pub fn was_the_run_at(&self, time: Millis) -> bool {
        self.actor_at(time) == Some(Actor::Run)
    }

    /// The spells of the run's own that `other` does not know yet.
    pub(in crate::machine) fn spells_beyond(&self, other: &Self) -> Vec<(Millis, Millis)> {
        let known = other.spells.last().map_or(0, |spell| spell.ended);
        let mut spells = Vec::new();
        for spell in &self.spells {
            if spell.actor == Actor::Run && spell.ended > known {
                spells.push((spell.began, spell.ended));
            }
        }
        spells
    }

    pub(in crate::machine) fn adopt(&mut self, spells: &[(Millis, Millis)]) {
        for (began, ended) in spells {
            self.spells.push(Spell {
                actor: Actor::Run,
                began: *began,
                ended: *ended,
            });
        }
    }

    fn actor_at(&self, time: Millis) -> Option<Actor> {
        let first = self.spells.partition_point(|spell| spell.ended < time);
        let open = self.watch.as_ref().map(Watch::spell);
        let spell = self.spells.get(first).copied().or(open)?;
        (spell.began - CLOCK_TICK_MS..=spell.ended)
            .contains(&time)
            .then_some(spell.actor)
    }

    pub(in crate::machine) fn begin(
        &mut self,
        actor: Actor,
        scope: Scope,
        step: u32,
        seq: u64,
        at: Millis,
    ) {
        let mut watch = Watch {
            actor,
            scope,
            step,
            seq,
            began: at,
            ended: at,
            progress: Progress::Running,
            written: Vec::new(),
            confirmed: Vec::new(),
            late: false,
        };
        if let Some(earlier) = self.watch.take() {
            watch.scope = Scope::Everything;
            watch.began = earlier.began;
            watch.ended = earlier.ended;
            watch.written = earlier.written;
        }
        self.watch = Some(watch);
    }

    pub(in crate::machine) fn expect_writes(&mut self, paths: &[&Path]) {
        self.byproducts
            .retain(|byproduct| !paths.contains(&byproduct.as_path()));
        if let Some(watch) = &mut self.watch {
            watch
                .written
                .extend(paths.iter().map(|path| path.to_path_buf()));
        }
    }

    /// Whether a file tool has named this file, or one in this folder, since the last checkpoint.
    pub(super) fn has_written(&self, path: &Path) -> bool {
        let mut written = self.watch.iter().flat_map(|watch| &watch.written);
        written.any(|file| file.starts_with(path))
    }

    /// The effect in flight ended at this time.
    pub(in crate::machine) fn pause(&mut self, at: Millis) {
        if let Some(watch) = &mut self.watch
            && watch.progress == Progress::Running
        {
            watch.progress = Progress::Paused;
            watch.ended = at;
        }
    }

    /// The effect in flight never started.
    pub(in crate::machine) fn withdraw(&mut self) {
        if let Some(ended) = self.watch.as_ref().map(|watch| watch.ended) {
            self.pause(ended);
        }
    }

    /// The edit in flight was made, no one knows when.
    pub(in crate::machine) fn confirm(&mut self, paths: impl Iterator<Item = PathBuf>) {
        self.withdraw();
        if let Some(watch) = &mut self.watch {
            watch.confirmed.extend(paths);
        }
    }

    /// Nothing more will happen before the next look.
    pub(in crate::machine) fn seal(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.progress = match watch.progress {
                Progress::Paused | Progress::Over => Progress::Over,
                Progress::Running | Progress::Lost => Progress::Lost,
            };
        }
    }

    pub(in crate::machine) fn look_away(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.late = true;
        }
    }

    pub(in crate::machine) fn is_late(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.late)
    }

    pub(in crate::machine) fn close(&mut self) -> Option<Watch> {
        self.is_shared = false;
        let watch = self.watch.take()?;
        self.spells.push(watch.spell());
        Some(watch)
    }
}
