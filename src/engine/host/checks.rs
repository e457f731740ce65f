//! Runs checks for the gate: judged, recorded, sandboxed, and never twice for one tree.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::{Host, own_base};
use crate::context::describe_checks;
use crate::domain::*;
use crate::engine::Live;
use crate::engine::driver::Pause;
use crate::engine::journal::Journal;
use crate::exec::{Exit, Job};
use crate::policy::Request;
use crate::store::Topic;
use crate::tools::clean_output;
use crate::verify::{self, Bench, CheckRun, Gate, JUNIT_FOLDERS};
use crate::workspace::{Objects, relocate};

/// Of each end of a check's output.
const OUTPUT_BYTES_MAX: usize = 8 << 20;
/// Dependencies outside the tree change too, so an old result is not trusted for long.
const RECALL_MS: Millis = 6 * 3_600_000;
/// In a conversation, a check that took longer than this waits for `/verify`.
const SLOW_MS: i64 = 30_000;
const REPORTS_DEPTH_MAX: usize = 3;
const PIPEFAIL: &str = "(set -o pipefail) 2>/dev/null && set -o pipefail";

struct Workbench<'a, 'j> {
    host: &'a mut Host,
    journal: &'a mut Journal<'j>,
    /// Passes on the current tree, to be remembered if it stays as it is.
    passes: Vec<(String, CheckRun)>,
}

impl Bench for Workbench<'_, '_> {
    fn run(&mut self, check: &Check, trial: Trial, tree: &TreeId) -> Result<CheckRun> {
        let run = &self.host.run;
        // Only the starting tree is the same for other runs, whose ignored files may differ.
        let owner = if trial == Trial::Baseline {
            run.place.origin.display().to_string()
        } else {
            run.id.to_string()
        };
        let name = Digest::of(format!(
            "{owner} {tree} {trial:?} {:?} {} {}",
            run.settings.sandbox.kind,
            check.dir.display(),
            check.command
        ))
        .to_string();
        let now = self.host.agent.now();
        let recalled = self
            .host
            .store()?
            .fact::<(Millis, CheckRun)>(Topic::CheckRun, &name)?
            .filter(|(at, _)| now - at < RECALL_MS);
        let afresh = trial == Trial::Current && self.journal.state().timeline.verify_requested;
        if let Some((_, run)) = recalled.filter(|_| !afresh) {
            return Ok(run);
        }
        let run = self.host.run_check(self.journal, check, trial, tree)?;
        match (trial, run.status) {
            (Trial::Current, CheckStatus::Pass) => self.passes.push((name, run.clone())),
            (Trial::Baseline, CheckStatus::Pass | CheckStatus::Fail) if !run.timed_out => self
                .host
                .store()?
                .set_fact(Topic::CheckRun, &name, (now, run.clone()))?,
            _ => {}
        }
        Ok(run)
    }

    fn objects(&self) -> &Objects {
        &self
            .host
            .open_workspace()
            .expect("the gate opens the workspace first")
            .objects
    }

    fn strays(&self) -> Vec<PathBuf> {
        let strays = self
            .host
            .open_workspace()
            .map(|workspace| workspace.strays())
            .unwrap_or_default();
        // In place, they may just as well be the user's.
        strays
            .into_iter()
            .filter(|path| {
                !self.journal.state().byproducts.contains(path)
                    && !self.journal.state().is_conversation()
            })
            .collect()
    }

    fn defers(&self, check: &Check) -> bool {
        let state = self.journal.state();
        let took = || {
            self.host
                .store
                .as_ref()?
                .fact::<i64>(Topic::CheckDuration, &self.host.duration_name(check))
                .ok()?
        };
        state.is_conversation()
            && state.phase == Phase::Verifying
            && !state.timeline.verify_requested
            && took().is_some_and(|ms| ms > SLOW_MS)
    }
}

impl Host {
    fn duration_name(&self, check: &Check) -> String {
        format!(
            "{} {}",
            self.run.place.origin.join(&check.dir).display(),
            check.command
        )
    }

