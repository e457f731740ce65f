//! The declaration of every setting: the keys of a `config.toml`.
//!
//! A field gives the key and the type, and its struct's `Default` gives the default. What follows
//! `=>` says who may set it, how sources merge and whether it is shown; see `setting.rs`. Each key
//! has a row in `docs/settings.md`, and a test compares them.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::entries::{ModelEntry, ProviderEntry};
use super::setting::Merge::{Append, ReplaceWholeEntries};
use super::setting::Untrusted::{Always, IfStricter, IfUnset};
use super::setting::{
    Declared, NEEDS_TRUST, Setting, declare, describe, entries, no_higher, no_longer, section,
    turned_off, untrusted,
};
use crate::domain::*;
use crate::policy::{SHELL, UserRule};
use crate::tools;

declare! {
    /// One `config.toml`, or all sources of settings merged.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct SettingsFile {
        pub model: Option<String> => NEEDS_TRUST,
        pub cheap_model: Option<String> => NEEDS_TRUST,
        pub fallback_models: Vec<String> => NEEDS_TRUST,
        pub temperature: Option<f64> => NEEDS_TRUST,
        pub reasoning_effort: Option<String> => NEEDS_TRUST,
        pub max_output_tokens: Option<u64> => NEEDS_TRUST,
        /// A formatter that gets the edited files as arguments.
        pub format: Option<String> => NEEDS_TRUST,
        pub budget: Budget => section::<Budget>(),
        pub limits: Limits => section::<Limits>(),
        pub permissions: PermissionsSection => section::<PermissionsSection>(),
        pub sandbox: Sandbox => section::<Sandbox>(),
        pub network: NetworkSection => section::<NetworkSection>(),
        pub verify: VerifySection => section::<VerifySection>(),
        pub lsp: LspSection => section::<LspSection>(),
        pub web: WebSection => section::<WebSection>(),
        pub hooks: Vec<Hook> => NEEDS_TRUST.merged_by(Append),
        // A server must not inherit the headers or variables of another by the same name.
        pub mcp: BTreeMap<String, McpServer> =>
            entries::<McpServer>().merged_by(ReplaceWholeEntries),
        pub providers: BTreeMap<String, ProviderEntry> => entries::<ProviderEntry>(),
        pub models: BTreeMap<String, ModelEntry> => entries::<ModelEntry>(),
    }
}

impl SettingsFile {
    /// How the key with these parts is handled.
    pub(super) fn setting(path: &[String]) -> Setting {
        Setting::at(Self::KEYS, path)
    }
}

declare! {
    /// `[permissions]`
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct PermissionsSection {
        pub mode: Mode => untrusted(IfStricter(no_higher::<Mode>)),
        pub on_ask: OnAsk => NEEDS_TRUST,
        #[serde(deserialize_with = "rules")]
        pub allow: Vec<String> => NEEDS_TRUST.merged_by(Append),
        #[serde(deserialize_with = "rules")]
        pub ask: Vec<String> => untrusted(Always).merged_by(Append),
        #[serde(deserialize_with = "rules")]
        pub deny: Vec<String> => untrusted(Always).merged_by(Append),
    }
}

declare! {
    /// `[network]`
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct NetworkSection {
        #[serde(deserialize_with = "hosts")]
        pub allow: Vec<String> => NEEDS_TRUST.merged_by(Append),
    }
}

declare! {
    /// `[verify]`. Its commands need no trust, as they are judged and sandboxed like any other.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct VerifySection {
        pub checks: Vec<String> => untrusted(IfUnset),
        pub setup: Option<String> => untrusted(IfUnset),
        pub known_failures: Vec<String> => untrusted(IfUnset),
    }
}

declare! {
    /// `[lsp]`
    #[derive(Clone, Debug, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct LspSection {
        pub enabled: bool => untrusted(IfStricter(turned_off)),
    }
}

impl Default for LspSection {
    fn default() -> Self {
        Self { enabled: true }
    }
}

