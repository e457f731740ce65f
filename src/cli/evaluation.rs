//! `eval`: runs the evaluation suite, compares two reports, or exports the tasks.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::arguments::{EvalArgs, EvalCommand, SelectionArgs};
use super::context::Context;
use super::failure::FAILED_EXIT;
use crate::domain::{Problem, count};
use crate::engine::Options;
use crate::eval::{self, EvalReport, Evaluation};
use crate::terminal::{read_line, say};
use crate::workspace::write_atomically;

pub fn run(context: &Context, arguments: EvalArgs) -> Result<u8> {
    match &arguments.command {
        Some(EvalCommand::Compare { before, after }) => compare(context, before, after),
        Some(EvalCommand::Export {
            folder,
            selection,
            image,
        }) => export(context, selection, folder, image.as_deref()),
        None => evaluate(context, arguments),
    }
}

fn compare(context: &Context, before: &Path, after: &Path) -> Result<u8> {
    let comparison = eval::compare(&EvalReport::read(before)?, &EvalReport::read(after)?);
    context.show(&comparison, || comparison.lines.clone())?;
    if comparison.regressions.is_empty() {
        Ok(0)
    } else {
        Ok(FAILED_EXIT)
    }
}

fn export(
    context: &Context,
    selection: &SelectionArgs,
    folder: &Path,
    image: Option<&str>,
) -> Result<u8> {
    let tasks = eval::select(selection.tasks.as_deref(), selection.slice.as_deref())?;
    let written = eval::export_to_harbor(&context.agent, &tasks, folder, image)?;
    let line = format!(
        "Wrote {} to {}.",
        count(written, "Harbor task"),
        folder.display()
    );
    context.show_line(json!({"tasks": written, "folder": folder}), line)
}

fn evaluate(context: &Context, arguments: EvalArgs) -> Result<u8> {
    let agent = &context.agent;
    let options = Options {
        model: arguments.model,
        max_tokens: Some(arguments.max_tokens),
        sandbox: arguments.sandbox,
        ..Options::default()
    };
    let own_tasks = arguments.selection.tasks.map(std::path::absolute);
    let plan = eval::EvalPlan {
        slice: arguments.selection.slice,
        tasks: own_tasks.transpose()?,
        repeat: arguments.repeat,
        options,
    };
    let evaluation = if arguments.resume {
        Evaluation::resume(agent)?
    } else if arguments.live {
        Evaluation::live(agent, plan, |warning| confirm(warning, arguments.yes))?
    } else {
        Evaluation::replay(agent, plan)?
    };
    let bar = context.progress_bar(evaluation.runs());
    let report = evaluation.run(arguments.jobs, &|result| {
        bar.inc(1);
        bar.set_message(result.task.clone());
        if context.json {
            say(json!({"type": "task", "result": result}));
        }
    })?;
    bar.finish_and_clear();
    for path in arguments.report {
        let text = if path.extension().is_some_and(|extension| extension == "md") {
            report.markdown()
        } else {
            serde_json::to_string_pretty(&report)?
        };
        write_atomically(&std::path::absolute(path)?, format!("{text}\n").as_bytes())?;
    }
    context.show(&report, || report.lines())?;
    Ok(report.exit_code())
}

/// Fails unless the person agrees to what a live evaluation may spend.
fn confirm(warning: &str, agreed_by_flag: bool) -> Result<()> {
    console::Term::stderr().write_line(warning)?;
    if agreed_by_flag {
        return Ok(());
    }
    if std::io::stdin().is_terminal() {
        let answer = read_line("Go ahead? (y/n) ", None).unwrap_or_default();
        if matches!(answer.as_str(), "y" | "yes") {
            return Ok(());
        }
    }
    Err(Problem::usage(
        "nothing was run or spent",
        "--yes confirms it in a script",
    ))
}
