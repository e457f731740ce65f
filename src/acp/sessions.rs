//! The conversations that an editor has open, and their turns. A session's id is its run's id.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_client_protocol::v1::schema::{
    LoadSessionRequest, LoadSessionResponse, McpServer, NewSessionRequest, NewSessionResponse,
    PromptRequest, PromptResponse, SessionId, SessionMode, SessionModeState, SetSessionModeRequest,
    SetSessionModeResponse, StopReason,
};
use anyhow::{Context, Result};

use super::incoming;
use super::updates::{EditorConnection, Updates};
use crate::domain::{Guard, Halt, Mode, Phase, Reason, Summary};
use crate::engine::{Agent, Conversation, Options, Task};
use crate::exec::Interrupt;
use crate::wording::receipt;

/// The modes that an editor can offer, each with its label.
const MODES: [(Mode, &str); 3] = [
    (Mode::WorkspaceWrite, "Edit freely"),
    (Mode::Ask, "Ask before changes"),
    (Mode::ReadOnly, "Read only"),
];

/// All open sessions. Clones share them.
#[derive(Clone)]
pub struct Sessions {
    agent: Agent,
    options: Options,
    open: Arc<Mutex<HashMap<SessionId, Arc<EditorSession>>>>,
}

/// One conversation in the editor.
pub struct EditorSession {
    /// Locked for the length of a turn.
    conversation: Mutex<Conversation>,
    turn: Mutex<TurnControl>,
}

/// Lets another thread stop a turn, even one that has not quite begun.
#[derive(Default)]
struct TurnControl {
    /// `Some` once the turn has begun.
    interrupt: Option<Interrupt>,
    stop_requested: bool,
}

impl Sessions {
    pub fn new(agent: Agent, options: Options) -> Self {
        Self {
            agent,
            options,
            open: Arc::default(),
        }
    }

    pub fn get(&self, id: &SessionId) -> Result<Arc<EditorSession>> {
        lock(&self.open)
            .get(id)
            .cloned()
            .with_context(|| format!("there is no session {id}"))
    }

    /// Only reserves an id. The run is created by the first prompt.
    pub fn create(&self, request: &NewSessionRequest) -> Result<NewSessionResponse> {
        let mut conversation = self.conversation(&request.cwd, &request.mcp_servers);
        // Fails now, and not at the first prompt, if there is no model to talk to.
        self.agent.model_for(&conversation.template)?;
        let run_id = self.agent.reserve_id()?;
        let id = SessionId::new(run_id.as_str());
        conversation.template.id = Some(run_id);
        let modes = modes(conversation.mode());
        self.keep(id.clone(), conversation);
        Ok(NewSessionResponse::new(id).modes(modes))
    }

    /// Opens an earlier run, and sends the editor its history.
    pub fn load(
        &self,
        request: &LoadSessionRequest,
        connection: EditorConnection,
    ) -> Result<LoadSessionResponse> {
        let id = &request.session_id;
        let store = self.agent.store()?;
        let mut conversation = self.conversation(&request.cwd, &request.mcp_servers);
        // An open session would still hold the run's lock.
        lock(&self.open).remove(id);
        let state = conversation.open(&id.0)?.state();
        let entries = store.entries(&state.run.id, 0)?;
        Updates::new(connection, id, &self.agent, state).replay(&entries, state);
        let modes = modes(conversation.mode());
        self.keep(id.clone(), conversation);
        Ok(LoadSessionResponse::new().modes(modes))
    }

    pub fn set_mode(&self, request: &SetSessionModeRequest) -> Result<SetSessionModeResponse> {
        let mode_name = serde_json::Value::String(request.mode_id.to_string());
        let mode: Mode = serde_json::from_value(mode_name)?;
        let session = self.get(&request.session_id)?;
        let is_in_mid_turn = lock(&session.turn).interrupt.is_some();
        if is_in_mid_turn {
            // The turn holds the conversation. The run reads its inbox before its next call.
            let store = self.agent.store()?;
            let id = store.find(&request.session_id.0)?;
            for event in crate::engine::mode_events(mode) {
                store.post(&id, &event)?;
            }
        } else {
            lock(&session.conversation).set_mode(mode)?;
        }
        Ok(SetSessionModeResponse::new())
    }

