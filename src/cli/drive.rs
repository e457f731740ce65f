//! Drives one run until it rests: in this process, or in one that is left in the background.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::arguments::WaitArgs;
use super::context::Context;
use super::failure::DuringRun;
use crate::domain::Phase;
use crate::engine::Run;
use crate::terminal::{Output, Printer, say};
use crate::wording::receipt::{self, ReceiptDetail};
use crate::wording::text::{dim, safe};

/// How long we wait for a background process to take the run up.
const DETACH_WAIT_MAX: Duration = Duration::from_secs(5);

pub fn drive(context: &Context, mut run: Run, waiting: &WaitArgs, output: Output) -> Result<u8> {
    if waiting.detach {
        return detach(context, run, waiting);
    }
    run.interrupt().raise_on_signals()?;
    let mut printer = Printer::asking(output);
    printer.follow(&context.agent.dirs, run.state());
    printer.print(&[opening_line(&run)]);
    let summary = run
        .drive_waiting(&mut printer, waiting.wait.unwrap_or_default())
        .with_context(|| DuringRun(run.id().clone()))?;
    // Before the last word, so that a script that goes on at once finds the run free.
    drop(run);
    if output == Output::Aside {
        if summary.status == Phase::Answered
            && let Some(answer) = &summary.answer
        {
            say(safe(answer));
        }
        printer.print(&receipt::lines(&summary, ReceiptDetail::Brief));
        return Ok(summary.exit_code());
    }
    drop(printer);
    context.conclude(&summary)
}

fn opening_line(run: &Run) -> String {
    let state = run.state();
    let model = match state.model() {
        Some(model) if model.transcript.is_some() => "a replayed transcript".to_owned(),
        Some(model) => model.id(),
        None => String::new(),
    };
    let place = if state.run.place.in_place() {
        "in place"
    } else {
        "in a worktree"
    };
    dim(format!("run {} · {} · {place}", run.id(), safe(&model)))
}

/// Starts `codeagent resume` on the run, and returns once that has recorded something.
fn detach(context: &Context, mut run: Run, waiting: &WaitArgs) -> Result<u8> {
    let id = run.save()?.run_id;
    let seq = run.state().seq;
    drop(run);
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["resume", id.as_str(), "--detached", "--json"]);
    if let Some(wait) = waiting.wait {
        command.arg(format!("--wait={}s", wait.as_secs()));
    }
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let store = context.agent.store()?;
    let started = Instant::now();
    while store.entries(&id, seq)?.is_empty()
        && child.try_wait()?.is_none()
        && started.elapsed() < DETACH_WAIT_MAX
    {
        std::thread::sleep(Duration::from_millis(2));
    }
    let summary = context.agent.summary(&store, &id)?;
    context.show_receipt(&summary)
}
