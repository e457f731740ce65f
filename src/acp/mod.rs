//! `codeagent acp`: conversations for an editor, over the Agent Client Protocol.

mod calls;
mod incoming;
mod sessions;
mod updates;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ErrorCode, Implementation, InitializeRequest,
    InitializeResponse, LoadSessionRequest, McpCapabilities, NewSessionRequest, PromptCapabilities,
    PromptRequest, SetSessionModeRequest,
};
use agent_client_protocol::{
    Error, JsonRpcResponse, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::Result;

use crate::domain::with_hint;
use crate::engine::{Agent, Options};
use crate::exec::Interrupt;
use sessions::Sessions;

/// Talks to an editor on standard input and output, until it hangs up or a signal arrives.
pub fn serve(agent: Agent, options: Options) -> Result<()> {
    let sessions = Sessions::new(agent, options);
    let for_new = sessions.clone();
    let for_load = sessions.clone();
    let for_prompt = sessions.clone();
    let for_mode = sessions.clone();
    let for_cancel = sessions.clone();
    let served = agent_client_protocol::Agent
        .v1()
        .name("codeagent")
        .on_receive_request(
            async move |_: InitializeRequest, responder, _| answer(responder, || Ok(greeting())),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, _| {
                let sessions = for_new.clone();
                answer(responder, move || sessions.create(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, connection| {
                let sessions = for_load.clone();
                answer(responder, move || sessions.load(&request, connection))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, connection| {
                let session = for_prompt.get(&request.session_id);
                // Not left to the new thread, which could wipe out an early cancellation.
                if let Ok(session) = &session {
                    session.expect_turn();
                }
                answer(responder, move || session?.prompt(&request, connection))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: SetSessionModeRequest, responder, _| {
                let sessions = for_mode.clone();
                answer(responder, move || sessions.set_mode(&request))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notification: CancelNotification, _| {
                if let Ok(session) = for_cancel.get(&notification.session_id) {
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
    sessions.close_all();
    match outcome {
        Ok(Err(error)) => Err(anyhow::anyhow!("{error}")),
        // The outer error is a signal, which is an ordinary way to end.
        Ok(Ok(())) | Err(_) => Ok(()),
    }
}

/// Who we are, and what an editor may send us.
fn greeting() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_info(Implementation::new("codeagent", env!("CARGO_PKG_VERSION")))
        .agent_capabilities(capabilities)
}

/// Answers on a thread of its own, so that the connection goes on meanwhile.
fn answer<R: JsonRpcResponse>(
    responder: Responder<R>,
    work: impl FnOnce() -> Result<R> + Send + 'static,
) -> Result<(), Error> {
    std::thread::spawn(move || responder.respond_with_result(work().map_err(protocol_error)));
    Ok(())
}

fn protocol_error(error: anyhow::Error) -> Error {
    Error::new(i32::from(ErrorCode::InternalError), with_hint(&error))
}
