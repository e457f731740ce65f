//! What outlives a process: the database, the folders, the keeper, the provider and the user.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Result, bail};

use super::disk::{FakeFolder, FakeLines, FakeObjects};
use super::script::{CODE, DATA, NOTES, SHARED, Script, TEST};
use crate::domain::*;
use crate::engine::Clock;
use crate::engine::journal::{Backing, Journal, Log};
use crate::engine::secrets::Secrets;
use crate::machine::State;
use crate::store::JournalCommit;

/// What can strike a process at a point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    /// The keeper dies too.
    KillAll,
    DiskFull,
    Interrupt,
}

/// A planted bug, which shows that the guarantees can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    KeeperForgets,
    FilesHaveNoDates,
    ChecksMissTheTree,
}

/// Each reading is well over a clock tick after the last.
#[derive(Default)]
pub struct Ticks(AtomicI64);

impl Clock for Ticks {
    fn now(&self) -> Millis {
        self.0.fetch_add(50, Ordering::Relaxed) + 1000
    }
}

/// What really happened, whatever the journals say.
#[derive(Default)]
pub struct Facts {
    pub journals: BTreeMap<RunId, Vec<Entry>>,
    pub inbox: Vec<(i64, Event)>,
    pub posted: usize,
    pub checkout: FakeFolder,
    pub worktree: Option<FakeFolder>,
    /// The copy of the ignored file, and its times then.
    pub spare: Option<(FakeLines, Times)>,
    /// The marks of the commits that stand.
    pub commits: Vec<String>,
    /// The call behind each change and each effect outside, and each run of a hook around a call.
    pub effects: Vec<String>,
    /// Every line that the user has written, with its file.
    pub users_lines: Vec<(String, String)>,
    /// The keepers' records: `None` for a command whose end no one saw.
    pub jobs: BTreeMap<(RunId, u64), Option<ToolResult>>,
    pub requests: u32,
    pub last_requests: BTreeMap<RunId, Vec<Arc<Message>>>,
    pub keepers_killed: u32,
    /// The points passed so far at which a fault can strike.
    pub points: u32,
    pub process: Health,
    pub violation: Option<String>,
}

/// What faults have done to the current process.
#[derive(Default)]
pub struct Health {
    pub dead: Option<Fault>,
    pub disk_full: bool,
    pub interrupted: bool,
    /// A fault has made something fail.
    pub struck: bool,
}

impl Facts {
    pub fn expect(&mut self, holds: bool, guarantee: &str) {
        if !holds {
            self.violation.get_or_insert_with(|| guarantee.to_owned());
        }
    }

    /// A missing worktree is an empty one.
    pub fn folder(&mut self, place: &Place, side: Side) -> &mut FakeFolder {
        if place.in_place() || side == Side::Checkout {
            &mut self.checkout
        } else {
            self.worktree.get_or_insert_default()
        }
    }
}

/// The world of one simulated run, with the faults that are to strike in it.
pub struct Outside<'a> {
    pub script: &'a Script,
    pub flaw: Option<Flaw>,
    pub memory: FakeObjects,
    pub head: TreeId,
    pub clock: Ticks,
    faults: Vec<(u32, Fault)>,
    secrets: Secrets,
    dice: RefCell<fastrand::Rng>,
    facts: RefCell<Facts>,
}

impl<'a> Outside<'a> {
    pub fn new(script: &'a Script, faults: Vec<(u32, Fault)>, flaw: Option<Flaw>) -> Self {
        let memory = FakeObjects::default();
        let mut facts = Facts::default();
        for (path, line) in [
            (CODE, "bug"),
            (TEST, "expect 1"),
            (SHARED[0], "a"),
            (SHARED[1], "b"),
        ] {
            facts.checkout.add_line(path, line, 0);
        }
        let head = memory.id_of(&memory.snapshot(&facts.checkout));
        for path in [NOTES, DATA, SHARED[0]] {
            let line = format!("user at first in {path}");
            facts.checkout.add_line(path, &line, 0);
            facts.users_lines.push((path.into(), line));
        }
        let created = Entry {
            event: Event::RunCreated {
                run: Box::new(script.run.clone()),
            },
            seq: 1,
            at: 0,
        };
        facts.journals.insert(script.run.id.clone(), vec![created]);
        Self {
            script,
            flaw,
            memory,
            head,
            clock: Ticks::default(),
            faults,
            secrets: Secrets::default(),
            dice: fastrand::Rng::with_seed(script.seed).into(),
            facts: facts.into(),
        }
    }

