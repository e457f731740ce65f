//! Several runs from one command: the queue, a list of tasks, and attempts at one task.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::arguments::RunArgs;
use super::context::Context;
use super::failure::INTERRUPTED_EXIT;
use super::serve;
use super::status::row_line;
use crate::domain::*;
use crate::engine::{BatchOrder, Pick, RunPool, Silent, Task, pick};
use crate::terminal::say;
use crate::text::read_text;
use crate::wording::{receipt, text};

const DEFAULT_JOBS: u8 = 4;

pub fn run(context: &Context, arguments: &RunArgs, task: Task) -> Result<u8> {
    let created = create(context, arguments, task)?;
    if arguments.queue {
        return leave_to_server(context, &created);
    }
    let crew = RunPool::new()?;
    let bar = context.progress_bar(created.len());
    let jobs = arguments
        .jobs
        .or(arguments.attempts)
        .unwrap_or(DEFAULT_JOBS);
    let quota_wait = arguments.waiting.wait.unwrap_or_default();
    let outcomes = crew.each(&created, jobs.into(), |queued| {
        let mut run = context.agent.open(queued.run_id.as_str())?;
        let summary = crew.drive(&mut run, &mut Silent, quota_wait)?;
        drop(run);
        bar.inc(1);
        bar.suspend(|| show_row(context, &summary))?;
        anyhow::Ok(summary)
    });
    bar.finish_and_clear();
    let stopped = crew.stop().check().is_err();
    let mut results = Vec::new();
    for (outcome, queued) in outcomes.into_iter().zip(created) {
        match outcome {
            Some(result) => results.push(result?),
            // The batch was stopped before this run's turn.
            None => results.push(queued),
        }
    }
    if arguments.attempts.is_some() && !stopped {
        return announce(context, &pick(results));
    }
    show_tally(context, &results)?;
    if stopped {
        return Ok(INTERRUPTED_EXIT);
    }
    let mut codes = results.iter().map(Summary::exit_code);
    Ok(codes.find(|code| *code != 0).unwrap_or(0))
}

fn leave_to_server(context: &Context, queued: &[Summary]) -> Result<u8> {
    context.agent.wake_server();
    for summary in queued {
        show_row(context, summary)?;
    }
    if !context.json && !serve::is_running(context) {
        say("No server is running. `codeagent serve` works through the queue.");
    }
    Ok(0)
}

fn show_row(context: &Context, summary: &Summary) -> Result<u8> {
    context.show(summary, || {
        vec![row_line(summary, context.agent.now(), text::columns())]
    })
}

fn show_tally(context: &Context, results: &[Summary]) -> Result<u8> {
    let total = results.len();
    let finished = results
        .iter()
        .filter(|summary| summary.status == Phase::Finished)
        .count();
    context.show_line(
        json!({"type": "batch", "finished": finished, "total": total}),
        format!("{finished} of {total} finished. `codeagent status ID` shows each one's evidence."),
    )
}

fn create(context: &Context, arguments: &RunArgs, mut task: Task) -> Result<Vec<Summary>> {
    if arguments.queue {
        task.kind = RunKind::Queued;
    }
    let order = BatchOrder {
        texts: arguments.each.as_deref().map(read_tasks).transpose()?,
        attempts: arguments.attempts,
        cost_usd: arguments.batch_cost,
        tokens: arguments.batch_tokens,
    };
    context.agent.create_batch(&task, order)
}

/// One on each line, apart from blank lines and comments.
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
    let mut tasks = Vec::new();
    for line in text.split(['\n', '\r']).map(str::trim) {
        let is_comment = line == "#" || line.starts_with("# ");
        if !line.is_empty() && !is_comment {
            tasks.push(line.to_owned());
        }
    }
    Ok(tasks)
}

/// Says which attempt is the best and why, and ends as that one did.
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
    context.conclude(best)
}
