//! Commands that start a run, continue one or answer one.

use std::io::{IsTerminal, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::arguments::{self, Patience};
use super::{Context, batch};
use crate::domain::*;
use crate::engine::{Options, Run, Task};

use crate::terminal::{Output, Printer, receipt, say, text::safe};

/// One more than a task may have, so that the refusal is the usual one.
const STDIN_BYTES_MAX: u64 = (1 << 20) + 1;
const DETACH_PATIENCE: Duration = Duration::from_secs(5);

/// Names the run that an error belongs to.
#[derive(Debug)]
pub struct During(pub RunId);

impl std::fmt::Display for During {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "run {}", self.0)
    }
}

fn text_of(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(STDIN_BYTES_MAX)
        .read_to_end(&mut bytes)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
    Ok(if bytes.len() as u64 == STDIN_BYTES_MAX {
        text + "…"
    } else {
        text.trim().to_owned()
    })
}

pub fn run(context: &Context, run: arguments::Run) -> Result<u8> {
    let text = run
        .task
        .clone()
        .map(text_of)
        .transpose()?
        .unwrap_or_default();
    let task = Task {
        in_place: run.in_place,
        dry_run: run.dry_run,
        options: run.options.clone(),
        ..Task::new(text, &context.dir)
    };
    if run.queue || run.each.is_some() || run.attempts.is_some() {
        return batch::run(context, &run, task);
    }
    drive(
        context,
        context.agent.create(task)?,
        &run.patience,
        context.output(),
    )
}

pub fn ask(context: &Context, ask: arguments::Ask) -> Result<u8> {
    let options = Options {
        permission_mode: Some(Mode::ReadOnly),
        ..ask.options
    };
    let run = context.agent.create(Task {
        options,
        ..Task::new(text_of(ask.question)?, &context.dir)
    })?;
    let piped = !context.json && !std::io::stdout().is_terminal();
    drive(
        context,
        run,
        &ask.patience,
        if piped {
            Output::Aside
        } else {
            context.output()
        },
    )
}

pub fn resume(context: &Context, resume: arguments::Resume) -> Result<u8> {
    let agent = &context.agent;
    if resume.due {
        return resume_due(context, &resume);
    }
    if resume.detached {
        rustix::process::setsid()?;
    }
    // With --last, the one word given is the message.
    let (id, message) = match resume.id {
        Some(id) if !resume.last => (id, resume.message),
        message => (
            agent
                .latest(&agent.store()?, &context.dir, None)?
                .to_string(),
            message,
        ),
    };
    let message = message.map(text_of).transpose()?;
    let mut run = agent.open(&id)?;
    if !resume.detached {
        run.adjust(&resume.options, &context.dir)?;
    }
    message
        .map(|message| run.send(&message, Vec::new()))
        .transpose()?;
    drive(context, run, &resume.patience, context.output())
}

/// Exits with 0 unless one of them ends in a way that needs a person.
fn resume_due(context: &Context, resume: &arguments::Resume) -> Result<u8> {
    let agent = &context.agent;
    let mut code = 0;
    for id in agent.past_their_quota(&agent.store()?)? {
        let resumed = agent.open(id.as_str()).and_then(|mut run| {
            run.adjust(&resume.options, &context.dir)?;
            drive(context, run, &resume.patience, context.output())
        });
        match resumed.unwrap_or_else(|error| super::report(&error, context.json)) {
            130 => return Ok(130),
            0 => {}
            other => code = other,
        }
    }
    Ok(code)
}

pub fn fork(context: &Context, fork: arguments::Fork) -> Result<u8> {
    let store = context.agent.store()?;
    let source = context.agent.view(&store, &store.find(&fork.id)?)?;
    let message = fork.message.map(text_of).transpose()?;
    let mut run = context.agent.fork(&source, fork.at, &fork.options)?;
    message
        .map(|message| run.send(&message, Vec::new()))
        .transpose()?;
    drive(context, run, &fork.patience, context.output())
}

