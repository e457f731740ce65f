//! Runs an evaluation. A live one is stored after each task, and so can wait out a quota.

use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};

use super::grading::Grader;
use super::progress::{EvalPlan, EvalProgress, TaskAttempt};
use super::report::EvalReport;
use super::score::Score;
use super::suite::{self, EvalTask, FileSet, TaskMode};
use crate::domain::*;
use crate::engine::{Agent, EvalConditions, Options, Run, RunPool, Silent, Task};
use crate::store::Claim;
use crate::workspace::{remove_tree, unpack_repository};

/// The window in the `context` slice, so that a task of ordinary size has to be compacted.
const SMALL_WINDOW: u64 = 6000;

/// An evaluation that is ready to run.
pub struct Evaluation {
    agent: Agent,
    tasks: Vec<EvalTask>,
    progress: Mutex<EvalProgress>,
    /// Last, so that the agent is dropped before its state folder goes.
    kind: EvalKind,
}

/// Where the model's turns come from, with what has to be held until the evaluation ends.
enum EvalKind {
    /// From each task's transcript. The runs are stored in a state folder of their own.
    Replay { _state_folder: tempfile::TempDir },
    /// From a real model. The lock keeps a second live evaluation out.
    Live { _lock: Claim },
}

/// How far one attempt got.
enum AttemptEnd {
    Scored(Box<Score>),
    /// The run has to wait, for a reason that says nothing about the model.
    Parked(Box<Summary>),
}

impl Evaluation {
    /// Plays each task's transcript. It leaves nothing behind.
    pub fn replay(agent: &Agent, plan: EvalPlan) -> Result<Self> {
        let tasks = plan.select_tasks()?;
        let scratch = tempfile::tempdir()?;
        let mut agent = agent.clone();
        agent.dirs.state = scratch.path().canonicalize()?;
        let progress = EvalProgress::new(plan, agent.dirs.state.join("evals"), &tasks);
        Ok(Self {
            agent: agent.isolated(),
            kind: EvalKind::Replay {
                _state_folder: scratch,
            },
            tasks,
            progress: Mutex::new(progress),
        })
    }

