//! Rules from settings: `shell(make *)`, `read_file(secrets/**)`, or a bare tool name.

use std::path::Path;

use glob::Pattern;

use crate::domain::Permissions;

pub const READ_TOOLS: &[&str] = &["read_file", "grep", "glob"];
pub const WRITE_TOOLS: &[&str] = &["edit_file", "write_file", "apply_patch"];

pub struct UserRule<'a> {
    text: &'a str,
    tool: Pattern,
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
        let compile = |pattern: &str| {
            let pattern = if tool == "shell" {
                pattern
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

    fn matches(&self, tools: &[&str], subject: &str) -> bool {
        // `make *` covers a bare `make`, and `secrets/**` the folder itself.
        let covers = |pattern: &Pattern| {
            pattern.matches(subject)
                || [" *", "/**"]
                    .iter()
                    .filter_map(|end| pattern.as_str().strip_suffix(end))
                    .any(|start| start == subject || start == Pattern::escape(subject))
        };
        tools.iter().any(|tool| self.tool.matches(tool)) && self.subject.as_ref().is_none_or(covers)
    }

    /// Whether it names more than a program or a tool: `git push *` does, `git *` does not.
    pub fn is_specific(&self) -> bool {
        self.subject
            .as_ref()
            .is_some_and(|pattern| match pattern.as_str().split_once('*') {
                Some((literal, _)) => {
                    literal.split_whitespace().count() > usize::from(self.tool() == "shell")
                }
                None => true,
            })
    }
}

impl std::fmt::Display for UserRule<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.text)
    }
}

/// Malformed rules were refused when the settings were read.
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

pub fn exactly(tool: &str, subject: &str) -> String {
    if subject.is_empty() {
        tool.to_owned()
    } else {
        format!("{tool}({})", Pattern::escape(subject))
    }
}

/// Whether a search must leave out this file, given relative to the workspace.
pub fn hides(permissions: &Permissions) -> impl Fn(&Path) -> bool + Sync {
    let rules = permissions.deny.iter().chain(&permissions.ask);
    let rules: Vec<_> = rules.flat_map(|rule| UserRule::parse(rule)).collect();
    move |path| {
        let guards = |rule: &UserRule| {
            rule.subject.is_some() && rule.matches(READ_TOOLS, &path.to_string_lossy())
        };
        super::is_secret_name(path) || rules.iter().any(guards)
    }
}
