//! Rules from settings: `shell(make *)`, `read_file(secrets/**)`, or a bare tool name.

use std::path::Path;

use glob::Pattern;

use super::host_names::as_hosts_are_written;
use super::secrets::is_secret_name;
use crate::domain::Permissions;

/// The name under which every command is judged, whichever tool runs it.
pub const SHELL: &str = "shell";
/// The name that a rule on a host bears, as in `network(*.example.com)`.
pub const NETWORK: &str = "network";

/// A rule on a path holds for every tool and command that reads, or writes, that path. These are
/// the names that such a rule can bear. The rule that "always" saves takes the first.
#[derive(Default)]
pub struct PathTools {
    pub reading: Vec<&'static str>,
    pub writing: Vec<&'static str>,
}

/// One entry of `permissions.allow`, `ask` or `deny`.
pub struct UserRule<'a> {
    text: &'a str,
    tool: Pattern,
    /// The command or path in the brackets. `None` covers every call of the tool.
    subject: Option<Pattern>,
}

impl<'a> UserRule<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let malformed = || format!("`{text}` is not of the form `tool` or `tool(pattern)`");
        let (tool, subject) = match text.trim().split_once('(') {
            Some((tool, rest)) => (tool, Some(rest.strip_suffix(')').ok_or_else(malformed)?)),
            None => (text.trim(), None),
        };
        if tool.is_empty() || tool.contains(' ') {
            return Err(malformed());
        }
        if tool == NETWORK && subject.is_some_and(|host| host.contains('/')) {
            return Err(format!("`{text}` has to name a host, not a URL"));
        }
        let compile = |pattern: &str| {
            let host;
            let pattern = if tool == SHELL {
                pattern
            } else if tool == NETWORK {
                host = as_hosts_are_written(pattern);
                host.as_str()
            } else {
                pattern.strip_prefix("./").unwrap_or(pattern)
            };
            Pattern::new(pattern).map_err(|error| format!("`{text}`: {}", error.msg))
        };
        Ok(Self {
            text,
            tool: compile(tool)?,
            subject: subject.map(compile).transpose()?,
        })
    }

    pub fn tool(&self) -> &str {
        self.tool.as_str()
    }

    /// The pattern in the brackets.
    pub(super) fn subject(&self) -> Option<&str> {
        self.subject.as_ref().map(Pattern::as_str)
    }

    pub(super) fn is_about(&self, tools: &[&str]) -> bool {
        tools.iter().any(|tool| self.tool.matches(tool))
    }

    pub(super) fn matches(&self, tools: &[&str], subject: &str) -> bool {
        if !self.is_about(tools) {
            return false;
        }
        let Some(pattern) = &self.subject else {
            return true;
        };
        if pattern.matches(subject) {
            return true;
        }
        // `make *` covers a bare `make`, and `secrets/**` the folder itself.
        let text = pattern.as_str();
        match text.strip_suffix(" *").or(text.strip_suffix("/**")) {
            Some(start) => start == subject || start == Pattern::escape(subject),
            None => false,
        }
    }

    /// Whether it names more than a program or a tool: `git push *` does, `git *` does not.
    pub fn is_specific(&self) -> bool {
        let Some(pattern) = &self.subject else {
            return false;
        };
        let Some((literal, _)) = pattern.as_str().split_once('*') else {
            return true;
        };
        let words = literal.split_whitespace().count();
        if self.tool() == SHELL {
            words > 1
        } else {
            words > 0
        }
    }
}

impl std::fmt::Display for UserRule<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.text)
    }
}

/// The rules that cover `subject` for one of the tools. Malformed rules are skipped: they were
/// refused when the settings were read.
pub fn matching<'a>(
    rules: &'a [String],
    tools: &[&str],
    subject: &str,
) -> impl Iterator<Item = UserRule<'a>> {
    rules
        .iter()
        .flat_map(|rule| UserRule::parse(rule))
        .filter(|rule| rule.matches(tools, subject))
}

/// The text of a rule that covers this one subject.
pub fn exactly(tool: &str, subject: &str) -> String {
    if subject.is_empty() {
        tool.to_owned()
    } else {
        format!("{tool}({})", Pattern::escape(subject))
    }
}

/// Whether a search must leave out this file, given relative to the workspace.
pub fn hides(permissions: &Permissions, tools: &PathTools) -> impl Fn(&Path) -> bool + Sync {
    let rules = permissions.deny.iter().chain(&permissions.ask);
    let rules: Vec<_> = rules.flat_map(|rule| UserRule::parse(rule)).collect();
    move |path| {
        let guards = |rule: &UserRule| {
            rule.subject.is_some() && rule.matches(&tools.reading, &path.to_string_lossy())
        };
        is_secret_name(path) || rules.iter().any(guards)
    }
}

/// The paths that deny rules keep from the reading tools, for the sandbox to hide. A pattern is for
/// `Pattern::matches`, so `*` crosses folders. It is absolute, or relative to the workspace.
pub fn hidden_patterns(permissions: &Permissions, tools: &PathTools) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for text in &permissions.deny {
        if let Ok(rule) = UserRule::parse(text)
            && rule.is_about(&tools.reading)
            && let Some(pattern) = rule.subject
        {
            // `secrets/**` covers the folder itself.
            if let Some(folder) = pattern.as_str().strip_suffix("/**") {
                patterns.extend(Pattern::new(folder).ok());
            }
            patterns.push(pattern);
        }
    }
    patterns
}
