//! A conversation as the terminal holds it: it passes messages to the run, drives it, and says how
//! each turn ended. It knows nothing of keys or screens.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use console::style;

use super::view::{ChatStatus, Picker, View, queued_line, remark};
use crate::config::{self, Config, Skill};
use crate::domain::{Event, Permissions, Phase, RunCategory, Summary};
use crate::engine::{Agent, Conversation, Options, Run, Task, attach};
use crate::exec::Interrupt;
use crate::terminal::Narrator;
use crate::wording::receipt;
use crate::wording::text::safe;

/// How much of a conversation is shown again when it is picked up.
const REPLAYED_ENTRIES_MAX: u64 = 400;

/// What the command line says about a conversation.
pub struct ChatStart {
    pub dir: PathBuf,
    pub options: Options,
    /// Pick up the repository's latest conversation.
    pub resume: bool,
    pub worktree: bool,
}

/// Does what `codeagent init` does in a folder, and returns the lines to show.
pub type InitCommand = fn(&Agent, &Path) -> Result<Vec<String>>;

pub struct ChatSession {
    pub(super) conversation: Conversation,
    pub(super) config: Config,
    pub(super) init: InitCommand,
    /// The person has asked to leave.
    pub(super) done: bool,
}

impl ChatSession {
    pub fn new(agent: &Agent, start: ChatStart, init: InitCommand) -> Result<Self> {
        let config = agent.config(&start.dir)?;
        let template = Task {
            in_place: !start.worktree,
            options: start.options,
            ..Task::new("", &start.dir)
        };
        let mut conversation = Conversation::new(agent.clone(), template);
        if start.resume {
            let latest =
                agent.latest(&agent.store()?, &start.dir, Some(RunCategory::Conversation))?;
            conversation.open(latest.as_str())?;
        }
        Ok(Self {
            conversation,
            config,
            init,
            done: false,
        })
    }

    /// The root of the person's checkout.
    pub fn root(&self) -> PathBuf {
        self.config.root.clone()
    }

    /// Where `@path` and `!command` start from: in the run's worktree, once there is one.
    pub fn cwd(&self) -> PathBuf {
        if let Some(run) = &self.conversation.run {
            let cwd = run.state().run.place.cwd();
            if cwd.is_dir() {
                return cwd;
            }
        }
        let dir = std::path::absolute(&self.conversation.template.dir).unwrap_or_default();
        crate::workspace::resolve(&dir)
    }

    pub fn skills(&self) -> Vec<Skill> {
        let trusted_root = if self.config.trusted {
            Some(self.config.root.as_path())
        } else {
            None
        };
        config::skills(&self.conversation.agent.dirs, trusted_root)
    }

    pub(super) fn run(&mut self) -> Result<&mut Run> {
        self.conversation
            .run
            .as_mut()
            .context("nothing has been said yet")
    }

    /// The run's, or those that a new run would get.
    pub(super) fn permissions(&self) -> Permissions {
        match &self.conversation.run {
            Some(run) => run.state().run.settings.permissions.clone(),
            None => self.config.settings().permissions,
        }
    }

    pub(super) fn status(&self) -> ChatStatus {
        if let Some(run) = &self.conversation.run {
            return ChatStatus::of(run.state());
        }
        let given = self.conversation.template.options.model.clone();
        ChatStatus {
            model: given.or(self.config.file.model.clone()).unwrap_or_default(),
            mode: self.conversation.mode(),
            ..ChatStatus::default()
        }
    }

    pub(super) fn greet(&mut self, view: &mut dyn View) -> Result<()> {
        let cwd = self.cwd();
        let folder = match cwd.strip_prefix(&self.conversation.agent.dirs.home) {
            Ok(inner) => format!("~/{}", inner.display()),
            Err(_) => cwd.display().to_string(),
        };
        let mut facts = format!("{} · {folder}", env!("CARGO_PKG_VERSION"));
        if !self.conversation.template.in_place {
            facts.push_str(" · in a worktree");
        }
        view.print(vec![format!(
            "{} {}",
            style("codeagent").bold(),
            remark(&facts)
        )]);
        if self.conversation.run.is_some() {
            self.pick_up(view)?;
        }
        Ok(())
    }

