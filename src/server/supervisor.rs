//! Gives the runs that are due a thread each, up to a limit.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use crate::domain::{Halt, Millis, RunId};
use crate::engine::{Agent, RunPool, schedules};
use crate::exec::Interrupt;
use crate::store::Store;

/// The longest sleep while a run is due later. A sleep does not count the time that the machine is
/// suspended, so the wall clock has to be read again.
const CLOCK_CHECK_MS: i64 = 30_000;
/// The wait after an error, before the same thing is tried again.
const RETRY_MS: i64 = 5_000;
/// The wait before another look at a due run that some other process holds.
const HELD_RETRY_MS: i64 = 250;

/// The server's main loop: fires schedules, and starts the runs that are due.
pub struct Supervisor {
    agent: Agent,
    pool: Arc<RunPool>,
    /// The most runs at work at once.
    jobs: usize,
    /// Ends the loop's sleep. Other processes raise it too, when they queue a run.
    wake: Interrupt,
    workers: HashMap<RunId, JoinHandle<()>>,
    exit_sender: Sender<WorkerExit>,
    exits: Receiver<WorkerExit>,
    /// Runs that could not be driven, each with the time of its next try.
    not_before: HashMap<RunId, Millis>,
}

/// A worker thread's last word.
struct WorkerExit {
    run: RunId,
    /// False after an error or a panic.
    was_driven: bool,
}

impl Supervisor {
    pub fn new(agent: Agent, pool: Arc<RunPool>, jobs: usize) -> Result<Self> {
        let wake = Interrupt::open(&agent.dirs.server_signal())?;
        let stop = pool.stop().clone();
        let waker = wake.clone();
        std::thread::spawn(move || {
            stop.wait();
            waker.raise(Halt::Interrupt);
        });
        let (exit_sender, exits) = std::sync::mpsc::channel();
        Ok(Self {
            agent,
            pool,
            jobs,
            wake,
            workers: HashMap::new(),
            exit_sender,
            exits,
            not_before: HashMap::new(),
        })
    }

    /// Returns once a stop has been asked for, and every worker has ended.
    pub fn run(mut self, store: &Store) -> Result<()> {
        loop {
            self.wake.clear();
            if self.pool.stop().check().is_err() {
                break;
            }
            let next = self.round(store).unwrap_or_else(|error| {
                tracing::error!("{error:#}");
                Some(self.agent.now() + RETRY_MS)
            });
            match next {
                Some(at) => {
                    let wait_ms = (at - self.agent.now()).clamp(1, CLOCK_CHECK_MS);
                    _ = self.wake.sleep(Duration::from_millis(wait_ms as u64));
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
        for exit in self.exits.try_iter() {
            self.workers.remove(&exit.run);
            if !exit.was_driven {
                self.not_before.insert(exit.run, now + RETRY_MS);
            }
        }
        self.not_before.retain(|_, until| *until > now);
        let next_schedule = schedules::fire_due(&self.agent, store)?;
        // Some of the due runs are passed over below, so more are listed than can start.
        let unstarted_max = self.jobs + self.not_before.len() + 8;
        let due = self.agent.due(store, unstarted_max)?;
        let mut next_look_at_held = None;
        for id in due.now {
            if self.workers.len() >= self.jobs
                || self.workers.contains_key(&id)
                || self.not_before.contains_key(&id)
            {
                continue;
            }
            if self.agent.is_live(&id) {
                next_look_at_held = Some(now + HELD_RETRY_MS);
            } else {
                self.start(id);
            }
        }
        let next_retry = self.not_before.values().copied().min();
        let times = [next_schedule, due.next_at, next_look_at_held, next_retry];
        Ok(times.into_iter().flatten().min())
    }

    fn start(&mut self, id: RunId) {
        let agent = self.agent.clone();
        let pool = self.pool.clone();
        let exit_sender = self.exit_sender.clone();
        let wake = self.wake.clone();
        let run = id.clone();
        let worker = std::thread::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| agent.take_up(&pool, &run)));
            if let Ok(Err(error)) = &outcome {
                tracing::error!(run = %run, "{error:#}");
            }
            let was_driven = matches!(outcome, Ok(Ok(())));
            _ = exit_sender.send(WorkerExit { run, was_driven });
            wake.raise(Halt::Interrupt);
        });
        self.workers.insert(id, worker);
    }
}
