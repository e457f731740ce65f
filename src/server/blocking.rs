//! Runs the engine's blocking calls off the server's one async thread.

use anyhow::Result;
use axum::http::StatusCode;

use super::refusal::Refusal;
use crate::domain::RunId;
use crate::engine::Agent;
use crate::store::Store;

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(anyhow::Error::from)?
}

/// Finds the run that `id` names, or refuses with 404, and then does `work` on it.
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
