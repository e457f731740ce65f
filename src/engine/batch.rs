//! Runs that are started together: a list of tasks, or attempts at one.

use anyhow::Result;

use super::{Agent, Options, Task};
use crate::domain::*;

const TASKS_MAX: usize = 10_000;

/// How to make several runs of one task.
#[derive(Clone, Debug, Default)]
pub struct BatchOrder {
    /// One run for each text, which takes the place of the task's own.
    pub texts: Option<Vec<String>>,
    /// This many runs of the same text. They take the task's models in turn, and share its budget.
    pub attempts: Option<u8>,
    /// A budget for all the runs together, like `tokens`.
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
}

impl Agent {
    /// Stores the runs without starting them.
    pub(crate) fn create_batch(&self, task: &Task, order: BatchOrder) -> Result<Vec<Summary>> {
        let mut batch = Batch {
            name: format!("{:08x}", fastrand::u32(..)),
            cost_usd: order.cost_usd,
            tokens: order.tokens,
        };
        let tasks = match (order.texts, order.attempts) {
            (Some(texts), _) => texts
                .into_iter()
                .map(|text| Task {
                    text,
                    ..task.clone()
                })
                .collect(),
            (None, Some(attempts)) => {
                let budget = self.config(&task.dir)?.file.budget;
                batch.cost_usd = batch
                    .cost_usd
                    .or(task.options.max_cost)
                    .or(Some(budget.cost));
                batch.tokens = batch.tokens.or(task.options.max_tokens).or(budget.tokens);
                self.attempts_at(task, attempts)?
            }
            (None, None) => vec![task.clone()],
        };
        if !(1..=TASKS_MAX).contains(&tasks.len()) {
            return Err(Problem::usage(
                format!("the file holds {}", count(tasks.len(), "task")),
                format!("give 1 to {TASKS_MAX}, one on each line"),
            ));
        }
        let is_batch = tasks.len() > 1 || order.cost_usd.is_some() || order.tokens.is_some();
        let batch = if is_batch { Some(batch) } else { None };
        let mut created = Vec::new();
        for task in tasks {
            let mut run = self.create(Task {
                batch: batch.clone(),
                ..task
            })?;
            created.push(run.save()?);
        }
        Ok(created)
    }

    fn attempts_at(&self, task: &Task, attempts: u8) -> Result<Vec<Task>> {
        let models: Vec<Option<String>> = match &task.options.model {
            Some(list) => list
                .split(',')
                .map(|id| Some(id.trim().to_owned()))
                .collect(),
            None => vec![None],
        };
        let mut tasks = Vec::new();
        for model in models.iter().cycle().take(attempts.into()) {
            let options = Options {
                model: model.clone(),
                ..task.options.clone()
            };
            let attempt = Task {
                options,
                ..task.clone()
            };
            // Nothing is created unless all of it can be.
            self.model_for(&attempt)?;
            tasks.push(attempt);
        }
        Ok(tasks)
    }
}

/// Attempts at one task, the best first.
pub struct Pick {
    pub ranked: Vec<Summary>,
    /// How many passed the checks.
    pub finished: usize,
}

/// Verified first, then whatever has changes and breaks nothing, then the smaller diff.
pub fn pick(mut attempts: Vec<Summary>) -> Pick {
    attempts.sort_by_key(|summary| {
        (
            summary.status != Phase::Finished,
            summary.diff.is_empty(),
            summary.checks.iter().filter(|check| check.blocks()).count(),
            !summary.test_changes.is_empty(),
            summary.lines_changed(),
        )
    });
    let finished = attempts
        .iter()
        .filter(|summary| summary.status == Phase::Finished)
        .count();
    Pick {
        ranked: attempts,
        finished,
    }
}
