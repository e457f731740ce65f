//! Which of the user's credentials goes with a request to a registry.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::HeaderValue;
use percent_encoding::percent_decode_str;
use url::Url;

use super::target::{is_below, without_userinfo};
use crate::ecosystem::Credential;

#[derive(Default)]
pub struct RegistryLogins {
    /// From the URLs of the registries.
    in_urls: Vec<Credential>,
    /// From settings files and variables.
    stored: Vec<Credential>,
}

impl RegistryLogins {
    pub fn add(&mut self, registries: &[Url], stored: Vec<Credential>) {
        self.in_urls.extend(registries.iter().filter_map(userinfo));
        self.stored.extend(stored);
    }

    pub fn header_for(&self, url: &Url) -> Option<HeaderValue> {
        // Of equals the last wins, and package managers prefer what a URL says.
        let all = self.stored.iter().chain(&self.in_urls);
        let above = all.filter(|login| is_below(url, &login.prefix));
        let longest = above.max_by_key(|login| login.prefix.path().trim_end_matches('/').len());
        let login = longest.or_else(|| self.nearest_in_a_url(url))?;
        let mut value = HeaderValue::from_str(&login.authorization).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    /// An index keeps its files beside its pages, not below them, so a password in its URL serves
    /// its whole origin.
    fn nearest_in_a_url(&self, url: &Url) -> Option<&Credential> {
        let logins = self.in_urls.iter();
        let own = logins.filter(|login| login.prefix.origin() == url.origin());
        own.max_by_key(|login| shared_segments(url, &login.prefix))
    }
}

fn shared_segments(one: &Url, other: &Url) -> usize {
    let pairs = one.path().split('/').zip(other.path().split('/'));
    pairs.take_while(|(left, right)| left == right).count()
}

fn userinfo(url: &Url) -> Option<Credential> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let bytes: Vec<u8> = percent_decode_str(&pair).collect();
    Some(Credential {
        prefix: without_userinfo(url),
        authorization: format!("Basic {}", BASE64_STANDARD.encode(bytes)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_on_the_same_origin_wins() {
        let stored = |prefix: &str, authorization: &str| Credential {
            prefix: Url::parse(prefix).unwrap(),
            authorization: authorization.into(),
        };
        let mut logins = RegistryLogins::default();
        logins.add(
            &[Url::parse("https://me:p%40ss@a.test/pypi/simple").unwrap()],
            vec![
                stored("https://b.test/npm/team/", "team"),
                stored("https://b.test/npm", "all"),
                stored("https://a.test/npm/", "npm"),
            ],
        );
        for (url, expected) in [
            ("https://a.test/pypi/simple/x/", Some("Basic bWU6cEBzcw==")),
            ("https://a.test/pypi/files/x", Some("Basic bWU6cEBzcw==")),
            ("https://a.test/npm/x", Some("npm")),
            ("http://a.test/pypi/simple/x/", None),
            ("https://a.test:8443/pypi/simple/x/", None),
            ("https://b.test/npm/team/x", Some("team")),
            ("https://b.test/npm/teams", Some("all")),
            ("https://b.test/other", None),
        ] {
            let header = logins.header_for(&Url::parse(url).unwrap());
            let text = header.as_ref().map(|value| value.to_str().unwrap());
            assert_eq!(text, expected, "{url}");
        }
    }
}