    #[expect(clippy::disallowed_methods)]
    pub(super) fn run_gate(&mut self, journal: &mut Journal, thorough: bool) -> Result<Report> {
        let given = verify::given(&journal.state().run.settings.verify.checks);
        let checks = if given.is_empty() {
            journal.state().checks.clone()
        } else {
            given
        };
        self.store()?;
        let mut tree = self.look(journal)?;
        for attempt in 1.. {
            let workspace = self.workspace()?;
            let (state, objects) = (journal.state(), &workspace.objects);
            let base = own_base(objects, state)?;
            let touched: Result<Vec<_>> = state
                .timeline
                .checkpoints
                .windows(2)
                .map(|pair| objects.changes(&pair[0].tree, &pair[1].tree))
                .collect();
            workspace.defeat_stale_caches(
                touched?
                    .into_iter()
                    .flatten()
                    .map(|change| change.path)
                    .collect::<std::collections::BTreeSet<_>>(),
            );
            let mut bench = Workbench {
                host: self,
                journal,
                passes: Vec::new(),
            };
            let mut report = Gate {
                checks: &checks,
                base: &base,
                tree: &tree,
                thorough,
            }
            .run(&mut bench)?;
            let passes = bench.passes;
            let after = self.look_past_byproducts(journal, &tree)?;
            if after == tree {
                let now = self.agent.now();
                passes.into_iter().try_for_each(|(name, run)| {
                    self.store()?.set_fact(Topic::CheckRun, &name, (now, run))
                })?;
                return Ok(report);
            }
            // A result is about the tree that it ran on, and that tree is gone.
            if attempt == 2 {
                let changed: Vec<_> = self
                    .workspace()?
                    .objects
                    .changes(&tree, &after)?
                    .iter()
                    .map(|change| change.path.display().to_string())
                    .collect();
                let evidence = format!(
                    "these files changed each time that the checks ran, so no result holds for them: {}",
                    first_few(&changed, 8)
                );
                report.checks.push(CheckResult {
                    name: "stable".into(),
                    command: "files stay as they were checked".into(),
                    status: CheckStatus::Fail,
                    evidence,
                    ..CheckResult::default()
                });
                return Ok(Report {
                    changed: after != base,
                    tree: after,
                    ..report
                });
            }
            tree = after;
        }
        unreachable!("the second attempt returns")
    }

    /// The tree as it is now, recorded.
    fn look(&mut self, journal: &mut Journal) -> Result<TreeId> {
        self.join_checkpoint();
        let tree = self.collect_checkpoint(journal, &Scope::Everything)?;
        if journal.state().timeline.tree() != Some(&tree) {
            journal.record(Event::Checkpointed { tree: tree.clone() })?;
        }
        Ok(tree)
    }

    /// The tree as it is now, less the files that have appeared since `before`.
    fn look_past_byproducts(&mut self, journal: &mut Journal, before: &TreeId) -> Result<TreeId> {
        let now = self.collect_checkpoint(journal, &Scope::Everything)?;
        if now == *before {
            return Ok(now);
        }
        let paths: Vec<_> = self
            .workspace()?
            .objects
            .changes(before, &now)?
            .into_iter()
            .filter(|change| change.old.is_none())
            .map(|change| change.path)
            .collect();
        if !paths.is_empty() {
            journal.record(Event::ByproductsFound { paths })?;
        }
        self.look(journal)
    }

    /// What a check had written when it was cut short is not the run's change either.
    pub(super) fn leave_out_leftovers(&mut self, journal: &mut Journal) -> Result<()> {
        let state = journal.state();
        let Some(before) = state.timeline.tree().filter(|_| state.checking).cloned() else {
            return Ok(());
        };
        let known = state.byproducts.len();
        self.look_past_byproducts(journal, &before)?;
        let new: Vec<_> = journal.state().byproducts[known..]
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        let text = format!(
            "These appeared after a check that was cut short, and are left out as its output: {}.",
            first_few(&new, 8)
        );
        journal.record(Event::Noted { text })
    }

