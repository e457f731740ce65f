//! Where a run stands, the evidence for it, and what to do next.

use console::style;

use super::narrator::{counts, mark};
use super::text::{self, one_line, safe, thousands};
use crate::domain::*;

const FILES_MAX: usize = 12;
const NAMES_MAX: usize = 6;
const EVIDENCE_LINES_MAX: usize = 12;

/// The outcome in a person's words.
pub fn headline(summary: &Summary) -> String {
    if let Some(Unfinished { operation, .. }) = &summary.unfinished {
        return format!(
            "{}, but its {operation} has not ended, and may have moved only some files",
            summary.status
        );
    }
    let reason = summary.reason.as_deref().unwrap_or_default();
    let message = summary.message.as_deref().unwrap_or_default();
    let meaning = match (summary.status, reason) {
        (Phase::Finished, _) => finished_with(summary),
        (_, "checks_failed") => "checks fail".into(),
        (_, "already_failing") => "checks that failed at the start still fail".into(),
        (_, "no_checks") if summary.checks.is_empty() => {
            "no checks were found, so nothing shows that it works".into()
        }
        (_, "no_checks")
            if summary
                .checks
                .iter()
                .any(|check| !check.advisory && check.status == CheckStatus::Unavailable) =>
        {
            "a check could not run".into()
        }
        (_, "no_checks") => "no test ran, so nothing shows that it works".into(),
        (_, "no_changes") => "nothing was changed".into(),
        (_, "tests_changed") => "the checks demand less than before".into(),
        (_, "not_covered") => "no check exercised a part of the change".into(),
        (_, "skipped") => "checks were skipped".into(),
        (_, "loop") => "the model kept repeating itself".into(),
        (_, "denials") => "call after call was denied".into(),
        (_, "crashed") => "its process is gone".into(),
        (Phase::Stopped, budget) => format!("the budget for {} is spent", budget.replace('_', " ")),
        (Phase::WaitingQuota, _) => format!(
            "until {}: {message}",
            summary
                .resume_at
                .map(|at| text::local_time(at.as_millisecond()))
                .unwrap_or_default()
        ),
        (Phase::WaitingApproval, _) if summary.request.is_none() => {
            "answered, and ready to resume".into()
        }
        _ => message.to_owned(),
    };
    let status = summary.status.to_string().replace('_', " for ");
    if meaning.is_empty() {
        status
    } else {
        format!("{status}: {}", safe(&meaning))
    }
}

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

pub fn styled_status(status: Phase, text: impl std::fmt::Display) -> String {
    match status {
        Phase::Finished | Phase::Answered => style(text).green(),
        Phase::Failed => style(text).red(),
        Phase::Queued | Phase::Cancelled => style(text).dim(),
        status if status.is_working() => style(text).cyan(),
        _ => style(text).yellow(),
    }
    .bold()
    .to_string()
}

fn groups(check: &CheckResult) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
    let old_label = if check.accepted {
        "known failures"
    } else {
        "already failing"
    };
    let groups = [
        ("fixed", &check.fixed),
        ("newly failing", &check.newly_failing),
        (old_label, &check.already_failing),
        ("flaky", &check.flaky),
    ];
    groups.into_iter().filter(|(_, names)| !names.is_empty())
}

fn outcome(check: &CheckResult) -> String {
    match (check.status, counts(check.counts)) {
        (CheckStatus::Fail, counts) if check.accepted && !counts.is_empty() => counts,
        (CheckStatus::Fail, _) if !check.blocks() => "fails, no worse than before".into(),
        (CheckStatus::Skipped | CheckStatus::Unavailable, _) => format!(
            "{}: {}",
            check.status,
            one_line(check.evidence.lines().last().unwrap_or_default(), 240)
        ),
        (status, counts) if counts.is_empty() => status.to_string(),
        (_, counts) => counts,
    }
}

fn new_tests(summary: &Summary) -> Option<&'static str> {
    summary.new_tests_fail_without_change.map(|fail| {
        if fail {
            "the new tests fail without the change"
        } else {
            "the new tests pass without the change too"
        }
    })
}

