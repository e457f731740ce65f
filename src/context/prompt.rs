//! The system prompt: fixed rules, then the facts that a first turn would be spent on.

use std::fmt::Write;
use std::path::PathBuf;

use super::clip;
use crate::domain::{Check, Mode, Model, RunKind, RunSpec, first_few};

const RULES: &str = include_str!("system.txt");
const ENTRIES_MAX: usize = 40;
const CHECKS_MAX: usize = 6;
const INSTRUCTIONS_BYTES_MAX: usize = 32_000;

/// What is known of the repository before the first turn.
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

/// It is recorded once for a run, so that every request starts the same.
pub fn system_prompt(look: &FirstLook, checks: &[Check], run: &RunSpec) -> String {
    let mut text = format!("{RULES}\n");
    if !look.attended {
        text.push_str(
            "No one is there to answer questions: decide, and state what you assumed. \
             You can install packages from the user's registries.\n",
        );
    }
    if let Some(duty) = duty(checks, run) {
        _ = writeln!(text, "{duty}");
    }
    write_facts(&mut text, look, run.settings.models.first());
    text
}

/// What this kind of run is to do, or how its work will be checked.
fn duty(checks: &[Check], run: &RunSpec) -> Option<String> {
    let settings = &run.settings;
    if let RunKind::Child { role, .. } = &run.kind {
        Some(format!(
            "You are a sub-agent. Your last reply is all that the main agent sees.\n{}",
            role.prompt
        ))
    } else if settings.dry_run {
        Some("This is a dry run: change nothing. Investigate, then reply with your plan.".into())
    } else if settings.permissions.mode == Mode::ReadOnly && run.kind != RunKind::Conversation {
        Some("You can only read. Investigate, then answer, citing files and lines.".into())
    } else if !checks.is_empty() && !settings.verify.skip {
        let commands: Vec<_> = checks.iter().map(describe).collect();
        let commands = first_few(&commands, CHECKS_MAX);
        Some(format!(
            "When you finish we run these checks, and send you any failure: {commands}"
        ))
    } else {
        None
    }
}

/// A model with a small window gets less of the facts, as the window has to hold the work too.
fn write_facts(text: &mut String, look: &FirstLook, model: Option<&Model>) {
    let window_bytes = match model {
        Some(model) => model.window() as usize * 3,
        None => usize::MAX,
    };
    let entries_max = if model.is_some_and(Model::is_lean) {
        ENTRIES_MAX / 2
    } else {
        ENTRIES_MAX
    };
    if !look.toolchains.is_empty() {
        _ = writeln!(text, "Toolchain: {}", look.toolchains.join(", "));
    }
    if !look.subdir.as_os_str().is_empty() {
        let subdir = look.subdir.display();
        _ = writeln!(text, "The working folder is {subdir}/ in the repository.");
    }
    if look.entries.is_empty() {
        text.push_str("The working folder is empty.\n");
    } else {
        _ = writeln!(
            text,
            "Files here: {}",
            first_few(&look.entries, entries_max)
        );
    }
    if !look.skills.is_empty() {
        text.push_str("Skills (read one's file before a task that it fits):\n");
        _ = writeln!(text, "{}", clip(&look.skills.join("\n"), window_bytes / 20));
    }
    let bytes_max = INSTRUCTIONS_BYTES_MAX.min(window_bytes / 8);
    for (name, instructions) in &look.instructions {
        _ = writeln!(text, "\n# {name}\n{}", clip(instructions.trim(), bytes_max));
    }
}

fn describe(check: &Check) -> String {
    if check.dir.as_os_str().is_empty() {
        format!("`{}`", check.command)
    } else {
        format!("`{}` in {}/", check.command, check.dir.display())
    }
}
