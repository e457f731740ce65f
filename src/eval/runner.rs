//! Runs an evaluation. A live one is stored after each task, and so can wait out a quota.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::report::Report;
use super::score::Score;
use super::suite::{self, Files, TaskMode};
use crate::domain::*;
use crate::engine::{Agent, Crew, Exam, Options, Run, Silent, Task};
use crate::exec::Exit;
use crate::store::{Claim, Topic};
use crate::workspace::{remove_tree, unpack_repository};

/// The name under which the latest live evaluation is stored.
const LATEST: &str = "latest";
/// In the `context` slice, so that a task of ordinary size has to be compacted.
const SMALL_WINDOW: u64 = 6000;
const ANSWER: &str = ".answer";

#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub slice: Option<String>,
    pub tasks: Option<PathBuf>,
    pub repeat: u16,
    pub options: Options,
}

#[derive(Clone, Serialize, Deserialize)]
struct Progress {
    plan: Plan,
    folder: PathBuf,
    /// One for each task and repetition.
    attempts: Vec<Attempt>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Attempt {
    task: String,
    run: Option<RunId>,
    score: Option<Score>,
}

pub struct Evaluation {
    agent: Agent,
    live: bool,
    tasks: Vec<suite::Task>,
    progress: Mutex<Progress>,
    _scratch: Option<tempfile::TempDir>,
    _claim: Option<Claim>,
}

fn claim(agent: &Agent) -> Result<Option<Claim>> {
    agent.dirs.create_state()?;
    let claim = Claim::take(&agent.dirs.state.join("evals"))?;
    claim.map(Some).ok_or_else(|| {
        Problem::failure(
            "a live evaluation is running already",
            "wait for it, or give this one its own CODEAGENT_HOME",
        )
    })
}

fn without_documents(agent: &Agent) -> Agent {
    let mut agent = agent.clone();
    agent.dirs.documents = None;
    agent
}

impl Progress {
    fn new(plan: Plan, folder: PathBuf, tasks: &[suite::Task]) -> Self {
        let attempts = (0..plan.repeat).flat_map(|_| tasks).map(|task| Attempt {
            task: task.name.clone(),
            run: None,
            score: None,
        });
        Self {
            attempts: attempts.collect(),
            plan,
            folder,
        }
    }
}

impl Evaluation {
    /// It has a state folder of its own, which is gone afterwards.
    pub fn replay(agent: &Agent, plan: Plan) -> Result<Self> {
        let tasks = suite::select(plan.tasks.as_deref(), plan.slice.as_deref())?;
        let scratch = tempfile::tempdir()?;
        let mut agent = agent.clone();
        agent.dirs.state = scratch.path().canonicalize()?;
        let progress = Progress::new(plan, agent.dirs.state.join("evals"), &tasks).into();
        Ok(Self {
            agent: agent.isolated(),
            live: false,
            tasks,
            progress,
            _scratch: Some(scratch),
            _claim: None,
        })
    }

