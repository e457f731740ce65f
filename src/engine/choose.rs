//! Chooses a run's models, and connects to them.

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};

use super::Agent;
use crate::config::Config;
use crate::domain::*;
use crate::provider::{self, Http, Provider, Replay};
use crate::store::{Store, Topic};

const NO_MODEL: &str = "do one of these, or run `codeagent setup`:
  export ANTHROPIC_API_KEY=…   (or OPENAI_, GEMINI_, OPENROUTER_, DEEPSEEK_, \
  MISTRAL_, GROQ_, NVIDIA_API_KEY)
  start Ollama, llama.cpp, LM Studio or vLLM on its usual port
  export CODEAGENT_MODEL=custom/NAME CODEAGENT_BASE_URL=http://HOST:PORT/v1
`codeagent demo` needs no model";
/// Ollama's window on most machines, unless it is told otherwise.
const OLLAMA_DEFAULT_WINDOW: u64 = 4096;

/// A provider, and the name under which all runs share its rate limits.
pub struct ModelConnection {
    pub provider: Box<dyn Provider>,
    pub pace_name: String,
    pub key: Option<SecretString>,
}

/// A model that can be used without any setting.
pub struct FoundModel {
    id: String,
    /// Set for a local server.
    address: Option<String>,
    /// Completes the sentence "Using this model, as ...".
    why: String,
}

/// The name under which a model's rate limits are stored. They belong to an account, and so to a
/// key.
fn pace_name(model: &Model, key: Option<&SecretString>) -> String {
    let key = match key {
        Some(key) => key.expose_secret(),
        None => "",
    };
    let account = Digest::of(format!("{} {key}", model.base_url));
    format!("{} {}", model.id(), &account.as_str()[..8])
}

impl Agent {
    /// Sets the models in `settings`, and returns what a person should know about the choice.
    pub(super) fn choose_models(
        &self,
        config: &Config,
        store: &Store,
        named: Option<&str>,
        settings: &mut Settings,
    ) -> Result<Vec<String>> {
        if named.is_none()
            && let Some((model, _)) = &self.provider
        {
            settings.models = vec![model.clone()];
            return Ok(Vec::new());
        }
        let mut notes = Vec::new();
        let (main, address) = match named.or(config.file.model.as_deref()) {
            Some(id) => (id.to_owned(), None),
            None => {
                let FoundModel { id, address, why } = self
                    .discover(config)
                    .ok_or_else(|| Problem::usage("no model is set", NO_MODEL))?;
                notes.push(format!("Using {id}, as {why}. --model picks another."));
                (id, address)
            }
        };
        let main_provider = config.model(&main, &main)?.provider;
        let mut resolve = |id: &str| -> Result<Model> {
            let mut model = config.model(id, &main)?;
            if let Some(path) = &model.transcript {
                return Replay::load(path).map(|_| model);
            }
            if id == main
                && let Some(address) = &address
            {
                model.base_url = address.clone();
            }
            notes.extend(measure_window(config, &mut model));
            let key = config.key_for(&model, &main_provider)?;
            if let Some(known) =
                store.fact::<Pace>(Topic::Pace, &pace_name(&model, key.as_ref()))?
                && !model.limits_fixed
            {
                model.limits = learned_limits(&model, known.limits);
            }
            Ok(model)
        };
        let mut models = vec![resolve(&main)?];
        for id in &config.file.fallback_models {
            if *id != main {
                models.push(resolve(id)?);
            }
        }
        settings.models = models;
        settings.cheap_model = match &config.file.cheap_model {
            Some(id) => Some(resolve(id)?),
            None => None,
        };
        Ok(notes)
    }

    /// Looks for a provider whose key is set, and then for a local server.
    pub(crate) fn discover(&self, config: &Config) -> Option<FoundModel> {
        if let Some((id, why)) = config.model_with_a_key() {
            return Some(FoundModel {
                id,
                address: None,
                why,
            });
        }
        for (name, entry) in config.providers() {
            if entry.probe.is_none() {
                continue;
            }
            for address in [entry.base_url, entry.other_base_url].into_iter().flatten() {
                let served = provider::local_models(&address).unwrap_or_default();
                if let Some(model) = served.first() {
                    return Some(FoundModel {
                        id: format!("{name}/{model}"),
                        why: format!("it is served at {address}"),
                        address: Some(address),
                    });
                }
            }
        }
        None
    }

