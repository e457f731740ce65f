//! A report as a table for people, in plain text or Markdown.

use super::interval::wilson;
use super::report::EvalReport;
use super::score::{Score, passes};
use crate::domain::{Phase, count};
use crate::wording::receipt;
use crate::wording::text::{self, one_line};

const COLUMNS: usize = 12;
const HEADINGS: [&str; COLUMNS] = [
    "task",
    "pass",
    "false finish",
    "time",
    "steps",
    "calls",
    "failed (recovered)",
    "denied",
    "compacted",
    "search and read",
    "needless files",
    "tokens, cost",
];
/// For a terminal, where the full headings would not fit.
const SHORT_HEADINGS: [&str; COLUMNS] = [
    "task",
    "pass",
    "false",
    "time",
    "steps",
    "calls",
    "fail(ok)",
    "deny",
    "compact",
    "look",
    "extra",
    "tokens, cost",
];

type TableRow = [String; COLUMNS];

impl EvalReport {
    /// The table in aligned columns, and then the closing remarks.
    pub fn lines(&self) -> Vec<String> {
        let mut rows = vec![SHORT_HEADINGS.map(String::from)];
        rows.extend(self.rows());
        let mut widths = [0_usize; COLUMNS];
        for row in &rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = (*width).max(cell.chars().count());
            }
        }
        let mut lines = Vec::new();
        for row in &rows {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(widths) {
                line.push_str(&format!("{cell:<width$}  "));
            }
            lines.push(line.trim_end().to_owned());
        }
        lines.push(String::new());
        lines.extend(self.closing());
        lines
    }

    pub fn markdown(&self) -> String {
        let subject = self.slice.as_deref().unwrap_or("all tasks");
        let mut lines = vec![
            format!("# Evaluation: {subject}\n"),
            format!("| {} |", HEADINGS.join(" | ")),
            format!("| {} |", ["---"; COLUMNS].join(" | ")),
        ];
        for row in self.rows() {
            lines.push(format!("| {} |", row.join(" | ")));
        }
        for remark in self.closing() {
            lines.push(format!("\n{}", remark.replace('<', "&lt;")));
        }
        lines.join("\n")
    }

    fn rows(&self) -> Vec<TableRow> {
        let mut rows = Vec::new();
        for (name, scores) in self.by_task() {
            rows.push(self.row(name, &scores));
        }
        rows
    }

    /// One task's row. If the task was repeated, the figures are means.
    fn row(&self, name: &str, scores: &[&Score]) -> TableRow {
        let failed = mean_cell(scores, |score| score.failed_calls.into());
        let recovered = mean_cell(scores, |score| score.recovered_calls.into());
        let looking = sum(scores, |score| score.search_and_read_calls.into());
        let calls = sum(scores, |score| score.tool_calls.into());
        let spending = match self.model {
            Some(_) => spending_cell(scores),
            None => "-".to_owned(),
        };
        [
            one_line(name, 40),
            pass_cell(scores),
            mean_cell(scores, |score| u8::from(score.false_finish).into()),
            text::span(mean(scores, |score| score.time_ms as f64) as i64),
            mean_cell(scores, |score| score.steps.into()),
            mean_cell(scores, |score| score.tool_calls.into()),
            format!("{failed} ({recovered})"),
            mean_cell(scores, |score| score.denials.into()),
            mean_cell(scores, |score| score.compactions.into()),
            format!("{:.0}%", 100.0 * looking / calls.max(1.0)),
            mean_cell(scores, |score| score.needless_files.len() as f64),
            spending,
        ]
    }

    /// Why each failed run failed, the totals, and what is left to run.
    fn closing(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for score in &self.tasks {
            if let Some(problem) = &score.problem {
                remarks.push(format!("{}: {}", score.task, one_line(problem, 400)));
            }
        }
        let interval = match self.model {
            Some(_) => format!(" (95% interval {})", percent(self.interval)),
            None => String::new(),
        };
        remarks.push(format!(
            "{} of {} passed{interval}; false finishes: {}. {}",
            self.passed, self.completed, self.false_finishes, self.note
        ));
        if self.completed < self.total {
            remarks.push(self.what_is_left());
        }
        remarks
    }

    fn what_is_left(&self) -> String {
        let mut remark = format!("{} left", count(self.total - self.completed, "run"));
        if let Some(run) = &self.parked
            && run.status != Phase::Interrupted
        {
            remark.push_str(&format!(" ({})", receipt::headline(run)));
        }
        remark.push('.');
        if self.model.is_some() {
            remark.push_str(" `codeagent eval --resume` carries on.");
        }
        remark
    }
}

fn pass_cell(scores: &[&Score]) -> String {
    match (passes(scores), scores.len()) {
        (1, 1) => "yes".to_owned(),
        (_, 1) => "NO".to_owned(),
        (passed, runs) => format!("{passed}/{runs} ({})", percent(wilson(passed, runs))),
    }
}

fn spending_cell(scores: &[&Score]) -> String {
    let tokens = text::thousands(mean(scores, |score| score.usage.total() as f64) as u64);
    let total_cost: Option<f64> = scores.iter().map(|score| score.cost_usd).sum();
    let cost = total_cost.map(|cost| cost / scores.len() as f64);
    format!("{tokens}, {}", text::dollars(cost))
}

/// The mean, to at most one decimal.
fn mean_cell(scores: &[&Score], figure: fn(&Score) -> f64) -> String {
    let rounded = (mean(scores, figure) * 10.0).round() / 10.0;
    rounded.to_string()
}

fn mean(scores: &[&Score], figure: fn(&Score) -> f64) -> f64 {
    sum(scores, figure) / scores.len() as f64
}

fn sum(scores: &[&Score], figure: fn(&Score) -> f64) -> f64 {
    scores.iter().map(|score| figure(score)).sum()
}

fn percent((low, high): (f64, f64)) -> String {
    format!("{:.0}–{:.0}%", low * 100.0, high * 100.0)
}
