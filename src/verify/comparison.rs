//! Finds the tests that demand less after a run's change, by pairing each old *unit* (the tokens of
//! one test or helper) with a new one that expects the same. The *gate*, which judges the run,
//! prefers to go by behaviour: which tests ran, and whether the old ones pass on the new code. This
//! comparison settles the rest, above all whether the tests only *followed* a rename or a new
//! signature in the code, as from `assert add(1, 2) == 3` to `assert plus(1, 2) == 3`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::changed_file::ChangedFile;
use super::demands::{has_only_gained, keeps_expectations};
use super::interface::InterfaceChange;
use super::role_names::FileRole;
use super::test_units::test_units;
use crate::machine::ReadingOrder;
use crate::syntax::{Token, TokenKind, Unit, UnitKind, plain_tokens};

/// Beyond this, comparing each changed test with each new one takes too long.
const PAIRS_MAX: usize = 4_000_000;
/// A formatter may add or remove these, so they are not compared.
const BRACKETS: &[&str] = &["(", ")", "{", "}", ":"];
/// A helper whose name starts like this runs without being called by a test.
const IMPLICIT_HELPERS: &[&str] = &[
    "setup",
    "teardown",
    "pytest_",
    "testmain",
    "init",
    "load_tests",
    "assert",
    "run",
];

/// The old and new units of the changed files that are left over after pairing.
pub struct TestComparison<'a> {
    interface: InterfaceChange,
    /// Old units that no new one matches, each with its file.
    lost: Vec<(&'a Path, Unit)>,
    /// New units that match no old one.
    added: Vec<Unit>,
    /// Old and new name of each test that is otherwise the same.
    renamed: HashMap<String, String>,
    /// The text of every token in the old units.
    words_in_old_tests: HashSet<String>,
}

impl<'a> TestComparison<'a> {
    pub fn of(files: &'a [ChangedFile], order: &ReadingOrder) -> Self {
        let mut old = Vec::new();
        let mut new = Vec::new();
        let mut words_in_old_tests = HashSet::new();
        for file in files {
            if !matches!(file.role, FileRole::Test | FileRole::Source) {
                continue;
            }
            for unit in test_units(file, &file.old, order) {
                words_in_old_tests.extend(unit.tokens.iter().map(|token| token.text.clone()));
                old.push((file.path(), unit));
            }
            new.extend(test_units(file, &file.new, order));
        }
        let mut comparison = Self {
            interface: InterfaceChange::of(files),
            lost: Vec::new(),
            added: Vec::new(),
            renamed: HashMap::new(),
            words_in_old_tests,
        };
        comparison.pair_identical(&old, &new);
        comparison.pair_equivalent();
        comparison
    }

