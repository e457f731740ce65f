//! A run's events as the protocol's updates, and its asks as permission requests.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{RequestPermissionRequest, SessionNotification};
use serde_json::{Value, json};

use crate::config::{Dirs, allow_always};
use crate::domain::*;
use crate::engine::{ATTACHMENT, Agent, Frontend, Live, Question};
use crate::machine::State;
use crate::tools::{self, Call};

pub type Connection = agent_client_protocol::v1::ConnectionTo<agent_client_protocol::Client>;

pub struct Updates {
    connection: Connection,
    session: String,
    dirs: Dirs,
    place: Place,
    prompt: Arc<Prompt>,
    /// For each open call that changes files, what it changes.
    diffs: HashMap<String, Vec<Value>>,
    check: u64,
    /// The events are from the past: nothing was streamed, and the person's words are wanted too.
    pub replaying: bool,
}

fn text_content(text: &str) -> Value {
    json!({"type": "content", "content": {"type": "text", "text": format!("````\n{text}\n````")}})
}

impl Updates {
    pub fn new(connection: Connection, session: &str, agent: &Agent, state: &State) -> Self {
        let dirs = agent.dirs.clone();
        let place = state.run.place.clone();
        let prompt = state.prompt.clone().unwrap_or_default();
        Self {
            connection,
            session: session.to_owned(),
            dirs,
            place,
            prompt,
            diffs: HashMap::new(),
            check: 0,
            replaying: false,
        }
    }

    fn send(&self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        match serde_json::from_value::<SessionNotification>(
            json!({"sessionId": self.session, "update": update}),
        ) {
            Ok(notification) => _ = self.connection.send_notification(notification),
            Err(error) => tracing::error!("an update does not fit the protocol: {error}"),
        }
    }

    fn chunk(&self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.send(kind, json!({"content": {"type": "text", "text": text}}));
        }
    }

    pub fn say(&self, text: &str) {
        self.chunk("agent_message_chunk", text);
    }

    fn describe(&self, call: &ToolCall) -> Value {
        let (tool, subject) = tools::describe(call, &self.prompt);
        let parsed = Call::parse(call, &self.prompt).ok();
        let kind = match tool.as_str() {
            "read_file" => "read",
            "write_file" | "edit_file" | "apply_patch" => "edit",
            "grep" | "glob" | "symbols" => "search",
            "shell" | "job" | "run_checks" => "execute",
            "web_fetch" | "web_search" => "fetch",
            "plan" | "agent" => "think",
            _ => "other",
        };
        let absolute = |path: &str| crate::policy::normalize(&self.place.cwd().join(path));
        let diff = |path: &str, old: Option<&str>, new: &str| {
            json!({
                "type": "diff",
                "path": absolute(path),
                "oldText": old,
                "newText": new,
            })
        };
        let diffs: Vec<Value> = match &parsed {
            Some(Call::EditFile(call)) => call
                .edits
                .iter()
                .map(|edit| diff(&call.path, Some(&edit.old_string), &edit.new_string))
                .collect(),
            Some(Call::WriteFile(call)) => {
                let old = (!self.replaying)
                    .then(|| crate::workspace::resolve(&absolute(&call.path)))
                    .filter(|real| real.starts_with(&self.place.workdir) && real.is_file());
                let old = old
                    .filter(|real| !crate::policy::is_secret_name(real))
                    .and_then(|real| std::fs::read_to_string(real).ok());
                vec![diff(&call.path, old.as_deref(), &call.content)]
            }
            Some(Call::ApplyPatch(files)) => files
                .iter()
                .flat_map(|file| {
                    file.operation
                        .texts()
                        .into_iter()
                        .map(|(old, new)| diff(&file.path, Some(old), new))
                })
                .collect(),
            _ => Vec::new(),
        };
        let locations: Vec<_> = parsed
            .iter()
            .flat_map(Call::paths)
            .map(|path| json!({"path": absolute(path)}))
            .collect();
        let input = serde_json::from_str::<Value>(&call.arguments).ok();
        json!({
            "toolCallId": call.id,
            "title": format!("{tool} {subject}").trim(),
            "kind": kind,
            "status": "pending",
            "content": diffs,
            "locations": locations,
            "rawInput": input,
        })
    }

    fn close(&mut self, id: &str, failed: bool, output: &str) {
        let diffs = self
            .diffs
            .remove(id)
            .filter(|diffs| !failed && !diffs.is_empty());
        let content = diffs.unwrap_or_else(|| vec![text_content(output)]);
        let status = if failed { "failed" } else { "completed" };
        self.send(
            "tool_call_update",
            json!({"toolCallId": id, "status": status, "content": content}),
        );
    }
}