    pub(super) fn run_checks_early(&mut self, journal: &mut Journal) -> Result<ToolResult> {
        self.leave_out_leftovers(journal)?;
        let report = self.run_gate(journal, false)?;
        let text = if report.checks.is_empty() {
            "This project has no checks that we know of.".into()
        } else {
            describe_checks(&report.checks)
        };
        Ok(ToolResult {
            failed: report.checks.iter().any(CheckResult::blocks),
            ..ToolResult::ok(text.trim_end())
        })
    }

    pub(super) fn run_setup(&mut self, journal: &mut Journal) -> Result<()> {
        let setup = journal
            .state()
            .run
            .settings
            .verify
            .setup
            .clone()
            .context("there is no set-up command")?;
        let check = Check {
            name: "setup".into(),
            kind: CheckKind::Build,
            command: setup.command,
            fallback: None,
            dir: setup.dir,
            detected: false,
            trusted: setup.trusted,
        };
        let tree = self.look(journal)?;
        let run = self.run_check(journal, &check, Trial::Setup, &tree)?;
        self.look_past_byproducts(journal, &tree)?;
        self.workspace()?.adopt_ignored()?;
        self.variables = None;
        if run.status == CheckStatus::Pass {
            return Ok(());
        }
        Err(Pause(Ending::Failed {
            reason: "setup".into(),
            message: format!(
                "the set-up command `{}` failed: {}",
                check.command, run.evidence
            ),
        })
        .into())
    }

    #[expect(clippy::too_many_lines)]
    fn run_check(
        &mut self,
        journal: &mut Journal,
        check: &Check,
        trial: Trial,
        tree: &TreeId,
    ) -> Result<CheckRun> {
        let place = self.run.place.clone();
        let in_workspace = |root: &Path| {
            relocate(&check.command, &place.origin, root).unwrap_or(check.command.clone())
        };
        let decision = self.judge_check(journal, &in_workspace(&place.workdir), check, trial)?;
        if decision.decision != Verdict::Allow {
            let remedy = if decision.decision == Verdict::Ask {
                "; `codeagent trust` allows this repository's own commands"
            } else {
                ""
            };
            return Ok(CheckRun::unavailable(format!(
                "not run ({}: {}){remedy}",
                decision.rule, decision.reason
            )));
        }
        let grants = decision.grants.clone();
        journal.commit_one(Event::CheckStarted {
            name: check.name.clone(),
            command: check.command.clone(),
            trial,
            tree: tree.clone(),
            decision,
        })?;
        let ground = self.proving_ground();
        let root = match trial {
            Trial::Setup | Trial::Current | Trial::Retry => place.workdir.clone(),
            _ => {
                journal.frontend.live(Live::Busy("laying out a copy"));
                let root = ground.join(place.origin.file_name().unwrap_or("copy".as_ref()));
                self.workspace()?.lay_out(tree, &root)?;
                root
            }
        };
        std::fs::create_dir_all(&ground)?;
        let (report, started) = (
            ground.join("pytest-report.xml"),
            SystemTime::now() - Duration::from_millis(20),
        );
        _ = std::fs::remove_file(&report);
        let mut job = self.job(
            journal.state(),
            &format!("{PIPEFAIL}\n{}", in_workspace(&root)),
            &root,
            &grants,
        );
        let options = format!(
            "--tb=short {} --junitxml={}",
            self.agent
                .variables
                .get("PYTEST_ADDOPTS")
                .unwrap_or_default(),
            shlex::try_quote(&report.to_string_lossy())?
        );
        // `CI` keeps runners out of watch mode, and from rewriting snapshots.
        job.env.extend(
            [
                ("CI", "true"),
                ("PYTHONDONTWRITEBYTECODE", "1"),
                ("PYTEST_ADDOPTS", options.trim()),
            ]
            .map(|(name, value)| (name.into(), value.into())),
        );
        let timeout_ms = journal
            .state()
            .run
            .settings
            .limits
            .check_timeout
            .as_millis() as u64;
        let job = Job {
            cwd: root.join(&check.dir),
            timeout_ms,
            output_bytes: OUTPUT_BYTES_MAX,
            ..job
        };
        let (run, duration_ms) = if job.cwd.is_dir() {
            let outcome = self.run_job(journal, job)?;
            if outcome.exit == Exit::Stopped {
                return Err(self
                    .interrupt
                    .check()
                    .err()
                    .unwrap_or(Halt::Interrupt)
                    .into());
            }
            let output = clean_output(&format!("{}\n{}", outcome.head, outcome.tail))
                .replace(&format!("{}/", root.display()), "");
            let reports = junit_reports(&root.join(&check.dir), report, started, check);
            (
                CheckRun::of(
                    check,
                    &outcome.exit,
                    &self.secrets.redactor.redact(&output),
                    &reports,
                ),
                outcome.duration_ms as i64,
            )
        } else {
            (
                CheckRun::unavailable(format!("{} does not exist", check.dir.display())),
                0,
            )
        };
        if trial == Trial::Current && journal.state().is_conversation() {
            let name = self.duration_name(check);
            self.store()?
                .set_fact(Topic::CheckDuration, &name, duration_ms)?;
        }
        journal.commit_one(Event::CheckFinished {
            name: check.name.clone(),
            trial,
            status: run.status,
            counts: run.results.counts,
            duration_ms,
        })?;
        Ok(run)
    }

