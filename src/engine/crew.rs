//! Many runs at once in one process, which one request to stop reaches.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::{Frontend, Run};
use crate::domain::{Halt, RunId, Summary};
use crate::exec::Interrupt;

pub struct Crew {
    stop: Interrupt,
    at_work: std::sync::Arc<Mutex<HashMap<RunId, Interrupt>>>,
}

impl Crew {
    /// Ctrl-C, SIGTERM and a closed terminal interrupt each of its runs.
    #[expect(clippy::disallowed_methods)]
    pub fn new() -> Result<Self> {
        let crew = Self {
            stop: Interrupt::unnamed()?,
            at_work: Default::default(),
        };
        crew.stop.raise_on_signals()?;
        let (stop, at_work) = (crew.stop.clone(), crew.at_work.clone());
        std::thread::spawn(move || {
            stop.wait();
            at_work
                .lock()
                .iter()
                .flat_map(|runs| runs.values())
                .for_each(|run| run.raise(Halt::Interrupt));
        });
        Ok(crew)
    }

    pub fn stop(&self) -> &Interrupt {
        &self.stop
    }

    #[expect(clippy::disallowed_methods)]
    pub fn drive(
        &self,
        run: &mut Run,
        frontend: &mut dyn Frontend,
        patience: Duration,
    ) -> Result<Summary> {
        self.at_work
            .lock()
            .iter_mut()
            .for_each(|runs| _ = runs.insert(run.id().clone(), run.interrupt().clone()));
        self.stop
            .check()
            .err()
            .into_iter()
            .for_each(|halt| run.interrupt().raise(halt));
        let summary = run.drive_waiting(frontend, patience);
        self.at_work
            .lock()
            .iter_mut()
            .for_each(|runs| _ = runs.remove(run.id()));
        summary
    }

    /// Works through the items, `jobs` at a time. An item has no result if the stop came first.
    #[expect(clippy::disallowed_methods)]
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        jobs: usize,
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<Option<R>> {
        let (next, results) = (
            AtomicUsize::new(0),
            Mutex::new(items.iter().map(|_| None).collect::<Vec<_>>()),
        );
        let worker = || {
            while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed))
                .filter(|index| *index < items.len() && self.stop.check().is_ok())
            {
                let mut result = Some(work(&items[index]));
                results
                    .lock()
                    .iter_mut()
                    .for_each(|results| results[index] = result.take());
            }
        };
        std::thread::scope(|scope| {
            (0..jobs.clamp(1, items.len().max(1))).for_each(|_| _ = scope.spawn(worker));
        });
        results
            .into_inner()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}
