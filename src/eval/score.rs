//! What a run scored, read from its journal.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::suite::EvalTask;
use crate::domain::*;
use crate::tools::kind_of;

/// The figures of one run on one task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Score {
    pub task: String,
    pub category: String,
    pub run_id: Option<RunId>,
    pub pass: bool,
    /// The gate passed, and the hidden check did not.
    pub false_finish: bool,
    pub status: Option<Phase>,
    /// Why it did not pass.
    pub problem: Option<String>,
    pub time_ms: i64,
    pub steps: u32,
    pub tool_calls: u32,
    pub failed_calls: u32,
    /// Failed calls after which the same tool later succeeded.
    pub recovered_calls: u32,
    pub denials: u32,
    pub compactions: u32,
    pub search_and_read_calls: u32,
    /// Changed files that the task's `touches` does not allow.
    pub needless_files: Vec<String>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
}

impl Score {
    /// Leaves `pass`, `false_finish` and `problem` to the caller, which runs the hidden check.
    pub fn of(task: &EvalTask, summary: &Summary, entries: &[Entry]) -> Self {
        let mut score = Self {
            task: task.name.clone(),
            category: task.manifest.category.clone(),
            run_id: Some(summary.run_id.clone()),
            status: Some(summary.status),
            time_ms: summary.work_ms,
            steps: summary.steps,
            needless_files: needless_files(task, &summary.files_changed),
            usage: summary.usage,
            cost_usd: summary.cost_usd,
            ..Self::default()
        };
        // The tool of each call, by the call's id.
        let mut tools = HashMap::new();
        // For each tool, its failed calls since it last succeeded.
        let mut unrecovered = HashMap::<&str, u32>::new();
        for entry in entries {
            let (call, failed) = match &entry.event {
                Event::ToolFinished { call, result } => (call, result.failed),
                Event::ToolRejected { call, .. } => (call, true),
                other => {
                    score.count(other, &mut tools);
                    continue;
                }
            };
            let tool = tools.get(call.as_str()).copied().unwrap_or_default();
            let pending = unrecovered.entry(tool).or_default();
            if failed {
                score.failed_calls += 1;
                *pending += 1;
            } else {
                score.recovered_calls += std::mem::take(pending);
            }
        }
        score
    }

    fn count<'a>(&mut self, event: &'a Event, tools: &mut HashMap<&'a str, &'a str>) {
        match event {
            Event::ModelReplied { reply, .. } => {
                tools.extend(
                    reply
                        .calls
                        .iter()
                        .map(|call| (call.id.as_str(), call.name.as_str())),
                );
                self.tool_calls += reply.calls.len() as u32;
                self.search_and_read_calls += reply
                    .calls
                    .iter()
                    .filter(|call| kind_of(&call.name).only_looks())
                    .count() as u32;
            }
            Event::ToolDecided { decision, .. } => {
                self.denials += u32::from(decision.decision == Verdict::Deny);
            }
            Event::Compacted { .. } => self.compactions += 1,
            _ => {}
        }
    }
}

fn needless_files(task: &EvalTask, changed: &[String]) -> Vec<String> {
    let Some(globs) = &task.manifest.touches else {
        return Vec::new();
    };
    let mut needless = Vec::new();
    for path in changed {
        let is_allowed = globs
            .iter()
            .any(|glob| glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(path)));
        if !is_allowed {
            needless.push(path.clone());
        }
    }
    needless
}

/// How many of these runs passed.
pub fn passes(scores: &[&Score]) -> usize {
    scores.iter().filter(|score| score.pass).count()
}
