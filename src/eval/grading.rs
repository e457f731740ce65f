//! Decides whether a run has solved its task, by a check that the agent could not see.

use std::path::Path;

use anyhow::Result;

use super::progress::EvalPlan;
use super::suite::{EvalTask, FileSet};
use crate::domain::{Grant, Phase, Summary};
use crate::engine::{Agent, EvalConditions, Options, Task};
use crate::exec::Exit;
use crate::workspace::{remove_tree, unpack_repository};

/// The file in which the hidden check finds the model's closing words.
const ANSWER: &str = ".answer";
const OUTPUT_BYTES_MAX: usize = 600;

/// Grades one attempt.
pub struct Grader<'a> {
    pub agent: &'a Agent,
    pub task: &'a EvalTask,
    pub plan: &'a EvalPlan,
    /// The attempt's own folder.
    pub folder: &'a Path,
}

impl Grader<'_> {
    /// Why the hidden check fails on these files, or `None` if it passes. It runs the model's code,
    /// and so runs in the sandbox.
    pub fn hidden_check_failure(&self, mut files: FileSet, answer: &str) -> Result<Option<String>> {
        let root = self.folder.join("check");
        remove_tree(&root)?;
        files.extend_from_slice(&self.task.hidden);
        files.push((ANSWER.into(), answer.into()));
        unpack_repository(&root, files)?;
        let place = Task {
            evaluation: Some(EvalConditions::default()),
            options: Options {
                sandbox: self.plan.options.sandbox,
                ..Options::default()
            },
            ..Task::new("", &root)
        };
        let command = format!("ANSWER_FILE=$PWD/{ANSWER} bash check.sh");
        // A check may look at the task's own .env.
        let (_, outcome) = self.agent.sandboxed(&place, &command, &[Grant::Secrets])?;
        remove_tree(&root)?;
        if outcome.exit == Exit::Code(0) {
            return Ok(None);
        }
        let output = outcome.head + &outcome.tail;
        let excerpt = crate::context::clip(output.trim(), OUTPUT_BYTES_MAX);
        Ok(Some(format!("the hidden check fails: {excerpt}")))
    }

    /// What a replay shows to be wrong with the task or the harness: the transcript does not end as
    /// it should, or the hidden check passes without it.
    pub fn replay_problem(&self, summary: &Summary) -> Result<Option<String>> {
        let ended_as_expected = match self.task.manifest.status {
            Some(expected) => summary.status == expected,
            None => summary.status != Phase::Failed,
        };
        if !ended_as_expected {
            return Ok(Some(describe_ending(summary)));
        }
        match self.hidden_check_failure(self.task.repo.clone(), "")? {
            Some(_) => Ok(None),
            None => Ok(Some("the hidden check passes without the solution".into())),
        }
    }
}

fn describe_ending(summary: &Summary) -> String {
    let mut causes = Vec::new();
    if let Some(message) = &summary.message {
        causes.push(message.clone());
    }
    if let Some(reason) = summary.reason {
        causes.push(reason.to_string());
    }
    causes.extend_from_slice(&summary.test_changes);
    format!("it ended as {}: {}", summary.status, causes.join("; "))
}
