//! Which address a request means.

use hyper::Uri;
use hyper::header::{HOST, HeaderMap};
use hyper::http::uri::Authority;
use url::Url;

use super::hosts::AddressScope;

const NAME_BYTES_MAX: usize = 253;

/// How the requests on a connection name their host.
#[derive(Clone)]
pub enum Addressing {
    /// In the request line, as to a proxy. Failing that, as to a mirror on this port.
    Plain(u16),
    /// In the Host header, over TLS to a mirror on this port.
    SecureMirror(u16),
    /// They have no say: the tunnel leads to this origin.
    Tunnel(Url),
}

impl Addressing {
    pub fn target(&self, uri: &Uri, headers: &HeaderMap) -> Option<Url> {
        let origin = match self {
            Self::Plain(port) => match uri.scheme_str() {
                Some(scheme) => origin_of(scheme, uri.authority()?)?,
                None => mirrored("http", *port, headers)?,
            },
            Self::SecureMirror(port) => mirrored("https", *port, headers)?,
            Self::Tunnel(origin) => origin.clone(),
        };
        if !uri.path().starts_with('/') {
            return None;
        }
        let mut url = origin;
        url.set_path(uri.path());
        url.set_query(uri.query());
        Some(url)
    }
}

/// The root of a host, without any user or password.
pub fn origin_of(scheme: &str, authority: &Authority) -> Option<Url> {
    let host = authority.host();
    if !["http", "https"].contains(&scheme) || host.len() > NAME_BYTES_MAX {
        return None;
    }
    let text = match authority.port_u16() {
        Some(port) => format!("{scheme}://{host}:{port}/"),
        None => format!("{scheme}://{host}/"),
    };
    Url::parse(&text).ok()
}

fn mirrored(scheme: &str, port: u16, headers: &HeaderMap) -> Option<Url> {
    let authority: Authority = headers.get(HOST)?.to_str().ok()?.parse().ok()?;
    let origin = origin_of(scheme, &authority)?;
    let is_loopback = AddressScope::by_spelling(&origin) == AddressScope::Loopback;
    if is_loopback && origin.port_or_known_default() == Some(port) {
        return Some(origin);
    }
    None
}

pub fn without_userinfo(url: &Url) -> Url {
    let mut bare = url.clone();
    // These fail only for a URL that cannot have either.
    let _ = bare.set_password(None);
    let _ = bare.set_username("");
    bare
}

/// Whether `url` is `prefix`, or lies below it by whole segments.
pub fn is_below(url: &Url, prefix: &Url) -> bool {
    let rest = url.path().strip_prefix(prefix.path().trim_end_matches('/'));
    let is_inside = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    is_inside && url.origin() == prefix.origin()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_header_counts_only_on_a_mirror() {
        let plain = Addressing::Plain(81);
        let secure = Addressing::SecureMirror(81);
        let tunnel = Addressing::Tunnel(Url::parse("https://a.test/").unwrap());
        for (addressing, line, host, expected) in [
            (
                &plain,
                "http://u:p@A.test/x?y",
                "b.test",
                Some("http://a.test/x?y"),
            ),
            (&plain, "ftp://a.test/x", "a.test", None),
            (&plain, "/x", "localhost:81", Some("http://localhost:81/x")),
            (&plain, "/x", "localhost:82", None),
            (&plain, "/x", "a.test:81", None),
            (&secure, "/x", "[::1]:81", Some("https://[::1]:81/x")),
            (&tunnel, "/@s%2fp", "b.test", Some("https://a.test/@s%2fp")),
            (&tunnel, "/a/../x", "b.test", Some("https://a.test/x")),
            (
                &tunnel,
                "https://b.test/x",
                "b.test",
                Some("https://a.test/x"),
            ),
            (&tunnel, "*", "a.test", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(HOST, host.parse().unwrap());
            let target = addressing.target(&line.parse().unwrap(), &headers);
            assert_eq!(target.as_ref().map(Url::as_str), expected, "{line} {host}");
        }
    }
}
