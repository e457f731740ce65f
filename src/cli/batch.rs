//! Several runs from one command: the queue, a list of tasks, and attempts at one task.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::inspect::row_line;
use super::{Context, arguments, work};
use crate::domain::*;
use crate::engine::{Crew, Options, Silent, Task};
use crate::terminal::{receipt, say, text};
use crate::workspace::read_text;

const TASKS_MAX: usize = 10_000;
const DEFAULT_JOBS: u8 = 4;

pub fn progress_bar(context: &Context, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24.cyan} {pos}/{len} {elapsed:.dim} {wide_msg}")
        .unwrap_or(ProgressStyle::default_bar());
    let bar = if context.json {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(total as u64).with_style(style)
    };
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(500));
    }
    bar
}

pub fn run(context: &Context, run: &arguments::Run, task: Task) -> Result<u8> {
    let summaries = create(context, run, task)?;
    if run.queue {
        context.agent.wake_server();
        for summary in &summaries {
            context.show(summary, || {
                vec![row_line(summary, context.agent.now(), text::columns())]
            })?;
        }
        if !context.json && !crate::server::is_running(&context.agent) {
            say("No server is running. `codeagent serve` works through the queue.");
        }
        return Ok(0);
    }
    let (crew, bar) = (Crew::new()?, progress_bar(context, summaries.len()));
    let jobs = run.jobs.or(run.attempts).unwrap_or(DEFAULT_JOBS);
    let results = crew.each(&summaries, jobs.into(), |queued| {
        let summary = crew.drive(
            &mut context.agent.open(queued.run_id.as_str())?,
            &mut Silent,
            run.patience.wait.unwrap_or_default(),
        )?;
        bar.inc(1);
        bar.suspend(|| {
            context.show(&summary, || {
                vec![row_line(&summary, context.agent.now(), text::columns())]
            })
        })?;
        anyhow::Ok(summary)
    });
    bar.finish_and_clear();
    let stopped = crew.stop().check().is_err();
    let results = results
        .into_iter()
        .zip(summaries)
        .map(|(result, queued)| result.unwrap_or(Ok(queued)))
        .collect::<Result<Vec<_>>>()?;
    if run.attempts.is_some() && !stopped {
        return pick(context, results);
    }
    let finished = results
        .iter()
        .filter(|summary| summary.status == Phase::Finished)
        .count();
    context.show(
        json!({"type": "batch", "finished": finished, "total": results.len()}),
        || {
            vec![format!(
                "{finished} of {} finished. `codeagent status ID` shows each one's evidence.",
                results.len()
            )]
        },
    )?;
    Ok(if stopped {
        130
    } else {
        results
            .iter()
            .map(Summary::exit_code)
            .find(|code| *code != 0)
            .unwrap_or(0)
    })
}

#[expect(clippy::disallowed_methods)]
fn create(context: &Context, run: &arguments::Run, task: Task) -> Result<Vec<Summary>> {
    let tasks: Vec<Task> = match (&run.each, run.attempts) {
        (Some(file), _) => {
            let unreadable = |error| {
                Problem::usage(
                    format!("{}: {error}", file.display()),
                    "give a text file with one task on each line",
                )
            };
            let text = read_text(if file.as_os_str() == "-" {
                "/dev/stdin".as_ref()
            } else {
                file
            })
            .map_err(unreadable)?;
            let lines = text
                .split(['\n', '\r'])
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with("# ") && *line != "#");
            lines
                .map(|line| Task {
                    text: line.to_owned(),
                    ..task.clone()
                })
                .collect()
        }
        (_, Some(attempts)) => {
            let models: Vec<_> = task.options.model.as_deref().map_or(vec![None], |list| {
                list.split(',')
                    .map(|id| Some(id.trim().to_owned()))
                    .collect()
            });
            let attempt = |model: &Option<String>| Task {
                options: Options {
                    model: model.clone(),
                    ..task.options.clone()
                },
                ..task.clone()
            };
            models
                .iter()
                .cycle()
                .take(attempts.into())
                .map(attempt)
                .collect()
        }
        _ => vec![task],
    };
    if !(1..=TASKS_MAX).contains(&tasks.len()) {
        return Err(Problem::usage(
            format!("the file holds {}", count(tasks.len(), "task")),
            format!("give 1 to {TASKS_MAX}, one on each line"),
        ));
    }
    // Nothing is created unless all of it can be.
    tasks
        .iter()
        .take(run.attempts.unwrap_or(0).into())
        .try_for_each(|task| context.agent.model_for(task).map(drop))?;
    let shared = run
        .attempts
        .map(|_| context.agent.config(&context.dir))
        .transpose()?
        .map(|config| config.file.budget);
    let batch =
        (tasks.len() > 1 || run.batch_cost.is_some() || run.batch_tokens.is_some()).then(|| {
            Batch {
                name: format!("{:08x}", fastrand::u32(..)),
                cost_usd: run.batch_cost.or(shared
                    .as_ref()
                    .map(|budget| run.options.max_cost.unwrap_or(budget.cost))),
                tokens: run
                    .batch_tokens
                    .or(shared.and_then(|budget| run.options.max_tokens.or(budget.tokens))),
            }
        });
    let kind = if run.queue {
        RunKind::Queued
    } else {
        RunKind::Task
    };
    tasks
        .into_iter()
        .map(|task| {
            context
                .agent
                .create(Task {
                    kind: kind.clone(),
                    batch: batch.clone(),
                    ..task
                })?
                .save()
        })
        .collect()
}

/// Verified first, then whatever has changes and breaks nothing, then the smaller diff.
fn pick(context: &Context, mut attempts: Vec<Summary>) -> Result<u8> {
    let rank = |summary: &Summary| {
        (
            summary.status != Phase::Finished,
            summary.diff.is_empty(),
            summary.checks.iter().filter(|check| check.blocks()).count(),
            !summary.test_changes.is_empty(),
            summary.lines_changed(),
        )
    };
    attempts.sort_by_key(rank);
    let (best, verified) = (
        &attempts[0],
        attempts
            .iter()
            .filter(|summary| summary.status == Phase::Finished)
            .count(),
    );
    let why = match verified {
        0 => "none passed the checks, and it comes closest".to_owned(),
        1 => "it alone passed the checks".to_owned(),
        _ => format!("of the {verified} that passed the checks, its diff is the smallest"),
    };
    let rows = attempts.iter().map(|summary| json!({"run_id": summary.run_id, "model": summary.model, "status": summary.status, "lines_changed": summary.lines_changed()}));
    context.show(json!({"type": "picked", "run_id": best.run_id, "why": why, "attempts": rows.collect::<Vec<_>>()}), || {
        let row = |summary: &Summary| format!("  {}  {:>11}  {}  {}", summary.run_id, count(summary.lines_changed(), "line"), text::safe(&summary.model), receipt::headline(summary));
        [format!("\nPicked {}: {why}. The others stay until you discard them.", best.run_id)].into_iter().chain(attempts.iter().map(row)).collect()
    })?;
    work::conclude(context, best)
}