pub fn check_lines(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for check in &summary.checks {
        let sign = if check.status == CheckStatus::Pass || check.blocks() {
            mark(!check.blocks())
        } else {
            style("-").yellow().to_string()
        };
        let place = check
            .name
            .split_once(' ')
            .filter(|(_, dir)| dir.parse::<u32>().is_err())
            .map(|(_, dir)| format!(" in {dir}"))
            .unwrap_or_default();
        lines.push(format!(
            "  {sign} {}{}{} {}",
            one_line(&check.command, 160),
            safe(&place),
            if check.added {
                " (added by the model)"
            } else {
                ""
            },
            style(outcome(check)).dim()
        ));
        lines.extend(
            groups(check).map(|(label, names)| {
                format!("    {label}: {}", safe(&first_few(names, NAMES_MAX)))
            }),
        );
        if check.blocks() && groups(check).all(|(label, _)| label == "fixed") {
            let evidence: Vec<_> = check.evidence.lines().collect();
            lines.extend(
                evidence[evidence.len().saturating_sub(EVIDENCE_LINES_MAX)..]
                    .iter()
                    .map(|line| style(format!("    {}", safe(line))).dim().to_string()),
            );
        }
    }
    for obstacle in summary
        .checks
        .iter()
        .filter(|check| !check.accepted)
        .flat_map(|check| &check.obstacle)
    {
        lines.push(format!(
            "  {} {}",
            style("!").yellow().bold(),
            safe(&obstacle.to_string())
        ));
    }
    lines.extend(new_tests(summary).map(|text| format!("    {text}")));
    if !summary.not_covered.is_empty() {
        let names = first_paths(&summary.not_covered, FILES_MAX);
        lines.push(format!(
            "  {} no build or test exercised: {}",
            style("!").yellow().bold(),
            safe(&names)
        ));
    }
    for fact in summary.test_changes.iter().take(FILES_MAX) {
        lines.push(format!("  {} {}", style("!").yellow().bold(), safe(fact)));
    }
    if summary.test_changes.len() > FILES_MAX {
        lines.push("    and more, which `status --json` lists".into());
    }
    lines
}

pub fn stat_lines(files: &[DiffStat]) -> Vec<String> {
    let line = |file: &DiffStat| {
        format!(
            "  {} {} {}",
            one_line(&file.path, 200),
            style(format!("+{}", file.added)).green(),
            style(format!("-{}", file.removed)).red()
        )
    };
    let more = files
        .len()
        .checked_sub(FILES_MAX + 1)
        .map(|more| format!("  and {}", count(more + 1, "more file")));
    files.iter().take(FILES_MAX).map(line).chain(more).collect()
}

pub fn unclear_lines(files: &[Unclear]) -> Vec<String> {
    if files.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!(
        "{} Either you or the run changed these, so they count as yours:",
        style("!").yellow().bold()
    )];
    for Unclear { path, copy } in files.iter().take(FILES_MAX) {
        let before = copy
            .as_ref()
            .map(|copy| format!(" (as it was before: {})", copy.display()));
        lines.push(format!(
            "  {}",
            safe(&format!("{}{}", path.display(), before.unwrap_or_default()))
        ));
    }
    if files.len() > FILES_MAX {
        lines.push(format!(
            "  and {}, which `status --json` lists",
            count(files.len() - FILES_MAX, "more file")
        ));
    }
    lines
}

pub fn spending(summary: &Summary) -> String {
    let Usage {
        input,
        cached,
        output,
        ..
    } = summary.usage;
    let tokens = format!(
        "{} tokens in ({} cached), {} out · {}",
        thousands(input),
        thousands(cached),
        thousands(output),
        text::dollars(summary.cost_usd)
    );
    let tokens = if summary.model.starts_with("replay/") {
        "replayed, no model".into()
    } else {
        tokens
    };
    format!(
        "{} · {} · {tokens}",
        count(summary.steps as usize, "step"),
        text::span(summary.work_ms)
    )
}

