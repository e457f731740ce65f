//! Turns a command's outcome into what the model reads.

use std::fmt::Write;
use std::path::Path;

use crate::context::{Redactor, clip_ends};
use crate::domain::{HostVisit, ToolResult, VisitOutcome, first_few};
use crate::exec::{CommandOutcome, Exit, LOG_BYTES_MAX};

/// What programs say when the sandbox stops them, and what that means.
const SANDBOX_SYMPTOMS: &[(&[&str], &str)] = &[
    (
        &["Read-only file system"],
        "The sandbox allows writes only to the workspace, temporary folders and caches. The user \
         can open more with sandbox.writable.",
    ),
    (
        &[
            "Network is unreachable",
            "Could not resolve",
            "Couldn't resolve",
            "name resolution",
            "EAI_AGAIN",
            "ENETUNREACH",
            "ENOTFOUND",
            "dns error",
            "Name or service not known",
            "network is unreachable",
        ],
        "Only downloads through HTTPS_PROXY leave the sandbox. If the task needs more, call again \
         with network=true to ask the user.",
    ),
    (
        &[
            "Connection refused",
            "ECONNREFUSED",
            "Couldn't connect to server",
            "Cannot connect to the Docker",
        ],
        "In the sandbox, only servers that this run started can be reached. The user can open a \
         host port with sandbox.ports.",
    ),
];

/// Whether the sandbox kept a command from the network. Only then is it blamed for an error.
#[derive(Clone, Copy, PartialEq)]
pub enum Connectivity {
    Sealed,
    Open,
}

/// Without colour codes, and with only the last state of each redrawn line.
pub fn clean_output(text: &str) -> String {
    if !text.contains(['\x1b', '\r', '\0']) {
        return text.to_owned();
    }
    let lines: Vec<String> = text.split('\n').map(clean_line).collect();
    lines.join("\n")
}

fn clean_line(line: &str) -> String {
    let mut drawings = line.trim_end_matches('\r').rsplit('\r');
    let last = drawings.next().unwrap_or_default();
    // The library drops tabs along with the other control characters.
    let cells: Vec<String> = last
        .split('\t')
        .map(strip_ansi_escapes::strip_str)
        .collect();
    cells.join("\t")
}

/// `log` is the file that holds the job's whole output.
pub fn render_outcome(
    outcome: &CommandOutcome,
    job: u64,
    log: &Path,
    bytes_max: usize,
    connectivity: Connectivity,
    redactor: &Redactor,
) -> ToolResult {
    let mut output = fitted_output(outcome, log, bytes_max, redactor);
    output.truncate(output.trim_end().len());
    let mut notes = Vec::new();
    if outcome.exit != Exit::Code(0) || output.is_empty() {
        notes.push(status_note(outcome, job));
    }
    if outcome.lingers && outcome.exit != Exit::Running {
        notes.push(format!("what it started goes on as job {job}"));
    }
    let refusals = refusal_notes(&outcome.visits);
    let is_explained = !refusals.is_empty();
    notes.extend(refusals);
    if connectivity == Connectivity::Sealed
        && !is_explained
        && let Some(advice) = sandbox_advice(&output)
    {
        notes.push(advice.to_owned());
    }
    for note in notes {
        if !output.is_empty() {
            output.push('\n');
        }
        _ = write!(output, "[{note}]");
    }
    match outcome.exit {
        Exit::Code(0) | Exit::Running => ToolResult::ok(output),
        _ => ToolResult::error(output),
    }
}

/// The output, with its middle cut out if it is too long.
fn fitted_output(
    outcome: &CommandOutcome,
    log: &Path,
    bytes_max: usize,
    redactor: &Redactor,
) -> String {
    let clean = |text| redactor.redact(&clean_output(text)).into_owned();
    let head = clean(&outcome.head);
    if outcome.tail.is_empty() && head.len() <= bytes_max {
        return head;
    }
    let where_to_find = if !log.exists() {
        String::new()
    } else if outcome.total_bytes > LOG_BYTES_MAX {
        let megabytes = LOG_BYTES_MAX >> 20;
        format!("; its first {megabytes} MB are in {}", log.display())
    } else {
        format!("; all of it is in {}", log.display())
    };
    let tail = clean(&outcome.tail);
    if tail.is_empty() {
        clip_ends(&head, &head, head.len() as u64, bytes_max, &where_to_find)
    } else {
        clip_ends(&head, &tail, outcome.total_bytes, bytes_max, &where_to_find)
    }
}

fn status_note(outcome: &CommandOutcome, job: u64) -> String {
    match outcome.exit {
        Exit::Code(0) => "exit 0, no output".into(),
        Exit::Code(code) => format!("exit {code}"),
        Exit::Signal(signal) => format!("killed by signal {signal}"),
        Exit::TimedOut => {
            // The time that the kill took is left out.
            let seconds = outcome.duration_ms.div_ceil(1000).saturating_sub(1).max(1);
            format!(
                "timed out after {seconds} s and was killed; give a longer timeout, or \
                 background=true"
            )
        }
        Exit::OutOfMemory => "killed: out of memory (sandbox.memory_mb)".into(),
        Exit::Stopped => "stopped before it ended".into(),
        Exit::Running => format!("running as job {job}"),
    }
}

/// Programs seldom show the proxy's own answer, so the model is told what it refused.
fn refusal_notes(visits: &[HostVisit]) -> Vec<String> {
    let mut notes = Vec::new();
    for (refusal, advice) in [
        (
            VisitOutcome::Unlisted,
            "not allowed; to ask the user, call again with it in `hosts`",
        ),
        (VisitOutcome::Upload, "only downloads are allowed"),
        (
            VisitOutcome::Private,
            "a private address; the user can list it in network.allow",
        ),
    ] {
        let refused = visits.iter().filter(|visit| visit.outcome == refusal);
        let hosts: Vec<&str> = refused.map(|visit| visit.host.as_str()).collect();
        if !hosts.is_empty() {
            notes.push(format!(
                "The sandbox refused {}: {advice}",
                first_few(&hosts, 5)
            ));
        }
    }
    notes
}

fn sandbox_advice(output: &str) -> Option<&'static str> {
    for (symptoms, advice) in SANDBOX_SYMPTOMS {
        if symptoms.iter().any(|symptom| output.contains(symptom)) {
            return Some(advice);
        }
    }
    None
}
