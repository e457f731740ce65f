//! Why a request was not served, in words for whoever reads the command's output.

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use reqwest::Body;

/// Each holds a host's label, and never a whole URL, which may carry a token.
#[derive(Debug, PartialEq)]
pub enum NotServed {
    Unlisted(String),
    Private(String),
    Upload(String),
    NoTarget,
    Failed { host: String, cause: String },
}

impl NotServed {
    pub fn response(&self) -> Response<Body> {
        let sentence = match self {
            Self::Unlisted(host) => {
                format!("The sandbox refuses {host}, which is not a registry or an allowed host.\n")
            }
            Self::Private(host) => {
                format!("The sandbox refuses {host}, a private address not in network.allow.\n")
            }
            Self::Upload(host) => {
                format!("The sandbox allows only downloads, so nothing was sent to {host}.\n")
            }
            Self::NoTarget => "The sandbox's proxy cannot tell which host is meant.\n".to_owned(),
            Self::Failed { host, cause } => {
                format!("The sandbox's proxy cannot fetch from {host}: {cause}.\n")
            }
        };
        let mut response = Response::new(Body::from(sentence));
        *response.status_mut() = match self {
            Self::Failed { .. } => StatusCode::BAD_GATEWAY,
            _ => StatusCode::FORBIDDEN,
        };
        let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain_text);
        response
    }
}
