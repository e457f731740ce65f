//! Where state and settings live. No state is kept inside a repository.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::variables::Variables;
use crate::domain::{Digest, Problem, RunId};
use crate::workspace::resolve;

/// A repository's own settings, below its root.
pub const REPO_SETTINGS: &str = ".codeagent/config.toml";
/// A repository's MCP servers, in the form that other agents read too.
pub const REPO_MCP_SERVERS: &str = ".mcp.json";
/// A repository's variables, which may include providers' keys.
pub const REPO_DOT_ENV: &str = ".env";

/// The user's folders, and the paths of what we keep in them.
#[derive(Clone, Debug)]
pub struct Dirs {
    /// Holds the database, checkpoints and worktrees.
    pub state: PathBuf,
    /// Holds the user's `config.toml`.
    pub config: PathBuf,
    pub home: PathBuf,
    /// The folder below which other agents keep the user's skills and roles. If it is `None`, the
    /// user's instructions, skills and roles in `config` are ignored too.
    pub documents: Option<PathBuf>,
}

impl Dirs {
    /// `CODEAGENT_HOME` is both the state and the config folder. Without it, they follow XDG.
    pub fn locate(variables: &Variables) -> Result<Self> {
        let home = match variables.get("HOME") {
            Some(home) => Some(PathBuf::from(home)),
            None => std::env::home_dir(),
        };
        let Some(home) = home else {
            return Err(Problem::usage(
                "there is no home folder",
                "set HOME or CODEAGENT_HOME",
            ));
        };
        let home = resolve(&home);
        let folder = |xdg_variable: &str, usual_place: &str| -> Result<PathBuf> {
            if let Some(own) = variables.get("CODEAGENT_HOME") {
                return Ok(resolve(&std::path::absolute(own)?));
            }
            let base = match variables.get(xdg_variable) {
                Some(path) if Path::new(path).is_absolute() => PathBuf::from(path),
                _ => home.join(usual_place),
            };
            Ok(resolve(&base.join("codeagent")))
        };
        let state = folder("XDG_STATE_HOME", ".local/state")?;
        let config = folder("XDG_CONFIG_HOME", ".config")?;
        Ok(Self {
            state,
            config,
            documents: Some(home.clone()),
            home,
        })
    }

    /// Creates the state folder. It holds source code and command output, so only its owner may
    /// enter.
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

    /// The user's settings for all repositories.
    pub fn settings(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The path through which other processes signal a running server.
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

    /// Holds what the run's commands have in place of the user's temporary folders and caches.
    pub fn own_folders(&self, run: &RunId) -> PathBuf {
        self.run(run).join("own")
    }

    /// Holds the whole output of the run's commands.
    pub fn logs(&self, run: &RunId) -> PathBuf {
        self.run(run).join("output")
    }

    /// Holds the run's worktree, and the copy in which its checks run.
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
