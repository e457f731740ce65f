//! Turns a journal's entries into lines, for a live run, a trace and a conversation alike.

use std::collections::HashMap;
use std::sync::Arc;

use console::style;

use super::call_lines::{CallDetail, call_lines};
use super::markdown::Markdown;
use crate::domain::*;
use crate::machine::State;
use crate::tools;
use crate::wording::receipt::unclear_lines;
use crate::wording::text::{self, counts, dim, mark, one_line, safe, warning};

const NAMED_FAILURES_MAX: usize = 3;

/// Whose words a line holds.
#[derive(Clone, Copy, PartialEq)]
enum Speaker {
    Model,
    Narrator,
}

/// It has to see a run's entries in order, as a line may draw on earlier ones.
#[derive(Default)]
pub struct Narrator {
    prompt: Arc<Prompt>,
    /// Calls without a result yet, and when each started.
    open: HashMap<String, (ToolCall, Millis)>,
    /// Those that were open when the model was last told to find another way.
    set_aside: HashMap<String, (ToolCall, Millis)>,
    markdown: Markdown,
    /// The reply's text has been shown as it came.
    streamed: bool,
    step: u32,
    /// Of the last line, if any was shown since the person's message.
    last_speaker: Option<Speaker>,
    /// The tests that the latest report found newly failing.
    newly_failing: Vec<String>,
    /// What is going on, for a spinner.
    pub activity: String,
    shows_steps_and_endings: bool,
    /// Also tells what the person did: their messages, and operations such as a rollback.
    pub shows_messages: bool,
    /// Also shows what an edit changed, and the end of a command's output.
    pub shows_diffs: bool,
}

/// A person's message as they typed it, without the files attached to it.
pub fn user_lines(text: &str) -> Vec<String> {
    let typed = text.split(crate::engine::ATTACHMENT).next().unwrap_or(text);
    let mut lines = vec![String::new()];
    for (index, line) in safe(typed).lines().enumerate() {
        let sign = if index == 0 { "›" } else { " " };
        lines.push(format!(
            "{} {}",
            style(sign).cyan().bold(),
            style(line).bold()
        ));
    }
    lines.push(String::new());
    lines
}

impl Narrator {
    /// Tells everything, from a run's first entry.
    pub fn for_trace() -> Self {
        Self {
            shows_steps_and_endings: true,
            shows_messages: true,
            shows_diffs: true,
            ..Self::default()
        }
    }

    /// Picks up a run in mid-course.
    pub fn resuming(state: &State) -> Self {
        let mut open = HashMap::new();
        for call in latest_calls(state) {
            if state.open_call(&call.id).is_some() {
                open.insert(call.id.clone(), (call.clone(), state.updated_at));
            }
        }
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
        self.spaced(Speaker::Model, lines)
    }

    /// Notes who spoke last, and puts a blank line between our lines and the model's words.
    fn spaced(&mut self, speaker: Speaker, mut lines: Vec<String>) -> Vec<String> {
        if lines.is_empty() {
            return lines;
        }
        if speaker == Speaker::Model && self.last_speaker == Some(Speaker::Narrator) {
            lines.insert(0, String::new());
        }
        self.last_speaker = Some(speaker);
        lines
    }

    /// The streamed line that has not ended yet.
    pub fn partial_line(&self) -> &str {
        &self.markdown.partial
    }

    /// Whatever the model has said that is not shown yet, and then the entry's own lines.
    pub fn narrate(&mut self, entry: &Entry) -> Vec<String> {
        let mut prose = self.markdown.finish();
        let streamed = std::mem::take(&mut self.streamed);
        if let Event::ModelReplied { reply, .. } = &entry.event
            && !streamed
        {
            prose.extend(self.markdown.push(reply.text.trim()));
            prose.extend(self.markdown.finish());
        }
        let mut lines = self.spaced(Speaker::Model, prose);

        let mut told = self.tell(entry);
        let is_check = matches!(entry.event, Event::CheckFinished { .. });
        if is_check && self.last_speaker == Some(Speaker::Model) {
            told.insert(0, String::new());
        }
        lines.extend(self.spaced(Speaker::Narrator, told));

        // A person's message ends in a blank line of its own.
        if matches!(
            entry.event,
            Event::MessageSent { .. } | Event::RunCreated { .. }
        ) {
            self.last_speaker = None;
        }
        lines
    }

