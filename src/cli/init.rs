//! `init`: shows a project's checks, and writes its first settings.

use std::io::IsTerminal;

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::config::{self, REPO_SETTINGS};
use crate::domain::*;
use crate::terminal::text::safe;

const SETTINGS_TEMPLATE: &str = include_str!("config.toml.txt");

pub fn init(context: &Context, old_failures: OldFailures) -> Result<u8> {
    let (written, checks) = initialise(&context.agent, &context.dir)?;
    let has_tests = checks.iter().any(|check| !check.is_advisory());
    let mut accepts = has_tests && old_failures == OldFailures::Accept;
    if !context.json {
        context.show((), || init_lines(&written, &checks))?;
        if has_tests && !accepts {
            accepts = offer_to_accept_failures(context)?;
        }
    }
    let mut known = Vec::new();
    if accepts {
        let interrupt = crate::exec::Interrupt::unnamed()?;
        interrupt.raise_on_signals()?;
        let mut printer = crate::terminal::Printer::new(context.output());
        known = context
            .agent
            .accept_failures(&context.dir, &interrupt, &mut printer)?;
    }
    let data = json!({"checks": checks, "written": written, "known_failures": known});
    context.show(data, || match known.as_slice() {
        [] if accepts => {
            vec!["No test that has a name fails, so there is nothing to accept.".into()]
        }
        [] => Vec::new(),
        known => vec![format!(
            "Runs can finish while these go on failing: {}",
            safe(&first_few(known, 12))
        )],
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum OldFailures {
    Offer,
    Accept,
}

fn offer_to_accept_failures(context: &Context) -> Result<bool> {
    if std::io::stdin().is_terminal() {
        let question =
            "Run the tests now, and let runs finish despite those that fail already? [y/N] ";
        let answer = crate::terminal::read_line(question, None).unwrap_or_default();
        return Ok(["y", "yes"].contains(&answer.to_lowercase().as_str()));
    }
    let hint = "If some tests fail already, `codeagent init --allow-old-failures` lets runs finish despite them.";
    context.show((), || vec![hint.into()])?;
    Ok(false)
}

pub fn init_lines(written: &[&str], checks: &[Check]) -> Vec<String> {
    let place = |check: &Check| {
        if check.dir.as_os_str().is_empty() {
            String::new()
        } else {
            format!("  (in {})", check.dir.display())
        }
    };
    let mut lines: Vec<_> = checks
        .iter()
        .map(|check| {
            safe(&format!(
                "  {:<6} {}{}",
                check.kind,
                check.command,
                place(check)
            ))
            .into_owned()
        })
        .collect();
    let mut heading = "Checks:".to_owned();
    if checks.is_empty() {
        heading = format!(
            "No checks were found. Name yours under [verify] in {REPO_SETTINGS}; a run cannot \
             finish without one."
        );
    }
    lines.insert(0, heading);
    lines.push(if written.is_empty() {
        format!("{REPO_SETTINGS} and the instructions exist already, and were left as they are.")
    } else {
        format!("Wrote {}.", written.join(" and "))
    });
    lines
}

/// Returns the files that it wrote, and the checks that a run would use.
pub fn initialise(
    agent: &crate::engine::Agent,
    dir: &std::path::Path,
) -> Result<(Vec<&'static str>, Vec<Check>)> {
    let config = agent.config(dir)?;
    let root = &config.root;
    let mut written = Vec::new();
    let checks = agent.checks_of(&config);
    let commands: Vec<String> = checks
        .iter()
        .map(|check| {
            if check.dir.as_os_str().is_empty() {
                check.command.clone()
            } else {
                format!(
                    "cd {} && {}",
                    shlex::try_quote(&check.dir.to_string_lossy()).unwrap_or_default(),
                    check.command
                )
            }
        })
        .collect();
    if root.join(REPO_SETTINGS).symlink_metadata().is_err() {
        let listed = toml::Value::from(if commands.is_empty() {
            vec!["make test".to_owned()]
        } else {
            commands.clone()
        });
        crate::workspace::write_atomically(
            &root.join(REPO_SETTINGS),
            SETTINGS_TEMPLATE
                .replace("{checks}", &listed.to_string())
                .as_bytes(),
        )?;
        // Trust covers the repository's other settings, skills and keys too, which we did not write.
        if config.trusted || !config::brings_more_than_settings(root) {
            config::trust(&agent.dirs, root, true)?;
        }
        written.push(REPO_SETTINGS);
    }
    if ["AGENTS.md", "CLAUDE.md"]
        .iter()
        .all(|name| root.join(name).symlink_metadata().is_err())
    {
        let listed: String = commands
            .iter()
            .map(|command| format!("- `{command}`\n"))
            .collect();
        let text = format!(
            "# Instructions for coding agents\n\n## Checks\n\n{listed}\n## Conventions\n\n\
             <!-- What the code does not show: style, layout, things to leave alone. -->\n"
        );
        std::fs::write(root.join("AGENTS.md"), text)?;
        written.push("AGENTS.md");
    }
    Ok((written, checks))
}
