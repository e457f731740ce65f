//! Answers questions about a check's command, by asking every ecosystem.

use std::path::Path;

use super::description::TestSelection;
use super::languages::ALL;
use super::task_runners;
use super::variables::{Inherited, VariableList, variable};
use crate::domain::Check;

/// The check's command, changed to run only the tests of these names. `None` if we do not know how.
pub fn narrow(check: &Check, names: &[&str]) -> Option<String> {
    let last = check.command.rsplit("&& ").next()?;
    let before_last = check.command.strip_suffix(last)?;
    // The arguments that we append have to reach the runner, and nothing else.
    let mut unquoted = last.split('\'').step_by(2);
    if unquoted.any(|part| part.contains(['|', ';', '>', '&', '\n', '#', '('])) {
        return None;
    }
    let selection = TestSelection {
        command: last,
        script: &check.script,
        names,
    };
    let narrowed = ALL
        .iter()
        .find_map(|ecosystem| (ecosystem.narrow)(&selection))?;
    Some(format!("{before_last}{narrowed}"))
}

/// Whether the check runs a language's own tool, and not a task or script that may do anything.
pub fn is_native(check: &Check) -> bool {
    let program = check.command.split(' ').next().unwrap_or_default();
    !check.sources.is_empty() && !task_runners::PROGRAMS.contains(&program)
}

/// The variables to set for any check. `report` is where a runner may write a JUnit report.
pub fn check_variables(report: &Path, inherited: Inherited) -> VariableList {
    // `CI` keeps runners out of watch mode, and from rewriting snapshots.
    let mut variables = vec![variable("CI", "true")];
    for ecosystem in ALL {
        variables.extend((ecosystem.check_variables)(report, inherited));
    }
    variables
}
