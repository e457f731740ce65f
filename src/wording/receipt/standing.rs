//! Where a run stands and what it has spent, each in one line.

use console::style;

use crate::domain::*;
use crate::wording::text::{self, safe, thousands};

/// The outcome in a person's words.
pub fn headline(summary: &Summary) -> String {
    headline_with(summary, "finished")
}

/// The headline with "verified" for "finished": for a conversation, which goes on, and for a
/// checkout, in which only the checks ran.
pub fn verified_headline(summary: &Summary) -> String {
    headline_with(summary, "verified")
}

/// The same, in the colour of the status.
pub fn styled_verified_headline(summary: &Summary) -> String {
    styled_status(summary.status, verified_headline(summary))
}

fn headline_with(summary: &Summary, word_for_finished: &str) -> String {
    let status = match summary.status {
        Phase::Finished => word_for_finished.to_owned(),
        other => other.to_string(),
    };
    if let Some(Unfinished { operation, .. }) = &summary.unfinished {
        return format!(
            "{status}, but its {operation} has not ended, and may have moved only some files"
        );
    }
    // As in "waiting for approval".
    let status = status.replace('_', " for ");
    let meaning = meaning(summary);
    if meaning.is_empty() {
        status
    } else {
        format!("{status}: {}", safe(&meaning))
    }
}

fn meaning(summary: &Summary) -> String {
    let message = summary.message.as_deref().unwrap_or_default();
    match (summary.status, summary.reason) {
        (Phase::Finished, _) => finished_with(summary),
        (_, Some(Reason::Doubt(doubt))) => meaning_of_doubt(summary, doubt).into(),
        (_, Some(Reason::Guard(Guard::Loop))) => "the model kept repeating itself".into(),
        (_, Some(Reason::Guard(Guard::Denials))) => "call after call was denied".into(),
        (_, Some(Reason::Guard(budget))) => {
            let budget = budget.to_string().replace('_', " ");
            format!("the budget for {budget} is spent")
        }
        (_, Some(Reason::Crashed)) => "its process is gone".into(),
        (Phase::WaitingQuota, _) => {
            let time = summary
                .resume_at
                .map(|at| text::local_time(at.as_millisecond()));
            format!("until {}: {message}", time.unwrap_or_default())
        }
        (Phase::WaitingApproval, _) if summary.request.is_none() => {
            "answered, and ready to resume".into()
        }
        (_, Some(Reason::Failure(_)) | None) => message.to_owned(),
    }
}

fn meaning_of_doubt(summary: &Summary, doubt: Doubt) -> &'static str {
    let could_not_run =
        |check: &CheckResult| !check.advisory && check.status == CheckStatus::Unavailable;
    match doubt {
        Doubt::ChecksFailed => "checks fail",
        Doubt::AlreadyFailing => "checks that failed at the start still fail",
        Doubt::NoChecks if summary.checks.is_empty() => {
            "no checks were found, so nothing shows that it works"
        }
        Doubt::NoChecks if summary.checks.iter().any(could_not_run) => "a check could not run",
        Doubt::NoChecks => "no test ran, so nothing shows that it works",
        Doubt::NoChanges => "nothing was changed",
        Doubt::TestsChanged => "the checks demand less than before",
        Doubt::NotCovered => "no check exercised a part of the change",
        Doubt::Skipped => "checks were skipped",
    }
}

/// Why a finished run counts as finished.
fn finished_with(summary: &Summary) -> String {
    let mut text = "the checks pass".to_owned();
    let has_a_pass = |check: &CheckResult| {
        let has_passing_tests = check.counts.is_some_and(|counts| counts.passed > 0);
        !check.advisory && (check.status == CheckStatus::Pass || has_passing_tests)
    };
    if !summary.checks.is_empty() && !summary.checks.iter().any(has_a_pass) {
        text = "accepted, though the checks fail as they did at the start".into();
    } else if summary.checks.iter().any(|check| check.accepted) {
        text.push_str(", but for old failures that were accepted");
    }
    if !summary.test_changes.is_empty() {
        text.push_str(", with changes to tests that were accepted");
    }
    text
}

/// The text in the colour of the status.
pub fn styled_status(status: Phase, text: impl std::fmt::Display) -> String {
    let coloured = match status {
        Phase::Finished | Phase::Answered => style(text).green(),
        Phase::Failed => style(text).red(),
        Phase::Queued | Phase::Cancelled => style(text).dim(),
        status if status.is_working() => style(text).cyan(),
        _ => style(text).yellow(),
    };
    coloured.bold().to_string()
}

/// Steps, time, tokens and cost.
pub fn spending(summary: &Summary) -> String {
    let tokens = if summary.model.starts_with("replay/") {
        "replayed, no model".to_owned()
    } else {
        format!(
            "{} tokens in ({} cached), {} out · {}",
            thousands(summary.usage.input),
            thousands(summary.usage.cached),
            thousands(summary.usage.output),
            text::dollars(summary.cost_usd)
        )
    };
    let steps = count(summary.steps as usize, "step");
    format!("{steps} · {} · {tokens}", text::span(summary.work_ms))
}
