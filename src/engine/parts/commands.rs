//! Runs commands through the keeper: a second process that sandboxes them, and outlives a crash.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::SharedContext;
use super::fence::{
    Fencing, OwnFolders, deliver_named_files, environment, trusted_search_path, user_of,
};
use crate::domain::*;
use crate::engine::{Frontend, Live};
use crate::exec::{
    CommandOutcome, Fence, FenceAccess, Job, JobAction, Keeper, KeeperSetup, Mounting, SandboxTier,
    Sight,
};
use crate::machine::State;
use crate::policy;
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

    pub(super) fencing: Fencing,
    /// For the person, with the next events.
    pub(super) notes: Vec<String>,
    /// What the proxy was asked for, for the next events too.
    visits: Vec<HostVisit>,
}

pub fn keeper_setup(agent: &crate::engine::Agent, run: &RunSpec) -> KeeperSetup {
    let mut listed_ports = Vec::new();
    for entry in &run.settings.network.allow {
        if let Some(("localhost" | "127.0.0.1", port)) = entry.rsplit_once(':') {
            listed_ports.extend(port.parse::<u16>());
        }
    }
    KeeperSetup {
        run: run.id.clone(),
        logs: agent.dirs.logs(&run.id),
        folder: agent.dirs.run(&run.id).join("keeper"),
        // What is readable comes with each fence, and can change under a running keeper.
        sandbox: Sandbox {
            readable: Vec::new(),
            ..run.settings.sandbox.clone()
        },
        listed_ports,
    }
}

impl Commands {
    /// For the checks that run on another thread while the model works.
    pub(super) fn in_background() -> Self {
        Self {
            is_in_background: true,
            next_job: BACKGROUND_JOBS,
            ..Self::default()
        }
    }

    pub(super) fn deliver_named_files(&mut self, shared: &SharedContext, state: &State) {
        let own = self.own_folders(shared);
        self.notes.extend(deliver_named_files(shared, state, &own));
    }

    /// A test runner that tidies its temporary files trips over those of another run of itself, and
    /// a layer cannot be mounted twice. So the baselines have folders of their own.
    pub(super) fn own_folders(&self, shared: &SharedContext) -> OwnFolders {
        let dirs = &shared.agent.dirs;
        let all = dirs.own_folders(&shared.run.id);
        if self.is_in_background {
            return OwnFolders {
                root: all.join("baseline"),
                temporary: all.join("baseline/tmp"),
            };
        }
        let owner = match &shared.run.kind {
            RunKind::Child { parent, .. } => parent,
            RunKind::Task | RunKind::Queued | RunKind::Conversation => &shared.run.id,
        };
        OwnFolders {
            root: all,
            temporary: dirs.own_folders(owner).join("tmp"),
        }
    }

    fn setup(&self, shared: &SharedContext) -> KeeperSetup {
        let mut setup = keeper_setup(&shared.agent, &shared.run);
        if self.is_in_background {
            setup.folder.set_file_name("baseline-keeper");
        }
        setup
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
        let mut setup = self.setup(shared);
        if self.is_in_background {
            // A keeper ends leftover processes that bear its run's id, so this one needs another.
            setup.run =
                RunId::try_from(format!("{}baseline", setup.run)).map_err(anyhow::Error::msg)?;
        }
        if let Some(adopted) = Keeper::outlive(&setup, &shared.interrupt, &mut || {})? {
            return Ok(adopted);
        }
        if setup.sandbox.kind != SandboxKind::Off {
            std::fs::create_dir_all(shared.proving_ground())?;
            std::fs::create_dir_all(shared.own_cache())?;
        }
        let proxy = user_of(shared, setup.folder.join("queries"));
        let mut environment = environment(shared);
        if setup.sandbox.kind == SandboxKind::Docker {
            // A pull runs credential helpers, on the host.
            environment.set("PATH", trusted_search_path(shared));
        }
        let keeper = Keeper::start(&shared.agent.keeper, &setup, &environment, &proxy)?;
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
            .is_some_and(|keeper| keeper.tier.contains_commands())
    }

    /// What the person should hear of, since the last call.
    pub fn take_events(&mut self) -> Vec<Event> {
        let notes = self.notes.drain(..);
        let mut events: Vec<Event> = notes.map(|text| Event::Noted { text }).collect();
        if !self.visits.is_empty() {
            let visits = std::mem::take(&mut self.visits);
            events.push(Event::HostsVisited { visits });
        }
        events
    }

