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

use super::api::{Refusal, with_run};
use crate::engine::Agent;

const WHILE_LIVE: Duration = Duration::from_millis(40);
const AT_REST: Duration = Duration::from_millis(400);

#[derive(Deserialize, JsonSchema)]
pub struct After {
    /// Only entries with a higher `seq`.
    after: Option<u64>,
    /// With false, the stream ends after the entries that there are.
    follow: Option<bool>,
}

async fn follow(
    agent: Agent,
    id: String,
    After { after, follow }: After,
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
                std::thread::sleep(if agent.is_live(&id) {
                    WHILE_LIVE
                } else {
                    AT_REST
                });
            }
            anyhow::Ok(())
        });
        Ok(receiver)
    })
    .await
}

pub async fn events(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    Query(mut query): Query<After>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    query.after = headers
        .get("last-event-id")
        .and_then(|id| id.to_str().ok()?.parse().ok())
        .or(query.after);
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

pub async fn socket(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    Query(query): Query<After>,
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
