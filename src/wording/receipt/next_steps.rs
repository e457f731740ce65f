//! The commands that a person is likely to want next, each with what it does.

use crate::domain::*;

/// A command without its first word, `codeagent`, and what it does.
type NextStep = (String, &'static str);

pub fn next_steps(summary: &Summary) -> Vec<NextStep> {
    let step = |verb, purpose| run_command(summary, verb, "", purpose);
    if let Some(Unfinished { operation, command }) = &summary.unfinished {
        let command = command.trim_start_matches("codeagent ").to_owned();
        let mut steps = vec![(command, "complete it")];
        if *operation != OperationKind::Undo {
            steps.push(step("undo", "take it back"));
        }
        return steps;
    }
    if summary.disposal.is_some() {
        return vec![step("undo", "take that back")];
    }
    let waits_for_a_server = summary.kind == RunCategory::Queued;
    if summary.status.is_working() || (summary.status == Phase::Queued && !waits_for_a_server) {
        let watch = run_command(summary, "trace", " --follow", "watch it");
        return vec![watch, step("cancel", "end it")];
    }
    let mut steps = ways_on(summary);
    if summary.diff.is_empty() || summary.request.is_some() {
        return steps;
    }
    steps.push(step("diff", "see the changes"));
    if summary.in_place() {
        steps.push(step("rollback", "undo them"));
    } else if is_fit_to_apply(summary) {
        steps.push(step("apply", "take them into your checkout"));
    }
    steps
}

fn run_command(summary: &Summary, verb: &str, rest: &str, purpose: &'static str) -> NextStep {
    (format!("{verb} {}{rest}", summary.run_id), purpose)
}

/// Whether nothing is known against the changes.
fn is_fit_to_apply(summary: &Summary) -> bool {
    match summary.reason {
        Some(Reason::Doubt(Doubt::Skipped | Doubt::NoChecks | Doubt::AlreadyFailing)) => true,
        _ => summary.status == Phase::Finished,
    }
}

/// How a run that is at rest can be made to go on.
fn ways_on(summary: &Summary) -> Vec<NextStep> {
    let step = |verb, rest: &str, purpose| run_command(summary, verb, rest, purpose);
    match (summary.status, summary.reason) {
        (Phase::WaitingApproval, _) if summary.request.is_some() => {
            let then_resume = format!(" && codeagent resume {}", summary.run_id);
            vec![
                step("approve", &then_resume, "allow this one call"),
                step("deny", " \"why\"", "refuse it; then resume"),
            ]
        }
        (Phase::WaitingQuota, _) => vec![step("resume", " --wait", "sleep until then, and go on")],
        (_, Some(Reason::Doubt(doubt))) => after_doubt(summary, doubt),
        (_, Some(Reason::Guard(guard))) => match larger_budget(summary, guard) {
            Some(flag) => vec![step("resume", &flag, "go on with a larger budget")],
            None => vec![say_how_to_go_on(summary)],
        },
        (Phase::Interrupted | Phase::Failed | Phase::WaitingApproval, _) => {
            vec![step("resume", "", "go on from here")]
        }
        (Phase::Queued, _) => vec![("serve".into(), "work through the queue")],
        _ => Vec::new(),
    }
}

fn after_doubt(summary: &Summary, doubt: Doubt) -> Vec<NextStep> {
    let approve = |purpose| run_command(summary, "approve", "", purpose);
    let own_check = run_command(
        summary,
        "verify",
        " --check COMMAND",
        "run a check of your own",
    );
    match doubt {
        Doubt::TestsChanged => vec![approve("accept all that is listed above")],
        Doubt::AlreadyFailing => {
            // Only failures that have names can be remembered.
            let names_tests = |check: &CheckResult| !check.already_failing.is_empty();
            let purpose = if summary.checks.iter().any(names_tests) {
                "accept these failures, now and in later runs"
            } else {
                "accept that for this run"
            };
            vec![approve(purpose), say_how_to_go_on(summary)]
        }
        Doubt::NotCovered => vec![approve("accept those files unchecked"), own_check],
        Doubt::NoChecks => vec![own_check],
        Doubt::ChecksFailed | Doubt::NoChanges => vec![say_how_to_go_on(summary)],
        Doubt::Skipped => Vec::new(),
    }
}

fn say_how_to_go_on(summary: &Summary) -> NextStep {
    run_command(summary, "resume", " \"…\"", "say how to go on")
}

/// The flag that allows about twice what was spent. `None` if the guard is no budget.
fn larger_budget(summary: &Summary, guard: Guard) -> Option<String> {
    let cost = summary.cost_usd.unwrap_or(0.0);
    Some(match guard {
        Guard::Steps => format!(" --max-steps {}", summary.steps.max(10) * 2),
        Guard::ToolCalls => format!(" --max-tool-calls {}", summary.tool_calls.max(10) * 2),
        Guard::Tokens => format!(" --max-tokens {}", summary.usage.total().max(10_000) * 2),
        Guard::Cost => format!(" --max-cost {:.2}", cost.max(0.5) * 2.0),
        Guard::Time => format!(" --max-time {}m", summary.work_ms / 30_000 + 5),
        Guard::Loop | Guard::Denials => return None,
    })
}
