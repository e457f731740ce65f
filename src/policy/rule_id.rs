//! The rules of `rules.toml` that code picks by name. A variant is its rule's name in CamelCase.

use super::rules::{RULES, Rule};

/// A rule that the table itself applies, to a path or to the structure of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum RuleId {
    AskMode,
    BadHost,
    Delete,
    DeleteUnsaved,
    Download,
    DownloadToShell,
    FetchAndRun,
    GitBesideUnknown,
    GitIndex,
    GitInternals,
    GitList,
    Host,
    InstallAndPatch,
    Network,
    NetworkRequested,
    NewHost,
    OriginalCheckout,
    OutsideWorkspace,
    OwnCopy,
    OwnState,
    ReadOnlyMode,
    ReadSecret,
    ReadWorkspace,
    Sandboxed,
    ShellBuiltin,
    Unknown,
    UnknownTarget,
    Unparsable,
    WindowsPath,
    WriteOutside,
    WriteSecret,
    WriteWorkspace,
}

impl RuleId {
    pub fn rule(self) -> &'static Rule {
        named(self.into())
    }
}

/// The rule for a call that names neither a command nor a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum ToolRule {
    /// The call stays within the run.
    Internal,
    /// The call starts work whose every step is judged by itself.
    Delegate,
    /// The call sends a request to a web host.
    Web,
    /// The table cannot see what the tool does.
    ExternalTool,
    /// The call may run any code, which the sandbox contains.
    Sandboxed,
    /// The call may run any code, and no sandbox contains it.
    Unknown,
}

impl ToolRule {
    pub(super) fn rule(self) -> &'static Rule {
        named(self.into())
    }
}

fn named(name: &'static str) -> &'static Rule {
    RULES
        .iter()
        .find(|rule| rule.name == name)
        .expect("a test finds every variant in rules.toml")
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn every_variant_names_exactly_one_rule() {
        let mut names: Vec<&'static str> = Vec::new();
        for id in RuleId::iter() {
            names.push(id.into());
        }
        for id in ToolRule::iter() {
            names.push(id.into());
        }
        for name in names {
            let rules = RULES.iter().filter(|rule| rule.name == name);
            assert_eq!(rules.count(), 1, "{name}");
        }
    }
}
