//! What every part knows, and none of them changes.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::config::{self, Config, Skill};
use crate::domain::*;
use crate::engine::secrets::Secrets;
use crate::engine::{Agent, Frontend, Live};
use crate::exec::Interrupt;
use crate::store::Store;
use crate::workspace::{Site, resolve};

/// The wall clock is read this often, because a sleep does not count time in suspend.
const WAIT_SLICE: Duration = Duration::from_secs(1);
const RESULT_BYTES_MIN: usize = 500;

pub struct Shared {
    pub agent: Agent,
    pub config: Config,
    pub run: RunSpec,
    /// Of the model in use, in tokens.
    pub window: Option<u64>,
    pub interrupt: Interrupt,
    pub secrets: Secrets,
    store: OnceCell<Store>,
}

impl Shared {
    pub fn new(agent: &Agent, config: Config, run: RunSpec, interrupt: Interrupt) -> Self {
        Self {
            agent: agent.clone(),
            secrets: Secrets::new(agent, &config, &agent.dirs.run(&run.id)),
            config,
            run,
            window: None,
            interrupt,
            store: OnceCell::new(),
        }
    }

    pub fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let mut store = self.agent.store()?;
        store.interrupt = Some(self.interrupt.clone());
        Ok(self.store.get_or_init(|| store))
    }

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

    pub fn own_cache(&self) -> PathBuf {
        self.agent.dirs.state.join("cache")
    }

    pub fn temporary_folders(&self) -> Vec<PathBuf> {
        let own = self.agent.variables.get("TMPDIR").map(PathBuf::from);
        let own = own.filter(|folder| folder.is_absolute());
        let usual = ["/tmp", "/var/tmp"].map(PathBuf::from);
        own.iter()
            .chain(&usual)
            .map(|folder| resolve(folder))
            .collect()
    }

    /// With a small window, one result must leave room for `share` - 1 more.
    pub fn fitted(&self, bytes: usize, share: u64) -> usize {
        let room = self.window.map_or(u64::MAX, |window| window * 3 / share);
        bytes
            .min(room.try_into().unwrap_or(usize::MAX))
            .max(RESULT_BYTES_MIN)
    }

    pub fn output_bytes(&self) -> usize {
        self.fitted(self.run.settings.limits.output_bytes, 8)
    }

    /// A repository's skills and roles count once it is trusted.
    fn trusted_root(&self) -> Option<&std::path::Path> {
        self.run
            .settings
            .extensions
            .trusted
            .then_some(&self.run.place.origin)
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
        let path = own
            .map(|(_, path)| path.as_str())
            .or(self.agent.variables.get("PATH"));
        std::env::split_paths(path.unwrap_or_default()).collect()
    }

    /// The scripts in the workspace that hooks run. They run outside the sandbox, so the model
    /// must not change them.
    pub fn hook_scripts(&self) -> Vec<PathBuf> {
        let root = &self.run.place.workdir;
        let words = self
            .run
            .settings
            .extensions
            .hooks
            .iter()
            .flat_map(Hook::scripts);
        let paths = words.map(|word| resolve(&root.join(word)));
        paths
            .filter(|path| path.starts_with(root) && path.is_file())
            .collect()
    }

    pub fn wait(&self, until: Millis, why: &str, progress: &mut dyn Frontend) -> Result<(), Halt> {
        while let left @ 1.. = until.saturating_sub(self.agent.now()) {
            progress.live(Live::Waiting { until, why });
            let slice = WAIT_SLICE.min(Duration::from_millis(left as u64));
            self.agent.clock.sleep(slice, &self.interrupt)?;
        }
        Ok(())
    }

    /// For a job that someone has stopped.
    pub fn halt(&self) -> Halt {
        self.interrupt.check().err().unwrap_or(Halt::Interrupt)
    }
}
