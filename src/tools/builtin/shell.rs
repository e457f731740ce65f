//! `shell`: runs a command in the sandbox.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::ToolSchema;
use crate::tools::action::{Action, Meaning, ShellCommand};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, hide_parameters, schema};

pub const TOOL: Description = Description {
    name: "shell",
    aliases: &["bash", "exec_command", "run_command"],
    replaces: None,
    kind: ToolKind::Command,
    rules: RuleUse::OwnCalls,
    availability: Availability::Everyone,
    offer,
    parse,
};

const COMMAND_BYTES_MAX: usize = 120_000;

/// Run a bash command. Each call is a fresh shell in the working folder, without stdin.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shell {
    #[serde(alias = "cmd", alias = "script")]
    command: String,
    /// Seconds
    timeout: Option<u64>,
    /// Leave it running as a job
    #[serde(default, alias = "run_in_background")]
    background: bool,
    /// As a job that takes input
    #[serde(default, alias = "tty")]
    terminal: bool,
    /// Hosts to download from; asks
    #[serde(default)]
    hosts: Vec<String>,
    /// The whole network; asks
    #[serde(default)]
    network: bool,
    #[schemars(skip)]
    #[serde(alias = "cwd")]
    workdir: Option<String>,
    #[schemars(skip)]
    timeout_ms: Option<u64>,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    let mut tool = schema::<Shell>(TOOL.name);
    if run.lean || run.read_only {
        hide_parameters(&mut tool, &["background", "terminal", "hosts", "network"]);
    }
    Some(tool)
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: Shell = arguments.read()?;
    let command = ShellCommand {
        script: call.script()?,
        timeout_seconds: call.timeout_seconds(),
        background: call.background,
        terminal: call.terminal,
        network: call.network,
        hosts: call.hosts()?,
    };
    let subject = command.script.clone();
    let access = command.access();
    Ok(Meaning::pathless(subject, access, Action::Command(command)))
}

impl Shell {
    fn script(&self) -> Result<String, String> {
        if self.command.trim().is_empty() || self.command.contains('\0') {
            return Err("command is empty, or holds a NUL.".into());
        }
        if self.command.len() > COMMAND_BYTES_MAX {
            return Err(format!(
                "command is over {COMMAND_BYTES_MAX} bytes. Use write_file for long text."
            ));
        }
        match self.workdir.as_deref() {
            None | Some("" | ".") => Ok(self.command.clone()),
            Some(folder) => {
                let folder = shlex::try_quote(folder).map_err(|error| error.to_string())?;
                Ok(format!("cd {folder} || exit\n{}", self.command))
            }
        }
    }

    fn hosts(&self) -> Result<Vec<String>, String> {
        let mut hosts = Vec::new();
        for given in &self.hosts {
            let Some(host) = host_name(given) else {
                return Err("hosts takes names such as example.org or example.org:8443.".into());
            };
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        Ok(hosts)
    }

    fn timeout_seconds(&self) -> Option<u64> {
        let seconds = match self.timeout {
            // Other agents count in milliseconds, and no one means a timeout of three hours.
            Some(given) if given >= 10_000 => given / 1000,
            Some(given) => given,
            None => self.timeout_ms?.div_ceil(1000),
        };
        if seconds == 0 { None } else { Some(seconds) }
    }
}

/// `name`, or `name:port` unless the port is 80 or 443. A URL stands for its host. A pattern is
/// refused, as an approval names each host.
fn host_name(given: &str) -> Option<String> {
    let given = given.trim();
    let address = if given.contains("://") {
        given.to_owned()
    } else {
        format!("https://{given}")
    };
    let url = url::Url::parse(&address).ok()?;
    let name = url.host_str()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
    if !name.chars().all(is_plain) {
        return None;
    }
    match url.port() {
        None | Some(80 | 443) => Some(name.to_owned()),
        Some(port) => Some(format!("{name}:{port}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_spelt_as_the_proxy_spells_them() {
        for (given, expected) in [
            ("Example.org", Some("example.org")),
            ("example.org:80", Some("example.org")),
            ("localhost:8443", Some("localhost:8443")),
            ("http://me:pw@example.org/a.zip", Some("example.org")),
            ("*.example.org", None),
            ("a.org, b.org", None),
            ("", None),
        ] {
            assert_eq!(host_name(given).as_deref(), expected, "{given}");
        }
    }
}
