//! A coding agent that you can leave alone, as a library.
//!
//! [`Agent::create`] makes a [`Run`], and [`Run::drive`] works until it comes to rest. A
//! [`Frontend`] follows its events and answers its approvals; [`Tool`] and [`Provider`] add a tool
//! or a model of your own. [`State`] is a read-only view of a run, and every call that can fail
//! returns an [`Error`]. The `codeagent` command is built on the same calls.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! # Features
//!
//! All three are on by default, and the library needs none of them.
//!
//! - `terminal`: the `codeagent` command, with the conversation, ACP and the evaluation suite.
//! - `server`: the command's `serve`, with the HTTP API and the page. It needs `terminal`.
//! - `docker`: the Docker sandbox. Without it, a run that asks for that sandbox fails.

#![warn(missing_docs, unnameable_types)]
#![cfg_attr(
    not(all(feature = "terminal", feature = "server", feature = "docker")),
    allow(
        dead_code,
        unused_imports,
        reason = "some code serves only a feature that is off"
    )
)]

#[cfg(feature = "terminal")]
mod acp;
#[cfg(feature = "terminal")]
#[doc(hidden)]
pub mod cli;
mod config;
mod context;
pub mod domain;
mod ecosystem;
mod edit;
mod engine;
#[cfg(feature = "terminal")]
mod eval;
mod exec;
mod lsp;
mod machine;
mod mcp;
mod net;
mod policy;
mod provider;
mod proxy;
#[cfg(feature = "server")]
mod server;
mod store;
mod syntax;
#[cfg(feature = "terminal")]
mod terminal;
mod text;
mod tools;
mod verify;
#[cfg(feature = "terminal")]
mod wording;
mod workspace;

pub use config::Variables;
pub use domain::{Error, ErrorKind};
pub use engine::{
    Agent, Applied, Clock, Frontend, Live, Moved, Options, Question, Run, Silent, Task, Tool,
};
pub use exec::Interrupt;
pub use machine::{Illegal, State};
pub use provider::{Allowance, Completion, Delta, LimitGauge, Provider, Request};

/// Call this first in `main`, before any thread starts. Commands run under a second copy of the
/// program, and in that copy this call never returns.
pub fn init() {
    let first_argument = std::env::args_os().nth(1).unwrap_or_default();
    if first_argument == exec::KEEPER_ARGUMENT {
        let has_failed = exec::serve() != std::process::ExitCode::SUCCESS;
        std::process::exit(i32::from(has_failed));
    }
    if first_argument == exec::LISTEN_ARGUMENT {
        std::process::exit(i32::from(exec::pass_listeners().is_err()));
    }
    exec::platform::hide_memory();
}
