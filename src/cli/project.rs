//! Commands about a repository and the settings that hold in it.

use std::io::BufRead;

use anyhow::Result;
use console::style;
use serde_json::json;

use super::Context;
use super::arguments::{Mcp, Permissions};
use crate::config::{self, Config};
use crate::domain::*;
use crate::engine::{Options, Task};
use crate::policy;
use crate::terminal::text::safe;

pub fn trust(context: &Context, revoke: bool) -> Result<u8> {
    let before = context.agent.config(&context.dir)?;
    config::trust(&context.agent.dirs, &before.root, !revoke)?;
    let after = context
        .agent
        .config(&context.dir)
        .inspect_err(|_| _ = config::trust(&context.agent.dirs, &before.root, false))?;
    let own: Vec<_> = after
        .explain()?
        .into_iter()
        .filter(|(_, _, source)| source.contains(&*after.root.to_string_lossy()))
        .collect();
    let data = json!({"root": after.root, "trusted": after.trusted});
    context.show(data, || {
        let root = after.root.display();
        if revoke {
            return vec![format!("{root} is no longer trusted.")];
        }
        let mut lines = vec![format!(
            "Trusted {root}: its skills and roles, provider keys in its .env, \
             and these settings, until they change."
        )];
        for (key, value, _) in &own {
            lines.push(safe(&format!("  {key} = {value}")).into_owned());
        }
        lines
    })
}

pub fn config(context: &Context) -> Result<u8> {
    let config = context.agent.config(&context.dir)?;
    if config.file.model.is_none() {
        context.show(json!({"key": "model", "value": null, "source": "default"}), || {
            vec![format!(
                "# model is not set; `codeagent doctor` shows which is chosen. Your settings: {}",
                context.agent.dirs.settings().display()
            )]
        })?;
    }
    for (key, value, source) in config.explain()? {
        context.show(
            json!({"key": key, "value": value, "source": source}),
            || {
                vec![format!(
                    "{:<48} {}",
                    safe(&format!("{key} = {value}")),
                    style(format!("# {source}")).dim()
                )]
            },
        )?;
    }
    for key in &config.withheld {
        context.show(json!({"key": key, "source": "withheld"}), || {
            vec![format!(
                "# {} is set by this repository, and waits for `codeagent trust`",
                safe(key)
            )]
        })?;
    }
    Ok(0)
}

pub fn system_prompt(context: &Context, options: Options) -> Result<u8> {
    let prompt = context.agent.prompt_for(&Task {
        options,
        ..Task::new("", &context.dir)
    })?;
    context.show(&prompt, || {
        let tools = prompt.tools.iter().map(|tool| {
            format!(
                "{}: {}\n  {}",
                tool.name,
                tool.description,
                style(&tool.parameters).dim()
            )
        });
        [safe(&prompt.system).into_owned(), "# Tools".into()]
            .into_iter()
            .chain(tools)
            .collect()
    })
}

pub fn permissions(context: &Context, command: Permissions) -> Result<u8> {
    let Permissions::Check {
        in_place,
        stdin,
        options,
        command,
    } = command
    else {
        return list_rules(context, &context.agent.config(&context.dir)?);
    };
    let commands = match (stdin, command.as_slice()) {
        (true, _) => std::io::stdin()
            .lock()
            .lines()
            .map(|line| Ok(serde_json::from_str(&line?)?))
            .collect::<Result<_>>()?,
        (_, [script]) => vec![script.clone()],
        // The user's shell has taken the quotes off words that had them.
        (_, words) => vec![
            words
                .iter()
                .map(|word| {
                    if word.contains([' ', '\n']) {
                        shlex::try_quote(word).unwrap_or_default()
                    } else {
                        word.into()
                    }
                })
                .collect::<Vec<_>>()
                .join(" "),
        ],
    };
    for decision in context.agent.explain(
        &Task {
            in_place,
            options,
            ..Task::new("", &context.dir)
        },
        &commands,
    )? {
        context.show(&decision, || {
            let lasting = (!decision.narrow_rules.is_empty()).then(|| {
                format!(
                    "To allow it, add to permissions.allow: {}",
                    safe(&decision.narrow_rules.join(", "))
                )
            });
            [format!(
                "{} ({}): {}",
                style(decision.decision).bold(),
                safe(&decision.rule),
                safe(&decision.reason)
            )]
            .into_iter()
            .chain(lasting)
            .collect()
        })?;
    }
    Ok(0)
}

