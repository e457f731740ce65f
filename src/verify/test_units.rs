//! To find tests that a run has weakened, the old and the new version of each changed file are
//! compared in *units*. This file cuts one version into them. A unit is the tokens of one test
//! (`UnitKind::Test`) or helper (`UnitKind::Support`), be it a function, an example in
//! documentation, or a line of data. `comparison.rs` pairs the units.

use super::changed_file::ChangedFile;
use super::demands::is_assertion;
use crate::domain::{is_prose, leaf};
use crate::ecosystem;
use crate::machine::ReadingOrder;
use crate::syntax::{ParsedSource, Token, TokenKind, Unit, UnitKind, plain_tokens};

/// A unit without a name of its own is called by the start of its text.
const NAME_CHARS_MAX: usize = 60;

/// The units in `text`, which is the old or the new text of `file`. Imports are left out.
pub fn test_units(file: &ChangedFile, text: &str, order: &ReadingOrder) -> Vec<Unit> {
    let mut units = Vec::new();
    if text.contains("```")
        && let Some(source) = ParsedSource::parse(file.path(), text)
    {
        units.extend(source.doc_tests());
    }
    for prompt in ecosystem::ALL.iter().filter_map(|one| one.example_prompt) {
        if text.contains(prompt) && runs_examples_of(file, order) {
            units.extend(examples(text, prompt));
        }
    }
    let tests = file.tests_in(text);
    if tests.trim().is_empty() {
        return units;
    }
    match ParsedSource::parse(file.path(), &tests) {
        Some(source) => {
            let parsed = source.units().into_iter();
            units.extend(parsed.filter(|unit| unit.kind != UnitKind::Import));
        }
        None => units.extend(lines(&tests, file)),
    }
    units
}

/// Whether some check seems to run the examples in the file's documentation.
fn runs_examples_of(file: &ChangedFile, order: &ReadingOrder) -> bool {
    let name = file.name();
    let stem = file.stem();
    // A runner names an example after its file or module, unlike any ordinary test: `README.md`, or
    // `pkg.util.parse` for one in `util.py`.
    let is_its_example = |id: &String| {
        let test = leaf(id);
        test == name || (test.contains('.') && test.split('.').any(|part| part == stem))
    };
    for tried in &order.tried {
        if tried.now.used.contains_key(&*file.path().to_string_lossy()) {
            // If the check does not name its tests, the examples may be among them.
            let may_be_among_them = !is_prose(file.path()) && !tried.now.results.is_complete();
            if tried.check.command.contains("doctest") || may_be_among_them {
                return true;
            }
        }
        if let Some(before) = &tried.before
            && before.results.tests.keys().any(is_its_example)
        {
            return true;
        }
    }
    false
}

/// One unit for each example that shows an answer. An example runs from a prompt such as `>>>` to
/// the next one, or to a blank line.
fn examples(text: &str, prompt: &str) -> Vec<Unit> {
    let mut units = Vec::new();
    for rest in text.split(prompt).skip(1) {
        let is_part = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with("```");
        let lines: Vec<&str> = rest.lines().take_while(is_part).collect();
        let Some((code, answer)) = lines.split_first() else {
            continue;
        };
        if answer.is_empty() {
            continue;
        }
        let mut tokens = plain_tokens(code);
        tokens.extend(values(&answer.join(" ")));
        units.push(Unit {
            kind: UnitKind::Test,
            name: Some(
                format!("{prompt}{code}")
                    .chars()
                    .take(NAME_CHARS_MAX)
                    .collect(),
            ),
            tokens,
        });
    }
    units
}

/// The tokens of data. Its words count as literals, so that a changed word is never excused as
/// following a rename in the code.
fn values(text: &str) -> Vec<Token> {
    let mut tokens = plain_tokens(text);
    for token in &mut tokens {
        if token.kind == TokenKind::Name {
            token.kind = TokenKind::Literal;
        }
    }
    tokens
}

/// One unit for each line, for data and for a language that we do not parse.
fn lines(text: &str, file: &ChangedFile) -> Vec<Unit> {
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
        let is_an_expectation = !is_code || registers_a_test || tokens.iter().any(is_assertion);
        units.push(Unit {
            kind: if is_an_expectation {
                UnitKind::Test
            } else {
                UnitKind::Support
            },
            name: Some(line.chars().take(NAME_CHARS_MAX).collect()),
            tokens,
        });
    }
    units
}
