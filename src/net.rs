//! The HTTP client that every adapter starts from.

use std::time::Duration;

use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A client for requests to `address`. It honours proxy variables and the system's certificates.
pub fn client_for(address: &str) -> reqwest::ClientBuilder {
    #[expect(
        deprecated,
        reason = "ring needs only a C compiler, and has no start-up cost"
    )]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("codeagent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    if !is_loopback(address) {
        return builder;
    }
    if address.starts_with("http://") {
        // Loading the certificates takes longer than all the rest of a start.
        return builder.no_proxy().tls_certs_only([]);
    }
    builder.no_proxy()
}

fn is_loopback(address: &str) -> bool {
    let Ok(url) = Url::parse(address) else {
        return false;
    };
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// An async runtime for one blocking caller. It starts no thread.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
