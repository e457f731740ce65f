//! What each line that a person enters does. It knows nothing of keys or screens.

use std::path::PathBuf;

use anyhow::{Context, Result};
use console::style;

use super::{Init, Start};
use crate::config::{self, Config, Skill};
use crate::domain::*;
use crate::engine::{Agent, Conversation, Frontend, Run, Task, attach};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::terminal::narrator::user_lines;
use crate::terminal::text::safe;
use crate::terminal::{Narrator, receipt};

/// How much of a conversation is shown again when it is picked up.
const REPLAYED_ENTRIES_MAX: u64 = 400;

pub const PLAN_QUESTION: &str = "Go ahead with this plan?";

pub enum Order {
    Greet,
    Input(String),
    /// Go on with what was interrupted or queued.
    Continue,
    SetMode(Mode),
}

#[derive(Clone, Default)]
pub struct Status {
    pub model: String,
    pub mode: Mode,
    /// The share of the window that the next request takes.
    pub context: f64,
    pub cost_usd: Option<f64>,
    pub plan: Vec<PlanItem>,
    /// Where a message goes while the agent works.
    pub run: Option<RunSpec>,
}

impl Status {
    pub fn of(state: &State) -> Self {
        Self {
            model: state.model().map(Model::id).unwrap_or_default(),
            mode: state.run.settings.permissions.mode,
            context: state.model().map_or(0.0, |model| {
                state.request_tokens() as f64 / model.window() as f64
            }),
            cost_usd: state.spent.cost_usd,
            plan: state.timeline.plan.clone(),
            run: Some(RunSpec {
                task: String::new(),
                images: Vec::new(),
                ..state.run.clone()
            }),
        }
    }
}

pub trait View {
    fn frontend(&mut self) -> &mut dyn Frontend;
    fn print(&mut self, lines: Vec<String>);
    fn pick(&mut self, title: &str, choices: Vec<String>) -> Option<usize>;
    /// Work begins, which `interrupt` stops.
    fn begin(&mut self, interrupt: &Interrupt, state: Option<&State>);
    fn status(&mut self, status: Status);
    /// What the person entered, where the terminal has not shown it already.
    fn echo(&mut self, _lines: Vec<String>) {}
}

pub struct Session {
    pub(super) talk: Conversation,
    pub(super) config: Config,
    pub(super) init: Init,
    pub(super) done: bool,
}

pub fn dim(text: impl AsRef<str>) -> Vec<String> {
    vec![style(safe(text.as_ref())).dim().to_string()]
}

pub fn queued_line(text: &str) -> Vec<String> {
    dim(format!(
        "queued: {}",
        crate::terminal::text::one_line(text, 200)
    ))
}

impl Session {
    pub fn new(agent: &Agent, start: Start, init: Init) -> Result<Self> {
        let config = agent.config(&start.dir)?;
        let mut talk = Conversation::new(
            agent.clone(),
            Task {
                in_place: !start.worktree,
                options: start.options,
                ..Task::new("", &start.dir)
            },
        );
        if start.resume {
            talk.open(
                agent
                    .latest(&agent.store()?, &start.dir, Some("conversation"))?
                    .as_str(),
            )?;
        }
        Ok(Self {
            talk,
            config,
            init,

            done: false,
        })
    }

    pub fn root(&self) -> PathBuf {
        self.config.root.clone()
    }

    pub fn cwd(&self) -> PathBuf {
        let started = self
            .talk
            .run
            .as_ref()
            .map(|run| run.state().run.place.cwd())
            .filter(|cwd| cwd.is_dir());
        started.unwrap_or_else(|| {
            crate::workspace::resolve(
                &std::path::absolute(&self.talk.template.dir).unwrap_or_default(),
            )
        })
    }

    pub fn skills(&self) -> Vec<Skill> {
        config::skills(
            &self.talk.agent.dirs,
            self.config.trusted.then_some(&self.config.root),
        )
    }

    pub(super) fn run(&mut self) -> Result<&mut Run> {
        self.talk.run.as_mut().context("nothing has been said yet")
    }

