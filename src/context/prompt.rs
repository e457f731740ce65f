//! The system prompt: fixed rules, then the facts that a first turn would be spent on.

use std::fmt::Write;
use std::path::PathBuf;

use super::clip;
use crate::domain::{Check, Mode, Model, RunKind, RunSpec, first_few};

const RULES: &str = include_str!("system.txt");
const ENTRIES_MAX: usize = 40;
const CHECKS_MAX: usize = 6;
const INSTRUCTIONS_BYTES_MAX: usize = 32_000;

#[derive(Clone, Debug, Default)]
pub struct FirstLook {
    /// The working folder, relative to the root.
    pub subdir: PathBuf,
    /// What the working folder holds; folders end in a slash.
    pub entries: Vec<String>,
    pub toolchains: Vec<String>,
    /// Each file's name and text.
    pub instructions: Vec<(String, String)>,
    /// One line each: name, description and path.
    pub skills: Vec<String>,
    /// Whether a person is there to answer questions.
    pub attended: bool,
}

pub fn system_prompt(look: &FirstLook, checks: &[Check], run: &RunSpec) -> String {
    let settings = &run.settings;
    let mut text = format!("{RULES}\n");
    let mut line = |line: String| _ = writeln!(text, "{line}");
    // A small window has to hold the work too.
    let window_bytes = settings
        .models
        .first()
        .map_or(usize::MAX, |model| model.window() as usize * 3);
    let lean = settings.models.first().is_some_and(Model::is_lean);
    if !look.attended {
        line(
            "No one is there to answer questions: decide, and state what you assumed. \
             Installs and the network wait for approval, so do without them if you can."
                .into(),
        );
    }
    if let RunKind::Child { role, .. } = &run.kind {
        line(format!(
            "You are a sub-agent. Your last reply is all that the main agent sees.\n{}",
            role.prompt
        ));
    } else if settings.dry_run {
        line("This is a dry run: change nothing. Investigate, then reply with your plan.".into());
    } else if settings.permissions.mode == Mode::ReadOnly && run.kind != RunKind::Conversation {
        line("You can only read. Investigate, then answer, citing files and lines.".into());
    } else if !checks.is_empty() && !settings.verify.skip {
        let commands: Vec<_> = checks.iter().map(describe).collect();
        let commands = first_few(&commands, CHECKS_MAX);
        line(format!(
            "When you finish we run these checks, and send you any failure: {commands}"
        ));
    }
    if !look.toolchains.is_empty() {
        line(format!("Toolchain: {}", look.toolchains.join(", ")));
    }
    if !look.subdir.as_os_str().is_empty() {
        line(format!(
            "The working folder is {}/ in the repository.",
            look.subdir.display()
        ));
    }
    match look.entries.as_slice() {
        [] => line("The working folder is empty.".into()),
        entries => line(format!(
            "Files here: {}",
            first_few(entries, if lean { ENTRIES_MAX / 2 } else { ENTRIES_MAX })
        )),
    }
    if !look.skills.is_empty() {
        line(format!(
            "Skills (read one's file before a task that it fits):\n{}",
            clip(&look.skills.join("\n"), window_bytes / 20)
        ));
    }
    for (name, instructions) in &look.instructions {
        line(format!(
            "\n# {name}\n{}",
            clip(
                instructions.trim(),
                INSTRUCTIONS_BYTES_MAX.min(window_bytes / 8)
            )
        ));
    }
    text
}

fn describe(check: &Check) -> String {
    if check.dir.as_os_str().is_empty() {
        format!("`{}`", check.command)
    } else {
        format!("`{}` in {}/", check.command, check.dir.display())
    }
}
