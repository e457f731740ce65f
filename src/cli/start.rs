//! The program from start to exit: parse the command line, run the command, report an error.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::arguments::Cli;
use super::context::Context;
use super::dispatch::dispatch;
use super::failure::{CommandFault, USAGE_EXIT, failure_json, report};
use crate::domain::Problem;
use crate::engine::Agent;
use crate::terminal::{Output, say};

/// The `codeagent` command.
pub fn main() -> ExitCode {
    crate::init();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit_without_command(error),
    };
    start_logging();
    let output = if cli.json {
        Output::Json
    } else {
        Output::Lines
    };
    match run(cli) {
        Ok(code) => code.into(),
        Err(error) => report(&error, output).into(),
    }
}

fn run(cli: Cli) -> Result<u8> {
    let agent = Agent::from_env()?;
    let context = Context {
        agent: agent.with_notice(|why| _ = writeln!(std::io::stderr(), "{why}")),
        dir: cli.dir.clone().unwrap_or(".".into()),
        json: cli.json,
    };
    if !context.dir.is_dir() {
        return Err(Problem::usage(
            format!("{} is not a folder", context.dir.display()),
            "check the path after -C",
        ));
    }
    dispatch(&context, cli)
}

/// The command line was wrong, or it asked for the help or the version.
fn exit_without_command(mut error: clap::Error) -> ExitCode {
    if error.use_stderr() && std::env::args().any(|argument| argument == "--json") {
        _ = error.print();
        let text = error.to_string();
        let first_line = text.lines().next().unwrap_or_default();
        say(failure_json(first_line, None, CommandFault::Usage));
        return USAGE_EXIT.into();
    }
    let is_word = error
        .get(ContextKind::InvalidArg)
        .is_some_and(|word| !word.to_string().starts_with('-'));
    if error.kind() == ErrorKind::UnknownArgument && is_word {
        let tip = "put a text of several words in quotes".into();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error.exit()
}

fn start_logging() {
    if let Ok(name) = std::env::var("CODEAGENT_LOG")
        && let Ok(level) = name.parse::<tracing::Level>()
    {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(level)
            .init();
    }
}
