//! A conversation, for the terminal and for editors: one run, which its first message creates.

use anyhow::Result;

use super::{Agent, Moved, Options, Run, Task};
use crate::context::mode_notice;
use crate::domain::*;

/// Takes messages and choices alike before and after its run exists.
pub struct Conversation {
    pub agent: Agent,
    /// The task that the run will be created from, without its text.
    pub template: Task,
    /// `None` until the first message.
    pub run: Option<Run>,
    /// What has happened before the first message.
    early: Vec<Event>,
}

/// The events that change the permission mode, and tell the model of it.
pub fn mode_events(mode: Mode) -> [Event; 2] {
    [
        Event::ModeChanged { mode },
        Event::Told {
            text: mode_notice(mode).into(),
        },
    ]
}

impl Conversation {
    pub fn new(agent: Agent, template: Task) -> Self {
        Self {
            agent,
            template: Task {
                kind: RunKind::Conversation,
                ..template
            },
            run: None,
            early: Vec::new(),
        }
    }

    /// Goes on with an earlier conversation.
    pub fn open(&mut self, id: &str) -> Result<&mut Run> {
        if self.run.as_ref().is_none_or(|run| run.id().as_str() != id) {
            let mut run = self.agent.open(id)?;
            run.require_open()?;
            run.adjust(&self.template.options, &self.template.dir)?;
            self.run = Some(run);
        }
        Ok(self.run.as_mut().expect("it was just opened"))
    }

    /// The permission mode that holds now.
    pub fn mode(&self) -> Mode {
        if let Some(run) = &self.run {
            return run.state().run.settings.permissions.mode;
        }
        if let Some(mode) = self.template.options.permission_mode {
            return mode;
        }
        match self.agent.config(&self.template.dir) {
            Ok(config) => config.file.permissions.mode,
            Err(_) => Mode::default(),
        }
    }

    /// Records a message. [`Run::drive`] answers it.
    pub fn say(&mut self, text: &str, images: Vec<Image>) -> Result<&mut Run> {
        if let Some(run) = &mut self.run {
            run.send(text, images)?;
        } else {
            let mode = self.mode();
            let mut run = self.agent.create(Task {
                text: text.to_owned(),
                images,
                ..self.template.clone()
            })?;
            if mode == Mode::ReadOnly {
                run.tell(mode_notice(mode))?;
            }
            if !self.early.is_empty() {
                run.record_all(std::mem::take(&mut self.early))?;
            }
            self.run = Some(run);
        }
        Ok(self.run.as_mut().expect("it exists or was created"))
    }

    fn record(&mut self, event: Event) -> Result<()> {
        match &mut self.run {
            Some(run) => run.record(event),
            None => {
                self.early.push(event);
                Ok(())
            }
        }
    }

    /// Records something that the model hears with the next message.
    pub fn tell(&mut self, text: String) -> Result<()> {
        self.record(Event::Told { text })
    }

    /// Changes the permission mode, which also ends planning.
    pub fn set_mode(&mut self, mode: Mode) -> Result<()> {
        let changes = self.mode() != mode || self.planning().is_some();
        self.template.options.permission_mode = Some(mode);
        self.early
            .retain(|event| !matches!(event, Event::PlanRequested { .. }));
        match &mut self.run {
            Some(run) if changes => run.record_all(mode_events(mode)),
            _ => Ok(()),
        }
    }

    /// While the model is to write a plan, the mode that follows once a person accepts it.
    pub fn planning(&self) -> Option<Mode> {
        if let Some(run) = &self.run {
            return run.state().planning;
        }
        self.early.iter().find_map(|event| match event {
            Event::PlanRequested { then } => Some(*then),
            _ => None,
        })
    }

    /// From now on the model only reads, until [`Conversation::accept_plan`].
    pub fn plan(&mut self) -> Result<()> {
        let then = match self.planning().unwrap_or(self.mode()) {
            Mode::ReadOnly => Mode::WorkspaceWrite,
            mode => mode,
        };
        self.set_mode(Mode::ReadOnly)?;
        self.record(Event::PlanRequested { then })
    }

    pub fn accept_plan(&mut self) -> Result<()> {
        match self.planning() {
            Some(then) => self.set_mode(then),
            None => Ok(()),
        }
    }

    /// The person's messages, the latest first, each with the step that came before it.
    pub fn turns(&self) -> Vec<(u32, String)> {
        let Some(run) = &self.run else {
            return Vec::new();
        };
        let mut step = 0;
        let mut turns = Vec::new();
        for message in &run.state().timeline.messages {
            match &**message {
                Message::Assistant(_) => step += 1,
                Message::User { text, .. } => turns.push((step, text.clone())),
                Message::Notice { .. } | Message::Tool { .. } => {}
            }
        }
        turns.reverse();
        turns
    }

    /// Takes back the messages after this step, and their changes.
    pub fn rewind(&mut self, step: u32) -> Result<Moved> {
        let Some(run) = &mut self.run else {
            return Ok(Moved::default());
        };
        let moved = run.rollback(step)?;
        if step == 0 && !run.state().run.place.in_place() {
            run.tell("The user took that first request back.")?;
        }
        self.start_over_if_taken_back();
        Ok(moved)
    }

    /// Whether a rollback has left only the first message. That is the run's task, which no
    /// rollback removes.
    pub fn is_taken_back(&self) -> bool {
        let state = self.run.as_ref().map(Run::state);
        state.is_some_and(|state| state.rollbacks > 0 && state.timeline.messages.len() == 1)
    }

    /// Drops a run in place whose first message was taken back. A new run loses nothing, and is rid
    /// of that message.
    pub fn start_over_if_taken_back(&mut self) {
        if self.is_taken_back() {
            self.run.take_if(|run| run.state().run.place.in_place());
        }
    }

    /// Whether the checks run after each turn that changes files. `/verify` runs them either way.
    pub fn set_verifying(&mut self, is_on: bool) -> Result<()> {
        self.template.options.no_verify = !is_on;
        let Some(run) = &mut self.run else {
            return Ok(());
        };
        let mut settings = Box::new(run.state().run.settings.clone());
        settings.verify.skip = !is_on;
        run.record(Event::SettingsChanged { settings })
    }

    pub fn set_model(&mut self, id: &str) -> Result<()> {
        let options = Options {
            model: Some(id.to_owned()),
            ..Options::default()
        };
        match &mut self.run {
            Some(run) => run.adjust(&options, &self.template.dir)?,
            None => {
                // This fails now if the model cannot be used.
                let task = Task {
                    options,
                    ..self.template.clone()
                };
                self.agent.model_for(&task)?;
            }
        }
        self.template.options.model = Some(id.to_owned());
        Ok(())
    }
}
