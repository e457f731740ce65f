//! The keys of `[providers.NAME]` and `[models."PROVIDER/MODEL"]`, which `catalog.toml` and the
//! settings files both use. Each key has a row in `docs/settings.md`, and a test compares them.

use serde::{Deserialize, Serialize};

use super::setting::{NEEDS_TRUST, declare};
use crate::domain::{Model, Price, Quirk, RateLimits, Wire};

declare! {
    /// How to reach a provider.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    pub struct ProviderEntry {
        pub base_url: Option<String> => NEEDS_TRUST,
        /// A second address to try, for a local server.
        pub other_base_url: Option<String> => NEEDS_TRUST,
        /// The environment variable that holds its key.
        pub key_variable: Option<String> => NEEDS_TRUST,
        pub wire: Option<Wire> => NEEDS_TRUST,
        pub quirks: Option<Vec<Quirk>> => NEEDS_TRUST,
        pub default_model: Option<String> => NEEDS_TRUST,
        /// They hold until a reply's headers give the real ones.
        pub assumed_limits: Option<RateLimits> => NEEDS_TRUST,
        pub probe: Option<LocalServerKind> => NEEDS_TRUST,
    }
}

impl ProviderEntry {
    /// Takes from `preset` whatever this entry leaves unset.
    pub(super) fn over(self, preset: Self) -> Self {
        // A user who moves a server does not want the preset's second address tried.
        let preset_other_base_url = if self.base_url.is_none() {
            preset.other_base_url
        } else {
            None
        };
        Self {
            other_base_url: self.other_base_url.or(preset_other_base_url),
            base_url: self.base_url.or(preset.base_url),
            key_variable: self.key_variable.or(preset.key_variable),
            wire: self.wire.or(preset.wire),
            quirks: self.quirks.or(preset.quirks),
            default_model: self.default_model.or(preset.default_model),
            assumed_limits: self.assumed_limits.or(preset.assumed_limits),
            probe: self.probe.or(preset.probe),
        }
    }
}

/// A kind of local server, which can be asked for its models and its real window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LocalServerKind {
    Ollama,
    LlamaCpp,
    LmStudio,
    Vllm,
}

declare! {
    /// Facts about the models whose ids fit the entry's name.
    #[derive(Clone, Debug, Default, Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    pub struct ModelEntry {
        pub context_window: Option<u64> => NEEDS_TRUST,
        pub max_output_tokens: Option<u64> => NEEDS_TRUST,
        pub price: Option<Price> => NEEDS_TRUST,
        pub images: Option<bool> => NEEDS_TRUST,
        pub reasoning: Option<bool> => NEEDS_TRUST,
        /// The model edits files with patches, not with exact replacements.
        pub patches: Option<bool> => NEEDS_TRUST,
        pub requests_per_minute: Option<u32> => NEEDS_TRUST,
        pub tokens_per_minute: Option<u32> => NEEDS_TRUST,
    }
}

impl ModelEntry {
    /// Overwrites in `model` whatever this entry sets.
    pub(super) fn apply(&self, model: &mut Model) {
        let Self {
            context_window,
            max_output_tokens,
            price,
            images,
            reasoning,
            patches,
            requests_per_minute,
            tokens_per_minute,
        } = *self;
        model.context_window = context_window.or(model.context_window);
        model.max_output_tokens = max_output_tokens.or(model.max_output_tokens);
        model.price = price.or(model.price);
        model.images = images.unwrap_or(model.images);
        model.reasoning = reasoning.unwrap_or(model.reasoning);
        model.patches = patches.unwrap_or(model.patches);
        let limits = &mut model.limits;
        limits.requests_per_minute = requests_per_minute.or(limits.requests_per_minute);
        limits.tokens_per_minute = tokens_per_minute.or(limits.tokens_per_minute);
        if requests_per_minute.is_some() || tokens_per_minute.is_some() {
            model.limits_fixed = true;
        }
    }
}
