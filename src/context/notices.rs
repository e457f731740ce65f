//! What we tell the model in our own voice.

use std::fmt::Write;

use crate::domain::{
    CheckResult, CheckStatus, Doubt, ErrorClass, Mode, ModelError, Report, first_few, first_paths,
};

const NAMES_MAX: usize = 12;

/// Presents the instruction file of a folder that the model has entered.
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

/// Opens plan mode. `then` is the mode once the plan is accepted.
pub fn plan_notice(then: Mode) -> String {
    format!("Propose a plan. If the user accepts it, the mode will be {then}")
}

/// The result of a call that no one is there to approve.
pub fn detour_notice(reason: &str) -> String {
    format!(
        "Not run: it needs approval ({reason}), and no one is there. Find another way, or repeat \
         this exact call to wait for a person."
    )
}

/// What to tell the model about a failed request. `None` unless the failure is the model's own
/// doing.
pub fn after_failure(error: &ModelError) -> Option<String> {
    match error.class {
        ErrorClass::Truncated => Some(
            "Your last reply ran into the output limit and was discarded; none of its calls ran. \
             Go on in smaller steps."
                .into(),
        ),
        ErrorClass::BadCall => Some(format!(
            "Your last tool call was malformed and did not run: {}",
            super::clip(&error.message, 400)
        )),
        _ => None,
    }
}

/// Names the tests that failed before the run changed anything.
pub fn old_failures(command: &str, tests: &[&String]) -> String {
    format!(
        "Before any change, these fail in `{command}`: {}. Fix only those that the task is about.",
        first_few(tests, NAMES_MAX)
    )
}

/// Tells the model why the gate has not accepted its work.
pub fn send_back(reason: Doubt, report: &Report) -> String {
    let results = describe_report(report, Some(reason));
    format!("We ran the checks, and the task is not done.\n{results}")
}

/// The checks' results and what to do about them. It names every doubt at once, as the gate never
/// sends the same files back twice.
pub fn describe_report(report: &Report, doubt: Option<Doubt>) -> String {
    let mut text = describe_checks(&report.checks);
    match doubt {
        None | Some(Doubt::NoChanges | Doubt::Skipped) => return text,
        Some(Doubt::ChecksFailed) => return text + "Fix the cause.",
        Some(Doubt::NoChecks) => text.push_str("No test ran, or a check could not.\n"),
        Some(Doubt::TestsChanged) => {
            _ = writeln!(
                text,
                "The checks now demand less than at the start:\n- {}\n\
                 Restore them and fix the code. If the task calls for these changes, keep them and \
                 say why; a person will decide.",
                report.test_changes.join("\n- ")
            );
        }
        Some(Doubt::AlreadyFailing | Doubt::NotCovered) => {}
    }
    if report.checks.iter().any(CheckResult::blocks) {
        text.push_str(
            "Those failures were there before your change. If they are part of the task, fix them. \
             If not, leave them and say so.\n",
        );
    }
    if doubt == Some(Doubt::AlreadyFailing) {
        for note in &report.notes {
            _ = writeln!(text, "{note}");
        }
    }
    if !report.not_covered.is_empty() && !report.coverage_waived {
        _ = writeln!(
            text,
            "No build or test exercised: {}. Add a test that does, or a command with run_checks \
             (`add`). If neither makes sense, say why; a person will decide.",
            first_paths(&report.not_covered, NAMES_MAX)
        );
    }
    text
}

fn describe_checks(checks: &[CheckResult]) -> String {
    let mut text = String::new();
    // An advisory check whose program is missing decides nothing, and would invite an install.
    let is_absent = |check: &&CheckResult| {
        check.advisory && !check.added && check.status == CheckStatus::Unavailable
    };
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
            if let Some(obstacle) = &check.obstacle {
                _ = writeln!(text, "{obstacle} Only the user can set that.");
            }
        }
    }
    text
}
