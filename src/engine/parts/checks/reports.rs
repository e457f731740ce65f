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
        // A module is a folder with a manifest.
        let has_manifest = |folder: &Path| {
            let mut entries = folder.read_dir().into_iter().flatten().flatten();
            entries.any(|entry| ecosystem::is_manifest(&entry.path()))
        };
        let walk = walkdir::WalkDir::new(folder)
            .max_depth(REPORTS_DEPTH_MAX)
            .into_iter();
        let folders = walk.filter_entry(|entry| {
            entry.file_type().is_dir()
                && !entry.path().ends_with(".git")
                && !ecosystem::is_rebuilt(entry.path())
        });
        for module in folders
            .flatten()
            .filter(|entry| entry.depth() == 0 || has_manifest(entry.path()))
        {
            for name in ecosystem::every(|one| one.report_folders) {
                let entries = module
                    .path()
                    .join(name)
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten();
                reports.extend(entries.map(|entry| entry.path()));
            }
        }
    }
    reports.retain(is_fresh);
    reports.iter().flat_map(std::fs::read_to_string).collect()
}
