//! Runs commands through the keeper: a second process that sandboxes them, and outlives a crash.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::SharedContext;
use super::fence::Fencing;
use crate::domain::*;
use crate::engine::{Frontend, Live};
use crate::exec::{CommandOutcome, Environment, Job, JobAction, Keeper, KeeperSetup, SandboxTier};
use crate::tools::clean_output;

/// Numbers for jobs that no journal entry names. Those of shell calls are entry numbers.
const UNRECORDED_JOBS: u64 = 1 << 40;
const BACKGROUND_JOBS: u64 = 1 << 39;
/// The file that holds the last warning about the sandbox that the user was shown.
const MACHINE_NOTE: &str = "sandbox-note";

/// A keeper, started on first use, and what its jobs are built from.
#[derive(Default)]
pub struct Commands {
    keeper: Option<Keeper>,
    next_job: u64,
    /// This runs baselines, with a keeper beside that of the model's commands.
    is_in_background: bool,
    /// A temporary folder that commands get in place of the user's.
    scratch: Option<tempfile::TempDir>,
    pub(super) fencing: Fencing,
    /// For the person, with the next events.
    pub(super) notes: Vec<String>,
}

pub fn keeper_setup(agent: &crate::engine::Agent, run: &RunSpec) -> KeeperSetup {
    KeeperSetup {
        run: run.id.clone(),
        logs: agent.dirs.logs(&run.id),
        folder: agent.dirs.run(&run.id).join("keeper"),
        sandbox: run.settings.sandbox.clone(),
    }
}

/// The variables that commands get, without credentials and the keys of providers.
fn environment(shared: &SharedContext) -> Environment {
    let names = shared.config.key_variables();
    let variables = &shared.agent.variables;
    let keys: Vec<&str> = names
        .iter()
        .filter_map(|name| variables.get(name))
        .filter(|key| key.len() >= 8)
        .collect();
    let is_a_key = |name: &str, value: &str| {
        names.iter().any(|key| key == name) || keys.iter().any(|key| value.contains(key))
    };
    let all = variables
        .0
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    Environment::new(all, &shared.run.settings.sandbox.pass_env, is_a_key)
}

impl Commands {
    /// For the checks that run on another thread while the model works.
    pub(super) fn in_background(shared: &SharedContext) -> Result<Self> {
        // A runner that tidies its temporary files trips over those of another run of itself.
        let folders = shared.temporary_folders();
        let scratch =
            tempfile::tempdir_in(folders.first().context("there is no temporary folder")?)?;
        Ok(Self {
            is_in_background: true,
            scratch: Some(scratch),
            next_job: BACKGROUND_JOBS,
            ..Self::default()
        })
    }

    /// The names of the variables that commands do not get, as they look like credentials.
    pub(super) fn withheld_variables(shared: &SharedContext) -> Vec<String> {
        let withheld = environment(shared).withheld.into_iter();
        withheld.map(|(name, _)| name).collect()
    }

    fn keeper(&mut self, shared: &SharedContext) -> Result<&mut Keeper> {
        let keeper = match self.keeper.take() {
            Some(keeper) => keeper,
            None => self.start_keeper(shared)?,
        };
        Ok(self.keeper.insert(keeper))
    }

    fn start_keeper(&mut self, shared: &SharedContext) -> Result<Keeper> {
        let mut setup = keeper_setup(&shared.agent, &shared.run);
        if self.is_in_background {
            setup.folder.set_file_name("baseline-keeper");
            // A keeper ends leftover processes that bear its run's id, so this one needs another.
            setup.run =
                RunId::try_from(format!("{}baseline", setup.run)).map_err(anyhow::Error::msg)?;
        }
        Keeper::outlive(&setup, &shared.interrupt, &mut || {})?;
        if setup.sandbox.kind != SandboxKind::Off {
            std::fs::create_dir_all(shared.proving_ground())?;
            std::fs::create_dir_all(shared.own_cache())?;
        }
        let keeper = Keeper::start(&shared.agent.keeper, &setup, &environment(shared))?;
        // The warning is shown once for the machine, and again only if it changes.
        let said = shared.agent.dirs.state.join(MACHINE_NOTE);
        if let Some(text) = keeper.tier.warning()
            && !self.is_in_background
            && std::fs::read_to_string(&said).ok().as_ref() != Some(&text)
        {
            std::fs::write(said, &text)?;
            self.notes.push(text);
        }
        Ok(keeper)
    }

