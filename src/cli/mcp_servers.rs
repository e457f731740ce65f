//! `mcp`: adds, removes and lists the MCP servers in the user's settings.

use anyhow::Result;
use serde_json::json;
use toml_edit::{InlineTable, Table, Value};

use super::arguments::McpCommand;
use super::context::Context;
use crate::config;
use crate::domain::{Problem, first_few};
use crate::terminal::say;
use crate::wording::text::safe;

pub fn run(context: &Context, command: McpCommand) -> Result<u8> {
    match command {
        McpCommand::Add {
            name,
            url,
            header,
            env,
            command,
        } => {
            check_name(&name)?;
            let server = server_table(url, command, &header, &env)?;
            add(context, &name, server)
        }
        McpCommand::Remove { name } => remove(context, &name),
        McpCommand::List => list(context),
    }
}

/// The name becomes a part of `mcp__SERVER__TOOL`, so it cannot hold `__`.
fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if name.is_empty() || name.contains("__") || !name.chars().all(is_allowed) {
        return Err(Problem::usage(
            format!("`{name}` cannot name a server"),
            "use letters, digits and hyphens",
        ));
    }
    Ok(())
}

/// A server's entry in the settings, with only what was given.
fn server_table(
    url: Option<String>,
    command: Vec<String>,
    headers: &[String],
    variables: &[String],
) -> Result<Table> {
    let mut server = Table::new();
    if let Some(url) = url {
        server.insert("url", toml_edit::value(url));
    }
    if !command.is_empty() {
        server.insert("command", toml_edit::value(Value::from_iter(command)));
    }
    if !headers.is_empty() {
        server.insert("headers", toml_edit::value(pairs(headers, ':')?));
    }
    if !variables.is_empty() {
        server.insert("env", toml_edit::value(pairs(variables, '=')?));
    }
    Ok(server)
}

/// Each item is a name, the separator and a value.
fn pairs(items: &[String], separator: char) -> Result<InlineTable> {
    let mut table = InlineTable::new();
    for item in items {
        let Some((name, value)) = item.split_once(separator) else {
            return Err(Problem::usage(
                "a header or variable has no value",
                format!("write it as NAME{separator}VALUE"),
            ));
        };
        table.insert(name.trim(), Value::from(value.trim()));
    }
    Ok(table)
}

fn add(context: &Context, name: &str, server: Table) -> Result<u8> {
    let path = context.agent.dirs.settings();
    config::edit_settings(&path, |document| {
        let servers = document.entry("mcp").or_insert(toml_edit::table());
        if let Some(table) = servers.as_table_mut() {
            table.set_implicit(true);
        }
        servers[name] = server.into();
    })?;
    let line = format!(
        "Added {name} to {}. Its tools ask first; \
         permissions.allow = [\"mcp__{name}__*\"] allows them.",
        path.display()
    );
    context.show_line(json!({"name": name}), line)
}

fn remove(context: &Context, name: &str) -> Result<u8> {
    let path = context.agent.dirs.settings();
    let mut found = false;
    config::edit_settings(&path, |document| {
        if let Some(item) = document.get_mut("mcp")
            && let Some(servers) = item.as_table_like_mut()
        {
            found = servers.remove(name).is_some();
        }
    })?;
    if !found {
        return Err(Problem::usage(
            format!("{} has no server `{name}`", path.display()),
            "`codeagent mcp list` shows where each is set",
        ));
    }
    context.show_line(json!({"name": name}), format!("Removed {name}."))
}

fn list(context: &Context) -> Result<u8> {
    let config = context.config()?;
    for (name, server) in &config.file.mcp {
        let prefix = format!("mcp.{name}.");
        let first_setting = config
            .sources
            .iter()
            .find(|(key, _)| key.starts_with(&prefix));
        let source = match first_setting {
            Some((_, source)) => source.as_str(),
            None => "",
        };
        let address = server.url.clone().unwrap_or(server.command.join(" "));
        let data = json!({
            "name": name,
            "command": server.command,
            "url": server.url,
            "source": source,
        });
        let line = format!("{name}  {address}  # {source}");
        context.show_line(data, safe(&line).into_owned())?;
    }
    if context.json {
        return Ok(0);
    }
    let untrusted: Vec<_> = config
        .withheld
        .iter()
        .filter(|key| key.contains("mcp"))
        .collect();
    if !untrusted.is_empty() {
        let keys = first_few(&untrusted, 10);
        say(format!("Waiting for `codeagent trust`: {}", safe(&keys)));
    } else if config.file.mcp.is_empty() {
        say("No servers. `codeagent mcp add NAME -- COMMAND` adds one.");
    }
    Ok(0)
}
