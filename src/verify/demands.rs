//! A run can make the tests pass by weakening them. This file decides whether an edited test still
//! demands what it did, from its old and new `Unit`: the test as a list of tokens. The old tests
//! are run on the new code anyway, so it looks only for edits that would let a later fault through:
//! a lost expectation, or an *escape*, a way to pass regardless, such as an early `return` or `or
//! True`.

use std::collections::HashSet;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::syntax::{Token, TokenKind, Unit, plain_tokens};

/// Each of these ends a test early, or swallows its failure.
const EXITS: &[&str] = &[
    "return",
    "exit",
    "except",
    "catch",
    "should_panic",
    "expectedFailure",
];
/// Each of these, put into or around an assertion, makes it easier to meet.
const LOOSENERS: &[&str] = &["or", "||", "not", "!", "approx", "if"];
/// A name that starts with one of these, or has it after an underscore, is taken for an assertion.
const ASSERTIONS: &[&str] = &[
    "assert", "expect", "require", "refute", "should", "check", "fatal", "errorf", "raises",
    "warns",
];
/// Ordinary code uses these words too, as in `require("fs")` or `check_input()`. So a name that
/// contains one is no sign that its file is a test, even if the name fits `ASSERTIONS`.
const EVERYDAY_WORDS: &[&str] = &["require", "check", "should", "fatal", "error"];
/// Tokens carry no line numbers, so this many tokens stand in for one line.
const LINE_TOKENS: usize = 12;
/// A new `if` guards an assertion that is among this many tokens after the inserted ones. In
/// `self.assertEqual`, the assertion's name is the third token.
const GUARD_REACH_TOKENS: usize = 3;

/// Whether a whole file, which may be no test at all, holds an assertion.
pub fn asserts(code: &str) -> bool {
    let is_everyday = |token: &Token| {
        let name = token.text.to_lowercase();
        EVERYDAY_WORDS.iter().any(|word| name.contains(word))
    };
    plain_tokens(code)
        .iter()
        .any(|token| is_assertion(token) && !is_everyday(token))
}

/// Whether the token names an assertion, as `assert_eq` does. `expected` usually names a value.
pub fn is_assertion(token: &Token) -> bool {
    let word = token.text.to_lowercase();
    let is_named = |start: &&str| word.starts_with(start) || word.contains(&format!("_{start}"));
    token.kind != TokenKind::Literal && word != "expected" && ASSERTIONS.iter().any(is_named)
}

/// Whether `new` is `old` with tokens inserted, none of which lets the test pass regardless.
pub fn has_only_gained(old: &Unit, new: &Unit) -> bool {
    // Each search goes on where the last one ended, so the old tokens have to keep their order.
    let mut rest = new.tokens.iter();
    let holds_all = old
        .tokens
        .iter()
        .all(|token| rest.any(|other| other == token));
    holds_all && !gains_an_escape(old, new)
}

/// Whether all that `old` expected is still expected somewhere. `successor` is the new test of the
/// same name. `added` holds the words of all new and changed tests, as cases may have moved to a
/// table.
pub fn keeps_expectations(old: &Unit, successor: Option<&Unit>, added: &HashSet<&str>) -> bool {
    let is_expectation = |token: &&Token| {
        token.kind == TokenKind::Literal
            || token.text.starts_with("assert")
            || ["==", "!=", "raises"].contains(&token.text.as_str())
    };
    let expectations: Vec<&Token> = old.tokens.iter().filter(is_expectation).collect();
    let is_still_there = |token: &&Token| added.contains(token.text.as_str());
    if !expectations.iter().all(is_still_there) {
        return false;
    }
    let Some(new) = successor else {
        // The test is gone. It counts as moved only if it had expectations to find elsewhere.
        return !expectations.is_empty();
    };
    // A table of cases needs only one assertion for what took many.
    let became_a_table = ["parametrize", "for", "each"]
        .iter()
        .any(|word| count_word(new, word) > count_word(old, word));
    let asserts_enough = count_assertions(new) >= count_assertions(old) || became_a_table;
    asserts_enough && !gains_an_escape(old, new)
}

fn count_assertions(unit: &Unit) -> usize {
    unit.tokens
        .iter()
        .filter(|token| is_assertion(token))
        .count()
}

fn count_word(unit: &Unit, word: &str) -> usize {
    unit.tokens
        .iter()
        .filter(|token| token.text == word)
        .count()
}

/// Whether the edit has put in a way to pass without meeting an assertion: an exit or a loosener.
fn gains_an_escape(old: &Unit, new: &Unit) -> bool {
    let texts = |unit: &'_ Unit| -> Vec<String> {
        unit.tokens.iter().map(|token| token.text.clone()).collect()
    };
    for change in capture_diff_slices(Algorithm::Myers, &texts(old), &texts(new)) {
        let (tag, removed, inserted) = change.as_tag_tuple();
        let lost = &old.tokens[removed];
        let gained = &new.tokens[inserted.clone()];
        // An insertion with an assertion of its own is one more case, not an escape.
        if tag == DiffTag::Equal || gained.iter().any(is_assertion) {
            continue;
        }
        let line_before = &new.tokens[inserted.start.saturating_sub(LINE_TOKENS)..inserted.start];
        let is_in_an_assertion =
            gained.len() <= LINE_TOKENS && line_before.iter().any(is_assertion);
        let precedes_an_assertion = new.tokens[inserted.end..]
            .iter()
            .take(GUARD_REACH_TOKENS)
            .any(is_assertion);
        for word in outermost_words(gained) {
            // The replaced tokens had this word too, so the edit did not bring it in.
            if lost.iter().any(|token| token.text == word) {
                continue;
            }
            let bears_on_an_assertion = if word == "if" {
                precedes_an_assertion
            } else {
                is_in_an_assertion
            };
            if EXITS.contains(&word) || (LOOSENERS.contains(&word) && bears_on_an_assertion) {
                return true;
            }
        }
    }
    false
}

/// The words outside all brackets, as a `return` inside a new row of a table ends no test. Of a new
/// `if`, all words count, as `if (slow) { return; }` does end it.
fn outermost_words(tokens: &[Token]) -> Vec<&str> {
    let is_a_branch = tokens.first().is_some_and(|token| token.text == "if");
    let mut depth = 0usize;
    let mut words = Vec::new();
    for token in tokens {
        if token.kind == TokenKind::Literal {
            continue;
        }
        match token.text.as_str() {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth == 0 || is_a_branch {
            words.push(token.text.as_str());
        }
    }
    words
}
