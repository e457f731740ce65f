//! The whole proxy, between clients and servers that the tests start on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use url::Url;

use super::authority::CertificateAuthority;
use super::{Proxy, ProxySetup};
use crate::domain::{HostVisit, Network, VisitOutcome};
use crate::ecosystem::{FileHosts, Registry, RegistryQuery};

const TIMEOUT: Duration = Duration::from_secs(30);

/// The only query, so that no test learns of a real registry.
static QUERY: RegistryQuery = RegistryQuery {
    program: "sh",
    script: "echo \"$TEST_REGISTRY\"",
    read: read_registries,
};

fn read_registries(output: &str) -> Vec<Registry> {
    let registry = |url: Url| Registry {
        url,
        file_hosts: Some(FileHosts {
            sample: "sample",
            accept: "text/plain",
            is_listing: |path| path.starts_with("list/"),
            read: read_urls,
        }),
    };
    read_urls(output).into_iter().map(registry).collect()
}

fn read_urls(text: &str) -> Vec<Url> {
    text.lines()
        .filter_map(|line| Url::parse(line).ok())
        .collect()
}

struct FakeSite {
    host: String,
    /// In lower case.
    heads: Arc<Mutex<Vec<String>>>,
}

impl FakeSite {
    /// Answers each target with its response, and any other with "fine".
    fn start(responses: Vec<(&'static str, String)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let heads = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&heads);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = read_head(&stream);
                let target = head.split(' ').nth(1).unwrap_or_default();
                let response = match responses.iter().find(|(path, _)| *path == target) {
                    Some((_, response)) => response.clone(),
                    None => page("fine"),
                };
                seen.lock().unwrap().push(head.to_lowercase());
                let _ = stream.write_all(response.as_bytes());
            }
        });
        Self { host, heads }
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

fn read_head(stream: &TcpStream) -> String {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).unwrap_or(0) > 2 {}
    head
}

fn page(text: &str) -> String {
    format!(
        "HTTP/1.0 200 OK\r\nSet-Cookie: session=1\r\nContent-Length: {}\r\n\r\n{text}",
        text.len()
    )
}

fn redirect(location: &str) -> String {
    format!("HTTP/1.0 302 Found\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n")
}

struct ProxyFixture {
    proxy: Proxy,
    host: String,
    _home: TempDir,
}

