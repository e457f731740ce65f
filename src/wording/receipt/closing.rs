//! The whole receipt, as lines for a terminal.

use console::style;

use super::checks::check_lines;
use super::files::{stat_lines, unclear_lines};
use super::hosts::{HOSTS_SHOWN, host_groups};
use super::next_steps::next_steps;
use super::standing::{headline, spending, styled_status};
use crate::domain::*;
use crate::wording::text::{dim, one_line, safe};

#[derive(Clone, Copy, PartialEq)]
pub enum ReceiptDetail {
    /// For someone who has just watched the run.
    Brief,
    /// Also what the run showed as it went: its task, model, notes, plan and answer.
    Full,
}

/// The closing words of a run.
pub fn lines(summary: &Summary, detail: ReceiptDetail) -> Vec<String> {
    let mut lines = vec![format!(
        "{} {}",
        styled_status(summary.status, headline(summary)),
        dim(format!("· run {}", summary.run_id))
    )];
    if detail == ReceiptDetail::Full {
        lines.extend(fact_lines(summary));
    }
    if detail == ReceiptDetail::Full || summary.status == Phase::Stopped {
        for item in &summary.plan {
            lines.push(format!("  {}", one_line(&item.to_string(), 200)));
        }
        if let Some(answer) = &summary.answer {
            lines.push(field("said", &one_line(answer, 400)));
        }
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
    lines.extend(check_lines(summary));
    lines.extend(stat_lines(&summary.diff));
    if !summary.not_on_branch.is_empty() {
        lines.push(format!(
            "  Not on the branch, as they build on your uncommitted work or lie in a submodule \
             (apply has them): {}",
            safe(&first_paths(&summary.not_on_branch, 5))
        ));
    }
    for (label, hosts) in host_groups(summary) {
        lines.push(format!(
            "  {label}: {}",
            safe(&first_few(hosts, HOSTS_SHOWN))
        ));
    }
    lines.push(dim(format!("  {}", spending(summary))));
    for (command, why) in next_steps(summary) {
        let command = style(format!("codeagent {command}")).cyan();
        lines.push(format!("  {command} {}", dim(format!("# {why}"))));
    }
    lines
}

/// What the run was asked to do, and where its work is.
fn fact_lines(summary: &Summary) -> Vec<String> {
    let mut lines = vec![
        field("task", &one_line(&summary.task, 300)),
        field("model", &summary.model),
        field("workdir", &summary.workdir.to_string_lossy()),
    ];
    if let Some(branch) = &summary.branch
        && summary.disposal.is_none()
    {
        lines.push(field("branch", branch));
    }
    if let Some(tree) = &summary.tree {
        lines.push(field("tree", tree.as_str()));
    }
    if let Some(disposal) = summary.disposal {
        lines.push(field("changes", &disposal.to_string()));
    }
    for note in &summary.notes {
        lines.push(field("note", note));
    }
    lines.extend(unclear_lines(&summary.unclear));
    lines
}

fn field(name: &str, value: &str) -> String {
    format!("  {} {}", dim(format!("{name:<7}")), safe(value))
}
