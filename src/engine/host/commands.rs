//! Commands, through the keeper.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Host, LOGS};
use crate::domain::*;
use crate::engine::Live;
use crate::engine::journal::Journal;
use crate::exec::{
    Environment, Exit, Job, JobAction, Keeper, KeeperSetup, Outcome, Record, Tier, platform,
};
use crate::machine::State;
use crate::tools::{self, JobCall, JobVerb, Shell};

/// Long enough to see a server fail at once.
const BACKGROUND_GRACE: Duration = Duration::from_millis(400);
/// Numbers for jobs that no journal entry names. Those of shell calls are entry numbers.
const UNRECORDED_JOBS: u64 = 1 << 40;
const MACHINE_NOTE: &str = "sandbox-note";

impl Host {
    fn keeper_setup(&self) -> KeeperSetup {
        let folder = self.folder();
        KeeperSetup {
            run: self.run.id.clone(),
            logs: folder.join(LOGS),
            folder: folder.join("keeper"),
            sandbox: self.run.settings.sandbox.clone(),
        }
    }

    fn environment(&self) -> Environment {
        let keys = self.config.key_variables();
        let is_key = |value: &str| {
            keys.iter().any(|name| {
                self.agent
                    .variables
                    .get(name)
                    .is_some_and(|key| key.len() >= 8 && value.contains(key))
            })
        };
        let variables = self
            .agent
            .variables
            .0
            .iter()
            .map(|(name, value)| (name.into(), value.into()));
        Environment::new(
            variables,
            &self.run.settings.sandbox.pass_env,
            |name, value| keys.iter().any(|key| key == name) || is_key(value),
        )
    }

    #[expect(clippy::disallowed_methods)]
    pub(super) fn keeper(&mut self, journal: &mut Journal) -> Result<&mut Keeper> {
        if self.keeper.is_none() {
            journal.commit()?;
            let setup = self.keeper_setup();
            Keeper::outlive(&setup, &self.interrupt, &mut || {})?;
            if setup.sandbox.kind != SandboxKind::Off {
                [self.proving_ground(), self.agent.dirs.state.join("cache")]
                    .iter()
                    .try_for_each(std::fs::create_dir_all)?;
            }
            let keeper = self.keeper.insert(Keeper::start(
                &self.agent.keeper,
                &setup,
                &self.environment(),
            )?);
            // Once for the machine, and again only if it changes.
            let said = self.agent.dirs.state.join(MACHINE_NOTE);
            if let Some(text) = keeper
                .tier
                .warning()
                .filter(|text| std::fs::read_to_string(&said).ok().as_ref() != Some(text))
            {
                std::fs::write(said, &text)?;
                journal.record(Event::Noted { text })?;
            }
        }
        self.keeper.as_mut().context("the keeper was just started")
    }

    pub(super) fn tier(&mut self, journal: &mut Journal) -> Result<Tier> {
        if self.run.settings.sandbox.kind == SandboxKind::Off {
            Ok(Tier::Off)
        } else {
            Ok(self.keeper(journal)?.tier.clone())
        }
    }

    /// A job in the sandbox, at the root of a copy of the project.
    pub(super) fn job(
        &mut self,
        state: &State,
        script: &str,
        root: &Path,
        grants: &BTreeSet<Grant>,
    ) -> Job {
        self.next_job += 1;
        let mut env = self.variables_for(root);
        if grants.is_superset(&[Grant::Network, Grant::Secrets].into()) {
            env.extend(self.environment().withheld);
        }
        Job {
            id: UNRECORDED_JOBS + self.next_job,
            script: script.to_owned(),
            cwd: root.to_owned(),
            env,
            timeout_ms: state.run.settings.limits.command_timeout.as_millis() as u64,
            fence: Some(self.fence(grants, state.read_only())),
            output_bytes: self.output_bytes(state),
            ..Job::default()
        }
    }

    pub(super) fn run_job(&mut self, journal: &mut Journal, job: Job) -> Result<Outcome> {
        let interrupt = self.interrupt.clone();
        let outcome = self.keeper(journal)?.run(job, &interrupt, &mut |line| {
            journal
                .frontend
                .live(Live::Output(&tools::clean_output(line)));
        });
        outcome.inspect_err(|error| _ = self.keeper.take_if(|_| Keeper::is_gone(error)))
    }

    pub(super) fn start_server(&mut self, journal: &mut Journal, job: Job) -> Result<(File, File)> {
        let interrupt = self.interrupt.clone();
        self.keeper(journal)?.serve(job, &interrupt)
    }

