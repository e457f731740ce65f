//! A run's events as the protocol's updates, and its asks as permission requests.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    self as protocol, ContentBlock, ContentChunk, PermissionOption, PermissionOptionKind,
    PlanEntry, PlanEntryPriority, PlanEntryStatus, RequestPermissionOutcome,
    RequestPermissionRequest, SessionId, SessionNotification, SessionUpdate, ToolCallContent,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};

use super::calls::{self, CallTiming};
use crate::config::{Dirs, allow_always};
use crate::domain::{
    Answer, CheckStatus, Decision, Entry, Event, Memo, Place, PlanItem, PlanStatus, Prompt, Reply,
    ToolCall, ToolResult, Verdict,
};
use crate::engine::{ATTACHMENT, Agent, Frontend, Live, Question};
use crate::machine::State;

// The ids of the options in a permission request.
const ALLOW_ONCE: &str = "allow_once";
const ALLOW_ALWAYS: &str = "allow_always";
const REJECT_ONCE: &str = "reject_once";

pub type EditorConnection = agent_client_protocol::v1::ConnectionTo<agent_client_protocol::Client>;

/// The front end of one session, for one turn or for the replay of its history.
pub struct Updates {
    connection: EditorConnection,
    session: SessionId,
    dirs: Dirs,
    place: Place,
    prompt: Arc<Prompt>,
    /// For each open call, by its id: the changes that it makes to files.
    diffs: HashMap<String, Vec<ToolCallContent>>,
    /// The `seq` of the entry that started the latest check. Checks are shown as tool calls.
    check_seq: u64,
    timing: CallTiming,
}

impl Updates {
    pub fn new(
        connection: EditorConnection,
        session: &SessionId,
        agent: &Agent,
        state: &State,
    ) -> Self {
        Self {
            connection,
            session: session.clone(),
            dirs: agent.dirs.clone(),
            place: state.run.place.clone(),
            prompt: state.prompt.clone().unwrap_or_default(),
            diffs: HashMap::new(),
            check_seq: 0,
            timing: CallTiming::Live,
        }
    }

    /// Sends a session's history. Unlike a live turn, that includes the person's words, and the
    /// model's replies in one piece.
    pub fn replay(mut self, entries: &[Entry], state: &State) {
        self.timing = CallTiming::Replayed;
        for entry in entries {
            match &entry.event {
                Event::RunCreated { run } => self.repeat_person(&run.task),
                Event::MessageSent { text, .. } => self.repeat_person(text),
                Event::ModelReplied { reply, .. } => self.say(&reply.text),
                _ => {}
            }
            self.event(entry, state);
        }
    }

    /// Adds text to the agent's message.
    pub fn say(&self, text: &str) {
        self.send_text(SessionUpdate::AgentMessageChunk, text);
    }

    fn repeat_person(&self, message: &str) {
        let typed = message.split(ATTACHMENT).next().unwrap_or_default();
        self.send_text(SessionUpdate::UserMessageChunk, typed);
    }

    fn send_text(&self, as_update: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            self.send(as_update(ContentChunk::new(ContentBlock::from(text))));
        }
    }

    fn send(&self, update: SessionUpdate) {
        let notification = SessionNotification::new(self.session.clone(), update);
        _ = self.connection.send_notification(notification);
    }

    fn describe(&self, call: &ToolCall) -> protocol::ToolCall {
        calls::describe(call, &self.prompt, &self.place, self.timing)
    }

    fn announce_calls(&mut self, reply: &Reply) {
        for call in &reply.calls {
            let described = self.describe(call);
            self.diffs
                .insert(call.id.clone(), described.content.clone());
            self.send(SessionUpdate::ToolCall(described));
        }
    }

    fn update_call(&self, id: &str, fields: ToolCallUpdateFields) {
        let update = ToolCallUpdate::new(id.to_owned(), fields);
        self.send(SessionUpdate::ToolCallUpdate(update));
    }

    /// An edit that succeeded goes on showing its diffs. Any other call shows `output`.
    fn close_call(&mut self, id: &str, status: ToolCallStatus, output: &str) {
        let diffs = self.diffs.remove(id).unwrap_or_default();
        let content = if status == ToolCallStatus::Completed && !diffs.is_empty() {
            diffs
        } else {
            vec![code_block(output)]
        };
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        self.update_call(id, fields);
    }

    fn finish_call(&mut self, id: &str, result: &ToolResult) {
        let status = if result.failed {
            ToolCallStatus::Failed
        } else {
            ToolCallStatus::Completed
        };
        self.close_call(id, status, &result.output);
        if let Some(Memo::Plan(items)) = result.memos.first() {
            let entries = items.iter().map(plan_entry).collect();
            self.send(SessionUpdate::Plan(protocol::Plan::new(entries)));
        }
    }

    fn check_id(&self) -> String {
        format!("check-{}", self.check_seq)
    }

    fn start_check(&mut self, seq: u64, command: &str) {
        self.check_seq = seq;
        let call = protocol::ToolCall::new(self.check_id(), format!("check {command}"))
            .kind(ToolKind::Execute)
            .status(ToolCallStatus::InProgress);
        self.send(SessionUpdate::ToolCall(call));
    }

    fn finish_check(&mut self, outcome: CheckStatus) {
        let status = if outcome == CheckStatus::Pass {
            ToolCallStatus::Completed
        } else {
            ToolCallStatus::Failed
        };
        self.close_call(&self.check_id(), status, &outcome.to_string());
    }

    /// Asks the person. `None` if the editor does not answer, or the turn is stopped first.
    fn request_permission(&self, question: &Question) -> Option<RequestPermissionOutcome> {
        let decision = question.decision;
        let mut call = self.describe(question.call);
        let grounds = format!("{}: {}", decision.rule, decision.reason);
        call.content.push(code_block(&grounds));
        let request = RequestPermissionRequest::new(
            self.session.clone(),
            ToolCallUpdate::from(call),
            permission_options(decision),
        );
        let runtime = crate::net::runtime().ok()?;
        let pending = self.connection.send_request(request).block_task();
        match runtime.block_on(question.interrupt.guard(pending)) {
            Ok(Ok(response)) => Some(response.outcome),
            _ => None,
        }
    }
}

