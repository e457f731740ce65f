//! Turns `PROVIDER/MODEL` into everything that a request needs, from the presets in `catalog.toml`
//! and the settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use serde::Deserialize;

use super::Config;
use super::entries::{ModelEntry, ProviderEntry};
use crate::domain::*;

/// Other spellings of providers' names, each with the name in `catalog.toml`.
const ALIASES: &[(&str, &str)] = &[
    ("nim", "nvidia"),
    ("llama.cpp", "llamacpp"),
    ("llama-cpp", "llamacpp"),
    ("lm-studio", "lmstudio"),
    ("google", "gemini"),
];
/// The Messages format needs a cap on a reply, and an unknown model may refuse a high one.
const MESSAGES_OUTPUT_TOKENS: u64 = 8192;

/// The built-in providers and models.
struct Catalog {
    /// In the order of `catalog.toml`, which is the order of preference.
    providers: Vec<(String, ProviderEntry)>,
    models: BTreeMap<String, ModelEntry>,
}

/// `catalog.toml` as it is parsed. The spans give the providers' order back.
#[derive(Deserialize)]
struct CatalogFile {
    providers: BTreeMap<String, toml::Spanned<ProviderEntry>>,
    models: BTreeMap<String, ModelEntry>,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let file: CatalogFile =
        toml::from_str(include_str!("catalog.toml")).expect("tests load the catalog");
    let mut spanned: Vec<_> = file.providers.into_iter().collect();
    spanned.sort_by_key(|(_, entry)| entry.span().start);
    let mut providers = Vec::new();
    for (name, entry) in spanned {
        providers.push((name, entry.into_inner()));
    }
    Catalog {
        providers,
        models: file.models,
    }
});

impl Config {
    /// The built-in providers as the settings amend them, then the user's own, each with its name.
    pub fn providers(&self) -> Vec<(String, ProviderEntry)> {
        let mut own = self.file.providers.clone();
        let mut providers = Vec::new();
        for (name, preset) in &CATALOG.providers {
            let amendments = own.remove(name).unwrap_or_default();
            providers.push((name.clone(), amendments.over(preset.clone())));
        }
        providers.extend(own);
        providers
    }

    /// The provider of this name or alias, with its proper name.
    pub fn provider(&self, name: &str) -> Result<(String, ProviderEntry)> {
        let name = match ALIASES.iter().find(|(alias, _)| *alias == name) {
            Some((_, proper)) => *proper,
            None => name,
        };
        let mut providers = self.providers();
        if let Some(index) = providers.iter().position(|(known, _)| known == name) {
            return Ok(providers.swap_remove(index));
        }
        let names: Vec<&str> = providers.iter().map(|(name, _)| name.as_str()).collect();
        let mut hint = format!(
            "A model is PROVIDER/MODEL, and the providers are {}",
            names.join(", ")
        );
        if let Some(meant) = nearest(name, names.iter().copied()) {
            hint = format!("did you mean `{meant}`? {hint}");
        }
        Err(Problem::usage(
            format!("there is no provider `{name}`"),
            hint,
        ))
    }

    /// The model `id`, in a run whose main model is `main_id`. `CODEAGENT_BASE_URL` replaces only
    /// the address of the main model's provider.
    pub fn model(&self, id: &str, main_id: &str) -> Result<Model> {
        let (provider, name) = id.split_once('/').unwrap_or((id, ""));
        if provider == "replay" {
            return Ok(Model {
                provider: provider.into(),
                name: name.into(),
                transcript: Some(std::path::absolute(name)?),
                ..Model::default()
            });
        }
        let address_override = if main_id.split('/').next() == Some(provider) {
            self.variables.get("CODEAGENT_BASE_URL")
        } else {
            None
        };
        let (provider, entry) = self.provider(provider)?;
        let name = if !name.is_empty() {
            name.to_owned()
        } else if let Some(default_model) = entry.default_model {
            default_model
        } else {
            return Err(Problem::usage(
                format!("`{id}` names no model"),
                format!("write it as {provider}/MODEL"),
            ));
        };
        let base_url = checked_address(&provider, address_override.or(entry.base_url.as_deref()))?;
        let mut model = Model {
            provider,
            name,
            base_url,
            wire: entry.wire.unwrap_or_default(),
            key_variable: entry.key_variable,
            quirks: entry.quirks.unwrap_or_default(),
            limits: entry.assumed_limits.unwrap_or_default(),
            temperature: self.file.temperature,
            reasoning_effort: self.file.reasoning_effort.clone(),
            ..Model::default()
        };
        apply_fitting(&CATALOG.models, &mut model);
        apply_default_caps(&mut model);
        // The user's settings come last, so that they can go beyond those caps.
        model.max_output_tokens = self.file.max_output_tokens.or(model.max_output_tokens);
        apply_fitting(&self.file.models, &mut model);
        Ok(model)
    }
}

/// The provider's HTTP address, without a slash at its end.
fn checked_address(provider: &str, address: Option<&str>) -> Result<String> {
    let Some(address) = address else {
        return Err(Problem::usage(
            format!("{provider} has no address"),
            "set CODEAGENT_BASE_URL, such as http://localhost:8080/v1",
        ));
    };
    if !url::Url::parse(address).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
        return Err(Problem::usage(
            format!("`{address}` is not an address"),
            "write it as http://HOST:PORT/v1",
        ));
    }
    Ok(address.trim_end_matches('/').to_owned())
}

/// Applies each entry whose name fits the model's id as a pattern, the longest name last.
fn apply_fitting(entries: &BTreeMap<String, ModelEntry>, model: &mut Model) {
    let id = model.id();
    let mut fitting: Vec<_> = entries
        .iter()
        .filter(|(name, _)| glob::Pattern::new(name).is_ok_and(|name| name.matches(&id)))
        .collect();
    fitting.sort_by_key(|(name, _)| name.len());
    for (_, entry) in fitting {
        entry.apply(model);
    }
}

/// Holds the window and the size of a reply to what is worth paying for by default.
fn apply_default_caps(model: &mut Model) {
    if let Some(window) = model.context_window {
        model.context_window = Some(window.min(DEFAULT_WINDOW_MAX));
    }
    if let Some(tokens) = model.max_output_tokens {
        model.max_output_tokens = Some(tokens.min(DEFAULT_OUTPUT_MAX));
    } else if model.wire == Wire::Messages {
        model.max_output_tokens = Some(MESSAGES_OUTPUT_TOKENS);
    }
}
