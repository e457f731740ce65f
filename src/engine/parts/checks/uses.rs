//! Tells from the files that a check opened which of them it has exercised.

use std::collections::BTreeMap;
use std::path::Path;

use crate::domain::{Check, CheckKind, Use};
use crate::ecosystem::{self, BreakingLine, Ecosystem};
use crate::exec::platform::Opens;

/// How the check used each file that it opened, by its path under `root`. `index` is git's index,
/// which was watched too, to tell whether git ran.
pub fn uses(
    check: &Check,
    root: &Path,
    opens: Opens,
    index: Option<&Path>,
) -> BTreeMap<String, Use> {
    let (files, is_certain) = match opens {
        // git reads every file whose date has changed.
        Opens::Seen(files) => {
            let git_ran = files.iter().any(|file| Some(&**file) == index);
            (files, !git_ran && ecosystem::is_native(check))
        }
        Opens::Unknown(files) => (files, false),
    };
    let mut used = BTreeMap::new();
    for file in files.iter().filter(|file| Some(file.as_path()) != index) {
        let Ok(path) = file.strip_prefix(root) else {
            continue;
        };
        let how = match ecosystem::of_source(path) {
            Some(language) => use_by(check, language, file, is_certain),
            None => Use::Opened,
        };
        used.insert(path.to_string_lossy().into_owned(), how);
    }
    used
}

/// `is_certain` tells whether only the check's own tools can have opened the file.
fn use_by(check: &Check, language: &Ecosystem, file: &Path, is_certain: bool) -> Use {
    let how = (language.use_of)(file);
    match how {
        Use::Loaded => how,
        _ if !is_certain || !check.is_for(file) => Use::Opened,
        Use::Compiled => how,
        // A bundler takes in what an interpreter would load.
        _ if check.kind == CheckKind::Build
            && matches!(language.breaking_line, BreakingLine::First(_)) =>
        {
            Use::Compiled
        }
        _ if (language.only_loads)(check) => Use::Requested,
        _ => Use::Opened,
    }
}

/// Counts each file as merely opened, for when another process may have opened it.
pub fn doubt(used: &mut BTreeMap<String, Use>) {
    for how in used.values_mut() {
        *how = Use::Opened;
    }
}
