//! Runs one of the user's hooks. It gets JSON on its standard input.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::commands::Commands;
use super::shared::SharedContext;
use super::tool_requests::{foreseen_edit, parse};
use crate::context::clip;
use crate::domain::*;
use crate::engine::Frontend;
use crate::exec::{CommandOutcome, Exit};
use crate::machine::State;
use crate::tools::{Action, clean_output};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const OUTPUT_BYTES_MAX: usize = 4000;

pub fn run_hook(
    shared: &SharedContext,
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
    shared: &SharedContext,
    commands: &mut Commands,
    state: &State,
    hook: &Hook,
    progress: &mut dyn Frontend,
) -> Result<Event> {
    let place = &state.run.place;
    let input = input_for(shared, state, hook.event)?;
    let input_path = shared.folder().join("hook-input");
    std::fs::write(&input_path, format!("{}\n", input.json))?;

    let names: Vec<_> = input
        .files
        .iter()
        .map(|file| file.to_string_lossy())
        .collect();
    let arguments = shlex::try_join(names.iter().map(|name| name.as_ref()))?;
    let command = shared.secrets.restore(&hook.command, "");
    let script = format!("set -- {arguments}\n{command}");
    let root = if place.workdir.is_dir() {
        &place.workdir
    } else {
        &place.origin
    };
    let mut job = commands.job(shared, &script, root, &Default::default());
    job.input = Some(input_path.clone());
    job.timeout_ms = timeout_of(hook).as_millis() as u64;
    // Hooks are the user's own, and run outside the sandbox. A formatter stays inside, because it
    // runs the project's settings and plugins, which the model can write.
    if hook.event != HookPoint::PostEdit {
        job.fence = None;
    }
    let outcome = commands.run(shared, job, progress);
    // The input can hold a command with its secrets put back.
    _ = std::fs::remove_file(input_path);
    finished_event(shared, hook, outcome?)
}

fn timeout_of(hook: &Hook) -> Duration {
    hook.timeout.unwrap_or(DEFAULT_TIMEOUT)
}

fn finished_event(shared: &SharedContext, hook: &Hook, outcome: CommandOutcome) -> Result<Event> {
    let output = clean_output(&(outcome.head + &outcome.tail));
    let output = shared.secrets.redactor.redact(&output);
    let said = clip(output.trim(), OUTPUT_BYTES_MAX).into_owned();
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
        Exit::TimedOut => {
            let timeout = humantime::format_duration(timeout_of(hook));
            format!("timed out after {timeout}")
        }
        Exit::Signal(_) | Exit::OutOfMemory | Exit::Running => "was killed".into(),
    };
    let Hook { event, command, .. } = hook;
    let said = format!("The {event} hook `{command}` {failure}. {said}");
    Ok(Event::HookFinished {
        event: *event,
        passed: false,
        said: said.trim_end().to_owned(),
    })
}

struct HookInput {
    /// For its standard input.
    json: Value,
    /// The files that the call writes, which are also the hook's arguments.
    files: Vec<PathBuf>,
}

fn input_for(shared: &SharedContext, state: &State, point: HookPoint) -> Result<HookInput> {
    let without_files = |json| HookInput {
        json,
        files: Vec::new(),
    };
    let mut input = match point {
        HookPoint::RunStart | HookPoint::PreFinish => {
            without_files(json!({"task": state.run.task, "answer": state.timeline.claim()}))
        }
        HookPoint::PreTool | HookPoint::PostTool | HookPoint::PostEdit => {
            describe_call(shared, state)?
        }
        HookPoint::RunEnd => without_files(json!(state.summary())),
    };
    input.json["event"] = json!(point);
    input.json["run_id"] = json!(state.run.id);
    input.json["workdir"] = json!(state.run.place.workdir);
    Ok(input)
}

fn describe_call(shared: &SharedContext, state: &State) -> Result<HookInput> {
    let (raw, outcome) = state.hooked_call().context("no call is open")?;
    let call = parse(shared, state, raw).map_err(anyhow::Error::msg)?;
    let intent = match outcome {
        Some((intent, _)) => Some(intent.clone()),
        None => foreseen_edit(shared, state, &call).map(|plan| plan.intent()),
    };
    let mut files = Vec::new();
    if let Some(intent) = intent {
        for path in intent.written() {
            files.push(state.run.place.workdir.join(path));
        }
    }
    // A hook that guards must not be fooled by another agent's name for a parameter.
    let mut arguments: Value = serde_json::from_str(&raw.arguments).unwrap_or(json!({}));
    if let Action::Command(command) = &call.meaning.action {
        arguments["command"] = json!(command.script);
    } else if let Action::CallMcp { arguments: own, .. } = &call.meaning.action {
        arguments = json!(own);
    } else if let Some(path) = call.meaning.paths.first()
        && arguments.is_object()
    {
        arguments["path"] = json!(path);
    }
    let mut json = json!({"tool": call.name, "arguments": arguments, "files": files});
    if let Some((_, result)) = outcome {
        json["output"] = json!(result.output);
        json["failed"] = json!(result.failed);
    }
    Ok(HookInput { json, files })
}
