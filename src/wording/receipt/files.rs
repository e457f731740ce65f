//! Lists of files, cut to a length that a person will read.

use console::style;

use crate::domain::{DiffStat, Unclear, count};
use crate::wording::text::{one_line, safe, warning};

pub const FILES_MAX: usize = 12;

/// Each file with the lines that it gained and lost.
pub fn stat_lines(files: &[DiffStat]) -> Vec<String> {
    let mut lines = Vec::new();
    for file in files.iter().take(FILES_MAX) {
        lines.push(format!(
            "  {} {} {}",
            one_line(&file.path, 200),
            style(format!("+{}", file.added)).green(),
            style(format!("-{}", file.removed)).red()
        ));
    }
    if files.len() > FILES_MAX {
        let more = count(files.len() - FILES_MAX, "more file");
        lines.push(format!("  and {more}"));
    }
    lines
}

/// The files of which we cannot tell who changed them.
pub fn unclear_lines(files: &[Unclear]) -> Vec<String> {
    if files.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![warning(
        "Either you or the run changed these, so they count as yours:",
    )];
    for Unclear { path, copy } in files.iter().take(FILES_MAX) {
        let line = match copy {
            Some(copy) => format!(
                "  {} (as it was before: {})",
                path.display(),
                copy.display()
            ),
            None => format!("  {}", path.display()),
        };
        lines.push(safe(&line).into_owned());
    }
    if files.len() > FILES_MAX {
        let more = count(files.len() - FILES_MAX, "more file");
        lines.push(format!("  and {more}, which `status --json` lists"));
    }
    lines
}
