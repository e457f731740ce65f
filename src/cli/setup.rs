//! `setup`: asks for a provider, its key or address, and a model; saves them, and tries the model.

use std::io::IsTerminal;

use anyhow::Result;

use super::context::Context;
use super::keys;
use crate::config::{self, Config, KeySource};
use crate::domain::Problem;
use crate::provider::local_models;
use crate::terminal::{read_line, say};
use crate::wording::text::{dim, one_line};

const USUAL_LOCAL_ADDRESS: &str = "http://localhost:8080/v1";

pub fn wizard(context: &Context) -> Result<u8> {
    if !std::io::stdin().is_terminal() {
        return Err(Problem::usage(
            "setup needs a terminal",
            "without one, export a provider's key and CODEAGENT_MODEL, then run `codeagent doctor`",
        ));
    }
    let config = context.config()?;
    list_providers(&config);
    let chosen = ask(
        "Number or name",
        &provider_with_a_key(&config).unwrap_or_default(),
    )?;
    let numbered = match chosen.parse::<usize>() {
        Ok(number @ 1..) => config.providers().into_iter().nth(number - 1),
        _ => None,
    };
    let (name, entry) = match numbered {
        Some(provider) => provider,
        None => config.provider(&chosen)?,
    };

    // A provider that takes no key is a server of the user's own, which needs an address instead.
    let address = match &entry.key_variable {
        Some(variable) => {
            if wants_new_key(&config, variable) {
                keys::ask_and_store(variable)?;
            }
            None
        }
        None => {
            let usual = entry.base_url.as_deref().unwrap_or(USUAL_LOCAL_ADDRESS);
            Some(ask("Address", usual)?)
        }
    };

    let served = address
        .as_deref()
        .and_then(local_models)
        .unwrap_or_default();
    let suggested = served.into_iter().next().or(entry.default_model);
    let model = ask("Model", &suggested.unwrap_or_default())?;
    let id = format!("{name}/{model}");

    let settings = context.agent.dirs.settings();
    config::edit_settings(&settings, |document| {
        document["model"] = toml_edit::value(&id);
        if address != entry.base_url
            && let Some(address) = address
        {
            document["providers"][&name]["base_url"] = toml_edit::value(address);
        }
    })?;
    say(format!("Saved in {}. Trying {id}…", settings.display()));
    let (_, answer) = context.agent.try_model(&context.config()?, Some(&id))?;
    say(format!("It answers: {}", one_line(&answer, 60)));
    say("You are ready: `codeagent run \"TASK\"`, or `codeagent` for a conversation.");
    Ok(0)
}

fn list_providers(config: &Config) {
    say("Which provider serves your model?");
    for (number, (name, entry)) in (1..).zip(config.providers()) {
        let has_key = entry
            .key_variable
            .as_ref()
            .is_some_and(|variable| config.plain_key(variable).is_some());
        let note = if has_key {
            "key found"
        } else if entry.probe.is_some() {
            "local"
        } else if name == "custom" {
            "any Chat Completions server"
        } else {
            ""
        };
        say(format!("  {number:>2}  {name:<12}{}", dim(note)));
    }
}

fn provider_with_a_key(config: &Config) -> Option<String> {
    let (id, _) = config.model_with_a_key()?;
    let (provider, _) = id.split_once('/')?;
    Some(provider.to_owned())
}

/// Only a key in the keyring is ours to replace.
fn wants_new_key(config: &Config, variable: &str) -> bool {
    match config.find_key(variable) {
        None => true,
        Some((_, KeySource::Keyring)) => {
            ask("Replace the stored key? (y/n)", "n").is_ok_and(|answer| answer == "y")
        }
        Some(_) => false,
    }
}

/// An empty answer takes the default.
fn ask(question: &str, default: &str) -> Result<String> {
    let prompt = if default.is_empty() {
        format!("{question}: ")
    } else {
        format!("{question} [{default}]: ")
    };
    match read_line(&prompt, None) {
        None => Err(Problem::usage(
            "setup was not completed",
            "run `codeagent setup` again",
        )),
        Some(answer) if answer.is_empty() => Ok(default.to_owned()),
        Some(answer) => Ok(answer),
    }
}
