//! Uses the permission table, the prompt and the sandbox for a person who has started no run.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::create::Placement;
use super::parts::{self, Attendance, Commands, Judge, SharedContext};
use super::{Agent, Frontend, Options, Silent, Task};
use crate::config::Config;
use crate::domain::*;
use crate::exec::{CommandOutcome, Interrupt, SandboxTier};
use crate::machine;
use crate::policy::AccessRequest;
use crate::store::Store;
use crate::workspace;

/// The means to run commands in a checkout, without a run. It leaves nothing behind.
pub(super) struct StandaloneRunner {
    pub(super) commands: Commands,
    pub(super) shared: SharedContext,
    /// Last, so that the folders go only once the keeper has.
    _folders: TemporaryFolders,
}

/// Folders that are removed when this is dropped.
struct TemporaryFolders([PathBuf; 2]);

impl Drop for TemporaryFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            _ = workspace::remove_tree(folder);
        }
    }
}

impl Agent {
    /// Sets up what a run of `task` in place would have. With a store, a model is chosen if there
    /// is one.
    pub(super) fn standalone_runner(
        &self,
        task: &Task,
        store: Option<&Store>,
        interrupt: &Interrupt,
    ) -> Result<StandaloneRunner> {
        let config = self.config(&task.dir)?;
        let (settings, _) = self
            .settings_for(task, &config, store)
            .or_else(|_| self.settings_for(task, &config, None))?;
        // The id names the keeper's folder and its containers.
        let id = self.reserve_id()?;
        let folders = TemporaryFolders([self.dirs.run(&id), self.dirs.trees(&id)]);
        let spec = RunSpec {
            place: self.place(&id, &config.root, &task.dir, Placement::InPlace)?,
            id,
            task: task.text.clone(),
            images: Vec::new(),
            kind: RunKind::Task,
            batch: None,
            settings,
        };
        let shared = SharedContext::new(self, config, spec, interrupt.clone());
        Ok(StandaloneRunner {
            commands: Commands::default(),
            shared,
            _folders: folders,
        })
    }

    /// The checks that the settings name, or else the detected ones.
    pub(crate) fn checks_of(&self, config: &Config) -> Vec<Check> {
        let given = machine::given_checks(&config.settings().verify.checks);
        if !given.is_empty() {
            return given;
        }
        let path = self.variables.get("PATH").unwrap_or_default();
        let search_path = Vec::from_iter(std::env::split_paths(path));
        crate::ecosystem::detect(&config.root, &search_path).checks
    }

    /// What the table says to each of these commands in a run of `task`. Nothing runs.
    pub(crate) fn explain(&self, task: &Task, commands: &[String]) -> Result<Vec<Decision>> {
        let mut runner = self.standalone_runner(task, None, &Interrupt::unnamed()?)?;
        let RunSpec {
            settings, place, ..
        } = &runner.shared.run;
        let mut place = place.clone();
        if !task.in_place {
            // The checkout stands in for the worktree that a run would have.
            place.origin = "/nonexistent/checkout".into();
        }
        let mut judge = Judge::without_a_run(&runner.shared, &mut runner.commands);
        let mut decisions = Vec::new();
        for command in commands {
            let request = AccessRequest::Shell {
                command: command.clone(),
                network: false,
                hosts: Vec::new(),
            };
            decisions.push(judge.decide(
                &settings.permissions,
                &place,
                crate::policy::SHELL,
                &request,
            )?);
        }
        Ok(decisions)
    }

    /// The system prompt and the tools that a run of `task` would start with.
    pub(crate) fn prompt_for(&self, task: &Task) -> Result<Prompt> {
        let mut runner =
            self.standalone_runner(task, self.store().ok().as_ref(), &Interrupt::unnamed()?)?;
        Ok(parts::first_look(&runner.shared, &mut runner.commands, Attendance::Unattended).0)
    }

    /// Runs one command as a run would.
    pub(crate) fn sandboxed(
        &self,
        task: &Task,
        command: &str,
        grants: &[Grant],
    ) -> Result<(SandboxTier, CommandOutcome)> {
        let StandaloneRunner {
            commands, shared, ..
        } = &mut self.standalone_runner(task, None, &Interrupt::unnamed()?)?;
        let job = commands.job(
            shared,
            command,
            &shared.run.place.workdir,
            &grants.iter().copied().collect(),
        );
        Ok((
            commands.tier(shared)?,
            commands.run(shared, job, &mut Silent)?,
        ))
    }

    /// Runs a person's own command, outside the sandbox.
    pub(crate) fn unsandboxed(
        &self,
        dir: &Path,
        command: &str,
        interrupt: &Interrupt,
        frontend: &mut dyn Frontend,
    ) -> Result<ToolResult> {
        let options = Options {
            sandbox: Some(SandboxKind::Off),
            ..Options::default()
        };
        let task = Task {
            options,
            ..Task::new("", dir)
        };
        let StandaloneRunner {
            commands, shared, ..
        } = &mut self.standalone_runner(&task, None, interrupt)?;
        let grants = [Grant::Network, Grant::Secrets].into();
        let job = commands.job(shared, command, &shared.run.place.cwd(), &grants);
        let outcome = commands.run(shared, job, frontend)?;
        let redactor = &shared.secrets.redactor;
        Ok(crate::tools::render_outcome(
            &outcome,
            0,
            Path::new(""),
            shared.output_bytes(),
            crate::tools::Connectivity::Open,
            redactor,
        ))
    }
}
