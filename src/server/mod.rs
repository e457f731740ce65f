//! `codeagent serve`: works through the queue and the schedules, and serves an API and a page.

mod blocking;
mod bodies;
mod guard;
mod handlers;
mod openapi;
mod page;
mod refusal;
mod routes;
mod streams;
mod supervisor;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::Result;

use crate::domain::Problem;
use crate::engine::{Agent, RunPool};
use crate::store::Claim;

const TOKEN_VARIABLE: &str = "CODEAGENT_SERVER_TOKEN";

/// Whether some process serves this state folder.
pub fn is_running(agent: &Agent) -> bool {
    Claim::is_held(&agent.dirs.state.join("server"))
}

/// Returns after Ctrl-C or SIGTERM. `listening` gets the address, and the token if we made it up.
pub fn serve(
    agent: &Agent,
    port: u16,
    jobs: usize,
    listening: impl FnOnce(&str, Option<&str>),
) -> Result<()> {
    let mut store = agent.store()?;
    let Some(_claim) = Claim::take(&agent.dirs.state.join("server"))? else {
        return Err(Problem::failure(
            "a server is running already",
            "one serves all your repositories; use that one",
        ));
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        Problem::failure(
            format!("cannot listen on port {port}: {error}"),
            "--port picks another",
        )
    })?;
    let address = listener.local_addr()?;
    let given = agent.variables.get(TOKEN_VARIABLE);
    let token = match given {
        Some(token) => token.to_owned(),
        None => random_token()?,
    };
    let pool = Arc::new(RunPool::new()?);
    store.interrupt = Some(pool.stop().clone());
    let supervisor = supervisor::Supervisor::new(agent.clone(), pool, jobs)?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    listener.set_nonblocking(true)?;
    let guard = guard::AccessGuard {
        token: token.clone(),
        port: address.port(),
    };
    let router = routes::router(agent.clone(), guard);
    runtime.spawn(async move {
        axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
    });
    let made_up_token = match given {
        Some(_) => None,
        None => Some(token.as_str()),
    };
    listening(&format!("http://{address}"), made_up_token);
    let supervised = supervisor.run(&store);
    runtime.shutdown_background();
    supervised
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
