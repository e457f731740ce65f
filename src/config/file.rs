//! The shape of a `config.toml`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::catalog::{ModelEntry, ProviderEntry};
use crate::domain::*;
use crate::policy::UserRule;
use crate::text::read_text;
use crate::workspace::write_atomically;

const BYTES_MAX: u64 = 1 << 20;
/// What a rule can name, besides `mcp__SERVER__TOOL` and a program's own tools.
const RULE_SUBJECTS: &[&str] = &[
    "shell",
    "read_file",
    "write_file",
    "edit_file",
    "apply_patch",
    "grep",
    "glob",
    "symbols",
    "web_fetch",
    "web_search",
    "remember",
    "agent",
    "delete",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub model: Option<String>,
    pub cheap_model: Option<String>,
    pub fallback_models: Vec<String>,
    pub temperature: Option<f64>,
    pub reasoning_effort: Option<String>,
    pub max_output_tokens: Option<u64>,
    /// A formatter that gets the edited files as arguments.
    pub format: Option<String>,
    pub budget: Budget,
    pub limits: Limits,
    pub permissions: PermissionsSection,
    pub sandbox: Sandbox,
    pub verify: VerifySection,
    pub lsp: LspSection,
    pub web: WebSection,
    pub hooks: Vec<Hook>,
    pub mcp: BTreeMap<String, McpServer>,
    pub providers: BTreeMap<String, ProviderEntry>,
    pub models: BTreeMap<String, ModelEntry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PermissionsSection {
    pub mode: Mode,
    pub on_ask: OnAsk,
    #[serde(deserialize_with = "rules")]
    pub allow: Vec<String>,
    #[serde(deserialize_with = "rules")]
    pub ask: Vec<String>,
    #[serde(deserialize_with = "rules")]
    pub deny: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifySection {
    pub checks: Vec<String>,
    pub setup: Option<String>,
    pub known_failures: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LspSection {
    pub enabled: bool,
}

impl Default for LspSection {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSection {
    pub private_hosts: Vec<String>,
    /// In place of Serper's own address.
    pub search_url: Option<String>,
}

/// A mistyped deny rule would protect nothing, silently.
fn rules<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let rules = Vec::<String>::deserialize(deserializer)?;
    for text in &rules {
        let rule = UserRule::parse(text).map_err(serde::de::Error::custom)?;
        let tool = rule.tool().to_lowercase();
        let meant = if tool == "bash" {
            Some("shell")
        } else {
            nearest(&tool, RULE_SUBJECTS.iter().copied())
        };
        let typo = |meant: &&str| {
            *meant != rule.tool()
                && (strsim::levenshtein(&tool, meant) <= 2
                    || tool == "bash"
                    || meant.starts_with(&tool))
        };
        if let Some(meant) = meant.filter(typo) {
            return Err(serde::de::Error::custom(format!(
                "`{text}` names no tool; did you mean `{meant}`?"
            )));
        }
    }
    Ok(rules)
}

/// `None` if there is no such file.
pub fn read_limited(path: &Path) -> Result<Option<String>> {
    let refuse = |why: String| {
        Problem::usage(
            format!("{}: {why}", path.display()),
            "fix or remove that file",
        )
    };
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Ok(metadata) if !metadata.is_file() || metadata.len() > BYTES_MAX => {
            Err(refuse("not a file of at most 1 MB".into()))
        }
        _ => read_text(path)
            .map(Some)
            .map_err(|error| refuse(error.to_string())),
    }
}

pub fn read(path: &Path) -> Result<toml::Table> {
    let Some(text) = read_limited(path)? else {
        return Ok(toml::Table::new());
    };
    let explain = |error: toml::de::Error| {
        let line = error.span().map_or(1, |span| {
            text[..text.floor_char_boundary(span.start)]
                .matches('\n')
                .count()
                + 1
        });
        let (message, hint) = suggest(error.message());
        let typographic = text
            .lines()
            .nth(line - 1)
            .is_some_and(|line| line.contains(['“', '”', '‘', '’', '\u{a0}']));
        let hint = if typographic {
            "the line has typographic quotes or spaces; use plain ones".into()
        } else {
            hint
        };
        Problem::usage(format!("{}:{line}: {message}", path.display()), hint)
    };
    toml::from_str::<File>(&text).map_err(explain)?;
    text.parse().map_err(explain)
}

/// Turns "unknown field `x`, expected one of `a`, `b`" into the nearest of them.
fn suggest(message: &str) -> (String, String) {
    let mut names = message.split('`').skip(1).step_by(2);
    match (message.split_once(", expected"), names.next()) {
        (Some((problem, expected)), Some(name)) if message.starts_with("unknown") => {
            let hint = nearest(name, names).map_or(format!("expected{expected}"), |meant| {
                format!("did you mean `{meant}`?")
            });
            (
                problem
                    .replace("field", "setting")
                    .replace("variant", "value"),
                hint,
            )
        }
        _ => (
            message.trim().to_owned(),
            "`codeagent config` lists the settings and their forms".into(),
        ),
    }
}

/// Changes a settings file and keeps its comments and layout.
pub fn edit_settings(path: &Path, change: impl FnOnce(&mut toml_edit::DocumentMut)) -> Result<()> {
    read(path)?;
    let mut document: toml_edit::DocumentMut = read_limited(path)?.unwrap_or_default().parse()?;
    change(&mut document);
    write_atomically(path, document.to_string().as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}
