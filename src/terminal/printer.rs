//! Follows a run on standard output: as lines for a person, or as JSON for a program.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Narrator, approval};
use crate::config::Dirs;
use crate::domain::{Answer, Entry, Millis};
use crate::engine::{Frontend, Live, Question};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::wording::text::{self, dim, last_bytes, one_line, safe};

/// Prints a line. A closed pipe or terminal is no reason to stop a run, or to panic.
pub fn say(text: impl std::fmt::Display) {
    _ = writeln!(std::io::stdout().lock(), "{text}");
}

/// How a run is shown as it goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Json,
    Lines,
    /// Lines on standard error, which leaves standard output to the answer.
    Aside,
}

/// The front end of every command that has no screen of its own.
pub struct Printer {
    output: Output,
    narrator: Narrator,
    /// The terminal can show a spinner.
    animated: bool,
    /// A person can answer questions.
    attended: bool,
    spinner: Option<ProgressBar>,
    /// The latest wait that was announced, where there is no spinner to count it down.
    announced: Millis,
    /// Our folders and the repository, for a rule that is allowed "always".
    saves_rules_to: Option<(Dirs, PathBuf)>,
}

impl Printer {
    pub fn new(output: Output) -> Self {
        let on_terminal = output != Output::Json && std::io::stderr().is_terminal();
        let animated = on_terminal && std::env::var("TERM").is_ok_and(|kind| kind != "dumb");
        Self {
            output,
            narrator: Narrator::default(),
            animated,
            attended: false,
            spinner: None,
            announced: 0,
            saves_rules_to: None,
        }
    }

    /// A printer that also puts questions to the person, if there is one.
    pub fn asking(output: Output) -> Self {
        // A job in the background would be stopped by reading the terminal.
        let in_front = rustix::termios::tcgetpgrp(std::io::stdin())
            .is_ok_and(|group| group == rustix::process::getpgrp());
        let mut printer = Self::new(output);
        printer.attended = output != Output::Json && in_front && std::io::stderr().is_terminal();
        printer
    }

    /// Prepares to narrate this run, which may be in mid-course.
    pub fn follow(&mut self, dirs: &Dirs, state: &State) {
        self.narrator = Narrator::resuming(state);
        self.saves_rules_to = Some((dirs.clone(), state.run.place.origin.clone()));
    }

    pub fn print(&mut self, lines: &[String]) {
        if lines.is_empty() {
            return;
        }
        self.stop_spinner();
        match self.output {
            Output::Json => {}
            Output::Lines => say(lines.join("\n")),
            Output::Aside => _ = writeln!(std::io::stderr(), "{}", lines.join("\n")),
        }
    }

    fn spin(&mut self, message: String) {
        if !self.animated {
            return;
        }
        let spinner = self.spinner.get_or_insert_with(start_spinner);
        spinner.set_message(message);
    }

    /// Prints the lines that `more` completes, and shows the unfinished one beside the spinner.
    fn stream(&mut self, more: &str) {
        let lines = self.narrator.stream(more);
        self.print(&lines);
        let width = text::columns();
        let end = last_bytes(self.narrator.partial_line(), width.saturating_sub(12));
        let message = one_line(end, width);
        self.spin(message);
    }

    fn show_wait(&mut self, until: Millis, why: &str) {
        let left = text::span(until - jiff::Timestamp::now().as_millisecond());
        let message = format!("waiting {left} · {}", one_line(why, 100));
        if !self.animated && self.announced != until {
            self.announced = until;
            self.print(std::slice::from_ref(&message));
        }
        self.spin(message);
    }

    fn stop_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

fn start_spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg}")
        .unwrap_or(ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner().with_style(style);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

impl Drop for Printer {
    fn drop(&mut self) {
        self.stop_spinner();
    }
}

impl Frontend for Printer {
    fn event(&mut self, entry: &Entry, state: &State) {
        self.gate_event(entry);
        if !state.phase.is_working() {
            self.stop_spinner();
        }
    }

    fn gate_event(&mut self, entry: &Entry) {
        if self.output == Output::Json {
            return say(serde_json::to_string(entry).unwrap_or_default());
        }
        let lines = self.narrator.narrate(entry);
        self.print(&lines);
        if !self.narrator.activity.is_empty() {
            self.spin(self.narrator.activity.clone());
        }
    }

    fn live(&mut self, live: Live) {
        match live {
            Live::Blocked(why) if !self.animated => _ = writeln!(std::io::stderr(), "{why}"),
            _ if self.output == Output::Json => {}
            Live::Thinking | Live::Reasoning(_) => self.spin("thinking".into()),
            Live::Text(more) => self.stream(more),
            Live::Output(line) => {
                let line = dim(one_line(line, text::columns()));
                self.spin(format!("{} {line}", self.narrator.activity));
            }
            Live::Busy(what) | Live::Blocked(what) => self.spin(what.to_owned()),
            Live::Waiting { until, why } => self.show_wait(until, why),
        }
    }

    fn attended(&self) -> bool {
        self.attended
    }

    fn approve(&mut self, question: &Question) -> Option<Answer> {
        self.stop_spinner();
        if !self.attended {
            return None;
        }
        let (dirs, root) = self.saves_rules_to.as_ref()?;
        approval::prompt(question, dirs, root)
    }

    fn ask(&mut self, question: &str, interrupt: &Interrupt) -> Option<String> {
        self.stop_spinner();
        if !self.attended {
            return None;
        }
        let prompt = format!("{}\n› ", text::question(safe(question)));
        approval::read_line(&prompt, Some(interrupt))
    }
}
