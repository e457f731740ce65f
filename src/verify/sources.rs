//! The changed files that a check has to exercise, and the trees that show whether it does.

use anyhow::Result;

use super::material::File;
use super::roles::Role;
use crate::domain::{ChangedSource, CheckKind, Trees, Use};
use crate::ecosystem::{self, Spoiler};
use crate::machine::ReadingOrder;
use crate::syntax::Source;

pub fn changed_sources(
    trees: &dyn Trees,
    order: &ReadingOrder,
    files: &[File],
) -> Result<Vec<ChangedSource>> {
    let mut sources = Vec::new();
    for file in files {
        let (Some(language), Some(version)) = (ecosystem::of_source(file.path()), &file.change.new)
        else {
            continue;
        };
        let path = file.path().to_string_lossy().into_owned();
        // Among the tests, code may also be a sample that they read, or that is there to be wrong.
        let is_sample = file.role == Role::Test && !file.new.to_lowercase().contains("assert");
        if !matches!(file.role, Role::Source | Role::Test) || is_sample || changes_no_code(file) {
            continue;
        }
        let is_unsure = order.tried.iter().any(|one| {
            let used = one.now.used.get(&path);
            used.is_some_and(|used| *used == Use::Opened || one.check.kind < CheckKind::Build)
        });
        let mut spoiled = None;
        if is_unsure && file.role == Role::Source {
            let text = spoil(&file.new, language.spoiler);
            let version = trees.store(text.as_bytes(), version.mode)?;
            spoiled = Some(trees.update(&order.tree, &[(file.path().to_owned(), Some(version))])?);
        }
        sources.push(ChangedSource { path, spoiled });
    }
    Ok(sources)
}

/// Comments are prose, too.
fn changes_no_code(file: &File) -> bool {
    if file.old == file.new {
        return true;
    }
    match (
        Source::parse(file.path(), &file.old),
        Source::parse(file.path(), &file.new),
    ) {
        (Some(old), Some(new)) => old.code() == new.code(),
        _ => false,
    }
}

fn spoil(text: &str, spoiler: Spoiler) -> String {
    match (spoiler, text.split_once('\n')) {
        (Spoiler::Last(line), _) => format!("{}\n\n{line}\n", text.trim_end()),
        (Spoiler::First(line), Some((first, rest))) if first.starts_with("#!") => {
            format!("{first}\n{line}\n{rest}")
        }
        (Spoiler::First(line), _) => format!("{line}\n{text}"),
    }
}