declare! {
    /// `[web]`
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    pub struct WebSection {
        pub private_hosts: Vec<String> => NEEDS_TRUST.merged_by(Append),
        /// The search service's address, in place of Serper's own.
        pub search_url: Option<String> => NEEDS_TRUST,
    }
}

// The layers below this module use the following structs, so their types and defaults are in
// `domain/settings.rs`. A field that is added there does not compile until it has a line here.

describe! {
    Budget {
        steps => untrusted(IfStricter(no_higher::<u32>)),
        tool_calls => untrusted(IfStricter(no_higher::<u32>)),
        tokens => untrusted(IfStricter(no_higher::<u64>)),
        cost => untrusted(IfStricter(no_higher::<f64>)),
        time => untrusted(IfStricter(no_longer)),
    }
}

describe! {
    Limits {
        command_timeout => untrusted(IfUnset),
        check_timeout => untrusted(IfUnset),
        first_token_timeout => NEEDS_TRUST,
        idle_timeout => NEEDS_TRUST,
        output_bytes => NEEDS_TRUST,
        read_bytes => NEEDS_TRUST,
    }
}

describe! {
    Sandbox {
        kind => NEEDS_TRUST,
        readable => NEEDS_TRUST.merged_by(Append),
        writable => NEEDS_TRUST.merged_by(Append),
        hidden => NEEDS_TRUST.merged_by(Append),
        ports => NEEDS_TRUST.merged_by(Append),
        pass_env => NEEDS_TRUST.merged_by(Append),
        image => NEEDS_TRUST,
        memory_mb => NEEDS_TRUST,
        processes => NEEDS_TRUST,
    }
}

describe! {
    McpServer {
        command => NEEDS_TRUST,
        env => NEEDS_TRUST.secret(),
        url => NEEDS_TRUST,
        headers => NEEDS_TRUST.secret(),
        timeout => NEEDS_TRUST,
    }
}

/// A URL or a stray `*` would match no host, silently.
fn hosts<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let mut hosts = Vec::<String>::deserialize(deserializer)?;
    for host in &mut hosts {
        if !is_host_entry(host) {
            let message = format!("`{host}` is not of the form host, host:port or *.domain");
            return Err(serde::de::Error::custom(message));
        }
        host.make_ascii_lowercase();
    }
    Ok(hosts)
}

fn is_host_entry(entry: &str) -> bool {
    let host = match entry.rsplit_once(':') {
        Some((host, port)) if port.parse::<NonZeroU16>().is_ok() => host,
        _ => entry,
    };
    if let Some(rest) = host.strip_prefix('[') {
        let address = rest.strip_suffix(']');
        return address.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    }
    let fits = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let name = host.strip_prefix("*.").unwrap_or(host);
    name.split('.')
        .all(|label| !label.is_empty() && label.chars().all(fits))
}

/// A mistyped deny rule would protect nothing, silently.
fn rules<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let rules = Vec::<String>::deserialize(deserializer)?;
    for text in &rules {
        let rule = UserRule::parse(text).map_err(serde::de::Error::custom)?;
        if let Some(meant) = mistyped_tool(rule.tool()) {
            let message = format!("`{text}` names no tool; did you mean `{meant}`?");
            return Err(serde::de::Error::custom(message));
        }
    }
    Ok(rules)
}

/// The name that `written` is a near miss of. Any other unknown name may be an embedder's tool.
fn mistyped_tool(written: &str) -> Option<&'static str> {
    let lower_case = written.to_lowercase();
    if lower_case == "bash" {
        return Some(SHELL);
    }
    // `delete` is no tool, but rules can name what a command deletes by it.
    let meant = nearest(
        &lower_case,
        tools::rule_names().chain(["delete", "network"]),
    )?;
    let is_near = strsim::levenshtein(&lower_case, meant) <= 2 || meant.starts_with(&lower_case);
    if is_near && meant != written {
        Some(meant)
    } else {
        None
    }
}
