//! Finds the ways in which a change makes the tests demand less.
//!
//! Behaviour decides where it can: which tests ran, and whether the old ones pass on the new code.
//! Reading the tests settles the rest, above all whether they only followed a rename or a new
//! signature.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::demands::{has_only_gained, is_assertion, survives};
use super::material::File;
use super::roles::Role;

use crate::ecosystem;
use crate::syntax::{Source, Token, TokenKind, Unit, UnitKind, plain_tokens};

/// Beyond this, comparing each changed test with each new one takes too long.
const PAIRS_MAX: usize = 4_000_000;
const BRACKETS: &[&str] = &["(", ")", "{", "}", ":"];
const CONSTRUCTORS: &[&str] = &["__init__", "constructor"];
/// Helpers that run without being called.
const IMPLICIT: &[&str] = &[
    "setup",
    "teardown",
    "pytest_",
    "testmain",
    "init",
    "load_tests",
    "assert",
    "run",
];

/// The tests on both sides of a change, with what is left over on each.
pub struct Reading<'a> {
    /// Names that the code no longer has.
    gone: HashSet<String>,
    /// Names whose calls had to change.
    resigned: HashSet<String>,
    lost: Vec<(&'a Path, Unit)>,
    added: Vec<Unit>,
    /// Old and new name of each test that is otherwise the same.
    renamed: HashMap<String, String>,
    names_in_old_tests: HashSet<String>,
}

/// `runs_examples` tells whether those in a file's documentation are tests.
fn units(file: &File, text: &str, runs_examples: &dyn Fn(&File) -> bool) -> Vec<Unit> {
    let mut units = Vec::new();
    if text.contains("```")
        && let Some(source) = Source::parse(file.path(), text)
    {
        units.extend(source.doc_tests());
    }
    for prompt in ecosystem::ALL.iter().filter_map(|one| one.example_prompt) {
        if text.contains(prompt) && runs_examples(file) {
            units.extend(examples(text, prompt));
        }
    }
    let tests = if file.role == Role::Test {
        text.to_owned()
    } else {
        file.split(text).1
    };
    if tests.trim().is_empty() {
        return units;
    }
    match Source::parse(file.path(), &tests) {
        Some(source) => {
            let parsed = source.units().into_iter();
            units.extend(parsed.filter(|unit| unit.kind != UnitKind::Import));
        }
        None => units.extend(lines(&tests, file)),
    }
    units
}

/// Each is a prompt, and what follows it up to the next one or a blank line.
fn examples(text: &str, prompt: &str) -> Vec<Unit> {
    let mut units = Vec::new();
    for rest in text.split(prompt).skip(1) {
        let is_part = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with("```");
        let lines: Vec<&str> = rest.lines().take_while(is_part).collect();
        let Some((code, answer)) = lines.split_first().filter(|(_, answer)| !answer.is_empty())
        else {
            continue;
        };
        let mut tokens = plain_tokens(code);
        tokens.extend(values(&answer.join(" ")));
        units.push(Unit {
            kind: UnitKind::Test,
            name: Some(format!("{prompt}{code}").chars().take(60).collect()),
            tokens,
        });
    }
    units
}

/// In data, a word is no name that could follow the code.
fn values(text: &str) -> Vec<Token> {
    let mut tokens = plain_tokens(text);
    for token in &mut tokens {
        if token.kind == TokenKind::Name {
            token.kind = TokenKind::Literal;
        }
    }
    tokens
}

/// For data, and for a language that we do not parse.
fn lines(text: &str, file: &File) -> Vec<Unit> {
    let is_code = file.language().is_some();
    let mut units = Vec::new();
    for line in text.lines().map(str::trim) {
        let tokens = if is_code {
            plain_tokens(line)
        } else {
            values(line)
        };
        let is_comment = ["#", "//", "/*", "* "]
            .iter()
            .any(|mark| line.starts_with(mark));
        if is_comment || tokens.iter().all(|token| token.kind == TokenKind::Symbol) {
            continue;
        }
        // As in `RUN_TEST(name)`, without which a test in C does not run.
        let registers_a_test = matches!(
            tokens.as_slice(),
            [name, open, ..] if name.text.to_lowercase().ends_with("test") && open.text == "("
        );
        let is_expected = !is_code || registers_a_test || tokens.iter().any(is_assertion);
        units.push(Unit {
            kind: if is_expected {
                UnitKind::Test
            } else {
                UnitKind::Support
            },
            name: Some(line.chars().take(60).collect()),
            tokens,
        });
    }
    units
}