    /// Pairs the units that are untouched, as most are, without comparing each with each. The
    /// others go to `lost` and `added`.
    fn pair_identical(&mut self, old: &[(&'a Path, Unit)], new: &[Unit]) {
        let mut by_content: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, unit) in new.iter().enumerate() {
            by_content
                .entry((&unit.name, &unit.tokens))
                .or_default()
                .push(index);
        }
        let mut is_paired = vec![false; new.len()];
        for (path, unit) in old {
            let twins = by_content.get_mut(&(&unit.name, &unit.tokens));
            match twins.and_then(Vec::pop) {
                Some(index) => is_paired[index] = true,
                None => self.lost.push((*path, unit.clone())),
            }
        }
        for (index, unit) in new.iter().enumerate() {
            if !is_paired[index] {
                self.added.push(unit.clone());
            }
        }
    }

    /// Takes out of `lost` and `added` the pairs that expect the same in other words.
    fn pair_equivalent(&mut self) {
        if self.lost.len() * self.added.len() > PAIRS_MAX {
            self.added.clear();
            return;
        }
        for (path, old) in std::mem::take(&mut self.lost) {
            let Some(index) = self.find_equivalent(&old) else {
                self.lost.push((path, old));
                continue;
            };
            let new = self.added.remove(index);
            if let Some(old_name) = old.name
                && let Some(new_name) = new.name
            {
                self.renamed.insert(old_name, new_name);
            }
        }
    }

    /// The index in `added` of a unit that expects the same, by preference one of the same name.
    fn find_equivalent(&self, old: &Unit) -> Option<usize> {
        let fits = |new: &Unit| new.kind == old.kind && self.expects_the_same(old, new);
        let same_name = self
            .added
            .iter()
            .position(|new| new.name == old.name && fits(new));
        same_name.or_else(|| self.added.iter().position(fits))
    }

    /// Whether the tokens are the same, apart from the code's new names and arguments. A test may
    /// also have gained statements at its end.
    fn expects_the_same(&self, old: &Unit, new: &Unit) -> bool {
        let mut old_rest = old.tokens.as_slice();
        let mut new_rest = new.tokens.as_slice();
        loop {
            old_rest = after_brackets(old_rest);
            new_rest = after_brackets(new_rest);
            let (was, is) = match (old_rest.split_off_first(), new_rest.split_off_first()) {
                (Some(was), Some(is)) => (was, is),
                (None, None) => return true,
                (None, Some(first)) => {
                    return old.kind == UnitKind::Test && is_harmless_addition(first, new_rest);
                }
                (Some(_), None) => return false,
            };
            let follows_a_rename = was.kind == TokenKind::Name
                && is.kind == TokenKind::Name
                && self.is_gone(&was.text);
            if was != is && !follows_a_rename {
                return false;
            }
            // The call may gain or lose arguments, but not trade one value for another: `f(1)` may
            // become `f(1, 2)`, but not `f(2)`.
            if self.interface.changed_signatures.contains(&was.text) {
                let before = take_arguments(&mut old_rest);
                let after = take_arguments(&mut new_rest);
                if !is_within(&before, &after) && !is_within(&after, &before) {
                    return false;
                }
            }
        }
    }

    /// Whether the tests used an interface that has changed, and did nothing but follow it.
    pub fn only_follows(&self, files: &[ChangedFile]) -> bool {
        let is_outdated = |token: &Token| {
            self.is_gone(&token.text) || self.interface.changed_signatures.contains(&token.text)
        };
        let mut had_to_follow = false;
        for file in files {
            // Data has no names or signatures to follow, so an edit to it is more than following.
            let is_test_data = file.role == FileRole::Test && file.language().is_none();
            if is_test_data && file.change.old.is_some() {
                return false;
            }
            let old_tests = file.tests_in(&file.old);
            had_to_follow |= plain_tokens(&old_tests).iter().any(is_outdated);
        }
        had_to_follow
            && self.lost.is_empty()
            && !self
                .added
                .iter()
                .any(|unit| self.may_affect_old_tests(unit))
    }

    /// Whether a new unit is a helper that runs by itself, or that takes over a name in use.
    fn may_affect_old_tests(&self, added: &Unit) -> bool {
        if added.kind != UnitKind::Support {
            return false;
        }
        let name = added.name.as_deref().unwrap_or_default();
        let lowercase = name.to_lowercase();
        // pytest runs an `autouse` fixture without a test asking for it.
        let runs_by_itself = name.is_empty()
            || IMPLICIT_HELPERS
                .iter()
                .any(|start| lowercase.starts_with(start))
            || added.tokens.iter().any(|token| token.text == "autouse");
        runs_by_itself
            || self.words_in_old_tests.contains(name)
            || self.interface.changed_signatures.contains(name)
    }

    /// The file and name of each old test whose expectations are not all there any more.
    pub fn changed_expectations(&self) -> Vec<(String, String)> {
        let added_tokens = self.added.iter().flat_map(|unit| &unit.tokens);
        let added_words: HashSet<&str> = added_tokens.map(|token| token.text.as_str()).collect();
        let mut changed = Vec::new();
        for (path, old) in &self.lost {
            if old.kind != UnitKind::Test {
                continue;
            }
            // The new test of the same name. Without one, any new test may be the old one, renamed.
            let successor = self.added.iter().find(|new| new.name == old.name);
            let extends_it = |new: &Unit| {
                let may_be_it = new.name == old.name || successor.is_none();
                new.kind == old.kind && may_be_it && has_only_gained(old, new)
            };
            if !self.added.iter().any(extends_it)
                && !keeps_expectations(old, successor, &added_words)
            {
                let name = old.name.as_deref().unwrap_or("a test");
                changed.push((path.display().to_string(), name.to_owned()));
            }
        }
        changed
    }

    pub fn new_name_of(&self, test: &str) -> Option<&str> {
        self.renamed.get(test).map(String::as_str)
    }

    /// Whether the code no longer has this name.
    pub fn is_gone(&self, name: &str) -> bool {
        self.interface.gone.contains(name)
    }
}

fn after_brackets(tokens: &[Token]) -> &[Token] {
    let is_bracket =
        |token: &&Token| token.kind == TokenKind::Symbol && BRACKETS.contains(&token.text.as_str());
    &tokens[tokens.iter().take_while(is_bracket).count()..]
}

/// Whether tokens added at a test's end begin a new statement, unlike `or True`, and swallow no
/// failure.
fn is_harmless_addition(first: &Token, rest: &[Token]) -> bool {
    let starts_a_statement = match first.kind {
        TokenKind::Name => true,
        TokenKind::Literal => false,
        // Keywords are symbols too.
        TokenKind::Symbol => {
            first.text.starts_with("assert")
                || ["let", "const", "for", "with"].contains(&first.text.as_str())
        }
    };
    let swallows = |token: &Token| ["except", "catch", "finally"].contains(&token.text.as_str());
    starts_a_statement && !rest.iter().any(swallows)
}

/// Takes a call's arguments off the front, and returns their literals.
fn take_arguments<'t>(tokens: &mut &'t [Token]) -> Vec<&'t str> {
    let (arguments, rest) = tokens.split_at(argument_list_len(tokens));
    *tokens = rest;
    let literals = arguments
        .iter()
        .filter(|token| token.kind == TokenKind::Literal);
    literals.map(|token| token.text.as_str()).collect()
}

/// How many tokens the leading `(...)` has. 0 if there is none, or if it is never closed.
fn argument_list_len(tokens: &[Token]) -> usize {
    let mut depth: i32 = 0;
    for (index, token) in tokens.iter().enumerate() {
        match (token.kind, token.text.as_str()) {
            (TokenKind::Symbol, "(") => depth += 1,
            (TokenKind::Symbol, ")") => depth -= 1,
            _ => {}
        }
        if depth <= 0 {
            return if index == 0 { 0 } else { index + 1 };
        }
    }
    0
}

/// Whether `many` has each item of `few`, and at least as often.
fn is_within(few: &[&str], many: &[&str]) -> bool {
    let times = |list: &[&str], wanted: &str| list.iter().filter(|item| **item == wanted).count();
    few.iter().all(|item| times(few, item) <= times(many, item))
}
