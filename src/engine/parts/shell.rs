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
use crate::tools::{self, Connectivity, JobInput, JobRequest, JobVerb, ShellCommand};
use crate::workspace::{CheckoutLock, Handover};

/// Long enough to see a server fail at once.
const BACKGROUND_GRACE: Duration = Duration::from_millis(400);
/// The longest wait for a terminal to go quiet, unless the model gives another.
const TERMINAL_WAIT_SECONDS: u64 = 10;

/// When the command ended, if its keeper saw that.
pub fn finished_command(agent: &Agent, run: &RunSpec, job: u64) -> Option<Millis> {
    match Keeper::record(&keeper_setup(agent, run), job) {
        Record::Finished(_, at) => Some(at),
        Record::Started | Record::Absent => None,
    }
}

/// What the run has to remember of a command that goes on.
fn memos_of_job(id: u64, shell: &ShellCommand) -> Vec<Memo> {
    let mut memos = vec![Memo::JobStarted(id, shell.script.clone())];
    if shell.terminal {
        memos.push(Memo::OnTerminal(id));
    }
    memos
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

    fn terminal_timeout(&self, seconds: Option<u64>) -> Duration {
        self.timeout(Some(seconds.unwrap_or(TERMINAL_WAIT_SECONDS)))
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
        let timeout = if shell.terminal {
            self.terminal_timeout(shell.timeout_seconds)
        } else if shell.background {
            BACKGROUND_GRACE
        } else {
            self.timeout(shell.timeout_seconds)
        };
        let mut job = Job {
            id,
            cwd: place.cwd(),
            timeout_ms: timeout.as_millis() as u64,
            background: shell.background,
            terminal: shell.terminal,
            durable: true,

            handover: self.handover(decision),
            ..self
                .commands
                .job(self.shared, &shell.script, &place.workdir, &decision.grants)
        };
        if decision.installs {
            job.mark_as_install();
        }
        match self.commands.run(self.shared, job, self.progress) {
            Ok(outcome) => {
                let mut result = self.render(id, &outcome, &decision.grants);
                // A script or a build can install too, and what it adds to the dependencies is no patch.
                if outcome.has_downloaded() && !decision.installs && decision.hosts.is_empty() {
                    result.memos.push(Memo::Installed(Install {
                        command: None,
                        began: self.state.updated_at,
                        ended: Some(self.shared.agent.now()),
                    }));
                }
                if outcome.lingers {
                    result.memos.extend(memos_of_job(id, shell));
                }
                Ok(result)
            }
            // To the model, a keeper that died under a command is one more kind of crash.
            Err(error) if Keeper::is_gone(&error) => match self.command_evidence(id, boot, None)? {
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
        let id = match (call.id, self.only_job()) {
            (Some(id), _) => id,
            (None, Some(only)) if call.verb != JobVerb::Read => only,
            (None, _) => return self.list_jobs(),
        };
        let action = match call.verb {
            JobVerb::Read => JobAction::Wait { timeout_ms: 0 },
            JobVerb::Wait => JobAction::Wait {
                timeout_ms: self.timeout(call.timeout_seconds).as_millis() as u64,
            },
            JobVerb::Stop => JobAction::Stop,
        };
        self.act_on_job(id, action)
    }

    pub fn type_into_job(&mut self, input: &JobInput) -> Result<ToolResult> {
        let Some(id) = input.id.or(self.only_job()) else {
            return self.failure_with_jobs("Nothing was typed: give a job's id.");
        };
        let action = JobAction::Type {
            keys: input.keys(),
            timeout_ms: self.terminal_timeout(input.timeout_seconds).as_millis() as u64,
        };
        match self.act_on_job(id, action) {
            Err(error) if Keeper::refused_typing(&error) => Ok(ToolResult::error(format!(
                "Nothing was typed into job {id}: {error}."
            ))),
            result => result,
        }
    }

    fn only_job(&self) -> Option<u64> {
        if self.state.jobs.len() != 1 {
            return None;
        }
        self.state.jobs.keys().next().copied()
    }

    /// The keeper is asked about each job, as the journal cannot know which of them outlived a
    /// crash.
    fn list_jobs(&mut self) -> Result<ToolResult> {
        let state = self.state;
        let mut lines = Vec::new();
        let mut memos = Vec::new();
        for (id, command) in &state.jobs {
            match self.commands.attend(self.shared, *id, JobAction::Probe)? {
                Some(_) => lines.push(format!("job {id}: {}", clip(command, 200))),
                None => memos.push(Memo::JobEnded(*id)),
            }
        }
        if lines.is_empty() {
            lines.push("No job is running.".into());
        }
        let mut result = ToolResult::ok(lines.join("\n"));
        result.memos = memos;
        Ok(result)
    }

    fn failure_with_jobs(&mut self, why: &str) -> Result<ToolResult> {
        let mut result = self.list_jobs()?;
        result.output = format!("{why} {}", result.output);
        result.failed = true;
        Ok(result)
    }

    fn act_on_job(&mut self, id: u64, action: JobAction) -> Result<ToolResult> {
        let Some(outcome) = self.commands.attend(self.shared, id, action)? else {
            let log = keeper_setup(&self.shared.agent, &self.shared.run).log(id);
            let why = if log.exists() {
                format!("Job {id} has ended (its output is in {}).", log.display())
            } else {
                format!("Job {id} has ended or never was.")
            };
            return self.failure_with_jobs(&why);
        };
        let mut result = self.render(id, &outcome, &Default::default());
        result.failed &= outcome.exit != Exit::Stopped;
        if !outcome.lingers {
            result.memos.push(Memo::JobEnded(id));
        }
        Ok(result)
    }

    /// What became of a command whose end this process did not see. If it is still running, this
    /// waits for it. `shell` is the command, for the case that it goes on.
    pub fn command_evidence(
        &mut self,
        job: u64,
        boot: &str,
        shell: Option<&ShellCommand>,
    ) -> Result<Evidence> {
        self.commands.outlive(self.shared, self.progress)?;
        let setup = keeper_setup(&self.shared.agent, &self.shared.run);
        match Keeper::record(&setup, job) {
            Record::Finished(outcome, ended_at) => {
                self.commands.take_in_visits(&outcome);
                let result = match shell {
                    Some(shell) if self.has_survived(job) => {
                        let mut result = self.render(job, &outcome, &BTreeSet::new());
                        result.memos.extend(memos_of_job(job, shell));
                        result
                    }
                    _ => self.render_after_crash(job, outcome),
                };
                Ok(Evidence::Finished(result.with(Memo::EndedAt(ended_at))))
            }
            // The keeper's notes are not synced, so after a reboot their absence proves nothing.
            Record::Absent if boot == platform::boot_id() => Ok(Evidence::NeverStarted),
            Record::Absent | Record::Started => Ok(Evidence::Lost {
                files_changed: self.changed_since_checkpoint()?,
            }),
        }
    }

    /// Whether a keeper that was taken over still has the job. It keeps only those on terminals.
    fn has_survived(&mut self, job: u64) -> bool {
        if !self.commands.has_keeper() {
            return false;
        }
        let answer = self.commands.attend(self.shared, job, JobAction::Probe);
        matches!(answer, Ok(Some(_)))
    }

    /// Whatever the command left running has ended with its agent.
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
