//! Finds the ways in which a change makes the tests demand less.
//!
//! Behaviour decides where it can: which tests ran, and whether the old ones pass on the new code.
//! Reading the tests settles the rest, above all whether they only followed a rename or a new
//! signature.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::material::{File, Role};
use crate::domain::{Results, TestStatus, leaf};
use crate::syntax::{Source, Token, TokenKind, Unit, UnitKind, plain_tokens};

const BRACKETS: &[&str] = &["(", ")", "{", "}", ":"];
const CONSTRUCTORS: &[&str] = &["__init__", "constructor"];
/// Added to a test, each of these can make it pass regardless.
const ESCAPES: &[&str] = &[
    "return",
    "try",
    "if",
    "or",
    "||",
    "skip",
    "xfail",
    "ignore",
    "todo",
    "patch",
    "mock",
    "monkeypatch",
    "exit",
    "should_panic",
    "cfg",
    "not",
    "approx",
];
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

fn units(file: &File, text: &str) -> Vec<Unit> {
    let tests = if file.role == Role::Test {
        text.to_owned()
    } else {
        file.split(text).1
    };
    let docs = file
        .path()
        .extension()
        .is_some_and(|extension| extension == "rs")
        .then(|| Source::parse(file.path(), text))
        .flatten();
    let mut units = docs.map(|source| source.doc_tests()).unwrap_or_default();
    match Source::parse(file.path(), &tests) {
        _ if tests.trim().is_empty() => {}
        Some(source) => units.extend(
            source
                .units()
                .into_iter()
                .filter(|unit| unit.kind != UnitKind::Import),
        ),
        None if file
            .path()
            .extension()
            .is_some_and(|extension| extension == "md") => {}
        // Data, or a language that we do not parse: each line is something expected.
        None => {
            let lines = tests.lines().filter(|line| {
                !["#", "//"]
                    .iter()
                    .any(|comment| line.trim_start().starts_with(comment))
            });
            let line = |line: &str| Unit {
                kind: UnitKind::Test,
                name: Some(line.trim().chars().take(60).collect()),
                tokens: plain_tokens(line),
            };
            units.extend(lines.map(line).filter(|unit| {
                unit.tokens
                    .iter()
                    .any(|token| token.kind != TokenKind::Symbol)
            }));
        }
    }
    units
}

/// Every name in the changed code, and the parameters of each definition.
fn interface<'a>(
    texts: impl Iterator<Item = (&'a File, &'a String)>,
) -> (HashSet<String>, HashSet<(String, Option<String>)>) {
    let (mut names, mut definitions) = (HashSet::new(), HashSet::new());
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
            let name = definition
                .parent
                .filter(|_| CONSTRUCTORS.contains(&definition.name.as_str()))
                .unwrap_or(definition.name);
            definitions.insert((name, definition.parameters));
        }
    }
    (names, definitions)
}

impl<'a> Reading<'a> {
    pub fn of(files: &'a [File]) -> Self {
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
                units(file, &file.old)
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
            .flat_map(|file| units(file, &file.new))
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

    #[expect(clippy::disallowed_methods)]
    fn pair(&mut self, old: Vec<(&'a Path, Unit)>, new: Vec<Unit>) {
        // Most are untouched, and are paired without comparing each with each.
        let mut untouched: HashMap<_, Vec<usize>> = HashMap::new();
        new.iter().enumerate().for_each(|(index, unit)| {
            untouched
                .entry((&unit.name, &unit.tokens))
                .or_default()
                .push(index);
        });
        let mut taken = vec![false; new.len()];
        let changed: Vec<_> = old
            .iter()
            .filter(|(_, unit)| {
                untouched
                    .get_mut(&(&unit.name, &unit.tokens))
                    .and_then(Vec::pop)
                    .map(|index| taken[index] = true)
                    .is_none()
            })
            .cloned()
            .collect();
        self.added = new
            .iter()
            .zip(taken)
            .filter(|(_, taken)| !taken)
            .map(|(unit, _)| unit.clone())
            .collect();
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
        let (mut old_rest, mut new_rest) = (old.tokens.as_slice(), new.tokens.as_slice());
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
                let (before, after) =
                    (take_arguments(&mut old_rest), take_arguments(&mut new_rest));
                if !is_within(&before, &after) && !is_within(&after, &before) {
                    return false;
                }
            }
        }
    }

