//! What ecosystems say of registries: how to ask for them, and how to log in to them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::addresses::{anonymous, urls_in};

/// How to ask a package manager which registries it is set to use.
pub struct RegistryQuery {
    /// The query is skipped unless this is on `PATH`.
    pub program: &'static str,
    /// For `sh -c`, in an empty folder of its own. It touches no network.
    pub script: &'static str,
    /// Reads all that the script printed, whatever its exit code.
    pub read: fn(&str) -> Vec<Registry>,
}

/// A place that a package manager downloads from.
#[derive(Clone, Debug)]
pub struct Registry {
    /// It may hold a user and a password. It ends in a slash, unless it names a page.
    pub url: Url,
    pub file_hosts: Option<FileHosts>,
}

impl Registry {
    pub(super) fn new(mut url: Url, file_hosts: Option<FileHosts>) -> Self {
        let path = url.path().to_owned();
        if !["/", ".json", ".html"]
            .iter()
            .any(|end| path.ends_with(end))
        {
            url.set_path(&format!("{path}/"));
        }
        Self { url, file_hosts }
    }
}

/// How to learn the other hosts that a registry keeps its files on.
#[derive(Clone, Copy, Debug)]
pub struct FileHosts {
    /// A page that names them, relative to the registry's URL.
    pub sample: &'static str,
    /// The `Accept` header to ask for it with.
    pub accept: &'static str,
    /// Whether a path, relative to the registry's URL, is such a page.
    pub is_listing: fn(&str) -> bool,
    /// The absolute URLs of files in a page. It reads nothing that a package's author can write.
    pub read: fn(&str) -> Vec<Url>,
}

/// A registry for each URL in the text.
pub fn registries_in(text: &str, file_hosts: Option<FileHosts>) -> Vec<Registry> {
    let mut registries = Vec::new();
    for url in urls_in(text) {
        registries.push(Registry::new(url, file_hosts));
    }
    registries
}

/// What to send with requests to a registry.
#[derive(Clone)]
pub struct Credential {
    /// It is for the URLs that start with this.
    pub prefix: Url,
    /// The value of the `Authorization` header.
    pub authorization: String,
}

/// A login in the user's settings, which may or may not be for a registry.
pub struct StatedLogin {
    pub scope: LoginScope,
    pub authorization: String,
}

/// What a login is for.
pub enum LoginScope {
    /// What lies below this URL. One that starts with `//` has any scheme.
    Below(String),
    /// All of `name`, on any port, or of `name:port`.
    Host(String),
}

impl LoginScope {
    pub fn below(url: &str) -> Self {
        Self::Below(url.to_owned())
    }

    pub fn with(self, authorization: String) -> StatedLogin {
        StatedLogin {
            scope: self,
            authorization,
        }
    }

    /// The URLs that it covers on the registry's server. `None` if it is for another server.
    pub fn prefix_at(&self, registry: &Url) -> Option<Url> {
        let prefix = match self {
            Self::Below(address) if address.starts_with("//") => registry.join(address).ok()?,
            Self::Below(address) => urls_in(address).into_iter().next()?,
            Self::Host(name) => {
                let host = registry.host_str()?;
                let with_port = format!("{host}:{}", registry.port_or_known_default()?);
                if !name.eq_ignore_ascii_case(host) && !name.eq_ignore_ascii_case(&with_port) {
                    return None;
                }
                registry.join("/").ok()?
            }
        };
        if prefix.origin() != registry.origin() {
            return None;
        }
        Some(Registry::new(anonymous(&prefix), None).url)
    }
}

/// The `Authorization` header for a user and a password.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

/// Empty unless the text is in Base64.
pub fn from_base64(text: &str) -> String {
    let bytes = STANDARD.decode(text).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
