//! The HTTP client that every adapter starts from.

use std::time::Duration;

use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// It honours proxy variables and the system's certificates.
pub fn client_for(address: &str) -> reqwest::ClientBuilder {
    #[expect(
        deprecated,
        reason = "ring needs only a C compiler, and has no start-up cost"
    )]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("codeagent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    let url = Url::parse(address).ok();
    let local = url
        .as_ref()
        .and_then(Url::host)
        .is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        });
    match (local, address.starts_with("http://")) {
        // Loading the certificates takes longer than all the rest of a start.
        (true, true) => builder.no_proxy().tls_certs_only([]),
        (true, false) => builder.no_proxy(),
        _ => builder,
    }
}

/// For one blocking caller; it starts no thread.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
