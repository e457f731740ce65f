//! Turns a journal's entries into lines, for a live run, a trace and a conversation alike.

use std::collections::HashMap;
use std::sync::Arc;

use console::style;

use super::markdown::Markdown;
use super::text::{self, one_line, safe};
use crate::domain::*;
use crate::machine::State;
use crate::tools::{self, Call};

const DIFF_LINES_MAX: usize = 24;
const FAILURE_LINES_MAX: usize = 3;
const OUTPUT_LINES_MAX: usize = 2;

#[derive(Default)]
pub struct Narrator {
    prompt: Arc<Prompt>,
    /// Calls without a result yet, and when each started.
    open: HashMap<String, (ToolCall, Millis)>,
    markdown: Markdown,
    /// The reply's text has been shown as it came.
    streamed: bool,
    step: u32,
    /// Whether the last line was the model's words, if any was shown.
    in_prose: Option<bool>,
    /// The tests that the latest report found newly failing.
    broken: Vec<String>,
    /// What is going on, for a spinner.
    pub activity: String,
    /// Also tells step numbers and endings.
    pub complete: bool,
    pub shows_messages: bool,
    pub shows_diffs: bool,
}

fn dim(text: impl std::fmt::Display) -> String {
    style(text).dim().to_string()
}

pub fn mark(good: bool) -> String {
    if good {
        style("✓").green()
    } else {
        style("✗").red()
    }
    .to_string()
}

