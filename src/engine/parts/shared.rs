//! What every part knows, and none of them changes.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::child_run::ChildRuns;
use crate::config::{self, Config, Skill};
use crate::domain::*;
use crate::engine::secrets::Secrets;
use crate::engine::{Agent, Frontend, Live};
use crate::exec::{Interrupt, Sight};
use crate::store::Store;
use crate::workspace::{Site, resolve};

/// The wall clock is read this often, because a sleep does not count time in suspend.
const WAIT_SLICE: Duration = Duration::from_secs(1);
const BYTES_PER_TOKEN: u64 = 3;
const RESULT_BYTES_MIN: usize = 500;

/// The agent, settings and folders of one run, which every part is handed.
pub struct SharedContext {
    pub agent: Agent,
    pub config: Config,
    pub run: RunSpec,
    /// The context window of the model in use, in tokens.
    pub window: Option<u64>,
    pub interrupt: Interrupt,
    pub secrets: Secrets,
    /// `None` where there is no run that could be a parent.
    pub child_runs: Option<ChildRuns>,
    /// What the file tools see outside the workspace, once a call has named such a path.
    pub sight: OnceCell<Sight>,
    store: OnceCell<Store>,
}

impl SharedContext {
    pub fn new(agent: &Agent, config: Config, run: RunSpec, interrupt: Interrupt) -> Self {
        Self {
            agent: agent.clone(),
            secrets: Secrets::new(agent, &config, &agent.dirs.run(&run.id)),
            config,
            run,
            window: None,
            child_runs: None,
            interrupt,
            sight: OnceCell::new(),
            store: OnceCell::new(),
        }
    }

    /// A connection to the database, opened on first use.
    pub fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let mut store = self.agent.store()?;
        store.interrupt = Some(self.interrupt.clone());
        Ok(self.store.get_or_init(|| store))
    }

    /// The run's own folder among our state.
    pub fn folder(&self) -> PathBuf {
        self.agent.dirs.run(&self.run.id)
    }

    pub fn logs(&self) -> PathBuf {
        self.agent.dirs.logs(&self.run.id)
    }

    pub fn site(&self) -> Site {
        self.agent.site_of(&self.run)
    }

    /// Where checks run on other trees, and leave their reports.
    pub fn proving_ground(&self) -> PathBuf {
        self.agent.dirs.trees(&self.run.id).join(".checks")
    }

    /// Holds the build tools' caches for which the user has no folder.
    pub fn own_cache(&self) -> PathBuf {
        self.agent.dirs.state.join("cache")
    }

    /// `TMPDIR` first, and then the system's own.
    pub fn temporary_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        if let Some(own) = self.agent.variables.get("TMPDIR")
            && Path::new(own).is_absolute()
        {
            folders.push(resolve(Path::new(own)));
        }
        for usual in ["/tmp", "/var/tmp"] {
            folders.push(resolve(Path::new(usual)));
        }
        folders
    }

    /// A size limit of `bytes`, lowered so that `share` results of that size fit in the window.
    pub fn fitted(&self, bytes: usize, share: u64) -> usize {
        let room = match self.window {
            Some(tokens) => usize::try_from(tokens * BYTES_PER_TOKEN / share).unwrap_or(usize::MAX),
            None => usize::MAX,
        };
        bytes.min(room).max(RESULT_BYTES_MIN)
    }

    /// How much of a tool's output the model gets.
    pub fn output_bytes(&self) -> usize {
        self.fitted(self.run.settings.limits.output_bytes, 8)
    }

    /// A repository's skills and roles count once it is trusted.
    fn trusted_root(&self) -> Option<&Path> {
        if self.run.settings.extensions.trusted {
            Some(self.run.place.origin.as_path())
        } else {
            None
        }
    }

    pub fn skills(&self) -> Vec<Skill> {
        config::skills(&self.agent.dirs, self.trusted_root())
    }

    pub fn roles(&self) -> Vec<Role> {
        config::roles(&self.agent.dirs, self.trusted_root())
    }

    /// The error is written for the model.
    pub fn role(&self, name: &str) -> Result<Role, String> {
        let roles = self.roles();
        let found = roles
            .iter()
            .find(|role| role.name.eq_ignore_ascii_case(name));
        found.cloned().ok_or_else(|| {
            let names: Vec<&str> = roles.iter().map(|role| role.name.as_str()).collect();
            format!(
                "There is no role `{name}`. The roles are: {}.",
                names.join(", ")
            )
        })
    }

    /// The folders in which a command with these variables finds its programs.
    pub fn search_path(&self, variables: &[(String, String)]) -> Vec<PathBuf> {
        let own = variables.iter().rfind(|(name, _)| name == "PATH");
        let path = match own {
            Some((_, path)) => Some(path.as_str()),
            None => self.agent.variables.get("PATH"),
        };
        std::env::split_paths(path.unwrap_or_default()).collect()
    }

    /// The scripts in the workspace that hooks run. They run outside the sandbox, so the model
    /// must not change them.
    pub fn hook_scripts(&self) -> Vec<PathBuf> {
        let root = &self.run.place.workdir;
        let hooks = &self.run.settings.extensions.hooks;
        let words = hooks.iter().flat_map(Hook::scripts);
        let paths = words.map(|word| resolve(&root.join(word)));
        paths
            .filter(|path| path.starts_with(root) && path.is_file())
            .collect()
    }

    /// Sleeps until a time of the wall clock, and shows why.
    pub fn wait(&self, until: Millis, why: &str, progress: &mut dyn Frontend) -> Result<(), Halt> {
        loop {
            let left_ms = until.saturating_sub(self.agent.now());
            if left_ms <= 0 {
                return Ok(());
            }
            progress.live(Live::Waiting { until, why });
            let slice = WAIT_SLICE.min(Duration::from_millis(left_ms as u64));
            self.agent.clock.sleep(slice, &self.interrupt)?;
        }
    }

    /// Why a job was stopped: the request that is pending, or else an interrupt.
    pub fn halt(&self) -> Halt {
        self.interrupt.check().err().unwrap_or(Halt::Interrupt)
    }
}