    /// Shows where an earlier conversation stands. Only a question that was open is put at once.
    pub(super) fn pick_up(&mut self, view: &mut dyn View) -> Result<()> {
        let store = self.conversation.agent.store()?;
        let state = self.run()?.state();
        let id = &state.run.id;
        let mut narrator = Narrator::resuming(state);
        narrator.shows_messages = true;
        narrator.shows_diffs = true;

        let mut lines = Vec::new();
        let skipped = state.seq.saturating_sub(REPLAYED_ENTRIES_MAX);
        if skipped > 0 {
            lines.push(remark(&format!(
                "… `codeagent trace {id}` shows the earlier part"
            )));
        }
        for entry in store.entries(id, skipped)? {
            lines.extend(narrator.narrate(&entry));
        }
        let mut has_queued = false;
        for (_, event) in store.inbox(id)? {
            if let Event::MessageSent { text, .. } = event {
                lines.push(queued_line(&text));
                has_queued = true;
            }
        }
        view.print(lines);

        let unfinished = state.timeline.claim().is_none() || state.phase.is_working() || has_queued;
        let awaits_plan_answer = state.planning.is_some() && !unfinished;
        let asks = state.question().is_some() || awaits_plan_answer;
        let taken_back = self.conversation.is_taken_back();
        self.conversation.start_over_if_taken_back();
        if asks {
            return self.work(view);
        }
        if unfinished && !taken_back {
            view.remark("This was cut short. Enter goes on with it.");
        }
        Ok(())
    }

    /// Whether a turn was cut short, or a queued message waits.
    pub(super) fn has_work_left(&self) -> bool {
        let Some(run) = &self.conversation.run else {
            return false;
        };
        let has_ended = run.state().is_done() || run.state().phase == Phase::Unverified;
        if !has_ended && !self.conversation.is_taken_back() {
            return true;
        }
        let Ok(store) = self.conversation.agent.store() else {
            return false;
        };
        store.inbox(run.id()).is_ok_and(|inbox| !inbox.is_empty())
    }

    /// Sends a message, with the files that it names by `@path`, and works on it.
    pub(super) fn say(&mut self, text: &str, view: &mut dyn View) -> Result<()> {
        let mut root = self.root();
        if let Some(run) = &self.conversation.run {
            let workdir = &run.state().run.place.workdir;
            if workdir.is_dir() {
                root = workdir.clone();
            }
        }
        let (text, images) = attach(text, &root, &self.cwd(), &self.permissions());
        let has_images = !images.is_empty();
        let run = self.conversation.say(&text, images)?;
        if has_images && run.state().model().is_some_and(|model| !model.images) {
            view.remark("This model cannot see images, so it gets only the text.");
        }
        self.work(view)
    }

    /// Runs the person's own command outside the sandbox, and tells the model its output.
    pub(super) fn shell(&mut self, command: &str, view: &mut dyn View) -> Result<()> {
        let interrupt = Interrupt::unnamed()?;
        view.begin(&interrupt, None);
        let agent = &self.conversation.agent;
        let result = agent.unsandboxed(&self.cwd(), command, &interrupt, view.frontend())?;
        view.print(safe(&result.output).lines().map(str::to_owned).collect());
        self.conversation
            .tell(format!("The user ran `{command}`:\n{}", result.output))
    }

    /// Drives the run until it rests. If it has answered with a plan, asks whether to go ahead.
    pub(super) fn work(&mut self, view: &mut dyn View) -> Result<()> {
        let run = self.run()?;
        view.begin(run.interrupt(), Some(run.state()));
        let summary = run.drive_waiting(view.frontend(), std::time::Duration::MAX)?;
        view.print(ending_lines(&summary));
        let has_plan = self.conversation.planning().is_some() && summary.status == Phase::Answered;
        if has_plan && accepts_plan(view) {
            self.conversation.accept_plan()?;
            self.say("Go ahead with the plan.", view)?;
        }
        Ok(())
    }
}

fn accepts_plan(view: &mut dyn View) -> bool {
    let choices = vec!["Yes, make the changes".into(), "No, keep planning".into()];
    view.pick(Picker::AcceptPlan, choices) == Some(0)
}

/// How a turn ended, and how to go on from there.
pub fn ending_lines(summary: &Summary) -> Vec<String> {
    let headline = receipt::styled_verified_headline(summary);
    let mut lines = match summary.status {
        Phase::Answered => Vec::new(),
        Phase::Interrupted | Phase::WaitingApproval => {
            vec![remark(
                "Interrupted. Enter goes on; or say what to do instead.",
            )]
        }
        Phase::Unverified if summary.exit_code() == 0 => {
            vec![remark("No checks ran; /verify runs them.")]
        }
        Phase::Unverified => [vec![headline], receipt::check_lines(summary)].concat(),
        Phase::Stopped => vec![
            headline,
            remark("Another message goes on, with a fresh budget."),
        ],
        Phase::Failed => vec![
            headline,
            remark("Enter tries again; `codeagent doctor` checks the model and its key."),
        ],
        _ => vec![headline],
    };
    let has_ended = matches!(summary.status, Phase::Finished | Phase::Unverified);
    if has_ended && !summary.in_place() && !summary.diff.is_empty() {
        lines.push(remark(&format!(
            "When you have left, `codeagent apply {}` takes the changes into your checkout.",
            summary.run_id
        )));
    }
    lines
}