    /// Runs the tasks on a real model. `confirm` is told the most that this can cost.
    pub fn live(
        agent: &Agent,
        mut plan: EvalPlan,
        confirm: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Self> {
        let tasks = plan.select_tasks()?;
        let claim = claim_live_evaluation(agent)?;
        let model = agent.model_for(&Task {
            options: plan.options.clone(),
            ..Task::new("", &agent.dirs.state)
        })?;
        plan.options.model = Some(model.id());
        let runs = tasks.len() * usize::from(plan.repeat);
        let mut warning = cost_warning(&model, runs, plan.options.max_tokens.unwrap_or(u64::MAX));
        if EvalProgress::load(agent)?.is_some_and(|earlier| earlier.is_unfinished()) {
            warning.push_str(
                "\nThis replaces an unfinished evaluation, which --resume would carry on.",
            );
        }
        confirm(&warning)?;
        let name = format!("{:08x}", fastrand::u32(..));
        let folder = agent.dirs.state.join("evals").join(name);
        let progress = EvalProgress::new(plan, folder, &tasks);
        progress.save(agent)?;
        Ok(Self::on_a_model(agent, tasks, progress, claim))
    }

    /// Carries on with the latest live evaluation.
    pub fn resume(agent: &Agent) -> Result<Self> {
        let claim = claim_live_evaluation(agent)?;
        let Some(progress) = EvalProgress::load(agent)? else {
            return Err(Problem::usage(
                "there is no live evaluation to resume",
                "start one with `codeagent eval --live --slice core12`",
            ));
        };
        let tasks = progress.plan.select_tasks()?;
        Ok(Self::on_a_model(agent, tasks, progress, claim))
    }

    fn on_a_model(
        agent: &Agent,
        tasks: Vec<EvalTask>,
        progress: EvalProgress,
        claim: Claim,
    ) -> Self {
        let mut agent = agent.clone();
        // The user's own instructions and skills would make results differ between machines.
        agent.dirs.documents = None;
        Self {
            agent,
            kind: EvalKind::Live { _lock: claim },
            tasks,
            progress: Mutex::new(progress),
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.kind, EvalKind::Live { .. })
    }

    fn snapshot(&self) -> EvalProgress {
        lock(&self.progress).clone()
    }

    fn update(&self, index: usize, change: impl FnOnce(&mut TaskAttempt)) -> Result<()> {
        let mut progress = lock(&self.progress);
        change(&mut progress.attempts[index]);
        if self.is_live() {
            progress.save(&self.agent)?;
        }
        Ok(())
    }

    /// How many runs the whole evaluation has.
    pub fn runs(&self) -> usize {
        lock(&self.progress).attempts.len()
    }

    /// Works through the attempts, `jobs` at a time, and passes each score to `scored`. Once a run
    /// has to wait, no other starts.
    pub fn run(&self, jobs: Option<usize>, scored: &(dyn Fn(&Score) + Sync)) -> Result<EvalReport> {
        let start = self.snapshot();
        let pool = RunPool::new()?;
        let jobs = jobs.unwrap_or_else(|| self.default_jobs());
        let parked: Mutex<Option<Summary>> = Mutex::new(None);
        let indices: Vec<usize> = (0..start.attempts.len()).collect();
        let results = pool.each(&indices, jobs, |&index| {
            if let Some(score) = &start.attempts[index].score {
                scored(score);
                return Ok(());
            }
            if lock(&parked).is_some() {
                return Ok(());
            }
            match self.attempt(&pool, &start, index)? {
                AttemptEnd::Scored(score) => {
                    let score = *score;
                    self.update(index, |attempt| attempt.score = Some(score.clone()))?;
                    scored(&score);
                }
                AttemptEnd::Parked(summary) => *lock(&parked) = Some(*summary),
            }
            anyhow::Ok(())
        });
        for result in results.into_iter().flatten() {
            result?;
        }
        let EvalProgress { plan, attempts, .. } = self.snapshot();
        let total = attempts.len();
        let scores = attempts
            .into_iter()
            .filter_map(|attempt| attempt.score)
            .collect();
        let parked_run = lock(&parked).take();
        Ok(EvalReport::new(
            plan.options.model,
            plan.slice,
            total,
            scores,
            parked_run,
        ))
    }

    fn default_jobs(&self) -> usize {
        if self.is_live() {
            return 1;
        }
        let cores = match std::thread::available_parallelism() {
            Ok(cores) => cores.get(),
            Err(_) => 2,
        };
        cores + 1
    }

    /// Starts or resumes the attempt's run, drives it, and grades it.
    fn attempt(&self, pool: &RunPool, progress: &EvalProgress, index: usize) -> Result<AttemptEnd> {
        let attempt = &progress.attempts[index];
        let task = self
            .tasks
            .iter()
            .find(|task| task.name == attempt.task)
            .with_context(|| format!("the task {} is gone", attempt.task))?;
        let folder = progress.folder.join(index.to_string());
        let mut run = match &attempt.run {
            Some(id) => {
                let mut run = self.agent.open(id.as_str())?;
                run.adjust(&Options::default(), &folder)?;
                run
            }
            None => {
                let mut run = self.start(task, &progress.plan, &folder)?;
                let id = run.save()?.run_id;
                self.update(index, |attempt| attempt.run = Some(id))?;
                run
            }
        };
        let has_ended = matches!(
            run.state().phase,
            Phase::Unverified | Phase::Stopped | Phase::Cancelled
        );
        let summary = if has_ended {
            run.save()?
        } else {
            pool.drive(&mut run, &mut Silent, Duration::ZERO)?
        };
        drop(run);
        let is_paused = matches!(summary.status, Phase::WaitingQuota | Phase::Interrupted);
        if is_paused || (self.is_live() && failed_for_outside_cause(&summary)) {
            return Ok(AttemptEnd::Parked(Box::new(summary)));
        }
        let grader = Grader {
            agent: &self.agent,
            task,
            plan: &progress.plan,
            folder: &folder,
        };
        Ok(AttemptEnd::Scored(Box::new(self.score(&grader, &summary)?)))
    }

    fn score(&self, grader: &Grader, summary: &Summary) -> Result<Score> {
        let entries = self.agent.store()?.entries(&summary.run_id, 0)?;
        let mut score = Score::of(grader.task, summary, &entries);
        let files = suite::read_folder(&summary.workdir)?;
        let answer = summary.answer.as_deref().unwrap_or_default();
        let failure = grader.hidden_check_failure(files, answer)?;
        score.false_finish = summary.status == Phase::Finished && failure.is_some();
        score.problem = if self.is_live() {
            failure
        } else {
            grader.replay_problem(summary)?.or(failure)
        };
        score.pass = score.problem.is_none();
        Ok(score)
    }

    /// Unpacks the task's project into `folder`, and creates a run in it.
    fn start(&self, task: &EvalTask, plan: &EvalPlan, folder: &Path) -> Result<Run> {
        let root = folder.join(&task.name);
        remove_tree(folder)?;
        unpack_repository(&root, task.repo.clone())?;
        let mut options = Options {
            on_ask: Some(OnAsk::Deny),
            allow_test_changes: task.manifest.allow_test_changes,
            permission_mode: task.manifest.mode.map(|TaskMode::Ask| Mode::ReadOnly),
            ..plan.options.clone()
        };
        if !self.is_live() {
            options.model = Some(replay_model(task, folder)?);
        }
        let mut conditions = EvalConditions::default();
        if let Some(tasks_folder) = &plan.tasks {
            conditions
                .hidden
                .push(crate::workspace::resolve(tasks_folder));
        }
        if plan.slice.as_deref() == Some("context") {
            conditions.window = Some(SMALL_WINDOW);
        }
        Ok(self.agent.create(Task {
            in_place: true,
            evaluation: Some(conditions),
            options,
            ..Task::new(&task.manifest.goal, root)
        })?)
    }

    /// Replays the task's transcript, and returns the files that it changed and the run's summary.
    pub(super) fn solve(agent: &Agent, task: &EvalTask) -> Result<(FileSet, Summary)> {
        let plan = EvalPlan {
            slice: None,
            tasks: None,
            repeat: 1,
            options: Options::default(),
        };
        let evaluation = Self::replay(agent, plan.clone())?;
        let folder = evaluation.snapshot().folder;
        let summary = evaluation.start(task, &plan, &folder)?.drive(&mut Silent)?;
        let mut files = suite::read_folder(&summary.workdir)?;
        let changed = &summary.files_changed;
        files.retain(|(path, _)| changed.iter().any(|name| Path::new(name) == path));
        Ok((files, summary))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn claim_live_evaluation(agent: &Agent) -> Result<Claim> {
    agent.dirs.create_state()?;
    Claim::take(&agent.dirs.state.join("evals"))?.ok_or_else(|| {
        Problem::failure(
            "a live evaluation is running already",
            "wait for it, or give this one its own CODEAGENT_HOME",
        )
    })
}

/// The most that `runs` runs can spend, if each has a budget of `cap` tokens.
fn cost_warning(model: &Model, runs: usize, cap: u64) -> String {
    // The cap is checked between requests, so the last one may go past it.
    let most_per_run = cap.saturating_add(cap.min(model.window()));
    let cost = match model.price {
        Some(price) => {
            let all_output = Usage {
                output: most_per_run,
                ..Usage::default()
            };
            let cost = price.of(all_output) * runs as f64;
            format!("that is ${cost:.2} if all of them were output, the dearest kind")
        }
        None => "its price is unknown".to_owned(),
    };
    format!(
        "{} on {}, each capped at {cap} tokens: at most {} tokens; {cost}.",
        count(runs, "run"),
        model.id(),
        most_per_run.saturating_mul(runs as u64)
    )
}

/// Writes the task's transcript into `folder`, and returns the id of the model that plays it.
fn replay_model(task: &EvalTask, folder: &Path) -> Result<String> {
    let Some(transcript) = &task.transcript else {
        return Err(Problem::usage(
            format!("{} has no transcript.json", task.name),
            "run it with --live; `codeagent trace ID --format transcript` then writes one",
        ));
    };
    let path = folder.join("transcript.json");
    std::fs::write(&path, transcript)?;
    Ok(format!("replay/{}", path.display()))
}

/// Whether the run failed through the account, the network or this machine, and not the model.
fn failed_for_outside_cause(summary: &Summary) -> bool {
    use ErrorClass::{Auth, Network, NoCredit, Overloaded};

    let Some(Reason::Failure(class)) = summary.reason else {
        return false;
    };
    matches!(
        class,
        FailureClass::Sandbox
            | FailureClass::Settings
            | FailureClass::Provider(NoCredit | Auth | Network | Overloaded)
    )
}
