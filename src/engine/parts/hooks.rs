//! Runs one of the user's hooks. It gets JSON on its standard input.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Commands, Shared, tools};
use crate::context::clip;
use crate::domain::*;
use crate::engine::Frontend;
use crate::exec::{Exit, Job};
use crate::machine::State;
use crate::tools::{Call, clean_output};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const OUTPUT_BYTES_MAX: usize = 4000;

pub fn run_hook(
    shared: &Shared,
    commands: &mut Commands,
    state: &State,
    hook: &Hook,
    progress: &mut dyn Frontend,
) -> Result<Event> {
    match run(shared, commands, state, hook, progress) {
        // The run is at rest, and stays as it is.
        Err(error) if hook.event == HookPoint::RunEnd => Ok(Event::HookFinished {
            event: hook.event,
            passed: false,
            said: format!("The run_end hook could not run: {error:#}"),
        }),
        outcome => outcome,
    }
}

fn run(
    shared: &Shared,
    commands: &mut Commands,
    state: &State,
    hook: &Hook,
    progress: &mut dyn Frontend,
) -> Result<Event> {
    let place = &state.run.place;
    let (mut input, files) = match hook.event {
        HookPoint::RunStart | HookPoint::PreFinish => (
            json!({"task": state.run.task, "answer": state.timeline.claim()}),
            Vec::new(),
        ),
        HookPoint::PreTool | HookPoint::PostTool | HookPoint::PostEdit => {
            describe_call(shared, state)?
        }
        HookPoint::RunEnd => (json!(state.summary()), Vec::new()),
    };
    input["event"] = json!(hook.event);
    input["run_id"] = json!(state.run.id);
    input["workdir"] = json!(place.workdir);
    let path = shared.folder().join("hook-input");
    std::fs::write(&path, format!("{input}\n"))?;
    let root = if place.workdir.is_dir() {
        &place.workdir
    } else {
        &place.origin
    };
    let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let arguments = shlex::try_join(names.iter().map(|name| &**name))?;
    let script = format!(
        "set -- {arguments}\n{}",
        shared.secrets.restore(&hook.command, "")
    );
    let timeout = hook.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let mut job = Job {
        input: Some(path.clone()),
        timeout_ms: timeout.as_millis() as u64,
        ..commands.job(shared, &script, root, &Default::default())
    };
    // A formatter runs the project's own settings and plugins, which the model can write.
    if hook.event != HookPoint::PostEdit {
        job.fence = None;
    }
    let outcome = commands.run(shared, job, progress);
    // A command in it has its secrets back.
    _ = std::fs::remove_file(path);
    let outcome = outcome?;
    let output = clean_output(&(outcome.head + &outcome.tail));
    let said = clip(
        shared.secrets.redactor.redact(&output).trim(),
        OUTPUT_BYTES_MAX,
    )
    .into_owned();
    let failure = match outcome.exit {
        Exit::Code(0) => {
            return Ok(Event::HookFinished {
                event: hook.event,
                passed: true,
                said,
            });
        }
        Exit::Stopped => return Err(shared.halt().into()),
        Exit::Code(code) => format!("exited with {code}"),
        Exit::TimedOut => format!("timed out after {}", humantime::format_duration(timeout)),
        Exit::Signal(_) | Exit::OutOfMemory | Exit::Running => "was killed".into(),
    };
    let said = format!(
        "The {} hook `{}` {failure}. {said}",
        hook.event, hook.command
    );
    Ok(Event::HookFinished {
        event: hook.event,
        passed: false,
        said: said.trim_end().to_owned(),
    })
}

/// The hook's input, and the files that the call writes.
fn describe_call(shared: &Shared, state: &State) -> Result<(Value, Vec<PathBuf>)> {
    let (raw, outcome) = state
        .hooked_call()
        .ok_or_else(|| anyhow::anyhow!("no call is open"))?;
    let call = tools::parse(shared, state, raw).map_err(anyhow::Error::msg)?;
    let intent = match outcome {
        Some((intent, _)) => Some(intent.clone()),
        None => tools::plan_edit(shared, state, &call)
            .ok()
            .map(|plan| plan.intent()),
    };
    let written = intent.iter().flat_map(Intent::written);
    let files: Vec<PathBuf> = written
        .map(|path| state.run.place.workdir.join(path))
        .collect();
    let mut arguments: Value = serde_json::from_str(&raw.arguments).unwrap_or(json!({}));
    // A guard must not be fooled by another agent's name for a parameter.
    match (&call, call.paths().first()) {
        (Call::Shell(shell), _) => arguments["command"] = json!(shell.command),
        (Call::Mcp { arguments: own, .. }, _) => arguments = json!(own),
        (_, Some(path)) if arguments.is_object() => arguments["path"] = json!(path),
        _ => {}
    }
    let mut input = json!({"tool": call.name(), "arguments": arguments, "files": files});
    if let Some((_, result)) = outcome {
        input["output"] = json!(result.output);
        input["failed"] = json!(result.failed);
    }
    Ok((input, files))
}
