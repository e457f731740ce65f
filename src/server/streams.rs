//! A run's journal as it grows. Each listener reads the database at its own pace, so it can
//! neither miss an entry nor slow the run, whichever process drives it.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::blocking::with_run;
use super::refusal::Refusal;
use crate::engine::Agent;

// How long a listener waits before it looks for new entries.
const WHILE_LIVE: Duration = Duration::from_millis(40);
const AT_REST: Duration = Duration::from_millis(400);

/// Which entries a stream carries.
#[derive(Deserialize, JsonSchema)]
pub struct StreamQuery {
    /// Only entries with a higher `seq`.
    after: Option<u64>,
    /// With false, the stream ends after the entries that there are.
    follow: Option<bool>,
}

/// Reads the journal on a thread of its own, and passes on each entry's `seq` and JSON.
async fn follow(
    agent: Agent,
    id: String,
    StreamQuery { after, follow }: StreamQuery,
) -> Result<mpsc::Receiver<(u64, String)>, Refusal> {
    let (sender, receiver) = mpsc::channel(64);
    with_run(agent, id, move |agent, store, id| {
        let agent = agent.clone();
        let mut seen = after.unwrap_or(0);
        std::thread::spawn(move || {
            while !sender.is_closed() {
                for entry in store.entries(&id, seen)? {
                    seen = entry.seq;
                    sender.blocking_send((seen, serde_json::to_string(&entry)?))?;
                }
                if follow == Some(false) {
                    break;
                }
                let pause = if agent.is_live(&id) {
                    WHILE_LIVE
                } else {
                    AT_REST
                };
                std::thread::sleep(pause);
            }
            anyhow::Ok(())
        });
        Ok(receiver)
    })
    .await
}

/// The journal as server-sent events.
pub async fn events(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    Query(mut query): Query<StreamQuery>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    if let Some(seq) = last_event_id(&headers) {
        query.after = Some(seq);
    }
    let mut entries = follow(agent, id, query).await?;
    let event = |(seq, json): (u64, String)| {
        Ok::<_, Infallible>(Event::default().id(seq.to_string()).data(json))
    };
    let events = futures_util::stream::poll_fn(move |context| {
        entries.poll_recv(context).map(|entry| entry.map(event))
    });
    Ok(Sse::new(events)
        .keep_alive(KeepAlive::default())
        .into_response())
}

/// The last entry that a client got before it had to reconnect.
fn last_event_id(headers: &HeaderMap) -> Option<u64> {
    headers.get("last-event-id")?.to_str().ok()?.parse().ok()
}

/// The journal over a WebSocket. What the client sends is ignored.
pub async fn socket(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    Query(query): Query<StreamQuery>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let mut entries = follow(agent, id, query).await?;
    Ok(upgrade
        .max_message_size(1024)
        .on_upgrade(async move |mut socket: WebSocket| {
            loop {
                let open = tokio::select! {
                    entry = entries.recv() => match entry {
                        Some((_, json)) => socket.send(Message::text(json)).await.is_ok(),
                        None => false,
                    },
                    message = socket.recv() => matches!(message, Some(Ok(_))),
                };
                if !open {
                    break;
                }
            }
            _ = socket.send(Message::Close(None)).await;
        }))
}
