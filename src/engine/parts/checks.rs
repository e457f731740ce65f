//! The effects of the gate: a survey of the change, and one check on one tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::{Commands, Files, Judge, Shared};
use crate::domain::*;
use crate::engine::{Frontend, Live};
use crate::exec::{Exit, Job};
use crate::machine::{self, State, TrialOrder};
use crate::policy::Request;
use crate::store::Topic;
use crate::tools::clean_output;
use crate::verify::{self, JUNIT_FOLDERS};
use crate::workspace::{Workspace, relocate};

/// Of each end of a check's output.
const OUTPUT_BYTES_MAX: usize = 8 << 20;
const REPORTS_DEPTH_MAX: usize = 3;
const PIPEFAIL: &str = "(set -o pipefail) 2>/dev/null && set -o pipefail";

pub fn survey(
    shared: &Shared,
    files: &mut Files,
    state: &State,
    checked: Option<&TreeId>,
) -> Result<Survey> {
    let workspace = files.workspace(shared, state)?;
    let trees = &workspace.objects;
    let own = state
        .own_changes(trees)?
        .context("the run has no checkpoint")?;
    let base = state.base_to_judge(trees, &own)?;
    let mut survey = machine::survey(trees, &base, &own.tree, checked)?;
    let mut touched = BTreeSet::new();
    for pair in state.timeline.checkpoints.windows(2) {
        let changes = trees.changes(&pair[0].tree, &pair[1].tree)?;
        touched.extend(changes.into_iter().map(|change| change.path));
    }
    for path in touched {
        workspace.defeat_stale_caches(&path);
    }
    if !state.is_conversation() {
        survey.strays = workspace.strays(&state.ledger);
        return Ok(survey);
    }
    for check in state.gate_checks() {
        if let Some(took) = shared
            .store()?
            .fact(Topic::CheckDuration, &duration_name(shared, &check))?
        {
            survey.durations_ms.insert(check.name, took);
        }
    }
    Ok(survey)
}

fn duration_name(shared: &Shared, check: &Check) -> String {
    format!(
        "{} {}",
        shared.run.place.origin.join(&check.dir).display(),
        check.command
    )
}

/// The name under which runs in one checkout share a result.
fn shared_name(shared: &Shared, order: &TrialOrder) -> String {
    let TrialOrder { check, trial, tree } = order;
    let origin = shared.run.place.origin.display();
    let sandbox = shared.run.settings.sandbox.kind;
    Digest::of(format!(
        "{origin} {tree} {trial:?} {sandbox:?} {} {}",
        check.dir.display(),
        check.command
    ))
    .to_string()
}

/// The check's command, for the copy of the project at `root`.
fn command_in(shared: &Shared, check: &Check, root: &Path) -> String {
    let command = shared.secrets.restore(&check.command, "");
    relocate(&command, &shared.run.place.origin, root).unwrap_or(command)
}

pub fn plan_trial(judge: &mut Judge, order: &TrialOrder) -> Result<Event> {
    let shared = judge.shared;
    if order.is_shared()
        && let Some((at, run)) = shared
            .store()?
            .fact(Topic::CheckRun, &shared_name(shared, order))?
        && let Some(event) = order.recalled(run, at, shared.agent.now())
    {
        return Ok(event);
    }
    // The mode limits the model. The checks are ours to run.
    let permissions = Permissions {
        mode: Mode::WorkspaceWrite,
        on_ask: OnAsk::Park,
        ..shared.run.settings.permissions.clone()
    };
    let place = Place {
        subdir: order.check.dir.clone(),
        ..shared.run.place.clone()
    };
    let request = Request::Shell {
        command: command_in(shared, &order.check, &place.workdir),
        // A set-up command is there to install things.
        network: order.trial == Trial::Setup && order.check.trusted,
    };
    Ok(order.decided(judge.decide(&permissions, &place, "shell", &request)?))
}

pub fn run_trial(
    shared: &Shared,
    commands: &mut Commands,
    workspace: &mut Workspace,
    order: &TrialOrder,
    decision: &Decision,
    progress: &mut dyn Frontend,
) -> Result<Event> {
    let place = &shared.run.place;
    let root = match order.trial {
        Trial::Setup | Trial::Current | Trial::Retry => place.workdir.clone(),
        Trial::Baseline | Trial::OldTestsOnNewCode | Trial::NewTestsOnOldCode | Trial::Clean => {
            progress.live(Live::Busy("laying out a copy"));
            let root = shared
                .proving_ground()
                .join(place.origin.file_name().unwrap_or("copy".as_ref()));
            if order.trial == Trial::Clean {
                workspace.clear_other_builds(&order.tree)?;
            }
            workspace.lay_out(&order.tree, &root)?;
            root
        }
    };
    let check = &order.check;
    if !root.join(&check.dir).is_dir() {
        return Ok(order.finished(
            CheckRun::unavailable(format!("{} does not exist", check.dir.display())),
            0,
        ));
    }
    let (run, duration_ms) = run_check(shared, commands, check, &root, decision, progress)?;
    if order.trial == Trial::Current && shared.run.kind == RunKind::Conversation {
        shared.store()?.set_fact(
            Topic::CheckDuration,
            &duration_name(shared, check),
            duration_ms,
        )?;
    }
    if order.is_worth_sharing(&run) {
        let dated = (shared.agent.now(), run.clone());
        shared
            .store()?
            .set_fact(Topic::CheckRun, &shared_name(shared, order), dated)?;
    }
    Ok(order.finished(run, duration_ms))
}

fn run_check(
    shared: &Shared,
    commands: &mut Commands,
    check: &Check,
    root: &Path,
    decision: &Decision,
    progress: &mut dyn Frontend,
) -> Result<(CheckRun, i64)> {
    std::fs::create_dir_all(shared.proving_ground())?;
    let report = shared.proving_ground().join("pytest-report.xml");
    _ = std::fs::remove_file(&report);
    let started = SystemTime::now() - Duration::from_millis(20);
    let script = format!("{PIPEFAIL}\n{}", command_in(shared, check, root));
    let mut job = Job {
        cwd: root.join(&check.dir),
        timeout_ms: shared.run.settings.limits.check_timeout.as_millis() as u64,
        output_bytes: OUTPUT_BYTES_MAX,
        ..commands.job(shared, &script, root, &decision.grants)
    };
    let options = format!(
        "--tb=short {} --junitxml={}",
        shared
            .agent
            .variables
            .get("PYTEST_ADDOPTS")
            .unwrap_or_default(),
        shlex::try_quote(&report.to_string_lossy())?
    );
    // `CI` keeps runners out of watch mode, and from rewriting snapshots.
    for (name, value) in [
        ("CI", "true"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("PYTEST_ADDOPTS", options.trim()),
    ] {
        job.env.push((name.into(), value.into()));
    }
    let outcome = commands.run(shared, job, progress)?;
    if outcome.exit == Exit::Stopped {
        return Err(shared.halt().into());
    }
    let output = clean_output(&format!("{}\n{}", outcome.head, outcome.tail));
    let output = output.replace(&format!("{}/", root.display()), "");
    let mut reports = junit_reports(&root.join(&check.dir), report, started, check);
    for report in &mut reports {
        *report = shared.secrets.redactor.redact(report).to_string();
    }
    let run = verify::read_run(
        check,
        &outcome.exit,
        &shared.secrets.redactor.redact(&output),
        &reports,
    );
    Ok((run, outcome.duration_ms as i64))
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
