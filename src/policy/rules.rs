//! The built-in rules of `rules.toml`, and how one matches a command.

use std::sync::LazyLock;

use serde::Deserialize;
use strum::IntoEnumIterator;

use crate::domain::{Grant, Verdict};

#[derive(Deserialize)]
struct File {
    rule: Vec<Rule>,
}

pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    toml::from_str::<File>(include_str!("rules.toml"))
        .expect("tests load the rules")
        .rule
});

/// `rules.toml` explains the fields.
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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Only {
    InPlace,
    /// No operand follows the subcommand.
    Bare,
    /// Every address is this machine's own, and commands have their own loopback.
    Loopback,
    /// Some operand names a file, as opposed to a branch.
    Paths,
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

/// The names that `--approve` takes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::IntoStaticStr, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Class {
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
    /// `--yes` does not cover these.
    pub fn needs_naming(self) -> bool {
        matches!(self, Self::Push | Self::Publish | Self::Secrets)
    }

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

pub fn named(name: &str) -> &'static Rule {
    RULES
        .iter()
        .find(|rule| rule.name == name)
        .expect("the code names only rules that exist")
}

/// Classes, then the rules that ask.
pub fn approvable_names() -> impl Iterator<Item = &'static str> {
    let asking = RULES.iter().filter(|rule| rule.decision == Verdict::Ask);
    Class::iter()
        .map(Into::into)
        .chain(asking.map(|rule| rule.name.as_str()))
}

/// Each rule's name, verdict, class and reason.
pub fn built_in() -> impl Iterator<Item = (&'static str, Verdict, Option<&'static str>, String)> {
    RULES.iter().map(|rule| {
        (
            rule.name.as_str(),
            rule.decision,
            rule.class.map(Into::into),
            rule.reason.replace("{}", "…"),
        )
    })
}

pub fn is_flag(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// `*` at either end stands for any text.
fn fits(pattern: &str, word: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(rest), _) => rest
            .strip_suffix('*')
            .map_or(word.ends_with(rest), |m| word.contains(m)),
        (_, Some(start)) => word.starts_with(start),
        _ => pattern == word,
    }
}

/// Finds `-f` in `-xfd`, and `--force` in `--force=1` and in the abbreviation `--forc`.
pub fn has(arguments: &[&str], wanted: &str) -> bool {
    let letter = wanted
        .strip_prefix('-')
        .filter(|rest| rest.len() == 1 && *rest != "-");
    arguments
        .iter()
        .any(|argument| match (letter, argument.strip_prefix('-')) {
            (Some(letter), Some(cluster)) => cluster
                .split(|c: char| !c.is_ascii_alphanumeric())
                .next()
                .is_some_and(|c| c.contains(letter)),
            (None, Some(_)) if wanted.starts_with("--") => {
                let name = argument.split('=').next().unwrap_or(argument);
                fits(wanted, name) || name.len() > 5 && wanted.starts_with(name)
            }
            _ => fits(wanted, argument),
        })
}

impl Rule {
    /// How many of the arguments the subcommands take up, if the rule covers the command.
    pub fn covers(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        let taken = self.commands.iter().find_map(|command| {
            let mut words = command.split(' ');
            words
                .next()?
                .split('|')
                .any(|name| fits(name, program))
                .then_some(())?;
            let mut taken = 0;
            for choices in words {
                taken = self.find_subcommand(choices, arguments, taken)?;
            }
            Some(taken)
        })?;
        let any = |wanted: &[String]| wanted.iter().any(|wanted| has(arguments, wanted));
        ((self.with.is_empty() || any(&self.with)) && !any(&self.without)).then_some(taken)
    }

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
