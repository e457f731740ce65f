//! Sends a request and reads its stream.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use secrecy::{ExposeSecret, SecretString};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::body::Body;
use super::format::Format;
use super::headers::Allowance;
use super::interface::{Completion, Delta, Provider, Request};
use super::{chat, errors, headers, messages, responses};
use crate::domain::{ErrorClass, Model, ModelError, Wire};
use crate::net::client_for;

/// Far beyond any reply; a stream that goes on would otherwise fill memory.
const STREAM_BYTES_MAX: usize = 128 << 20;
/// The most that is read of a body that is no stream.
const WHOLE_BODY_BYTES_MAX: usize = 1 << 20;
/// Some servers send this many events at once, and only then read the prompt.
const OPENING_EVENTS: usize = 3;

/// After the last event, waiting for the body's end keeps the connection for the next request.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

/// A model behind an HTTP endpoint.
pub struct Http {
    runtime: Runtime,
    client: reqwest::Client,
    key: Option<SecretString>,
    body: Body,
    /// What the last response said of the rate limits.
    allowance: Option<Allowance>,
}

pub(super) fn format_of(wire: Wire) -> &'static dyn Format {
    match wire {
        Wire::Chat => &chat::ChatFormat,
        Wire::Responses => &responses::ResponsesFormat,
        Wire::Messages => &messages::MessagesFormat,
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

    /// The request with its address, headers and body, ready to be sent.
    fn prepare(&mut self, request: &Request) -> reqwest::RequestBuilder {
        let model = request.model;
        let format = format_of(model.wire);
        let mut post = self
            .client
            .post(format!("{}/{}", model.base_url, format.path()))
            .header("content-type", "application/json");
        if matches!(model.wire, Wire::Messages) {
            post = post.header("anthropic-version", messages::VERSION);
        }
        if let Some(key) = &self.key {
            let key: &str = key.expose_secret();
            post = match model.wire {
                Wire::Messages => post.header("x-api-key", key),
                Wire::Chat | Wire::Responses => post.bearer_auth(key),
            };
        }
        post.body(self.body.build(format, request))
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
        let post = self.prepare(request);
        let allowance = &mut self.allowance;
        let exchange = async {
            *allowance = None;
            let response = send(post, limits.first_token_timeout).await?;
            *allowance = headers::allowance(response.headers(), model);
            if response.status().is_success() && is_stream(&response) {
                let patience = (limits.first_token_timeout, limits.idle_timeout);
                return read_stream(response.bytes_stream(), model, patience, stream).await;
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

/// Waits for the response's headers.
async fn send(
    post: reqwest::RequestBuilder,
    patience: Duration,
) -> Result<reqwest::Response, ModelError> {
    match timeout(patience, post.send()).await {
        Ok(Ok(response)) => Ok(response),
        Ok(Err(error)) if error.is_builder() => Err(ModelError::new(
            ErrorClass::Auth,
            "the key has characters that no key has",
        )),
        Ok(Err(error)) => Err(network(error)),
        Err(_) => Err(silent(patience)),
    }
}

/// Some servers label a stream as plain text, or not at all.
fn is_stream(response: &reqwest::Response) -> bool {
    let Some(kind) = response.headers().get("content-type") else {
        return true;
    };
    let kind = kind.as_bytes();
    kind.starts_with(b"text/event-stream") || kind.starts_with(b"text/plain")
}

/// Reads an error, or the reply of a server that does not stream.
async fn read_whole(
    mut response: reqwest::Response,
    model: &Model,
    stream: &mut dyn FnMut(Delta<'_>),
) -> Result<Completion, ModelError> {
    let mut body = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await
        && body.len() < WHOLE_BODY_BYTES_MAX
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

/// Reads server-sent events into a reply. It waits `first_patience` for each of the opening events,
/// and `idle_patience` for each later one.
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
        let patience = if seen < OPENING_EVENTS {
            first_patience
        } else {
            idle_patience
        };
        let Ok(next) = timeout(patience, events.next()).await else {
            return Err(silent(patience));
        };
        let event = match next {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(_)) if too_large.get() => {
                return Err(ModelError::new(
                    ErrorClass::Rejected,
                    format!("the reply is over {} MB", STREAM_BYTES_MAX >> 20),
                ));
            }
            // What has arrived may be a whole reply.
            Some(Err(error)) => {
                return match assembler.finish(model) {
                    Err(cut) if cut.class == ErrorClass::Network => Err(network(error)),
                    finished => finished,
                };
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