/// The closing words of a run. `full` adds what its output has shown already.
pub fn lines(summary: &Summary, full: bool) -> Vec<String> {
    let mut lines = vec![format!(
        "{} {}",
        styled_status(summary.status, headline(summary)),
        style(format!("· run {}", summary.run_id)).dim()
    )];
    let field = |name: &str, value: &str| {
        format!("  {} {}", style(format!("{name:<7}")).dim(), safe(value))
    };
    if full {
        lines.extend([
            field("task", &one_line(&summary.task, 300)),
            field("model", &summary.model),
            field("workdir", &summary.workdir.to_string_lossy()),
        ]);
        if let Some(branch) = &summary.branch
            && summary.disposal.is_none()
        {
            lines.push(field("branch", branch));
        }
        lines.extend(
            summary
                .tree
                .as_ref()
                .map(|tree| field("tree", tree.as_str())),
        );
        lines.extend(
            summary
                .disposal
                .map(|how| field("changes", &how.to_string())),
        );
        lines.extend(summary.notes.iter().map(|note| field("note", note)));
        lines.extend(unclear_lines(&summary.unclear));
    }
    if full || summary.status == Phase::Stopped {
        lines.extend(
            summary
                .plan
                .iter()
                .map(|item| format!("  {}", one_line(&item.to_string(), 200))),
        );
        lines.extend(
            summary
                .answer
                .as_ref()
                .map(|answer| field("said", &one_line(answer, 400))),
        );
    }
    if let Some(request) = &summary.request {
        let call = ToolCall {
            id: String::new(),
            name: request.tool.clone(),
            arguments: request.arguments.clone(),
        };
        let (tool, subject) = crate::tools::describe(&call, &Prompt::default());
        lines.extend([
            format!("  {} {}", style(safe(&tool)).bold(), safe(&subject)),
            format!("  {}: {}", request.rule, safe(&request.reason)),
        ]);
    }
    lines.extend(
        check_lines(summary)
            .into_iter()
            .chain(stat_lines(&summary.diff)),
    );
    if !summary.not_on_branch.is_empty() {
        let names: Vec<_> = summary
            .not_on_branch
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        lines.push(format!(
            "  Not on the branch, as they build on your uncommitted work or lie in a submodule \
             (apply has them): {}",
            safe(&first_few(&names, 5))
        ));
    }
    lines.push(style(format!("  {}", spending(summary))).dim().to_string());
    lines.extend(next_steps(summary).into_iter().map(|(command, why)| {
        format!(
            "  {} {}",
            style(format!("codeagent {command}")).cyan(),
            style(format!("# {why}")).dim()
        )
    }));
    lines
}

/// The flag's last words, and a value that is about twice what was spent.
fn larger_budget(summary: &Summary, budget: &str) -> String {
    match budget {
        "steps" => format!("steps {}", summary.steps.max(10) * 2),
        "tool_calls" => format!("tool-calls {}", summary.tool_calls.max(10) * 2),
        "tokens" => format!("tokens {}", summary.usage.total().max(10_000) * 2),
        "cost" => format!("cost {:.2}", summary.cost_usd.unwrap_or(0.0).max(0.5) * 2.0),
        _ => format!("time {}m", summary.work_ms / 30_000 + 5),
    }
}

