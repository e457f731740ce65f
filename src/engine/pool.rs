//! Many runs at once in one process, which one request to stop reaches.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;

use super::{Frontend, Run};
use crate::domain::{Halt, RunId, Summary};
use crate::exec::Interrupt;

/// Drives runs on several threads, and passes a request to stop on to each of them.
pub struct RunPool {
    stop: Interrupt,
    at_work: Arc<Mutex<HashMap<RunId, Interrupt>>>,
}

impl RunPool {
    /// Ctrl-C, SIGTERM and a closed terminal interrupt each of its runs.
    pub fn new() -> Result<Self> {
        let pool = Self {
            stop: Interrupt::unnamed()?,
            at_work: Default::default(),
        };
        pool.stop.raise_on_signals()?;
        let stop = pool.stop.clone();
        let at_work = pool.at_work.clone();
        std::thread::spawn(move || {
            stop.wait();
            if let Ok(runs) = at_work.lock() {
                for run in runs.values() {
                    run.raise(Halt::Interrupt);
                }
            }
        });
        Ok(pool)
    }

    /// Raised once the whole pool has been asked to stop.
    pub fn stop(&self) -> &Interrupt {
        &self.stop
    }

    /// Like [`Run::drive_waiting`], but stops when the pool does.
    pub fn drive(
        &self,
        run: &mut Run,
        frontend: &mut dyn Frontend,
        patience: Duration,
    ) -> Result<Summary> {
        if let Ok(mut runs) = self.at_work.lock() {
            runs.insert(run.id().clone(), run.interrupt().clone());
        }
        if let Err(halt) = self.stop.check() {
            run.interrupt().raise(halt);
        }
        let summary = run.drive_waiting(frontend, patience);
        if let Ok(mut runs) = self.at_work.lock() {
            runs.remove(run.id());
        }
        Ok(summary?)
    }

    /// Works through the items, `jobs` at a time. An item has no result if the stop came first.
    pub fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        jobs: usize,
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<Option<R>> {
        let next = AtomicUsize::new(0);
        let results = Mutex::new(items.iter().map(|_| None).collect::<Vec<_>>());
        let worker = || {
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                if index >= items.len() || self.stop.check().is_err() {
                    break;
                }
                let result = work(&items[index]);
                if let Ok(mut results) = results.lock() {
                    results[index] = Some(result);
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..jobs.clamp(1, items.len().max(1)) {
                scope.spawn(worker);
            }
        });
        results
            .into_inner()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}
