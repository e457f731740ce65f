//! Sends a request on, directly or through the user's own proxy.

use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::{StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, ClientBuilder, Response};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use super::hosts::{AddressScope, host_label};
use super::messages::Download;
use super::refusal::NotServed;
use super::setup::ProxySetup;
use crate::ecosystem::trusted_certificate_files;

/// A mirror may be silent while it fetches a large file itself.
const SILENCE_MAX: Duration = Duration::from_secs(300);
const IDLE_CONNECTIONS_MAX: usize = 32;

/// Each has a client of its own, so that a pooled connection never serves a narrower scope.
#[derive(Clone, PartialEq, Eq, Hash)]
enum WayOut {
    Direct(AddressScope),
    /// Through the proxy at this address, which may hold a password.
    Chained(String),
}

pub struct Upstream {
    setup: Arc<ProxySetup>,
    clients: Mutex<HashMap<WayOut, Client>>,
}

impl Upstream {
    pub fn new(setup: Arc<ProxySetup>) -> Self {
        Self {
            setup,
            clients: Mutex::default(),
        }
    }

    /// Sends one request, to an address no further inward than `scope`.
    pub async fn send(
        &self,
        download: Download,
        scope: AddressScope,
    ) -> Result<Response, NotServed> {
        let host = host_label(&download.url);
        // A resolver never sees an address that is spelled out.
        if AddressScope::by_spelling(&download.url) > scope {
            return Err(NotServed::Private(host));
        }
        let way = match users_proxy(&self.setup, &download.url) {
            Some(address) => WayOut::Chained(address),
            None => WayOut::Direct(scope),
        };
        let Some(client) = self.client(way) else {
            let cause = "the user's proxy or certificate settings are not valid".to_owned();
            return Err(NotServed::Failed { host, cause });
        };
        let mut request = client.request(download.method, download.url);
        request = request.headers(download.headers);
        if let Some(body) = download.body {
            request = request.body(body);
        }
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Err(failure(host, error)),
        };
        let cause = match response.status() {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => "the user's proxy wants a password",
            StatusCode::SWITCHING_PROTOCOLS => "it does not answer in HTTP",
            _ => return Ok(response),
        };
        let cause = cause.to_owned();
        Err(NotServed::Failed { host, cause })
    }

    /// Where a response came from, as far as can be told.
    pub fn source_of(&self, response: &Response) -> AddressScope {
        let is_direct = users_proxy(&self.setup, response.url()).is_none();
        match response.remote_addr() {
            Some(address) if is_direct => AddressScope::of(address.ip()),
            _ => AddressScope::by_spelling(response.url()),
        }
    }

    fn client(&self, way: WayOut) -> Option<Client> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&way) {
            return Some(client.clone());
        }
        let roots = users_certificates(&self.setup);
        let client = match builder(&way)?.tls_certs_merge(roots.clone()).build() {
            Ok(client) => client,
            // The system has no certificates, and plain HTTP needs none.
            Err(_) => builder(&way)?.tls_certs_only(roots).build().ok()?,
        };
        clients.insert(way, client.clone());
        Some(client)
    }
}

fn builder(way: &WayOut) -> Option<ClientBuilder> {
    // Over HTTP/2, a client that stops reading would stall the downloads of the others.
    let builder = crate::net::client()
        .no_proxy()
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .read_timeout(SILENCE_MAX)
        .pool_max_idle_per_host(IDLE_CONNECTIONS_MAX);
    match way {
        WayOut::Direct(scope) => Some(builder.dns_resolver(ScopedResolver(*scope))),
        WayOut::Chained(address) => {
            Some(builder.proxy(reqwest::Proxy::all(address.as_str()).ok()?))
        }
    }
}

/// One that cannot be a root is left out, or it would fail the whole client.
fn users_certificates(setup: &ProxySetup) -> Vec<Certificate> {
    let mut roots = Vec::new();
    for path in setup.as_user(trusted_certificate_files) {
        let text = std::fs::read(path).unwrap_or_default();
        for der in CertificateDer::pem_slice_iter(&text).map_while(Result::ok) {
            if RootCertStore::empty().add(der.clone()).is_ok()
                && let Ok(root) = Certificate::from_der(&der)
            {
                roots.push(root);
            }
        }
    }
    roots
}

