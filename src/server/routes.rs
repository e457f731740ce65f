//! The table of routes, which feeds both the router and the OpenAPI document.

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::{Json, Router};

use super::bodies::{
    Application, Approval, Denial, ListQuery, NewRun, Receipt, Resumption, RunDiff, Words,
};
use super::guard::{AccessGuard, admit};
use super::openapi::{Route, document};
use super::streams::{self, StreamQuery};
use super::{handlers, page};
use crate::domain::Summary;
use crate::engine::{Agent, Applied};

const BODY_BYTES_MAX: usize = 1 << 20;

fn routes() -> Vec<Route> {
    let run = |verb: &str| format!("/api/runs/{{id}}{verb}");
    vec![
        Route::new::<Vec<Summary>>(
            "get",
            "/api/runs".into(),
            "List runs, the latest first",
            get(handlers::list),
        )
        .query::<ListQuery>(),
        Route::new::<Summary>(
            "post",
            "/api/runs".into(),
            "Queue a run",
            post(handlers::create),
        )
        .body::<NewRun>(),
        Route::new::<Summary>("get", run(""), "Show a run", get(handlers::show)),
        Route::new::<RunDiff>(
            "get",
            run("/diff"),
            "Its changes, as of its last checkpoint",
            get(handlers::diff),
        ),
        Route::new::<Receipt>(
            "get",
            run("/receipt"),
            "Its evidence, for a pull request",
            get(handlers::show_receipt),
        ),
        Route::new::<()>(
            "get",
            run("/events"),
            "Its journal as server-sent events; Last-Event-ID resumes",
            get(streams::events),
        )
        .query::<StreamQuery>(),
        Route::new::<()>(
            "get",
            run("/ws"),
            "Its journal over a WebSocket, one entry a message",
            get(streams::socket),
        )
        .query::<StreamQuery>(),
        Route::new::<Summary>(
            "post",
            run("/message"),
            "Send it a message, and wake it",
            post(handlers::message),
        )
        .body::<Words>(),
        Route::new::<Summary>(
            "post",
            run("/approve"),
            "Allow the call that it waits for, or accept its changed tests",
            post(handlers::approve),
        )
        .body::<Approval>(),
        Route::new::<Summary>(
            "post",
            run("/deny"),
            "Refuse the call that it waits for",
            post(handlers::deny),
        )
        .body::<Denial>(),
        Route::new::<Summary>(
            "post",
            run("/resume"),
            "Continue it, perhaps with a larger budget",
            post(handlers::resume),
        )
        .body::<Resumption>(),
        Route::new::<Summary>(
            "post",
            run("/cancel"),
            "End it for good",
            post(handlers::cancel),
        ),
        Route::new::<Applied>(
            "post",
            run("/apply"),
            "Merge its changes into the checkout",
            post(handlers::apply),
        )
        .body::<Application>(),
        Route::new::<Summary>(
            "post",
            run("/discard"),
            "Drop its changes",
            post(handlers::discard),
        ),
        Route::new::<Summary>(
            "post",
            run("/undo"),
            "Take back its latest apply, discard or rollback",
            post(handlers::undo),
        ),
    ]
}

pub fn router(agent: Agent, guard: AccessGuard) -> Router {
    let mut router: Router<Agent> = Router::new();
    for route in routes() {
        router = router.route(&route.path, route.handler);
    }
    router
        .route("/api/openapi.json", get(async || Json(document(routes()))))
        .fallback(get(page::file))
        .layer(DefaultBodyLimit::max(BODY_BYTES_MAX))
        .layer(axum::middleware::from_fn_with_state(guard, admit))
        .with_state(agent)
}
