//! The model's own commands, and those that go on in the background.

use std::time::Duration;

use anyhow::Result;

use super::commands::keeper_setup;
use super::{Workshop, scan_order};
use crate::context::clip;
use crate::domain::*;
use crate::engine::Agent;
use crate::exec::{Exit, Job, JobAction, Keeper, Outcome, Record, platform};
use crate::machine::result_after_crash;
use crate::tools::{self, JobCall, JobVerb, Shell};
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

impl Workshop<'_> {
    fn patience(&self, seconds: Option<u64>) -> Duration {
        let usual = self.state.run.settings.limits.command_timeout;
        seconds
            .map_or(usual, Duration::from_secs)
            .min(self.state.budget_left().time)
    }

    pub fn run_shell(
        &mut self,
        shell: &Shell,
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
            self.patience(shell.timeout)
        };
        let job = Job {
            id,
            cwd: place.cwd(),
            timeout_ms: timeout.as_millis() as u64,
            background: shell.background,
            durable: true,
            handover: self.handover(decision),
            ..self.commands.job(
                self.shared,
                &shell.command,
                &place.workdir,
                &decision.grants,
            )
        };
        match self.commands.run(self.shared, job, self.progress) {
            Ok(outcome) => {
                let mut result = self.render(id, &outcome, &decision.grants);
                if outcome.lingers {
                    result
                        .memos
                        .push(Memo::JobStarted(id, shell.command.clone()));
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

    fn render(
        &self,
        job: u64,
        outcome: &Outcome,
        grants: &std::collections::BTreeSet<Grant>,
    ) -> ToolResult {
        let shared = self.shared;
        let is_offline = !grants.contains(&Grant::Network) && self.commands.is_sealed();
        let log = keeper_setup(&shared.agent, &shared.run).log(job);
        tools::render_outcome(
            outcome,
            job,
            &log,
            shared.output_bytes(),
            is_offline,
            &shared.secrets.redactor,
        )
    }

    pub fn attend_job(&mut self, call: &JobCall) -> Result<ToolResult> {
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
            (None, Some(only)) if jobs.len() == 1 && call.action != JobVerb::Read => *only,
            (None, _) => return Ok(ToolResult::ok(listing)),
        };
        let action = match call.action {
            JobVerb::Read => JobAction::Wait { timeout_ms: 0 },
            JobVerb::Wait => JobAction::Wait {
                timeout_ms: self.patience(call.timeout).as_millis() as u64,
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

    pub fn command_evidence(&mut self, job: u64, boot: &str) -> Result<Evidence> {
        self.commands.outlive(self.shared, self.progress)?;
        Ok(
            match Keeper::record(&keeper_setup(&self.shared.agent, &self.shared.run), job) {
                Record::Finished(mut outcome, at) => {
                    let lingered = std::mem::take(&mut outcome.lingers);
                    if outcome.exit == Exit::Running {
                        outcome.exit = Exit::Stopped;
                    }
                    let mut result = self.render(job, &outcome, &Default::default());
                    if lingered {
                        result.output.push_str(
                            "\n[the run was interrupted, which ended what this left running]",
                        );
                    }
                    Evidence::Finished(result.with(Memo::EndedAt(at)))
                }
                // The keeper's notes are not synced, so after a restart their absence proves nothing.
                Record::Absent if boot == platform::boot_id() => Evidence::NeverStarted,
                Record::Absent | Record::Started => Evidence::Lost {
                    files_changed: self.changed_since_checkpoint()?,
                },
            },
        )
    }

    fn changed_since_checkpoint(&mut self) -> Result<Option<Vec<String>>> {
        if self.state.timeline.tree().is_none() {
            return Ok(None);
        }
        let order = scan_order(self.state, Scope::Everything);
        let scan = self
            .files
            .workspace(self.shared, self.state)?
            .scan(&order)?;
        let changed = scan
            .sightings
            .iter()
            .filter(|sighting| sighting.old != sighting.new);
        Ok(Some(
            changed
                .map(|sighting| sighting.path.display().to_string())
                .collect(),
        ))
    }
}
