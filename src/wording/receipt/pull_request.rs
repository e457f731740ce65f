//! The receipt as Markdown, for a pull request.

use super::checks::{added_note, groups, new_tests, outcome};
use super::hosts::{HOSTS_SHOWN, host_groups};
use super::standing::{headline, spending};
use crate::domain::{Summary, first_few};
use crate::wording::text::one_line;

/// Whatever a model or a repository wrote stands in code spans.
pub fn markdown(summary: &Summary) -> String {
    // A provider's message would stand in the heading, outside any code span.
    let without_message = Summary {
        message: None,
        ..summary.clone()
    };
    let mut lines = vec![
        format!("### Checks: {}", headline(&without_message)),
        String::new(),
        format!("Task: {}", code(&summary.task)),
    ];
    if let Some(tree) = &summary.tree {
        lines.push(format!("\nThe checks ran on tree `{tree}`."));
    }
    if !summary.checks.is_empty() {
        lines.push("\n| Check | Result |\n|---|---|".into());
    }
    for check in &summary.checks {
        let command = code(&check.command);
        let result = code(&outcome(check));
        lines.push(format!("| {command}{} | {result} |", added_note(check)));
    }
    lines.push(String::new());
    lines.extend(bullet_points(summary));
    lines.push(format!(
        "\ncodeagent run `{}` with {} · {}",
        summary.run_id,
        code(&summary.model),
        spending(summary)
    ));
    lines.join("\n")
}

/// Tests by name, reasons to doubt the checks, the hosts and the changed files.
fn bullet_points(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for (group, names) in summary.checks.iter().flat_map(groups) {
        let names: Vec<_> = names.iter().map(|name| code(name)).collect();
        lines.push(format!("- {}: {}", group.label(), first_few(&names, 20)));
    }
    if let Some(text) = new_tests(summary) {
        lines.push(format!("- {text}"));
    }
    for path in &summary.not_covered {
        let path = code(&path.to_string_lossy());
        lines.push(format!("- no build or test exercised {path}"));
    }
    for fact in &summary.test_changes {
        lines.push(format!("- changed test: {}", code(fact)));
    }
    for (label, hosts) in host_groups(summary) {
        let hosts: Vec<_> = hosts.iter().map(|host| code(host)).collect();
        lines.push(format!("- {label}: {}", first_few(&hosts, HOSTS_SHOWN)));
    }
    for file in &summary.diff {
        let path = code(&file.path);
        lines.push(format!("- {path} +{} -{}", file.added, file.removed));
    }
    lines
}

/// A code span that the text cannot end, and that cannot end a table's cell.
fn code(text: &str) -> String {
    let escaped = one_line(text, 300).replace('`', "'").replace('|', "\\|");
    format!("`{escaped}`")
}
