//! Asks a person to approve a call.

use std::io::BufRead;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use console::style;
use rustix::termios::{QueueSelector, tcflush};

use crate::config::{Dirs, allow_always};
use crate::domain::Answer;
use crate::engine::Question;
use crate::exec::Interrupt;
use crate::wording::text::{self, diff_line, dim, safe};

/// Keys that arrive this soon after a question were meant for something else.
pub const TYPE_AHEAD: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq)]
pub enum ApprovalChoice {
    Once,
    ForThisRun,
    Always,
    Refuse,
}

impl ApprovalChoice {
    /// A lasting approval needs `rules` that would allow the call.
    pub fn offered(rules: &[String]) -> Vec<Self> {
        if rules.is_empty() {
            vec![Self::Once, Self::Refuse]
        } else {
            vec![Self::Once, Self::ForThisRun, Self::Always, Self::Refuse]
        }
    }

    pub fn key(self) -> char {
        match self {
            Self::Once => 'y',
            Self::ForThisRun => 'r',
            Self::Always => 'a',
            Self::Refuse => 'n',
        }
    }

    pub fn label(self, rules: &[String]) -> String {
        let rules = rules.join(", ");
        match self {
            Self::Once => "once".into(),
            Self::ForThisRun => format!("for this run: {}", safe(&rules)),
            Self::Always => format!("always, in this repository: {}", safe(&rules)),
            Self::Refuse => "no, with a note for the model if you like".into(),
        }
    }

    /// The choice in a typed line, and the note after a refusal. An approval has to be the whole
    /// line, so that a sentence which was being typed approves nothing.
    fn parse(line: &str) -> Option<(Self, &str)> {
        let (word, note) = line.split_once([' ', ',', ':']).unwrap_or((line, ""));
        if matches!(word.to_lowercase().as_str(), "n" | "no") {
            return Some((Self::Refuse, note));
        }
        let choice = match line.to_lowercase().as_str() {
            "y" | "yes" => Self::Once,
            "r" => Self::ForThisRun,
            "a" | "always" => Self::Always,
            _ => return None,
        };
        Some((choice, ""))
    }

    /// The answer for the run. `Always` also saves the rules, for the repository at `root`.
    pub fn carry_out(
        self,
        note: &str,
        rules: &[String],
        dirs: &Dirs,
        root: &Path,
    ) -> anyhow::Result<Answer> {
        if self == Self::Always {
            allow_always(dirs, root, rules)?;
        }
        let note = note.trim();
        Ok(match self {
            Self::Once => Answer::Approve { rules: Vec::new() },
            Self::ForThisRun | Self::Always => Answer::Approve {
                rules: rules.to_vec(),
            },
            Self::Refuse if note.is_empty() => Answer::Deny { note: None },
            Self::Refuse => Answer::Deny {
                note: Some(note.to_owned()),
            },
        })
    }
}

/// All of what is asked: a person must see what they approve.
pub fn request_lines(question: &Question) -> Vec<String> {
    let title = style(format!("Allow {}?", safe(&question.tool))).bold();
    let mut lines = vec![String::new(), text::question(title)];
    if let Some(diff) = &question.diff {
        lines.extend(diff.lines().map(diff_line));
    } else {
        for line in safe(&question.subject).lines() {
            lines.push(format!("  {line}"));
        }
    }
    let decision = question.decision;
    lines.push(dim(format!(
        "  {}: {}",
        decision.rule,
        safe(&decision.reason)
    )));
    lines
}

/// Reads a line from standard input; `None` at its end. With an `interrupt`, the wait can be
/// interrupted, and what was typed before the prompt appeared is dropped.
pub fn read_line(prompt: &str, interrupt: Option<&Interrupt>) -> Option<String> {
    let stdin = std::io::stdin();
    if let Some(interrupt) = interrupt {
        interrupt.sleep(TYPE_AHEAD).ok()?;
        _ = tcflush(&stdin, QueueSelector::IFlush);
    }
    console::Term::stderr().write_str(prompt).ok()?;
    if let Some(interrupt) = interrupt {
        interrupt.wait_for(stdin.as_fd()).ok()?;
    }
    let mut line = String::new();
    let bytes_read = stdin.lock().read_line(&mut line).ok()?;
    if bytes_read == 0 {
        return None;
    }
    Some(line.trim().to_owned())
}

/// Asks on standard error until the person has made a choice, or can no longer make one.
pub fn prompt(question: &Question, dirs: &Dirs, root: &Path) -> Option<Answer> {
    let rules = &question.decision.narrow_rules;
    let offered = ApprovalChoice::offered(rules);
    let screen = console::Term::stderr();
    let mut lines = request_lines(question);
    for choice in &offered {
        lines.push(format!(
            "  {} {}",
            style(choice.key()).bold(),
            choice.label(rules)
        ));
    }
    for line in lines {
        screen.write_line(&line).ok()?;
    }
    loop {
        let line = read_line("› ", Some(question.interrupt))?;
        let complaint = match ApprovalChoice::parse(&line) {
            Some((choice, note)) if offered.contains(&choice) => {
                match choice.carry_out(note, rules, dirs, root) {
                    Ok(answer) => return Some(answer),
                    Err(error) => format!("{error:#}"),
                }
            }
            _ => "Type one of the letters, then Enter.".to_owned(),
        };
        screen.write_line(&complaint).ok()?;
    }
}
