//! A check as an ecosystem proposes it for one folder.

use super::folder::ProjectFolder;
use crate::domain::{CheckKind, Standing};

/// `detect.rs` makes a `Check` of it, by giving it a name and a place.
#[derive(Clone, Debug)]
pub struct FoundCheck {
    pub kind: CheckKind,
    pub command: String,
    /// The text of the package's script that the command runs, if it runs one.
    pub script: String,
    /// Tried if the program that `command` needs is missing.
    pub fallback: Option<String>,
    pub standing: Standing,
    /// The program that it needs and that is not installed, as far as we can tell.
    pub lacks: Option<String>,
    pub members: Members,
}

/// Whether a check also covers the packages of its ecosystem that lie below its folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Members {
    /// They get checks of their own.
    NotCovered,
    Covered,
}

impl FoundCheck {
    pub fn new(kind: CheckKind, command: impl Into<String>) -> Self {
        Self {
            kind,
            command: command.into(),
            script: String::new(),
            fallback: None,
            standing: Standing::Usual,
            lacks: None,
            members: Members::NotCovered,
        }
    }

    pub fn test(command: impl Into<String>) -> Self {
        Self::new(CheckKind::Test, command)
    }

    /// Says that the check covers the packages below its folder too.
    pub fn with_members(mut self) -> Self {
        self.members = Members::Covered;
        self
    }

    /// Notes `program` as lacking, unless it is on the search path or in one of `own_programs`: the
    /// folders into which a project installs programs.
    pub fn needing(mut self, program: &str, folder: &ProjectFolder, own_programs: &[&str]) -> Self {
        let is_own = own_programs
            .iter()
            .any(|own| folder.has_above(&format!("{own}/{program}")));
        if !is_own && !folder.has_program(program) {
            self.lacks = Some(program.to_owned());
        }
        self
    }
}
