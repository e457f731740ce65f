//! Which hosts the user's lists name, and how far inward each may lead.

use std::net::IpAddr;

use url::{Host, Url};

use crate::domain::Network;
use crate::net::is_public;

/// From the outside in. Whoever may reach one may reach those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AddressScope {
    Public,
    Private,
    LinkLocal,
    Loopback,
}

impl AddressScope {
    pub fn of(address: IpAddr) -> Self {
        let address = address.to_canonical();
        // Connecting to the unspecified address reaches this machine.
        if address.is_loopback() || address.is_unspecified() {
            return Self::Loopback;
        }
        match address {
            IpAddr::V4(v4) if v4.is_link_local() => Self::LinkLocal,
            IpAddr::V6(v6) if v6.is_unicast_link_local() => Self::LinkLocal,
            _ if is_public(address) => Self::Public,
            _ => Self::Private,
        }
    }

    /// What the host's spelling tells, without a lookup. Any other name counts as public.
    pub fn by_spelling(url: &Url) -> Self {
        match url.host() {
            Some(Host::Ipv4(address)) => Self::of(address.into()),
            Some(Host::Ipv6(address)) => Self::of(address.into()),
            Some(Host::Domain(name)) if is_localhost(name) => Self::Loopback,
            _ => Self::Public,
        }
    }
}

fn is_localhost(name: &str) -> bool {
    name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
}

/// How far inward the lists let `url` lead. `None` if they do not name it.
pub fn listed_scope(network: &Network, url: &Url) -> Option<AddressScope> {
    let allowed = network.allow.iter();
    let widest = allowed.filter_map(|entry| granted_by(entry, url)).max();
    let mut approved = network.approved.iter();
    if widest.is_none() && approved.any(|entry| granted_by(entry, url).is_some()) {
        return Some(AddressScope::Public);
    }
    widest
}

fn granted_by(entry: &str, url: &Url) -> Option<AddressScope> {
    let (name, port) = split_port(entry.trim());
    if port.is_some() && port != url.port_or_known_default() {
        return None;
    }
    if let Some(parent) = name.strip_prefix("*.") {
        let ending = format!(".{}", Host::parse(parent).ok()?);
        if url.domain()?.ends_with(&ending) {
            return Some(AddressScope::Public);
        }
        return None;
    }
    if Host::parse(name).ok()?.to_string() != url.host_str()? {
        return None;
    }
    match port {
        Some(_) => Some(AddressScope::Loopback),
        None => Some(AddressScope::LinkLocal),
    }
}

fn split_port(entry: &str) -> (&str, Option<u16>) {
    if let Some((name, digits)) = entry.rsplit_once(':')
        && let Ok(port) = digits.parse::<u16>()
    {
        return (name, Some(port));
    }
    (entry, None)
}

/// The host as the model and the receipt name it.
pub fn host_label(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    match url.port_or_known_default() {
        None | Some(80 | 443) => host.to_owned(),
        Some(port) => format!("{host}:{port}"),
    }
}

#[cfg(test)]
mod tests {
    use super::AddressScope::{LinkLocal, Loopback, Private, Public};
    use super::*;

    #[test]
    fn only_exact_entries_of_the_user_lead_inward() {
        let allow = ["Exact.test", "db.test:8080", "*.wild.test", "[::1]:81"];
        let network = Network {
            allow: allow.map(String::from).to_vec(),
            approved: vec!["asked.test".into(), "localhost:82".into()],
        };
        for (url, expected) in [
            ("https://exact.test/", Some(LinkLocal)),
            ("https://sub.exact.test/", None),
            ("http://db.test:8080/", Some(Loopback)),
            ("http://db.test/", None),
            ("https://a.b.wild.test/", Some(Public)),
            ("https://wild.test/", None),
            ("https://notwild.test/", None),
            ("http://[::1]:81/", Some(Loopback)),
            ("https://asked.test/", Some(Public)),
            ("http://localhost:82/", Some(Public)),
        ] {
            let scope = listed_scope(&network, &Url::parse(url).unwrap());
            assert_eq!(scope, expected, "{url}");
        }
    }

    #[test]
    fn an_address_is_known_however_it_is_spelled() {
        for (host, expected) in [
            ("name.test", Public),
            ("8.8.8.8", Public),
            ("10.1.2.3", Private),
            ("[fd00::1]", Private),
            ("169.254.0.1", LinkLocal),
            ("0x7f.1", Loopback),
            ("0.0.0.0", Loopback),
            ("[::ffff:127.0.0.1]", Loopback),
            ("a.LOCALHOST.", Loopback),
        ] {
            let url = Url::parse(&format!("http://{host}/")).unwrap();
            assert_eq!(AddressScope::by_spelling(&url), expected, "{host}");
        }
    }
}
