//! Runs baselines on a thread and a keeper of their own, while the run goes on.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;

use super::trial::{CheckCopy, CheckRunner};
use super::{Commands, SharedContext, recall};
use crate::domain::*;
use crate::engine::{Frontend, Live, Silent};
use crate::exec::Interrupt;
use crate::machine::TrialOrder;
use crate::workspace::{Objects, Origin, Surroundings};

const INTERRUPT_CHECK: Duration = Duration::from_millis(20);

type Jobs = Vec<(TrialOrder, Decision)>;

/// The checks on the unchanged files, from their planning until their results are taken.
#[derive(Default)]
pub struct BackgroundBaselines {
    planned: Option<(Jobs, Surroundings)>,
    worker: Option<Worker>,
}

struct Worker {
    thread: JoinHandle<CheckCopy>,
    interrupt: Interrupt,
    results: Receiver<Event>,
    /// How many results may still come.
    awaited: usize,
}

impl BackgroundBaselines {
    pub fn plan(&mut self, jobs: Jobs, around: Surroundings) {
        self.planned = if jobs.is_empty() {
            None
        } else {
            Some((jobs, around))
        };
    }

    /// Whatever goes wrong here only costs time: the gate runs the trials that it lacks.
    pub fn start(&mut self, shared: &SharedContext, copy: &mut Option<CheckCopy>) {
        let Some((jobs, around)) = self.planned.take() else {
            return;
        };
        let Ok(interrupt) = Interrupt::unnamed() else {
            return;
        };
        let own = SharedContext::new(
            &shared.agent,
            shared.config.clone(),
            shared.run.clone(),
            interrupt.clone(),
        );
        let mut copy = copy.take().unwrap_or_else(|| CheckCopy::new(shared));
        let (sender, results) = channel();
        let awaited = jobs.len();
        let thread = std::thread::spawn(move || {
            if let Err(error) = work(&own, &mut copy, &jobs, &around, &sender) {
                tracing::debug!("the baselines have stopped: {error:#}");
            }
            copy
        });
        self.worker = Some(Worker {
            thread,
            interrupt,
            results,
            awaited,
        });
    }

    pub fn is_busy(&self) -> bool {
        self.planned.is_some()
            || self
                .worker
                .as_ref()
                .is_some_and(|worker| worker.awaited > 0)
    }

    pub fn take_results(&mut self) -> Vec<Event> {
        let Some(worker) = &mut self.worker else {
            return Vec::new();
        };
        let events: Vec<Event> = worker.results.try_iter().collect();
        worker.awaited -= events.len();
        events
    }

    /// Returns with the next result, or with none if no more will come.
    pub fn wait(
        &mut self,
        shared: &SharedContext,
        progress: &mut dyn Frontend,
    ) -> Result<Vec<Event>, Halt> {
        while let Some(worker) = &mut self.worker {
            match worker.results.recv_timeout(INTERRUPT_CHECK) {
                Ok(event) => {
                    worker.awaited -= 1;
                    return Ok(vec![event]);
                }
                Err(RecvTimeoutError::Disconnected) => {
                    worker.awaited = 0;
                    break;
                }
                Err(RecvTimeoutError::Timeout) => {
                    progress.live(Live::Busy(
                        "running the checks as they were before the change",
                    ));
                    shared.interrupt.check()?;
                }
            }
        }
        Ok(Vec::new())
    }

    /// Ends the thread, and returns the copy of the project that it had.
    pub fn stop(&mut self) -> Option<CheckCopy> {
        self.planned = None;
        let worker = self.worker.take()?;
        worker.interrupt.raise(Halt::Interrupt);
        worker.thread.join().ok()
    }
}

impl Drop for BackgroundBaselines {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Runs the jobs in turn, but only in a full sandbox, and sends each result.
fn work(
    shared: &SharedContext,
    copy: &mut CheckCopy,
    jobs: &Jobs,
    around: &Surroundings,
    results: &Sender<Event>,
) -> Result<()> {
    let mut commands = Commands::in_background();
    if commands.tier(shared)? != crate::exec::SandboxTier::Full {
        return Ok(());
    }
    let origin = Origin::open(&shared.run.place.origin)?;
    let objects = Objects::open_to_look(&shared.site().store, &origin)?;
    let mut needless = None;
    for (order, decision) in jobs {
        if needless.take() == Some((&order.check.name, &order.check.command)) {
            continue;
        }
        shared.interrupt.check()?;
        let mut runner = CheckRunner {
            shared,
            commands: &mut commands,
            order,
            decision,
            progress: &mut Silent,
        };
        let mut run = runner.in_copy(copy, &objects, around)?;
        run.had_company = true;
        if run.status != CheckStatus::Unavailable {
            needless = order
                .check
                .fallback
                .as_ref()
                .map(|fallback| (&order.check.name, fallback));
        }
        recall::learn(shared, around, order, &run)?;
        results.send(order.settled(run))?;
    }
    Ok(())
}
