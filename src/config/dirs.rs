//! Where state and settings live. Nothing of ours is kept in a repository.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Variables;
use crate::domain::{Digest, Problem, RunId};
use crate::workspace::resolve;

#[derive(Clone, Debug)]
pub struct Dirs {
    pub state: PathBuf,
    pub config: PathBuf,
    pub home: PathBuf,
    /// Where other agents keep the user's skills and roles. Without it, none of the user's
    /// documents count.
    pub documents: Option<PathBuf>,
}

impl Dirs {
    pub fn locate(variables: &Variables) -> Result<Self> {
        let home = variables
            .get("HOME")
            .map(PathBuf::from)
            .or_else(std::env::home_dir);
        let home = resolve(&home.ok_or_else(|| {
            Problem::usage("there is no home folder", "set HOME or CODEAGENT_HOME")
        })?);
        let own = variables
            .get("CODEAGENT_HOME")
            .map(std::path::absolute)
            .transpose()?;
        let xdg = |name, default| {
            let base = variables
                .get(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute());
            resolve(
                &own.clone()
                    .unwrap_or_else(|| base.unwrap_or(home.join(default)).join("codeagent")),
            )
        };
        Ok(Self {
            state: xdg("XDG_STATE_HOME", ".local/state"),
            config: xdg("XDG_CONFIG_HOME", ".config"),
            documents: Some(home.clone()),
            home,
        })
    }

    /// Journals hold source code and command output, so only their owner may enter.
    pub fn create_state(&self) -> Result<()> {
        let created = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.state);
        created.with_context(|| {
            format!(
                "cannot create {}; CODEAGENT_HOME picks another folder",
                self.state.display()
            )
        })
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("codeagent.db")
    }

    pub fn settings(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn server_signal(&self) -> PathBuf {
        self.state.join("server-signal")
    }

    /// The run's lock, checkpoints, keeper and command output.
    pub fn run(&self, run: &RunId) -> PathBuf {
        self.state.join("runs").join(run.as_str())
    }

    pub fn checkpoints(&self, run: &RunId) -> PathBuf {
        self.run(run).join("checkpoints")
    }

    pub fn logs(&self, run: &RunId) -> PathBuf {
        self.run(run).join("output")
    }

    /// Holds the run's worktree and its proving ground.
    pub fn trees(&self, run: &RunId) -> PathBuf {
        self.state.join("worktrees").join(run.as_str())
    }

    /// What we keep about one repository: trust, saved rules and memory.
    pub fn project(&self, root: &Path) -> PathBuf {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let hash = Digest::of(root.as_os_str().as_encoded_bytes());
        self.state
            .join("projects")
            .join(format!("{name}-{}", &hash.as_str()[..12]))
    }

    /// The user's own settings for one repository.
    pub fn project_settings(&self, root: &Path) -> PathBuf {
        self.project(root).join("config.toml")
    }
}
