//! `permissions`: lists the rules, or shows what they decide for a command.

use std::io::BufRead;

use anyhow::Result;
use console::style;
use serde_json::json;

use super::arguments::PermissionsCommand;
use super::context::Context;
use crate::domain::{Decision, Verdict};
use crate::engine::Task;
use crate::policy;
use crate::wording::text::{dim, safe};

pub fn run(context: &Context, command: PermissionsCommand) -> Result<u8> {
    match command {
        PermissionsCommand::List => list_rules(context),
        PermissionsCommand::Check {
            in_place,
            stdin,
            options,
            command,
        } => {
            let commands = if stdin {
                commands_on_stdin()?
            } else {
                vec![script_of(&command)]
            };
            let task = Task {
                in_place,
                ..context.task("", options)
            };
            for decision in context.agent.explain(&task, &commands)? {
                context.show(&decision, || decision_lines(&decision))?;
            }
            Ok(0)
        }
    }
}

/// Each line is a JSON string, so that a command can hold line breaks.
fn commands_on_stdin() -> Result<Vec<String>> {
    let mut commands: Vec<String> = Vec::new();
    for line in std::io::stdin().lock().lines() {
        commands.push(serde_json::from_str(&line?)?);
    }
    Ok(commands)
}

/// A single word is a whole script. Of several, the user's shell has taken off the quotes, so
/// those that need them get them back.
fn script_of(words: &[String]) -> String {
    if let [script] = words {
        return script.clone();
    }
    let mut quoted = Vec::new();
    for word in words {
        if word.contains([' ', '\n']) {
            quoted.push(shlex::try_quote(word).unwrap_or_default().into_owned());
        } else {
            quoted.push(word.clone());
        }
    }
    quoted.join(" ")
}

fn decision_lines(decision: &Decision) -> Vec<String> {
    let mut lines = vec![format!(
        "{} ({}): {}",
        style(decision.decision).bold(),
        safe(&decision.rule),
        safe(&decision.reason)
    )];
    if !decision.narrow_rules.is_empty() {
        let rules = decision.narrow_rules.join(", ");
        lines.push(format!(
            "To allow it, add to permissions.allow: {}",
            safe(&rules)
        ));
    }
    lines
}

/// The user's rules, and then the built-in ones.
fn list_rules(context: &Context) -> Result<u8> {
    let config = context.config()?;
    let own = &config.file.permissions;
    for (verdict, rules) in [
        (Verdict::Deny, &own.deny),
        (Verdict::Ask, &own.ask),
        (Verdict::Allow, &own.allow),
    ] {
        for rule in rules {
            show_rule(context, rule, verdict, None, "from your settings")?;
        }
    }
    for (rule, verdict, class, reason) in policy::built_in() {
        show_rule(context, rule, verdict, class, &reason)?;
    }
    Ok(0)
}

fn show_rule(
    context: &Context,
    rule: &str,
    verdict: Verdict,
    class: Option<&str>,
    reason: &str,
) -> Result<u8> {
    let shown_class = match class {
        Some(class) if verdict == Verdict::Ask => class,
        _ => "",
    };
    let line = format!(
        "{verdict:<6}{:<22}{shown_class:<9}{}",
        safe(rule),
        dim(reason)
    );
    let data = json!({"decision": verdict, "rule": rule, "class": class, "reason": reason});
    context.show_line(data, line)
}