    /// Stops every turn, and waits until each run has come to rest.
    pub fn close_all(&self) {
        for session in std::mem::take(&mut *lock(&self.open)).into_values() {
            session.stop();
            lock(&session.conversation).run = None;
        }
    }

    fn conversation(&self, cwd: &Path, servers: &[McpServer]) -> Conversation {
        let mut agent = self.agent.clone();
        for (name, server) in servers.iter().filter_map(incoming::mcp_server) {
            agent = agent.with_mcp_server(name, server);
        }
        let template = Task {
            in_place: true,
            options: self.options.clone(),
            ..Task::new("", cwd)
        };
        Conversation::new(agent, template)
    }

    fn keep(&self, id: SessionId, conversation: Conversation) {
        let session = EditorSession {
            conversation: Mutex::new(conversation),
            turn: Mutex::default(),
        };
        lock(&self.open).insert(id, Arc::new(session));
    }
}

impl EditorSession {
    /// Forgets any request to stop an earlier turn.
    pub fn expect_turn(&self) {
        *lock(&self.turn) = TurnControl::default();
    }

    pub fn stop(&self) {
        let mut turn = lock(&self.turn);
        turn.stop_requested = true;
        if let Some(interrupt) = &turn.interrupt {
            interrupt.raise(Halt::Interrupt);
        }
    }

    /// Takes one turn: passes on the person's message, and drives the run until it rests.
    pub fn prompt(
        &self,
        request: &PromptRequest,
        connection: EditorConnection,
    ) -> Result<PromptResponse> {
        let mut conversation = lock(&self.conversation);
        let (message, images) = incoming::message(&request.prompt);
        let agent = conversation.agent.clone();
        let run = conversation.say(&message, images)?;
        self.begin_turn(run.interrupt());
        let mut updates = Updates::new(connection, &request.session_id, &agent, run.state());
        let summary = run.drive(&mut updates)?;
        let turn = std::mem::take(&mut *lock(&self.turn));
        let reason = if turn.stop_requested {
            StopReason::Cancelled
        } else {
            stop_reason(&summary)?
        };
        if matches!(
            summary.status,
            Phase::Finished | Phase::Unverified | Phase::Stopped
        ) {
            updates.say(&closing_words(&summary));
        }
        Ok(PromptResponse::new(reason))
    }

    fn begin_turn(&self, interrupt: &Interrupt) {
        interrupt.clear();
        let mut turn = lock(&self.turn);
        turn.interrupt = Some(interrupt.clone());
        if turn.stop_requested {
            interrupt.raise(Halt::Interrupt);
        }
    }
}

/// The protocol has no stop reason for a failure or a wait for quota, so those are errors.
fn stop_reason(summary: &Summary) -> Result<StopReason> {
    let is_out_of_tokens = summary.reason == Some(Reason::Guard(Guard::Tokens));
    match summary.status {
        Phase::Interrupted | Phase::Cancelled | Phase::WaitingApproval => Ok(StopReason::Cancelled),
        Phase::Failed | Phase::WaitingQuota => anyhow::bail!("{}", receipt::headline(summary)),
        Phase::Stopped if is_out_of_tokens => Ok(StopReason::MaxTokens),
        Phase::Stopped => Ok(StopReason::MaxTurnRequests),
        _ => Ok(StopReason::EndTurn),
    }
}

/// The outcome in Markdown, with any ways in which the tests were weakened.
fn closing_words(summary: &Summary) -> String {
    let headline = receipt::verified_headline(summary);
    let mut words = format!("\n\n**{headline}**");
    for change in &summary.test_changes {
        words.push_str(&format!("\n- `{}`", change.replace('`', "'")));
    }
    words
}

fn modes(current: Mode) -> SessionModeState {
    let available = MODES.map(|(mode, label)| SessionMode::new(mode.to_string(), label));
    SessionModeState::new(current.to_string(), available.to_vec())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}
