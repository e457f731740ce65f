//! The way in: creates runs, and finds them again.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::extend::WallClock;
use super::run::SIGNAL;
use super::secrets::Secrets;
use super::{Clock, Options, Run, Tool};
use crate::config::{Config, Dirs, Variables};
use crate::domain::*;
use crate::exec::Interrupt;
use crate::machine::State;
use crate::provider::Provider;
use crate::store::{Claim, Filter, Notice, Store};
use crate::workspace::{Origin, Site};

pub const TASK_BYTES_MAX: usize = 1 << 20;
/// Without the letters that look like digits.
const ID_CHARACTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

type NewProvider = Arc<dyn Fn() -> Box<dyn Provider> + Send + Sync>;

/// One user's codeagent: their state, their settings, and what a program adds to them.
#[derive(Clone)]
pub struct Agent {
    pub dirs: Dirs,
    pub variables: Variables,
    pub(super) keeper: PathBuf,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) provider: Option<(Model, NewProvider)>,
    pub(super) tools: Vec<Arc<dyn Tool>>,
    pub(super) notice: Option<Notice>,
    mcp_servers: Vec<(String, McpServer)>,
}

/// What to do, and where.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub text: String,
    pub dir: PathBuf,
    pub images: Vec<Image>,
    /// Work in the checkout itself, not in a worktree.
    pub in_place: bool,
    /// Read and plan, and change nothing.
    pub dry_run: bool,
    pub kind: RunKind,
    pub batch: Option<Batch>,
    pub exam: Option<Exam>,
    /// From [`Agent::reserve_id`], for a caller that has to name the run before it exists.
    pub id: Option<RunId>,
    pub options: Options,
}

/// Makes a run comparable with others: one model, and none of the user's rules, hooks or servers.
#[derive(Clone, Debug, Default)]
pub struct Exam {
    /// Where the answers are.
    pub hidden: Vec<PathBuf>,
    /// A smaller window than the model's own.
    pub window: Option<u64>,
}

impl Task {
    pub fn new(text: impl Into<String>, dir: impl Into<PathBuf>) -> Self {
        Self {
            text: text.into(),
            dir: dir.into(),
            ..Self::default()
        }
    }
}

pub(super) fn check_text(text: &str) -> Result<()> {
    match text.trim().len() {
        0 => Err(Problem::usage(
            "the text is empty",
            "say what to do, as in: codeagent run \"fix the failing test\"",
        )),
        1..=TASK_BYTES_MAX => Ok(()),
        _ => Err(Problem::usage(
            "the text is over 1 MB",
            "put it in a file in the repository, and name that file",
        )),
    }
}

impl Agent {
    /// With the process's own variables. The program's `main` has to call [`crate::init`] first.
    pub fn from_env() -> Result<Self> {
        Self::with_variables(Variables::of_process())
    }

