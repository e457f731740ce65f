//! One program with its arguments and redirections: the unit in which a script is judged.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::path_names::normalize;

/// One word of a command, with its quotes removed and known variables filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// Part of it is known only when the command runs.
    pub dynamic: bool,
    /// It holds an unquoted `*`, `?` or `[`.
    pub glob: bool,
}

impl Word {
    pub fn literal(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn unknown(text: &str) -> Self {
        Self {
            dynamic: true,
            ..Self::literal(text)
        }
    }
}

/// A command without pipes, lists or loops. It has no words if it only assigns or redirects.
#[derive(Clone, Debug, Default)]
pub struct SimpleCommand {
    pub words: Vec<Word>,
    /// The names of the variables set for it.
    pub assigned: Vec<String>,
    /// The files after `<`.
    pub reads: Vec<Word>,
    /// The files after `>` and `>>`.
    pub writes: Vec<Word>,
    /// A here-document or here-string.
    pub input: Option<Word>,
    /// The commands whose output reaches its input or its arguments.
    pub fed_by: Vec<Vec<Word>>,
    pub scope: ShellScope,
}

/// What is known of the shell's state when a command runs.
#[derive(Clone, Debug, Default)]
pub struct ShellScope {
    /// `None` after a `cd` to an unknown place.
    pub cwd: Option<PathBuf>,
    /// The values that each variable can have. That of a loop has several.
    pub variables: HashMap<String, Vec<Word>>,
}

impl ShellScope {
    /// Follows a `cd`, or an option such as `git -C`.
    pub fn change_dir(&mut self, to: &Word) {
        let target = Path::new(&to.text);
        self.cwd = match &self.cwd {
            _ if to.dynamic => None,
            Some(cwd) => Some(normalize(&cwd.join(target))),
            None if target.is_absolute() => Some(normalize(target)),
            None => None,
        };
    }
}

pub fn texts_of(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}

/// The words on one line.
pub fn text_of(words: &[Word]) -> String {
    texts_of(words).join(" ")
}

/// The program's name as the rules know it: in lowercase, without its folder or `.exe`.
pub fn program_name(word: &str) -> String {
    let name = word
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(word)
        .to_lowercase();
    name.strip_suffix(".exe").unwrap_or(&name).to_owned()
}
