//! A coding agent that you can leave alone, as a library.
//!
//! [`Agent::create`] makes a [`Run`], and [`Run::drive`] works until it comes to rest. A
//! [`Frontend`] follows its events and answers its approvals; [`Tool`] and [`Provider`] add a tool
//! or a model of your own. The `codeagent` command is built on the same calls.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```

mod acp;
#[doc(hidden)]
pub mod cli;
mod config;
mod context;
pub mod domain;
mod ecosystem;
mod edit;
mod engine;
mod eval;
mod exec;
mod lsp;
mod machine;
mod mcp;
mod net;
mod policy;
mod provider;
mod server;
mod store;
mod syntax;
mod terminal;
mod text;
mod tools;
mod verify;
mod workspace;

pub use config::Variables;
pub use engine::{
    Agent, Applied, Clock, Frontend, Live, Moved, Options, Question, Run, Silent, Task, Tool,
};
pub use exec::Interrupt;
pub use machine::State;
pub use provider::{Completion, Delta, Provider, Request};

/// Call this first in `main`, before any thread starts. Commands run under a second copy of the
/// program, and in that copy this call never returns.
pub fn init() {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == exec::KEEPER_ARGUMENT)
    {
        std::process::exit(i32::from(exec::serve() != std::process::ExitCode::SUCCESS));
    }
    exec::platform::hide_memory();
}