    pub(super) fn take_in_visits(&mut self, outcome: &CommandOutcome) {
        self.visits.extend_from_slice(&outcome.visits);
    }

    /// What the file tools see outside the workspace. Finding out may start the keeper.
    pub(super) fn sight<'a>(&mut self, shared: &'a SharedContext) -> Result<&'a Sight> {
        if let Some(sight) = shared.sight.get() {
            return Ok(sight);
        }
        let is_docker = shared.run.settings.sandbox.kind == SandboxKind::Docker;
        let mounting = if is_docker || self.tier(shared)? == SandboxTier::Full {
            Mounting::Available
        } else {
            Mounting::Unavailable
        };
        let own = self.own_folders(shared);
        let fence = self.fencing.fence(shared, &own, &BTreeSet::new());
        Ok(shared
            .sight
            .get_or_init(|| Sight::through(&fence, mounting)))
    }

    fn fence(&mut self, shared: &SharedContext, grants: &BTreeSet<Grant>) -> Fence {
        let own = self.own_folders(shared);
        if shared.run.settings.sandbox.kind == SandboxKind::Off {
            self.fencing.learn_passwords(shared, &own);
            return Fence::default();
        }
        let mut fence = self.fencing.fence(shared, &own, grants);
        fence
            .paths
            .push((self.setup(shared).authority_file(), FenceAccess::Read));
        fence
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

        if grants.is_superset(&[Grant::Network, Grant::Secrets].into()) {
            env.extend(environment(shared).withheld);
        }
        let settings = &shared.run.settings;
        let mut hosts = settings.network.clone();
        // A rule is a kept approval, and so does not open a private address as `network.allow` does.
        hosts
            .approved
            .extend(policy::allowed_hosts(&settings.permissions));
        // Before the secrets are listed, as it may learn some.
        let fence = self.fence(shared, grants);
        env.extend(self.fencing.git_variable());
        Job {
            hosts,
            secrets: shared.secrets.redactor.known(),
            id: UNRECORDED_JOBS + self.next_job,
            script: script.to_owned(),
            cwd: root.to_owned(),
            env,
            timeout_ms: shared.run.settings.limits.command_timeout.as_millis() as u64,
            fence: Some(fence),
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
        let began = SystemTime::now();
        // Only the model's own commands are durable.
        let may_fill_caches =
            !job.durable || job.installs || job.fence.as_ref().is_some_and(|fence| fence.network);
        let is_fenced = job.fence.is_some() && shared.run.settings.sandbox.kind == SandboxKind::Os;
        let outcome = self.keeper(shared)?.run(job, &shared.interrupt, &mut show);
        if is_fenced
            && (may_fill_caches || outcome.as_ref().is_ok_and(CommandOutcome::has_downloaded))
        {
            self.own_folders(shared).vouch_for_the_time_since(began);
        }
        if outcome.as_ref().is_err_and(Keeper::is_gone) {
            self.keeper = None;
        }
        if let Ok(outcome) = &outcome {
            self.take_in_visits(outcome);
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
        let keeper = self.keeper(shared)?;
        let outcome = keeper.background(job, action, shared.output_bytes(), &shared.interrupt)?;
        if let Some(outcome) = &outcome {
            self.take_in_visits(outcome);
        }
        Ok(outcome)
    }

    /// Waits until no earlier keeper is at work, and takes over one that has kept a terminal.
    pub(super) fn outlive(
        &mut self,
        shared: &SharedContext,
        progress: &mut dyn Frontend,
    ) -> Result<()> {
        self.keeper = None;
        let mut waiting =
            || progress.live(Live::Busy("waiting for the command that is still running"));
        self.keeper = Keeper::outlive(&self.setup(shared), &shared.interrupt, &mut waiting)?;
        Ok(())
    }

    pub(super) fn has_keeper(&self) -> bool {
        self.keeper.is_some()
    }

    /// Ends the terminals that a killed agent left, unless this process has taken them over.
    pub(super) fn dismiss_earlier_keeper(&self, shared: &SharedContext) {
        if self.keeper.is_none() {
            Keeper::dismiss(&self.setup(shared));
        }
    }
}
