//! Carries the agent's thread's words to the screen's thread, and a person's answers back.

use std::sync::mpsc::{self, Sender};

use super::session::{Status, View};
use crate::config::Dirs;
use crate::domain::{Answer, Entry, Event, Millis};
use crate::engine::{Frontend, Live, Question};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::terminal::text::{one_line, safe};
use crate::terminal::{Narrator, approval};

pub enum Note {
    Terminal(crossterm::event::Event),
    Lines(Vec<String>),
    Began(Interrupt),
    Activity(Activity),
    Status(Box<Status>),
    /// The oldest queued message has reached the run.
    Delivered,
    Dialog(Dialog),
    /// An order has been carried out.
    Idle,
    Quit,
}

#[derive(Clone, Default)]
pub struct Activity {
    pub what: String,
    /// The latest line of a command, or of the model's reasoning.
    pub tail: String,
    /// The line of the reply that has not ended yet.
    pub partial: String,
    pub until: Option<Millis>,
}

/// A question. Dropping it leaves it unanswered.
pub struct Dialog {
    /// Each with the key that picks it, if it has one. Without any, a text is wanted.
    pub choices: Vec<(Option<char>, String)>,
    /// Keys that were on their way already must not answer it.
    pub guarded: bool,
    pub reply: Sender<(Option<usize>, String)>,
}

pub struct Relay {
    notes: Sender<Note>,
    narrator: Narrator,
    activity: Activity,
    dirs: Dirs,
    root: std::path::PathBuf,
}

impl Relay {
    pub fn new(notes: Sender<Note>, dirs: Dirs, root: std::path::PathBuf) -> Self {
        Self {
            notes,
            narrator: Narrator::default(),
            activity: Activity::default(),
            dirs,
            root,
        }
    }

    pub fn send(&self, note: Note) {
        _ = self.notes.send(note);
    }

    fn put(
        &self,
        choices: Vec<(Option<char>, String)>,
        guarded: bool,
    ) -> Option<(Option<usize>, String)> {
        let (reply, answer) = mpsc::channel();
        self.send(Note::Dialog(Dialog {
            choices,
            guarded,
            reply,
        }));
        answer.recv().ok()
    }

    fn show(&mut self, activity: Activity) {
        self.activity = activity;
        self.send(Note::Activity(self.activity.clone()));
    }

    fn doing(&mut self, what: &str) {
        self.show(Activity {
            what: what.to_owned(),
            ..Activity::default()
        });
    }
}

impl View for Relay {
    fn frontend(&mut self) -> &mut dyn Frontend {
        self
    }

    fn print(&mut self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.send(Note::Lines(lines));
        }
    }

    fn echo(&mut self, lines: Vec<String>) {
        self.print(lines);
    }

    fn pick(&mut self, title: &str, choices: Vec<String>) -> Option<usize> {
        self.print(vec![format!(
            "{} {}",
            console::style("?").yellow().bold(),
            console::style(title).bold()
        )]);
        // The others are put at once, to someone who has just asked for them.
        let guarded = title == super::session::PLAN_QUESTION;
        self.put(
            ('1'..)
                .map(|key| guarded.then_some(key))
                .zip(choices)
                .collect(),
            guarded,
        )?
        .0
    }

    fn begin(&mut self, interrupt: &Interrupt, state: Option<&State>) {
        self.narrator = state.map(Narrator::resuming).unwrap_or_default();
        self.narrator.shows_diffs = true;
        if let Some(state) = state {
            self.status(Status::of(state));
        }
        self.send(Note::Began(interrupt.clone()));
        self.doing("working");
    }

    fn status(&mut self, status: Status) {
        self.send(Note::Status(Box::new(status)));
    }
}

impl Frontend for Relay {
    fn event(&mut self, entry: &Entry, state: &State) {
        let mut lines = self.narrator.narrate(entry);
        match &entry.event {
            Event::MessageSent { text, .. } => {
                lines.extend(crate::terminal::narrator::user_lines(text));
                self.send(Note::Delivered);
            }
            Event::ModelReplied { .. }
            | Event::ToolFinished { .. }
            | Event::Compacted { .. }
            | Event::ModelSwitched { .. } => {
                self.status(Status::of(state));
                self.doing("working");
            }
            Event::ToolStarted { .. } | Event::HookStarted { .. } => {
                self.doing(&self.narrator.activity.clone());
            }
            Event::CheckStarted { .. } => {
                self.doing(&format!("checking: {}", self.narrator.activity));
            }
            _ => {}
        }
        self.print(lines);
    }

    fn gate_event(&mut self, entry: &Entry) {
        let lines = self.narrator.narrate(entry);
        if matches!(entry.event, Event::CheckStarted { .. }) {
            self.doing(&format!("checking: {}", self.narrator.activity));
        }
        self.print(lines);
    }

    fn live(&mut self, live: Live) {
        let end_of = |text: &str| {
            text[text.ceil_char_boundary(text.len().saturating_sub(2000))..].to_owned()
        };
        match live {
            Live::Thinking => self.doing("thinking"),
            Live::Busy(what) | Live::Blocked(what) => self.doing(what),
            Live::Text(more) => {
                let lines = self.narrator.stream(more);
                self.show(Activity {
                    what: "writing".into(),
                    partial: safe(&end_of(self.narrator.partial_line())).into(),
                    ..Activity::default()
                });
                self.print(lines);
            }
            Live::Reasoning(more) => {
                let tail = end_of(&(self.activity.tail.clone() + more));
                self.show(Activity {
                    tail,
                    ..self.activity.clone()
                });
            }
            Live::Output(line) => self.show(Activity {
                tail: line.to_owned(),
                ..self.activity.clone()
            }),
            Live::Waiting { until, why } => self.show(Activity {
                what: "waiting".into(),
                tail: one_line(why, 200),
                until: Some(until),
                ..Activity::default()
            }),
        }
    }

    fn attended(&self) -> bool {
        true
    }

    fn approve(&mut self, question: &Question) -> Option<Answer> {
        self.print(approval::request_lines(question));
        let choices = approval::choices(&question.decision.narrow_rules);
        let (chosen, note) = self.put(
            choices
                .iter()
                .map(|(key, meaning)| (Some(*key), meaning.clone()))
                .collect(),
            true,
        )?;
        let answer = approval::answer_for(
            choices[chosen?].0,
            &note,
            &question.decision.narrow_rules,
            (&self.dirs, &self.root),
        )?;
        answer
            .inspect_err(|error| self.print(vec![safe(&format!("{error:#}")).into()]))
            .ok()
    }

    fn ask(&mut self, question: &str, _: &Interrupt) -> Option<String> {
        self.print(vec![
            String::new(),
            format!("{} {}", console::style("?").yellow().bold(), safe(question)),
        ]);
        let (_, answer) = self.put(Vec::new(), true)?;
        self.print(crate::terminal::narrator::user_lines(&answer));
        Some(answer)
    }
}
