//! What an evaluation is to do, and how far it has got. A live evaluation stores this.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::score::Score;
use super::suite::{self, EvalTask};
use crate::domain::RunId;
use crate::engine::{Agent, Options};
use crate::store::Topic;

/// The name under which the latest live evaluation is stored.
const LATEST: &str = "latest";

/// What the user asked to evaluate.
#[derive(Clone, Serialize, Deserialize)]
pub struct EvalPlan {
    /// A slice, a category or a task's name. `None` means all tasks.
    pub slice: Option<String>,
    /// A folder of tasks, in place of the built-in ones.
    pub tasks: Option<PathBuf>,
    /// How often each task runs.
    pub repeat: u16,
    pub options: Options,
}

impl EvalPlan {
    pub(super) fn select_tasks(&self) -> Result<Vec<EvalTask>> {
        suite::select(self.tasks.as_deref(), self.slice.as_deref())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct EvalProgress {
    pub plan: EvalPlan,
    /// Holds a folder for each attempt, named by its index.
    pub folder: PathBuf,
    /// One for each task and repetition.
    pub attempts: Vec<TaskAttempt>,
}

/// One run on one task.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskAttempt {
    pub task: String,
    /// `None` until the run has been created.
    pub run: Option<RunId>,
    /// `None` until the run has ended and been graded.
    pub score: Option<Score>,
}

impl EvalProgress {
    pub fn new(plan: EvalPlan, folder: PathBuf, tasks: &[EvalTask]) -> Self {
        let mut attempts = Vec::new();
        for _ in 0..plan.repeat {
            for task in tasks {
                attempts.push(TaskAttempt {
                    task: task.name.clone(),
                    run: None,
                    score: None,
                });
            }
        }
        Self {
            plan,
            folder,
            attempts,
        }
    }

    /// The latest live evaluation's, if there has been one.
    pub fn load(agent: &Agent) -> Result<Option<Self>> {
        agent.store()?.fact::<Self>(Topic::Evaluation, LATEST)
    }

    pub fn save(&self, agent: &Agent) -> Result<()> {
        agent
            .store()?
            .set_fact(Topic::Evaluation, LATEST, self.clone())
    }

    pub fn is_unfinished(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.score.is_none())
    }
}
