//! Whether a *check*, one of the project's test commands, goes on to its other tests after one has
//! failed. If it does not, a failure that was there before the run can hide new ones. The command
//! is expanded, through tasks and scripts, into *stages*: simple commands of which each runs only
//! if the one before has passed. `pytest a && pytest b` has two, and a failure in `a` hides `b`.

use std::path::Path;

use anyhow::Result;

use super::scripts::{is_shell_script, programs};
use super::texts::text_at;
use crate::domain::{Check, TreeId, Trees};
use crate::ecosystem::{self, every, fits};

/// How far tasks and scripts that call each other are followed.
const DEPTH_MAX: usize = 4;
/// Further stages are not looked at.
const STAGES_MAX: usize = 1000;

/// Whether the last stage stops at its first failure, or an earlier one may run tests too.
pub fn stops_early(check: &Check, trees: &dyn Trees, tree: &TreeId) -> Result<bool> {
    let mut list = StageList {
        trees,
        tree,
        dir: &check.dir,
        stages: Vec::new(),
    };
    list.expand(&check.command, 0)?;
    let Some((last, earlier)) = list.stages.split_last() else {
        return Ok(false);
    };
    Ok(has_a_stopping_flag(last) || !earlier.iter().all(|stage| only_prepares(stage)))
}

/// The stages of one check, and where to read the tasks and scripts that it calls.
struct StageList<'a> {
    trees: &'a dyn Trees,
    tree: &'a TreeId,
    /// The folder in which the check runs.
    dir: &'a Path,
    stages: Vec<String>,
}

impl StageList<'_> {
    fn read(&self, name: &str) -> Result<String> {
        text_at(self.trees, self.tree, &self.dir.join(name))
    }

    /// Adds the stages of a script that lies `depth` calls deep.
    fn expand(&mut self, script: &str, depth: usize) -> Result<()> {
        for stage in script.replace("\\\n", " ").replace("&&", "\n").lines() {
            // Make's `@` and a shell's `{` are not part of the command.
            let stage = stage.trim().trim_start_matches(['@', '{', ' ']);
            // Make goes on after a failing line that starts with a dash, so that is no stage.
            if stage.is_empty() || stage.starts_with(['#', '-']) || self.stages.len() >= STAGES_MAX
            {
                continue;
            }
            match self.stands_for(stage)? {
                Some(inner) if depth < DEPTH_MAX => self.expand(&inner, depth + 1)?,
                _ => self.stages.push(stage.to_owned()),
            }
        }
        Ok(())
    }

    /// The commands of the task or the script that the stage starts. `None` if it starts neither.
    fn stands_for(&self, stage: &str) -> Result<Option<String>> {
        let words: Vec<&str> = stage.split_whitespace().collect();
        let program = programs(stage).next().unwrap_or_default();
        let script = match words.as_slice() {
            // A target without a recipe is a plain file, and stands for no commands at all.
            [runner @ ("make" | "$(MAKE)" | "just"), target] => {
                return Ok(Some(self.make_target(runner, target)?));
            }
            [
                "npm" | "pnpm" | "yarn" | "bun" | "composer",
                "run",
                task,
                ..,
            ]
            | ["npm" | "pnpm" | "yarn" | "composer", task, ..] => self.package_task(task)?,
            _ if is_shell_script(program.as_ref()) => self.read(&program)?,
            _ => String::new(),
        };
        if script.is_empty() {
            return Ok(None);
        }
        Ok(Some(script))
    }

    fn make_target(&self, runner: &str, target: &str) -> Result<String> {
        let mut script = String::new();
        for name in every(|one| one.task_files) {
            script.push_str(&recipe(&self.read(name)?, runner, target));
        }
        Ok(script)
    }

    /// A task in the `scripts` of a JSON manifest, between its `pre` and `post` tasks.
    fn package_task(&self, task: &str) -> Result<String> {
        let mut script = String::new();
        for name in every(|one| one.task_files).filter(|name| name.ends_with(".json")) {
            let manifest: serde_json::Value =
                serde_json::from_str(&self.read(name)?).unwrap_or_default();
            for prefix in ["pre", "", "post"] {
                if let Some(command) = manifest["scripts"][format!("{prefix}{task}")].as_str() {
                    script.push_str(&format!("{command}\n"));
                }
            }
        }
        Ok(script)
    }
}

/// Whether the stage is known to run no tests, as an assignment or a build step is.
fn only_prepares(stage: &str) -> bool {
    let first = stage.split_whitespace().next().unwrap_or_default();
    let is_a_setting = first.contains('=') && !stage.contains(' ');
    let starts = |start: &&str| stage == *start || stage.starts_with(&format!("{start} "));
    is_a_setting || every(|one| one.preparations).any(starts)
}

/// Whether the stage starts a runner so that it stops at its first failure, as `pytest -x` does.
fn has_a_stopping_flag(stage: &str) -> bool {
    let words: Vec<&str> = stage.split_whitespace().collect();
    let stops_it = |one: &&ecosystem::Ecosystem| {
        let is_its_runner = |word: &&str| {
            one.runner_names
                .iter()
                .any(|name| word.rsplit('/').next() == Some(name))
        };
        let is_a_flag = |word: &&str| one.stopping_flags.iter().any(|flag| fits(word, flag));
        words.iter().any(is_its_runner) && words.iter().any(is_a_flag)
    };
    let stops_after_a_crate = stage.starts_with("cargo test") && !stage.contains("--no-fail-fast");
    stops_after_a_crate || ecosystem::ALL.iter().any(stops_it)
}

/// A target of a Makefile or justfile as a script: a call for each prerequisite, and then its own
/// lines.
fn recipe(file: &str, runner: &str, target: &str) -> String {
    let mut script = String::new();
    let mut is_inside = false;
    for line in file.lines() {
        if line.starts_with([' ', '\t']) {
            if is_inside {
                script.push_str(&format!("{line}\n"));
            }
        } else if let Some((names, prerequisites)) = line.split_once(':') {
            is_inside = names.split(' ').any(|name| name == target);
            if is_inside {
                for name in prerequisites.split_whitespace() {
                    script.push_str(&format!("{runner} {name}\n"));
                }
            }
        }
    }
    script
}
