//! `key`: keeps providers' keys in the OS keyring.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::json;

use super::arguments::KeyCommand;
use super::context::Context;
use crate::config::{self, Config};
use crate::domain::Problem;
use crate::terminal::read_line;

pub fn run(context: &Context, command: KeyCommand) -> Result<u8> {
    let config = context.config()?;
    match command {
        KeyCommand::Set { provider } => {
            ask_and_store(&variable_of(&config, &provider)?)?;
            let line = format!("Stored the key for {provider} in the OS keyring.");
            context.show_line(json!({"provider": provider, "stored": true}), line)
        }
        KeyCommand::Delete { provider } => {
            let deleted = config::delete_key(&variable_of(&config, &provider)?)?;
            let line = if deleted {
                format!("Removed the key for {provider}.")
            } else {
                format!("The keyring had no key for {provider}.")
            };
            context.show_line(json!({"provider": provider, "deleted": deleted}), line)
        }
        KeyCommand::Status { provider } => show_sources(context, &config, provider.as_deref()),
    }
}

/// Where the key comes from: for one provider, or for all that take a key.
fn show_sources(context: &Context, config: &Config, provider: Option<&str>) -> Result<u8> {
    let providers = match provider {
        Some(name) => vec![config.provider(name)?],
        None => config.providers(),
    };
    for (name, entry) in providers {
        let Some(variable) = entry.key_variable else {
            continue;
        };
        let source = config
            .find_key(&variable)
            .map(|(_, source)| source.to_string());
        let shown = source.as_deref().unwrap_or("none");
        context.show_line(
            json!({"provider": name, "variable": variable, "source": source}),
            format!("{name:<12}{variable:<20}{shown}"),
        )?;
    }
    Ok(0)
}

/// The environment variable for the provider's key, which is also its name in the keyring.
fn variable_of(config: &Config, provider: &str) -> Result<String> {
    let (name, entry) = config.provider(provider)?;
    entry.key_variable.ok_or_else(|| {
        Problem::usage(
            format!("{name} takes no key"),
            "if your server wants one, export CODEAGENT_API_KEY",
        )
    })
}

/// Reads a key, typed without echo or piped in, and stores it under `variable`.
pub fn ask_and_store(variable: &str) -> Result<()> {
    let typed = if std::io::stdin().is_terminal() {
        let screen = console::Term::stderr();
        screen.write_str(&format!("{variable} (not shown): "))?;
        screen.read_secure_line()?
    } else {
        read_line("", None).unwrap_or_default()
    };
    let key = typed.trim();
    if key.is_empty() {
        return Err(Problem::usage(
            "no key was given",
            "type it at the prompt, or pipe it in",
        ));
    }
    config::store_key(variable, key)?;
    Ok(())
}
