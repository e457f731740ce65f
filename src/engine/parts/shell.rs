//! The model's own commands, and those that go on in the background.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::commands::keeper_setup;
use super::scans::scan_order;
use super::tool_context::ToolContext;
use crate::context::clip;
use crate::domain::*;
use crate::engine::Agent;
use crate::exec::{CommandOutcome, Exit, Job, JobAction, Keeper, Record, platform};
use crate::machine::result_after_crash;
use crate::tools::{self, Connectivity, JobRequest, JobVerb, ShellCommand};
use crate::workspace::{CheckoutLock, Handover};

/// Long enough to see a server fail at once.
const BACKGROUND_GRACE: Duration = Duration::from_millis(400);

/// When the command ended, if its keeper saw that.
pub fn finished_command(agent: &Agent, run: &RunSpec, job: u64) -> Option<Millis> {
    match Keeper::record(&keeper_setup(agent, run), job) {
        Record::Finished(_, at) => Some(at),
        Record::Started | Record::Absent => None,
    }
}

impl ToolContext<'_> {
    /// The time that the model asked for, or else the usual, within what the budget has left.
    fn timeout(&self, seconds: Option<u64>) -> Duration {
        let wanted = match seconds {
            Some(seconds) => Duration::from_secs(seconds),
            None => self.state.run.settings.limits.command_timeout,
        };
        wanted.min(self.state.budget_left().time)
    }

    /// `id` and `boot` are those of the call's intent.
    pub fn run_shell(
        &mut self,
        shell: &ShellCommand,
        decision: &Decision,
        id: u64,
        boot: &str,
    ) -> Result<ToolResult> {
        let place = &self.state.run.place;
        if !place.cwd().is_dir() {
            std::fs::create_dir_all(place.cwd())?;
        }
        let timeout = if shell.background {
            BACKGROUND_GRACE
        } else {
            self.timeout(shell.timeout_seconds)
        };
        let job = Job {
            id,
            cwd: place.cwd(),
            timeout_ms: timeout.as_millis() as u64,
            background: shell.background,
            durable: true,
            handover: self.handover(decision),
            ..self
                .commands
                .job(self.shared, &shell.script, &place.workdir, &decision.grants)
        };
        match self.commands.run(self.shared, job, self.progress) {
            Ok(outcome) => {
                let mut result = self.render(id, &outcome, &decision.grants);
                if outcome.lingers {
                    result
                        .memos
                        .push(Memo::JobStarted(id, shell.script.clone()));
                }
                Ok(result)
            }
            // To the model, a keeper that died under a command is one more kind of crash.
            Err(error) if Keeper::is_gone(&error) => match self.command_evidence(id, boot)? {
                Evidence::NeverStarted => Err(error),
                evidence => Ok(result_after_crash(evidence)),
            },
            Err(error) => Err(error),
        }
    }

    /// In place, the keeper is told how to note the command's changes itself, in case this process
    /// dies before the command ends.
    fn handover(&self, decision: &Decision) -> Option<Box<Handover>> {
        let place = &self.state.run.place;
        if !place.in_place() || !self.state.keeps_checkpoints() {
            return None;
        }
        Some(Box::new(Handover {
            order: scan_order(self.state, decision.reach.scope()?),
            site: self.shared.site(),
            lock: CheckoutLock::command_lock(&self.shared.agent.dirs.project(&place.origin)),
        }))
    }

    fn render(&self, job: u64, outcome: &CommandOutcome, grants: &BTreeSet<Grant>) -> ToolResult {
        let shared = self.shared;
        let connectivity = if self.commands.is_sealed() && !grants.contains(&Grant::Network) {
            Connectivity::Sealed
        } else {
            Connectivity::Open
        };
        let log = keeper_setup(&shared.agent, &shared.run).log(job);
        tools::render_outcome(
            outcome,
            job,
            &log,
            shared.output_bytes(),
            connectivity,
            &shared.secrets.redactor,
        )
    }

    pub fn attend_job(&mut self, call: &JobRequest) -> Result<ToolResult> {
        let jobs = &self.state.jobs;
        let listed: Vec<_> = jobs
            .iter()
            .map(|(id, command)| format!("job {id}: {}", clip(command, 200)))
            .collect();
        let listing = if listed.is_empty() {
            "No job is running.".into()
        } else {
            listed.join("\n")
        };
        let id = match (call.id, jobs.keys().next()) {
            (Some(id), _) => id,
            (None, Some(only)) if jobs.len() == 1 && call.verb != JobVerb::Read => *only,
            (None, _) => return Ok(ToolResult::ok(listing)),
        };
        let action = match call.verb {
            JobVerb::Read => JobAction::Wait { timeout_ms: 0 },
            JobVerb::Wait => JobAction::Wait {
                timeout_ms: self.timeout(call.timeout_seconds).as_millis() as u64,
            },
            JobVerb::Stop => JobAction::Stop,
        };
        let Some(outcome) = self.commands.attend(self.shared, id, action)? else {
            let result = ToolResult::error(format!("Job {id} has ended or never was. {listing}"));
            return Ok(result.with(Memo::JobEnded(id)));
        };
        let mut result = self.render(id, &outcome, &Default::default());
        result.failed &= outcome.exit != Exit::Stopped;
        if !outcome.lingers {
            result.memos.push(Memo::JobEnded(id));
        }
        Ok(result)
    }

    /// What became of a command whose end this process did not see. If it is still running, this
    /// waits for it.
    pub fn command_evidence(&mut self, job: u64, boot: &str) -> Result<Evidence> {
        self.commands.outlive(self.shared, self.progress)?;
        let setup = keeper_setup(&self.shared.agent, &self.shared.run);
        match Keeper::record(&setup, job) {
            Record::Finished(outcome, ended_at) => {
                let result = self.render_after_crash(job, outcome);
                Ok(Evidence::Finished(result.with(Memo::EndedAt(ended_at))))
            }
            // The keeper's notes are not synced, so after a reboot their absence proves nothing.
            Record::Absent if boot == platform::boot_id() => Ok(Evidence::NeverStarted),
            Record::Absent | Record::Started => Ok(Evidence::Lost {
                files_changed: self.changed_since_checkpoint()?,
            }),
        }
    }

    /// Whatever the command left running has ended with its keeper.
    fn render_after_crash(&self, job: u64, mut outcome: CommandOutcome) -> ToolResult {
        let lingered = outcome.lingers;
        outcome.lingers = false;
        if outcome.exit == Exit::Running {
            outcome.exit = Exit::Stopped;
        }
        let mut result = self.render(job, &outcome, &BTreeSet::new());
        if lingered {
            result.output += "\n[the run was interrupted, which ended what this left running]";
        }
        result
    }

    /// `None` if the run keeps no checkpoints.
    fn changed_since_checkpoint(&mut self) -> Result<Option<Vec<String>>> {
        if self.state.timeline.tree().is_none() {
            return Ok(None);
        }
        let order = scan_order(self.state, Scope::Everything);
        let workspace = self.files.workspace(self.shared, self.state)?;
        let mut changed = Vec::new();
        for sighting in workspace.scan(&order)?.sightings {
            if sighting.old != sighting.new {
                changed.push(sighting.path.display().to_string());
            }
        }
        Ok(Some(changed))
    }
}