impl Frontend for Updates {
    fn event(&mut self, entry: &Entry, _: &State) {
        match &entry.event {
            Event::Prepared { prompt, .. } => self.prompt = Arc::new(prompt.clone()),
            Event::Noted { text } => self.say(&format!("{text}\n\n")),
            Event::ModelReplied { reply, .. } => self.announce_calls(reply),
            Event::ToolStarted { call, .. } => {
                let fields = ToolCallUpdateFields::new().status(ToolCallStatus::InProgress);
                self.update_call(call, fields);
            }
            Event::ToolRejected { call, error } => {
                self.close_call(call, ToolCallStatus::Failed, error);
            }
            Event::ToolDecided { call, decision, .. } if decision.decision == Verdict::Deny => {
                let denial = format!("Denied: {}", decision.reason);
                self.close_call(call, ToolCallStatus::Failed, &denial);
            }
            Event::AskAnswered {
                call,
                answer: Answer::Deny { .. },
            } => self.close_call(call, ToolCallStatus::Failed, "Not approved."),
            Event::ToolFinished { call, result } => self.finish_call(call, result),
            Event::CheckStarted { command, trial, .. } if trial.decides() => {
                self.start_check(entry.seq, command);
            }
            Event::CheckFinished { status, trial, .. } if trial.decides() => {
                self.finish_check(*status);
            }
            _ => {}
        }
    }

    fn live(&mut self, live: Live) {
        match live {
            Live::Text(text) => self.say(text),
            Live::Reasoning(text) => self.send_text(SessionUpdate::AgentThoughtChunk, text),
            _ => {}
        }
    }

    fn approve(&mut self, question: &Question) -> Option<Answer> {
        let RequestPermissionOutcome::Selected(selected) = self.request_permission(question)?
        else {
            return None;
        };
        match &*selected.option_id.0 {
            ALLOW_ONCE => Some(Answer::Approve { rules: Vec::new() }),
            ALLOW_ALWAYS => {
                let rules = question.decision.narrow_rules.clone();
                allow_always(&self.dirs, &self.place.origin, &rules).ok()?;
                Some(Answer::Approve { rules })
            }
            _ => Some(Answer::Deny { note: None }),
        }
    }
}

fn permission_options(decision: &Decision) -> Vec<PermissionOption> {
    use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};

    let mut options = vec![PermissionOption::new(ALLOW_ONCE, "Allow once", AllowOnce)];
    if !decision.narrow_rules.is_empty() {
        let label = format!("Always allow {}", decision.narrow_rules.join(", "));
        options.push(PermissionOption::new(ALLOW_ALWAYS, label, AllowAlways));
    }
    options.push(PermissionOption::new(REJECT_ONCE, "Deny", RejectOnce));
    options
}

fn plan_entry(item: &PlanItem) -> PlanEntry {
    let status = match item.status {
        PlanStatus::Todo => PlanEntryStatus::Pending,
        PlanStatus::Doing => PlanEntryStatus::InProgress,
        PlanStatus::Done => PlanEntryStatus::Completed,
    };
    PlanEntry::new(item.step.clone(), PlanEntryPriority::Medium, status)
}

/// The fence has four backticks, so that text with an ordinary fence stays inside it.
fn code_block(text: &str) -> ToolCallContent {
    ToolCallContent::from(format!("````\n{text}\n````"))
}
