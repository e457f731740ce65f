//! When a *check* (a test, build or lint command) fails, the model is shown only the *evidence*:
//! the part of the output that says why. This file cuts the output down to that. What each runner
//! prints as headings and as *idle* lines, such as progress, is listed in `crate::ecosystem`.

use std::path::Path;

use crate::context::clip;
use crate::ecosystem::{every, fits};

const EVIDENCE_BYTES_MAX: usize = 5000;

/// The output from the first failure on, without noise. `log` is the file that holds all of it.
pub fn evidence(output: &str, log: Option<&Path>) -> String {
    let text = clip(&telling_lines(output).join("\n"), EVIDENCE_BYTES_MAX).into_owned();
    match log {
        Some(log) if output.len() > EVIDENCE_BYTES_MAX => {
            format!("{text}\n[the whole output is in {}]", log.display())
        }
        _ => text,
    }
}

/// What the current line belongs to, if that is left out.
#[derive(PartialEq)]
enum Skipping {
    Nothing,
    /// A section under a `===` heading that says nothing about failures.
    Section,
    /// A compiler's warning, in output that has errors too.
    Warning,
}

fn telling_lines(output: &str) -> Vec<&str> {
    let has_errors = output.contains("\nerror");
    let mut skipping = Skipping::Nothing;
    let mut kept = Vec::new();
    for line in output[failures_start(output)..].lines() {
        // pytest's headings start with `===`. Go's `=== RUN` only announces a test.
        if line.starts_with("===") && !line.starts_with("=== RUN") {
            let is_noise = every(|one| one.idle_headings).any(|heading| line.contains(heading));
            skipping = if is_noise {
                Skipping::Section
            } else {
                Skipping::Nothing
            };
        } else if line.starts_with("warning: ") {
            if has_errors && skipping == Skipping::Nothing {
                skipping = Skipping::Warning;
            }
        } else if skipping == Skipping::Warning
            && (line.is_empty() || line.starts_with(char::is_alphabetic))
        {
            skipping = Skipping::Nothing;
        }
        if skipping == Skipping::Nothing && !is_noise(line.trim()) {
            kept.push(line);
        }
    }
    kept
}

/// The offset of the line with which a runner opens its list of failures, or else 0.
fn failures_start(output: &str) -> usize {
    let headings = every(|one| one.failure_headings).filter_map(|heading| output.find(heading));
    let Some(heading) = headings.min() else {
        return 0;
    };
    match output[..=heading].rfind('\n') {
        Some(line_break) => line_break + 1,
        None => 0,
    }
}

/// Whether the line is blank, or only reports progress or a pass.
fn is_noise(line: &str) -> bool {
    line.is_empty() || every(|one| one.idle_lines).any(|pattern| fits(line, pattern))
}
