//! The one spelling of a host in which it is shown, approved and compared.

use url::Url;

/// A host is written without these.
const USUAL_PORTS: [u16; 2] = [80, 443];

/// `name` or `name:port`, in lowercase ASCII, from that or from a web address. `None` for anything
/// else, such as a wildcard.
pub fn normalize_host(text: &str) -> Option<String> {
    // Programs disagree on where the host ends in an address with these.
    if text.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control()) {
        return None;
    }
    let url = if text.contains("://") {
        Url::parse(text).ok()?
    } else if text.contains(['/', '?', '#']) {
        return None;
    } else {
        Url::parse(&format!("https://{text}")).ok()?
    };
    let has_user = !url.username().is_empty() || url.password().is_some();
    if has_user || !["http", "https"].contains(&url.scheme()) {
        return None;
    }
    let name = url.host_str()?;
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let is_label = |label: &str| !label.is_empty() && label.chars().all(is_plain);
    let is_ipv6 = name.starts_with('[');
    if !is_ipv6 && !name.split('.').all(is_label) {
        return None;
    }
    match url.port() {
        Some(0) => None,
        Some(port) if !USUAL_PORTS.contains(&port) => Some(format!("{name}:{port}")),
        _ => Some(name.to_owned()),
    }
}

pub fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    }
}

/// A host or a pattern from the settings, spelled as `normalize_host` would.
pub fn as_hosts_are_written(entry: &str) -> String {
    let mut entry = entry.trim();
    for port in USUAL_PORTS {
        entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    }
    entry.trim_end_matches('.').to_lowercase()
}

/// Whether an entry of `network.allow` covers a normalized host. `*.domain` leaves out the domain
/// itself.
pub fn lists(entry: &str, host: &str) -> bool {
    let entry = as_hosts_are_written(entry);
    match entry.strip_prefix('*') {
        Some(ending) => ending.starts_with('.') && host.ends_with(ending),
        None => entry == host,
    }
}
