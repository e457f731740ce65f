//! The built-in rules of `rules.toml`, and how one matches a command.

use std::sync::LazyLock;

use serde::Deserialize;
use strum::IntoEnumIterator;

use super::arguments::{fits, has, is_flag};
use crate::domain::{Grant, Verdict};

/// The whole of `rules.toml`.
#[derive(Deserialize)]
struct RuleFile {
    rule: Vec<Rule>,
}

/// In the order of the file: the first rule that covers a command applies.
pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    toml::from_str::<RuleFile>(include_str!("rules.toml"))
        .expect("tests load the rules")
        .rule
});

/// One built-in rule. The head of `rules.toml` explains the fields.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    pub decision: Verdict,
    pub reason: String,
    pub class: Option<Class>,
    #[serde(default)]
    pub grants: Vec<Grant>,
    #[serde(default)]
    commands: Vec<String>,
    #[serde(default)]
    with: Vec<String>,
    #[serde(default)]
    without: Vec<String>,
    #[serde(default)]
    pub only: Option<Only>,
    pub unless: Option<Unless>,
    #[serde(default)]
    pub operands: Operands,
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub runs_project_code: bool,
    #[serde(default)]
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests run them"))]
    pub examples: Vec<String>,
}

/// A further condition under which a rule covers a command.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Only {
    /// The run works in the user's checkout, not in a worktree.
    InPlace,
    /// No operand follows the subcommand.
    Bare,
    /// Every address is this machine's own, and commands have their own loopback.
    Loopback,
    /// Some operand names a file, as opposed to a branch.
    Paths,
}

/// When a rule that asks lets a call through.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unless {
    /// A full sandbox contains the call, and its proxy serves the downloads.
    Contained,
    /// The call touches only the run's worktree.
    OwnCopy,
}

/// What a command does with the files that it names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operands {
    /// They are text, or only their names are looked at.
    Data,
    #[default]
    Read,
    PatternThenRead,
    PatternThenWrite,
    Write,
    Delete,
    Copy,
    Move,
}

/// A group of rules that `--approve` can name at once.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::IntoStaticStr, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Class {
    Network,
    Install,
    Push,
    Publish,
    Secrets,
    Git,
    Delete,
    Unknown,
    Change,
    Host,
    Mcp,
}

impl Class {
    /// Whether an approval has to name the class or its rule. `--yes` does not cover these.
    pub fn needs_naming(self) -> bool {
        matches!(self, Self::Push | Self::Publish | Self::Secrets)
    }

    /// What the sandbox opens for a call of this class.
    pub fn grants(self) -> &'static [Grant] {
        match self {
            Self::Network | Self::Install => &[Grant::Network],
            Self::Push => &[Grant::Network, Grant::Secrets, Grant::Git],
            Self::Publish => &[Grant::Network, Grant::Secrets],
            Self::Secrets => &[Grant::Secrets],
            Self::Git => &[Grant::Git],
            Self::Delete | Self::Unknown | Self::Change | Self::Host | Self::Mcp => &[],
        }
    }
}

/// The names that `--approve` takes: the classes, then the rules that ask.
pub fn approvable_names() -> impl Iterator<Item = &'static str> {
    let asking = RULES.iter().filter(|rule| rule.decision == Verdict::Ask);
    Class::iter()
        .map(Into::into)
        .chain(asking.map(|rule| rule.name.as_str()))
}

/// Each rule's name, verdict, class and reason.
pub fn built_in() -> impl Iterator<Item = (&'static str, Verdict, Option<&'static str>, String)> {
    RULES.iter().map(|rule| {
        let exception = match rule.unless {
            Some(Unless::Contained) => " (unasked in a full sandbox)",
            Some(Unless::OwnCopy) => " (unasked in the run's own copy)",
            None => "",
        };
        (
            rule.name.as_str(),
            rule.decision,
            rule.class.map(Into::into),
            rule.reason.replace("{}", "…") + exception,
        )
    })
}

impl Rule {
    /// How many of the arguments the subcommands take up, if the rule covers the command.
    pub fn covers(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        let mut patterns = self.commands.iter();
        let taken = patterns.find_map(|pattern| self.match_pattern(pattern, program, arguments))?;
        let has_any = |words: &[String]| words.iter().any(|wanted| has(arguments, wanted));
        let lacks_a_required_word = !self.with.is_empty() && !has_any(&self.with);
        if lacks_a_required_word || has_any(&self.without) {
            return None;
        }
        Some(taken)
    }

    /// Like `covers`, for one entry of `commands` such as `git lfs|subtree push`.
    fn match_pattern(&self, pattern: &str, program: &str, arguments: &[&str]) -> Option<usize> {
        let mut words = pattern.split(' ');
        let programs = words.next()?;
        if !programs.split('|').any(|name| fits(name, program)) {
            return None;
        }
        let mut taken = 0;
        for choices in words {
            taken = self.find_subcommand(choices, arguments, taken)?;
        }
        Some(taken)
    }

    /// The index just past the next subcommand, if that is one of the `|`-separated `choices`.
    fn find_subcommand(&self, choices: &str, arguments: &[&str], from: usize) -> Option<usize> {
        // A word after a flag may be that flag's value. Looking past it errs toward strictness,
        // which only a rule that restricts may do.
        let mut may_be_value = false;
        for (index, word) in arguments.iter().enumerate().skip(from) {
            if choices.split('|').any(|choice| fits(choice, word)) {
                return Some(index + 1);
            }
            let flag = is_flag(word) || word.starts_with('+');
            if !flag && !may_be_value {
                return None;
            }
            may_be_value = is_flag(word) && !word.contains('=') && self.decision != Verdict::Allow;
        }
        None
    }
}
