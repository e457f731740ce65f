//! Sends a request and reads its stream.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use secrecy::{ExposeSecret, SecretString};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::body::{Body, Format};
use super::{
    Allowance, Completion, Delta, Provider, Request, chat, errors, headers, messages, responses,
};
use crate::domain::{ErrorClass, Model, ModelError, Wire};
use crate::net::client_for;

/// Far beyond any reply; a stream that goes on would otherwise fill memory.
pub const STREAM_BYTES_MAX: usize = 128 << 20;
const ERROR_BYTES_MAX: usize = 1 << 20;

/// After the last event, waiting for the body's end keeps the connection for the next request.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Http {
    runtime: Runtime,
    client: reqwest::Client,
    key: Option<SecretString>,
    body: Body,
    allowance: Option<Allowance>,
}

pub(super) fn format_of(wire: Wire) -> &'static dyn Format {
    match wire {
        Wire::Chat => &chat::Chat,
        Wire::Responses => &responses::Responses,
        Wire::Messages => &messages::Messages,
    }
}

impl Http {
    pub fn new(model: &Model, key: Option<SecretString>) -> anyhow::Result<Self> {
        let runtime = crate::net::runtime()?;
        // A redirect would take the key and the code to an address that the user never named.
        let client = client_for(&model.base_url)
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(Self {
            runtime,
            client,
            key,
            body: Body::default(),
            allowance: None,
        })
    }
}

fn network(error: impl Into<anyhow::Error>) -> ModelError {
    let error = error.into();
    ModelError::new(
        ErrorClass::Network,
        format!("{error}: {}", error.root_cause()),
    )
}

fn silent(patience: Duration) -> ModelError {
    ModelError::new(
        ErrorClass::Network,
        format!(
            "the provider was silent for {}",
            humantime::format_duration(patience)
        ),
    )
}

impl Provider for Http {
    fn complete(
        &mut self,
        request: &Request,
        stream: &mut dyn FnMut(Delta),
    ) -> Result<Completion, ModelError> {
        let model = request.model;
        let limits = request.limits;
        let format = format_of(request.model.wire);
        let mut post = self
            .client
            .post(format!("{}/{}", model.base_url, format.path()))
            .header("content-type", "application/json");
        let key = self.key.as_ref().map(ExposeSecret::expose_secret);
        post = match (model.wire, key) {
            (Wire::Messages, Some(key)) => post
                .header("anthropic-version", messages::VERSION)
                .header("x-api-key", key),
            (Wire::Messages, None) => post.header("anthropic-version", messages::VERSION),
            (_, Some(key)) => post.bearer_auth(key),
            (_, None) => post,
        };
        let post = post.body(self.body.build(format, request));
        let allowance = &mut self.allowance;
        let exchange = async {
            *allowance = None;
            let sent = timeout(limits.first_token_timeout, post.send())
                .await
                .map_err(|_| silent(limits.first_token_timeout))?;
            let response = sent.map_err(|error| {
                if error.is_builder() {
                    ModelError::new(ErrorClass::Auth, "the key has characters that no key has")
                } else {
                    network(error)
                }
            })?;
            *allowance = headers::allowance(response.headers(), model);
            let is_stream = response.headers().get("content-type").is_none_or(|kind| {
                kind.as_bytes().starts_with(b"text/event-stream")
                    || kind.as_bytes().starts_with(b"text/plain")
            });
            if response.status().is_success() && is_stream {
                return read_stream(
                    response.bytes_stream(),
                    model,
                    (limits.first_token_timeout, limits.idle_timeout),
                    stream,
                )
                .await;
            }
            timeout(limits.idle_timeout, read_whole(response, model, stream))
                .await
                .map_err(|_| silent(limits.idle_timeout))?
        };
        let outcome = self.runtime.block_on(request.interrupt.guard(exchange));
        outcome.unwrap_or_else(|error| Err(network(error)))
    }

    fn allowance(&self) -> Option<Allowance> {
        self.allowance
    }
}

/// An error, or the reply of a server that does not stream.
async fn read_whole(
    mut response: reqwest::Response,
    model: &Model,
    stream: &mut dyn FnMut(Delta<'_>),
) -> Result<Completion, ModelError> {
    let mut body = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await
        && body.len() < ERROR_BYTES_MAX
    {
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    let text = String::from_utf8_lossy(&body);
    if !status.is_success() {
        return Err(errors::classify(
            status.as_u16(),
            response.headers(),
            &text,
            jiff::Timestamp::now().as_millisecond(),
        ));
    }
    let Ok(reply) = serde_json::from_str(&text) else {
        return Err(ModelError::new(
            ErrorClass::Rejected,
            format!(
                "{} does not answer as a model server does; its address usually ends in /v1",
                model.base_url
            ),
        ));
    };
    let mut assembler = format_of(model.wire).assembler();
    assembler.feed(&reply, stream)?;
    assembler.finish(model)
}

pub(super) async fn read_stream<B, E>(
    bytes: impl Stream<Item = Result<B, E>>,
    model: &Model,
    (first_patience, idle_patience): (Duration, Duration),
    stream: &mut dyn FnMut(Delta<'_>),
) -> Result<Completion, ModelError>
where
    B: AsRef<[u8]>,
    E: std::error::Error + Send + Sync + 'static,
{
    let mut total = 0;
    let too_large = std::cell::Cell::new(false);
    let bounded = bytes.map(|chunk| {
        let chunk = chunk.map_err(std::io::Error::other)?;
        total += chunk.as_ref().len();
        too_large.set(total > STREAM_BYTES_MAX);
        if too_large.get() {
            Err(std::io::Error::from(std::io::ErrorKind::FileTooLarge))
        } else {
            Ok(std::io::Cursor::new(chunk))
        }
    });
    let mut events = std::pin::pin!(sse_stream::SseByteStream::new(bounded));
    let mut assembler = format_of(model.wire).assembler();
    let mut seen = 0;
    loop {
        // Some servers send an opening event at once, and only then read the prompt.
        let patience = if seen < 3 {
            first_patience
        } else {
            idle_patience
        };
        let event = match timeout(patience, events.next())
            .await
            .map_err(|_| silent(patience))?
        {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(_)) if too_large.get() => {
                return Err(ModelError::new(
                    ErrorClass::Rejected,
                    format!("the reply is over {} MB", STREAM_BYTES_MAX >> 20),
                ));
            }
            // What has arrived may be a whole reply.
            Some(Err(error)) => {
                return assembler.finish(model).map_err(|cut| {
                    if cut.class == ErrorClass::Network {
                        network(error)
                    } else {
                        cut
                    }
                });
            }
            None => break,
        };
        seen += 1;
        // A server that never pauses must not keep an interrupt waiting.
        tokio::task::consume_budget().await;
        let done = match serde_json::from_str(&event) {
            Ok(event) => assembler.feed(&event, stream)?,
            Err(_) if event.trim().is_empty() => false,
            Err(_) if event.trim() == "[DONE]" => true,
            Err(error) => {
                return Err(ModelError::new(
                    ErrorClass::Network,
                    format!("the stream is garbled: {error}"),
                ));
            }
        };
        if done {
            _ = timeout(DRAIN_TIMEOUT, events.count()).await;
            break;
        }
    }
    assembler.finish(model)
}
