//! Cuts a check's output down to what says why it failed.

use std::path::Path;

use crate::context::clip;

const EVIDENCE_BYTES_MAX: usize = 5000;
/// The output from the first of these on is about the failures.
const FAILURE_HEADINGS: &[&str] = &[
    "= FAILURES =",
    "= ERRORS =",
    "\nfailures:\n",
    "\n======================================================================\n",
    "failing tests:",
    " failing\n",
];
/// Each starts a part that goes on until the next line of `=`.
const IDLE_HEADINGS: &[&str] = &["warnings summary", "slowest ", "tests coverage", "= PASSES"];
const IDLE_STARTS: &[&str] = &[
    "ok ",
    "✔",
    "✓",
    "--- PASS",
    "--- SKIP",
    "=== RUN",
    "=== PAUSE",
    "=== CONT",
    "PASS ",
    "PASS: ",
    "PASSED ",
    "SKIP: ",
    "SKIPPED ",
    "XFAIL ",
    "XPASS ",
    "Compiling ",
    "# Subtest:",
    "TAP version",
    "duration_ms:",
    "type: 'test'",
    "-- Performing",
    "-- Detecting",
    "-- Check",
    "checking ",
    "Start ",
];
const IDLE_PARTS: &[&str] = &[
    " ... ok",
    " ... ignored",
    " ... skipped",
    "(node:internal/",
    "(node:async_hooks",
    "%] Building ",
    "%] Linking ",
    "%] Built target",
    "...   Passed ",
];

pub fn evidence(output: &str, log: Option<&Path>) -> String {
    let mut kept = Vec::new();
    let mut skipping = Skipping::Nothing;
    let has_errors = output.contains("\nerror");
    for line in output[failures_start(output)..].lines() {
        if line.starts_with("===") && !line.starts_with("=== RUN") {
            let is_idle = IDLE_HEADINGS.iter().any(|heading| line.contains(heading));
            skipping = if is_idle {
                Skipping::Part
            } else {
                Skipping::Nothing
            };
        } else if has_errors && line.starts_with("warning: ") && skipping == Skipping::Nothing {
            skipping = Skipping::Warning;
        } else if skipping == Skipping::Warning
            && (line.is_empty() || line.starts_with(char::is_alphabetic))
            && !line.starts_with("warning: ")
        {
            skipping = Skipping::Nothing;
        }
        if skipping == Skipping::Nothing && !is_idle(line.trim()) {
            kept.push(line);
        }
    }
    let text = clip(&kept.join("\n"), EVIDENCE_BYTES_MAX).into_owned();
    match log {
        Some(log) if output.len() > EVIDENCE_BYTES_MAX => {
            format!("{text}\n[the whole output is in {}]", log.display())
        }
        _ => text,
    }
}

#[derive(PartialEq)]
enum Skipping {
    Nothing,
    Part,
    Warning,
}

fn failures_start(output: &str) -> usize {
    let headings = FAILURE_HEADINGS
        .iter()
        .filter_map(|heading| output.find(heading));
    let Some(heading) = headings.min() else {
        return 0;
    };
    output[..=heading].rfind('\n').map_or(0, |end| end + 1)
}

fn is_idle(line: &str) -> bool {
    ["", "---", "..."].contains(&line)
        || IDLE_STARTS.iter().any(|start| line.starts_with(start))
        || IDLE_PARTS.iter().any(|part| line.contains(part))
}
