//! A conversation, for the terminal and for editors: one run that comes to be with its first message.

use std::path::Path;

use anyhow::Result;

use super::{Agent, Moved, Options, Run, Task};
use crate::context::mode_notice;
use crate::domain::*;
use crate::edit::Document;
use crate::{policy, workspace};

/// Opens each file that is attached to a message.
pub const ATTACHMENT: &str = "\n\n<attached ";
const ATTACHED_TEXT_BYTES_MAX: u64 = 40_000;
const ATTACHED_IMAGE_BYTES_MAX: u64 = 3_700_000;

pub struct Conversation {
    pub agent: Agent,
    /// All that the run will be created from, but its text.
    pub template: Task,
    pub run: Option<Run>,
    /// What has happened before the first message.
    early: Vec<Event>,
}

pub fn mode_events(mode: Mode) -> [Event; 2] {
    [
        Event::ModeChanged { mode },
        Event::Told {
            text: mode_notice(mode).into(),
        },
    ]
}

/// `text` with the files that it mentions as `@path`. What the model may not read stays out.
pub fn attach(
    text: &str,
    root: &Path,
    cwd: &Path,
    permissions: &Permissions,
) -> (String, Vec<Image>) {
    let mut message = text.to_owned();
    let mut images = Vec::new();
    let hides = policy::hides(permissions);
    let mut mentioned: Vec<&str> = Vec::new();
    for (at, _) in text.match_indices('@').filter(|(at, _)| {
        text[..*at]
            .chars()
            .next_back()
            .is_none_or(char::is_whitespace)
    }) {
        let rest = &text[at + 1..];
        let name = rest
            .strip_prefix('"')
            .map_or(rest.split(char::is_whitespace).next(), |quoted| {
                quoted.split('"').next()
            })
            .unwrap_or_default();
        let Some(name) = [
            name,
            name.trim_end_matches(['.', ',', ':', ';', '?', '!', ')']),
        ]
        .into_iter()
        .find(|name| cwd.join(name).is_file() && !mentioned.contains(name)) else {
            continue;
        };
        mentioned.push(name);
        let real = workspace::resolve(&cwd.join(name));
        let size = real.metadata().map_or(u64::MAX, |metadata| metadata.len());
        let readable =
            !hides(real.strip_prefix(root).unwrap_or(&real)) && size <= ATTACHED_IMAGE_BYTES_MAX;
        let bytes = readable
            .then(|| std::fs::read(&real).ok())
            .flatten()
            .unwrap_or_default();
        match (Image::from_bytes(&bytes), Document::decode(&bytes)) {
            (Some(image), _) => images.push(image),
            (_, Some(document))
                if readable && real.starts_with(root) && size <= ATTACHED_TEXT_BYTES_MAX =>
            {
                message.push_str(&format!(
                    "{ATTACHMENT}path={name:?}>\n{}\n</attached>",
                    document.text.trim_end()
                ));
            }
            _ => {}
        }
    }
    (message, images)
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

    pub fn open(&mut self, id: &str) -> Result<&mut Run> {
        if self.run.as_ref().is_none_or(|run| run.id().as_str() != id) {
            let mut run = self.agent.open(id)?;
            run.require_open()?;
            run.adjust(&self.template.options, &self.template.dir)?;
            self.run = Some(run);
        }
        Ok(self.run.as_mut().expect("it was just opened"))
    }

    pub fn mode(&self) -> Mode {
        let chosen = || {
            self.template.options.permission_mode.or_else(|| {
                Some(
                    self.agent
                        .config(&self.template.dir)
                        .ok()?
                        .file
                        .permissions
                        .mode,
                )
            })
        };
        self.run
            .as_ref()
            .map(|run| run.state().run.settings.permissions.mode)
            .or_else(chosen)
            .unwrap_or_default()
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

    pub fn tell(&mut self, text: String) -> Result<()> {
        self.record(Event::Told { text })
    }

    /// This also ends planning.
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

    /// The mode that follows once a person accepts the plan, while one is wanted.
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
        let mut step = 0;
        let mut turns = Vec::new();
        for message in self
            .run
            .iter()
            .flat_map(|run| &run.state().timeline.messages)
        {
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

    /// The first message is the run's task, which no rollback removes.
    pub fn is_taken_back(&self) -> bool {
        let state = self.run.as_ref().map(Run::state);
        state.is_some_and(|state| state.rollbacks > 0 && state.timeline.messages.len() == 1)
    }

    /// In place, a new run loses nothing, and is rid of that task.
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
                _ = self.agent.model_for(&Task {
                    options,
                    ..self.template.clone()
                })?;
            }
        }
        self.template.options.model = Some(id.to_owned());
        Ok(())
    }
}
