//! Finds the names and signatures that a run's change has altered in the code under test. Tests
//! have to follow those, as by calling `plus` once `add` has been renamed, and `comparison.rs` does
//! not count that as weakening them.

use std::collections::HashSet;

use super::changed_file::ChangedFile;
use super::role_names::FileRole;
use crate::syntax::{ParsedSource, TokenKind, plain_tokens};

/// Callers write the name of the class for these: `Point(1, 2)` calls `Point.__init__`.
const CONSTRUCTORS: &[&str] = &["__init__", "constructor"];

/// How the changed code differs for those who call it.
pub struct InterfaceChange {
    /// Names that the code no longer has.
    pub gone: HashSet<String>,
    /// Names that are no longer defined with the same parameters, so that calls had to change.
    pub changed_signatures: HashSet<String>,
}

impl InterfaceChange {
    pub fn of(files: &[ChangedFile]) -> Self {
        let mut old = CodeInterface::default();
        let mut new = CodeInterface::default();
        for file in files {
            if file.role == FileRole::Source {
                old.add(file, &file.old);
                new.add(file, &file.new);
            }
        }
        let mut gone: HashSet<String> = old.names.difference(&new.names).cloned().collect();
        let mut changed_signatures = HashSet::new();
        for (name, _) in old.definitions.difference(&new.definitions) {
            changed_signatures.insert(name.clone());
            let is_still_defined = new.definitions.iter().any(|(other, _)| other == name);
            if !is_still_defined {
                gone.insert(name.clone());
            }
        }
        Self {
            gone,
            changed_signatures,
        }
    }
}

/// What one side of the change has in its changed source files.
#[derive(Default)]
struct CodeInterface {
    /// Every name that occurs.
    names: HashSet<String>,
    /// The name and the parameters of each definition. A file counts as defining its module.
    definitions: HashSet<(String, Option<String>)>,
}

impl CodeInterface {
    fn add(&mut self, file: &ChangedFile, text: &str) {
        if text.is_empty() {
            return;
        }
        self.definitions.insert((file.stem().into_owned(), None));
        let code = file.code_in(text);
        let Some(source) = ParsedSource::parse(file.path(), &code) else {
            for token in plain_tokens(&code) {
                if token.kind == TokenKind::Name {
                    self.names.insert(token.text);
                }
            }
            return;
        };
        self.names.extend(source.names());
        for definition in source.outline() {
            let name = match definition.parent {
                Some(parent) if CONSTRUCTORS.contains(&definition.name.as_str()) => parent,
                _ => definition.name,
            };
            self.definitions.insert((name, definition.parameters));
        }
    }
}