fn list_rules(context: &Context, config: &Config) -> Result<u8> {
    let own = &config.file.permissions;
    let lists = [
        (Verdict::Deny, &own.deny),
        (Verdict::Ask, &own.ask),
        (Verdict::Allow, &own.allow),
    ];
    let own = lists.into_iter().flat_map(|(verdict, rules)| {
        rules.iter().map(move |rule| {
            (
                rule.as_str(),
                verdict,
                None,
                "from your settings".to_owned(),
            )
        })
    });
    for (rule, verdict, class, reason) in
        own.chain(policy::built_in().collect::<Vec<(&str, _, _, _)>>())
    {
        let shown_class = if verdict == Verdict::Ask {
            class.unwrap_or_default()
        } else {
            ""
        };
        let line = format!(
            "{verdict:<6}{:<22}{:<9}{}",
            safe(rule),
            shown_class,
            style(&reason).dim()
        );
        context.show(
            json!({"decision": verdict, "rule": rule, "class": class, "reason": reason}),
            || vec![line],
        )?;
    }
    Ok(0)
}

pub fn mcp(context: &Context, command: Mcp) -> Result<u8> {
    let path = context.agent.dirs.settings();
    match command {
        Mcp::Add {
            name,
            url,
            header,
            env,
            command,
        } => {
            if name.is_empty()
                || name.contains("__")
                || !name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            {
                return Err(Problem::usage(
                    format!("`{name}` cannot name a server"),
                    "use letters, digits and hyphens",
                ));
            }
            let pairs = |items: &[String], separator: char| {
                let pair = |item: &String| {
                    item.split_once(separator)
                        .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
                };
                items
                    .iter()
                    .map(pair)
                    .collect::<Option<toml_edit::InlineTable>>()
                    .ok_or_else(|| {
                        Problem::usage(
                            "a header or variable has no value",
                            format!("write it as NAME{separator}VALUE"),
                        )
                    })
            };
            let mut server = toml_edit::Table::new();
            let headers = pairs(&header, ':')?;
            let env = pairs(&env, '=')?;
            server.extend(url.map(|url| ("url", toml_edit::Value::from(url))));
            server.extend(
                (!command.is_empty()).then(|| ("command", toml_edit::Value::from_iter(command))),
            );
            server.extend(
                [("headers", headers), ("env", env)]
                    .into_iter()
                    .filter(|(_, table)| !table.is_empty())
                    .map(|(key, table)| (key, toml_edit::Value::from(table))),
            );
            config::edit_settings(&path, |document| {
                let servers = document.entry("mcp").or_insert(toml_edit::table());
                if let Some(table) = servers.as_table_mut() {
                    table.set_implicit(true);
                }
                servers[&name] = server.into();
            })?;
            context.show(json!({"name": name}), || {
                vec![format!(
                    "Added {name} to {}. Its tools ask first; \
                     permissions.allow = [\"mcp__{name}__*\"] allows them.",
                    path.display()
                )]
            })
        }
        Mcp::Remove { name } => {
            let mut found = false;
            config::edit_settings(&path, |document| {
                found = document
                    .get_mut("mcp")
                    .and_then(|servers| servers.as_table_like_mut()?.remove(&name))
                    .is_some();
            })?;
            if !found {
                return Err(Problem::usage(
                    format!("{} has no server `{name}`", path.display()),
                    "`codeagent mcp list` shows where each is set",
                ));
            }
            context.show(json!({"name": name}), || vec![format!("Removed {name}.")])
        }
        Mcp::List => list_servers(context),
    }
}

fn list_servers(context: &Context) -> Result<u8> {
    let config = context.agent.config(&context.dir)?;
    for (name, server) in &config.file.mcp {
        let source = config
            .sources
            .iter()
            .find(|(key, _)| key.starts_with(&format!("mcp.{name}.")))
            .map_or("", |(_, source)| source);
        let what = server.url.clone().unwrap_or(server.command.join(" "));
        let data = json!({
            "name": name,
            "command": server.command,
            "url": server.url,
            "source": source,
        });
        context.show(data, || {
            vec![safe(&format!("{name}  {what}  # {source}")).into()]
        })?;
    }
    let waiting: Vec<_> = config
        .withheld
        .iter()
        .filter(|key| key.contains("mcp"))
        .collect();
    if !context.json && (config.file.mcp.is_empty() || !waiting.is_empty()) {
        crate::terminal::say(if waiting.is_empty() {
            "No servers. `codeagent mcp add NAME -- COMMAND` adds one.".into()
        } else {
            format!(
                "Waiting for `codeagent trust`: {}",
                safe(&first_few(&waiting, 10))
            )
        });
    }
    Ok(0)
}