    /// An entry is about one of these subjects at most.
    fn tell(&mut self, entry: &Entry) -> Vec<String> {
        let width = text::columns();
        let mut lines = self.tell_of_run(&entry.event);
        lines.extend(self.tell_of_model(entry));
        lines.extend(self.tell_of_calls(entry, width));
        lines.extend(self.tell_of_hooks(&entry.event, width));
        lines.extend(self.tell_of_checks(&entry.event, width));
        lines
    }

    fn tell_of_run(&mut self, event: &Event) -> Vec<String> {
        let mut lines = Vec::new();
        match event {
            Event::RunCreated { run } if self.shows_messages => lines.extend(user_lines(&run.task)),
            Event::MessageSent { text, .. } if self.shows_messages => {
                lines.extend(user_lines(text));
            }
            Event::Forked { from, messages, .. } if !messages.is_empty() => {
                let replies = messages
                    .iter()
                    .filter(|message| matches!(***message, Message::Assistant(_)));
                self.step = replies.count() as u32;
                lines.push(dim(format!("forked from {from} after step {}", self.step)));
            }
            Event::Prepared { prompt, .. } => self.prompt = prompt.clone().into(),
            Event::RightsChanged { .. } => lines.push(dim("took up the changed settings")),
            Event::Noted { text } => lines.push(warning(text)),
            Event::Checkpointed { unclear, .. } => lines.extend(unclear_lines(unclear)),
            Event::Ended { ending } if self.shows_steps_and_endings => {
                lines.push(dim(match ending.reason() {
                    Some(reason) => format!("{} {reason}", ending.phase()),
                    None => ending.phase().to_string(),
                }));
            }
            Event::MoveStarted { plan } => {
                if let Goal::Rollback { step } = plan.goal {
                    self.step = step;
                }
                if self.shows_messages {
                    lines.push(dim(operation_label(plan.goal)));
                }
            }
            _ => {}
        }
        lines
    }

    fn tell_of_model(&mut self, entry: &Entry) -> Vec<String> {
        let mut lines = Vec::new();
        match &entry.event {
            Event::ModelReplied {
                reply,
                usage,
                cost_usd,
            } => {
                self.step += 1;
                if self.shows_steps_and_endings {
                    lines.push(step_line(self.step, *usage, *cost_usd));
                }
                self.open.clear();
                for call in &reply.calls {
                    self.open.insert(call.id.clone(), (call.clone(), entry.at));
                }
            }
            Event::ModelFailed { error } => {
                let class = error.class.to_string().replace('_', " ");
                let message = one_line(&error.message, 300);
                lines.push(warning(&format!("{class}: {message}")));
            }
            Event::ModelSwitched { model } => {
                lines.push(warning(&format!("Out of quota; going on with {model}.")));
            }
            Event::Compacted { compaction, .. } => {
                lines.push(dim(format!("shortened the history ({})", compaction.tier)));
            }
            _ => {}
        }
        lines
    }

    fn tell_of_calls(&mut self, entry: &Entry, width: usize) -> Vec<String> {
        match &entry.event {
            Event::ToolRejected { call, error } => {
                self.call_lines(call, &ToolResult::error(error), entry.at, width)
            }
            Event::ToolDecided { call, decision, .. } if decision.decision == Verdict::Deny => {
                let result = ToolResult::error(format!("denied: {}", decision.reason));
                self.call_lines(call, &result, entry.at, width)
            }
            Event::AskAnswered {
                call,
                answer: Answer::Deny { .. },
            } => self.call_lines(call, &ToolResult::error("not approved"), entry.at, width),
            Event::DetourOffered { call } => {
                self.set_aside.clone_from(&self.open);
                let result = ToolResult::error("needs approval; the model may find another way");
                self.call_lines(call, &result, entry.at, width)
            }
            Event::DetourDropped => {
                self.open = std::mem::take(&mut self.set_aside);
                self.step = self.step.saturating_sub(1);
                vec![warning(
                    "The model found no other way; that reply is dropped.",
                )]
            }
            Event::ToolStarted { call, .. } => {
                if let Some((call, started)) = self.open.get_mut(call) {
                    let (tool, subject) = tools::describe(call, &self.prompt);
                    *started = entry.at;
                    self.activity = format!("{tool} {}", one_line(&subject, width / 2));
                }
                Vec::new()
            }
            Event::ToolFinished { call, result } => self.call_lines(call, result, entry.at, width),
            _ => Vec::new(),
        }
    }

