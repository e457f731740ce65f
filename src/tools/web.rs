//! Which addresses the web tools may reach.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use url::Url;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn parse_url(text: &str) -> Result<Url, String> {
    let url =
        Url::parse(text.trim()).map_err(|error| format!("`{text}` is not an address: {error}."))?;
    if ["http", "https"].contains(&url.scheme()) {
        Ok(url)
    } else {
        Err("Only http and https addresses can be fetched.".into())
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

/// Whether `url`, whose host has these addresses, may be fetched. `private_hosts` holds the user's
/// exceptions, as `host` or `host:port` entries.
pub fn may_reach(url: &Url, addresses: &[SocketAddr], private_hosts: &[String]) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let names_it = |allowed: &String| allowed == host || *allowed == with_port;
    private_hosts.iter().any(names_it) || addresses.iter().all(|address| is_public(address.ip()))
}