impl Frontend for Updates {
    fn event(&mut self, entry: &Entry, _: &State) {
        match &entry.event {
            Event::RunCreated { run } if self.replaying => self.chunk(
                "user_message_chunk",
                run.task.split(ATTACHMENT).next().unwrap_or_default(),
            ),
            Event::MessageSent { text, .. } if self.replaying => self.chunk(
                "user_message_chunk",
                text.split(ATTACHMENT).next().unwrap_or_default(),
            ),
            Event::Prepared { prompt, .. } => self.prompt = prompt.clone().into(),
            Event::Noted { text } => self.say(&format!("{text}\n\n")),
            Event::ModelReplied { reply, .. } => {
                self.say(if self.replaying { &reply.text } else { "" });
                for call in &reply.calls {
                    let described = self.describe(call);
                    self.diffs.insert(
                        call.id.clone(),
                        described["content"].as_array().cloned().unwrap_or_default(),
                    );
                    self.send("tool_call", described);
                }
            }
            Event::ToolStarted { call, .. } => self.send(
                "tool_call_update",
                json!({"toolCallId": call, "status": "in_progress"}),
            ),
            Event::ToolRejected { call, error } => self.close(call, true, error),
            Event::ToolDecided { call, decision, .. } if decision.decision == Verdict::Deny => {
                self.close(call, true, &format!("Denied: {}", decision.reason));
            }
            Event::AskAnswered {
                call,
                answer: Answer::Deny { .. },
            } => self.close(call, true, "Not approved."),
            Event::ToolFinished { call, result } => {
                self.close(call, result.failed, &result.output);
                if let Some(Memo::Plan(items)) = result.memos.first() {
                    let status = |item: &PlanItem| {
                        ["pending", "in_progress", "completed"][item.status as usize]
                    };
                    let plan_entry = |item: &PlanItem| {
                        json!({
                            "content": item.step,
                            "priority": "medium",
                            "status": status(item),
                        })
                    };
                    let entries: Vec<_> = items.iter().map(plan_entry).collect();
                    self.send("plan", json!({"entries": entries}));
                }
            }
            Event::CheckStarted {
                command,
                trial: Trial::Current | Trial::Clean | Trial::Retry | Trial::Confirm,
                ..
            } => {
                self.check = entry.seq;
                let call = json!({
                    "toolCallId": format!("check-{}", self.check),
                    "title": format!("check {command}"),
                    "kind": "execute",
                    "status": "in_progress",
                });
                self.send("tool_call", call);
            }
            Event::CheckFinished {
                status,
                trial: Trial::Current | Trial::Clean | Trial::Retry | Trial::Confirm,
                ..
            } => self.close(
                &format!("check-{}", self.check),
                *status != CheckStatus::Pass,
                &status.to_string(),
            ),
            _ => {}
        }
    }

    fn live(&mut self, live: Live) {
        match live {
            Live::Text(text) => self.say(text),
            Live::Reasoning(text) => self.chunk("agent_thought_chunk", text),
            _ => {}
        }
    }

    fn approve(&mut self, question: &Question) -> Option<Answer> {
        let mut call = self.describe(question.call);
        let decision = question.decision;
        call["content"].as_array_mut()?.push(text_content(&format!(
            "{}: {}",
            decision.rule, decision.reason
        )));
        let option = |id: &str, name: &str| json!({"optionId": id, "kind": id, "name": name});
        let always = (!decision.narrow_rules.is_empty()).then(|| {
            option(
                "allow_always",
                &format!("Always allow {}", decision.narrow_rules.join(", ")),
            )
        });
        let options: Vec<_> = [
            Some(option("allow_once", "Allow once")),
            always,
            Some(option("reject_once", "Deny")),
        ]
        .into_iter()
        .flatten()
        .collect();
        let request: RequestPermissionRequest = serde_json::from_value(
            json!({"sessionId": self.session, "toolCall": call, "options": options}),
        )
        .ok()?;
        let response = crate::net::runtime()
            .ok()?
            .block_on(
                question
                    .interrupt
                    .guard(self.connection.send_request(request).block_task()),
            )
            .ok()?
            .ok()?;
        match serde_json::to_value(response).ok()?["outcome"]["optionId"].as_str()? {
            "allow_once" => Some(Answer::Approve { rules: Vec::new() }),
            "allow_always" => allow_always(&self.dirs, &self.place.origin, &decision.narrow_rules)
                .ok()
                .map(|()| Answer::Approve {
                    rules: decision.narrow_rules.clone(),
                }),
            _ => Some(Answer::Deny { note: None }),
        }
    }
}