pub fn counts(counts: Option<Counts>) -> String {
    let Counts {
        passed,
        failed,
        skipped,
    } = counts.unwrap_or_default();
    let parts = [(failed, "failed"), (passed, "passed"), (skipped, "skipped")]
        .into_iter()
        .filter(|(number, _)| *number > 0);
    parts
        .map(|(number, what)| format!("{number} {what}"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn user_lines(text: &str) -> Vec<String> {
    let line = |(index, line)| {
        format!(
            "{} {}",
            style(if index == 0 { "›" } else { " " }).cyan().bold(),
            style(line).bold()
        )
    };
    let typed = safe(text.split(crate::engine::ATTACHMENT).next().unwrap_or(text));
    [String::new()]
        .into_iter()
        .chain(typed.lines().enumerate().map(line))
        .chain([String::new()])
        .collect()
}

impl Narrator {
    /// Picks up a run in mid-course.
    pub fn resuming(state: &State) -> Self {
        let calls = state
            .timeline
            .messages
            .iter()
            .rev()
            .find_map(|message| match &**message {
                Message::Assistant(reply) => Some(
                    reply
                        .calls
                        .iter()
                        .filter(|call| state.open_call(&call.id).is_some()),
                ),
                _ => None,
            });
        let open = calls
            .into_iter()
            .flatten()
            .map(|call| (call.id.clone(), (call.clone(), state.updated_at)))
            .collect();
        Self {
            prompt: state.prompt.clone().unwrap_or_default(),
            open,
            step: state.timeline.step,
            ..Self::default()
        }
    }

    /// The lines that a piece of streamed text completes.
    pub fn stream(&mut self, text: &str) -> Vec<String> {
        let text = if self.streamed {
            text
        } else {
            text.trim_start()
        };
        self.streamed |= !text.is_empty();
        let lines = self.markdown.push(text);
        self.spaced(true, lines)
    }

    /// A blank line goes before the model's words, and between its answer and the checks.
    fn spaced(&mut self, prose: bool, mut lines: Vec<String>) -> Vec<String> {
        if !lines.is_empty() && self.in_prose.replace(prose) == Some(false) && prose {
            lines.insert(0, String::new());
        }
        lines
    }

    pub fn partial_line(&self) -> &str {
        &self.markdown.partial
    }

    pub fn narrate(&mut self, entry: &Entry) -> Vec<String> {
        let mut prose = self.markdown.finish();
        let streamed = std::mem::take(&mut self.streamed);
        if let Event::ModelReplied { reply, .. } = &entry.event
            && !streamed
        {
            prose.extend(
                [
                    self.markdown.push(reply.text.trim()),
                    self.markdown.finish(),
                ]
                .concat(),
            );
        }
        let prose = self.spaced(true, prose);
        let mut lines = self.tell(entry);
        if matches!(entry.event, Event::CheckFinished { .. }) && self.in_prose == Some(true) {
            lines.insert(0, String::new());
        }
        let lines = self.spaced(false, lines);
        self.in_prose.take_if(|_| {
            matches!(
                entry.event,
                Event::MessageSent { .. } | Event::RunCreated { .. }
            )
        });
        [prose, lines].concat()
    }

    #[expect(clippy::too_many_lines)]
    fn tell(&mut self, entry: &Entry) -> Vec<String> {
        let mut lines = Vec::new();
        let width = text::columns();
        let note = |text: String| format!("{} {}", style("!").yellow().bold(), safe(&text));
        match &entry.event {
            Event::RunCreated { run } if self.shows_messages => lines.extend(user_lines(&run.task)),
            Event::MessageSent { text, .. } if self.shows_messages => {
                lines.extend(user_lines(text));
            }
            Event::Forked { from, messages, .. } if !messages.is_empty() => {
                self.step = messages
                    .iter()
                    .filter(|message| matches!(***message, Message::Assistant(_)))
                    .count() as u32;
                lines.push(dim(format!("forked from {from} after step {}", self.step)));
            }
            Event::Prepared { prompt, .. } => self.prompt = prompt.clone().into(),
            Event::Noted { text } => lines.push(note(text.clone())),
            Event::ModelReplied {
                reply,
                usage,
                cost_usd,
            } => {
                self.step += 1;
                if self.complete {
                    let cost = cost_usd
                        .map(|cost| format!(" · {}", text::dollars(Some(cost))))
                        .unwrap_or_default();
                    lines.push(dim(format!(
                        "step {} · {} in, {} cached, {} out{cost}",
                        self.step, usage.input, usage.cached, usage.output
                    )));
                }
                self.open = reply
                    .calls
                    .iter()
                    .map(|call| (call.id.clone(), (call.clone(), entry.at)))
                    .collect();
            }
            Event::ModelFailed { error } => lines.push(note(format!(
                "{}: {}",
                error.class.to_string().replace('_', " "),
                one_line(&error.message, 300)
            ))),
            Event::ModelSwitched { model } => {
                lines.push(note(format!("Out of quota; going on with {model}.")));
            }
            Event::Compacted { compaction, .. } => {
                lines.push(dim(format!("shortened the history ({})", compaction.tier)));
            }
            Event::ToolRejected { call, error } => {
                lines.extend(self.call_lines(call, &ToolResult::error(error), entry.at, width));
            }
            Event::ToolDecided { call, decision, .. } if decision.decision == Verdict::Deny => {
                lines.extend(self.call_lines(
                    call,
                    &ToolResult::error(format!("denied: {}", decision.reason)),
                    entry.at,
                    width,
                ));
            }
            Event::AskAnswered {
                call,
                answer: Answer::Deny { .. },
            } => lines.extend(self.call_lines(
                call,
                &ToolResult::error("not approved"),
                entry.at,
                width,
            )),
            Event::ToolStarted { call, .. } => {
                if let Some((call, started)) = self.open.get_mut(call) {
                    let (tool, subject) = tools::describe(call, &self.prompt);
                    *started = entry.at;
                    self.activity = format!("{tool} {}", one_line(&subject, width / 2));
                }
            }
            Event::ToolFinished { call, result } => {
                lines.extend(self.call_lines(call, result, entry.at, width));
            }
            Event::HookFinished {
                event: HookPoint::RunEnd,
                passed: false,
                said,
            } => lines.push(note(said.clone())),
            Event::Checkpointed { unclear, .. } => {
                lines.extend(super::receipt::unclear_lines(unclear));
            }
            Event::HookStarted { event, command } => {
                self.activity = format!("{event} hook {}", one_line(command, width / 2));
            }
            Event::HooksFinished {
                output: Some(output),
                event: HookPoint::PreFinish,
            } => lines.push(note(one_line(output, 300))),
            Event::CheckStarted { command, trial, .. } => {
                self.activity = format!("{}{}", one_line(command, width / 2), trial_label(*trial));
            }
            Event::CheckFinished {
                status,
                counts: tests,
                duration_ms,
                trial,
                ..
            } => {
                let outcome = Some(counts(*tests))
                    .filter(|text| !text.is_empty())
                    .unwrap_or(status.to_string());
                let line = format!(
                    "{} {}",
                    self.activity,
                    dim(format!("{outcome} · {}", text::span(*duration_ms)))
                );
                let decides = (trial.decides() || *trial == Trial::Setup)
                    && *status != CheckStatus::Unavailable;
                lines.push(if decides {
                    format!(
                        "{} {} {line}",
                        mark(*status == CheckStatus::Pass),
                        style("check").bold()
                    )
                } else {
                    dim(format!("  check {}", console::strip_ansi_codes(&line)))
                });
            }
            Event::GateClosed { report } => {
                lines.extend(report.notes.iter().cloned().map(note));
                self.broken = report
                    .checks
                    .iter()
                    .flat_map(|check| check.newly_failing.clone())
                    .collect();
            }
            Event::SentBack { reason } => {
                lines.push(note(format!(
                    "Not done ({}); the model gets the evidence.",
                    reason.to_string().replace('_', " ")
                )));
                lines.extend(
                    self.broken
                        .iter()
                        .take(FAILURE_LINES_MAX)
                        .map(|test| dim(format!("  newly failing: {}", one_line(test, width)))),
                );
            }
            Event::Ended { ending } if self.complete => lines.push(dim(format!(
                "{} {}",
                ending.phase(),
                ending.reason().unwrap_or_default()
            )
            .trim_end())),
            Event::MoveStarted { plan } => {
                if let Goal::Rollback { step } = plan.goal {
                    self.step = step;
                }
                let what = match plan.goal {
                    Goal::Apply => "applied".into(),
                    Goal::Rollback { step } => format!("rolled back to step {step}"),
                    Goal::Discard => "discarded".into(),
                    Goal::Undo | Goal::UndoRollback => "undone".into(),
                };
                lines.extend(self.shows_messages.then(|| dim(what)));
            }
            _ => {}
        }
        lines
    }

    fn call_lines(
        &mut self,
        id: &str,
        result: &ToolResult,
        now: Millis,
        width: usize,
    ) -> Vec<String> {
        let Some((call, started)) = self.open.remove(id) else {
            return Vec::new();
        };
        let (tool, subject) = tools::describe(&call, &self.prompt);
        let took = if now - started >= 1000 {
            format!(" {}", text::span(now - started))
        } else {
            String::new()
        };
        let room = width.saturating_sub(tool.len() + took.len() + 4).max(10);
        let mut lines = vec![
            format!(
                "{} {} {}{}",
                mark(!result.failed),
                style(one_line(&tool, 60)).bold(),
                one_line(&subject, room),
                dim(took)
            )
            .trim_end()
            .to_owned(),
        ];
        if result.failed || self.shows_diffs && tool == "shell" {
            let lines_max = if result.failed {
                FAILURE_LINES_MAX
            } else {
                OUTPUT_LINES_MAX
            };
            let said: Vec<&str> = result
                .output
                .lines()
                .filter(|line| !line.trim().is_empty())
                .collect();
            // A command's last words say what went wrong, and our own messages' first.
            let shown = if tool == "shell" {
                &said[said.len().saturating_sub(lines_max)..]
            } else {
                &said[..said.len().min(1)]
            };
            lines.extend(shown.iter().map(|line| {
                dim(format!(
                    "  {}",
                    one_line(line, (width * 2).saturating_sub(4))
                ))
            }));
        } else if let Some(Memo::Plan(items)) = result.memos.first() {
            lines.extend(
                items.iter().map(|item| {
                    format!("  {}", one_line(&item.to_string(), width.saturating_sub(2)))
                }),
            );
        } else if self.shows_diffs {
            let diff = Call::parse(&call, &self.prompt)
                .map(|call| diff_of(&call))
                .unwrap_or_default();
            let signed = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
            if !diff.is_empty() {
                lines[0] += &dim(format!(" +{} -{}", signed('+'), signed('-')));
            }
            lines.extend(
                diff.lines()
                    .take(DIFF_LINES_MAX)
                    .map(|line| format!("  {}", text::diff_line(line))),
            );
            lines.extend(
                diff.lines()
                    .count()
                    .checked_sub(DIFF_LINES_MAX + 1)
                    .map(|more| dim(format!("  … {}", count(more + 1, "more line")))),
            );
        }
        lines
    }
}

fn trial_label(trial: Trial) -> &'static str {
    match trial {
        Trial::Current | Trial::Setup => "",
        Trial::Retry => " (what failed, again)",
        Trial::Confirm => " (again)",
        Trial::Spoiled => " (with a changed file spoiled)",
        Trial::Baseline | Trial::BaselineConfirm => " (before the change)",
        Trial::BaselineRetry => " (what fails, before the change)",
        Trial::OldTestsOnNewCode => " (old tests, new code)",
        Trial::NewTestsOnOldCode => " (new tests, old code)",
        Trial::Clean => " (in a clean copy)",
    }
}

/// From the call alone, so that an old conversation shows it too.
fn diff_of(call: &Call) -> String {
    let lines = |old: &str, new: &str| {
        let old = format!("{}\n", old.trim_end_matches('\n'));
        let new = format!("{}\n", new.trim_end_matches('\n'));
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_millis(50))
            .diff_lines(old.as_str(), new.as_str())
            .unified_diff()
            .context_radius(1)
            .to_string();
        diff.lines()
            .filter(|line| !line.starts_with("@@"))
            .flat_map(|line| [line, "\n"])
            .collect::<String>()
    };
    match call {
        Call::EditFile(edit) => edit
            .edits
            .iter()
            .map(|edit| lines(&edit.old_string, &edit.new_string))
            .collect(),
        Call::WriteFile(write) => write
            .content
            .lines()
            .flat_map(|line| ["+", line, "\n"])
            .collect(),
        Call::ApplyPatch(files) => files
            .iter()
            .flat_map(|file| file.operation.texts())
            .map(|(old, new)| lines(old, new))
            .collect(),
        _ => String::new(),
    }
}