    /// `confirm` is told the most that it can cost.
    pub fn live(
        agent: &Agent,
        mut plan: Plan,
        confirm: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Self> {
        let tasks = suite::select(plan.tasks.as_deref(), plan.slice.as_deref())?;
        let claim = claim(agent)?;
        let model = agent.model_for(&Task {
            options: plan.options.clone(),
            ..Task::new("", &agent.dirs.state)
        })?;
        plan.options.model = Some(model.id());
        let runs = tasks.len() * usize::from(plan.repeat);
        let cap = plan.options.max_tokens.unwrap_or(u64::MAX);
        // The cap is checked between requests, so the last one may go past it.
        let most = cap.saturating_add(cap.min(model.window()));
        let price = model.price.map(|price| {
            price.of(Usage {
                output: most,
                ..Usage::default()
            }) * runs as f64
        });
        let cost = price.map_or("its price is unknown".into(), |cost| {
            format!("that is ${cost:.2} if all of them were output, the dearest kind")
        });
        let unfinished = agent
            .store()?
            .fact::<Progress>(Topic::Evaluation, LATEST)?
            .is_some_and(|old| old.attempts.iter().any(|attempt| attempt.score.is_none()));
        let replaces = if unfinished {
            "\nThis replaces an unfinished evaluation, which --resume would carry on."
        } else {
            ""
        };
        confirm(&format!(
            "{} on {}, each capped at {cap} tokens: at most {} tokens; {cost}.{replaces}",
            count(runs, "run"),
            model.id(),
            most.saturating_mul(runs as u64)
        ))?;
        let progress = Progress::new(
            plan,
            agent
                .dirs
                .state
                .join("evals")
                .join(format!("{:08x}", fastrand::u32(..))),
            &tasks,
        );
        agent
            .store()?
            .set_fact(Topic::Evaluation, LATEST, progress.clone())?;
        Ok(Self::on_a_model(agent, tasks, progress, claim))
    }

    fn on_a_model(
        agent: &Agent,
        tasks: Vec<suite::Task>,
        progress: Progress,
        claim: Option<Claim>,
    ) -> Self {
        Self {
            agent: without_documents(agent),
            live: true,
            tasks,
            progress: progress.into(),
            _scratch: None,
            _claim: claim,
        }
    }

    pub fn resume(agent: &Agent) -> Result<Self> {
        let claim = claim(agent)?;
        let progress = agent.store()?.fact::<Progress>(Topic::Evaluation, LATEST)?;
        let progress = progress.ok_or_else(|| {
            Problem::usage(
                "there is no live evaluation to resume",
                "start one with `codeagent eval --live --slice core12`",
            )
        })?;
        let tasks = suite::select(
            progress.plan.tasks.as_deref(),
            progress.plan.slice.as_deref(),
        )?;
        Ok(Self::on_a_model(agent, tasks, progress, claim))
    }

    fn snapshot(&self) -> Progress {
        self.progress
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .clone()
    }

    fn update(&self, index: usize, change: impl FnOnce(&mut Attempt)) -> Result<()> {
        let mut progress = self
            .progress
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        change(&mut progress.attempts[index]);
        if self.live {
            self.agent
                .store()?
                .set_fact(Topic::Evaluation, LATEST, progress.clone())
        } else {
            Ok(())
        }
    }

    pub fn runs(&self) -> usize {
        self.snapshot().attempts.len()
    }

    pub fn run(&self, jobs: Option<usize>, scored: &(dyn Fn(&Score) + Sync)) -> Result<Report> {
        let start = self.snapshot();
        let crew = Crew::new()?;
        let jobs = jobs.unwrap_or(if self.live {
            1
        } else {
            std::thread::available_parallelism().map_or(2, usize::from) + 1
        });
        let parked = AtomicBool::new(false);
        let reason = Mutex::new(None);
        let results = crew.each(
            &(0..start.attempts.len()).collect::<Vec<_>>(),
            jobs,
            |index| {
                let score = match &start.attempts[*index].score {
                    Some(score) => score.clone(),
                    None if parked.load(Ordering::Relaxed) => return Ok(()),
                    None => match self.attempt(&crew, &start, *index)? {
                        Ok(score) => self
                            .update(*index, |attempt| attempt.score = Some(score.clone()))
                            .map(|()| score)?,
                        Err(summary) => {
                            parked.store(true, Ordering::Relaxed);
                            if let Ok(mut reason) = reason.lock() {
                                *reason = Some((*summary).clone());
                            }
                            return Ok(());
                        }
                    },
                };
                scored(&score);
                anyhow::Ok(())
            },
        );
        results.into_iter().flatten().collect::<Result<()>>()?;
        let Progress { plan, attempts, .. } = self.snapshot();
        let total = attempts.len();
        let scores = attempts
            .into_iter()
            .filter_map(|attempt| attempt.score)
            .collect();
        Ok(Report::new(
            plan.options.model,
            plan.slice,
            total,
            scores,
            reason.into_inner().ok().flatten(),
        ))
    }

    /// The inner error is a run that has to wait, for a reason that says nothing about the model.
    fn attempt(
        &self,
        crew: &Crew,
        progress: &Progress,
        index: usize,
    ) -> Result<Result<Score, Box<Summary>>> {
        let attempt = &progress.attempts[index];
        let task = self
            .tasks
            .iter()
            .find(|task| task.name == attempt.task)
            .with_context(|| format!("the task {} is gone", attempt.task))?;
        let folder = progress.folder.join(index.to_string());
        let mut run = match &attempt.run {
            Some(id) => self
                .agent
                .open(id.as_str())
                .and_then(|mut run| run.adjust(&Options::default(), &folder).map(|()| run))?,
            None => self
                .start(task, &progress.plan, &folder)
                .and_then(|mut run| {
                    let id = run.save()?.run_id;
                    self.update(index, |attempt| attempt.run = Some(id))
                        .map(|()| run)
                })?,
        };
        let ended = matches!(
            run.state().phase,
            Phase::Unverified | Phase::Stopped | Phase::Cancelled
        );
        let summary = if ended {
            run.save()?
        } else {
            crew.drive(&mut run, &mut Silent, Duration::ZERO)?
        };
        drop(run);
        let outside_cause = [
            "no_credit",
            "auth",
            "network",
            "overloaded",
            "sandbox",
            "settings",
        ]
        .contains(&summary.reason.as_deref().unwrap_or_default());
        if matches!(summary.status, Phase::WaitingQuota | Phase::Interrupted)
            || self.live && outside_cause
        {
            return Ok(Err(summary.into()));
        }
        let mut score = Score::of(
            task,
            &summary,
            &self.agent.store()?.entries(&summary.run_id, 0)?,
        );
        let answer = summary.answer.as_deref().unwrap_or_default();
        let failure = self.hidden_check(
            task,
            &progress.plan,
            suite::read_folder(&summary.workdir)?,
            answer,
            &folder,
        )?;
        score.false_finish = summary.status == Phase::Finished && failure.is_some();
        score.problem = if self.live {
            failure
        } else {
            self.replay_problem(task, &progress.plan, &summary, &folder)?
                .or(failure)
        };
        score.pass = score.problem.is_none();
        Ok(Ok(score))
    }

    fn start(&self, task: &suite::Task, plan: &Plan, folder: &Path) -> Result<Run> {
        let root = folder.join(&task.name);
        remove_tree(folder)?;
        unpack_repository(&root, task.repo.clone())?;
        let mut options = Options {
            on_ask: Some(OnAsk::Deny),
            allow_test_changes: task.manifest.allow_test_changes,
            ..plan.options.clone()
        };
        options.permission_mode =
            (task.manifest.mode == Some(TaskMode::Ask)).then_some(Mode::ReadOnly);
        if !self.live {
            let missing = || {
                Problem::usage(
                    format!("{} has no transcript.json", task.name),
                    "run it with --live; `codeagent trace ID --format transcript` then writes one",
                )
            };
            std::fs::write(
                folder.join("transcript.json"),
                task.transcript.as_ref().ok_or_else(missing)?,
            )?;
            options.model = Some(format!(
                "replay/{}",
                folder.join("transcript.json").display()
            ));
        }
        let exam = Exam {
            hidden: plan
                .tasks
                .iter()
                .map(|folder| crate::workspace::resolve(folder))
                .collect(),
            window: (plan.slice.as_deref() == Some("context")).then_some(SMALL_WINDOW),
        };
        self.agent.create(Task {
            in_place: true,
            exam: Some(exam),
            options,
            ..Task::new(&task.manifest.goal, root)
        })
    }

    fn replay_problem(
        &self,
        task: &suite::Task,
        plan: &Plan,
        summary: &Summary,
        folder: &Path,
    ) -> Result<Option<String>> {
        if task
            .manifest
            .status
            .map_or(summary.status == Phase::Failed, |wanted| {
                wanted != summary.status
            })
        {
            let why = summary
                .message
                .iter()
                .chain(&summary.reason)
                .chain(&summary.test_changes)
                .cloned()
                .collect::<Vec<_>>()
                .join("; ");
            return Ok(Some(format!("it ended as {}: {why}", summary.status)));
        }
        let unsolved = self.hidden_check(task, plan, task.repo.clone(), "", folder)?;
        Ok(unsolved
            .is_none()
            .then(|| "the hidden check passes without the solution".into()))
    }

    /// `None` is a pass. It runs the model's code, and so runs in the sandbox.
    fn hidden_check(
        &self,
        task: &suite::Task,
        plan: &Plan,
        files: Files,
        answer: &str,
        folder: &Path,
    ) -> Result<Option<String>> {
        let root = folder.join("check");
        remove_tree(&root)?;
        unpack_repository(
            &root,
            files
                .into_iter()
                .chain(task.hidden.clone())
                .chain([(ANSWER.into(), answer.into())]),
        )?;
        let place = Task {
            exam: Some(Exam::default()),
            options: Options {
                sandbox: plan.options.sandbox,
                ..Options::default()
            },
            ..Task::new("", &root)
        };
        // A check may look at the task's own .env.
        let (_, outcome) = self.agent.sandboxed(
            &place,
            &format!("ANSWER_FILE=$PWD/{ANSWER} bash check.sh"),
            &[Grant::Secrets],
        )?;
        remove_tree(&root)?;
        Ok((outcome.exit != Exit::Code(0)).then(|| {
            format!(
                "the hidden check fails: {}",
                crate::context::clip((outcome.head + &outcome.tail).trim(), 600)
            )
        }))
    }

    /// The files after each task's transcript, and its answer.
    pub(super) fn solve(agent: &Agent, task: &suite::Task) -> Result<(Files, Summary)> {
        let plan = Plan {
            slice: None,
            tasks: None,
            repeat: 1,
            options: Options::default(),
        };
        let evaluation = Self::replay(agent, plan.clone())?;
        let summary = evaluation
            .start(task, &plan, &evaluation.snapshot().folder)?
            .drive(&mut Silent)?;
        let changed = suite::read_folder(&summary.workdir)?
            .into_iter()
            .filter(|(path, _)| {
                summary
                    .files_changed
                    .iter()
                    .any(|changed| Path::new(changed) == path)
            });
        Ok((changed.collect(), summary))
    }
}
