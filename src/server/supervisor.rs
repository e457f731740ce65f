//! Gives the runs that are due a thread each, up to a limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use crate::domain::*;
use crate::engine::{Agent, Crew, schedules};
use crate::exec::Interrupt;
use crate::store::Store;

/// While anything is due later, the wall clock is read this often, as a sleep does not count suspend.
const CLOCK_CHECK_MS: i64 = 30_000;
/// For a run that another process holds, or that could not be driven.
const RETRY_MS: i64 = 5_000;

type Channel<T> = (Sender<T>, Receiver<T>);

pub struct Supervisor {
    agent: Agent,
    crew: Arc<Crew>,
    jobs: usize,
    wake: Interrupt,
    workers: HashMap<RunId, JoinHandle<()>>,
    done: Channel<(RunId, bool)>,
    not_before: HashMap<RunId, Millis>,
}

impl Supervisor {
    pub fn new(agent: Agent, crew: Arc<Crew>, jobs: usize) -> Result<Self> {
        let wake = Interrupt::open(&agent.dirs.server_signal())?;
        let stop = crew.stop().clone();
        let waker = wake.clone();
        std::thread::spawn(move || {
            stop.wait();
            waker.raise(Halt::Interrupt);
        });
        Ok(Self {
            agent,
            crew,
            jobs,
            wake,
            workers: HashMap::new(),
            done: std::sync::mpsc::channel(),
            not_before: HashMap::new(),
        })
    }

    pub fn run(mut self, store: &Store) -> Result<()> {
        loop {
            self.wake.clear();
            if self.crew.stop().check().is_err() {
                break;
            }
            let next = self.round(store).unwrap_or_else(|error| {
                tracing::error!("{error:#}");
                Some(self.agent.now() + RETRY_MS)
            });
            match next {
                Some(at) => {
                    _ = self.wake.sleep(Duration::from_millis(
                        (at - self.agent.now()).clamp(1, CLOCK_CHECK_MS) as u64,
                    ));
                }
                None => self.wake.wait(),
            }
        }
        for worker in self.workers.into_values() {
            _ = worker.join();
        }
        Ok(())
    }

    /// Starts what can start, and returns when to look again.
    fn round(&mut self, store: &Store) -> Result<Option<Millis>> {
        let now = self.agent.now();
        for (id, driven) in self.done.1.try_iter() {
            self.workers.remove(&id);
            self.not_before
                .extend((!driven).then_some((id, now + RETRY_MS)));
        }
        self.not_before.retain(|_, until| *until > now);
        let mut later: Vec<Millis> = schedules::fire_due(&self.agent, store)?
            .into_iter()
            .collect();
        let due = self
            .agent
            .due(store, self.jobs + self.not_before.len() + 8)?;
        later.extend(due.next_at);
        for id in due.now {
            if self.workers.len() >= self.jobs
                || self.workers.contains_key(&id)
                || self.not_before.contains_key(&id)
            {
                continue;
            }
            if self.agent.is_live(&id) {
                later.push(now + 250);
            } else {
                self.start(id);
            }
        }
        Ok(later
            .into_iter()
            .chain(self.not_before.values().copied())
            .min())
    }

    fn start(&mut self, id: RunId) {
        let agent = self.agent.clone();
        let crew = self.crew.clone();
        let done = self.done.0.clone();
        let wake = self.wake.clone();
        let own = id.clone();
        let worker = std::thread::spawn(move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                agent.take_up(&crew, &own)
            }));
            let driven = outcome.is_ok_and(|outcome| {
                outcome
                    .inspect_err(|error| tracing::error!(run = %own, "{error:#}"))
                    .is_ok()
            });
            _ = done.send((own, driven));
            wake.raise(Halt::Interrupt);
        });
        self.workers.insert(id, worker);
    }
}
