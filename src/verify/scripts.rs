//! Finds the scripts that the *checks*, a project's test, build and lint commands, start: directly,
//! or through *task files* such as a Makefile or `package.json`. If `make test` runs `./ci.sh`,
//! then a run that edits `ci.sh` changes what the checks do, and may have weakened them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::texts::text_at;
use crate::domain::{Check, TreeId, Trees, is_prose};
use crate::ecosystem::every;
use crate::policy::normalize;

/// A task or a script with one of these words in its name is taken for part of the checks.
const CHECK_WORDS: &[&str] = &["test", "tests", "check", "checks", "lint", "verify"];
/// Words of shells, task files and wrappers that come before a command.
const PREFIXES: &[&str] = &[
    "then", "do", "cmds:", "commands", "env", "time", "timeout", "nice", "xvfb-run", "uv",
    "poetry", "run", "npx", "bundle",
];
/// A variable of one of these names holds an interpreter.
const INTERPRETER_VARIABLES: &[&str] = &[
    "PYTHON", "PY", "SHELL", "BASH", "NODE", "RUBY", "PERL", "PHP",
];

/// Whether a task or a file has a name such as `test:unit`, `pretest` or `run_checks.sh`.
pub fn is_about_checking(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphabetic());
    words.any(|word| {
        let word = ["pre", "post", "run", "self"]
            .iter()
            .find_map(|start| word.strip_prefix(start))
            .unwrap_or(word);
        CHECK_WORDS.contains(&word)
    })
}

/// Goes by the name. A file without an extension is taken for a script.
pub fn is_shell_script(path: &Path) -> bool {
    let extension = path.extension().unwrap_or("sh".as_ref());
    (extension == "sh" || extension == "bash") && !is_prose(path)
}

/// The paths of the programs that the checks start, some of which may be no files of the tree. A
/// shell script is searched for further ones unless `is_test`: what a test starts is code under
/// test.
pub fn started_by(
    checks: &[Check],
    trees: &dyn Trees,
    tree: &TreeId,
    is_test: impl Fn(&Path) -> bool,
) -> Result<BTreeSet<PathBuf>> {
    let read = |path: &Path| text_at(trees, tree, path);
    // Each program that is still to be looked at, with the folder in which it is started.
    let mut pending = Vec::new();
    for check in checks {
        pending.extend(programs(&check.command).map(|program| (&check.dir, program)));
    }
    for dir in BTreeSet::from_iter(checks.iter().map(|check| &check.dir)) {
        for name in every(|one| one.task_files) {
            let text = read(&dir.join(name))?;
            for line in lines_of_checks(name, &text) {
                for program in checking_programs(&line) {
                    pending.push((dir, program));
                }
            }
        }
    }
    let mut scripts = BTreeSet::new();
    while let Some((dir, program)) = pending.pop() {
        let path = normalize(&dir.join(program));
        if scripts.insert(path.clone()) && is_shell_script(&path) && !is_test(&path) {
            for line in read(&path)?.lines() {
                for program in checking_programs(line) {
                    pending.push((dir, program));
                }
            }
        }
    }
    Ok(scripts)
}

/// The commands of those tasks whose name is about checking, in the task file `name`.
fn lines_of_checks(name: &str, text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    if name.ends_with(".json") {
        let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        for (task, script) in manifest["scripts"].as_object().into_iter().flatten() {
            if let Some(script) = script.as_str()
                && is_about_checking(task)
            {
                lines.push(script.to_owned());
            }
        }
        return lines;
    }
    // In the other formats, the commands of a task are indented below its name.
    let mut depth_of_task = None;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let depth = line.len() - line.trim_start().len();
        if depth_of_task.is_some_and(|task| depth > task) {
            lines.push(line.to_owned());
        } else {
            let task = line.split([':', '=']).next().unwrap_or(line);
            // tox lists what it runs under `commands`.
            let is_a_check = is_about_checking(task) || task.trim() == "commands";
            depth_of_task = is_a_check.then_some(depth);
        }
    }
    lines
}

/// The line's programs, if they are a part of the check. A program whose output is looked at, or
/// that is fed an input, is the one under test instead, as in `./tool < input.txt`.
fn checking_programs(line: &str) -> Vec<String> {
    let is_in_a_variable = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    // `$(NAME)` is a variable of Make's, and anything else in `$(` a command.
    let is_a_command = |rest: &str| !rest.trim_start_matches(is_in_a_variable).starts_with(')');
    let is_piped = line.replace("||", "").contains(['|', '<', '`']);
    if is_piped || line.split("$(").skip(1).any(is_a_command) {
        return Vec::new();
    }
    programs(line).collect()
}

/// The program of each command in the line: the script, if an interpreter comes first.
pub fn programs(line: &str) -> impl Iterator<Item = String> {
    line.split([';', '&', '|', '\n']).filter_map(|command| {
        let words = command.split_whitespace();
        let mut words =
            words.map(|word| word.trim_matches(['"', '\'', '(', ')', '[', ']', '@', ',']));
        let program = words.find(|word| !comes_before_a_program(word))?;
        Some(program.trim_start_matches('-').to_owned())
    })
}

/// Whether the word is an assignment, a flag, a number, an interpreter or a wrapper, as is each
/// word before `t.py` in `CI=1 timeout 60 python -u t.py`.
fn comes_before_a_program(word: &str) -> bool {
    let variable = word
        .strip_prefix('$')
        .map(|name| name.trim_matches(|c: char| !c.is_alphabetic()));
    let mut starters = every(|one| one.interpreters).chain(PREFIXES);
    word.is_empty()
        || word.contains('=')
        // In a Makefile, `-./check.sh` is a program whose failure is ignored, and no flag.
        || word.starts_with('-') && !word.starts_with("-./")
        || word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains('/')
        || variable.is_some_and(|name| INTERPRETER_VARIABLES.contains(&name))
        || starters.any(|starter| *starter == word)
}
