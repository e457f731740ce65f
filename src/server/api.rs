//! The routes. One table feeds both the router and the OpenAPI document.

use std::path::PathBuf;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use include_dir::{Dir, include_dir};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::guard::{Guard, admit};
use super::openapi::{Route, document};
use super::streams::{self, After};

use crate::domain::*;
use crate::engine::{Agent, Applied, Options, Task};
use crate::store::{Filter, Store};
use crate::terminal::receipt;

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/server/page");
const BODY_BYTES_MAX: usize = 1 << 20;
const DEFAULT_LISTED: usize = 500;

#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    hint: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, error: impl std::fmt::Display) -> Self {
        Self {
            status,
            error: error.to_string(),
            hint: None,
        }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let problem = error.downcast_ref::<Problem>();
        let status = problem.map_or(StatusCode::INTERNAL_SERVER_ERROR, |problem| {
            if problem.usage {
                StatusCode::BAD_REQUEST
            } else {
                StatusCode::CONFLICT
            }
        });
        Self {
            status,
            error: format!("{error:#}"),
            hint: problem.map(|problem| problem.hint.clone()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewRun {
    task: String,
    /// An absolute path in the repository.
    dir: PathBuf,
    model: Option<String>,
    #[serde(default)]
    checks: Vec<String>,
    #[serde(default)]
    no_verify: bool,
    max_steps: Option<u32>,
    max_cost: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Words {
    #[serde(alias = "message")]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Denial {
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// The id of the call that was shown. If the run waits for another by now, nothing is approved.
    call: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resumption {
    max_steps: Option<u32>,
    max_tool_calls: Option<u32>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    max_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Application {
    #[serde(default)]
    commit: bool,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Listing {
    /// Comma-separated.
    status: Option<String>,
    /// 500, unless given.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Diff {
    patch: String,
    files: Vec<DiffStat>,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    headline: String,
    markdown: String,
}

fn routes() -> Vec<Route> {
    let run = |verb: &str| format!("/api/runs/{{id}}{verb}");
    vec![
        Route::new::<Vec<Summary>>(
            "get",
            "/api/runs".into(),
            "List runs, the latest first",
            get(list),
        )
        .query::<Listing>(),
        Route::new::<Summary>("post", "/api/runs".into(), "Queue a run", post(create))
            .body::<NewRun>(),
        Route::new::<Summary>("get", run(""), "Show a run", get(show)),
        Route::new::<Diff>(
            "get",
            run("/diff"),
            "Its changes, as of its last checkpoint",
            get(diff),
        ),
        Route::new::<Receipt>(
            "get",
            run("/receipt"),
            "Its evidence, for a pull request",
            get(show_receipt),
        ),
        Route::new::<()>(
            "get",
            run("/events"),
            "Its journal as server-sent events; Last-Event-ID resumes",
            get(streams::events),
        )
        .query::<After>(),
        Route::new::<()>(
            "get",
            run("/ws"),
            "Its journal over a WebSocket, one entry a message",
            get(streams::socket),
        )
        .query::<After>(),
        Route::new::<Summary>(
            "post",
            run("/message"),
            "Send it a message, and wake it",
            post(message),
        )
        .body::<Words>(),
        Route::new::<Summary>(
            "post",
            run("/approve"),
            "Allow the call that it waits for, or accept its changed tests",
            post(approve),
        )
        .body::<Approval>(),
        Route::new::<Summary>(
            "post",
            run("/deny"),
            "Refuse the call that it waits for",
            post(deny),
        )
        .body::<Denial>(),
        Route::new::<Summary>(
            "post",
            run("/resume"),
            "Continue it, perhaps with a larger budget",
            post(resume),
        )
        .body::<Resumption>(),
        Route::new::<Summary>("post", run("/cancel"), "End it for good", post(cancel)),
        Route::new::<Applied>(
            "post",
            run("/apply"),
            "Merge its changes into the checkout",
            post(apply),
        )
        .body::<Application>(),
        Route::new::<Summary>("post", run("/discard"), "Drop its changes", post(discard)),
        Route::new::<Summary>(
            "post",
            run("/undo"),
            "Take back its latest apply, discard or rollback",
            post(undo),
        ),
    ]
}

pub fn router(agent: Agent, guard: Guard) -> Router {
    let routed = routes().into_iter().fold(Router::new(), |router, route| {
        router.route(&route.path, route.handler)
    });
    let routed = routed
        .route("/api/openapi.json", get(async || Json(document(routes()))))
        .fallback(get(page));
    routed
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(axum::middleware::from_fn_with_state(guard, admit))
        .with_state(agent)
}

async fn page(uri: Uri) -> Response {
    let name = Some(uri.path().trim_start_matches('/'))
        .filter(|name| !name.is_empty())
        .unwrap_or("index.html");
    let kinds = [
        ("html", "text/html"),
        ("css", "text/css"),
        ("js", "text/javascript"),
        ("svg", "image/svg+xml"),
    ];
    match PAGE.get_file(name).zip(
        kinds
            .iter()
            .find(|(extension, _)| name.ends_with(extension)),
    ) {
        Some((file, (_, kind))) => (
            [("content-type", format!("{kind}; charset=utf-8"))],
            file.contents(),
        )
            .into_response(),
        None => Refusal::new(
            StatusCode::NOT_FOUND,
            "there is nothing here; /api/openapi.json lists the routes",
        )
        .into_response(),
    }
}

/// No body is the same as an empty object.
fn parse<T: DeserializeOwned>(body: &Bytes) -> Result<T, Refusal> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(anyhow::Error::from)?
}

pub async fn with_run<T: Send + 'static>(
    agent: Agent,
    id: String,
    work: impl FnOnce(&Agent, Store, RunId) -> Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    blocking(move || {
        let store = agent.store()?;
        let id = store
            .find(&id)
            .map_err(|error| Refusal::new(StatusCode::NOT_FOUND, error))?;
        Ok(work(&agent, store, id)?)
    })
    .await
}

/// Does something to a run, and answers with where it stands then.
async fn act(
    agent: Agent,
    id: String,
    action: impl FnOnce(&Agent, &Store, &RunId) -> Result<()> + Send + 'static,
) -> Reply<Summary> {
    with_run(agent, id, |agent, store, id| {
        action(agent, &store, &id).and_then(|()| agent.summary(&store, &id))
    })
    .await
    .map(Json)
}

async fn list(
    State(agent): State<Agent>,
    Query(listing): Query<Listing>,
) -> Result<Response, Refusal> {
    blocking(move || {
        let statuses: Result<Vec<Phase>, _> = listing
            .status
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::parse)
            .collect();
        let statuses = statuses.map_err(|_| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "there is no such status; /api/openapi.json lists them",
            )
        })?;
        let rows = agent.list(
            &agent.store()?,
            &Filter {
                statuses: &statuses,
                limit: listing.limit.or(Some(DEFAULT_LISTED)),
                ..Filter::default()
            },
        )?;
        Ok((
            [("content-type", "application/json")],
            format!(
                "[{}]",
                rows.into_iter()
                    .map(|row| row.json)
                    .collect::<Vec<_>>()
                    .join(",")
            ),
        )
            .into_response())
    })
    .await
}

async fn create(State(agent): State<Agent>, body: Bytes) -> Reply<Summary> {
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
        let summary = agent
            .create(Task {
                kind: RunKind::Queued,
                options,
                ..Task::new(task, dir)
            })?
            .save()?;
        agent.wake_server();
        Ok(Json(summary))
    })
    .await
}

