//! How an error reaches a person or a program, and which exit code it gets.

use std::io::Write;

use console::style;
use serde_json::json;

use crate::domain::{Halt, Problem, RunId, cause};
use crate::terminal::{Output, say};
use crate::wording::text::safe;

pub const FAILED_EXIT: u8 = 1;
pub const USAGE_EXIT: u8 = 2;
pub const INTERRUPTED_EXIT: u8 = 130;

/// Whose fault an error is.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandFault {
    /// The command line or the settings are wrong.
    Usage,
    System,
}

/// Added to an error, to name the run that it belongs to.
#[derive(Debug)]
pub struct DuringRun(pub RunId);

impl std::fmt::Display for DuringRun {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "run {}", self.0)
    }
}

/// In the shape of a run's result, so that a script needs one way to read the last line.
pub fn failure_json(message: &str, hint: Option<&str>, fault: CommandFault) -> serde_json::Value {
    json!({
        "type": "result",
        "run_id": null,
        "status": "failed",
        "reason": fault,
        "message": message,
        "hint": hint,
    })
}

/// Prints the error on standard error, and for a program also as JSON. Returns the exit code.
pub fn report(error: &anyhow::Error, output: Output) -> u8 {
    let problem = cause::<Problem>(error);
    let message = format!("{error:#}");
    let hint = problem.map(|problem| problem.hint.as_str());
    let fault = match problem {
        Some(problem) if problem.usage => CommandFault::Usage,
        _ => CommandFault::System,
    };
    if output == Output::Json {
        let mut failure = failure_json(&message, hint, fault);
        if let Some(DuringRun(id)) = cause::<DuringRun>(error) {
            failure["run_id"] = json!(id);
        }
        say(failure);
    }
    let label = style("error:").for_stderr().red().bold();
    let mut text = format!("{label} {}\n", safe(&message));
    if let Some(hint) = hint {
        let label = style("hint:").for_stderr().bold();
        text.push_str(&format!("{label} {}\n", safe(hint)));
    }
    _ = write!(std::io::stderr(), "{text}");
    match fault {
        CommandFault::Usage => USAGE_EXIT,
        CommandFault::System if cause::<Halt>(error).is_some() => INTERRUPTED_EXIT,
        CommandFault::System => FAILED_EXIT,
    }
}
