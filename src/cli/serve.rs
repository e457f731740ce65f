//! `serve`, and all else in the command line that needs the Cargo feature `server`.

use anyhow::Result;

use super::arguments::ServeArgs;
use super::context::Context;

#[cfg(feature = "server")]
pub fn run(context: &Context, arguments: ServeArgs) -> Result<u8> {
    let announce = |address: &str, token: Option<&str>| {
        let page = match token {
            Some(token) => format!("{address}/#{token}"),
            None => address.to_owned(),
        };
        let data = serde_json::json!({"type": "listening", "url": address, "token": token});
        _ = context.show_line(data, format!("Serving {page}"));
    };
    crate::server::serve(
        &context.agent,
        arguments.port,
        arguments.jobs.into(),
        announce,
    )?;
    Ok(0)
}

#[cfg(not(feature = "server"))]
pub fn run(_: &Context, _: ServeArgs) -> Result<u8> {
    Err(crate::domain::Problem::failure(
        "this codeagent was built without the Cargo feature `server`",
        "build it again with `--features server`",
    ))
}

/// Whether a server works through the queue and the schedules.
#[cfg(feature = "server")]
pub fn is_running(context: &Context) -> bool {
    crate::server::is_running(&context.agent)
}

#[cfg(not(feature = "server"))]
pub fn is_running(_: &Context) -> bool {
    false
}
