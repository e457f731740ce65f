//! Asks a person to approve a call.

use std::io::BufRead;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use console::style;
use rustix::termios::{QueueSelector, tcflush};

use super::text::{diff_line, safe};
use crate::config::{Dirs, allow_always};
use crate::domain::Answer;
use crate::engine::Question;
use crate::exec::Interrupt;

/// Keys that arrive this soon were meant for something else.
pub const TYPE_AHEAD: Duration = Duration::from_millis(400);

/// All of what is asked: a person must see what they approve.
pub fn request_lines(question: &Question) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        format!(
            "{} {}",
            style("?").yellow().bold(),
            style(format!("Allow {}?", safe(&question.tool))).bold()
        ),
    ];
    match &question.diff {
        Some(diff) => lines.extend(diff.lines().map(diff_line)),
        None => lines.extend(
            safe(&question.subject)
                .lines()
                .map(|line| format!("  {line}")),
        ),
    }
    lines.push(
        style(format!(
            "  {}: {}",
            question.decision.rule,
            safe(&question.decision.reason)
        ))
        .dim()
        .to_string(),
    );
    lines
}

/// Each choice's key and meaning.
pub fn choices(rules: &[String]) -> Vec<(char, String)> {
    let named = safe(&rules.join(", ")).into_owned();
    let mut choices = vec![('y', "once".to_owned())];
    if !rules.is_empty() {
        choices.push(('r', format!("for this run: {named}")));
        choices.push(('a', format!("always, in this repository: {named}")));
    }
    choices.push(('n', "no, with a note for the model if you like".into()));
    choices
}

/// `None` if `key` is not among the choices.
pub fn answer_for(
    key: char,
    note: &str,
    rules: &[String],
    (dirs, root): (&Dirs, &Path),
) -> Option<anyhow::Result<Answer>> {
    let for_the_run = || Answer::Approve {
        rules: rules.to_vec(),
    };
    match key.to_ascii_lowercase() {
        'y' => Some(Ok(Answer::Approve { rules: Vec::new() })),
        'r' if !rules.is_empty() => Some(Ok(for_the_run())),
        'a' if !rules.is_empty() => Some(allow_always(dirs, root, rules).map(|()| for_the_run())),
        'n' => Some(Ok(Answer::Deny {
            note: Some(note.trim().to_owned()).filter(|note| !note.is_empty()),
        })),
        _ => None,
    }
}

/// A line that was typed after the prompt appeared. `None` at the end of input, or on an interrupt.
pub fn read_line(prompt: &str, interrupt: Option<&Interrupt>) -> Option<String> {
    let stdin = std::io::stdin();
    if let Some(interrupt) = interrupt {
        interrupt.sleep(TYPE_AHEAD).ok()?;
        _ = tcflush(&stdin, QueueSelector::IFlush);
    }
    console::Term::stderr().write_str(prompt).ok()?;
    interrupt
        .map(|interrupt| interrupt.wait_for(stdin.as_fd()))
        .transpose()
        .ok()?;
    let mut line = String::new();
    stdin
        .lock()
        .read_line(&mut line)
        .ok()
        .filter(|read| *read > 0)
        .map(|_| line.trim().to_owned())
}

pub fn prompt(question: &Question, place: (&Dirs, &Path)) -> Option<Answer> {
    let rules = &question.decision.narrow_rules;
    let screen = console::Term::stderr();
    let menu = choices(rules)
        .into_iter()
        .map(|(key, meaning)| format!("  {} {meaning}", style(key).bold()));
    for line in request_lines(question).into_iter().chain(menu) {
        screen.write_line(&line).ok()?;
    }
    loop {
        let line = read_line("› ", Some(question.interrupt))?;
        let (word, note) = line.split_once([' ', ',', ':']).unwrap_or((&line, ""));
        // Only a whole answer counts: the end of a sentence that was being typed is none.
        let is_choice = ["y", "yes", "r", "a", "always"].contains(&line.to_lowercase().as_str())
            || ["n", "no"].contains(&word.to_lowercase().as_str());
        let key = if is_choice { word.chars().next() } else { None };
        match key.and_then(|key| answer_for(key, note, rules, place)) {
            Some(Ok(answer)) => return Some(answer),
            Some(Err(error)) => screen.write_line(&format!("{error:#}")).ok()?,
            None => screen
                .write_line("Type one of the letters, then Enter.")
                .ok()?,
        }
    }
}
