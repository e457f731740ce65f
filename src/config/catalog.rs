//! From `PROVIDER/MODEL` to everything that a request needs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Config;
use crate::domain::*;

const ALIASES: &[(&str, &str)] = &[
    ("nim", "nvidia"),
    ("llama.cpp", "llamacpp"),
    ("llama-cpp", "llamacpp"),
    ("lm-studio", "lmstudio"),
    ("google", "gemini"),
];

struct Catalog {
    providers: Vec<(String, ProviderEntry)>,
    models: BTreeMap<String, ModelEntry>,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        providers: BTreeMap<String, toml::Spanned<ProviderEntry>>,
        models: BTreeMap<String, ModelEntry>,
    }
    let File { providers, models } =
        toml::from_str(include_str!("catalog.toml")).expect("tests load the catalog");
    let mut providers: Vec<_> = providers.into_iter().collect();
    providers.sort_by_key(|(_, entry)| entry.span().start);
    Catalog {
        providers: providers
            .into_iter()
            .map(|(name, entry)| (name, entry.into_inner()))
            .collect(),
        models,
    }
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderEntry {
    pub base_url: Option<String>,
    pub other_base_url: Option<String>,
    pub key_variable: Option<String>,
    pub wire: Option<Wire>,
    pub quirks: Option<Vec<Quirk>>,
    pub default_model: Option<String>,
    pub assumed_limits: Option<RateLimits>,
    pub probe: Option<Probe>,
}

/// A kind of local server, which can be asked for its models and its real window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    Ollama,
    LlamaCpp,
    LmStudio,
    Vllm,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelEntry {
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    price: Option<Price>,
    images: Option<bool>,
    reasoning: Option<bool>,
    patches: Option<bool>,
    requests_per_minute: Option<u32>,
    tokens_per_minute: Option<u32>,
}

impl ModelEntry {
    fn apply(&self, model: &mut Model) {
        model.context_window = self.context_window.or(model.context_window);
        model.max_output_tokens = self.max_output_tokens.or(model.max_output_tokens);
        model.price = self.price.or(model.price);
        model.images = self.images.unwrap_or(model.images);
        model.reasoning = self.reasoning.unwrap_or(model.reasoning);
        model.patches = self.patches.unwrap_or(model.patches);
        model.limits.requests_per_minute = self
            .requests_per_minute
            .or(model.limits.requests_per_minute);
        model.limits.tokens_per_minute = self.tokens_per_minute.or(model.limits.tokens_per_minute);
        model.limits_fixed |= self
            .requests_per_minute
            .or(self.tokens_per_minute)
            .is_some();
    }
}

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

impl Config {
    /// The built-in ones as the settings amend them, then the user's own.
    pub fn providers(&self) -> Vec<(String, ProviderEntry)> {
        let mut own = self.file.providers.clone();
        let amended = CATALOG.providers.iter().cloned().map(|(name, preset)| {
            let own = own.remove(&name).unwrap_or_default();
            let preset_other_base_url = if own.base_url.is_none() {
                preset.other_base_url
            } else {
                None
            };
            let entry = ProviderEntry {
                other_base_url: own.other_base_url.or(preset_other_base_url),
                base_url: own.base_url.or(preset.base_url),
                key_variable: own.key_variable.or(preset.key_variable),
                wire: own.wire.or(preset.wire),
                quirks: own.quirks.or(preset.quirks),
                default_model: own.default_model.or(preset.default_model),
                assumed_limits: own.assumed_limits.or(preset.assumed_limits),
                probe: own.probe.or(preset.probe),
            };
            (name, entry)
        });
        amended.collect::<Vec<_>>().into_iter().chain(own).collect()
    }

    pub fn provider(&self, name: &str) -> Result<(String, ProviderEntry)> {
        let name = ALIASES
            .iter()
            .find(|(alias, _)| *alias == name)
            .map_or(name, |(_, name)| name);
        let mut providers = self.providers();
        if let Some(index) = providers.iter().position(|(known, _)| known == name) {
            return Ok(providers.swap_remove(index));
        }
        let names: Vec<&str> = providers.iter().map(|(name, _)| name.as_str()).collect();
        let hint =
            nearest(name, names.iter().copied()).map(|meant| format!("did you mean `{meant}`? "));
        let hint = format!(
            "{}A model is PROVIDER/MODEL, and the providers are {}",
            hint.unwrap_or_default(),
            names.join(", ")
        );
        Err(Problem::usage(
            format!("there is no provider `{name}`"),
            hint,
        ))
    }

    /// `CODEAGENT_BASE_URL` moves only the main model's provider.
    pub fn model(&self, id: &str, main_id: &str) -> Result<Model> {
        let (provider, name) = id.split_once('/').unwrap_or((id, ""));
        if provider == "replay" {
            let transcript = Some(std::path::absolute(name)?);
            return Ok(Model {
                provider: provider.into(),
                name: name.into(),
                transcript,
                ..Model::default()
            });
        }
        let moved = if main_id.split('/').next() == Some(provider) {
            self.variables.get("CODEAGENT_BASE_URL")
        } else {
            None
        };
        let (provider, entry) = self.provider(provider)?;
        let name = Some(name.to_owned())
            .filter(|name| !name.is_empty())
            .or(entry.default_model);
        let name = name.ok_or_else(|| {
            Problem::usage(
                format!("`{id}` names no model"),
                format!("write it as {provider}/MODEL"),
            )
        })?;
        let base_url = moved.or(entry.base_url.as_deref()).ok_or_else(|| {
            Problem::usage(
                format!("{provider} has no address"),
                "set CODEAGENT_BASE_URL, such as http://localhost:8080/v1",
            )
        })?;
        if !url::Url::parse(base_url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
            return Err(Problem::usage(
                format!("`{base_url}` is not an address"),
                "write it as http://HOST:PORT/v1",
            ));
        }
        let mut model = Model {
            provider,
            name,
            base_url: base_url.trim_end_matches('/').to_owned(),
            wire: entry.wire.unwrap_or_default(),
            key_variable: entry.key_variable,
            quirks: entry.quirks.unwrap_or_default(),
            limits: entry.assumed_limits.unwrap_or_default(),
            temperature: self.file.temperature,
            reasoning_effort: self.file.reasoning_effort.clone(),
            ..Model::default()
        };
        apply_fitting(&CATALOG.models, &mut model);
        model.context_window = model
            .context_window
            .map(|window| window.min(DEFAULT_WINDOW_MAX));
        // The Messages format needs a cap, and an unknown model may refuse a high one.
        let default_cap = (model.wire == Wire::Messages).then_some(8192);
        model.max_output_tokens = model
            .max_output_tokens
            .map(|max| max.min(DEFAULT_OUTPUT_MAX))
            .or(default_cap);
        model.max_output_tokens = self.file.max_output_tokens.or(model.max_output_tokens);
        apply_fitting(&self.file.models, &mut model);
        Ok(model)
    }

    /// The default model of the first provider that has a key, and why.
    pub fn model_with_a_key(&self) -> Option<(String, String)> {
        let providers = self.providers();
        let choose = |find: &dyn Fn(&str) -> Option<super::KeySource>| {
            providers.iter().find_map(|(name, entry)| {
                let variable = entry.key_variable.as_ref()?;
                let model = entry.default_model.as_ref()?;
                Some((
                    format!("{name}/{model}"),
                    format!("{variable} is in the {}", find(variable)?),
                ))
            })
        };
        choose(&|variable| Some(self.plain_key(variable)?.1))
            .or_else(|| choose(&|variable| Some(self.find_key(variable)?.1)))
    }
}