/// The address of the user's proxy for `url`, unless that is reached directly.
fn users_proxy(setup: &ProxySetup, url: &Url) -> Option<String> {
    let either_case = |name: &str| {
        let lower = setup.variable(name);
        lower.or_else(|| setup.variable(&name.to_uppercase()))
    };
    let for_scheme = either_case(&format!("{}_proxy", url.scheme()));
    let address = for_scheme.or_else(|| either_case("all_proxy"))?;
    let exceptions = either_case("no_proxy").unwrap_or_default();
    if AddressScope::by_spelling(url) == AddressScope::Loopback || is_excepted(&exceptions, url) {
        return None;
    }
    // With these schemes it is the proxy that resolves names.
    match address.split_once("://") {
        Some(("socks5", rest)) => Some(format!("socks5h://{rest}")),
        Some(("socks4", rest)) => Some(format!("socks4a://{rest}")),
        Some(_) => Some(address),
        None => Some(format!("http://{address}")),
    }
}

fn is_excepted(exceptions: &str, url: &Url) -> bool {
    let Ok(origin) = url.origin().ascii_serialization().parse::<Uri>() else {
        return false;
    };
    // The matcher knows neither ports nor stars before a domain.
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let mut entries = Vec::new();
    for entry in exceptions.split([',', ' ']) {
        let entry = entry.strip_suffix(port.as_str()).unwrap_or(entry);
        entries.push(entry.strip_prefix("*.").unwrap_or(entry));
    }
    let matcher = Matcher::builder().all("http://proxy.invalid");
    let matcher = matcher.no(entries.join(",")).build_lossy();
    matcher.intercept(&origin).is_none()
}

/// Tells only the innermost cause, because the outer ones quote URLs.
fn failure(host: String, error: reqwest::Error) -> NotServed {
    let error = error.without_url();
    let mut innermost: &(dyn Error + 'static) = &error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    if innermost.is::<OutOfScope>() {
        return NotServed::Private(host);
    }
    let cause = innermost.to_string();
    NotServed::Failed { host, cause }
}

/// The addresses that it has judged are the ones that are connected to: there is no second lookup.
struct ScopedResolver(AddressScope);

impl Resolve for ScopedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(resolve_within(name.as_str().to_owned(), self.0))
    }
}

async fn resolve_within(
    name: String,
    scope: AddressScope,
) -> Result<Addrs, Box<dyn Error + Send + Sync>> {
    let found = tokio::net::lookup_host((name, 0_u16)).await?;
    let within = found.filter(|address| AddressScope::of(address.ip()) <= scope);
    let addresses: Vec<SocketAddr> = within.collect();
    if addresses.is_empty() {
        return Err(OutOfScope.into());
    }
    let addresses: Addrs = Box::new(addresses.into_iter());
    Ok(addresses)
}

#[derive(Debug)]
struct OutOfScope;

impl fmt::Display for OutOfScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the name has only private addresses")
    }
}

impl Error for OutOfScope {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_proxy_is_chosen_by_scheme_and_exceptions() {
        let variables = [
            ("HTTP_PROXY", "http://upper.test"),
            ("http_proxy", "me:pw@lower.test:3128"),
            ("https_proxy", ""),
            ("ALL_PROXY", "socks5://all.test"),
            ("NO_PROXY", "*.corp.test, 10.0.0.0/8,one.test:81"),
        ];
        let setup = ProxySetup {
            variables: variables
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .to_vec(),
            home: "/nowhere".into(),
            folder: "/nowhere".into(),
        };
        for (url, expected) in [
            ("http://a.test/", Some("http://me:pw@lower.test:3128")),
            ("https://a.test/", Some("socks5h://all.test")),
            ("https://a.corp.test/", None),
            ("https://10.1.2.3/", None),
            ("https://one.test:81/", None),
            ("https://one.test/", Some("socks5h://all.test")),
            ("http://localhost:81/", None),
        ] {
            let address = users_proxy(&setup, &Url::parse(url).unwrap());
            assert_eq!(address.as_deref(), expected, "{url}");
        }
    }

    #[tokio::test]
    async fn a_name_is_refused_for_what_it_resolves_to() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let builder = builder(&WayOut::Direct(AddressScope::LinkLocal)).unwrap();
        let client = builder.tls_certs_only([]).build().unwrap();
        let request = client.get(format!("http://localhost:{port}/"));
        let sent = request.timeout(Duration::from_secs(10)).send().await;
        let refusal = failure("name".into(), sent.unwrap_err());
        assert_eq!(refusal, NotServed::Private("name".into()));
    }
}
