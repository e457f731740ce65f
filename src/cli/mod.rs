//! The command line. It parses, calls the engine, and prints.

mod arguments;
mod batch;
mod changes;
mod demo;
mod doctor;
mod init;
mod inspect;
mod project;
mod services;
mod setup;
mod work;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use console::style;
use serde_json::json;

use crate::domain::{ApplyOptions, Halt, Problem};
use crate::engine::Agent;
use crate::terminal::{Output, say, text::safe};
use arguments::{Cli, Command};

const USAGE_EXIT: u8 = 2;
const INTERRUPTED_EXIT: u8 = 130;

/// What every command gets.
pub struct Context {
    agent: Agent,
    dir: PathBuf,
    json: bool,
}

impl Context {
    fn output(&self) -> Output {
        if self.json {
            Output::Json
        } else {
            Output::Lines
        }
    }

    /// Prints `data` for a program, or else the lines for a person.
    fn show(&self, data: impl serde::Serialize, lines: impl FnOnce() -> Vec<String>) -> Result<u8> {
        if self.json {
            say(serde_json::to_string(&data)?);
        } else {
            for line in lines() {
                say(line);
            }
        }
        Ok(0)
    }
}

pub fn main() -> ExitCode {
    crate::init();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr() && std::env::args().any(|argument| argument == "--json") =>
        {
            _ = error.print();
            say(failure_json(
                error.to_string().lines().next().unwrap_or_default(),
                None,
                true,
            ));
            return USAGE_EXIT.into();
        }
        Err(mut error) => {
            use clap::error::{ContextKind, ContextValue, ErrorKind};
            let is_word = error
                .get(ContextKind::InvalidArg)
                .is_some_and(|word| !word.to_string().starts_with('-'));
            if error.kind() == ErrorKind::UnknownArgument && is_word {
                let tip = "put a text of several words in quotes".into();
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
            }
            error.exit()
        }
    };
    if let Some(level) = std::env::var("CODEAGENT_LOG")
        .ok()
        .and_then(|level| level.parse::<tracing::Level>().ok())
    {
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_max_level(level)
            .init();
    }
    let json = cli.json;
    let context = Agent::from_env().map(|agent| Context {
        agent: agent.with_notice(|why| _ = writeln!(std::io::stderr(), "{why}")),
        dir: cli.dir.clone().unwrap_or(".".into()),
        json,
    });
    context
        .and_then(|context| dispatch(&context, cli))
        .unwrap_or_else(|error| report(&error, json))
        .into()
}

fn dispatch(context: &Context, cli: Cli) -> Result<u8> {
    if !context.dir.is_dir() {
        return Err(Problem::usage(
            format!("{} is not a folder", context.dir.display()),
            "check the path after -C",
        ));
    }
    let Some(command) = cli.command else {
        return services::chat(context, cli.chat);
    };
    match command {
        Command::Run(run) => work::run(context, run),
        Command::Ask(ask) => work::ask(context, ask),
        Command::Resume(resume) => work::resume(context, resume),
        Command::Fork(fork) => work::fork(context, fork),
        Command::Verify(verify) => work::verify(context, verify),
        Command::Approve { id } => work::approve(context, &id),
        Command::Deny { id, note } => work::deny(context, &id, note),
        Command::Cancel { id } => work::cancel(context, &id),
        Command::Status(status) => inspect::status(context, status),
        Command::Trace(trace) => inspect::trace(context, trace),
        Command::Diff { id, stat } => changes::diff(context, &id, stat),
        Command::Apply { id, commit, force } => {
            changes::apply(context, &id, ApplyOptions { commit, force })
        }
        Command::Undo { id, partial } => changes::undo(context, &id, partial.into()),
        Command::Discard { id, partial } => changes::discard(context, &id, partial.into()),
        Command::Rollback {
            id,
            to,
            undo,
            partial,
        } => changes::rollback(context, &id, to, undo, partial.into()),
        Command::Export { id, file, output } => changes::export(context, &id, file.or(output)),
        Command::Import { file } => changes::import(context, &file),
        Command::Gc => changes::gc(context),
        Command::Demo => demo::run(context),
        Command::Init {
            allow_old_failures: true,
        } => init::init(context, init::OldFailures::Accept),
        Command::Init { .. } => init::init(context, init::OldFailures::Offer),
        Command::Trust { revoke } => project::trust(context, revoke),
        Command::Config => project::config(context),
        Command::SystemPrompt { options } => project::system_prompt(context, options),
        Command::Permissions(command) => project::permissions(context, command),
        Command::Mcp(command) => project::mcp(context, command),
        Command::Setup => setup::wizard(context),
        Command::Key(command) => setup::key(context, command),
        Command::Doctor => doctor::run(context),
        Command::Eval(eval) => services::eval(context, eval),
        Command::Serve(serve) => services::serve(context, serve),
        Command::Schedule(command) => services::schedule(context, command),
        Command::Acp { options } => services::acp(context, options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "codeagent", &mut script);
            _ = std::io::stdout().write_all(&script);
            Ok(0)
        }
        Command::Man { folder } => {
            match folder {
                Some(folder) => std::fs::create_dir_all(&folder)
                    .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))?,
                None => _ = clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout()),
            }
            Ok(0)
        }
    }
}

/// In the shape of a run's result, so that a script needs one way to read the last line.
fn failure_json(message: &str, hint: Option<&str>, usage: bool) -> serde_json::Value {
    json!({
        "type": "result",
        "run_id": null,
        "status": "failed",
        "reason": if usage { "usage" } else { "system" },
        "message": message,
        "hint": hint,
    })
}

fn report(error: &anyhow::Error, json: bool) -> u8 {
    let problem = error.downcast_ref::<Problem>();
    let message = format!("{error:#}");
    let hint = problem.map(|problem| problem.hint.as_str());
    let usage = problem.is_some_and(|problem| problem.usage);
    if json {
        let mut failure = failure_json(&message, hint, usage);
        failure["run_id"] = json!(error.downcast_ref::<work::During>().map(|during| &during.0));
        say(failure);
    }
    let hint = hint
        .map(|hint| format!("{} {}\n", style("hint:").for_stderr().bold(), safe(hint)))
        .unwrap_or_default();
    _ = write!(
        std::io::stderr(),
        "{} {}\n{hint}",
        style("error:").for_stderr().red().bold(),
        safe(&message)
    );
    if usage {
        USAGE_EXIT
    } else if error.is::<Halt>() {
        INTERRUPTED_EXIT
    } else {
        1
    }
}
