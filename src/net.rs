//! The HTTP client that every adapter starts from, and which addresses are public.

use std::net::IpAddr;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// The cryptography behind every TLS connection.
#[expect(
    deprecated,
    reason = "ring needs only a C compiler, and has no start-up cost"
)]
pub fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A client for any address. It honours proxy variables and the system's certificates.
pub fn client() -> reqwest::ClientBuilder {
    let _already_installed = cryptography().install_default();
    reqwest::Client::builder()
        .user_agent(concat!("codeagent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
}

/// A client for requests to `address`, which bypasses proxies if that is on this machine.
pub fn client_for(address: &str) -> reqwest::ClientBuilder {
    let builder = client();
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

/// Whether an address belongs to the internet at large.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let [first, second, third, _] = v4.octets();
            // 100.64.0.0/10, behind a carrier's NAT.
            let shared = first == 100 && second & 0xc0 == 64;
            // "This network", multicast and above, protocol assignments, and benchmarking.
            let reserved = first == 0
                || first >= 224
                || (first, second, third) == (192, 0, 0)
                || first == 198 && second & 0xfe == 18;
            !(v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || v4.is_documentation()
                || shared
                || reserved)
        }
        IpAddr::V6(v6) => {
            let inner = |high: u16, low: u16| {
                is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            };
            // Several forms carry an IPv4 address inside.
            match v6.segments() {
                [0, 0, 0, 0, 0, 0xffff, high, low]
                | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
                | [0x2002, high, low, ..] => inner(high, low),
                // Teredo, and documentation.
                [0x2001, 0 | 0xdb8, ..] => false,
                // 2000::/3 is all that is given out for global use.
                [first, ..] => first & 0xe000 == 0x2000,
            }
        }
    }
}

/// An async runtime for one blocking caller. It starts no thread.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
