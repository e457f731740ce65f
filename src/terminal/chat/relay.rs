//! Carries what the agent's thread has to show to the screen's thread, and a person's answers back.

use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};

use console::style;

use super::dialog::{Dialog, DialogAnswer, DialogChoice, DialogKind};
use super::view::{ChatStatus, Picker, View};
use crate::config::Dirs;
use crate::domain::{Answer, Entry, Event, Millis};
use crate::engine::{Frontend, Live, Question};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::terminal::approval::{ApprovalChoice, request_lines};
use crate::terminal::narrator::{Narrator, user_lines};
use crate::wording::text::{self, last_bytes, one_line, safe};

/// How much of an unfinished line is kept for the screen, which shows only its end.
const LIVE_TEXT_BYTES_MAX: usize = 2000;

/// All that can wake the screen's thread.
pub enum ScreenEvent {
    /// A key, a paste or a resize.
    Terminal(crossterm::event::Event),
    /// Lines for the scrollback.
    Lines(Vec<String>),
    /// Work has begun, which this interrupt stops.
    Began(Interrupt),
    Activity(Activity),
    Status(Box<ChatStatus>),
    /// The oldest queued message has reached the run.
    Delivered,
    Dialog(Dialog),
    /// An order has been carried out.
    Idle,
    Quit,
}

/// What the agent is doing at the moment.
#[derive(Clone, Default)]
pub struct Activity {
    /// The words beside the spinner.
    pub what: String,
    /// The latest line of a command, or of the model's reasoning.
    pub tail: String,
    /// The line of the reply that has not ended yet.
    pub partial: String,
    /// When a wait ends.
    pub until: Option<Millis>,
}

/// The session's view and the run's front end, on the agent's thread.
pub struct Relay {
    screen: Sender<ScreenEvent>,
    narrator: Narrator,
    activity: Activity,
    dirs: Dirs,
    /// The repository for which a rule is allowed "always".
    root: PathBuf,
}

impl Relay {
    pub fn new(screen: Sender<ScreenEvent>, dirs: Dirs, root: PathBuf) -> Self {
        Self {
            screen,
            narrator: Narrator::default(),
            activity: Activity::default(),
            dirs,
            root,
        }
    }

    pub fn send(&self, event: ScreenEvent) {
        _ = self.screen.send(event);
    }

    /// Waits for the answer. `None` if the person dismissed the dialog, or left.
    fn open_dialog(&self, kind: DialogKind, choices: Vec<DialogChoice>) -> Option<DialogAnswer> {
        let (reply, answer) = mpsc::channel();
        self.send(ScreenEvent::Dialog(Dialog {
            kind,
            choices,
            reply,
        }));
        answer.recv().ok()
    }

    fn show(&mut self, activity: Activity) {
        self.activity = activity;
        self.send(ScreenEvent::Activity(self.activity.clone()));
    }

    fn doing(&mut self, what: &str) {
        self.show(Activity {
            what: what.to_owned(),
            ..Activity::default()
        });
    }

    fn show_tail(&mut self, tail: &str) {
        self.show(Activity {
            tail: tail.to_owned(),
            ..self.activity.clone()
        });
    }
}

impl View for Relay {
    fn frontend(&mut self) -> &mut dyn Frontend {
        self
    }

    fn print(&mut self, lines: Vec<String>) {
        if !lines.is_empty() {
            self.send(ScreenEvent::Lines(lines));
        }
    }

    fn echo(&mut self, lines: Vec<String>) {
        self.print(lines);
    }

    fn pick(&mut self, picker: Picker, labels: Vec<String>) -> Option<usize> {
        self.print(vec![text::question(style(picker.title()).bold())]);
        let kind = match picker {
            Picker::AcceptPlan => DialogKind::Unprompted,
            Picker::Message | Picker::Conversation | Picker::Mode => DialogKind::Requested,
        };
        let mut choices = Vec::new();
        for (digit, label) in ('1'..).zip(labels) {
            let key = match kind {
                DialogKind::Unprompted => Some(digit),
                DialogKind::Requested => None,
            };
            choices.push(DialogChoice {
                key,
                label,
                takes_note: false,
            });
        }
        self.open_dialog(kind, choices)?.chosen
    }

    fn begin(&mut self, interrupt: &Interrupt, state: Option<&State>) {
        self.narrator = state.map(Narrator::resuming).unwrap_or_default();
        self.narrator.shows_diffs = true;
        if let Some(state) = state {
            self.status(ChatStatus::of(state));
        }
        self.send(ScreenEvent::Began(interrupt.clone()));
        self.doing("working");
    }

    fn status(&mut self, status: ChatStatus) {
        self.send(ScreenEvent::Status(Box::new(status)));
    }
}

impl Frontend for Relay {
    fn event(&mut self, entry: &Entry, state: &State) {
        let mut lines = self.narrator.narrate(entry);
        match &entry.event {
            Event::MessageSent { text, .. } => {
                lines.extend(user_lines(text));
                self.send(ScreenEvent::Delivered);
            }
            Event::ModelReplied { .. }
            | Event::ToolFinished { .. }
            | Event::Compacted { .. }
            | Event::ModelSwitched { .. } => {
                self.status(ChatStatus::of(state));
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
        match live {
            Live::Thinking => self.doing("thinking"),
            Live::Busy(what) | Live::Blocked(what) => self.doing(what),
            Live::Text(more) => {
                let lines = self.narrator.stream(more);
                let end = last_bytes(self.narrator.partial_line(), LIVE_TEXT_BYTES_MAX);
                let partial = safe(end).into_owned();
                self.show(Activity {
                    what: "writing".into(),
                    partial,
                    ..Activity::default()
                });
                self.print(lines);
            }
            Live::Reasoning(more) => {
                let reasoning = self.activity.tail.clone() + more;
                self.show_tail(last_bytes(&reasoning, LIVE_TEXT_BYTES_MAX));
            }
            Live::Output(line) => self.show_tail(line),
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
        self.print(request_lines(question));
        let rules = &question.decision.narrow_rules;
        let offered = ApprovalChoice::offered(rules);
        let mut choices = Vec::new();
        for &choice in &offered {
            choices.push(DialogChoice {
                key: Some(choice.key()),
                label: choice.label(rules),
                takes_note: choice == ApprovalChoice::Refuse,
            });
        }
        let given = self.open_dialog(DialogKind::Unprompted, choices)?;
        let choice = offered[given.chosen?];
        match choice.carry_out(&given.text, rules, &self.dirs, &self.root) {
            Ok(answer) => Some(answer),
            Err(error) => {
                self.print(vec![safe(&format!("{error:#}")).into_owned()]);
                None
            }
        }
    }

    fn ask(&mut self, question: &str, _: &Interrupt) -> Option<String> {
        self.print(vec![String::new(), text::question(safe(question))]);
        let answer = self.open_dialog(DialogKind::Unprompted, Vec::new())?.text;
        self.print(user_lines(&answer));
        Some(answer)
    }
}
