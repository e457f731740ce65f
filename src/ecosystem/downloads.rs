//! What the proxy has to know of the user's package managers, and what they have to know of it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use url::{Host, Url};

use super::addresses::{decoded, urls_in};
use super::languages::{ALL, every};
use super::registry::{Credential, LoginScope, RegistryQuery, StatedLogin, basic};
use super::settings::{stated_in, stated_variables, values_of};
use super::user_setup::UserSetup;
use super::variables::{LOOPBACK_NAMES, VariableList, proxy_address, variable};

/// Variables that name the authorities to trust, and that win over what a program itself asks for.
/// Setting them can break a project's own TLS tests. Where the user has set one, it has to be
/// replaced, as it also wins over the variables of [`proxy_variables`].
pub const OVERRIDING_CA_VARIABLES: &[&str] = &["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// The questions to put to the package managers.
pub fn registry_queries() -> impl Iterator<Item = &'static RegistryQuery> {
    every(|one| one.registry_queries)
}

/// The user's logins for the servers of these registries, with the longest prefix first.
pub fn credentials(setup: &UserSetup, registries: &[Url]) -> Vec<Credential> {
    let mut credentials: Vec<Credential> = Vec::new();
    for login in stated_logins(setup) {
        for registry in registries {
            if let Some(prefix) = login.scope.prefix_at(registry)
                && credentials.iter().all(|known| known.prefix != prefix)
            {
                credentials.push(Credential {
                    prefix,
                    authorization: login.authorization.clone(),
                });
            }
        }
    }
    credentials.sort_by_key(|credential| Reverse(credential.prefix.path().len()));
    credentials
}

/// Those that take precedence come first.
fn stated_logins(setup: &UserSetup) -> Vec<StatedLogin> {
    let variables = stated_variables(setup);
    let mut logins = Vec::new();
    for ecosystem in ALL {
        let mut stated = variables.clone();
        stated.extend(stated_in(setup, ecosystem, ecosystem.settings_files));
        stated.extend(stated_in(setup, ecosystem, ecosystem.login_files));
        logins.extend((ecosystem.logins)(&stated));
        // Some managers mask the login of a URL when they are asked for it.
        for setting in &stated {
            if setting.is_any(ecosystem.registry_keys) {
                logins.extend(urls_in(&setting.value).iter().flat_map(logins_of));
            }
        }
    }
    logins
}

/// The login in a registry's URL is also for its files, which may lie elsewhere on the server.
fn logins_of(url: &Url) -> Vec<StatedLogin> {
    if url.username().is_empty() && url.password().is_none() {
        return Vec::new();
    }
    let password = decoded(url.password().unwrap_or_default());
    let authorization = basic(&decoded(url.username()), &password);
    vec![
        LoginScope::below(url.as_str()).with(authorization.clone()),
        LoginScope::Below(url.origin().ascii_serialization()).with(authorization),
    ]
}

/// The files of authorities that the user's tools are told to trust.
pub fn trusted_certificate_files(setup: &UserSetup) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for value in values_of(setup, |one| one.certificate_keys) {
        if let Some(path) = setup.absolute(&value)
            && !files.contains(&path)
            && path.is_file()
        {
            files.push(path);
        }
    }
    files
}

/// The ports of the registries that settings and variables place on this machine.
pub fn loopback_registry_ports(setup: &UserSetup) -> Vec<u16> {
    let mut ports = Vec::new();
    for value in values_of(setup, |one| one.registry_keys) {
        for url in urls_in(&value) {
            let is_loopback = match url.host() {
                Some(Host::Domain(name)) => name == "localhost",
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                None => false,
            };
            if is_loopback {
                ports.extend(url.port_or_known_default());
            }
        }
    }
    ports.sort_unstable();
    ports.dedup();
    ports
}

/// The variables that make tools use the proxy on this port, and trust the authorities in the file.
pub fn proxy_variables(proxy_port: u16, authority_file: &Path) -> VariableList {
    let address = proxy_address(proxy_port);
    let mut variables = Vec::new();
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY"] {
        variables.push(variable(name, &address));
        variables.push(variable(&name.to_lowercase(), &address));
    }
    variables.push(variable("NO_PROXY", LOOPBACK_NAMES));
    variables.push(variable("no_proxy", LOOPBACK_NAMES));
    for ecosystem in ALL {
        for name in ecosystem.authority_variables {
            variables.push(variable(name, authority_file.display()));
        }
        variables.extend((ecosystem.proxy_variables)(proxy_port));
    }
    variables
}
