//! One run of one check, in the workspace or in a copy.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::reports::junit_reports;
use super::uses::{doubt, uses};
use super::{Commands, SharedContext};
use crate::domain::*;
use crate::ecosystem;
use crate::engine::{Frontend, Live};
use crate::exec::platform::OpenWatch;
use crate::exec::{Exit, Fence, FenceAccess, Job};
use crate::machine::TrialOrder;
use crate::policy::CREDENTIAL_PATHS;
use crate::tools::clean_output;
use crate::verify::{self, Confinement, Ended};
use crate::workspace::{Objects, ProvingGround, Surroundings, freshen, relocate};

/// How much is kept of each end of a check's output.
const OUTPUT_BYTES_MAX: usize = 8 << 20;
const PIPEFAIL: &str = "(set -o pipefail) 2>/dev/null && set -o pipefail";
/// An editor reads a file again when its date changes. It gets this long to do so, or its read
/// would count as the check's.
const EDITORS_SETTLE: Duration = Duration::from_millis(150);

/// What else is going on in the workspace.
#[derive(Default)]
pub struct WorkspaceActivity {
    /// The changed files that builds have yet to be told of.
    pub touched: BTreeSet<PathBuf>,
    /// The model's own commands run on, and may open files.
    pub has_jobs: bool,
}

/// The copy of the project in which checks run on other trees, and what has run there.
pub struct CheckCopy {
    ground: ProvingGround,
    /// What the copy is laid out for: the trial, the tree, and how many installs the run had made.
    subject: Option<(Trial, TreeId, usize)>,
    /// The labels of the checks that have run since it was laid out.
    ran: Vec<String>,
}

impl CheckCopy {
    fn root(shared: &SharedContext) -> PathBuf {
        ProvingGround::root_in(&shared.proving_ground(), &shared.site())
    }

    pub fn new(shared: &SharedContext) -> Self {
        Self {
            ground: ProvingGround::new(shared.proving_ground(), &shared.site()),
            subject: None,
            ran: Vec::new(),
        }
    }
}

/// All that it takes to run one check once.
pub struct CheckRunner<'a> {
    pub shared: &'a SharedContext,
    pub commands: &'a mut Commands,
    pub order: &'a TrialOrder,
    pub decision: &'a Decision,
    pub progress: &'a mut dyn Frontend,
}

/// The command, for the copy of the project at `root`.
pub fn command_in(shared: &SharedContext, command: &str, root: &Path) -> String {
    let command = shared.secrets.restore(command, "");
    relocate(&command, &shared.run.place.origin, root).unwrap_or(command)
}