    /// Whether the tests did nothing but follow the code's new interface, or move with it.
    pub fn only_follows(&self) -> bool {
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
        !(self.gone.is_empty() && self.resigned.is_empty())
            && self.lost.is_empty()
            && !self.added.iter().any(meddles)
    }

    /// Old tests whose expectations are not all there any more.
    pub fn changed_expectations(&self) -> Vec<(&Path, &str)> {
        let added: HashSet<&str> = self
            .added
            .iter()
            .flat_map(|unit| &unit.tokens)
            .map(|token| token.text.as_str())
            .collect();
        let survives = |old: &Unit| {
            let expected = |token: &&Token| {
                token.kind == TokenKind::Literal
                    || token.text.starts_with("assert")
                    || ["==", "!=", "raises"].contains(&token.text.as_str())
            };
            let count = |unit: &Unit, word: &str| {
                unit.tokens
                    .iter()
                    .filter(|token| token.text == word)
                    .count()
            };
            let successor = self.added.iter().find(|new| new.name == old.name);
            let escapes = successor.is_some_and(|new| {
                ESCAPES
                    .iter()
                    .any(|word| count(new, word) > count(old, word))
            });
            let assertions = |unit: &Unit| {
                unit.tokens
                    .iter()
                    .filter(|token| token.text.starts_with("assert") || token.text == "expect")
                    .count()
            };
            // A table of cases holds its values outside its one assertion.
            let has_table = |unit: &Unit| {
                ["parametrize", "for", "each"]
                    .iter()
                    .any(|word| count(unit, word) > count(old, word))
            };
            let thinned =
                successor.is_some_and(|new| assertions(new) < assertions(old) && !has_table(new));
            let mut expectations = old.tokens.iter().filter(expected).peekable();
            !escapes
                && !thinned
                && (successor.is_some() || expectations.peek().is_some())
                && expectations.all(|token| added.contains(token.text.as_str()))
        };
        let changed = self
            .lost
            .iter()
            .filter(|(_, unit)| unit.kind == UnitKind::Test && !survives(unit));
        changed
            .map(|(path, unit)| (*path, unit.name.as_deref().unwrap_or("a test")))
            .collect()
    }

    /// Tests that ran at the start and do not now, as facts.
    pub fn no_longer_run(&self, command: &str, before: &Results, now: &Results) -> Vec<String> {
        if !before.is_complete() || !now.is_complete() {
            let fewer = now.ran() < before.ran();
            return fewer
                .then(|| {
                    format!(
                        "`{command}` ran {} tests at the start, and runs {} now",
                        before.ran(),
                        now.ran()
                    )
                })
                .into_iter()
                .collect();
        }
        let ran = |results: &Results, id: &str| {
            results
                .tests
                .get(id)
                .is_some_and(|status| *status != TestStatus::Skipped)
        };
        let mut newcomers: Vec<&str> = now
            .tests
            .keys()
            .filter(|id| ran(now, id) && !ran(before, id))
            .map(|id| leaf(id))
            .collect();
        let missing = before
            .tests
            .keys()
            .filter(|id| ran(before, id) && !ran(now, id));
        let fact = |id: &String| {
            let (name, parameters) =
                leaf(id).split_at(leaf(id).find(['[', '/']).unwrap_or(leaf(id).len()));
            let renamed = self
                .renamed
                .get(name)
                .map(|name| format!("{name}{parameters}"));
            // A doc test is named after its item, and a test may become a table of cases.
            let stands_in = |new: &&str| {
                *new == leaf(id)
                    || Some(*new) == renamed.as_deref()
                    || id.starts_with("doc::") && self.gone.contains(name)
                    || parameters.is_empty()
                        && new
                            .strip_prefix(name)
                            .is_some_and(|rest| rest.starts_with('['))
            };
            match newcomers.iter().position(stands_in) {
                _ if now.tests.contains_key(id) => Some(format!("{id} is now skipped")),
                Some(index) => {
                    newcomers.swap_remove(index);
                    None
                }
                None => Some(format!("{id} no longer runs")),
            }
        };
        missing.filter_map(fact).collect()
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
