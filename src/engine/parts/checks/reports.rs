//! Finds the reports that a check has written.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::domain::{Check, CheckKind};
use crate::ecosystem;

const REPORT_BYTES_MAX: u64 = 64 << 20;
const REPORTS_DEPTH_MAX: usize = 3;

/// The JUnit reports that this run of a check wrote: the one that we asked for, or else those in
/// the usual places.
pub fn junit_reports(
    folder: &Path,
    asked_for: PathBuf,
    since: SystemTime,
    check: &Check,
) -> Vec<String> {
    let is_fresh = |path: &PathBuf| {
        let is_recent = |found: std::fs::Metadata| {
            found.is_file()
                && found.len() < REPORT_BYTES_MAX
                && found.modified().is_ok_and(|at| at >= since)
        };
        path.extension() == Some("xml".as_ref()) && path.symlink_metadata().is_ok_and(is_recent)
    };
    let mut reports = vec![asked_for];
    if !is_fresh(&reports[0]) && check.kind >= CheckKind::Check {
        for module in modules(folder) {
            for name in ecosystem::every(|one| one.report_folders) {
                reports.extend(paths_in(&module.join(name)));
            }
        }
    }
    reports.retain(is_fresh);
    reports.iter().flat_map(std::fs::read_to_string).collect()
}

/// `folder` itself, and the folders below it that have a manifest.
fn modules(folder: &Path) -> Vec<PathBuf> {
    let is_source_folder = |entry: &walkdir::DirEntry| {
        entry.file_type().is_dir()
            && !entry.path().ends_with(".git")
            && !ecosystem::is_rebuilt(entry.path())
    };
    let walk = walkdir::WalkDir::new(folder).max_depth(REPORTS_DEPTH_MAX);
    let mut modules = Vec::new();
    for entry in walk.into_iter().filter_entry(is_source_folder).flatten() {
        if entry.depth() == 0 || paths_in(entry.path()).any(|path| ecosystem::is_manifest(&path)) {
            modules.push(entry.into_path());
        }
    }
    modules
}

/// Nothing, if the folder cannot be read.
fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}