    fn tell_of_hooks(&mut self, event: &Event, width: usize) -> Vec<String> {
        let mut lines = Vec::new();
        match event {
            Event::HookStarted { event, command } => {
                self.activity = format!("{event} hook {}", one_line(command, width / 2));
            }
            Event::HookFinished {
                event: HookPoint::RunEnd,
                passed: false,
                said,
            } => lines.push(warning(said)),
            Event::HooksFinished {
                output: Some(output),
                event: HookPoint::PreFinish,
            } => lines.push(warning(&one_line(output, 300))),
            _ => {}
        }
        lines
    }

    fn tell_of_checks(&mut self, event: &Event, width: usize) -> Vec<String> {
        let mut lines = Vec::new();
        match event {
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
                let mut outcome = counts(*tests);
                if outcome.is_empty() {
                    outcome = status.to_string();
                }
                let result = dim(format!("{outcome} · {}", text::span(*duration_ms)));
                let line = format!("{} {result}", self.activity);
                lines.push(check_line(&line, *status, *trial));
            }
            Event::GateClosed { report } => {
                for note in &report.notes {
                    lines.push(warning(note));
                }
                self.newly_failing.clear();
                for check in &report.checks {
                    self.newly_failing.extend_from_slice(&check.newly_failing);
                }
            }
            Event::SentBack { reason } => {
                let reason = reason.to_string().replace('_', " ");
                lines.push(warning(&format!(
                    "Not done ({reason}); the model gets the evidence."
                )));
                for test in self.newly_failing.iter().take(NAMED_FAILURES_MAX) {
                    lines.push(dim(format!("  newly failing: {}", one_line(test, width))));
                }
            }
            _ => {}
        }
        lines
    }

    /// A call that has its result: one line, and below it a failure, a plan or a diff.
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
        let detail = if self.shows_diffs {
            CallDetail::Full
        } else {
            CallDetail::FailuresOnly
        };
        call_lines(&call, &self.prompt, result, now - started, detail, width)
    }
}

/// The calls of the model's latest reply.
fn latest_calls(state: &State) -> &[ToolCall] {
    for message in state.timeline.messages.iter().rev() {
        if let Message::Assistant(reply) = &**message {
            return &reply.calls;
        }
    }
    &[]
}

fn step_line(step: u32, usage: Usage, cost_usd: Option<f64>) -> String {
    let mut line = format!(
        "step {step} · {} in, {} cached, {} out",
        usage.input, usage.cached, usage.output
    );
    if cost_usd.is_some() {
        line.push_str(&format!(" · {}", text::dollars(cost_usd)));
    }
    dim(line)
}

/// Only a check that judges the run's own files gets a tick or a cross.
fn check_line(line: &str, status: CheckStatus, trial: Trial) -> String {
    let judges = trial.decides() || trial == Trial::Setup;
    if judges && status != CheckStatus::Unavailable {
        let sign = mark(status == CheckStatus::Pass);
        format!("{sign} {} {line}", style("check").bold())
    } else {
        dim(format!("  check {}", console::strip_ansi_codes(line)))
    }
}

fn operation_label(goal: Goal) -> String {
    match goal {
        Goal::Apply => "applied".into(),
        Goal::Rollback { step } => format!("rolled back to step {step}"),
        Goal::Discard => "discarded".into(),
        Goal::Undo | Goal::UndoRollback => "undone".into(),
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
