//! Commands that start a run, continue one or answer one.

use std::io::{IsTerminal, Read};

use anyhow::Result;

use super::arguments::{AskArgs, ForkArgs, ResumeArgs, RunArgs, VerifyArgs};
use super::batch;
use super::context::Context;
use super::drive::drive;
use super::failure::{INTERRUPTED_EXIT, report};
use crate::domain::{Answer, Mode, RunId};
use crate::engine::{Options, Run, Task};
use crate::exec::Interrupt;
use crate::terminal::{Output, Printer};
use crate::wording::receipt;

/// One more than a task may have, so that the refusal is the usual one.
const STDIN_BYTES_MAX: u64 = (1 << 20) + 1;

/// The argument itself, or standard input if it is `-`.
fn text_of(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(STDIN_BYTES_MAX)
        .read_to_end(&mut bytes)?;
    let text = crate::text::decode(&bytes);
    if bytes.len() as u64 == STDIN_BYTES_MAX {
        Ok(text + "…")
    } else {
        Ok(text.trim().to_owned())
    }
}

pub fn run(context: &Context, arguments: RunArgs) -> Result<u8> {
    let text = text_of(arguments.task.clone().unwrap_or_default())?;
    let task = Task {
        in_place: arguments.in_place,
        dry_run: arguments.dry_run,
        ..context.task(&text, arguments.options.clone())
    };
    if arguments.queue || arguments.each.is_some() || arguments.attempts.is_some() {
        return batch::run(context, &arguments, task);
    }
    let run = context.agent.create(task)?;
    drive(context, run, &arguments.waiting, context.output())
}

pub fn ask(context: &Context, arguments: AskArgs) -> Result<u8> {
    let options = Options {
        permission_mode: Some(Mode::ReadOnly),
        ..arguments.options
    };
    let question = text_of(arguments.question)?;
    let run = context.agent.create(context.task(&question, options))?;
    let is_piped = !context.json && !std::io::stdout().is_terminal();
    let output = if is_piped {
        Output::Aside
    } else {
        context.output()
    };
    drive(context, run, &arguments.waiting, output)
}

pub fn resume(context: &Context, arguments: ResumeArgs) -> Result<u8> {
    let agent = &context.agent;
    if arguments.due {
        return resume_due(context, &arguments);
    }
    if arguments.detached {
        rustix::process::setsid()?;
    }
    let (id, message) = match arguments.id {
        Some(id) if !arguments.last => (id, arguments.message),
        // With --last, the one word given is the message.
        message => {
            let latest = agent.latest(&agent.store()?, &context.dir, None)?;
            (latest.to_string(), message)
        }
    };
    let message = message.map(text_of).transpose()?;
    let mut run = agent.open(&id)?;
    if !arguments.detached {
        run.adjust(&arguments.options, &context.dir)?;
    }
    if let Some(message) = message {
        run.send(&message, Vec::new())?;
    }
    drive(context, run, &arguments.waiting, context.output())
}

/// Resumes each run whose quota is back. Exits with 0 unless one of them needs a person.
fn resume_due(context: &Context, arguments: &ResumeArgs) -> Result<u8> {
    let agent = &context.agent;
    let resume_one = |id: &RunId| -> Result<u8> {
        let mut run = agent.open(id.as_str())?;
        run.adjust(&arguments.options, &context.dir)?;
        drive(context, run, &arguments.waiting, context.output())
    };
    let mut exit_code = 0;
    for id in agent.past_their_quota(&agent.store()?)? {
        let code = resume_one(&id).unwrap_or_else(|error| report(&error, context.output()));
        if code == INTERRUPTED_EXIT {
            return Ok(code);
        }
        if code != 0 {
            exit_code = code;
        }
    }
    Ok(exit_code)
}

pub fn fork(context: &Context, arguments: ForkArgs) -> Result<u8> {
    let agent = &context.agent;
    let store = agent.store()?;
    let source = agent.view(&store, &store.find(&arguments.id)?)?;
    let message = arguments.message.map(text_of).transpose()?;
    let mut run = agent.fork(&source, arguments.at, &arguments.options)?;
    if let Some(message) = message {
        run.send(&message, Vec::new())?;
    }
    drive(context, run, &arguments.waiting, context.output())
}

pub fn verify(context: &Context, arguments: VerifyArgs) -> Result<u8> {
    let options = Options {
        checks: arguments.checks,
        sandbox: arguments.sandbox,
        allow_test_changes: arguments.allow_test_changes,
        allow_old_failures: arguments.allow_old_failures,
        ..Options::default()
    };
    match arguments.id {
        Some(id) => verify_run(context, &id, &options),
        None => verify_checkout(context, options),
    }
}

fn verify_run(context: &Context, id: &str, options: &Options) -> Result<u8> {
    let mut printer = Printer::new(context.output());
    let mut run = context.agent.open(id)?;
    run.interrupt().raise_on_signals()?;
    run.adjust(options, &context.dir)?;
    let summary = run.verify(&mut printer)?;
    drop(run);
    drop(printer);
    context.conclude(&summary)
}

fn verify_checkout(context: &Context, options: Options) -> Result<u8> {
    let mut printer = Printer::new(context.output());
    let interrupt = Interrupt::unnamed()?;
    interrupt.raise_on_signals()?;
    let task = context.task("verify", options);
    let summary = context
        .agent
        .verify_checkout(&task, &interrupt, &mut printer)?;
    drop(printer);
    context.show(&summary, || {
        let mut lines = vec![String::new(), receipt::styled_verified_headline(&summary)];
        lines.extend(receipt::check_lines(&summary));
        lines
    })?;
    Ok(summary.exit_code())
}

pub fn approve(context: &Context, id: &str) -> Result<u8> {
    let mut run = context.agent.open(id)?;
    run.approve()?;
    save_answer(context, run)
}

pub fn deny(context: &Context, id: &str, note: Option<String>) -> Result<u8> {
    let mut run = context.agent.open(id)?;
    run.answer(Answer::Deny { note })?;
    save_answer(context, run)
}

/// Lets go of the run before it wakes the server, which may take the run up.
fn save_answer(context: &Context, mut run: Run) -> Result<u8> {
    let summary = run.save()?;
    drop(run);
    context.agent.wake_server();
    context.show_receipt(&summary)
}

pub fn cancel(context: &Context, id: &str) -> Result<u8> {
    let summary = context.agent.cancel(&context.agent.store()?.find(id)?)?;
    context.show_receipt(&summary)
}
