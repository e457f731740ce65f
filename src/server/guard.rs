//! Who may call: only this machine, only with the token, and no other site's page.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::api::Refusal;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
                      img-src 'self' data:; connect-src 'self'; \
                      frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

#[derive(Clone)]
pub struct Guard {
    pub token: String,
    pub port: u16,
}

impl Guard {
    fn check(&self, request: &Request) -> Result<(), Refusal> {
        let header = |name: &str| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap_or("?"))
        };
        // A site whose name has been pointed at this machine still sends its own name.
        let is_us = |host: &str| {
            ["127.0.0.1", "localhost"]
                .iter()
                .any(|name| host == format!("{name}:{}", self.port))
        };
        if !header("host").is_some_and(is_us)
            || header("origin")
                .is_some_and(|origin| !origin.strip_prefix("http://").is_some_and(is_us))
        {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the Host or the Origin is not this server",
            ));
        }
        // A browser cannot set headers on a WebSocket.
        let in_query = || {
            url::form_urlencoded::parse(request.uri().query()?.as_bytes())
                .find(|(name, _)| name == "token")
                .map(|(_, token)| token.into_owned())
        };
        let given = header("authorization")
            .and_then(|value| value.strip_prefix("Bearer "))
            .map(str::to_owned)
            .or_else(|| header("upgrade").and_then(|_| in_query()));
        // The page's own files hold no data.
        let needs_token = request.uri().path().starts_with("/api/");
        if needs_token
            && !given.is_some_and(|given| given.as_bytes().ct_eq(self.token.as_bytes()).into())
        {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "send the server's token as `Authorization: Bearer TOKEN`",
            ));
        }
        Ok(())
    }
}

pub async fn admit(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-store"),
        ("referrer-policy", "no-referrer"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
