//! Judges one path that is read, written or deleted.
//!
//! A path comes in three forms: `written` is as the call has it, `named` is that made absolute,
//! and `real` is that with its symlinks followed.

use std::path::{Path, PathBuf};

use super::findings::RuleFindings;
use super::path_names::{has_component, is_windows_path, normalize};
use super::rule_id::RuleId;
use super::secrets::{CREDENTIAL_PATHS, is_secret_name};
use super::table::{Located, intended};

const HARMLESS_DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/dev/fd",
];

/// What a command does with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum PathAccess {
    Read,
    Write,
    /// A whole file or folder goes, or is replaced by another.
    Delete,
}

impl RuleFindings<'_> {
    /// Judges the path that a file tool reads.
    pub fn judge_tool_read(&mut self, path: &Path) {
        let table = self.table;
        let named = intended(table.place, table.home, path);
        let written = path.to_string_lossy();
        let real = match table.disk.locate(&named) {
            Some(located) if !is_windows_path(&written) => located.real,
            _ => return self.add(RuleId::OutsideWorkspace, &written),
        };
        self.judge_content(&named, &real);
        self.add_for_tool(
            RuleId::ReadWorkspace.rule(),
            &self.table.path_tools.reading,
            &self.shown(&real),
        );
    }

    /// Judges a path that a file tool writes. Returns the real path, relative to the workspace if
    /// it lies inside.
    pub fn judge_tool_write(&mut self, path: &Path) -> PathBuf {
        let named = intended(self.table.place, self.table.home, path);
        let located = self.table.disk.locate(&named);
        let Located { real, is_writable } =
            located.unwrap_or_else(|| Located::read_only(self.table.disk.resolve(&named)));
        if self.judge_write(path, &named, &real) {
            if !is_writable {
                self.add(RuleId::WriteOutside, &self.shown(&real));
            }
            self.add_for_tool(
                RuleId::WriteWorkspace.rule(),
                &self.table.path_tools.writing,
                &self.shown(&real),
            );
        }
        self.shown(&real).into()
    }

    /// Judges a path that a shell command names. `cwd` is where the command runs.
    pub fn judge_operand(&mut self, written: &Path, cwd: &Path, access: PathAccess) {
        let table = self.table;
        let named = cwd.join(written);
        if named.starts_with("/dev/tcp") || named.starts_with("/dev/udp") {
            return self.add(RuleId::Network, "");
        }
        if HARMLESS_DEVICES
            .iter()
            .any(|device| normalize(&named).starts_with(device))
        {
            return;
        }
        // Deleting a link leaves its target alone, unless a slash follows it.
        let follows =
            access != PathAccess::Delete || written.to_string_lossy().ends_with(['/', '.']);
        let real = match (named.parent(), named.file_name()) {
            (Some(parent), Some(name)) if !follows => table.disk.resolve(parent).join(name),
            _ => table.disk.resolve(&named),
        };
        if access == PathAccess::Read {
            return self.judge_read(&named, &real);
        }
        self.changes = true;
        if access == PathAccess::Write && table.disk.is_dependency(&real) {
            self.patched = Some(self.shown(&real));
        }
        let from_scratch = !cwd.starts_with(&table.place.workdir) && self.is_scratch(cwd, cwd);
        let written = if from_scratch { &named } else { written };
        if !self.judge_write(written, &named, &real) {
            return;
        }
        if access == PathAccess::Delete {
            self.judge_delete(&real);
        } else if !table.disk.is_folder(&real) {
            self.judge_overwrite(&real);
        }
    }

    fn judge_read(&mut self, named: &Path, real: &Path) {
        let is_readable = self
            .table
            .readable
            .iter()
            .any(|folder| real.starts_with(folder));
        if self.is_own(real) && !is_readable {
            self.add(RuleId::OwnState, &self.shown(real));
        } else {
            self.judge_content(named, real);
        }
    }

    /// Judges the reading of a file that is within reach: it may be a secret, or under a user's rule.
    fn judge_content(&mut self, named: &Path, real: &Path) {
        let table = self.table;
        let is_secret = |path: &Path| {
            let in_home = path.strip_prefix(table.home).ok();
            is_secret_name(path)
                || in_home.is_some_and(|path| CREDENTIAL_PATHS.iter().any(|c| path.starts_with(c)))
                || path.starts_with("/proc") && path.ends_with("environ")
                || path == Path::new("/etc/shadow")
        };
        let shown = self.shown(real);
        if is_secret(named) || is_secret(real) {
            self.add_for_tool(
                RuleId::ReadSecret.rule(),
                &self.table.path_tools.reading,
                &shown,
            );
        } else {
            self.tighten(&self.table.path_tools.reading, &shown);
        }
    }

    /// Returns whether no built-in rule objects.
    fn judge_write(&mut self, written: &Path, named: &Path, real: &Path) -> bool {
        let place = self.table.place;
        let shown = self.shown(real);
        let objection = match real.strip_prefix(&place.workdir) {
            _ if is_windows_path(&written.to_string_lossy()) => {
                self.add(RuleId::WindowsPath, &written.to_string_lossy());
                return false;
            }
            Ok(inner) if has_component(inner, &[".git", "git~1"]) => Some(RuleId::GitInternals),
            Ok(inner) if has_component(inner, &[".codeagent"]) => Some(RuleId::OwnState),
            _ if self.is_own(real) => Some(RuleId::OwnState),
            Ok(_) if is_secret_name(real) || is_secret_name(named) => Some(RuleId::WriteSecret),
            Ok(_) => None,
            Err(_) if real.starts_with(&place.origin) => Some(RuleId::OriginalCheckout),
            Err(_) if self.is_scratch(written, real) => None,
            Err(_) => Some(RuleId::WriteOutside),
        };
        match objection {
            Some(rule) => self.add(rule, &shown),
            None => self.tighten(&self.table.path_tools.writing, &shown),
        }
        objection.is_none()
    }

    fn judge_delete(&mut self, real: &Path) {
        let table = self.table;
        let place = table.place;
        let goes_with_it = |folder: &PathBuf| folder.starts_with(real);
        let takes_a_vital_folder = table.home.starts_with(real)
            || goes_with_it(&place.origin)
            || goes_with_it(&place.workdir)
            || table.own.iter().chain(table.scratch).any(goes_with_it);
        if real == place.workdir {
            self.add(RuleId::GitInternals, ".git");
        } else if takes_a_vital_folder {
            self.add(RuleId::WriteOutside, &self.shown(real));
        } else if real.starts_with(&place.workdir) {
            self.judge_unsaved(real, |_| true);
        }
    }

    /// Whether the path lies in codeagent's own state or settings.
    fn is_own(&self, real: &Path) -> bool {
        let own = self.table.own;
        let workdir = &self.table.place.workdir;
        own.iter().any(|own| {
            // A worktree and the run's temporary folder lie inside our state folder. In place, it
            // may be the other way round.
            let is_the_runs =
                |folder: &PathBuf| real.starts_with(folder) && folder.starts_with(own);
            real.starts_with(own)
                && !is_the_runs(workdir)
                && !self.table.scratch.iter().any(is_the_runs)
        })
    }

    /// Whether the path lies in a temporary or opened folder. It counts only when it is named
    /// outright: a repository that itself lies in one must not reach its neighbours through `..` or
    /// a link.
    fn is_scratch(&self, written: &Path, real: &Path) -> bool {
        let table = self.table;
        let outright = written.is_absolute() && !written.starts_with(&table.place.workdir);
        let within = |folder: &PathBuf| {
            real.starts_with(folder)
                && !(real.starts_with(table.home) && table.home.starts_with(folder))
        };
        outright && !self.is_own(real) && table.scratch.iter().any(within)
    }

    /// The path as reasons and the user's rules have it: relative to the workspace if it lies
    /// inside.
    pub(super) fn shown(&self, real: &Path) -> String {
        real.strip_prefix(&self.table.place.workdir)
            .unwrap_or(real)
            .to_string_lossy()
            .into_owned()
    }
}