    /// How well commands are contained. Finding out may start the keeper.
    pub fn tier(&mut self, shared: &SharedContext) -> Result<SandboxTier> {
        if shared.run.settings.sandbox.kind == SandboxKind::Off {
            return Ok(SandboxTier::Off);
        }
        Ok(self.keeper(shared)?.tier.clone())
    }

    /// Whether the keeper that is running contains its commands in full.
    pub(super) fn is_sealed(&self) -> bool {
        self.keeper
            .as_ref()
            .is_some_and(|keeper| keeper.tier == SandboxTier::Full)
    }

    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    /// Updates what fences are built from, after a scan. A set-up command may have made an
    /// environment, so its variables are looked up again.
    pub(super) fn take_note_of(&mut self, secret_files: Option<Vec<PathBuf>>, was_set_up: bool) {
        self.fencing.secret_files = secret_files;
        if was_set_up {
            self.fencing.variables = None;
        }
    }

    /// A job in the sandbox, at the root of a copy of the project.
    pub fn job(
        &mut self,
        shared: &SharedContext,
        script: &str,
        root: &Path,
        grants: &BTreeSet<Grant>,
    ) -> Job {
        self.next_job += 1;
        let mut env = self.fencing.variables_for(shared, root);
        if let Some(scratch) = &self.scratch {
            env.push(("TMPDIR".into(), scratch.path().display().to_string()));
        }
        if grants.is_superset(&[Grant::Network, Grant::Secrets].into()) {
            env.extend(environment(shared).withheld);
        }
        Job {
            id: UNRECORDED_JOBS + self.next_job,
            script: script.to_owned(),
            cwd: root.to_owned(),
            env,
            timeout_ms: shared.run.settings.limits.command_timeout.as_millis() as u64,
            fence: Some(self.fencing.fence(shared, grants)),
            output_bytes: shared.output_bytes(),
            ..Job::default()
        }
    }

    pub fn run(
        &mut self,
        shared: &SharedContext,
        job: Job,
        progress: &mut dyn Frontend,
    ) -> Result<CommandOutcome> {
        let mut show = |line: &str| progress.live(Live::Output(&clean_output(line)));
        let outcome = self.keeper(shared)?.run(job, &shared.interrupt, &mut show);
        if outcome.as_ref().is_err_and(Keeper::is_gone) {
            self.keeper = None;
        }
        outcome
    }

    /// Starts a server, and returns its input and its output.
    pub(super) fn serve(&mut self, shared: &SharedContext, job: Job) -> Result<(File, File)> {
        self.keeper(shared)?.serve(job, &shared.interrupt)
    }

    /// Reads, waits for or stops a background job. `None` if there is no such job.
    pub(super) fn attend(
        &mut self,
        shared: &SharedContext,
        job: u64,
        action: JobAction,
    ) -> Result<Option<CommandOutcome>> {
        self.keeper(shared)?
            .background(job, action, shared.output_bytes(), &shared.interrupt)
    }

    /// Waits until no earlier keeper is at work.
    pub(super) fn outlive(
        &mut self,
        shared: &SharedContext,
        progress: &mut dyn Frontend,
    ) -> Result<()> {
        self.keeper = None;
        let mut waiting =
            || progress.live(Live::Busy("waiting for the command that is still running"));
        Keeper::outlive(
            &keeper_setup(&shared.agent, &shared.run),
            &shared.interrupt,
            &mut waiting,
        )
    }
}
