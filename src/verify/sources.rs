//! Lists the changed files that a *check* (a test or build command) has to *exercise*, that is, to
//! build or load. That a check has opened a file proves little, as a linter does that too. Where we
//! cannot tell, a *spoiled* tree is built, in which the file has a line that fails when it is built
//! or loaded. A check that still passes on that tree does not exercise the file.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;

use super::changed_file::ChangedFile;
use super::imports::imports;
use super::role_names::FileRole;
use super::roles::RoleFinder;
use crate::domain::{ChangedSource, CheckKind, Trees, Use};
use crate::ecosystem::{self, BreakingLine, Ecosystem, is_named};
use crate::machine::ReadingOrder;
use crate::syntax::ParsedSource;

/// Code in these folders is input for the tests: it is not meant to run, and may be wrong on
/// purpose.
const SAMPLE_FOLDERS: &[&str] = &[
    "testdata",
    "fixtures",
    "__fixtures__",
    "__snapshots__",
    "golden",
];

/// The changed code and tests, each with a spoiled tree if it needs one. A deleted file is
/// represented by those that still import it.
pub fn changed_sources(
    trees: &dyn Trees,
    order: &ReadingOrder,
    files: &[ChangedFile],
    roles: &RoleFinder,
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
        if !matches!(file.role, FileRole::Source | FileRole::Test) || is_sample {
            continue;
        }
        let Some(version) = &file.change.new else {
            sources.extend(importers_of(file, files, roles)?);
            continue;
        };
        if changes_no_code(file) {
            continue;
        }
        let mut spoiled = None;
        // A test only has to be opened, unless the language's own tool compiles it. That tool
        // also opens the tests that it then leaves out of the build.
        let is_compiled = matches!(language.breaking_line, BreakingLine::Last(_));
        // A native check runs a language's own tool, such as `go test`, and not a task or script.
        let is_native = order.checks.iter().any(ecosystem::is_native);
        let is_opening_enough = file.role == FileRole::Test && !(is_compiled && is_native);
        if !is_opening_enough && may_only_be_read(file, language, order, files, roles)? {
            let text = spoil(&file.new, language.breaking_line);
            let version = trees.store(text.as_bytes(), version.mode)?;
            spoiled = Some(trees.update(&order.tree, &[(file.path().to_owned(), Some(version))])?);
        }
        let path = file.path().to_string_lossy().into_owned();
        sources.push(ChangedSource { path, spoiled });
    }
    Ok(sources)
}

/// Whether some check has opened the file, but perhaps only to read it as text.
fn may_only_be_read(
    file: &ChangedFile,
    language: &Ecosystem,
    order: &ReadingOrder,
    files: &[ChangedFile],
    roles: &RoleFinder,
) -> Result<bool> {
    let mut is_requested = false;
    for one in &order.tried {
        match one.now.used.get(&*file.path().to_string_lossy()) {
            None => {}
            Some(Use::Opened) => return Ok(true),
            // A linter or a type checker runs nothing of what it reads.
            Some(_) if one.check.kind < CheckKind::Build => return Ok(true),
            Some(Use::Requested) => is_requested = true,
            Some(Use::Compiled | Use::Loaded) => {}
        }
    }
    if !is_requested {
        return Ok(false);
    }
    // The runner opens files only to load them, but a test may have read this one as text: by its
    // name outside an import, or with a *sweeping* call, one that can reach many files.
    let name = file.name();
    let may_read_it = |test: &str| {
        let may_read_any_source = language
            .sweeping_calls
            .iter()
            .any(|call| test.contains(call));
        may_read_any_source
            || test
                .lines()
                .any(|line| line.contains(&*name) && !imports(line, &name))
    };
    let mut changed_tests = files.iter().filter(|other| other.role == FileRole::Test);
    if changed_tests.any(|test| may_read_it(&test.new)) {
        return Ok(true);
    }
    Ok(roles
        .code(FileRole::Test)?
        .any(|(_, test)| may_read_it(test)))
}

/// The unchanged files that still import a deleted one. They are broken now, so a check has to
/// exercise them.
fn importers_of(
    gone: &ChangedFile,
    files: &[ChangedFile],
    roles: &RoleFinder,
) -> Result<Vec<ChangedSource>> {
    let Some(language) = gone.language() else {
        return Ok(Vec::new());
    };
    // A compiler has a search path, on which it may find the file in a new place.
    let is_compiled = language.interpreters.is_empty();
    let replaces_it = |file| takes_the_place_of(file, gone);
    if gone.role == FileRole::Test || is_compiled || files.iter().any(replaces_it) {
        return Ok(Vec::new());
    }
    let mut importers = Vec::new();
    for (path, text) in roles.code(FileRole::Source)? {
        // With another module of the same name about, an import may mean that one.
        if path != gone.path() && path.iter().any(|part| has_the_stem_of(part, gone)) {
            return Ok(Vec::new());
        }
        let is_same_language =
            ecosystem::of_source(path).is_some_and(|one| one.name == language.name);
        let is_changed = files.iter().any(|file| file.path() == path);
        if is_same_language && !is_changed && imports(text, &gone.stem()) {
            let path = path.to_string_lossy().into_owned();
            importers.push(ChangedSource {
                path,
                spoiled: None,
            });
        }
    }
    Ok(importers)
}

/// Whether imports of `gone` now find `file`, as `util/__init__.py` takes the place of `util.py`.
fn takes_the_place_of(file: &ChangedFile, gone: &ChangedFile) -> bool {
    let folder = gone.path().parent().unwrap_or(gone.path());
    let Ok(inner) = file.path().strip_prefix(folder) else {
        return false;
    };
    let first = inner.iter().next();
    file.change.new.is_some() && first.is_some_and(|first| has_the_stem_of(first, gone))
}

fn has_the_stem_of(name: &OsStr, file: &ChangedFile) -> bool {
    Path::new(name).file_stem() == Some(file.path().file_stem().unwrap_or_default())
}

/// Whether at most comments and formatting have changed.
fn changes_no_code(file: &ChangedFile) -> bool {
    if file.old == file.new {
        return true;
    }
    let old = ParsedSource::parse(file.path(), &file.old);
    let new = ParsedSource::parse(file.path(), &file.new);
    match (old, new) {
        (Some(old), Some(new)) => old.code() == new.code(),
        _ => false,
    }
}

/// The text with the line put in that makes building or loading it fail.
fn spoil(text: &str, spoiler: BreakingLine) -> String {
    let line = match spoiler {
        BreakingLine::Last(line) => return format!("{}\n\n{line}\n", text.trim_end()),
        BreakingLine::First(line) => line,
    };
    // The name of the interpreter, a licence and Python's `__future__` have to stay on top.
    let is_heading = |line: &&str| line.starts_with('#') || line.starts_with("//");
    let mut end: usize = text
        .split_inclusive('\n')
        .take_while(is_heading)
        .map(str::len)
        .sum();
    if let Some(at) = text.rfind("\nfrom __future__ import") {
        let start = at + 1;
        end = match text[start..].find('\n') {
            Some(length) => start + length + 1,
            None => text.len(),
        };
    }
    let (heading, rest) = text.split_at(end);
    let gap = if heading.is_empty() || heading.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    format!("{heading}{gap}{line}\n{rest}")
}
