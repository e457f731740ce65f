//! Several runs from one command: the queue, a list of tasks, and attempts at one task.

use std::path::Path;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::inspect::row_line;
use super::{Context, arguments, work};
use crate::domain::*;
use crate::engine::{BatchOrder, Crew, Pick, Silent, Task, pick};
use crate::terminal::{receipt, say, text};
use crate::text::read_text;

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
    let crew = Crew::new()?;
    let bar = progress_bar(context, summaries.len());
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
        return announce(context, &pick(results));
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

fn create(context: &Context, run: &arguments::Run, mut task: Task) -> Result<Vec<Summary>> {
    if run.queue {
        task.kind = RunKind::Queued;
    }
    let order = BatchOrder {
        texts: run.each.as_deref().map(read_tasks).transpose()?,
        attempts: run.attempts,
        cost_usd: run.batch_cost,
        tokens: run.batch_tokens,
    };
    context.agent.create_batch(&task, order)
}

fn read_tasks(file: &Path) -> Result<Vec<String>> {
    let source = if file.as_os_str() == "-" {
        "/dev/stdin".as_ref()
    } else {
        file
    };
    let text = read_text(source).map_err(|error| {
        Problem::usage(
            format!("{}: {error}", file.display()),
            "give a text file with one task on each line",
        )
    })?;
    let lines = text.split(['\n', '\r']).map(str::trim);
    let tasks = lines.filter(|line| !line.is_empty() && !line.starts_with("# ") && *line != "#");
    Ok(tasks.map(str::to_owned).collect())
}

fn announce(context: &Context, pick: &Pick) -> Result<u8> {
    let best = &pick.ranked[0];
    let why = match pick.finished {
        0 => "none passed the checks, and it comes closest".to_owned(),
        1 => "it alone passed the checks".to_owned(),
        several => format!("of the {several} that passed the checks, its diff is the smallest"),
    };
    let mut rows = Vec::new();
    let mut lines = vec![format!(
        "\nPicked {}: {why}. The others stay until you discard them.",
        best.run_id
    )];
    for summary in &pick.ranked {
        rows.push(json!({
            "run_id": summary.run_id,
            "model": summary.model,
            "status": summary.status,
            "lines_changed": summary.lines_changed(),
        }));
        lines.push(format!(
            "  {}  {:>11}  {}  {}",
            summary.run_id,
            count(summary.lines_changed(), "line"),
            text::safe(&summary.model),
            receipt::headline(summary)
        ));
    }
    let picked = json!({"type": "picked", "run_id": best.run_id, "why": why, "attempts": rows});
    context.show(picked, || lines)?;
    work::conclude(context, best)
}
