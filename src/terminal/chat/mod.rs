//! Plain `codeagent`: a conversation in the terminal.
//!
//! A `ChatSession` carries out what the person enters, and shows the results through a `View`.
//! On a capable terminal the session has a thread of its own, and its view is a `Relay` to the
//! screen's thread, whose state is the `App`. Elsewhere, `plain` reads and prints whole lines.

mod app;
mod commands;
mod complete;
mod dialog;
mod dialog_keys;
mod editor;
mod event_loop;
mod history;
mod input;
mod keys;
mod layout;
mod orders;
mod plain;
mod relay;
mod screen;
mod session;
mod view;

use std::io::IsTerminal;

use anyhow::Result;

use crate::engine::Agent;
use session::ChatSession;
pub use session::{ChatStart, InitCommand};

/// Returns when the person leaves.
pub fn converse(agent: &Agent, start: ChatStart, init: InitCommand) -> Result<()> {
    let on_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    let moves_cursor = agent
        .variables
        .get("TERM")
        .is_some_and(|kind| kind != "dumb");
    let session = ChatSession::new(agent, start, init)?;
    if on_terminal && moves_cursor {
        event_loop::run(agent, session)
    } else {
        plain::run(agent, session);
        Ok(())
    }
}
