//! What all runs of one user share: folders, variables, the clock, and a program's own tools and
//! model. It knows nothing of `Run`: `create.rs` makes runs, and `find.rs` finds them again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::extend::{Clock, Tool, WallClock};
use crate::config::{Config, Dirs, Variables};
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::provider::Provider;
use crate::store::{Claim, Notice, Store};
use crate::workspace::{Origin, Site, UserPaths};

type NewProvider = Arc<dyn Fn() -> Box<dyn Provider> + Send + Sync>;

/// One user's codeagent: their state, their settings, and what a program adds to them.
#[derive(Clone)]
pub struct Agent {
    pub(crate) dirs: Dirs,
    pub(crate) variables: Variables,
    /// The program that is started as the keeper, the process under which commands run.
    pub(super) keeper: PathBuf,
    pub(super) clock: Arc<dyn Clock>,
    /// The embedding program's own model, and how to connect to it.
    pub(super) provider: Option<(Model, NewProvider)>,
    /// The embedding program's own tools.
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) notice: Option<Notice>,
    /// Servers that are added to those in the settings, by name.
    mcp_servers: Vec<(String, McpServer)>,
}

impl Agent {
    /// An agent with the process's own variables. `main` has to call [`crate::init`] first.
    pub fn from_env() -> Result<Self, Error> {
        Self::with_variables(Variables::of_process())
    }

    /// An agent that reads these variables in place of the process's own.
    pub fn with_variables(variables: Variables) -> Result<Self, Error> {
        // This name still works after an upgrade has replaced the file.
        let running = Path::new("/proc/self/exe");
        let keeper = if running.exists() {
            running.to_owned()
        } else {
            std::env::current_exe().context("cannot find the running program")?
        };
        Ok(Self {
            dirs: Dirs::locate(&variables)?,
            variables,
            keeper,
            clock: Arc::new(WallClock),
            provider: None,
            tools: Vec::new(),
            notice: None,
            mcp_servers: Vec::new(),
        })
    }

    /// Offers the model one more tool.
    pub fn with_tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    pub(crate) fn with_mcp_server(mut self, name: &str, server: McpServer) -> Self {
        self.mcp_servers.push((name.to_owned(), server));
        self
    }

    /// Adds a model of your own, which runs use unless their task names another. `create` is called
    /// for each connection.
    pub fn with_provider<P: Provider + 'static>(
        mut self,
        name: &str,
        create: impl Fn() -> P + Send + Sync + 'static,
    ) -> Self {
        let model = Model {
            provider: "own".into(),
            name: name.into(),
            ..Model::default()
        };
        self.provider = Some((model, Arc::new(move || Box::new(create()))));
        self
    }

    /// Runs commands under the `codeagent` binary at this path. It is for a program that cannot
    /// call [`crate::init`], such as a test.
    pub fn with_keeper(self, keeper: impl Into<PathBuf>) -> Self {
        Self {
            keeper: keeper.into(),
            ..self
        }
    }

    /// `notice` is told why we are waiting for another process, once that takes a while.
    pub(crate) fn with_notice(self, notice: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            notice: Some(Arc::new(notice)),
            ..self
        }
    }

    /// Replaces the clock, such as to test a long wait without sleeping.
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// The same state, without the user's settings, instructions, skills and roles: for runs that
    /// have to go the same way everywhere.
    pub(crate) fn isolated(&self) -> Self {
        Self {
            dirs: Dirs {
                config: self.dirs.state.join("no-settings"),
                documents: None,
                ..self.dirs.clone()
            },
            ..self.clone()
        }
    }

    /// Tells a running server that there may be work for it.
    pub(crate) fn wake_server(&self) {
        Interrupt::send(&self.dirs.server_signal(), Halt::Interrupt);
    }

    pub(crate) fn now(&self) -> Millis {
        self.clock.now()
    }

    /// Opens a new connection to the database of runs.
    pub(crate) fn store(&self) -> Result<Store> {
        self.dirs.create_state()?;
        let mut store = Store::open(&self.dirs.database())?;
        store.notice.clone_from(&self.notice);
        Ok(store)
    }

    /// The settings that hold in `dir`.
    pub(crate) fn config(&self, dir: &Path) -> Result<Config> {
        self.config_at(&Origin::root_of(&real_folder(dir)?))
    }

    pub(super) fn tool_names(&self) -> Vec<String> {
        self.tools.iter().map(|tool| tool.schema().name).collect()
    }

    /// Takes the lock that lets this process, and no other, write the run's journal.
    pub(super) fn claim(&self, id: &RunId) -> Result<Claim> {
        let folder = self.dirs.run(id);
        let claim = Claim::take(&folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        claim.ok_or_else(|| {
            Problem::failure(
                format!("run {id} is in use by another process"),
                format!(
                    "watch it with `codeagent trace {id} --follow`, \
                     end it with `codeagent cancel {id}`, \
                     or branch off with `codeagent fork {id}`"
                ),
            )
        })
    }

    /// A run as its journal has it now, whoever drives it.
    pub(crate) fn view(&self, store: &Store, id: &RunId) -> Result<State> {
        State::fold(&store.entries(id, 0)?)
            .with_context(|| format!("the journal of run {id} is damaged"))
    }

    /// Whether some process has the run open.
    pub(crate) fn is_live(&self, id: &RunId) -> bool {
        Claim::is_held(&self.dirs.run(id))
    }

    /// The named pipe through which other processes stop the run.
    pub(super) fn signal_path(&self, id: &RunId) -> PathBuf {
        self.dirs.run(id).join("signal")
    }

    /// Where the run's files and checkpoints are. A sub-agent uses those of its parent.
    pub(super) fn site_of(&self, run: &RunSpec) -> Site {
        let owner = match &run.kind {
            RunKind::Child { parent, .. } => parent,
            RunKind::Task | RunKind::Queued | RunKind::Conversation => &run.id,
        };
        let mut user = UserPaths::new(&run.place, &self.dirs.home, &self.variables.0);
        if run.settings.extensions.trusted {
            for name in crate::config::AGENT_FOLDERS {
                user.skill_folders.push(Path::new(name).join("skills"));
            }
        }
        Site {
            user,
            run: Some(owner.clone()),
            store: self.dirs.checkpoints(owner),
            place: run.place.clone(),
            boot: crate::exec::platform::boot_id(),
        }
    }

    pub(super) fn config_of(&self, run: &RunSpec) -> Result<Config> {
        self.config_at(&run.place.origin)
    }

    /// The settings that hold in the repository at `root`.
    pub(super) fn config_at(&self, root: &Path) -> Result<Config> {
        let mut config = Config::load(&self.dirs, root, &self.variables)?;
        config.file.mcp.extend(self.mcp_servers.clone());
        Ok(config)
    }
}

/// The absolute path of a folder, with its links resolved.
pub(super) fn real_folder(dir: &Path) -> Result<PathBuf> {
    let dir = if dir.as_os_str().is_empty() {
        Path::new(".")
    } else {
        dir
    };
    if let Ok(real) = dir.canonicalize()
        && real.is_dir()
        && real.to_str().is_some()
    {
        return Ok(real);
    }
    let flaw = if dir.is_dir() {
        "has a name that is not UTF-8"
    } else {
        "is not a folder"
    };
    Err(Problem::usage(
        format!("{} {flaw}", dir.display()),
        "name the project's folder",
    ))
}
