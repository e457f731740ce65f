//! What each route of the API does.

use anyhow::Result;
use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

use super::blocking::{blocking, with_run};
use super::bodies::{
    Application, Approval, Denial, ListQuery, NewRun, Receipt, Resumption, RunDiff, Words,
};
use super::refusal::Refusal;
use crate::domain::{Answer, ApplyOptions, Overlap, Phase, Problem, RunId, RunKind, Summary};
use crate::engine::{Agent, Applied, Options, Task};
use crate::store::{Filter, Store};
use crate::wording::receipt;

const DEFAULT_LISTED: usize = 500;

type JsonReply<T> = Result<Json<T>, Refusal>;

/// No body is the same as an empty object.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Result<T, Refusal> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}

/// Does something to a run, and answers with where it stands then.
async fn act(
    agent: Agent,
    id: String,
    action: impl FnOnce(&Agent, &Store, &RunId) -> Result<()> + Send + 'static,
) -> JsonReply<Summary> {
    let summary = with_run(agent, id, |agent, store, id| {
        action(agent, &store, &id)?;
        agent.summary(&store, &id)
    })
    .await?;
    Ok(Json(summary))
}

pub async fn list(
    State(agent): State<Agent>,
    Query(query): Query<ListQuery>,
) -> Result<Response, Refusal> {
    let statuses = match &query.status {
        Some(names) => parse_statuses(names)?,
        None => Vec::new(),
    };
    blocking(move || {
        let filter = Filter {
            statuses: &statuses,
            limit: Some(query.limit.unwrap_or(DEFAULT_LISTED)),
            ..Filter::default()
        };
        let rows = agent.list(&agent.store()?, &filter)?;
        // The index holds each summary as JSON already.
        let summaries: Vec<String> = rows.into_iter().map(|row| row.json).collect();
        let body = format!("[{}]", summaries.join(","));
        Ok(([("content-type", "application/json")], body).into_response())
    })
    .await
}

fn parse_statuses(names: &str) -> Result<Vec<Phase>, Refusal> {
    let mut statuses = Vec::new();
    for name in names.split(',') {
        let Ok(status) = name.parse::<Phase>() else {
            return Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                "there is no such status; /api/openapi.json lists them",
            ));
        };
        statuses.push(status);
    }
    Ok(statuses)
}

pub async fn create(State(agent): State<Agent>, body: Bytes) -> JsonReply<Summary> {
    let NewRun {
        task,
        dir,
        model,
        checks,
        no_verify,
        max_steps,
        max_cost,
    } = parse(&body)?;
    if !dir.is_absolute() {
        return Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "dir has to be an absolute path",
        ));
    }
    let options = Options {
        model,
        checks,
        no_verify,
        max_steps,
        max_cost,
        ..Options::default()
    };
    blocking(move || {
        let task = Task {
            kind: RunKind::Queued,
            options,
            ..Task::new(task, dir)
        };
        let summary = agent.create(task)?.save()?;
        agent.wake_server();
        Ok(Json(summary))
    })
    .await
}

pub async fn show(State(agent): State<Agent>, Path(id): Path<String>) -> JsonReply<Summary> {
    act(agent, id, |_, _, _| Ok(())).await
}

pub async fn diff(State(agent): State<Agent>, Path(id): Path<String>) -> JsonReply<RunDiff> {
    let (patch, files) = with_run(agent, id, |agent, store, id| {
        agent.diff(&agent.view(&store, &id)?)
    })
    .await?;
    Ok(Json(RunDiff {
        patch: String::from_utf8_lossy(&patch).into(),
        files,
    }))
}

pub async fn show_receipt(agent: State<Agent>, id: Path<String>) -> JsonReply<Receipt> {
    let Json(summary) = show(agent, id).await?;
    Ok(Json(Receipt {
        headline: receipt::headline(&summary),
        markdown: receipt::markdown(&summary),
    }))
}

pub async fn message(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> JsonReply<Summary> {
    let Words { text } = parse(&body)?;
    act(agent, id, move |agent, store, id| {
        agent.send_and_wake(store, id, &text)
    })
    .await
}

pub async fn approve(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> JsonReply<Summary> {
    let Approval { call } = parse(&body)?;
    act(agent, id, move |agent, store, id| {
        let mut run = agent.open(id.as_str())?;
        let asked = run.state().question().map(|(call, _)| call.id.clone());
        if call.is_some() && call != asked {
            return Err(Problem::failure(
                "the run is no longer waiting for that call",
                "look at it again",
            ));
        }
        run.approve()?;
        drop(run);
        // Only an approved call leaves work to do. Accepted doubts finish the run at once.
        if asked.is_some() {
            agent.want(store, id)?;
        }
        Ok(())
    })
    .await
}

pub async fn deny(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> JsonReply<Summary> {
    let Denial { note } = parse(&body)?;
    act(agent, id, |agent, store, id| {
        agent.open(id.as_str())?.answer(Answer::Deny { note })?;
        agent.want(store, id)
    })
    .await
}

pub async fn resume(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> JsonReply<Summary> {
    let Resumption {
        max_steps,
        max_tool_calls,
        max_tokens,
        max_cost,
        max_seconds,
    } = parse(&body)?;
    let options = Options {
        max_steps,
        max_tool_calls,
        max_tokens,
        max_cost,
        max_time: max_seconds.map(std::time::Duration::from_secs),
        ..Options::default()
    };
    act(agent, id, move |agent, store, id| {
        let mut run = agent.open(id.as_str())?;
        run.require_open()?;
        let checkout = run.state().run.place.origin.clone();
        run.adjust(&options, &checkout)?;
        drop(run);
        agent.want(store, id)
    })
    .await
}

pub async fn cancel(State(agent): State<Agent>, Path(id): Path<String>) -> JsonReply<Summary> {
    act(agent, id, |agent, _, id| Ok(agent.cancel(id).map(drop)?)).await
}

pub async fn apply(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> JsonReply<Applied> {
    let Application { commit, force } = parse(&body)?;
    with_run(agent, id, move |agent, _, id| {
        Ok(agent
            .open(id.as_str())?
            .apply(ApplyOptions { commit, force })?)
    })
    .await
    .map(Json)
}

pub async fn discard(State(agent): State<Agent>, Path(id): Path<String>) -> JsonReply<Summary> {
    act(agent, id, |agent, _, id| {
        Ok(agent.open(id.as_str())?.discard().map(drop)?)
    })
    .await
}

pub async fn undo(State(agent): State<Agent>, Path(id): Path<String>) -> JsonReply<Summary> {
    act(agent, id, |agent, _, id| {
        Ok(agent.open(id.as_str())?.undo(Overlap::Refuse).map(drop)?)
    })
    .await
}