    /// `main_provider` is the one that `CODEAGENT_API_KEY` is for.
    pub(super) fn connect(
        &self,
        config: &Config,
        model: &Model,
        main_provider: &str,
    ) -> Result<ModelConnection> {
        let (provider, key): (Box<dyn Provider>, _) = match (&self.provider, &model.transcript) {
            (Some((own, create)), _) if own.id() == model.id() => (create(), None),
            (_, Some(path)) => (Box::new(Replay::load(path)?), None),
            _ => {
                let key = config.key_for(model, main_provider)?;
                (Box::new(Http::new(model, key.clone())?), key)
            }
        };
        Ok(ModelConnection {
            provider,
            pace_name: pace_name(model, key.as_ref()),
            key,
        })
    }

    /// Sends the model one short message, and returns its id and its answer.
    pub(crate) fn try_model(
        &self,
        config: &Config,
        named: Option<&str>,
    ) -> Result<(String, String)> {
        let mut settings = config.settings();
        self.choose_models(config, &self.store()?, named, &mut settings)?;
        let model = &settings.models[0];
        if model.transcript.is_some() {
            return Ok((model.id(), "the transcript loads".into()));
        }
        let request = provider::Request {
            model,
            prompt: &Prompt {
                system: "Answer in one word.".into(),
                tools: Vec::new(),
            },
            history: &[Message::User {
                text: "Say: ready".into(),
                images: Vec::new(),
            }
            .into()],
            compaction: &Compaction::default(),
            epoch: 0,
            run: &RunId::try_from("test".to_owned()).map_err(anyhow::Error::msg)?,
            limits: &settings.limits,
            interrupt: &crate::exec::Interrupt::unnamed()?,
        };
        let mut connection = self.connect(config, model, &model.provider)?;
        let redactor = crate::context::Redactor::new(
            connection
                .key
                .iter()
                .map(|key| key.expose_secret().to_owned()),
        );
        let completion = connection
            .provider
            .complete(&request, &mut |_| {})
            .map_err(|error| {
                Problem::failure(
                    format!("{}: {}", model.id(), redactor.redact(&error.message)),
                    "check the key, the model's name and the address",
                )
            })?;
        Ok((model.id(), completion.reply.text))
    }
}

/// The limits that the provider's headers gave, and the assumed ones where they gave none.
pub fn learned_limits(model: &Model, learned: RateLimits) -> RateLimits {
    let upgraded = match (learned.tokens_per_minute, model.limits.tokens_per_minute) {
        (Some(actual), Some(assumed)) => actual > assumed,
        _ => false,
    };
    // An assumed tier that was wrong about tokens is wrong about requests too.
    let assumed_requests = if upgraded {
        None
    } else {
        model.limits.requests_per_minute
    };
    RateLimits {
        requests_per_minute: learned.requests_per_minute.or(assumed_requests),
        tokens_per_minute: learned.tokens_per_minute.or(model.limits.tokens_per_minute),
    }
}

/// Asks a local server for the model's context window. Returns a warning if that is small.
fn measure_window(config: &Config, model: &mut Model) -> Option<String> {
    let entry = config.provider(&model.provider).ok()?.1;
    let probe = entry.probe?;
    if model.context_window.is_some() {
        return None;
    }
    if let Some(other) = entry.other_base_url
        && entry.base_url.as_ref() == Some(&model.base_url)
        && provider::local_models(&model.base_url).is_none()
        && provider::local_models(&other).is_some()
    {
        model.base_url = other;
    }
    let is_ollama = probe == crate::config::LocalServerKind::Ollama;
    model.context_window = provider::local_window(probe, &model.base_url, &model.name);
    if is_ollama && model.context_window.is_none() {
        model.context_window = Some(OLLAMA_DEFAULT_WINDOW);
    }
    if !model.is_lean() {
        return None;
    }
    let advice = if is_ollama {
        "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000"
    } else {
        "Start the server with a larger context"
    };
    Some(format!(
        "{} has a window of {} tokens, so the run uses fewer tools and shorter output. \
             {advice} for better work.",
        model.id(),
        model.window()
    ))
}
