//! What the session is told to do, and where each order leads.

use anyhow::Result;

use super::input::ChatInput;
use super::session::ChatSession;
use super::view::{View, remark};
use crate::domain::{Mode, Problem, cause};
use crate::terminal::narrator::user_lines;
use crate::wording::text::{mark, safe};

pub enum Order {
    /// Show the opening line, and an earlier conversation if one was picked up.
    Greet,
    /// A line that the person entered.
    Input(String),
    /// Go on with what was interrupted or queued.
    Continue,
    SetMode(Mode),
}

impl ChatSession {
    /// Returns whether the conversation goes on. An error is shown, and does not end it.
    pub fn obey(&mut self, order: Order, view: &mut dyn View) -> bool {
        let outcome = match order {
            Order::Greet => self.greet(view),
            Order::Input(text) => self.take_input(text.trim(), view),
            Order::Continue => self.work(view),
            Order::SetMode(mode) => self.conversation.set_mode(mode),
        };
        if let Err(error) = outcome {
            view.print(error_lines(&error));
        }
        view.status(self.status());
        if let Some(run) = &self.conversation.run {
            run.interrupt().clear();
        }
        !self.done
    }

    fn take_input(&mut self, text: &str, view: &mut dyn View) -> Result<()> {
        let input = ChatInput::parse(text);
        if input != ChatInput::Empty {
            view.echo(user_lines(text));
        }
        match input {
            ChatInput::Empty if self.has_work_left() => self.work(view),
            ChatInput::Empty => Ok(()),
            ChatInput::Shell(command) => self.shell(command, view),
            ChatInput::Command(command, argument) => self.command(command, argument, view),
            ChatInput::Skill { name, argument } => self.skill(name, argument, view),
            ChatInput::Message(text) => self.say(text, view),
        }
    }
}

fn error_lines(error: &anyhow::Error) -> Vec<String> {
    let mut lines = vec![format!("{} {}", mark(false), safe(&format!("{error:#}")))];
    if let Some(problem) = cause::<Problem>(error) {
        lines.push(remark(&problem.hint));
    }
    lines
}
