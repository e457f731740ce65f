//! Whether a check goes on to its other tests after one has failed.

use anyhow::Result;

use super::scripts::{is_shell_script, programs};
use super::texts::text_at;
use crate::domain::{Check, TreeId, Trees};
use crate::ecosystem::{every, fits};

/// A task that calls a script that calls a task.
const DEPTH_MAX: usize = 3;

pub fn stops_early(check: &Check, trees: &dyn Trees, tree: &TreeId) -> Result<bool> {
    let read = |name: &str| text_at(trees, tree, &check.dir.join(name));
    let mut script = if check.script.is_empty() {
        check.command.clone()
    } else {
        check.script.clone()
    };
    for _ in 0..DEPTH_MAX {
        let stages = stages(&script);
        let Some((last, earlier)) = stages.split_last() else {
            return Ok(false);
        };
        if earlier.iter().any(|stage| runs_tests(stage)) || has_a_stopping_flag(last) {
            return Ok(true);
        }
        let words: Vec<&str> = last.split_whitespace().collect();
        let program = programs(last).next().unwrap_or_default();
        script = match words.as_slice() {
            ["make" | "just", target] => {
                let mut recipes = String::new();
                for name in every(|one| one.task_files) {
                    recipes.push_str(&recipe(&read(name)?, target));
                }
                recipes
            }
            _ if is_shell_script(program.as_ref()) => read(&program)?,
            _ => return Ok(false),
        };
    }
    Ok(false)
}

/// The commands of which each runs only if the one before has passed.
fn stages(script: &str) -> Vec<String> {
    let mut stages = Vec::new();
    for stage in script.replace("\\\n", " ").replace("&&", "\n").lines() {
        let stage = stage.trim().trim_start_matches('@');
        // Make goes on after a line that starts with a dash.
        if !stage.is_empty() && !stage.starts_with(['#', '-']) && !stage.starts_with("echo ") {
            stages.push(stage.to_owned());
        }
    }
    stages
}

fn runs_tests(stage: &str) -> bool {
    // The shell's own `test` runs none.
    let is_a_condition = stage.trim_start_matches(['{', ' ']).starts_with("test -");
    let is_a_runner = |word: &str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        every(|one| one.runner_names).any(|runner| *runner == name)
    };
    let is_a_task = |word: &&str| {
        ["test", "test:*", "test-*", "test_*", "check", "spec"]
            .iter()
            .any(|task| fits(word, task))
    };
    let starts_a_test = programs(stage).any(|program| program.contains("test"));
    let words: Vec<&str> = stage.split_whitespace().collect();
    // As in `make test` and `npm run test:unit`.
    let calls_a_task = words.iter().skip(1).take(2).any(is_a_task);
    !is_a_condition && (starts_a_test || calls_a_task || words.iter().any(|word| is_a_runner(word)))
}

fn has_a_stopping_flag(stage: &str) -> bool {
    let stops_after_a_crate = stage.starts_with("cargo test") && !stage.contains("--no-fail-fast");
    let is_a_flag = |word: &str| every(|one| one.stopping_flags).any(|flag| fits(word, flag));
    stops_after_a_crate || runs_tests(stage) && stage.split_whitespace().any(is_a_flag)
}

/// The target's prerequisites, each as a call of its own, and then its lines.
fn recipe(file: &str, target: &str) -> String {
    let mut script = String::new();
    let mut is_inside = false;
    for line in file.lines() {
        if line.starts_with([' ', '\t']) {
            if is_inside {
                script.push_str(&format!("{line}\n"));
            }
        } else if let Some((names, prerequisites)) = line.split_once(':') {
            is_inside = names.split(' ').any(|name| name == target);
            for name in prerequisites.split_whitespace().filter(|_| is_inside) {
                script.push_str(&format!("make {name}\n"));
            }
        }
    }
    script
}
