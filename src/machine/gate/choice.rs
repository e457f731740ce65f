//! Which checks apply.

use std::path::{Path, PathBuf};

use crate::domain::{Check, CheckKind, ProjectCommand};

const TEST_WORDS: &[&str] = &["test", "spec", "make check", "tox"];

/// The checks that a person named.
pub fn given_checks(commands: &[ProjectCommand]) -> Vec<Check> {
    let mut checks = Vec::new();
    for (index, given) in commands.iter().enumerate() {
        let is_test = TEST_WORDS.iter().any(|word| given.command.contains(word))
            && !given.command.starts_with("test ");
        let kind = if is_test {
            CheckKind::Test
        } else {
            CheckKind::Check
        };
        let name = if commands.len() > 1 {
            format!("{kind} {}", index + 1)
        } else {
            kind.to_string()
        };
        checks.push(Check {
            name,
            kind,
            command: given.command.clone(),
            fallback: None,
            dir: given.dir.clone(),
            detected: false,
            trusted: given.trusted,
        });
    }
    checks
}

/// The checks of the packages that hold these paths; all of them if none does.
pub fn relevant_checks<'a>(checks: &'a [Check], changed: &[PathBuf]) -> Vec<&'a Check> {
    let tested_from = |path: &Path| {
        checks
            .iter()
            .filter(|check| check.kind == CheckKind::Test && path.starts_with(&check.dir))
            .map(|check| &check.dir)
            .max_by_key(|dir| dir.iter().count())
    };
    let covers = |check: &Check, path: &Path| {
        path.starts_with(&check.dir)
            && (check.kind != CheckKind::Test || tested_from(path) == Some(&check.dir))
    };
    let chosen: Vec<_> = checks
        .iter()
        .filter(|check| !check.detected || changed.iter().any(|path| covers(check, path)))
        .collect();
    if chosen.iter().any(|check| !check.is_advisory()) {
        chosen
    } else {
        checks.iter().collect()
    }
}