impl ProxyFixture {
    fn start(variables: &[(&str, &str)], allow: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut all = vec![("PATH".to_owned(), "/bin:/usr/bin".to_owned())];
        for (name, value) in variables {
            all.push((name.to_string(), value.to_string()));
        }
        let setup = ProxySetup {
            variables: all,
            home: home.path().to_owned(),
            folder: home.path().to_owned(),
        };
        let proxy = Proxy::with_queries(setup, vec![&QUERY]).unwrap();
        proxy.allow(&Network {
            allow: allow.iter().map(|entry| entry.to_string()).collect(),
            approved: Vec::new(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        proxy.serve(listener);
        Self {
            proxy,
            host,
            _home: home,
        }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    fn get(&self, host: &str, path: &str) -> String {
        exchange(self.connect(), &format!("GET http://{host}{path}"), "\r\n")
    }

    fn tunnel(&self, host: &str) -> (TcpStream, String) {
        let mut stream = self.connect();
        let request = format!("CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        let head = read_head(&stream);
        (stream, head)
    }
}

/// `rest` is any further headers, the empty line and the body.
fn exchange(mut stream: TcpStream, line: &str, rest: &str) -> String {
    let request = format!("{line} HTTP/1.1\r\nHost: other.test\r\nConnection: close\r\n{rest}");
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn visit(host: &str, outcome: VisitOutcome) -> HostVisit {
    let host = host.to_owned();
    HostVisit { host, outcome }
}

#[test]
fn a_registry_gets_its_password_and_only_downloads() {
    let site = FakeSite::start(Vec::new());
    let registry = format!("http://me:pw@{}/simple", site.host);
    let fixture = ProxyFixture::start(&[("TEST_REGISTRY", registry.as_str())], &[]);
    let url = format!("http://{}/simple/a/", site.host);
    let headers = "Authorization: placeholder\r\nX-Note: a\r\nRange: bytes=0-\r\n\r\n";
    let response = exchange(fixture.connect(), &format!("GET {url}"), headers);
    assert!(
        response.ends_with("fine") && !response.contains("session"),
        "{response}"
    );
    let head = site.heads().remove(0);
    assert!(
        head.contains("authorization: basic bwu6chc=") && head.contains("range:"),
        "{head}"
    );
    assert!(
        !head.contains("placeholder") && !head.contains("x-note"),
        "{head}"
    );
    assert_eq!(
        fixture.proxy.take_visits(),
        [visit(&site.host, VisitOutcome::Contacted)]
    );

    for method in ["PUT", "POST", "GET"] {
        let body = "Content-Length: 1\r\n\r\na";
        let response = exchange(fixture.connect(), &format!("{method} {url}"), body);
        assert!(response.starts_with("HTTP/1.1 403"), "{response}");
    }
    assert_eq!(site.heads().len(), 1);
    assert_eq!(
        fixture.proxy.take_visits(),
        [visit(&site.host, VisitOutcome::Upload)]
    );
}

#[test]
fn a_tunnel_leads_where_it_was_opened_to() {
    let listed = FakeSite::start(Vec::new());
    let unlisted = FakeSite::start(Vec::new());
    let fixture = ProxyFixture::start(&[], &[listed.host.as_str(), "127.0.0.1"]);
    let (_, head) = fixture.tunnel(&unlisted.host);
    assert!(head.starts_with("HTTP/1.1 403"), "{head}");
    assert_eq!(
        fixture.proxy.take_visits(),
        [visit(&unlisted.host, VisitOutcome::Private)]
    );

    let (stream, _) = fixture.tunnel(&listed.host);
    let response = exchange(stream, &format!("GET http://{}/a", unlisted.host), "\r\n");
    assert!(response.ends_with("fine"), "{response}");
    assert!(listed.heads()[0].contains(&format!("host: {}", listed.host)));
    assert!(unlisted.heads().is_empty());
}

#[test]
fn only_a_registrys_redirects_are_followed_and_without_its_password() {
    let unlisted = FakeSite::start(Vec::new());
    let elsewhere = redirect(&format!("http://me:pw@{}/a", unlisted.host));
    let listed = FakeSite::start(vec![("/away", elsewhere.clone())]);
    let site = FakeSite::start(vec![
        ("/file", redirect(&format!("http://{}/a", listed.host))),
        ("/inward", elsewhere),
        ("/circle", redirect("/circle")),
    ]);
    let registry = format!("http://me:pw@{}/", site.host);
    let fixture = ProxyFixture::start(
        &[("TEST_REGISTRY", registry.as_str())],
        &[listed.host.as_str()],
    );
    assert!(fixture.get(&site.host, "/file").ends_with("fine"));
    assert!(!listed.heads()[0].contains("authorization"));
    assert!(
        fixture
            .get(&site.host, "/inward")
            .starts_with("HTTP/1.1 403")
    );
    assert!(
        fixture
            .get(&site.host, "/circle")
            .starts_with("HTTP/1.1 502")
    );
    let response = fixture.get(&listed.host, "/away");
    assert!(
        response.contains(&format!("location: http://{}/a", unlisted.host)),
        "{response}"
    );
    assert!(unlisted.heads().is_empty());
}

#[test]
fn file_hosts_are_learned_from_the_sample_and_from_listings() {
    let sampled = FakeSite::start(Vec::new());
    let linked = FakeSite::start(Vec::new());
    let site = FakeSite::start(vec![
        ("/index/sample", page(&format!("http://{}/a", sampled.host))),
        ("/index/list/b", page(&format!("http://{}/b", linked.host))),
    ]);
    let registry = format!("http://me:pw@{}/index", site.host);
    let fixture = ProxyFixture::start(&[("TEST_REGISTRY", registry.as_str())], &[]);
    assert!(fixture.get(&sampled.host, "/a").ends_with("fine"));
    assert!(!sampled.heads()[0].contains("authorization"));
    assert!(fixture.get(&linked.host, "/b").starts_with("HTTP/1.1 403"));
    assert_eq!(site.heads().len(), 1);
    fixture.get(&site.host, "/index/list/b");
    assert!(fixture.get(&linked.host, "/b").ends_with("fine"));
}

#[test]
fn listed_names_go_to_the_users_proxy_unresolved() {
    let users = FakeSite::start(Vec::new());
    let address = format!("http://me:pw@{}", users.host);
    let fixture = ProxyFixture::start(&[("HTTP_PROXY", address.as_str())], &["*.listed.test"]);
    assert!(fixture.get("other.test", "/a").starts_with("HTTP/1.1 403"));
    assert_eq!(
        fixture.proxy.take_visits(),
        [visit("other.test", VisitOutcome::Unlisted)]
    );
    assert!(fixture.get("a.listed.test", "/a").ends_with("fine"));
    let heads = users.heads();
    assert_eq!(heads.len(), 1);
    assert!(heads[0].starts_with("get http://a.listed.test/a "));
    assert!(heads[0].contains("proxy-authorization: basic bwu6chc="));
}

/// Serves "secure" over TLS, as `localhost` and by address. Gives its port and its authority.
fn secure_site() -> (u16, String) {
    let authority = CertificateAuthority::new().unwrap();
    let names = ["localhost".to_owned(), "127.0.0.1".to_owned()];
    let config = Arc::clone(authority.acceptor(&names).unwrap().config());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let connection = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
            let mut stream = rustls::StreamOwned::new(connection, stream);
            let mut head = String::new();
            while stream.read_line(&mut head).unwrap_or(0) > 2 {}
            let _ = stream.write_all(page("secure").as_bytes());
            let _ = stream.flush();
        }
    });
    (port, authority.pem().to_owned())
}

#[tokio::test]
async fn tls_is_ended_for_names_addresses_and_mirrors() {
    let (port, pem) = secure_site();
    let trusted = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(trusted.path(), pem).unwrap();
    let hosts = [format!("localhost:{port}"), format!("127.0.0.1:{port}")];
    let variables = [("SSL_CERT_FILE", trusted.path().to_str().unwrap())];
    let fixture = ProxyFixture::start(&variables, &[hosts[0].as_str(), hosts[1].as_str()]);
    let builder = || {
        let root = reqwest::Certificate::from_pem(fixture.proxy.authority_pem().as_bytes());
        let builder = crate::net::client().no_proxy().timeout(TIMEOUT);
        builder.tls_certs_only([root.unwrap()])
    };
    let through = reqwest::Proxy::all(format!("http://{}", fixture.host)).unwrap();
    let client = builder().proxy(through).build().unwrap();
    for host in &hosts {
        let response = client.get(format!("https://{host}/a")).send().await;
        assert_eq!(response.unwrap().text().await.unwrap(), "secure");
    }

    // Outside a sandbox, a mirror's target is the proxy's own port, which is not listed.
    let direct = builder().build().unwrap();
    fixture.proxy.take_visits();
    let response = direct
        .get(format!("https://{}/a", fixture.host))
        .send()
        .await;
    assert_eq!(response.unwrap().status().as_u16(), 403);
    assert_eq!(
        fixture.proxy.take_visits(),
        [visit(&fixture.host, VisitOutcome::Private)]
    );
}
