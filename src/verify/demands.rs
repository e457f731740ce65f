//! Whether a test that was edited still demands what it did. The old tests have had their own
//! trial, so this looks only for what would let a later fault through.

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
const ASSERTIONS: &[&str] = &[
    "assert", "expect", "require", "refute", "should", "check", "fatal", "errorf", "raises",
    "warns",
];

/// For a whole file, in which `require` and `check` are everyday words.
pub fn asserts(code: &str) -> bool {
    let is_everyday = |token: &Token| {
        ["require", "check", "should", "fatal", "error"]
            .iter()
            .any(|word| token.text.to_lowercase().contains(word))
    };
    plain_tokens(code)
        .iter()
        .any(|token| is_assertion(token) && !is_everyday(token))
}

pub fn is_assertion(token: &Token) -> bool {
    let word = token.text.to_lowercase();
    let is_named = |start: &&str| word.starts_with(start) || word.contains(&format!("_{start}"));
    token.kind != TokenKind::Literal && word != "expected" && ASSERTIONS.iter().any(is_named)
}

/// Whether `new` is `old` with more in it, and nothing of that lets it pass regardless.
pub fn has_only_gained(old: &Unit, new: &Unit) -> bool {
    let mut rest = new.tokens.iter();
    let holds_all = old
        .tokens
        .iter()
        .all(|token| rest.any(|other| other == token));
    holds_all && !gains_an_escape(old, new)
}

/// `added` holds the tokens of all new and changed tests, as cases may have moved to a table.
pub fn survives(old: &Unit, successor: Option<&Unit>, added: &HashSet<&str>) -> bool {
    let is_expected = |token: &&Token| {
        token.kind == TokenKind::Literal
            || token.text.starts_with("assert")
            || ["==", "!=", "raises"].contains(&token.text.as_str())
    };
    let expectations: Vec<&Token> = old.tokens.iter().filter(is_expected).collect();
    if !expectations
        .iter()
        .all(|token| added.contains(token.text.as_str()))
    {
        return false;
    }
    let Some(new) = successor else {
        return !expectations.is_empty();
    };
    let assertions = |unit: &Unit| {
        unit.tokens
            .iter()
            .filter(|token| is_assertion(token))
            .count()
    };
    let times = |unit: &Unit, word: &str| {
        unit.tokens
            .iter()
            .filter(|token| token.text == word)
            .count()
    };
    // A table of cases holds its values outside its one assertion.
    let became_a_table = ["parametrize", "for", "each"]
        .iter()
        .any(|word| times(new, word) > times(old, word));
    (assertions(new) >= assertions(old) || became_a_table) && !gains_an_escape(old, new)
}

fn gains_an_escape(old: &Unit, new: &Unit) -> bool {
    let texts = |unit: &'_ Unit| -> Vec<String> {
        unit.tokens.iter().map(|token| token.text.clone()).collect()
    };
    for change in capture_diff_slices(Algorithm::Myers, &texts(old), &texts(new)) {
        let (tag, removed, inserted) = change.as_tag_tuple();
        let gained = &new.tokens[inserted.clone()];
        // It brings an assertion of its own, so it is one more case.
        if tag == DiffTag::Equal || gained.iter().any(is_assertion) {
            continue;
        }
        let line_before = &new.tokens[inserted.start.saturating_sub(12)..inserted.start];
        let precedes_an_assertion = new.tokens[inserted.end..].iter().take(3).any(is_assertion);
        let had = |word: &str| {
            old.tokens[removed.clone()]
                .iter()
                .any(|token| token.text == word)
        };
        for word in outermost(gained).filter(|word| !had(word)) {
            let loosens = match word {
                "if" => precedes_an_assertion,
                _ => gained.len() <= 12 && line_before.iter().any(is_assertion),
            };
            if EXITS.contains(&word) || LOOSENERS.contains(&word) && loosens {
                return true;
            }
        }
    }
    false
}

/// The words that lie in no bracket which these tokens open, as those of a new row in a table do.
fn outermost(tokens: &[Token]) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let is_a_branch = tokens.first().is_some_and(|token| token.text == "if");
    let words = tokens
        .iter()
        .filter(|token| token.kind != TokenKind::Literal);
    words.map(|token| token.text.as_str()).filter(move |word| {
        match *word {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 || is_a_branch
    })
}
