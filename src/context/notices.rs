//! What we tell the model in our own voice.

use std::fmt::Write;

use crate::domain::{
    CheckResult, CheckStatus, Doubt, ErrorClass, Mode, ModelError, Report, first_few,
};

const NAMES_MAX: usize = 12;
const NOT_DONE: &str = "We ran the checks, and the task is not done.";

pub fn is_evidence(notice: &str) -> bool {
    notice.starts_with(NOT_DONE)
}

pub fn instructions(path: &std::path::Path, text: &str) -> String {
    format!(
        "Instructions from {}, for the files in that folder:\n{text}",
        path.display()
    )
}

/// The prompt stays as it is, so the model hears of a new mode in the history.
pub fn mode_notice(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => {
            "From now on you may only read. Investigate, and answer or propose a plan."
        }
        Mode::Ask => "From now on you may change files; the user approves each change.",
        Mode::WorkspaceWrite => "From now on you may change files.",
    }
}

pub fn plan_notice(then: Mode) -> String {
    format!("Propose a plan. If the user accepts it, the mode will be {then}")
}

/// For the failures that are the model's own doing.
pub fn after_failure(error: &ModelError) -> Option<String> {
    match error.class {
        ErrorClass::Truncated => Some(
            "Your last reply ran into the output limit and was discarded; none of its calls ran. Go on in smaller steps.".into(),
        ),
        ErrorClass::BadCall => Some(format!("Your last tool call was malformed and did not run: {}", super::clip(&error.message, 400))),
        _ => None,
    }
}

pub fn send_back(reason: Doubt, report: &Report) -> String {
    let checks = describe_checks(&report.checks);
    match reason {
        Doubt::TestsChanged => format!(
            "{NOT_DONE} They pass, but they now demand less than at the start:\n- {}\n\
             Restore them and fix the code. If the task calls for these changes, keep them and \
             say why; a person will decide.",
            report.test_changes.join("\n- ")
        ),
        Doubt::AlreadyFailing => format!(
            "{NOT_DONE}\n{checks}These failures were there before your change. If they are part of the \
             task, fix them. If not, leave them and say so."
        ),
        _ => format!("{NOT_DONE}\n{checks}Fix the cause."),
    }
}

pub fn describe_checks(checks: &[CheckResult]) -> String {
    let mut text = String::new();
    // These decide nothing, and would only invite an install.
    let is_absent =
        |check: &&CheckResult| check.advisory && check.status == CheckStatus::Unavailable;
    for check in checks.iter().filter(|check| !is_absent(check)) {
        let status = match check.status {
            CheckStatus::Fail if !check.blocks() => "fails as it did at the start".to_owned(),
            status => status.to_string(),
        };
        _ = writeln!(text, "`{}`: {status}", check.command);
        for (label, names) in [
            ("Newly failing", &check.newly_failing),
            ("Already failing at the start", &check.already_failing),
            ("Flaky", &check.flaky),
        ] {
            if !names.is_empty() {
                _ = writeln!(text, "{label}: {}", first_few(names, NAMES_MAX));
            }
        }
        if check.blocks() || check.status == CheckStatus::Unavailable {
            _ = writeln!(text, "{}", check.evidence.trim_end());
        }
    }
    text
}
