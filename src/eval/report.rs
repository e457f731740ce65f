//! An evaluation's results.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::interval::wilson;
use super::score::Score;
use crate::domain::{Problem, Summary};
use crate::text::read_text;

const REPLAY_NOTE: &str = "The transcripts are scripted: a replay proves the harness, not a model.";

/// The results of an evaluation, as `eval --json` prints them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "report", expecting = "struct Report")]
pub struct EvalReport {
    pub passed: usize,
    /// The number of runs: one for each task and repetition.
    pub total: usize,
    /// Less than `total` if the evaluation was interrupted, or has to wait.
    pub completed: usize,
    /// Runs that passed our gate, and not the hidden check.
    pub false_finishes: usize,
    /// The 95% Wilson interval of the pass rate.
    pub interval: (f64, f64),
    /// `None` for a replay.
    pub model: Option<String>,
    pub note: String,
    pub slice: Option<String>,
    pub version: String,
    /// The run that has to wait, for example for quota, and so holds up the evaluation.
    pub parked: Option<Summary>,
    pub tasks: Vec<Score>,
}

impl EvalReport {
    pub fn new(
        model: Option<String>,
        slice: Option<String>,
        total: usize,
        tasks: Vec<Score>,
        parked: Option<Summary>,
    ) -> Self {
        let passed = tasks.iter().filter(|score| score.pass).count();
        let completed = tasks.len();
        let note = match &model {
            Some(model) => format!("Live, on {model}."),
            None => REPLAY_NOTE.to_owned(),
        };
        let false_finishes = tasks.iter().filter(|score| score.false_finish).count();
        let version = env!("CARGO_PKG_VERSION").into();
        Self {
            passed,
            total,
            completed,
            false_finishes,
            interval: wilson(passed, completed),
            model,
            note,
            slice,
            version,
            parked,
            tasks,
        }
    }

    /// A report's own file, or the output of `eval --json`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse_file(path).map_err(|error| {
            Problem::usage(
                format!("{} is not a report: {error}", path.display()),
                "`codeagent eval --report FILE.json` writes one",
            )
        })
    }

    fn parse_file(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        if let Ok(report) = serde_json::from_str::<Self>(&text) {
            return Ok(report);
        }
        // `eval --json` prints a line for each task first.
        let last_line = text.lines().last().unwrap_or_default();
        Ok(serde_json::from_str(last_line)?)
    }

    /// A model that fails tasks is a finding; a replay that fails one is a fault.
    pub fn exit_code(&self) -> u8 {
        match &self.parked {
            Some(run) => run.exit_code(),
            None if self.completed < self.total => 130,
            None => u8::from(self.model.is_none() && self.passed < self.total),
        }
    }

    /// The scores of each task's repetitions, by the task's name.
    pub(super) fn by_task(&self) -> BTreeMap<&str, Vec<&Score>> {
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for score in &self.tasks {
            tasks.entry(score.task.as_str()).or_default().push(score);
        }
        tasks
    }
}