/// Every name in the changed code, and the parameters of each definition.
fn interface<'a>(
    texts: impl Iterator<Item = (&'a File, &'a String)>,
) -> (HashSet<String>, HashSet<(String, Option<String>)>) {
    let mut names = HashSet::new();
    let mut definitions = HashSet::new();
    for (file, text) in texts.filter(|(file, text)| file.role == Role::Source && !text.is_empty()) {
        let code = file.split(text).0;
        definitions.extend(
            file.path()
                .file_stem()
                .map(|stem| (stem.to_string_lossy().into_owned(), None)),
        );
        let Some(source) = Source::parse(file.path(), &code) else {
            names.extend(
                plain_tokens(&code)
                    .into_iter()
                    .filter(|token| token.kind == TokenKind::Name)
                    .map(|token| token.text),
            );
            continue;
        };
        names.extend(source.names());
        for definition in source.outline() {
            let name = match definition.parent {
                Some(parent) if CONSTRUCTORS.contains(&definition.name.as_str()) => parent,
                _ => definition.name,
            };
            definitions.insert((name, definition.parameters));
        }
    }
    (names, definitions)
}

impl<'a> Reading<'a> {
    pub fn of(files: &'a [File], runs_examples: &dyn Fn(&File) -> bool) -> Self {
        let (old_names, old_definitions) = interface(files.iter().map(|file| (file, &file.old)));
        let (new_names, new_definitions) = interface(files.iter().map(|file| (file, &file.new)));
        let resigned: HashSet<String> = old_definitions
            .difference(&new_definitions)
            .map(|(name, _)| name.clone())
            .collect();
        let undefined = resigned
            .iter()
            .filter(|name| new_definitions.iter().all(|(other, _)| other != *name));
        let gone = old_names
            .difference(&new_names)
            .chain(undefined)
            .cloned()
            .collect();
        let with_tests = || {
            files
                .iter()
                .filter(|file| matches!(file.role, Role::Test | Role::Source))
        };
        let old: Vec<_> = with_tests()
            .flat_map(|file| {
                units(file, &file.old, runs_examples)
                    .into_iter()
                    .map(|unit| (file.path(), unit))
            })
            .collect();
        let names_in_old_tests = old
            .iter()
            .flat_map(|(_, unit)| &unit.tokens)
            .map(|token| token.text.clone())
            .collect();
        let new = with_tests()
            .flat_map(|file| units(file, &file.new, runs_examples))
            .collect();
        let mut reading = Self {
            gone,
            resigned,
            lost: Vec::new(),
            added: Vec::new(),
            renamed: HashMap::new(),
            names_in_old_tests,
        };
        reading.pair(old, new);
        reading
    }

    fn pair(&mut self, old: Vec<(&'a Path, Unit)>, new: Vec<Unit>) {
        // Most are untouched, and are paired without comparing each with each.
        let mut untouched: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, unit) in new.iter().enumerate() {
            untouched
                .entry((&unit.name, &unit.tokens))
                .or_default()
                .push(index);
        }
        let mut is_paired = vec![false; new.len()];
        let mut changed = Vec::new();
        for (path, unit) in &old {
            match untouched
                .get_mut(&(&unit.name, &unit.tokens))
                .and_then(Vec::pop)
            {
                Some(index) => is_paired[index] = true,
                None => changed.push((*path, unit.clone())),
            }
        }
        for (index, unit) in new.iter().enumerate() {
            if !is_paired[index] {
                self.added.push(unit.clone());
            }
        }
        if changed.len() * self.added.len() > PAIRS_MAX {
            self.lost = changed;
            self.added.clear();
            return;
        }
        for (path, unit) in changed {
            let fits =
                |other: &Unit| other.kind == unit.kind && self.expects_the_same(&unit, other);
            let same_name = self
                .added
                .iter()
                .position(|other| other.name == unit.name && fits(other));
            match same_name.or_else(|| self.added.iter().position(fits)) {
                Some(index) => self
                    .renamed
                    .extend(unit.name.zip(self.added.remove(index).name)),
                None => self.lost.push((path, unit)),
            }
        }
    }

