//! Commands that open a conversation: plain `codeagent`, and `acp`.

use std::io::IsTerminal;

use anyhow::Result;

use super::arguments::ChatArgs;
use super::context::Context;
use super::{init, setup};
use crate::domain::Problem;
use crate::engine::Options;
use crate::terminal::chat::{self, ChatStart};

/// A newcomer who has no model yet gets the setup wizard first.
pub fn in_terminal(context: &Context, arguments: ChatArgs) -> Result<u8> {
    if context.json {
        return Err(Problem::usage(
            "a conversation has no JSON form",
            "programs use `codeagent run --json`, or `codeagent acp`",
        ));
    }
    let config = context.config()?;
    let has_model = || {
        arguments.model.is_some()
            || config.file.model.is_some()
            || context.agent.discover(&config).is_some()
    };
    if !arguments.resume && std::io::stdin().is_terminal() && !has_model() {
        setup::wizard(context)?;
    }
    let options = Options {
        model: arguments.model,
        sandbox: arguments.sandbox,
        permission_mode: arguments.permission_mode,
        checks: arguments.checks,
        no_verify: arguments.no_verify,
        ..Options::default()
    };
    let start = ChatStart {
        dir: context.dir.clone(),
        options,
        resume: arguments.resume,
        worktree: arguments.worktree,
    };
    chat::converse(&context.agent, start, init::slash_command)?;
    Ok(0)
}

pub fn in_editor(context: &Context, options: Options) -> Result<u8> {
    crate::acp::serve(context.agent.clone(), options)?;
    Ok(0)
}