    pub fn facts(&self) -> RefMut<'_, Facts> {
        self.facts.borrow_mut()
    }

    /// The journals, for whoever has to find out what went wrong.
    pub fn story(&self) -> String {
        let mut lines = vec![format!(
            "in {:?}, then {:?}",
            self.script.run.place.workdir, self.script.wishes
        )];
        for (run, entries) in &self.facts().journals {
            for entry in &entries[1..] {
                lines.push(format!("{run} {}", serde_json::to_string(entry).unwrap()));
            }
        }
        lines.join("\n")
    }

    pub fn stored(&self, run: &RunId) -> Result<State> {
        Ok(State::fold(&self.facts().journals[run])?)
    }

    /// Lends `work` the run's journal, as its owner would have it.
    pub fn own<T>(
        &self,
        run: &RunId,
        work: impl FnOnce(&mut Journal) -> Result<T>,
    ) -> Result<(T, State)> {
        let mut state = self.stored(run)?;
        let backing = Backing {
            log: self,
            clock: &self.clock,
            secrets: &self.secrets,
        };
        let mut frontend = crate::engine::Silent;
        let mut journal = Journal::open(&mut state, Vec::new(), backing, &mut frontend)?;
        let outcome = work(&mut journal);
        journal.commit()?;
        Ok((outcome?, state))
    }

    /// The user may edit a shared file, or start one of their own.
    pub fn user_works(&self) {
        let mut dice = self.dice.borrow_mut();
        let facts = &mut *self.facts();
        let number = facts.users_lines.len();
        let path = match dice.u8(..5) {
            side @ (0 | 1) => SHARED[usize::from(side)].to_owned(),
            2 => format!("mine{number}.txt"),
            _ => return,
        };
        let line = format!("user {number}");
        facts.checkout.add_line(&path, &line, self.clock.now());
        facts.users_lines.push((path, line));
    }

    /// A place at which a fault can strike. A dead process gets no further than its next point, so
    /// it has no more effects.
    pub fn point(&self) -> Result<RefMut<'_, Facts>> {
        let mut facts = self.facts();
        if facts.process.dead.is_none() {
            let now = facts.points;
            facts.points += 1;
            for (_, fault) in self.faults.iter().filter(|(point, _)| *point == now) {
                facts.keepers_killed += u32::from(*fault == Fault::KillAll);
                match fault {
                    Fault::Kill | Fault::KillAll => facts.process.dead = Some(*fault),
                    Fault::DiskFull => facts.process.disk_full = true,
                    Fault::Interrupt => facts.process.interrupted = true,
                }
            }
        }
        if facts.process.dead.is_some() {
            facts.process.struck = true;
            bail!("killed");
        }
        Ok(facts)
    }

    /// A point that also needs room on the disk.
    pub fn write_point(&self) -> Result<RefMut<'_, Facts>> {
        let mut facts = self.point()?;
        if facts.process.disk_full {
            facts.process.struck = true;
            bail!("the disk is full");
        }
        Ok(facts)
    }

    /// A point at which an effect starts.
    pub fn act(&self, state: &State) -> Result<RefMut<'_, Facts>> {
        let mut facts = self.point()?;
        let is_committed = facts.journals[&state.run.id].len() as u64 == state.seq;
        facts.expect(is_committed, "a step is committed before its effect starts");
        Ok(facts)
    }
}

impl Log for Outside<'_> {
    fn append(&self, appendix: &JournalCommit) -> Result<()> {
        let mut facts = self.write_point()?;
        facts
            .journals
            .entry(appendix.run.clone())
            .or_default()
            .extend_from_slice(appendix.entries);
        facts
            .inbox
            .retain(|(key, _)| Some(*key) > appendix.delivered);
        drop(facts);
        self.point().map(drop)
    }

    fn inbox(&self, run: &RunId) -> Result<Vec<(i64, Event)>> {
        Ok(if *run == self.script.run.id {
            self.facts().inbox.clone()
        } else {
            Vec::new()
        })
    }
}
