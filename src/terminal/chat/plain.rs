//! The conversation over a pipe or a dumb terminal: a line in, lines out.

use std::io::IsTerminal;

use super::orders::Order;
use super::session::ChatSession;
use super::view::{ChatStatus, Picker, View};
use crate::config::Dirs;
use crate::engine::{Agent, Frontend};
use crate::exec::Interrupt;
use crate::machine::State;
use crate::terminal::{Output, Printer, read_line};

pub fn run(agent: &Agent, mut session: ChatSession) {
    let mut view = PlainView {
        printer: Printer::asking(Output::Lines),
        dirs: agent.dirs.clone(),
    };
    let prompt = if std::io::stdin().is_terminal() {
        "› "
    } else {
        ""
    };
    let mut order = Order::Greet;
    while session.obey(order, &mut view) {
        let Some(line) = read_line(prompt, None) else {
            break;
        };
        order = Order::Input(line);
    }
}

struct PlainView {
    printer: Printer,
    dirs: Dirs,
}

impl View for PlainView {
    fn frontend(&mut self) -> &mut dyn Frontend {
        &mut self.printer
    }

    fn print(&mut self, lines: Vec<String>) {
        self.printer.print(&lines);
    }

    fn pick(&mut self, picker: Picker, choices: Vec<String>) -> Option<usize> {
        let mut lines = vec![picker.title().to_owned()];
        for (index, choice) in choices.iter().enumerate() {
            lines.push(format!("  {} {choice}", index + 1));
        }
        self.printer.print(&lines);
        let number: usize = read_line("Number: ", None)?.parse().ok()?;
        if (1..=choices.len()).contains(&number) {
            Some(number - 1)
        } else {
            None
        }
    }

    /// The interrupt is not needed: Ctrl-C ends the program here, which loses nothing.
    fn begin(&mut self, _: &Interrupt, state: Option<&State>) {
        if let Some(state) = state {
            self.printer.follow(&self.dirs, state);
        }
    }

    fn status(&mut self, _: ChatStatus) {}
}
