//! Cuts a check's output down to what says why it failed.

use std::path::Path;

use crate::context::clip;
use crate::ecosystem::{every, fits};

const EVIDENCE_BYTES_MAX: usize = 5000;
pub fn evidence(output: &str, log: Option<&Path>) -> String {
    let mut kept = Vec::new();
    let mut skipping = Skipping::Nothing;
    let has_errors = output.contains("\nerror");
    for line in output[failures_start(output)..].lines() {
        if line.starts_with("===") && !line.starts_with("=== RUN") {
            let is_idle = every(|one| one.idle_headings).any(|heading| line.contains(heading));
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
    let headings = every(|one| one.failure_headings).filter_map(|heading| output.find(heading));
    let Some(heading) = headings.min() else {
        return 0;
    };
    output[..=heading].rfind('\n').map_or(0, |end| end + 1)
}

fn is_idle(line: &str) -> bool {
    line.is_empty() || every(|one| one.idle_lines).any(|pattern| fits(line, pattern))
}
