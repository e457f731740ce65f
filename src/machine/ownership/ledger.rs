//! Records when the run's *effects* (commands, edits, hooks, checks) were at work and which files
//! they named, so that a file's dates can tell who changed it. A *watch* opens when an effect
//! starts. It closes, and becomes a *period*, once a *look* (a scan of the files) has saved the
//! changes in a *checkpoint* (a git tree without ignored and very large files). See also `mod.rs`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::domain::{Millis, Owner, Scope, Times};

/// The kernel dates files by a clock that lags by up to one tick.
const CLOCK_TICK_MS: Millis = 10;

/// Whether a scan followed straight on the effects that it is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timeliness {
    Prompt,
    /// The run crashed or stopped in between, so anyone may have changed files since.
    Late,
}

/// What kind of effect is at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// A tool or a hook.
    Run,
    Check,
    /// The command that prepares a new worktree, such as `npm ci`.
    Setup,
}

/// Tells from a file's dates whether the run, a check or the user changed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// The watches that have been closed, in order of time.
    periods: Vec<WorkPeriod>,
    pub(in crate::machine) watch: Option<Watch>,
    /// New files that a check left behind. Checkpoints leave them out.
    pub byproducts: Vec<PathBuf>,
    /// Files of the user's outside the checkpoints that the run has overwritten or removed.
    pub(in crate::machine) displaced: BTreeSet<PathBuf>,
    /// Another run has a job at work among the files.
    pub(in crate::machine) is_shared: bool,
}

/// A stretch of time in which one actor's effects were at work.
#[derive(Clone, Copy, Debug, PartialEq)]
struct WorkPeriod {
    actor: Actor,
    began: Millis,
    ended: Millis,
}

/// The effects since the last checkpoint, whose changes no checkpoint holds yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub actor: Actor,
    /// The files that the effects can change.
    pub scope: Scope,
    pub step: u32,
    /// The journal entry that started the latest effect.
    pub seq: u64,
    began: Millis,
    /// The latest end of an effect that is known.
    ended: Millis,
    progress: WatchProgress,
    /// The files that file tools have named.
    written: Vec<PathBuf>,
    /// Files that were found, after a crash, exactly as the run's edit would leave them.
    pub confirmed: Vec<PathBuf>,
    /// The process died or came to rest before it had looked at the files.
    pub late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum WatchProgress {
    Running,
    /// An effect has ended, and a hook or call of the same step may follow.
    Paused,
    /// The effects have ended, and none follows before the next look.
    Over,
    /// No one saw the end.
    Lost,
}

impl Watch {
    /// When the latest effect ended, if that is known.
    pub fn end(&self) -> Option<Millis> {
        match self.progress {
            WatchProgress::Paused | WatchProgress::Over => Some(self.ended),
            WatchProgress::Running | WatchProgress::Lost => None,
        }
    }

    /// Whether an effect that is known to have ended was still at work at this time.
    pub(super) fn has_outlasted(&self, time: Millis) -> bool {
        self.ended > self.began && time <= self.ended
    }

    /// Whether the next hook or call of the same step can do without a checkpoint in between.
    pub fn can_go_on(&self) -> bool {
        self.actor == Actor::Run && self.progress == WatchProgress::Paused && !self.late
    }

    fn period(&self) -> WorkPeriod {
        WorkPeriod {
            actor: self.actor,
            began: self.began,
            ended: self.ended,
        }
    }
}

impl Ledger {
    /// The owner of a file that no checkpoint holds, such as an ignored one. A file that was
    /// created or last changed while no effect was at work is the user's.
    pub fn whose(&self, path: &Path, times: Times) -> Owner {
        if self.byproducts.iter().any(|byproduct| byproduct == path) {
            return Owner::CheckOutput;
        }
        if self.displaced.contains(path) {
            return Owner::User;
        }
        match (self.actor_at(times.born), self.actor_at(times.changed)) {
            (None, _) | (_, None) => Owner::User,
            (Some(Actor::Run), Some(_)) => Owner::Run,
            (Some(Actor::Check | Actor::Setup), Some(_)) => Owner::CheckOutput,
        }
    }

    /// Whether overwriting a file that no checkpoint holds could destroy the only copy of something
    /// of the user's.
    pub fn needs_a_copy(&self, path: &Path, times: Times) -> bool {
        let is_known = self.displaced.contains(path) || self.whose(path, times) == Owner::Run;
        // Even a known file needs a copy if it last changed outside the run's tools and hooks: a
        // person can save a file while a check runs.
        !is_known || !self.was_the_run_at(times.changed)
    }

    pub fn was_the_run_at(&self, time: Millis) -> bool {
        self.actor_at(time) == Some(Actor::Run)
    }

    /// The periods of the run's tools and hooks that `other` does not know yet.
    pub(in crate::machine) fn periods_beyond(&self, other: &Self) -> Vec<(Millis, Millis)> {
        let known = match other.periods.last() {
            Some(period) => period.ended,
            None => 0,
        };
        let mut periods = Vec::new();
        for period in &self.periods {
            if period.actor == Actor::Run && period.ended > known {
                periods.push((period.began, period.ended));
            }
        }
        periods
    }

    /// Takes a sub-agent's periods over as the run's own.
    pub(in crate::machine) fn adopt(&mut self, periods: &[(Millis, Millis)]) {
        for (began, ended) in periods {
            self.periods.push(WorkPeriod {
                actor: Actor::Run,
                began: *began,
                ended: *ended,
            });
        }
    }

    fn actor_at(&self, time: Millis) -> Option<Actor> {
        let first = self.periods.partition_point(|period| period.ended < time);
        let open = self.watch.as_ref().map(Watch::period);
        let period = self.periods.get(first).copied().or(open)?;
        let span = period.began - CLOCK_TICK_MS..=period.ended;
        if span.contains(&time) {
            Some(period.actor)
        } else {
            None
        }
    }

    /// An effect starts. It joins the watch, if one is open.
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
            progress: WatchProgress::Running,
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

    /// A file tool is about to write these, so they are no byproducts from now on.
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
            && watch.progress == WatchProgress::Running
        {
            watch.progress = WatchProgress::Paused;
            watch.ended = at;
        }
    }

    /// The effect in flight never started, so the watch keeps the end that it had.
    pub(in crate::machine) fn withdraw(&mut self) {
        if let Some(watch) = &self.watch {
            let ended = watch.ended;
            self.pause(ended);
        }
    }

    /// Records that the run wrote these files, although a crash has hidden when.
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
                WatchProgress::Paused | WatchProgress::Over => WatchProgress::Over,
                WatchProgress::Running | WatchProgress::Lost => WatchProgress::Lost,
            };
        }
    }

    /// The process has died or come to rest without looking at the files.
    pub(in crate::machine) fn mark_late(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.late = true;
        }
    }

    pub(in crate::machine) fn is_late(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.late)
    }

    /// A checkpoint holds the changes now, so the watch ends.
    pub(in crate::machine) fn close(&mut self) -> Option<Watch> {
        self.is_shared = false;
        let watch = self.watch.take()?;
        self.periods.push(watch.period());
        Some(watch)
    }
}
