//! Finds a folder's test command in Make, just, Task or a plain script, which serve any language.

use super::ci::parse_yaml;
use super::folder::ProjectFolder;
use super::shell::quoted;

const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: &[&str] = &["justfile", "Justfile", ".justfile"];
const TASKFILES: &[&str] = &[
    "Taskfile.yml",
    "Taskfile.yaml",
    "taskfile.yml",
    "taskfile.yaml",
];
/// The task runners.
pub const PROGRAMS: &[&str] = &["make", "just", "task"];
/// The usual names of a task that runs the tests, best first.
const TARGETS: &[&str] = &["test", "tests", "check"];

/// For a folder whose languages have no test command of their own.
pub fn test_command(folder: &ProjectFolder) -> Option<String> {
    test_target(folder).or_else(|| test_in_ci(folder))
}

/// The command that runs a task runner's test task, if the folder has one.
pub fn test_target(folder: &ProjectFolder) -> Option<String> {
    for target in TARGETS {
        if JUSTFILES
            .iter()
            .any(|file| has_recipe(&folder.text(file), target))
        {
            return Some(format!("just {target}"));
        }
        for file in TASKFILES {
            if !parse_yaml(&folder.text(file))["tasks"][*target].is_badvalue() {
                return Some(format!("task {target}"));
            }
        }
        if MAKEFILES
            .iter()
            .any(|file| has_rule(&folder.text(file), target))
        {
            return Some(format!("make {target}"));
        }
    }
    None
}

/// Whether the justfile has a recipe of this name that needs no arguments.
fn has_recipe(justfile: &str, name: &str) -> bool {
    justfile.lines().any(|line| {
        let Some((head, rest)) = line.trim_start_matches('@').split_once(':') else {
            return false;
        };
        let mut words = head.split(' ');
        let is_optional =
            |word: &str| word.is_empty() || word.starts_with('*') || word.contains('=');
        !rest.starts_with('=') && words.next() == Some(name) && words.all(is_optional)
    })
}

fn has_rule(makefile: &str, target: &str) -> bool {
    makefile.lines().any(|line| match line.split_once(':') {
        Some((targets, rest)) if !line.starts_with(['\t', '#']) && !targets.contains('=') => {
            !rest.starts_with('=') && targets.split(' ').any(|word| word == target)
        }
        _ => false,
    })
}

/// What CI runs as the tests, without its arguments: a target that the Makefile has no rule of its
/// own for, or else a script of the project's.
fn test_in_ci(folder: &ProjectFolder) -> Option<String> {
    let has_makefile = folder.has_any(MAKEFILES);
    let mut scripts = Vec::new();
    for step in folder.ci_steps() {
        let program = step.words.first()?;
        let arguments = step.after(&["make"]).unwrap_or_default();
        if has_makefile
            && let Some(target) = arguments
                .iter()
                .find(|word| TARGETS.contains(&word.as_str()))
        {
            return Some(format!("make {target}"));
        }
        let path = program.trim_start_matches("./");
        let name = path.rsplit('/').next().unwrap_or(path);
        if program.contains('/')
            && name.contains("test")
            && !path.contains("..")
            && folder.has(path)
        {
            scripts.push(path);
        }
    }
    let shortest = scripts.iter().min_by_key(|path| path.len())?;
    let script = quoted(&format!("./{shortest}"));
    if has_makefile {
        return Some(format!("make && {script}"));
    }
    Some(script)
}
