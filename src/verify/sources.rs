//! The changed files that a check has to exercise, and the trees that show whether it does.

use std::path::Path;

use anyhow::Result;

use super::material::File;
use super::roles::{Role, Roles};
use super::undeclared::imports;
use crate::domain::{ChangedSource, CheckKind, Trees, Use};
use crate::ecosystem::{self, Ecosystem, Spoiler, is_named};
use crate::machine::ReadingOrder;
use crate::syntax::Source;

/// The code in these is there to be read, and may be wrong on purpose.
const SAMPLE_FOLDERS: &[&str] = &[
    "testdata",
    "fixtures",
    "__fixtures__",
    "__snapshots__",
    "golden",
];

pub fn changed_sources(
    trees: &dyn Trees,
    order: &ReadingOrder,
    files: &[File],
    roles: &Roles,
) -> Result<Vec<ChangedSource>> {
    let mut sources = Vec::new();
    for file in files {
        let Some(language) = file.language() else {
            continue;
        };
        let is_sample = file
            .path()
            .ancestors()
            .any(|folder| is_named(folder, SAMPLE_FOLDERS));
        if !matches!(file.role, Role::Source | Role::Test) || is_sample {
            continue;
        }
        let Some(version) = &file.change.new else {
            sources.extend(left_without(file, files, roles)?);
            continue;
        };
        if changes_no_code(file) {
            continue;
        }
        let mut spoiled = None;
        // A compiler that has only opened a test has left it out of the build.
        let is_compiled = matches!(language.spoiler, Spoiler::Last(_));
        let is_native = order.checks.iter().any(ecosystem::is_native);
        let is_opening_enough = file.role == Role::Test && !(is_compiled && is_native);
        if !is_opening_enough && is_unsure(file, language, order, files, roles)? {
            let text = spoil(&file.new, language.spoiler);
            let version = trees.store(text.as_bytes(), version.mode)?;
            spoiled = Some(trees.update(&order.tree, &[(file.path().to_owned(), Some(version))])?);
        }
        let path = file.path().to_string_lossy().into_owned();
        sources.push(ChangedSource { path, spoiled });
    }
    Ok(sources)
}

/// Whether some check has opened the file, and we cannot tell what for.
fn is_unsure(
    file: &File,
    language: &Ecosystem,
    order: &ReadingOrder,
    files: &[File],
    roles: &Roles,
) -> Result<bool> {
    let mut is_requested = false;
    for one in &order.tried {
        match one.now.used.get(&*file.path().to_string_lossy()) {
            None => {}
            Some(Use::Opened) => return Ok(true),
            Some(_) if one.check.kind < CheckKind::Build => return Ok(true),
            Some(Use::Requested) => is_requested = true,
            Some(Use::Compiled | Use::Loaded) => {}
        }
    }
    if !is_requested {
        return Ok(false);
    }
    let name = file
        .path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let may_read_it = |test: &str| {
        let mut lines = test.lines();
        language
            .sweeping_calls
            .iter()
            .any(|call| test.contains(call))
            || lines.any(|line| line.contains(&*name) && !imports(line, &name))
    };
    let mut changed = files.iter().filter(|other| other.role == Role::Test);
    Ok(changed.any(|test| may_read_it(&test.new))
        || roles.code(Role::Test)?.any(|(_, test)| may_read_it(test)))
}

/// The files that still import one that is gone. Had a check loaded them, it would have failed.
fn left_without(gone: &File, files: &[File], roles: &Roles) -> Result<Vec<ChangedSource>> {
    let stem = gone.path().file_stem().unwrap_or_default();
    let is_a_namesake = |path: &Path| {
        path != gone.path()
            && path
                .iter()
                .any(|part| Path::new(part).file_stem() == Some(stem))
    };
    let mut importers = Vec::new();
    // As when `util.py` becomes `util/__init__.py`.
    let folder = gone.path().parent().unwrap_or(gone.path());
    let takes_its_place = |file: &File| {
        let first = file
            .path()
            .strip_prefix(folder)
            .ok()
            .and_then(|inner| inner.iter().next());
        file.change.new.is_some()
            && first.is_some_and(|first| Path::new(first).file_stem() == Some(stem))
    };
    // A compiler has a search path, which may have followed the file.
    let is_interpreted = gone
        .language()
        .is_some_and(|one| !one.interpreters.is_empty());
    if gone.role == Role::Test || !is_interpreted || files.iter().any(takes_its_place) {
        return Ok(importers);
    }
    for (path, text) in roles.code(Role::Source)? {
        if is_a_namesake(path) {
            return Ok(Vec::new());
        }
        let is_kin =
            ecosystem::of_source(path).map(|one| one.name) == gone.language().map(|one| one.name);
        let is_changed = files.iter().any(|file| file.path() == path);
        if is_kin && !is_changed && imports(text, &stem.to_string_lossy()) {
            let path = path.to_string_lossy().into_owned();
            importers.push(ChangedSource {
                path,
                spoiled: None,
            });
        }
    }
    Ok(importers)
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
    let line = match spoiler {
        Spoiler::Last(line) => return format!("{}\n\n{line}\n", text.trim_end()),
        Spoiler::First(line) => line,
    };
    // The name of the interpreter, a licence and Python's `__future__` have to stay on top.
    let is_heading = |line: &&str| line.starts_with('#') || line.starts_with("//");
    let mut end: usize = text
        .split_inclusive('\n')
        .take_while(is_heading)
        .map(str::len)
        .sum();
    if let Some(at) = text.rfind("\nfrom __future__ import") {
        end = text[at + 1..]
            .find('\n')
            .map_or(text.len(), |length| at + length + 2);
    }
    let (heading, rest) = text.split_at(end);
    let gap = if heading.is_empty() || heading.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    format!("{heading}{gap}{line}\n{rest}")
}
