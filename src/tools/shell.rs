//! Turns a command's outcome into what the model reads.

use std::fmt::Write;
use std::path::Path;

use crate::context::{Redactor, clip_ends};
use crate::domain::ToolResult;
use crate::exec::{Exit, LOG_BYTES_MAX, Outcome};

/// What programs say when the sandbox stops them, and what that means.
const BLOCKS: &[(&[&str], &str)] = &[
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
        "The sandbox has no network. If the task needs it, call again with network=true to ask the user.",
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

/// Without colour codes, and with only the last state of each redrawn line.
pub fn clean_output(text: &str) -> String {
    if !text.contains(['\x1b', '\r', '\0']) {
        return text.to_owned();
    }
    let line = |line: &str| {
        let last = line
            .trim_end_matches('\r')
            .rsplit('\r')
            .next()
            .unwrap_or_default();
        // The library drops tabs along with the other control characters.
        last.split('\t')
            .map(strip_ansi_escapes::strip_str)
            .collect::<Vec<_>>()
            .join("\t")
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

pub fn render_outcome(
    outcome: &Outcome,
    job: u64,
    log: &Path,
    bytes_max: usize,
    sandboxed: bool,
    redactor: &Redactor,
) -> ToolResult {
    let clean = |text| redactor.redact(&clean_output(text)).into_owned();
    let head = clean(&outcome.head);
    let tail = clean(&outcome.tail);
    let mut output = if outcome.tail.is_empty() && head.len() <= bytes_max {
        head
    } else {
        let kept = if outcome.total_bytes > LOG_BYTES_MAX {
            format!("its first {} MB are", LOG_BYTES_MAX >> 20)
        } else {
            "all of it is".into()
        };
        let rest = if log.exists() {
            format!("; {kept} in {}", log.display())
        } else {
            String::new()
        };
        let (tail, total) = if tail.is_empty() {
            (&head, head.len() as u64)
        } else {
            (&tail, outcome.total_bytes)
        };
        clip_ends(&head, tail, total, bytes_max, &rest)
    };
    output.truncate(output.trim_end().len());
    let block = BLOCKS
        .iter()
        .find(|(signs, _)| sandboxed && signs.iter().any(|sign| output.contains(sign)));
    let seconds = outcome.duration_ms.div_ceil(1000).saturating_sub(1).max(1);
    let status = match outcome.exit {
        Exit::Code(0) if output.is_empty() => Some("exit 0, no output".to_owned()),
        Exit::Code(0) => None,
        Exit::Code(code) => Some(format!("exit {code}")),
        Exit::Signal(signal) => Some(format!("killed by signal {signal}")),
        Exit::TimedOut => Some(format!(
            "timed out after {seconds} s and was killed; give a longer timeout, or background=true"
        )),
        Exit::OutOfMemory => {
            Some("killed: the container ran out of memory (sandbox.memory_mb)".into())
        }
        Exit::Stopped => Some("stopped before it ended".into()),
        Exit::Running => Some(format!("running as job {job}")),
    };
    let lingers = (outcome.lingers && outcome.exit != Exit::Running)
        .then(|| format!("what it started goes on as job {job}"));
    for note in status
        .into_iter()
        .chain(lingers)
        .chain(block.map(|(_, meaning)| meaning.to_string()))
    {
        _ = write!(
            output,
            "{}[{note}]",
            if output.is_empty() { "" } else { "\n" }
        );
    }
    ToolResult {
        failed: !matches!(outcome.exit, Exit::Code(0) | Exit::Running),
        ..ToolResult::ok(output)
    }
}
