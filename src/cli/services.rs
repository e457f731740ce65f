//! Commands that hand over to another front end.

use std::io::IsTerminal;

use anyhow::Result;

use super::arguments::{Chat, Eval, EvalCommand, Schedule, Serve};
use super::{Context, batch, init, setup};
use crate::domain::{Problem, count};
use crate::engine::{Options, schedules};
use crate::eval::{self, Evaluation, Report};
use crate::server;
use crate::terminal::text::{self, one_line};
use crate::terminal::{chat, read_line, say};
use crate::workspace::write_atomically;

pub fn chat(context: &Context, arguments: Chat) -> Result<u8> {
    if context.json {
        return Err(Problem::usage(
            "a conversation has no JSON form",
            "programs use `codeagent run --json`, or `codeagent acp`",
        ));
    }
    let config = context.agent.config(&context.dir)?;
    let has_model = || {
        arguments.model.is_some()
            || config.file.model.is_some()
            || context.agent.discover(&config).is_some()
    };
    if !arguments.resume && std::io::stdin().is_terminal() && !has_model() {
        setup::wizard(context)?;
    }
    let options = Options {
        model: arguments.model,
        sandbox: arguments.sandbox,
        permission_mode: arguments.permission_mode,
        checks: arguments.checks,
        no_verify: arguments.no_verify,
        ..Options::default()
    };
    let start = chat::Start {
        dir: context.dir.clone(),
        options,
        resume: arguments.resume,
        worktree: arguments.worktree,
    };
    chat::converse(&context.agent, start, |agent, dir| {
        init::initialise(agent, dir).map(|(written, checks)| init::init_lines(&written, &checks))
    })
    .map(|()| 0)
}

pub fn acp(context: &Context, options: Options) -> Result<u8> {
    crate::acp::serve(context.agent.clone(), options).map(|()| 0)
}

pub fn serve(context: &Context, serve: Serve) -> Result<u8> {
    server::serve(
        &context.agent,
        serve.port,
        serve.jobs.into(),
        |address, token| {
            let page = token.map_or(address.to_owned(), |token| format!("{address}/#{token}"));
            _ = context.show(
                serde_json::json!({"type": "listening", "url": address, "token": token}),
                || vec![format!("Serving {page}")],
            );
        },
    )
    .map(|()| 0)
}

pub fn schedule(context: &Context, command: Schedule) -> Result<u8> {
    let show = |schedule: &schedules::Schedule| {
        let next = schedule.next().map(text::local_time).unwrap_or_default();
        let mut data = serde_json::to_value(schedule)?;
        data["next"] = serde_json::json!(schedule.next().map(crate::domain::timestamp));
        context.show(data, || {
            vec![format!(
                "{}  {} {}  next {next}  {}  {}",
                schedule.id,
                schedule.cron,
                schedule.timezone,
                schedule.dir.display(),
                one_line(&schedule.task, 60)
            )]
        })
    };
    match command {
        Schedule::Add {
            cron,
            task,
            timezone,
            options,
        } => {
            let added = schedules::add(
                &context.agent,
                &context.dir,
                (cron, timezone),
                task,
                options,
            )?;
            show(&added)?;
        }
        Schedule::List => {
            for schedule in schedules::list(&context.agent, &context.agent.store()?)? {
                show(&schedule)?;
            }
        }
        Schedule::Remove { id } => {
            return schedules::remove(&context.agent, &id).and_then(|id| {
                context.show(serde_json::json!({"id": id}), || {
                    vec![format!("Removed schedule {id}.")]
                })
            });
        }
    }
    if !context.json && !server::is_running(&context.agent) {
        say("Schedules take effect while `codeagent serve` runs, and it is not running.");
    }
    Ok(0)
}

pub fn eval(context: &Context, arguments: Eval) -> Result<u8> {
    let agent = &context.agent;
    match arguments.command {
        Some(EvalCommand::Compare { before, after }) => {
            let comparison = eval::compare(&Report::read(&before)?, &Report::read(&after)?);
            return context
                .show(&comparison, || comparison.lines.clone())
                .map(|_| u8::from(!comparison.regressions.is_empty()));
        }
        Some(EvalCommand::Export {
            folder,
            selection,
            image,
        }) => {
            let tasks = eval::select(selection.tasks.as_deref(), selection.slice.as_deref())?;
            let written = eval::export_to_harbor(agent, &tasks, &folder, image.as_deref())?;
            return context.show(
                serde_json::json!({"tasks": written, "folder": folder}),
                || {
                    vec![format!(
                        "Wrote {} to {}.",
                        count(written, "Harbor task"),
                        folder.display()
                    )]
                },
            );
        }
        None => {}
    }
    let options = Options {
        model: arguments.model,
        max_tokens: Some(arguments.max_tokens),
        sandbox: arguments.sandbox,
        ..Options::default()
    };
    let plan = eval::Plan {
        slice: arguments.selection.slice,
        tasks: arguments
            .selection
            .tasks
            .map(std::path::absolute)
            .transpose()?,
        repeat: arguments.repeat,
        options,
    };
    let evaluation = match (arguments.resume, arguments.live) {
        (true, _) => Evaluation::resume(agent)?,
        (_, true) => Evaluation::live(agent, plan, |warning| confirm(warning, arguments.yes))?,
        _ => Evaluation::replay(agent, plan)?,
    };
    let bar = batch::progress_bar(context, evaluation.runs());
    let report = evaluation.run(arguments.jobs, &|result| {
        bar.inc(1);
        bar.set_message(result.task.clone());
        if context.json {
            say(serde_json::json!({"type": "task", "result": result}));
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
    context
        .show(&report, || report.lines())
        .map(|_| report.exit_code())
}

fn confirm(warning: &str, yes: bool) -> Result<()> {
    console::Term::stderr().write_line(warning)?;
    let agreed = yes
        || std::io::stdin().is_terminal()
            && read_line("Go ahead? (y/n) ", None)
                .is_some_and(|answer| ["y", "yes"].contains(&answer.as_str()));
    if agreed {
        Ok(())
    } else {
        Err(Problem::usage(
            "nothing was run or spent",
            "--yes confirms it in a script",
        ))
    }
}
