//! Follows a run on standard output: as lines for a person, or as JSON for a program.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use super::text::{self, one_line, safe};
use super::{Narrator, approval};
use crate::config::Dirs;
use crate::domain::{Answer, Entry};
use crate::engine::{Frontend, Live, Question};
use crate::exec::Interrupt;
use crate::machine::State;

/// A closed pipe or terminal is no reason to stop a run, or to panic.
pub fn say(text: impl std::fmt::Display) {
    _ = writeln!(std::io::stdout().lock(), "{text}");
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Json,
    Lines,
    /// On standard error, which leaves standard output to the answer.
    Aside,
}

pub struct Printer {
    output: Output,
    narrator: Narrator,
    animated: bool,
    attended: bool,
    spinner: Option<ProgressBar>,
    /// The latest wait that was announced, where there is no spinner to count it down.
    announced: i64,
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

    /// It puts questions to the person, if there is one.
    pub fn asking(output: Output) -> Self {
        // A job in the background would be stopped by reading the terminal.
        let in_front = rustix::termios::tcgetpgrp(std::io::stdin())
            .is_ok_and(|group| group == rustix::process::getpgrp());
        let mut printer = Self::new(output);
        printer.attended = output != Output::Json && in_front && std::io::stderr().is_terminal();
        printer
    }

    /// From now on, for a run that may be in mid-course.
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
        let spinner = self.spinner.get_or_insert_with(|| {
            let spinner = ProgressBar::new_spinner().with_style(
                ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg}")
                    .unwrap_or(ProgressStyle::default_spinner()),
            );
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_message(message);
    }

    fn stop_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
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
        let width = text::columns;
        match live {
            Live::Blocked(why) if !self.animated => _ = writeln!(std::io::stderr(), "{why}"),
            _ if self.output == Output::Json => {}
            Live::Thinking | Live::Reasoning(_) => self.spin("thinking".into()),
            Live::Text(more) => {
                let lines = self.narrator.stream(more);
                self.print(&lines);
                let partial = self.narrator.partial_line();
                self.spin(one_line(
                    &partial[partial.ceil_char_boundary(
                        partial.len().saturating_sub(width().saturating_sub(12)),
                    )..],
                    width(),
                ));
            }
            Live::Output(line) => self.spin(format!(
                "{} {}",
                self.narrator.activity,
                style(one_line(line, width())).dim()
            )),
            Live::Busy(what) | Live::Blocked(what) => self.spin(what.to_owned()),
            Live::Waiting { until, why } => {
                let message = format!(
                    "waiting {} · {}",
                    text::span(until - jiff::Timestamp::now().as_millisecond()),
                    one_line(why, 100)
                );
                if !self.animated && std::mem::replace(&mut self.announced, until) != until {
                    self.print(std::slice::from_ref(&message));
                }
                self.spin(message);
            }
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
        approval::prompt(question, (dirs, root))
    }

    fn ask(&mut self, question: &str, interrupt: &Interrupt) -> Option<String> {
        self.stop_spinner();
        self.attended.then(|| {
            approval::read_line(
                &format!("{} {}\n› ", style("?").yellow().bold(), safe(question)),
                Some(interrupt),
            )
        })?
    }
}
