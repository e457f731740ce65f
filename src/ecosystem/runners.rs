//! Make, just, Task and plain scripts, which serve any language. Languages without a module of
//! their own are here too.

use super::folder::Folder;
use super::{BLANK, Ecosystem, Spoiler, ci, quoted};

const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: &[&str] = &["justfile", "Justfile", ".justfile"];
const TASKFILES: &[&str] = &[
    "Taskfile.yml",
    "Taskfile.yaml",
    "taskfile.yml",
    "taskfile.yaml",
];
pub const PROGRAMS: &[&str] = &["make", "just", "task"];
const TARGETS: &[&str] = &["test", "tests", "check"];

pub static RUNNERS: Ecosystem = Ecosystem {
    sources: &[
        "sh", "bash", "swift", "zig", "lua", "pl", "pm", "hs", "ml", "dart", "clj", "jl", "nim",
        "tcl", "r", "R",
    ],
    definitions: &[
        "justfile",
        "Justfile",
        ".justfile",
        "Taskfile.yml",
        "Taskfile.yaml",
        "taskfile.yml",
        "taskfile.yaml",
    ],
    build_files: &["GNUmakefile", "makefile", "Makefile", "*.mk"],
    task_files: &[
        "GNUmakefile",
        "makefile",
        "Makefile",
        "justfile",
        "Justfile",
        "Taskfile.yml",
        "Taskfile.yaml",
    ],
    fixed_caches: &["Library/Caches"],
    spoiler: Spoiler::First("kill -9 0"),
    idle_lines: &["ok *", "TAP version*", "---", "..."],
    interpreters: &["sh", "bash", "zsh", "source", ".", "exec", "perl"],
    unknown_task: &[
        "No rule to make target",
        "does not contain recipe",
        "\" does not exist",
    ],
    preparations: &[
        "cd", "mkdir", "rm", "cp", "mv", "ln", "touch", "chmod", "echo", "set", "export", "source",
        ".", "test", "[",
    ],
    ..BLANK
};

/// For a folder whose languages have no test command of their own.
pub fn test_command(folder: &Folder) -> Option<String> {
    test_target(folder).or_else(|| test_in_ci(folder))
}

pub fn test_target(folder: &Folder) -> Option<String> {
    for target in TARGETS {
        if JUSTFILES
            .iter()
            .any(|file| has_recipe(&folder.text(file), target))
        {
            return Some(format!("just {target}"));
        }
        for file in TASKFILES {
            if !ci::parse(&folder.text(file))["tasks"][*target].is_badvalue() {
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

/// One that needs no arguments.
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

/// A target that the Makefile hands on, or a script of the project's, without CI's arguments.
fn test_in_ci(folder: &Folder) -> Option<String> {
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
    let script = quoted(&format!(
        "./{}",
        scripts.iter().min_by_key(|path| path.len())?
    ));
    if has_makefile {
        return Some(format!("make && {script}"));
    }
    Some(script)
}
