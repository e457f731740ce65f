//! Shell, task runners such as Make, and the languages that have no file of their own.

use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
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
    breaking_line: BreakingLine::First("kill -9 0"),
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
