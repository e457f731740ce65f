//! The user's own commands, at fixed points of a run. Each gets JSON on its standard input.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Host;
use crate::context::clip;
use crate::domain::*;
use crate::engine::journal::Journal;
use crate::exec::{Exit, Job};
use crate::tools::{Call, clean_output};
use crate::workspace::resolve;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const OUTPUT_BYTES_MAX: usize = 4000;

impl Host {
    pub(super) fn tool_hooks(&self, call: &Call) -> impl Iterator<Item = &Hook> {
        let edits = matches!(
            call,
            Call::WriteFile(_) | Call::EditFile(_) | Call::ApplyPatch(_)
        );
        self.run
            .settings
            .extensions
            .hooks
            .iter()
            .filter(move |hook| {
                let named = hook.tools.is_empty()
                    || hook.tools.iter().any(|tool| {
                        glob::Pattern::new(tool).is_ok_and(|tool| tool.matches(call.name()))
                    });
                named
                    && (matches!(hook.event, HookPoint::PreTool | HookPoint::PostTool)
                        || hook.event == HookPoint::PostEdit && edits)
            })
    }

    /// The scripts in the workspace that hooks run. They run outside the sandbox, so the model
    /// must not change them.
    pub(super) fn hook_scripts(&self) -> Vec<PathBuf> {
        let root = &self.run.place.workdir;
        self.run
            .settings
            .extensions
            .hooks
            .iter()
            .flat_map(Hook::scripts)
            .map(|word| resolve(&root.join(word)))
            .filter(|path| path.starts_with(root) && path.is_file())
            .collect()
    }

    /// Returns whether it succeeded, and what it said.
    fn run_hook(
        &mut self,
        journal: &mut Journal,
        hook: &Hook,
        mut input: Value,
        files: &[PathBuf],
    ) -> Result<(bool, String)> {
        let (place, timeout) = (
            self.run.place.clone(),
            hook.timeout.unwrap_or(DEFAULT_TIMEOUT),
        );
        (input["event"], input["run_id"], input["workdir"]) =
            (json!(hook.event), json!(self.run.id), json!(place.workdir));
        let path = self.folder().join("hook-input");
        std::fs::write(&path, format!("{input}\n"))?;
        let root = if place.workdir.is_dir() {
            &place.workdir
        } else {
            &place.origin
        };
        let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        let script = format!(
            "set -- {}\n{}",
            shlex::try_join(names.iter().map(|name| &**name))?,
            hook.command
        );
        let mut job = Job {
            input: Some(path),
            timeout_ms: timeout.as_millis() as u64,
            ..self.job(journal.state(), &script, root, &Default::default())
        };
        // A formatter runs the project's own settings and plugins, which the model can write.
        job.fence = job.fence.filter(|_| hook.event == HookPoint::PostEdit);
        let outcome = self.run_job(journal, job)?;
        let said = clip(
            self.secrets
                .redactor
                .redact(&clean_output(&(outcome.head + &outcome.tail)))
                .trim(),
            OUTPUT_BYTES_MAX,
        )
        .into_owned();
        let failure = match outcome.exit {
            Exit::Code(0) => return Ok((true, said)),
            Exit::Stopped => {
                return Err(self
                    .interrupt
                    .check()
                    .err()
                    .unwrap_or(Halt::Interrupt)
                    .into());
            }
            Exit::Code(code) => format!("exited with {code}"),
            Exit::TimedOut => format!("timed out after {}", humantime::format_duration(timeout)),
            _ => "was killed".into(),
        };
        Ok((
            false,
            format!(
                "The {} hook `{}` {failure}. {said}",
                hook.event,
                self.secrets.redactor.redact(&hook.command)
            )
            .trim_end()
            .to_owned(),
        ))
    }

    fn run_recorded_hook(
        &mut self,
        journal: &mut Journal,
        hook: &Hook,
        input: Value,
        files: &[PathBuf],
    ) -> Result<(bool, String)> {
        journal.commit_one(Event::HookStarted {
            event: hook.event,
            command: self.secrets.redactor.redact(&hook.command).into_owned(),
        })?;
        self.run_hook(journal, hook, input, files)
    }

