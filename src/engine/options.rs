//! What a person can choose for one run, over what the settings say.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::domain::*;
use crate::{policy, tools};

/// Each choice holds for the rest of the run, also after a resume.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Options {
    /// The model, such as anthropic/claude-sonnet-5-6
    #[arg(long, short, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// A command that has to pass, in place of the detected checks (repeatable)
    #[arg(long = "check", value_name = "COMMAND", help_heading = "Gate")]
    pub checks: Vec<String>,
    /// Run no checks; the outcome is `unverified`, with exit code 0
    #[arg(long, conflicts_with = "checks", help_heading = "Gate")]
    pub no_verify: bool,
    /// Accept removed, skipped or changed tests
    #[arg(long, help_heading = "Gate")]
    pub allow_test_changes: bool,
    /// Accept tests that fail as they did at the start, unless the task names them
    #[arg(long, help_heading = "Gate")]
    pub allow_old_failures: bool,
    /// What contains commands [default: os]
    #[arg(long, value_name = "KIND", help_heading = "Permissions")]
    pub sandbox: Option<SandboxKind>,
    /// What the model may do unasked [default: workspace-write]
    #[arg(long, value_name = "MODE", help_heading = "Permissions")]
    pub permission_mode: Option<Mode>,
    /// Approve every ask, except pushing, publishing and reading secrets
    #[arg(long, short, help_heading = "Permissions")]
    pub yes: bool,
    /// Approve these tools, rules or classes (network, install, push, publish, secrets, git,
    /// delete, mcp, host, unknown, change)
    #[arg(
        long,
        value_name = "NAME,…",
        value_delimiter = ',',
        help_heading = "Permissions"
    )]
    pub approve: Vec<String>,
    /// What an ask does without a terminal [default: park]
    #[arg(long, value_name = "ACTION", help_heading = "Permissions")]
    pub on_ask: Option<OnAsk>,
    /// Model turns [default: 200]
    #[arg(long, value_name = "N", help_heading = "Budget")]
    pub max_steps: Option<u32>,
    /// Tool calls
    #[arg(long, value_name = "N", help_heading = "Budget")]
    pub max_tool_calls: Option<u32>,
    /// Tokens, in and out
    #[arg(long, value_name = "N", help_heading = "Budget")]
    pub max_tokens: Option<u64>,
    /// Dollars, where the price is known [default: 10]
    #[arg(long, value_name = "USD", value_parser = dollars, help_heading = "Budget")]
    pub max_cost: Option<f64>,
    /// Time at work, such as 30m; waits do not count [default: 2h]
    #[arg(
        long,
        value_name = "DURATION",
        value_parser = humantime::parse_duration,
        help_heading = "Budget"
    )]
    pub max_time: Option<Duration>,
}

fn dollars(text: &str) -> Result<f64, String> {
    match text.trim().trim_start_matches('$').parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount >= 0.0 => Ok(amount),
        _ => Err("write an amount such as 2.50".into()),
    }
}

impl Options {
    /// Writes every choice but the model into `settings`. `subdir` is where the person stands, and
    /// so where their checks run.
    pub(super) fn apply(
        &self,
        settings: &mut Settings,
        subdir: &Path,
        own_tools: &[String],
    ) -> Result<()> {
        self.validate(own_tools)?;
        let Settings {
            budget,
            permissions,
            verify,
            sandbox,
            ..
        } = settings;
        if !self.checks.is_empty() {
            let check = |command: &String| ProjectCommand {
                command: command.clone(),
                dir: subdir.to_owned(),
                trusted: true,
            };
            verify.checks = self.checks.iter().map(check).collect();
            verify.skip = false;
        }
        verify.skip |= self.no_verify;
        verify.allow_test_changes |= self.allow_test_changes;
        verify.allow_old_failures |= self.allow_old_failures;
        sandbox.kind = self.sandbox.unwrap_or(sandbox.kind);
        permissions.mode = self.permission_mode.unwrap_or(permissions.mode);
        permissions.on_ask = self.on_ask.unwrap_or(permissions.on_ask);
        permissions.yes |= self.yes;
        let new: Vec<_> = self
            .approve
            .iter()
            .filter(|name| !permissions.approve.contains(name))
            .cloned()
            .collect();
        permissions.approve.extend(new);
        budget.steps = self.max_steps.unwrap_or(budget.steps);
        budget.tool_calls = self.max_tool_calls.or(budget.tool_calls);
        budget.tokens = self.max_tokens.or(budget.tokens);
        budget.cost = self.max_cost.unwrap_or(budget.cost);
        budget.time = self.max_time.unwrap_or(budget.time);
        Ok(())
    }

    fn validate(&self, own_tools: &[String]) -> Result<()> {
        for name in &self.approve {
            let known = || policy::approvable_names().chain(tools::rule_names());
            let is_built_in = known().any(|known| known == name);
            if is_built_in || name.starts_with("mcp__") || own_tools.contains(name) {
                continue;
            }
            let hint = match nearest(name, known()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "`codeagent permissions list` shows the names".into(),
            };
            return Err(Problem::usage(format!("--approve knows no `{name}`"), hint));
        }
        if self.checks.iter().any(|command| command.trim().is_empty()) {
            return Err(Problem::usage(
                "--check needs a command",
                "an empty one would pass whatever the model did",
            ));
        }
        Ok(())
    }
}
