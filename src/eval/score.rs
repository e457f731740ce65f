//! What a run scored, read from its journal.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::suite::Task;
use crate::domain::*;

const LOOKING_TOOLS: &[&str] = &["read_file", "grep", "glob", "symbols"];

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
    pub needless_files: Vec<String>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
}

impl Score {
    pub fn of(task: &Task, summary: &Summary, entries: &[Entry]) -> Self {
        let allowed = |path: &&String| {
            task.manifest.touches.as_ref().is_none_or(|globs| {
                globs
                    .iter()
                    .any(|glob| glob::Pattern::new(glob).is_ok_and(|glob| glob.matches(path)))
            })
        };
        let mut score = Self {
            task: task.name.clone(),
            category: task.manifest.category.clone(),
            run_id: Some(summary.run_id.clone()),
            status: Some(summary.status),
            time_ms: summary.work_ms,
            steps: summary.steps,
            needless_files: summary
                .files_changed
                .iter()
                .filter(|path| !allowed(path))
                .cloned()
                .collect(),
            usage: summary.usage,
            cost_usd: summary.cost_usd,
            ..Self::default()
        };
        let mut tools = HashMap::new();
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
            let pending = unrecovered
                .entry(tools.get(call.as_str()).copied().unwrap_or_default())
                .or_default();
            score.failed_calls += u32::from(failed);
            if failed {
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
                    .filter(|call| LOOKING_TOOLS.contains(&call.name.as_str()))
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