pub fn drive(context: &Context, mut run: Run, patience: &Patience, output: Output) -> Result<u8> {
    if patience.detach {
        return detach(context, run, patience);
    }
    run.interrupt().raise_on_signals()?;
    let mut printer = Printer::asking(output);
    printer.follow(&context.agent.dirs, run.state());
    let state = run.state();
    let place = &run.state().run.place;
    let model = state.model().map(|model| {
        if model.transcript.is_some() {
            "a replayed transcript".into()
        } else {
            model.id()
        }
    });
    let where_ = if place.in_place() {
        "in place"
    } else {
        "in a worktree"
    };
    printer.print(&[console::style(format!(
        "run {} · {} · {where_}",
        run.id(),
        safe(&model.unwrap_or_default())
    ))
    .dim()
    .to_string()]);
    let summary = run
        .drive_waiting(&mut printer, patience.wait.unwrap_or_default())
        .with_context(|| During(run.id().clone()))?;
    // Before the last word, so that a script that goes on at once finds the run free.
    drop(run);
    if output == Output::Aside {
        if summary.status == Phase::Answered
            && let Some(answer) = &summary.answer
        {
            say(safe(answer));
        }
        printer.print(&receipt::lines(&summary, false));
        return Ok(summary.exit_code());
    }
    drop(printer);
    conclude(context, &summary)
}

pub fn conclude(context: &Context, summary: &Summary) -> Result<u8> {
    context.show(summary, || {
        [vec![String::new()], receipt::lines(summary, false)].concat()
    })?;
    Ok(summary.exit_code())
}

fn detach(context: &Context, mut run: Run, patience: &Patience) -> Result<u8> {
    let id = run.save()?.run_id;
    let seq = run.state().seq;
    drop(run);
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command
        .args(["resume", id.as_str(), "--detached", "--json"])
        .args(
            patience
                .wait
                .map(|wait| format!("--wait={}s", wait.as_secs())),
        );
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let store = context.agent.store()?;
    let started = Instant::now();
    while store.entries(&id, seq)?.is_empty()
        && child.try_wait()?.is_none()
        && started.elapsed() < DETACH_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(2));
    }
    let summary = context.agent.summary(&store, &id)?;
    context.show(&summary, || receipt::lines(&summary, false))
}

pub fn verify(context: &Context, verify: arguments::Verify) -> Result<u8> {
    let options = Options {
        checks: verify.checks,
        sandbox: verify.sandbox,
        allow_test_changes: verify.allow_test_changes,
        allow_old_failures: verify.allow_old_failures,
        ..Options::default()
    };
    let mut printer = Printer::new(context.output());
    let Some(id) = verify.id else {
        let interrupt = crate::exec::Interrupt::unnamed()?;
        interrupt.raise_on_signals()?;
        let summary = context.agent.verify_checkout(
            &Task {
                options,
                ..Task::new("verify", &context.dir)
            },
            &interrupt,
            &mut printer,
        )?;
        drop(printer);
        let headline = receipt::styled_status(
            summary.status,
            receipt::headline(&summary).replace("finished", "verified"),
        );
        context.show(&summary, || {
            [
                vec![String::new(), headline],
                receipt::check_lines(&summary),
            ]
            .concat()
        })?;
        return Ok(summary.exit_code());
    };
    let mut run = context.agent.open(&id)?;
    run.interrupt().raise_on_signals()?;
    run.adjust(&options, &context.dir)?;
    let summary = run.verify(&mut printer)?;
    drop((run, printer));
    conclude(context, &summary)
}

fn tell(context: &Context, mut run: Run) -> Result<u8> {
    let summary = run.save()?;
    drop(run);
    context.agent.wake_server();
    context.show(&summary, || receipt::lines(&summary, false))
}

pub fn approve(context: &Context, id: &str) -> Result<u8> {
    let mut run = context.agent.open(id)?;
    run.approve()?;
    tell(context, run)
}

pub fn deny(context: &Context, id: &str, note: Option<String>) -> Result<u8> {
    let mut run = context.agent.open(id)?;
    run.answer(Answer::Deny { note })?;
    tell(context, run)
}

pub fn cancel(context: &Context, id: &str) -> Result<u8> {
    let summary = context.agent.cancel(&context.agent.store()?.find(id)?)?;
    context.show(&summary, || receipt::lines(&summary, false))
}