impl CheckRunner<'_> {
    pub fn in_workspace(
        &mut self,
        activity: &WorkspaceActivity,
        around: &Surroundings,
    ) -> Result<CheckRun> {
        let place = &self.shared.run.place;
        let is_compiled = |path: &PathBuf| {
            let language = ecosystem::of_source(path);
            language.is_some_and(|one| (one.use_of)(&place.workdir.join(path)) == Use::Compiled)
        };
        if place.in_place() && self.order.watched.iter().any(is_compiled) {
            self.shared.interrupt.sleep(EDITORS_SETTLE)?;
        }
        let mut run = self.run(&place.workdir, &[], around)?;
        ecosystem::hide_builds(&place.workdir.join(&self.order.check.dir));
        if activity.has_jobs {
            doubt(&mut run.used);
        }
        Ok(run)
    }

    /// The checks of one trial follow each other in the copy, as they do in the workspace.
    pub fn in_copy(
        &mut self,
        copy: &mut CheckCopy,
        objects: &Objects,
        around: &Surroundings,
    ) -> Result<CheckRun> {
        let order = self.order;
        // What a runner cannot pick is no test, but a module that does not load, or a crash.
        let can_pick = ecosystem::narrow(&order.check, &["any"]).is_some();
        if matches!(order.trial, Trial::Retry | Trial::BaselineRetry)
            && can_pick
            && self.narrowed().is_none()
        {
            return Ok(CheckRun::unavailable("no single test has failed".into()));
        }
        let subject = Some((order.trial, order.tree.clone(), around.installs));
        if copy.subject != subject || copy.ran.contains(&order.check.label()) {
            self.progress.live(Live::Busy("laying out a copy"));
            copy.subject = None;
            copy.ground.lay_out(objects, &order.tree, around)?;
            copy.subject = subject;
            copy.ran.clear();
        }
        let root = &copy.ground.root;
        let mut builds = order.after.clone();
        builds.retain(|build| !copy.ran.contains(&build.label()));
        copy.ran
            .extend(builds.iter().chain([&order.check]).map(Check::label));
        for path in &order.watched {
            freshen(&root.join(path));
        }
        let run = self.run(root, &builds, around);
        // The model's command may have changed the copy's dependencies.
        if order.check.standing == Standing::Added {
            copy.ground.distrust();
            copy.subject = None;
        }
        run
    }

    /// Runs `builds` and then the check in the project at `root`, and reads the results.
    fn run(&mut self, root: &Path, builds: &[Check], around: &Surroundings) -> Result<CheckRun> {
        let shared = self.shared;
        let check = &self.order.check;
        let folder = root.join(&check.dir);
        if !folder.is_dir() {
            return Ok(CheckRun::unavailable(format!(
                "{} does not exist",
                check.dir.display()
            )));
        }
        std::fs::create_dir_all(shared.proving_ground())?;
        let report = shared
            .proving_ground()
            .join(format!(".{:?}.xml", self.order.trial));
        _ = std::fs::remove_file(&report);
        let job = self.job(root, builds, &report);
        let name = Digest::of(format!("{:?}", self.order.key()));
        let log = shared
            .logs()
            .join(format!("check-{}.log", &name.as_str()[..8]));
        let mut watched = Vec::new();
        for path in &self.order.watched {
            watched.push(root.join(path));
        }
        let index = around
            .git_folder
            .as_ref()
            .map(|folder| folder.join("index"));
        if !watched.is_empty()
            && let Some(index) = &index
        {
            watched.push(index.clone());
        }
        let watch = OpenWatch::start(watched);
        let started = SystemTime::now() - Duration::from_millis(20);
        let outcome = self.commands.run(shared, job, self.progress)?;
        let opens = watch.finish();
        if outcome.exit == Exit::Stopped {
            return Err(shared.halt().into());
        }
        let redactor = &shared.secrets.redactor;
        let root_prefix = format!("{}/", root.display());
        let output = clean_output(&format!("{}\n{}", outcome.head, outcome.tail));
        let output = output.replace(&root_prefix, "");
        let mut reports = junit_reports(&folder, report, started, check);
        for report in &mut reports {
            *report = redactor.redact(report).replace(&root_prefix, "");
        }
        let output = redactor.redact(&output);
        let ended = Ended {
            exit: &outcome.exit,
            output: &output,
            junit_reports: &reports,
            log: Some(&log),
        };
        let confinement = Confinement {
            was_refused_a_host: outcome
                .visits
                .iter()
                .any(|visit| visit.outcome != VisitOutcome::Contacted),
            is_sandboxed: self.commands.is_sealed(),
            withheld: Commands::withheld_variables(shared),
        };
        let mut run = verify::read_run(check, &ended, &confinement);
        if run.evidence.contains(&*log.to_string_lossy()) {
            std::fs::write(&log, &*output)?;
        }
        run.duration_ms = outcome.duration_ms as i64;
        run.used = uses(check, root, opens, index.as_deref());
        Ok(run)
    }

    /// The command that runs only the tests that the order names, if the runner has one.
    fn narrowed(&self) -> Option<String> {
        let names: Vec<&str> = self.order.only.iter().map(String::as_str).collect();
        if names.is_empty() {
            return None;
        }
        ecosystem::narrow(&self.order.check, &names)
    }

    fn job(&mut self, root: &Path, builds: &[Check], report: &Path) -> Job {
        let shared = self.shared;
        let check = &self.order.check;
        let mut script = format!("{PIPEFAIL}\n");
        for build in builds {
            let folder = root.join(&build.dir);
            let folder = shlex::try_quote(&folder.to_string_lossy())
                .unwrap_or_default()
                .into_owned();
            let command = command_in(shared, &build.command, root);
            script.push_str(&format!(
                "(cd {folder} || exit\n{command}\n) >/dev/null 2>&1\n"
            ));
        }
        let command = self.narrowed().unwrap_or_else(|| check.command.clone());
        script.push_str(&command_in(shared, &command, root));
        let mut job = Job {
            cwd: root.join(&check.dir),
            timeout_ms: shared.run.settings.limits.check_timeout.as_millis() as u64,
            output_bytes: OUTPUT_BYTES_MAX,

            ..self
                .commands
                .job(shared, &script, root, &self.decision.grants)
        };
        if self.decision.installs {
            job.mark_as_install();
        }
        let inherited = |name: &str| shared.agent.variables.get(name).map(str::to_owned);
        job.env
            .extend(ecosystem::check_variables(report, &inherited));
        if let Some(fence) = &mut job.fence {
            fit_fence(fence, shared, root);
            self.commands
                .own_folders(shared)
                .avoid_patched_caches(fence);
            if self.order.trial == Trial::Setup && fence.network {
                show_registry_settings(fence, shared);
            }
        }
        job
    }
}

/// Adapts the fence of the model's commands to a check that runs at `root`.
fn fit_fence(fence: &mut Fence, shared: &SharedContext, root: &Path) {
    let workdir = &shared.run.place.workdir;
    let is_os = shared.run.settings.sandbox.kind == SandboxKind::Os;
    let mut more = Vec::new();
    if is_os {
        more.push((shared.proving_ground(), FenceAccess::Write));
    }
    for (path, access) in &mut fence.paths {
        let Ok(inner) = path.strip_prefix(workdir) else {
            continue;
        };
        match access {
            // What is hidden in the workspace is hidden in its copy.
            FenceAccess::Hide | FenceAccess::Substitute(_) => {
                more.push((CheckCopy::root(shared).join(inner), access.clone()));
            }
            // A check in the copy must not change the run's files, which no one is watching.
            FenceAccess::Write if is_os && root != workdir => *access = FenceAccess::Read,
            _ => {}
        }
    }
    fence.paths.extend(more);
}

/// The user's own set-up command has the whole network and so no proxy to add their passwords. It
/// gets their settings as they are, apart from the files that hold only credentials.
fn show_registry_settings(fence: &mut Fence, shared: &SharedContext) {
    let home = &shared.agent.dirs.home;
    for (path, access) in &mut fence.paths {
        let holds_credentials = CREDENTIAL_PATHS
            .iter()
            .any(|secret| path.starts_with(home.join(secret)));
        let is_gits = ["config", ".gitconfig", "gitconfig", "config.worktree"]
            .iter()
            .any(|name| path.ends_with(name));
        if matches!(access, FenceAccess::Substitute(_)) && !holds_credentials && !is_gits {
            *access = FenceAccess::HostRead;
        }
    }
}