    pub(super) fn run_shell(
        &mut self,
        journal: &mut Journal,
        shell: &Shell,
        decision: &Decision,
        intent: &Intent,
    ) -> Result<ToolResult> {
        let Intent::Shell { job: id, boot } = intent else {
            anyhow::bail!("a command needs a job number")
        };
        let (state, place) = (journal.state(), self.run.place.clone());
        if !place.cwd().is_dir() {
            std::fs::create_dir_all(place.cwd())?;
        }
        let timeout = shell
            .timeout
            .map_or(
                state.run.settings.limits.command_timeout,
                Duration::from_secs,
            )
            .min(state.budget_left().time);
        let timeout_ms = if shell.background {
            BACKGROUND_GRACE
        } else {
            timeout
        }
        .as_millis() as u64;
        let job = Job {
            id: *id,
            cwd: place.cwd(),
            timeout_ms,
            background: shell.background,
            durable: true,
            ..self.job(state, &shell.command, &place.workdir, &decision.grants)
        };
        match self.run_job(journal, job) {
            Ok(outcome) => {
                let started = outcome.lingers.then(|| {
                    Memo::JobStarted(
                        *id,
                        self.secrets.redactor.redact(&shell.command).into_owned(),
                    )
                });
                Ok(ToolResult {
                    memos: started.into_iter().collect(),
                    ..self.render(
                        journal.state(),
                        *id,
                        &outcome,
                        decision.grants.contains(&Grant::Network),
                    )
                })
            }
            // To the model, a keeper that died under a command is one more kind of crash.
            Err(error) if Keeper::is_gone(&error) => {
                match self.command_evidence(journal, *id, boot)? {
                    Evidence::NeverStarted => Err(error),
                    evidence => Ok(crate::machine::result_after_crash(evidence)),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn render(&self, state: &State, job: u64, outcome: &Outcome, has_network: bool) -> ToolResult {
        let sandboxed = !has_network
            && self
                .keeper
                .as_ref()
                .is_some_and(|keeper| keeper.tier == Tier::Full);
        tools::render_outcome(
            outcome,
            job,
            &self.keeper_setup().log(job),
            self.output_bytes(state),
            sandboxed,
            &self.secrets.redactor,
        )
    }

    pub(super) fn attend_job(
        &mut self,
        journal: &mut Journal,
        call: &JobCall,
    ) -> Result<ToolResult> {
        let state = journal.state();
        let listed: Vec<_> = state
            .jobs
            .iter()
            .map(|(id, command)| format!("job {id}: {}", crate::context::clip(command, 200)))
            .collect();
        let listing = if listed.is_empty() {
            "No job is running.".into()
        } else {
            listed.join("\n")
        };
        let only = state
            .jobs
            .keys()
            .next()
            .filter(|_| state.jobs.len() == 1 && call.action != JobVerb::Read);
        let Some(id) = call.id.or(only.copied()) else {
            return Ok(ToolResult::ok(listing));
        };
        let patience = call
            .timeout
            .map_or(
                state.run.settings.limits.command_timeout,
                Duration::from_secs,
            )
            .min(state.budget_left().time);
        let action = match call.action {
            JobVerb::Read => JobAction::Wait { timeout_ms: 0 },
            JobVerb::Wait => JobAction::Wait {
                timeout_ms: patience.as_millis() as u64,
            },
            JobVerb::Stop => JobAction::Stop,
        };
        let (bytes, interrupt) = (self.output_bytes(state), self.interrupt.clone());
        let Some(outcome) = self
            .keeper(journal)?
            .background(id, action, bytes, &interrupt)?
        else {
            return Ok(
                ToolResult::error(format!("Job {id} has ended or never was. {listing}"))
                    .with(Memo::JobEnded(id)),
            );
        };
        let mut result = self.render(journal.state(), id, &outcome, false);
        result.failed &= outcome.exit != Exit::Stopped;
        Ok(if outcome.lingers {
            result
        } else {
            result.with(Memo::JobEnded(id))
        })
    }

    pub(super) fn command_evidence(
        &mut self,
        journal: &mut Journal,
        job: u64,
        boot: &str,
    ) -> Result<Evidence> {
        self.keeper = None;
        let setup = self.keeper_setup();
        Keeper::outlive(&setup, &self.interrupt, &mut || {
            journal
                .frontend
                .live(Live::Busy("waiting for the command that is still running"));
        })?;
        Ok(match Keeper::record(&setup, job) {
            Record::Finished(outcome) => {
                let exit = if outcome.exit == Exit::Running {
                    Exit::Stopped
                } else {
                    outcome.exit.clone()
                };
                let mut result = self.render(
                    journal.state(),
                    job,
                    &Outcome {
                        exit,
                        lingers: false,
                        ..outcome.clone()
                    },
                    false,
                );
                if outcome.lingers {
                    result.output.push_str(
                        "\n[the run was interrupted, which ended what this left running]",
                    );
                }
                Evidence::Finished(result)
            }
            // The keeper's notes are not synced, so after a restart their absence proves nothing.
            Record::Absent if boot == platform::boot_id() => Evidence::NeverStarted,
            Record::Absent | Record::Started => Evidence::Lost {
                files_changed: self.changed_since_checkpoint(journal)?,
            },
        })
    }

    fn changed_since_checkpoint(&mut self, journal: &mut Journal) -> Result<Option<Vec<String>>> {
        let Some(before) = journal.state().timeline.tree().cloned() else {
            return Ok(None);
        };
        self.join_checkpoint();
        let now = self.collect_checkpoint(journal, &Scope::Everything)?;
        Ok(Some(
            self.workspace()?
                .objects
                .changes(&before, &now)?
                .iter()
                .map(|change| change.path.display().to_string())
                .collect(),
        ))
    }
}