    pub fn with_variables(variables: Variables) -> Result<Self> {
        // This name still works after an upgrade has replaced the file.
        let running = Path::new("/proc/self/exe");
        let keeper = if running.exists() {
            running.to_owned()
        } else {
            std::env::current_exe()?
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

    pub fn with_tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    pub fn with_mcp_server(mut self, name: &str, server: McpServer) -> Self {
        self.mcp_servers.push((name.to_owned(), server));
        self
    }

    /// Runs use this model unless a task names another.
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

    /// For a program that cannot call [`crate::init`], such as a test: the `codeagent` binary.
    pub fn with_keeper(self, keeper: impl Into<PathBuf>) -> Self {
        Self {
            keeper: keeper.into(),
            ..self
        }
    }

    /// It is told why we are waiting for another process, once that takes a while.
    pub fn with_notice(self, notice: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            notice: Some(Arc::new(notice)),
            ..self
        }
    }

    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// The same state, without the user's settings, instructions, skills and roles: for runs that
    /// have to go the same way everywhere.
    pub fn isolated(&self) -> Self {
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
    pub fn wake_server(&self) {
        Interrupt::send(&self.dirs.server_signal(), Halt::Interrupt);
    }

    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    pub fn store(&self) -> Result<Store> {
        self.dirs.create_state()?;
        let mut store = Store::open(&self.dirs.database())?;
        store.notice.clone_from(&self.notice);
        Ok(store)
    }

    /// The settings that hold in `dir`.
    pub fn config(&self, dir: &Path) -> Result<Config> {
        self.config_at(&Origin::root_of(&real_folder(dir)?))
    }

    /// A new run, which [`Run::drive`] starts.
    pub fn create(&self, task: Task) -> Result<Run> {
        check_text(&task.text)?;
        let config = self.config(&task.dir)?;
        let store = self.store()?;
        let (settings, mut notes) = self.settings_for(&task, &config, Some(&store))?;
        let (id, claim) = task
            .id
            .clone()
            .map_or_else(|| self.new_id(), |id| Ok((id.clone(), self.claim(&id)?)))?;
        let read_only =
            settings.permissions.mode == Mode::ReadOnly && task.kind != RunKind::Conversation;
        let place = self.place(&id, &config.root, &task.dir, task.in_place || read_only)?;
        if !read_only
            && (place.origin == self.dirs.home || place.origin.parent().is_none())
            && !place.origin.join(".git").exists()
        {
            return Err(Problem::usage(
                format!("{} is no project folder", place.origin.display()),
                "start in the project's own folder, or name it with -C",
            ));
        }
        if !config.withheld.is_empty() {
            notes.push(format!(
                "This repository is not trusted, so these of its settings are ignored: {}. \
                 `codeagent trust` shows and accepts them.",
                first_few(&config.withheld, 6)
            ));
        }
        let spec = RunSpec {
            id,
            task: task.text,
            images: task.images,
            kind: task.kind,
            batch: task.batch,
            place,
            settings,
        };
        Run::create(
            self,
            (store, claim),
            spec,
            notes
                .into_iter()
                .map(|text| Event::Noted { text })
                .collect(),
            Some(config),
        )
    }

    /// Without a store, no model is chosen.
    pub(super) fn settings_for(
        &self,
        task: &Task,
        config: &Config,
        store: Option<&Store>,
    ) -> Result<(Settings, Vec<String>)> {
        let mut settings = config.settings();
        if let Some(exam) = &task.exam {
            let sandbox = Sandbox {
                hidden: exam.hidden.clone(),
                ..settings.sandbox
            };
            settings = Settings {
                sandbox,
                limits: settings.limits,
                ..Settings::default()
            };
        }
        let subdir = real_folder(&task.dir)?
            .strip_prefix(&config.root)?
            .to_owned();
        task.options
            .apply(&mut settings, &subdir, &self.tool_names())?;
        if task.dry_run {
            settings.dry_run = true;
            settings.permissions.mode = Mode::ReadOnly;
        }
        let notes = store
            .map(|store| {
                self.choose_models(config, store, task.options.model.as_deref(), &mut settings)
            })
            .transpose()?;
        if let Some((exam, model)) = task.exam.as_ref().zip(settings.models.first().cloned()) {
            settings.models = vec![Model {
                context_window: exam.window.or(model.context_window),
                ..model
            }];
            settings.cheap_model = None;
        }
        Ok((settings, notes.unwrap_or_default()))
    }

    pub(super) fn tool_names(&self) -> Vec<String> {
        self.tools.iter().map(|tool| tool.schema().name).collect()
    }

    pub fn reserve_id(&self) -> Result<RunId> {
        self.dirs
            .create_state()
            .and_then(|()| self.new_id())
            .map(|(id, _)| id)
    }

    pub(super) fn new_id(&self) -> Result<(RunId, Claim)> {
        let runs = self.dirs.state.join("runs");
        let unwritable = || format!("cannot write to {}", runs.display());
        std::fs::create_dir_all(&runs).with_context(unwritable)?;
        loop {
            let text: String = (0..6)
                .map(|_| ID_CHARACTERS[fastrand::usize(..ID_CHARACTERS.len())] as char)
                .collect();
            let id = RunId::try_from(text).map_err(anyhow::Error::msg)?;
            match std::fs::create_dir(self.dirs.run(&id)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => continue,
                created => created.with_context(unwritable)?,
            }
            return Ok((id.clone(), self.claim(&id)?));
        }
    }

    pub(super) fn place(
        &self,
        id: &RunId,
        root: &Path,
        dir: &Path,
        in_place: bool,
    ) -> Result<Place> {
        let origin = Origin::open(root)?;
        let worktree = self
            .dirs
            .trees(id)
            .join(root.file_name().unwrap_or("work".as_ref()));
        Ok(Place {
            origin: root.to_owned(),
            workdir: if in_place { root.to_owned() } else { worktree },
            subdir: real_folder(dir)?.strip_prefix(root)?.to_owned(),
            head: origin.head(),
            branch: (!in_place && origin.is_repository()).then(|| format!("codeagent/{id}")),
        })
    }

    pub(super) fn claim(&self, id: &RunId) -> Result<Claim> {
        let hint = format!(
            "watch it with `codeagent trace {id} --follow`, end it with `codeagent cancel {id}`, \
             or branch off with `codeagent fork {id}`"
        );
        let folder = self.dirs.run(id);
        Claim::take(&folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?
            .ok_or_else(|| Problem::failure(format!("run {id} is in use by another process"), hint))
    }

    /// Takes a run up, by its id or a unique prefix. It is ours until the [`Run`] is dropped.
    pub fn open(&self, id: &str) -> Result<Run> {
        let store = self.store()?;
        let id = store.find(id)?;
        let claim = self.claim(&id)?;
        Run::load(self, (store, claim), &id)
    }

    /// A run as its journal has it now, whoever drives it.
    pub fn view(&self, store: &Store, id: &RunId) -> Result<State> {
        State::fold(&store.entries(id, 0)?)
            .with_context(|| format!("the journal of run {id} is damaged"))
    }

    pub fn is_live(&self, id: &RunId) -> bool {
        Claim::is_held(&self.dirs.run(id))
    }

    /// The latest run in the repository around `dir`.
    pub fn latest(&self, store: &Store, dir: &Path, kind: Option<&str>) -> Result<RunId> {
        let root = Origin::root_of(&real_folder(dir)?);
        let latest = store
            .list(&Filter {
                dir: Some(&root),
                kind,
                limit: Some(1),
                ..Filter::default()
            })?
            .pop();
        let missing = || {
            Problem::usage(
                format!(
                    "there is no {} in {}",
                    kind.unwrap_or("run"),
                    root.display()
                ),
                "`codeagent status` lists those of all repositories",
            )
        };
        latest.map(|row| row.id).ok_or_else(missing)
    }

    /// Leaves a message for a run. Its driver takes it in before the next step.
    pub fn post_message(
        &self,
        store: &Store,
        (id, root): (&RunId, &Path),
        text: &str,
        images: Vec<Image>,
    ) -> Result<()> {
        check_text(text)?;
        let mut event = Event::MessageSent {
            text: text.to_owned(),
            images,
        };
        Secrets::new(self, &self.config_at(root)?, &self.dirs.run(id)).take_out_of(&mut event)?;
        store.post(id, &event)
    }

    pub(super) fn site_of(&self, run: &RunSpec) -> Site {
        let owner = match &run.kind {
            RunKind::Child { parent, .. } => parent,
            RunKind::Task | RunKind::Queued | RunKind::Conversation => &run.id,
        };
        Site {
            run: Some(owner.clone()),
            store: self.dirs.checkpoints(owner),
            place: run.place.clone(),
            boot: crate::exec::platform::boot_id(),
        }
    }

    pub(super) fn config_of(&self, run: &RunSpec) -> Result<Config> {
        self.config_at(&run.place.origin)
    }

    fn config_at(&self, root: &Path) -> Result<Config> {
        let mut config = Config::load(&self.dirs, root, &self.variables)?;
        config.file.mcp.extend(self.mcp_servers.clone());
        Ok(config)
    }

    /// Returns whether a process was driving the run.
    pub fn signal(&self, id: &RunId, halt: Halt) -> bool {
        Interrupt::send(&self.dirs.run(id).join(SIGNAL), halt)
    }

    /// Ends a run for good, whichever process has it. Its changes stay.
    pub fn cancel(&self, id: &RunId) -> Result<Summary> {
        let started = Instant::now();
        while self.is_live(id) && started.elapsed() < CANCEL_PATIENCE {
            self.signal(id, Halt::Cancel);
            std::thread::sleep(Duration::from_millis(20));
        }
        self.open(id.as_str())?.cancel()
    }
}

pub(super) fn real_folder(dir: &Path) -> Result<PathBuf> {
    let dir = if dir.as_os_str().is_empty() {
        Path::new(".")
    } else {
        dir
    };
    let real = dir
        .canonicalize()
        .ok()
        .filter(|real| real.is_dir() && real.to_str().is_some());
    real.ok_or_else(|| {
        Problem::usage(
            format!(
                "{} {}",
                dir.display(),
                if dir.is_dir() {
                    "has a name that is not UTF-8"
                } else {
                    "is not a folder"
                }
            ),
            "name the project's folder",
        )
    })
}
