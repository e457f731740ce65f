//! Getting a model to work: the wizard, and keys.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::arguments::Key;
use crate::config::{self, Config, KeySource};
use crate::domain::Problem;
use crate::provider::local_models;
use crate::terminal::text::one_line;
use crate::terminal::{read_line, say};

fn variable_of(config: &Config, provider: &str) -> Result<String> {
    let (name, entry) = config.provider(provider)?;
    entry.key_variable.ok_or_else(|| {
        Problem::usage(
            format!("{name} takes no key"),
            "if your server wants one, export CODEAGENT_API_KEY",
        )
    })
}

fn read_key(variable: &str) -> Result<String> {
    let key = if std::io::stdin().is_terminal() {
        console::Term::stderr()
            .write_str(&format!("{variable} (not shown): "))
            .and_then(|()| console::Term::stderr().read_secure_line())?
    } else {
        read_line("", None).unwrap_or_default()
    };
    Some(key.trim().to_owned())
        .filter(|key| !key.is_empty())
        .ok_or_else(|| Problem::usage("no key was given", "type it at the prompt, or pipe it in"))
}

pub fn key(context: &Context, command: Key) -> Result<u8> {
    let config = context.agent.config(&context.dir)?;
    match command {
        Key::Set { provider } => {
            let variable = variable_of(&config, &provider)?;
            config::store_key(&variable, &read_key(&variable)?)?;
            context.show(json!({"provider": provider, "stored": true}), || {
                vec![format!("Stored the key for {provider} in the OS keyring.")]
            })
        }
        Key::Delete { provider } => {
            let deleted = config::delete_key(&variable_of(&config, &provider)?)?;
            context.show(json!({"provider": provider, "deleted": deleted}), || {
                vec![format!(
                    "{} key for {provider}.",
                    if deleted {
                        "Removed the"
                    } else {
                        "The keyring had no"
                    }
                )]
            })
        }
        Key::Status { provider } => {
            let providers = provider.map_or(Ok(config.providers()), |name| {
                config.provider(&name).map(|found| vec![found])
            })?;
            for (name, variable) in providers
                .into_iter()
                .filter_map(|(name, entry)| Some((name, entry.key_variable?)))
            {
                let source = config
                    .find_key(&variable)
                    .map(|(_, source)| source.to_string());
                context.show(
                    json!({"provider": name, "variable": variable, "source": source}),
                    || {
                        vec![format!(
                            "{name:<12}{variable:<20}{}",
                            source.as_deref().unwrap_or("none")
                        )]
                    },
                )?;
            }
            Ok(0)
        }
    }
}

fn ask(question: &str, default: &str) -> Result<String> {
    let shown = if default.is_empty() {
        String::new()
    } else {
        format!(" [{default}]")
    };
    let answer = read_line(&format!("{question}{shown}: "), None)
        .ok_or_else(|| Problem::usage("setup was not completed", "run `codeagent setup` again"))?;
    Ok(if answer.is_empty() {
        default.to_owned()
    } else {
        answer
    })
}

pub fn wizard(context: &Context) -> Result<u8> {
    if !std::io::stdin().is_terminal() {
        return Err(Problem::usage(
            "setup needs a terminal",
            "without one, export a provider's key and CODEAGENT_MODEL, then run `codeagent doctor`",
        ));
    }
    let agent = &context.agent;
    let config = context.agent.config(&context.dir)?;
    let providers = config.providers();
    say("Which provider serves your model?");
    for (number, (name, entry)) in (1..).zip(&providers) {
        let has_key = entry
            .key_variable
            .as_ref()
            .and_then(|variable| config.plain_key(variable))
            .is_some();
        let note = if has_key {
            "key found"
        } else if entry.probe.is_some() {
            "local"
        } else if name == "custom" {
            "any Chat Completions server"
        } else {
            ""
        };
        say(format!(
            "  {number:>2}  {name:<12}{}",
            console::style(note).dim()
        ));
    }
    let suggested = config
        .model_with_a_key()
        .and_then(|(id, _)| Some(id.split_once('/')?.0.to_owned()))
        .unwrap_or_default();
    let chosen = ask("Number or name", &suggested)?;
    let numbered = chosen
        .parse::<usize>()
        .ok()
        .and_then(|number| providers.get(number.checked_sub(1)?))
        .cloned();
    let (name, entry) = numbered.map_or_else(|| config.provider(&chosen), Ok)?;
    let is_local = entry.key_variable.is_none();
    let address = is_local
        .then(|| {
            ask(
                "Address",
                entry
                    .base_url
                    .as_deref()
                    .unwrap_or("http://localhost:8080/v1"),
            )
        })
        .transpose()?;
    if let Some(variable) = entry.key_variable.as_ref().filter(|variable| {
        config.find_key(variable).is_none_or(|(_, source)| {
            source == KeySource::Keyring
                && ask("Replace the stored key? (y/n)", "n").is_ok_and(|answer| answer == "y")
        })
    }) {
        config::store_key(variable, &read_key(variable)?)?;
    }
    let served = address
        .as_deref()
        .and_then(local_models)
        .and_then(|models| models.into_iter().next());
    let id = format!(
        "{name}/{}",
        ask("Model", &served.or(entry.default_model).unwrap_or_default())?
    );
    config::edit_settings(&agent.dirs.settings(), |document| {
        document["model"] = toml_edit::value(&id);
        if let Some(address) = address.filter(|address| Some(address) != entry.base_url.as_ref()) {
            document["providers"][&name]["base_url"] = toml_edit::value(address);
        }
    })?;
    say(format!(
        "Saved in {}. Trying {id}…",
        agent.dirs.settings().display()
    ));
    let (_, answer) = agent.try_model(&agent.config(&context.dir)?, Some(&id))?;
    say(format!(
        "It answers: {}\nYou are ready: `codeagent run \"TASK\"`, or `codeagent` for a conversation.",
        one_line(&answer, 60)
    ));
    Ok(0)
}
