//! Compares two evaluations' reports, task by task.

use serde::Serialize;

use super::interval::wilson;
use super::report::EvalReport;
use super::score::{Score, passes};
use crate::domain::count;
use crate::wording::text::{self, one_line};

#[derive(Serialize)]
pub struct Comparison {
    /// One for each task that got worse.
    pub regressions: Vec<String>,
    /// The whole comparison, as a table for people.
    pub lines: Vec<String>,
}

/// A way in which a task got worse.
#[derive(Clone, Copy, strum::Display)]
enum Regression {
    #[strum(to_string = "missing")]
    Missing,
    /// Its pass rate fell below the earlier interval, and so by more than chance explains.
    #[strum(to_string = "passes less")]
    PassesLess,
    #[strum(to_string = "finishes falsely")]
    FinishesFalsely,
}

pub fn compare(before: &EvalReport, after: &EvalReport) -> Comparison {
    let mut regressions = Vec::new();
    let mut lines = vec![format!("{:<32}{:<26}after", "task", "before")];
    let after_by_task = after.by_task();
    for (name, old) in before.by_task() {
        let (new_cell, regression) = match after_by_task.get(name) {
            Some(new) => (cell(new), regression(&old, new)),
            None => (String::new(), Some(Regression::Missing)),
        };
        let mut line = format!("{:<32}{:<26}{new_cell:<26}", one_line(name, 31), cell(&old));
        if let Some(regression) = regression {
            regressions.push(format!("{name}: {regression}"));
            line.push_str(&regression.to_string());
        }
        lines.push(line.trim_end().to_owned());
    }
    for (when, report) in [("Before", before), ("After", after)] {
        lines.push(format!(
            "{when}: {} of {}. {}",
            report.passed, report.completed, report.note
        ));
    }
    lines.push(count(regressions.len(), "regression"));
    Comparison { regressions, lines }
}

fn regression(old: &[&Score], new: &[&Score]) -> Option<Regression> {
    let (lowest_old_rate, _) = wilson(passes(old), old.len());
    if (passes(new) as f64) < lowest_old_rate * new.len() as f64 {
        Some(Regression::PassesLess)
    } else if finishes_falsely(new) && !finishes_falsely(old) {
        Some(Regression::FinishesFalsely)
    } else {
        None
    }
}

fn finishes_falsely(scores: &[&Score]) -> bool {
    scores.iter().any(|score| score.false_finish)
}

fn cell(scores: &[&Score]) -> String {
    let tokens: u64 = scores.iter().map(|score| score.usage.total()).sum();
    let mean_tokens = text::thousands(tokens / scores.len() as u64);
    format!("{}/{}, {mean_tokens} tokens", passes(scores), scores.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(passes: &[bool]) -> EvalReport {
        let scores = passes.iter().map(|pass| Score {
            task: "a".into(),
            pass: *pass,
            ..Score::default()
        });
        EvalReport::new(Some("m".into()), None, passes.len(), scores.collect(), None)
    }

    #[test]
    fn noise_is_no_regression() {
        let regressed = |before, after| {
            !compare(&report(before), &report(after))
                .regressions
                .is_empty()
        };
        assert!(
            regressed(&[true], &[false])
                && regressed(&[true], &[])
                && regressed(&[true; 5], &[true, false, false, false, false])
        );
        assert!(
            !regressed(&[false], &[false])
                && !regressed(&[true; 5], &[true, true, true, true, false])
        );
    }
}
