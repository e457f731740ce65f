//! `init`: shows a project's checks, and writes its first settings.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::context::Context;
use crate::config::{self, Config, REPO_SETTINGS};
use crate::domain::{Check, first_few};
use crate::engine::Agent;
use crate::exec::Interrupt;
use crate::terminal::{Printer, read_line, say};
use crate::wording::text::safe;
use crate::workspace::write_atomically;

const SETTINGS_TEMPLATE: &str = include_str!("config.toml.txt");

/// What to do about tests that fail before any run has touched them.
#[derive(Clone, Copy, PartialEq)]
pub enum OldFailures {
    Offer,
    Accept,
}

struct Initialised {
    /// The files that did not exist yet.
    written: Vec<&'static str>,
    /// The checks that a run would use.
    checks: Vec<Check>,
}

pub fn run(context: &Context, old_failures: OldFailures) -> Result<u8> {
    let done = initialise(&context.agent, &context.dir)?;
    let has_tests = done.checks.iter().any(|check| !check.is_advisory());
    let mut accepts = has_tests && old_failures == OldFailures::Accept;
    if !context.json {
        for line in done.lines() {
            say(line);
        }
        if has_tests && !accepts {
            accepts = offer_to_accept_failures();
        }
    }
    let mut known = Vec::new();
    if accepts {
        let interrupt = Interrupt::unnamed()?;
        interrupt.raise_on_signals()?;
        let mut printer = Printer::new(context.output());
        known = context
            .agent
            .accept_failures(&context.dir, &interrupt, &mut printer)?;
    }
    let data = json!({"checks": done.checks, "written": done.written, "known_failures": known});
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

/// `/init` in a conversation. Returns the lines to show.
pub fn slash_command(agent: &Agent, dir: &Path) -> Result<Vec<String>> {
    Ok(initialise(agent, dir)?.lines())
}

/// Returns whether the person agreed. Without a terminal, it only names the flag.
fn offer_to_accept_failures() -> bool {
    if !std::io::stdin().is_terminal() {
        let hint = "If some tests fail already, `codeagent init --allow-old-failures` lets runs \
                    finish despite them.";
        say(hint);
        return false;
    }
    let question = "Run the tests now, and let runs finish despite those that fail already? [y/N] ";
    let answer = read_line(question, None).unwrap_or_default();
    matches!(answer.to_lowercase().as_str(), "y" | "yes")
}

impl Initialised {
    fn lines(&self) -> Vec<String> {
        let heading = if self.checks.is_empty() {
            format!(
                "No checks were found. Name yours under [verify] in {REPO_SETTINGS}; a run cannot \
                 finish without one."
            )
        } else {
            "Checks:".to_owned()
        };
        let mut lines = vec![heading];
        for check in &self.checks {
            let mut line = format!("  {:<6} {}", check.kind, check.command);
            if !check.dir.as_os_str().is_empty() {
                line.push_str(&format!("  (in {})", check.dir.display()));
            }
            lines.push(safe(&line).into_owned());
        }
        if self.written.is_empty() {
            lines.push(format!(
                "{REPO_SETTINGS} and the instructions exist already, and were left as they are."
            ));
        } else {
            lines.push(format!("Wrote {}.", self.written.join(" and ")));
        }
        lines
    }
}

/// Writes the settings and the instructions, each unless it exists.
fn initialise(agent: &Agent, dir: &Path) -> Result<Initialised> {
    let config = agent.config(dir)?;
    let checks = agent.checks_of(&config);
    let commands: Vec<String> = checks.iter().map(command_from_root).collect();
    let exists = |name: &str| config.root.join(name).symlink_metadata().is_ok();
    let mut written = Vec::new();
    if !exists(REPO_SETTINGS) {
        write_settings(agent, &config, &commands)?;
        written.push(REPO_SETTINGS);
    }
    if !exists("AGENTS.md") && !exists("CLAUDE.md") {
        std::fs::write(config.root.join("AGENTS.md"), instructions(&commands))?;
        written.push("AGENTS.md");
    }
    Ok(Initialised { written, checks })
}

/// The check's command, as it is typed at the root of the repository.
fn command_from_root(check: &Check) -> String {
    if check.dir.as_os_str().is_empty() {
        return check.command.clone();
    }
    let dir = check.dir.to_string_lossy();
    let quoted = shlex::try_quote(&dir).unwrap_or_default();
    format!("cd {quoted} && {}", check.command)
}

fn write_settings(agent: &Agent, config: &Config, commands: &[String]) -> Result<()> {
    let root = &config.root;
    let mut listed = commands.to_vec();
    if listed.is_empty() {
        listed.push("make test".to_owned());
    }
    let text = SETTINGS_TEMPLATE.replace("{checks}", &toml::Value::from(listed).to_string());
    write_atomically(&root.join(REPO_SETTINGS), text.as_bytes())?;
    // Trust also covers the repository's other settings, skills and keys, which we did not write.
    if config.trusted || !config::brings_more_than_settings(root) {
        config::trust(&agent.dirs, root, true)?;
    }
    Ok(())
}

fn instructions(commands: &[String]) -> String {
    let mut listed = String::new();
    for command in commands {
        listed.push_str(&format!("- `{command}`\n"));
    }
    format!(
        "# Instructions for coding agents\n\n## Checks\n\n{listed}\n## Conventions\n\n\
         <!-- What the code does not show: style, layout, things to leave alone. -->\n"
    )
}
