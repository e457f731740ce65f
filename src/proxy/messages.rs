//! What counts as a download, and which parts of a request and its response pass.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::{
    CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, TRANSFER_ENCODING, UPGRADE,
};
use hyper::{Method, Request, Response};
use reqwest::Body;
use tokio::time::timeout;
use url::Url;

use super::target::without_userinfo;

/// What git's own server accepts.
const GIT_REQUEST_BYTES_MAX: usize = 10 << 20;
const GIT_REQUEST_TYPE: &str = "application/x-git-upload-pack-request";
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);

const REQUEST_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "authorization",
    "cache-control",
    "git-protocol",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "if-unmodified-since",
    "pragma",
    "range",
    "user-agent",
];
const BODY_HEADERS: &[&str] = &["content-encoding", "content-type"];
/// Those that speak of one connection, or may hold a credential.
const WITHHELD_RESPONSE_HEADERS: &[&str] = &[
    "alt-svc",
    "authentication-info",
    "authorization",
    "connection",
    "content-location",
    "keep-alive",
    "location",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "set-cookie",
    "set-cookie2",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// A request that may go out, once its host is admitted.
#[derive(Clone)]
pub struct Download {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

impl Download {
    /// `None` if the request is anything else.
    pub async fn read(url: &Url, request: Request<Incoming>) -> Option<Self> {
        let (head, incoming) = request.into_parts();
        let is_post = head.method == Method::POST;
        let has_stray_body = !is_post && !incoming.is_end_stream();
        if has_stray_body || !is_download(&head.method, url, &head.headers) {
            // A client that is cut off while it sends reports a broken pipe, and not our reason.
            let _ = timeout(DISCARD_TIMEOUT, discard(incoming)).await;
            return None;
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &head.headers {
            let describes_body = is_post && BODY_HEADERS.contains(&name.as_str());
            if describes_body || REQUEST_HEADERS.contains(&name.as_str()) {
                headers.append(name.clone(), value.clone());
            }
        }
        let mut body = None;
        if is_post {
            let whole = Limited::new(incoming, GIT_REQUEST_BYTES_MAX).collect();
            body = Some(timeout(BODY_TIMEOUT, whole).await.ok()?.ok()?.to_bytes());
        }
        Some(Self {
            method: head.method,
            url: url.clone(),
            headers,
            body,
        })
    }
}

async fn discard(mut incoming: Incoming) {
    while let Some(Ok(_)) = incoming.frame().await {}
}

pub fn is_download(method: &Method, url: &Url, headers: &HeaderMap) -> bool {
    if !headers.get_all(UPGRADE).iter().all(is_mere_offer) {
        return false;
    }
    if *method == Method::POST {
        let types: Vec<&HeaderValue> = headers.get_all(CONTENT_TYPE).iter().collect();
        let is_git = types.len() == 1 && types[0].as_bytes() == GIT_REQUEST_TYPE.as_bytes();
        return is_git && url.path().ends_with("/git-upload-pack") && url.query().is_none();
    }
    *method == Method::GET || *method == Method::HEAD
}

/// Java's clients offer these upgrades with every plain request, and do without them.
fn is_mere_offer(upgrade: &HeaderValue) -> bool {
    upgrade.as_bytes() == b"h2c" || upgrade.as_bytes().starts_with(b"TLS/")
}

/// Where a response's Location header leads, without any user or password.
pub fn location_of(response: &reqwest::Response) -> Option<Url> {
    let value = response.headers().get(LOCATION)?;
    let text = std::str::from_utf8(value.as_bytes()).ok()?;
    Some(without_userinfo(&response.url().join(text).ok()?))
}

/// The response for the client. Its body streams through as it is.
pub fn relayed(upstream: reqwest::Response) -> Response<Body> {
    let status = upstream.status();
    let mut headers = upstream.headers().clone();
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    for name in WITHHELD_RESPONSE_HEADERS {
        headers.remove(*name);
    }
    if let Some(location) = location_of(&upstream)
        && let Ok(value) = HeaderValue::from_str(location.as_str())
    {
        headers.insert(LOCATION, value);
    }
    let mut response = Response::new(Body::from(upstream));
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_and_git_fetches_are_downloads() {
        let none = ("accept", "*/*");
        let git = ("content-type", GIT_REQUEST_TYPE);
        for (method, path, (name, value), expected) in [
            ("GET", "/a", none, true),
            ("HEAD", "/a", none, true),
            ("GET", "/a", ("upgrade", "h2c"), true),
            ("GET", "/a", ("upgrade", "websocket"), false),
            ("PUT", "/a", none, false),
            ("DELETE", "/a", none, false),
            ("TRACE", "/a", none, false),
            ("POST", "/a.git/git-upload-pack", git, true),
            ("POST", "/a.git/git-upload-pack", none, false),
            ("POST", "/a.git/git-upload-pack?a=b", git, false),
            ("POST", "/a.git/git-receive-pack", git, false),
            ("POST", "/upload?/git-upload-pack", git, false),
        ] {
            let url = Url::parse(&format!("https://a.test{path}")).unwrap();
            let mut headers = HeaderMap::new();
            headers.insert(name, HeaderValue::from_static(value));
            let found = is_download(&method.parse().unwrap(), &url, &headers);
            assert_eq!(found, expected, "{method} {path} {value}");
        }
    }
}