    pub(super) fn with_hooks(
        &mut self,
        journal: &mut Journal,
        raw: &ToolCall,
        call: &Call,
        run: impl FnOnce(&mut Self, &mut Journal) -> Result<ToolResult>,
    ) -> Result<ToolResult> {
        let (before, after): (Vec<Hook>, Vec<Hook>) = self
            .tool_hooks(call)
            .cloned()
            .partition(|hook| hook.event == HookPoint::PreTool);
        if before.is_empty() && after.is_empty() {
            return run(self, journal);
        }
        let files: Vec<PathBuf> = self
            .plan
            .iter()
            .flat_map(|plan| plan.written())
            .map(|(file, _)| file.to_owned())
            .collect();
        let mut arguments: Value = serde_json::from_str(&raw.arguments).unwrap_or(json!({}));
        // A guard must not be fooled by another agent's name for a parameter.
        match (call, call.paths().first()) {
            (Call::Shell(shell), _) => arguments["command"] = json!(shell.command),
            (Call::Mcp { arguments: own, .. }, _) => arguments = json!(own),
            (_, Some(path)) => arguments["path"] = json!(path),
            _ => {}
        }
        let mut input = json!({"tool": call.name(), "arguments": arguments, "files": files});
        for hook in before {
            if let (false, why) = self.run_recorded_hook(journal, &hook, input.clone(), &files)? {
                return Ok(ToolResult::error(format!("Blocked, not run. {why}")));
            }
        }
        let mut result = run(self, journal)?;
        (input["output"], input["failed"]) = (
            json!(self.secrets.redactor.redact(&result.output)),
            json!(result.failed),
        );
        for hook in after
            .iter()
            .filter(|hook| hook.event == HookPoint::PostTool || !result.failed && !files.is_empty())
        {
            match self.run_recorded_hook(journal, hook, input.clone(), &files) {
                Ok((true, said)) if said.is_empty() || hook.event == HookPoint::PostEdit => {}
                Ok((_, said)) => result.output.push_str(&format!("\n[{said}]")),
                // The call has happened, and its result must not be lost to a stop.
                Err(error) if error.is::<Halt>() => break,
                Err(error) => return Err(error),
            }
        }
        if !result.failed && self.plan.as_ref().is_some_and(|plan| !plan.is_on_disk()) {
            result.output.push_str("\n[A hook then reformatted it.]");
        }
        Ok(result)
    }

    /// At the start, returns what the hooks add for the model; before the finish, their objection.
    pub(super) fn run_stage_hooks(
        &mut self,
        journal: &mut Journal,
        point: HookPoint,
    ) -> Result<Option<String>> {
        self.join_checkpoint();
        let input = json!({"task": self.run.task, "answer": journal.state().timeline.claim()});
        let mut said = Vec::new();
        for hook in self
            .run
            .settings
            .extensions
            .hooks
            .clone()
            .iter()
            .filter(|hook| hook.event == point)
        {
            let (passed, output) = self.run_recorded_hook(journal, hook, input.clone(), &[])?;
            said.extend(
                Some(output).filter(|output| {
                    !output.is_empty() && (!passed || point == HookPoint::RunStart)
                }),
            );
        }
        Ok((!said.is_empty()).then(|| said.join("\n")))
    }

    /// Tells the `run_end` hooks. They cannot change the outcome.
    pub fn announce_rest(&mut self, journal: &mut Journal) {
        let quiet = journal.state().is_child() || self.interrupt.check().is_err();
        for hook in self
            .run
            .settings
            .extensions
            .hooks
            .clone()
            .iter()
            .filter(|hook| hook.event == HookPoint::RunEnd && !quiet)
        {
            let outcome = self.run_hook(journal, hook, json!(journal.state().summary()), &[]);
            if let (false, text) = outcome.unwrap_or_else(|error| {
                (false, format!("The run_end hook could not run: {error:#}"))
            }) {
                _ = journal.commit_one(Event::Noted { text });
            }
        }
    }
}