    /// Returns whether the conversation goes on.
    pub fn obey(&mut self, order: Order, view: &mut dyn View) -> bool {
        let outcome = match order {
            Order::Greet => self.greet(view),
            Order::Input(text) => self.take(text.trim(), view),
            Order::Continue => self.work(view),
            Order::SetMode(mode) => self.talk.set_mode(mode),
        };
        if let Err(error) = outcome {
            let hint = error
                .downcast_ref::<Problem>()
                .map(|problem| dim(&problem.hint))
                .unwrap_or_default();
            view.print(
                [
                    vec![format!(
                        "{} {}",
                        style("✗").red(),
                        safe(&format!("{error:#}"))
                    )],
                    hint,
                ]
                .concat(),
            );
        }
        let model = self
            .talk
            .template
            .options
            .model
            .clone()
            .or(self.config.file.model.clone())
            .unwrap_or_default();
        view.status(self.talk.run.as_ref().map_or(
            Status {
                model,
                mode: self.talk.mode(),
                ..Status::default()
            },
            |run| Status::of(run.state()),
        ));
        if let Some(run) = &self.talk.run {
            run.interrupt().clear();
        }
        !self.done
    }

    fn greet(&mut self, view: &mut dyn View) -> Result<()> {
        let cwd = self.cwd();
        let home = &self.talk.agent.dirs.home;
        let folder = cwd
            .strip_prefix(home)
            .map_or(cwd.display().to_string(), |inner| {
                format!("~/{}", inner.display())
            });
        let place = if self.talk.template.in_place {
            ""
        } else {
            " · in a worktree"
        };
        view.print(vec![format!(
            "{} {}",
            style("codeagent").bold(),
            dim(format!("{} · {folder}{place}", env!("CARGO_PKG_VERSION")))[0]
        )]);
        if self.talk.run.is_some() {
            self.pick_up(view)
        } else {
            Ok(())
        }
    }

    /// Shows where an earlier conversation stands. Only a question that was open is put at once.
    pub(super) fn pick_up(&mut self, view: &mut dyn View) -> Result<()> {
        let store = self.talk.agent.store()?;
        let state = self.run()?.state();
        let mut narrator = Narrator::resuming(state);
        narrator.shows_messages = true;
        narrator.shows_diffs = true;
        let skipped = state.seq.saturating_sub(REPLAYED_ENTRIES_MAX);
        let mut lines = if skipped > 0 {
            dim(format!(
                "… `codeagent trace {}` shows the earlier part",
                state.run.id
            ))
        } else {
            Vec::new()
        };
        lines.extend(
            store
                .entries(&state.run.id, skipped)?
                .iter()
                .flat_map(|entry| narrator.narrate(entry)),
        );
        let waiting = store
            .inbox(&state.run.id)?
            .into_iter()
            .filter_map(|(_, event)| {
                if let Event::MessageSent { text, .. } = event {
                    Some(text)
                } else {
                    None
                }
            });
        let queued: Vec<_> = waiting.flat_map(|text| queued_line(&text)).collect();
        let unfinished =
            state.timeline.claim().is_none() || state.phase.is_working() || !queued.is_empty();
        view.print([lines, queued].concat());
        let asks = state.question().is_some() || state.planning.is_some() && !unfinished;
        let taken_back = self.talk.is_taken_back();
        self.talk.start_over_if_taken_back();
        if asks {
            return self.work(view);
        }
        view.print(if unfinished && !taken_back {
            dim("This was cut short. Enter goes on with it.")
        } else {
            Vec::new()
        });
        Ok(())
    }

