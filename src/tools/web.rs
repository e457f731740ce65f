//! Which addresses the web tools may reach.

use std::net::SocketAddr;
use std::time::Duration;

use url::Url;

use crate::net::is_public;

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

/// Whether `url`, whose host has these addresses, may be fetched. `private_hosts` holds the user's
/// exceptions, as `host` or `host:port` entries.
pub fn may_reach(url: &Url, addresses: &[SocketAddr], private_hosts: &[String]) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let names_it = |allowed: &String| allowed == host || *allowed == with_port;
    private_hosts.iter().any(names_it) || addresses.iter().all(|address| is_public(address.ip()))
}
