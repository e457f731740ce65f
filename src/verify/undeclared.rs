//! Finds packages that the run has installed and that its code now imports, but that no manifest
//! lists, as after `pip install requests` with no line in `requirements.txt`. The tests pass here,
//! but a fresh checkout would lack the package.

use anyhow::Result;

use super::changed_file::ChangedFile;
use super::imports::{imports, mentions};
use super::role_names::FileRole;
use super::texts::text_of;
use crate::domain::Trees;
use crate::ecosystem;
use crate::machine::ReadingOrder;

/// The names of those packages. Empty for a project that has no list of dependencies at all.
pub fn undeclared_packages(
    trees: &dyn Trees,
    order: &ReadingOrder,
    files: &[ChangedFile],
) -> Result<Vec<String>> {
    let mut packages = Vec::new();
    for name in order
        .installs
        .iter()
        .flat_map(|command| installed_by(command))
    {
        let starts_to_use = |file: &ChangedFile| {
            let is_code =
                matches!(file.role, FileRole::Source | FileRole::Test) && file.language().is_some();
            is_code && imports(&file.new, &name) && !imports(&file.old, &name)
        };
        let is_a_runner = ecosystem::every(|one| one.runner_names).any(|runner| *runner == name);
        if !is_a_runner && files.iter().any(starts_to_use) && !packages.contains(&name) {
            packages.push(name);
        }
    }
    if packages.is_empty() {
        return Ok(packages);
    }
    let mut has_a_list = false;
    for file in trees.changes(&trees.empty()?, &order.tree)? {
        if ecosystem::lists_dependencies(&file.path) {
            let text = text_of(trees, file.new.as_ref())?;
            packages.retain(|name| !mentions(&text, name));
            has_a_list = true;
        }
    }
    if !has_a_list {
        return Ok(Vec::new());
    }
    Ok(packages)
}

/// The packages that a command such as `pip install -U a==1.0` names, without options and paths.
fn installed_by(command: &str) -> Vec<String> {
    let is_the_verb = |word: &String| ["install", "i", "add", "require"].contains(&word.as_str());
    let mut names = Vec::new();
    for part in command.split([';', '&', '|', '\n']) {
        let words = shlex::split(part).unwrap_or_default();
        for word in words.iter().skip_while(|word| !is_the_verb(word)).skip(1) {
            let name = without_version(word);
            if name.len() > 1 && name.starts_with(|c: char| c.is_alphabetic() || c == '@') {
                names.push(name.to_owned());
            }
        }
    }
    names
}

/// `a` for `a==1.0`, and `@scope/a` for `@scope/a@1`.
fn without_version(package: &str) -> &str {
    // A leading `@` starts an npm scope, not a version.
    for (at, c) in package.char_indices().skip(1) {
        if "@=<>~![:".contains(c) {
            return &package[..at];
        }
    }
    package
}
