//! An evaluation's results, and the comparison of two.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::score::Score;
use crate::domain::{Phase, Problem, Summary, count};
use crate::terminal::text::{self, one_line};
use crate::text::read_text;

const REPLAY_NOTE: &str = "The transcripts are scripted: a replay proves the harness, not a model.";
const HEADINGS: [&str; 12] = [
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
/// For a 95% interval.
const Z: f64 = 1.96;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "report")]
pub struct Report {
    pub passed: usize,
    pub total: usize,
    /// Less than `total` while it is parked.
    pub completed: usize,
    pub false_finishes: usize,
    /// The 95% Wilson interval of the pass rate.
    pub interval: (f64, f64),
    /// `None` for a replay.
    pub model: Option<String>,
    pub note: String,
    pub slice: Option<String>,
    pub version: String,
    /// The run that it waits for.
    pub parked: Option<Summary>,
    pub tasks: Vec<Score>,
}

fn wilson(passed: usize, total: usize) -> (f64, f64) {
    if total == 0 {
        return (0.0, 1.0);
    }
    let rate = passed as f64 / total as f64;
    let n = total as f64;
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let bound = |value: f64| {
        (value / (1.0 + Z * Z / n) * 1000.0)
            .round()
            .clamp(0.0, 1000.0)
            / 1000.0
    };
    (bound(centre - spread), bound(centre + spread))
}

fn percent((low, high): (f64, f64)) -> String {
    format!("{:.0}–{:.0}%", low * 100.0, high * 100.0)
}

fn passes(scores: &[&Score]) -> usize {
    scores.iter().filter(|score| score.pass).count()
}

impl Report {
    pub fn new(
        model: Option<String>,
        slice: Option<String>,
        total: usize,
        tasks: Vec<Score>,
        parked: Option<Summary>,
    ) -> Self {
        let passed = passes(&tasks.iter().collect::<Vec<_>>());
        let completed = tasks.len();
        let note = model
            .as_ref()
            .map_or(REPLAY_NOTE.into(), |model| format!("Live, on {model}."));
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
        let parse = |text: String| {
            Ok(serde_json::from_str(&text)
                .or_else(|_| serde_json::from_str(text.lines().last().unwrap_or_default()))?)
        };
        let read = read_text(path).map_err(anyhow::Error::from).and_then(parse);
        read.map_err(|error| {
            Problem::usage(
                format!("{} is not a report: {error}", path.display()),
                "`codeagent eval --report FILE.json` writes one",
            )
        })
    }

    /// A model that fails tasks is a finding; a replay that fails one is a fault.
    pub fn exit_code(&self) -> u8 {
        match &self.parked {
            Some(run) => run.exit_code(),
            None if self.completed < self.total => 130,
            None => u8::from(self.model.is_none() && self.passed < self.total),
        }
    }

    fn by_task(&self) -> BTreeMap<&str, Vec<&Score>> {
        let mut tasks = BTreeMap::<_, Vec<_>>::new();
        for score in &self.tasks {
            tasks.entry(score.task.as_str()).or_default().push(score);
        }
        tasks
    }

    /// With repeats, the figures are means.
    fn rows(&self) -> Vec<[String; 12]> {
        let row = |(name, scores): (&str, Vec<&Score>)| {
            let sum =
                |figure: fn(&Score) -> f64| scores.iter().map(|score| figure(score)).sum::<f64>();
            let mean = |figure| {
                format!(
                    "{}",
                    (sum(figure) / scores.len() as f64 * 10.0).round() / 10.0
                )
            };
            let pass = match (passes(&scores), scores.len()) {
                (passed, 1) => if passed == 1 { "yes" } else { "NO" }.to_owned(),
                (passed, runs) => format!("{passed}/{runs} ({})", percent(wilson(passed, runs))),
            };
            let cost = scores
                .iter()
                .map(|score| score.cost_usd)
                .sum::<Option<f64>>()
                .map(|cost| cost / scores.len() as f64);
            let tokens =
                text::thousands((sum(|s| s.usage.total() as f64) / scores.len() as f64) as u64);
            [
                one_line(name, 40),
                pass,
                mean(|s| u8::from(s.false_finish).into()),
                text::span((sum(|s| s.time_ms as f64) / scores.len() as f64) as i64),
                mean(|s| s.steps.into()),
                mean(|s| s.tool_calls.into()),
                format!(
                    "{} ({})",
                    mean(|s| s.failed_calls.into()),
                    mean(|s| s.recovered_calls.into())
                ),
                mean(|s| s.denials.into()),
                mean(|s| s.compactions.into()),
                format!(
                    "{:.0}%",
                    100.0 * sum(|s| s.search_and_read_calls.into())
                        / sum(|s| s.tool_calls.into()).max(1.0)
                ),
                mean(|s| s.needless_files.len() as f64),
                if self.model.is_some() {
                    format!("{tokens}, {}", text::dollars(cost))
                } else {
                    "-".into()
                },
            ]
        };
        self.by_task().into_iter().map(row).collect()
    }

