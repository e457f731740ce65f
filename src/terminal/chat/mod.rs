//! Plain `codeagent`: a conversation in the terminal.

mod app;
mod commands;
mod complete;
mod editor;
mod history;
mod keys;
mod layout;
mod relay;
mod screen;
mod session;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Output, Printer, read_line};
use crate::engine::{Agent, Frontend, Options};
use crate::exec::Interrupt;
use crate::machine::State;
use session::{Order, Session, Status, View};

pub struct Start {
    pub dir: PathBuf,
    pub options: Options,
    pub resume: bool,
    pub worktree: bool,
}

/// What `codeagent init` does, and says.
pub type Init = fn(&Agent, &Path) -> Result<Vec<String>>;

pub fn converse(agent: &Agent, start: Start, init: Init) -> Result<()> {
    let capable = std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && agent
            .variables
            .get("TERM")
            .is_some_and(|kind| kind != "dumb");
    let session = Session::new(agent, start, init)?;
    if capable {
        app::run(agent, session)
    } else {
        plain(agent, session)
    }
}

/// A line in, lines out.
fn plain(agent: &Agent, mut session: Session) -> Result<()> {
    let mut view = Plain {
        printer: Printer::asking(Output::Lines),
        agent: agent.clone(),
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
    Ok(())
}

struct Plain {
    printer: Printer,
    agent: Agent,
}

impl View for Plain {
    fn frontend(&mut self) -> &mut dyn Frontend {
        &mut self.printer
    }

    fn print(&mut self, lines: Vec<String>) {
        self.printer.print(&lines);
    }

    fn pick(&mut self, title: &str, choices: Vec<String>) -> Option<usize> {
        let listed = choices
            .iter()
            .zip(1..)
            .map(|(choice, number)| format!("  {number} {choice}"));
        self.printer.print(
            &[title.to_owned()]
                .into_iter()
                .chain(listed)
                .collect::<Vec<_>>(),
        );
        read_line("Number: ", None)?
            .parse::<usize>()
            .ok()?
            .checked_sub(1)
            .filter(|index| *index < choices.len())
    }

    /// Ctrl-C ends the program here, which loses nothing.
    fn begin(&mut self, _: &Interrupt, state: Option<&State>) {
        if let Some(state) = state {
            self.printer.follow(&self.agent.dirs, state);
        }
    }

    fn status(&mut self, _: Status) {}
}
