//! A conversation, for the terminal and for editors: one run that comes to be with its first message.

use std::path::Path;

use anyhow::Result;

use super::{Agent, Options, Run, Task};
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
    /// What the model is told with the first message.
    asides: Vec<String>,
}

/// The prompt stays as it is, so the model hears of a new mode in the history.
pub fn mode_events(mode: Mode) -> [Event; 2] {
    [
        Event::ModeChanged { mode },
        Event::Told {
            text: mode_notice(mode).into(),
        },
    ]
}

pub fn mode_notice(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => {
            "From now on you may only read. Investigate, and answer or propose a plan."
        }
        Mode::Ask => "From now on you may change files; the user approves each change.",
        Mode::WorkspaceWrite => "From now on you may change files.",
    }
}

/// `text` with the files that it mentions as `@path`. What the model may not read stays out.
pub fn attach(
    text: &str,
    root: &Path,
    cwd: &Path,
    permissions: &Permissions,
) -> (String, Vec<Image>) {
    let (mut message, mut images, hides) =
        (text.to_owned(), Vec::new(), policy::hides(permissions));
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
            asides: Vec::new(),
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
    #[expect(clippy::disallowed_methods)]
    pub fn say(&mut self, text: &str, images: Vec<Image>) -> Result<&mut Run> {
        let mode = self.mode();
        match &mut self.run {
            Some(run) => run.send(text, images)?,
            empty => {
                let run = empty.insert(self.agent.create(Task {
                    text: text.to_owned(),
                    images,
                    ..self.template.clone()
                })?);
                self.asides
                    .extend((mode == Mode::ReadOnly).then(|| mode_notice(mode).to_owned()));
                self.asides
                    .drain(..)
                    .try_for_each(|aside| run.tell(&aside))?;
            }
        }
        Ok(self.run.as_mut().expect("it exists or was created"))
    }

    pub fn tell(&mut self, text: String) -> Result<()> {
        match &mut self.run {
            Some(run) => run.tell(&text),
            None => {
                self.asides.push(text);
                Ok(())
            }
        }
    }

    #[expect(clippy::disallowed_methods)]
    pub fn set_mode(&mut self, mode: Mode) -> Result<()> {
        let changes = self.mode() != mode;
        self.template.options.permission_mode = Some(mode);
        let run = self.run.as_mut().filter(|_| changes);
        run.map_or(Ok(()), |run| {
            mode_events(mode)
                .into_iter()
                .try_for_each(|event| run.record(event))
        })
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