    fn judge_check(
        &mut self,
        journal: &mut Journal,
        command: &str,
        check: &Check,
        trial: Trial,
    ) -> Result<Decision> {
        // The mode limits the model. The checks are ours to run.
        let permissions = Permissions {
            mode: Mode::WorkspaceWrite,
            on_ask: OnAsk::Park,
            ..journal.state().run.settings.permissions.clone()
        };
        let place = Place {
            subdir: check.dir.clone(),
            ..self.run.place.clone()
        };
        // A set-up command is there to install things.
        let request = Request::Shell {
            command: command.to_owned(),
            network: trial == Trial::Setup && check.trusted,
        };
        let decision = self.consult_table(journal, (&permissions, &place), "shell", &request)?;
        Ok(match decision.decision {
            Verdict::Ask if check.trusted => Decision {
                decision: Verdict::Allow,
                reason: "it is one of the run's checks".into(),
                narrow_rules: Vec::new(),
                ..decision
            },
            _ => decision,
        })
    }
}

/// The JUnit reports that this run of a check wrote.
fn junit_reports(
    folder: &Path,
    pytest_report: PathBuf,
    since: SystemTime,
    check: &Check,
) -> Vec<String> {
    let depth = if check.command.contains("mvn") || check.command.contains("gradle") {
        REPORTS_DEPTH_MAX
    } else {
        0
    };
    let is_module = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir()
            && (entry.depth() == 0
                || !["src", "target", "build", "node_modules", ".git"]
                    .iter()
                    .any(|name| entry.file_name() == *name))
    };
    let modules = walkdir::WalkDir::new(folder)
        .max_depth(depth)
        .into_iter()
        .filter_entry(is_module)
        .flatten();
    let listed = modules
        .flat_map(|module| {
            JUNIT_FOLDERS
                .iter()
                .flat_map(move |name| module.path().join(name).read_dir())
        })
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let fresh = |path: &PathBuf| {
        let written = path
            .symlink_metadata()
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() < 64 << 20)
            .and_then(|metadata| metadata.modified().ok());
        path.extension().is_some_and(|extension| extension == "xml")
            && written.is_some_and(|at| at >= since)
    };
    let own: Vec<_> = [pytest_report].into_iter().filter(fresh).collect();
    let reports = if own.is_empty() {
        listed.filter(fresh).collect()
    } else {
        own
    };
    reports.iter().flat_map(std::fs::read_to_string).collect()
}