fn next_steps(summary: &Summary) -> Vec<(String, &'static str)> {
    let id = &summary.run_id;
    let reason = summary.reason.as_deref().unwrap_or_default();
    let step = |verb: &str, rest: &str, why| (format!("{verb} {id}{rest}"), why);
    if let Some(Unfinished { operation, command }) = &summary.unfinished {
        let mut steps = vec![(
            command.trim_start_matches("codeagent ").to_owned(),
            "complete it",
        )];
        steps.extend(
            (*operation != Goal::Undo.to_string()).then(|| step("undo", "", "take it back")),
        );
        return steps;
    }
    let mut steps = match (summary.status, reason) {
        _ if summary.disposal.is_some() => return vec![step("undo", "", "take that back")],
        (Phase::WaitingApproval, _) if summary.request.is_some() => {
            vec![
                step(
                    "approve",
                    &format!(" && codeagent resume {id}"),
                    "allow this one call",
                ),
                step("deny", " \"why\"", "refuse it; then resume"),
            ]
        }
        (Phase::WaitingQuota, _) => vec![step("resume", " --wait", "sleep until then, and go on")],
        (_, "tests_changed") => vec![step("approve", "", "accept all that is listed above")],
        (_, "already_failing")
            if summary
                .checks
                .iter()
                .all(|check| check.already_failing.is_empty()) =>
        {
            vec![
                step("approve", "", "accept that for this run"),
                step("resume", " \"…\"", "say how to go on"),
            ]
        }
        (_, "already_failing") => vec![
            step(
                "approve",
                "",
                "accept these failures, now and in later runs",
            ),
            step("resume", " \"…\"", "say how to go on"),
        ],
        (_, "not_covered") => vec![
            step("approve", "", "accept those files unchecked"),
            step("verify", " --check COMMAND", "run a check of your own"),
        ],
        (_, "no_checks") => vec![step(
            "verify",
            " --check COMMAND",
            "run a check of your own",
        )],
        (_, "checks_failed" | "no_changes" | "loop" | "denials") => {
            vec![step("resume", " \"…\"", "say how to go on")]
        }
        (Phase::Stopped, budget) => {
            let flag = larger_budget(summary, budget);
            vec![step(
                "resume",
                &format!(" --max-{flag}"),
                "go on with a larger budget",
            )]
        }
        (Phase::Interrupted | Phase::Failed | Phase::WaitingApproval, _) => {
            vec![step("resume", "", "go on from here")]
        }
        (Phase::Queued, _) if summary.kind == "queued" => {
            vec![("serve".into(), "work through the queue")]
        }
        (status, _) if status.is_working() || status == Phase::Queued => {
            return vec![
                step("trace", " --follow", "watch it"),
                step("cancel", "", "end it"),
            ];
        }
        _ => Vec::new(),
    };
    if !summary.diff.is_empty() && summary.request.is_none() {
        steps.push(step("diff", "", "see the changes"));
        let takes = summary.status == Phase::Finished
            || ["skipped", "no_checks", "already_failing"].contains(&reason);
        steps.extend(if summary.in_place() {
            Some(step("rollback", "", "undo them"))
        } else {
            takes.then(|| step("apply", "", "take them into your checkout"))
        });
    }
    steps
}

/// For a pull request. Whatever a model or a repository wrote stands in code spans.
pub fn markdown(summary: &Summary) -> String {
    let code = |text: &str| {
        format!(
            "`{}`",
            one_line(text, 300).replace('`', "'").replace('|', "\\|")
        )
    };
    let mut lines = vec![
        format!(
            "### Checks: {}",
            headline(&Summary {
                message: None,
                ..summary.clone()
            })
        ),
        String::new(),
        format!("Task: {}", code(&summary.task)),
    ];
    lines.extend(
        summary
            .tree
            .as_ref()
            .map(|tree| format!("\nThe checks ran on tree `{tree}`.")),
    );
    if !summary.checks.is_empty() {
        lines.push("\n| Check | Result |\n|---|---|".into());
        lines.extend(summary.checks.iter().map(|check| {
            let by = if check.added {
                " (added by the model)"
            } else {
                ""
            };
            format!(
                "| {}{by} | {} |",
                code(&check.command),
                code(&outcome(check))
            )
        }));
    }
    lines.push(String::new());
    let named = |(label, names): (&str, &Vec<String>)| {
        format!(
            "- {label}: {}",
            first_few(&names.iter().map(|name| code(name)).collect::<Vec<_>>(), 20)
        )
    };
    lines.extend(summary.checks.iter().flat_map(groups).map(named));
    lines.extend(new_tests(summary).map(|text| format!("- {text}")));
    for path in &summary.not_covered {
        lines.push(format!(
            "- no build or test exercised {}",
            code(&path.to_string_lossy())
        ));
    }
    lines.extend(
        summary
            .test_changes
            .iter()
            .map(|fact| format!("- changed test: {}", code(fact))),
    );
    lines.extend(
        summary
            .diff
            .iter()
            .map(|file| format!("- {} +{} -{}", code(&file.path), file.added, file.removed)),
    );
    lines.push(format!(
        "\ncodeagent run `{}` with {} · {}",
        summary.run_id,
        code(&summary.model),
        spending(summary)
    ));
    lines.join("\n")
}