    fn closing(&self) -> Vec<String> {
        let problems = self.tasks.iter().filter_map(|score| {
            Some(format!(
                "{}: {}",
                score.task,
                one_line(score.problem.as_ref()?, 400)
            ))
        });
        let interval = self
            .model
            .as_ref()
            .map(|_| format!(" (95% interval {})", percent(self.interval)))
            .unwrap_or_default();
        let total = format!(
            "{} of {} passed{interval}; false finishes: {}. {}",
            self.passed, self.completed, self.false_finishes, self.note
        );
        let why = self
            .parked
            .as_ref()
            .filter(|run| run.status != Phase::Interrupted)
            .map(|run| format!(" ({})", crate::terminal::receipt::headline(run)));
        let resumes = if self.model.is_some() {
            " `codeagent eval --resume` carries on."
        } else {
            ""
        };
        let left = (self.completed < self.total).then(|| {
            format!(
                "{} left{}.{resumes}",
                count(self.total - self.completed, "run"),
                why.unwrap_or_default()
            )
        });
        problems.chain([total]).chain(left).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let short = [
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
        let rows: Vec<_> = [short.map(String::from)]
            .into_iter()
            .chain(self.rows())
            .collect();
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let line = |row: &[String; 12]| {
            row.iter()
                .enumerate()
                .map(|(column, cell)| format!("{cell:<0$}", width(column)))
                .collect::<Vec<_>>()
                .join("  ")
                .trim_end()
                .to_owned()
        };
        rows.iter()
            .map(line)
            .chain([String::new()])
            .chain(self.closing())
            .collect()
    }

    pub fn markdown(&self) -> String {
        let rows = [HEADINGS.map(String::from), HEADINGS.map(|_| "---".into())]
            .into_iter()
            .chain(self.rows())
            .map(|row| format!("| {} |", row.join(" | ")));
        let closing = self
            .closing()
            .into_iter()
            .map(|line| format!("\n{}", line.replace('<', "&lt;")));
        [format!(
            "# Evaluation: {}\n",
            self.slice.as_deref().unwrap_or("all tasks")
        )]
        .into_iter()
        .chain(rows)
        .chain(closing)
        .collect::<Vec<_>>()
        .join("\n")
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub regressions: Vec<String>,
    pub lines: Vec<String>,
}

/// A task has regressed if its pass rate fell below the earlier interval, or it began to finish falsely.
pub fn compare(before: &Report, after: &Report) -> Comparison {
    let mut regressions = Vec::new();
    let mut lines = vec![format!("{:<32}{:<26}after", "task", "before")];
    let now = after.by_task();
    let cell = |scores: &[&Score]| {
        format!(
            "{}/{}, {} tokens",
            passes(scores),
            scores.len(),
            text::thousands(
                scores.iter().map(|score| score.usage.total()).sum::<u64>() / scores.len() as u64
            )
        )
    };
    for (name, old) in before.by_task() {
        let falsely = |scores: &[&Score]| scores.iter().any(|score| score.false_finish);
        let verdict = match now.get(name) {
            None => "missing",
            Some(new)
                if (passes(new) as f64) < wilson(passes(&old), old.len()).0 * new.len() as f64 =>
            {
                "passes less"
            }
            Some(new) if falsely(new) && !falsely(&old) => "finishes falsely",
            Some(_) => "",
        };
        regressions.extend((!verdict.is_empty()).then(|| format!("{name}: {verdict}")));
        lines.push(
            format!(
                "{:<32}{:<26}{:<26}{verdict}",
                one_line(name, 31),
                cell(&old),
                now.get(name).map(|new| cell(new)).unwrap_or_default()
            )
            .trim_end()
            .to_owned(),
        );
    }
    lines.extend(
        [before, after]
            .into_iter()
            .zip(["Before", "After"])
            .map(|(report, when)| {
                format!(
                    "{when}: {} of {}. {}",
                    report.passed, report.completed, report.note
                )
            }),
    );
    lines.push(count(regressions.len(), "regression"));
    Comparison { regressions, lines }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(passes: &[bool]) -> Report {
        let scores = passes.iter().map(|pass| Score {
            task: "a".into(),
            pass: *pass,
            ..Score::default()
        });
        Report::new(Some("m".into()), None, passes.len(), scores.collect(), None)
    }

    #[test]
    fn intervals_are_wilsons() {
        assert_eq!(
            [wilson(8, 10), wilson(0, 5), wilson(1, 1)],
            [(0.49, 0.943), (0.0, 0.434), (0.207, 1.0)]
        );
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