async fn show(State(agent): State<Agent>, Path(id): Path<String>) -> Reply<Summary> {
    act(agent, id, |_, _, _| Ok(())).await
}

async fn diff(State(agent): State<Agent>, Path(id): Path<String>) -> Reply<Diff> {
    let (patch, files) = with_run(agent, id, |agent, store, id| {
        agent.diff(&agent.view(&store, &id)?)
    })
    .await?;
    Ok(Json(Diff {
        patch: String::from_utf8_lossy(&patch).into(),
        files,
    }))
}

async fn show_receipt(agent: State<Agent>, id: Path<String>) -> Reply<Receipt> {
    let Json(summary) = show(agent, id).await?;
    Ok(Json(Receipt {
        headline: receipt::headline(&summary),
        markdown: receipt::markdown(&summary),
    }))
}

async fn message(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<Summary> {
    let Words { text } = parse(&body)?;
    act(agent, id, move |agent, store, id| {
        agent.send_and_wake(store, id, &text)
    })
    .await
}

async fn approve(
    State(agent): State<Agent>,
    Path(id): Path<String>,
    body: Bytes,
) -> Reply<Summary> {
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
        asked.map_or(Ok(()), |_| agent.want(store, id))
    })
    .await
}

async fn deny(State(agent): State<Agent>, Path(id): Path<String>, body: Bytes) -> Reply<Summary> {
    let Denial { note } = parse(&body)?;
    act(agent, id, |agent, store, id| {
        agent
            .open(id.as_str())
            .and_then(|mut run| run.answer(Answer::Deny { note }))
            .and_then(|()| agent.want(store, id))
    })
    .await
}

async fn resume(State(agent): State<Agent>, Path(id): Path<String>, body: Bytes) -> Reply<Summary> {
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
        run.adjust(&options, &run.state().run.place.origin.clone())?;
        drop(run);
        agent.want(store, id)
    })
    .await
}

async fn cancel(State(agent): State<Agent>, Path(id): Path<String>) -> Reply<Summary> {
    act(agent, id, |agent, _, id| agent.cancel(id).map(drop)).await
}

async fn apply(State(agent): State<Agent>, Path(id): Path<String>, body: Bytes) -> Reply<Applied> {
    let Application { commit, force } = parse(&body)?;
    with_run(agent, id, move |agent, _, id| {
        agent.open(id.as_str())?.apply(commit, force)
    })
    .await
    .map(Json)
}

async fn discard(State(agent): State<Agent>, Path(id): Path<String>) -> Reply<Summary> {
    act(agent, id, |agent, _, id| {
        agent.open(id.as_str())?.discard().map(drop)
    })
    .await
}

async fn undo(State(agent): State<Agent>, Path(id): Path<String>) -> Reply<Summary> {
    act(agent, id, |agent, _, id| {
        agent.open(id.as_str())?.undo(Overlap::Refuse).map(drop)
    })
    .await
}
