//! Who may call: only this machine, only with the token, and no other site's page.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::refusal::Refusal;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
                              img-src 'self' data:; connect-src 'self'; \
                              frame-ancestors 'none'; base-uri 'none'; form-action 'none'";

/// What a request has to match.
#[derive(Clone)]
pub struct AccessGuard {
    pub token: String,
    pub port: u16,
}

impl AccessGuard {
    fn check(&self, request: &Request) -> Result<(), Refusal> {
        if !self.is_addressed_to_us(request) || !self.has_no_foreign_origin(request) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the Host or the Origin is not this server",
            ));
        }
        // The page's own files hold no data.
        let needs_token = request.uri().path().starts_with("/api/");
        if needs_token && !self.has_our_token(request) {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "send the server's token as `Authorization: Bearer TOKEN`",
            ));
        }
        Ok(())
    }

    /// A site whose name has been pointed at this machine still sends its own name as the host.
    fn is_addressed_to_us(&self, request: &Request) -> bool {
        header(request, "host").is_some_and(|host| self.is_our_host(host))
    }

    /// Callers other than browsers send no origin.
    fn has_no_foreign_origin(&self, request: &Request) -> bool {
        let Some(origin) = header(request, "origin") else {
            return true;
        };
        origin
            .strip_prefix("http://")
            .is_some_and(|host| self.is_our_host(host))
    }

    fn is_our_host(&self, host: &str) -> bool {
        let port = self.port;
        host == format!("127.0.0.1:{port}") || host == format!("localhost:{port}")
    }

    fn has_our_token(&self, request: &Request) -> bool {
        match given_token(request) {
            Some(given) => given.as_bytes().ct_eq(self.token.as_bytes()).into(),
            None => false,
        }
    }
}

/// A value that is not text is still present, and matches nothing.
fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or("?"))
}

fn given_token(request: &Request) -> Option<String> {
    if let Some(authorization) = header(request, "authorization")
        && let Some(token) = authorization.strip_prefix("Bearer ")
    {
        return Some(token.to_owned());
    }
    // A browser cannot set headers on a WebSocket, so only there may the query hold the token.
    header(request, "upgrade")?;
    let query = request.uri().query()?;
    url::form_urlencoded::parse(query.as_bytes())
        .find(|(name, _)| name == "token")
        .map(|(_, token)| token.into_owned())
}

/// The middleware around every route. It also tells browsers to trust nothing but our own files.
pub async fn admit(State(guard): State<AccessGuard>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        ("content-security-policy", CONTENT_POLICY),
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
