//! `codeagent acp`: conversations for an editor, over the Agent Client Protocol.

mod updates;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    Error, JsonRpcResponse, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::domain::{self, Halt, Mode, Phase, Problem};
use crate::engine::{ATTACHMENT, Agent, Conversation, Frontend, Options, Task};
use crate::exec::Interrupt;
use crate::terminal::receipt;
use updates::{Connection, Updates};

const MODES: [(Mode, &str); 3] = [
    (Mode::WorkspaceWrite, "Edit freely"),
    (Mode::Ask, "Ask before changes"),
    (Mode::ReadOnly, "Read only"),
];

struct Session {
    /// Locked for the length of a turn.
    talk: Mutex<Conversation>,
    /// What stops the turn, once it has begun; and whether that has been asked for.
    turn: Mutex<(Option<Interrupt>, bool)>,
}

#[derive(Clone)]
struct Sessions {
    agent: Agent,
    options: Options,
    open: Arc<Mutex<HashMap<String, Arc<Session>>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Answers on a thread of its own, so that the connection goes on meanwhile.
fn answer<R: JsonRpcResponse + DeserializeOwned>(
    request: impl Serialize,
    responder: Responder<R>,
    work: impl FnOnce(Value) -> Result<Value> + Send + 'static,
) -> Result<(), Error> {
    let request = serde_json::to_value(request)?;
    std::thread::spawn(move || {
        let response = work(request)
            .and_then(|response| Ok(serde_json::from_value(response)?))
            .map_err(|error| {
                let hint = error
                    .downcast_ref::<Problem>()
                    .map(|problem| format!("; {}", problem.hint))
                    .unwrap_or_default();
                Error::new(
                    i32::from(ErrorCode::InternalError),
                    format!("{error:#}{hint}"),
                )
            });
        responder.respond_with_result(response)
    });
    Ok(())
}

pub fn serve(agent: Agent, options: Options) -> Result<()> {
    let sessions = Sessions {
        agent,
        options,
        open: Default::default(),
    };
    let [new, load, prompt, mode, cancel] = [(); 5].map(|()| sessions.clone());
    let served = agent_client_protocol::Agent
        .v1()
        .name("codeagent")
        .on_receive_request(
            async move |request: InitializeRequest, responder, _| {
                answer(request, responder, |_| Ok(capabilities()))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, _| {
                let sessions = new.clone();
                answer(request, responder, move |request| sessions.create(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, connection| {
                let sessions = load.clone();
                answer(request, responder, move |request| {
                    sessions.load(&request, connection)
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, connection| {
                let session = prompt.get(&request.session_id.0);
                if let Ok(session) = &session {
                    *lock(&session.turn) = (None, false);
                }
                answer(request, responder, move |request| {
                    session?.prompt(&request, connection)
                })
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionModeRequest, responder, _| {
                let sessions = mode.clone();
                answer(request, responder, move |request| {
                    sessions.set_mode(&request)
                })
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notification: CancelNotification, _| {
                if let Ok(session) = cancel.get(&notification.session_id.0) {
                    session.stop();
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(Stdio::new());
    let runtime = crate::net::runtime()?;
    let signals = Interrupt::unnamed()?;
    signals.raise_on_signals()?;
    let outcome = runtime.block_on(signals.guard(served));
    // Each run comes to rest before we go.
    for session in std::mem::take(&mut *lock(&sessions.open)).into_values() {
        session.stop();
        lock(&session.talk).run = None;
    }
    outcome
        .unwrap_or(Ok(()))
        .map_err(|error| anyhow::anyhow!("{error}"))
}

fn capabilities() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": {"name": "codeagent", "version": env!("CARGO_PKG_VERSION")},
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": {"image": true, "embeddedContext": true},
            "mcpCapabilities": {"http": true},
        },
    })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn modes(current: Mode) -> Value {
    json!({"currentModeId": current, "availableModes": MODES.map(|(mode, name)| json!({"id": mode, "name": name}))})
}

impl Sessions {
    fn get(&self, id: &str) -> Result<Arc<Session>> {
        lock(&self.open)
            .get(id)
            .cloned()
            .with_context(|| format!("there is no session {id}"))
    }

    fn conversation(&self, request: &Value) -> Conversation {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let pairs = |value: &Value| {
            list(value)
                .iter()
                .map(|pair| (text(&pair["name"]).into(), text(&pair["value"]).into()))
                .collect()
        };
        let agent =
            list(&request["mcpServers"])
                .iter()
                .fold(self.agent.clone(), |agent, server| {
                    let command = server
                        .get("command")
                        .into_iter()
                        .chain(&list(&server["args"]))
                        .map(|word| text(word).to_owned())
                        .collect();
                    let url = server["url"].as_str().map(str::to_owned);
                    agent.with_mcp_server(
                        text(&server["name"]),
                        domain::McpServer {
                            command,
                            env: pairs(&server["env"]),
                            url,
                            headers: pairs(&server["headers"]),
                            timeout: None,
                        },
                    )
                });
        Conversation::new(
            agent,
            Task {
                in_place: true,
                options: self.options.clone(),
                ..Task::new("", PathBuf::from(text(&request["cwd"])))
            },
        )
    }

    fn keep(&self, id: String, talk: Conversation) -> Value {
        let response = json!({"sessionId": id, "modes": modes(talk.mode())});
        lock(&self.open).insert(
            id,
            Arc::new(Session {
                talk: talk.into(),
                turn: Default::default(),
            }),
        );
        response
    }

    fn create(&self, request: &Value) -> Result<Value> {
        let mut talk = self.conversation(request);
        self.agent.model_for(&talk.template)?;
        let id = talk
            .template
            .id
            .insert(self.agent.reserve_id()?)
            .to_string();
        Ok(self.keep(id, talk))
    }

    fn load(&self, request: &Value, connection: Connection) -> Result<Value> {
        let id = text(&request["sessionId"]);
        let store = self.agent.store()?;
        let mut talk = self.conversation(request);
        lock(&self.open).remove(id);
        let state = talk.open(id)?.state();
        let mut updates = Updates::new(connection, id, &self.agent, state);
        updates.replaying = true;
        for entry in store.entries(&state.run.id, 0)? {
            updates.event(&entry, state);
        }
        Ok(self.keep(id.to_owned(), talk))
    }

    fn set_mode(&self, request: &Value) -> Result<Value> {
        let mode = serde_json::from_value(request["modeId"].clone())?;
        let session = self.get(text(&request["sessionId"]))?;
        // In mid-turn it takes effect with the next call.
        if lock(&session.turn).0.is_some() {
            let store = self.agent.store()?;
            let id = store.find(text(&request["sessionId"]))?;
            for event in crate::engine::mode_events(mode) {
                store.post(&id, &event)?;
            }
        } else {
            lock(&session.talk).set_mode(mode)?;
        }
        Ok(json!({}))
    }
}

impl Session {
    fn stop(&self) {
        let mut turn = lock(&self.turn);
        turn.1 = true;
        if let Some(interrupt) = &turn.0 {
            interrupt.raise(Halt::Interrupt);
        }
    }

    fn prompt(&self, request: &Value, connection: Connection) -> Result<Value> {
        let mut talk = lock(&self.talk);
        let (message, images) = message_of(&request["prompt"]);
        let agent = talk.agent.clone();
        let run = talk.say(&message, images)?;
        run.interrupt().clear();
        let stopped_already = {
            let mut turn = lock(&self.turn);
            turn.0 = Some(run.interrupt().clone());
            turn.1
        };
        if stopped_already {
            self.stop();
        }
        let mut updates =
            Updates::new(connection, text(&request["sessionId"]), &agent, run.state());
        let summary = run.drive(&mut updates);
        let summary = summary?;
        let (_, stopped) = std::mem::take(&mut *lock(&self.turn));
        let reason = match (summary.status, summary.reason.as_deref()) {
            _ if stopped => "cancelled",
            (Phase::Interrupted | Phase::Cancelled | Phase::WaitingApproval, _) => "cancelled",
            (Phase::Failed | Phase::WaitingQuota, _) => {
                anyhow::bail!("{}", receipt::headline(&summary))
            }
            (Phase::Stopped, Some("tokens")) => "max_tokens",
            (Phase::Stopped, _) => "max_turn_requests",
            _ => "end_turn",
        };
        if matches!(
            summary.status,
            Phase::Finished | Phase::Unverified | Phase::Stopped
        ) {
            let facts: String = summary
                .test_changes
                .iter()
                .map(|fact| format!("\n- `{}`", fact.replace('`', "'")))
                .collect();
            updates.say(&format!(
                "\n\n**{}**{facts}",
                receipt::headline(&summary).replace("finished", "verified")
            ));
        }
        Ok(json!({"stopReason": reason}))
    }
}

fn message_of(blocks: &Value) -> (String, Vec<domain::Image>) {
    let mut typed = String::new();
    let mut attached = String::new();
    let mut images = Vec::new();
    let name = |uri: &Value| {
        url::Url::parse(text(uri))
            .ok()
            .and_then(|url| url.to_file_path().ok())
            .map_or(text(uri).to_owned(), |path| path.display().to_string())
    };
    for block in blocks.as_array().into_iter().flatten() {
        match text(&block["type"]) {
            "text" => typed.push_str(text(&block["text"])),
            "image" => images.push(domain::Image {
                media_type: text(&block["mimeType"]).into(),
                base64: text(&block["data"]).into(),
            }),
            "resource" => {
                let path = name(&block["resource"]["uri"]);
                typed.push_str(&format!(" {path} "));
                if !crate::policy::is_secret_name(path.as_ref()) {
                    attached.push_str(&format!(
                        "{ATTACHMENT}path={path:?}>\n{}\n</attached>",
                        text(&block["resource"]["text"])
                    ));
                }
            }
            _ => typed.push_str(&format!(" {} ", name(&block["uri"]))),
        }
    }
    (typed + &attached, images)
}