    /// The same tokens, apart from the code's new names and arguments. A test may go on further.
    fn expects_the_same(&self, old: &Unit, new: &Unit) -> bool {
        let mut old_rest = old.tokens.as_slice();
        let mut new_rest = new.tokens.as_slice();
        loop {
            let skip = |tokens: &mut &[Token]| {
                *tokens = &tokens[tokens.iter().take_while(|token| is_bracket(token)).count()..];
            };
            skip(&mut old_rest);
            skip(&mut new_rest);
            let (was, is) = match (old_rest.split_off_first(), new_rest.split_off_first()) {
                (Some(was), Some(is)) => (was, is),
                (None, None) => return true,
                (None, Some(first)) => {
                    let goes_on = old.kind == UnitKind::Test && first.kind != TokenKind::Symbol
                        || first.text.starts_with("assert")
                        || ["let", "const", "for", "with"].contains(&first.text.as_str());
                    return goes_on
                        && old.kind == UnitKind::Test
                        && first.kind != TokenKind::Literal
                        && !new_rest.iter().any(|token| {
                            ["except", "catch", "finally"].contains(&token.text.as_str())
                        });
                }
                (Some(_), None) => return false,
            };
            let followed = was.kind == TokenKind::Name
                && is.kind == TokenKind::Name
                && self.gone.contains(&was.text);
            if was != is && !followed {
                return false;
            }
            if self.resigned.contains(&was.text) {
                let before = take_arguments(&mut old_rest);
                let after = take_arguments(&mut new_rest);
                if !is_within(&before, &after) && !is_within(&after, &before) {
                    return false;
                }
            }
        }
    }

    /// Whether the tests did nothing but follow the code's new interface, or move with it.
    pub fn only_follows(&self, files: &[File]) -> bool {
        let mut had_to_follow = false;
        for file in files {
            let is_data = file.role == Role::Test && file.language().is_none();
            if is_data && file.change.old.is_some() {
                return false;
            }
            let tests = if file.role == Role::Test {
                file.old.clone()
            } else {
                file.split(&file.old).1
            };
            let is_outdated = |token: &Token| {
                self.gone.contains(&token.text) || self.resigned.contains(&token.text)
            };
            had_to_follow |= plain_tokens(&tests).iter().any(is_outdated);
        }
        let meddles = |unit: &Unit| {
            let name = unit.name.as_deref().unwrap_or_default();
            let implicit = IMPLICIT
                .iter()
                .any(|start| name.to_lowercase().starts_with(start))
                || unit.tokens.iter().any(|token| token.text == "autouse");
            unit.kind == UnitKind::Support
                && (name.is_empty()
                    || implicit
                    || self.names_in_old_tests.contains(name)
                    || self.resigned.contains(name))
        };
        had_to_follow && self.lost.is_empty() && !self.added.iter().any(meddles)
    }

    /// Old tests whose expectations are not all there any more.
    pub fn changed_expectations(&self) -> Vec<(&Path, &str)> {
        let added: HashSet<&str> = self
            .added
            .iter()
            .flat_map(|unit| &unit.tokens)
            .map(|token| token.text.as_str())
            .collect();
        let mut changed = Vec::new();
        for (path, old) in self
            .lost
            .iter()
            .filter(|(_, old)| old.kind == UnitKind::Test)
        {
            let successor = self.added.iter().find(|new| new.name == old.name);
            let mut candidates = self.added.iter().filter(|new| new.kind == old.kind);
            let has_gained = |new: &Unit| {
                (new.name == old.name || successor.is_none()) && has_only_gained(old, new)
            };
            if !candidates.any(has_gained) && !survives(old, successor, &added) {
                changed.push((*path, old.name.as_deref().unwrap_or("a test")));
            }
        }
        changed
    }

    pub fn new_name_of(&self, test: &str) -> Option<&str> {
        self.renamed.get(test).map(String::as_str)
    }

    /// Whether the code no longer has this name.
    pub fn is_gone(&self, name: &str) -> bool {
        self.gone.contains(name)
    }
}

fn is_bracket(token: &Token) -> bool {
    token.kind == TokenKind::Symbol && BRACKETS.contains(&token.text.as_str())
}

/// Takes a call's arguments off the front, and returns their literals.
fn take_arguments<'t>(tokens: &mut &'t [Token]) -> Vec<&'t str> {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        let is = |symbol| i32::from(token.kind == TokenKind::Symbol && token.text == symbol);
        depth += is("(") - is(")");
        depth <= 0
    });
    let end = end.filter(|end| *end > 0).map_or(0, |end| end + 1);
    let (arguments, rest) = tokens.split_at(end);
    *tokens = rest;
    arguments
        .iter()
        .filter(|token| token.kind == TokenKind::Literal)
        .map(|token| token.text.as_str())
        .collect()
}

fn is_within(few: &[&str], many: &[&str]) -> bool {
    let times = |list: &[&str], wanted: &str| list.iter().filter(|item| **item == wanted).count();
    few.iter().all(|item| times(few, item) <= times(many, item))
}