    fn take(&mut self, text: &str, view: &mut dyn View) -> Result<()> {
        if text.is_empty() {
            let unfinished = |run: &Run| {
                !run.state().is_done()
                    && run.state().phase != Phase::Unverified
                    && !self.talk.is_taken_back()
            };
            let queued = |run: &Run| {
                self.talk
                    .agent
                    .store()
                    .and_then(|store| store.inbox(run.id()))
                    .is_ok_and(|inbox| !inbox.is_empty())
            };
            return if self
                .talk
                .run
                .as_ref()
                .is_some_and(|run| unfinished(run) || queued(run))
            {
                self.work(view)
            } else {
                Ok(())
            };
        }
        view.echo(user_lines(text));
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match (
            text.strip_prefix('!'),
            word.strip_prefix('/').filter(|name| !name.contains('/')),
        ) {
            (Some(command), _) => self.shell(command.trim(), view),
            (_, Some(name)) => self.command(name, rest.trim(), view),
            _ => self.say(text, view),
        }
    }

    pub(super) fn say(&mut self, text: &str, view: &mut dyn View) -> Result<()> {
        let run = self.talk.run.as_ref().map(|run| &run.state().run);
        let permissions = run.map_or_else(
            || self.config.settings().permissions,
            |run| run.settings.permissions.clone(),
        );
        let root = run
            .map(|run| run.place.workdir.clone())
            .filter(|root| root.is_dir())
            .unwrap_or(self.root());
        let (text, images) = attach(text, &root, &self.cwd(), &permissions);
        let has_images = !images.is_empty();
        if self
            .talk
            .say(&text, images)?
            .state()
            .model()
            .is_some_and(|model| has_images && !model.images)
        {
            view.print(dim(
                "This model cannot see images, so it gets only the text.",
            ));
        }
        self.work(view)
    }

    fn shell(&mut self, command: &str, view: &mut dyn View) -> Result<()> {
        let interrupt = Interrupt::unnamed()?;
        view.begin(&interrupt, None);
        let result =
            self.talk
                .agent
                .unsandboxed(&self.cwd(), command, &interrupt, view.frontend())?;
        view.print(safe(&result.output).lines().map(str::to_owned).collect());
        self.talk
            .tell(format!("The user ran `{command}`:\n{}", result.output))
    }

    fn work(&mut self, view: &mut dyn View) -> Result<()> {
        let run = self.run()?;
        view.begin(run.interrupt(), Some(run.state()));
        let summary = run.drive_waiting(view.frontend(), std::time::Duration::MAX)?;
        self.report(&summary, view);
        if self.talk.planning().is_none() || summary.status != Phase::Answered {
            return Ok(());
        }
        if view.pick(
            PLAN_QUESTION,
            vec!["Yes, make the changes".into(), "No, keep planning".into()],
        ) != Some(0)
        {
            return Ok(());
        }
        self.talk.accept_plan()?;
        self.say("Go ahead with the plan.", view)
    }

    pub(super) fn report(&self, summary: &Summary, view: &mut dyn View) {
        let headline = receipt::styled_status(
            summary.status,
            receipt::headline(summary).replace("finished", "verified"),
        );
        let id = &summary.run_id;
        let apply = (!summary.in_place() && !summary.diff.is_empty()).then(|| {
            dim(format!(
                "When you have left, `codeagent apply {id}` takes the changes into your checkout."
            ))
        });
        view.print(match summary.status {
            Phase::Answered => Vec::new(),
            Phase::Interrupted | Phase::WaitingApproval => {
                dim("Interrupted. Enter goes on; or say what to do instead.")
            }
            Phase::Finished => [vec![headline], apply.unwrap_or_default()].concat(),
            Phase::Unverified if summary.exit_code() == 0 => [
                dim("No checks ran; /verify runs them."),
                apply.unwrap_or_default(),
            ]
            .concat(),
            Phase::Unverified => [
                vec![headline],
                receipt::check_lines(summary),
                apply.unwrap_or_default(),
            ]
            .concat(),
            Phase::Stopped => [
                vec![headline],
                dim("Another message goes on, with a fresh budget."),
            ]
            .concat(),
            Phase::Failed => [
                vec![headline],
                dim("Enter tries again; `codeagent doctor` checks the model and its key."),
            ]
            .concat(),
            _ => vec![headline],
        });
    }
}
