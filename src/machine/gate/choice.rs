//! Which checks apply.

use std::path::{Path, PathBuf};

use crate::domain::{Check, CheckKind, ProjectCommand, Standing, is_prose};

const TEST_WORDS: &[&str] = &["test", "spec", "make check", "tox", "nox", "phpunit"];

/// Guesses from its words whether a command runs tests. `test -f x` is the shell's own.
fn kind_of(command: &str) -> CheckKind {
    let is_test = TEST_WORDS.iter().any(|word| command.contains(word));
    if is_test && !command.starts_with("test ") {
        CheckKind::Test
    } else {
        CheckKind::Check
    }
}

/// The checks that a person named.
pub fn given_checks(commands: &[ProjectCommand]) -> Vec<Check> {
    let mut checks = Vec::new();
    for (index, given) in commands.iter().enumerate() {
        let kind = kind_of(&given.command);
        let name = if commands.len() > 1 {
            format!("{kind} {}", index + 1)
        } else {
            kind.to_string()
        };
        checks.push(Check::given(name, kind, given));
    }
    checks
}

/// A check that the model named. The permission table judges it at each trial.
pub fn added_check(command: &str, dir: &Path) -> Check {
    let given = ProjectCommand {
        command: command.to_owned(),
        dir: dir.to_owned(),
        trusted: false,
    };
    Check {
        standing: Standing::Added,
        ..Check::given("added".into(), kind_of(command), &given)
    }
}

/// The checks of the packages that hold these paths, and the tests of the packages above them and
/// of those that depend on them. All checks, if none of those could finish a run, or if a path lies
/// in no package.
pub fn relevant_checks<'a>(checks: &'a [Check], changed: &[PathBuf]) -> Vec<&'a Check> {
    let Some(packages) = changed_packages(checks, changed) else {
        return checks.iter().collect();
    };
    let mut chosen = Vec::new();
    for check in checks {
        let is_affected = packages
            .iter()
            .any(|dir| dir.starts_with(&check.dir) || check.depends_on.contains(dir));
        if !check.detected || is_affected {
            chosen.push(check);
        }
    }
    if chosen.iter().any(|check| is_decisive(check)) {
        chosen
    } else {
        checks.iter().collect()
    }
}

/// The innermost package of each path. `None` if a path other than prose lies in no package, as any
/// package may read it then.
fn changed_packages(checks: &[Check], changed: &[PathBuf]) -> Option<Vec<PathBuf>> {
    let mut packages: Vec<&PathBuf> = Vec::new();
    for check in checks {
        packages.push(&check.dir);
        packages.extend(&check.depends_on);
    }
    packages.sort_by_key(|dir| std::cmp::Reverse((dir.iter().count(), *dir)));
    packages.dedup();
    let mut holders: Vec<PathBuf> = Vec::new();
    for path in changed {
        match packages.iter().copied().find(|dir| path.starts_with(dir)) {
            Some(holder) if !holders.contains(holder) => holders.push(holder.clone()),
            None if !is_prose(path) => return None,
            _ => {}
        }
    }
    Some(holders)
}

/// Whether it is a check of the project's whose pass can finish a run.
pub fn is_decisive(check: &Check) -> bool {
    !check.is_advisory() && check.standing != Standing::Added
}

/// Whether the check is for a language to which none of these files belongs.
pub fn is_for_other_files(check: &Check, changed: &[PathBuf]) -> bool {
    !check.sources.is_empty() && !changed.iter().any(|path| check.is_for(path))
}

/// Whether `check` may need what `earlier` leaves behind.
pub fn builds_for(earlier: &Check, check: &Check) -> bool {
    if !earlier.detected {
        return earlier.kind == CheckKind::Check;
    }
    let is_near = check.dir.starts_with(&earlier.dir) || check.depends_on.contains(&earlier.dir);
    earlier.kind == CheckKind::Build && is_near
}
