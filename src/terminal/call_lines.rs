//! The lines that show one finished tool call: a heading, and under it some output or a diff.

use std::time::Duration;

use console::style;
use similar::TextDiff;

use crate::domain::{Memo, Prompt, ToolCall, ToolResult, count};
use crate::tools::{self, Call, ToolKind};
use crate::wording::text::{self, dim, mark, one_line};

const DIFF_LINES_MAX: usize = 24;
const FAILURE_LINES_MAX: usize = 3;
const OUTPUT_LINES_MAX: usize = 2;

/// What is shown under the heading, besides a new plan.
#[derive(Clone, Copy, PartialEq)]
pub enum CallDetail {
    FailuresOnly,
    /// Also the end of a command's output, and an edit's diff.
    Full,
}

pub fn call_lines(
    call: &ToolCall,
    prompt: &Prompt,
    result: &ToolResult,
    took_ms: i64,
    detail: CallDetail,
    width: usize,
) -> Vec<String> {
    let (tool, subject) = tools::describe(call, prompt);
    let took = if took_ms >= 1000 {
        format!(" {}", text::span(took_ms))
    } else {
        String::new()
    };
    let room = width.saturating_sub(tool.len() + took.len() + 4).max(10);
    let heading = format!(
        "{} {} {}{}",
        mark(!result.failed),
        style(one_line(&tool, 60)).bold(),
        one_line(&subject, room),
        dim(took)
    );
    let mut lines = vec![heading.trim_end().to_owned()];
    let kind = tools::kind_of(&tool);
    if result.failed || (detail == CallDetail::Full && kind == ToolKind::Command) {
        let room = (width * 2).saturating_sub(4);
        for line in telling_lines(result, kind) {
            lines.push(dim(format!("  {}", one_line(line, room))));
        }
    } else if let Some(Memo::Plan(items)) = result.memos.first() {
        for item in items {
            let item = one_line(&item.to_string(), width.saturating_sub(2));
            lines.push(format!("  {item}"));
        }
    } else if detail == CallDetail::Full
        && let Ok(parsed) = Call::parse(call, prompt)
    {
        add_diff(&diff_of(&parsed), &mut lines);
    }
    lines
}

/// A command says what happened in its last lines, and our own messages in their first.
fn telling_lines(result: &ToolResult, kind: ToolKind) -> Vec<&str> {
    let lines = result.output.lines();
    let mut lines: Vec<&str> = lines.filter(|line| !line.trim().is_empty()).collect();
    if kind != ToolKind::Command {
        lines.truncate(1);
        return lines;
    }
    let lines_max = if result.failed {
        FAILURE_LINES_MAX
    } else {
        OUTPUT_LINES_MAX
    };
    lines.split_off(lines.len().saturating_sub(lines_max))
}

/// `lines` starts with the heading, which gets the counts.
fn add_diff(diff: &[String], lines: &mut Vec<String>) {
    if diff.is_empty() {
        return;
    }
    let signed = |sign| diff.iter().filter(|line| line.starts_with(sign)).count();
    lines[0] += &dim(format!(" +{} -{}", signed('+'), signed('-')));
    for line in diff.iter().take(DIFF_LINES_MAX) {
        lines.push(format!("  {}", text::diff_line(line)));
    }
    if diff.len() > DIFF_LINES_MAX {
        let more = count(diff.len() - DIFF_LINES_MAX, "more line");
        lines.push(dim(format!("  … {more}")));
    }
}

/// What an edit changes. It is worked out from the call alone, so an old conversation shows it too.
fn diff_of(call: &Call) -> Vec<String> {
    let mut lines = Vec::new();
    for edit in call.shown_edits() {
        let Some(old) = edit.old else {
            lines.extend(edit.new.lines().map(|line| format!("+{line}")));
            continue;
        };
        let old = format!("{}\n", old.trim_end_matches('\n'));
        let new = format!("{}\n", edit.new.trim_end_matches('\n'));
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(50))
            .diff_lines(old.as_str(), new.as_str());
        for line in diff.unified_diff().context_radius(1).to_string().lines() {
            if !line.starts_with("@@") {
                lines.push(line.to_owned());
            }
        }
    }
    lines
}
