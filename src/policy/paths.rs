//! Judges one path that is read, written or deleted.

use std::path::{Component, Path, PathBuf};

use super::findings::Findings;
use super::user_rules::{READ_TOOLS, WRITE_TOOLS};

/// Below the home folder. The sandbox hides these too.
pub const CREDENTIAL_PATHS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".bash_history",
    ".zsh_history",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".config/gh",
    ".config/gcloud",
    ".config/glab-cli",
    ".config/git/credentials",
    ".config/op",
    ".config/rclone",
    ".config/google-chrome",
    ".config/chromium",
    ".mozilla",
    ".local/share/keyrings",
    ".local/share/opencode",
    ".claude/.credentials.json",
    ".codex/auth.json",
    "Library/Keychains",
];

const SECRET_NAMES: &[&str] = &[
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".netrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    "credentials.json",
];
const SECRET_EXTENSIONS: &[&str] = &[".pem", ".key", ".p12", ".pfx", ".jks", ".keystore"];
const TEMPLATE_ENDINGS: &[&str] = &[
    ".example",
    ".sample",
    ".template",
    ".dist",
    ".defaults",
    ".schema",
];
const HARMLESS_DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/dev/fd",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// A whole file or folder goes, or is replaced by another.
    Delete,
}

pub fn is_secret_name(path: &Path) -> bool {
    let name = path
        .file_name()
        .map(|name| as_windows_reads(&name.to_string_lossy()));
    let name = name.unwrap_or_default();
    let is_env = name == ".env" || name.starts_with(".env.");
    is_env && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || SECRET_NAMES.contains(&name.as_str())
        || SECRET_EXTENSIONS
            .iter()
            .any(|extension| name.ends_with(extension))
}

/// Windows and macOS ignore case, and Windows also trailing dots and spaces and stream names.
fn as_windows_reads(name: &str) -> String {
    name.split(':')
        .next()
        .unwrap_or(name)
        .trim_end_matches(['.', ' '])
        .to_lowercase()
}

fn has_component(path: &Path, names: &[&str]) -> bool {
    let text = path.to_string_lossy();
    text.split(['/', '\\'])
        .any(|part| names.contains(&as_windows_reads(part).as_str()))
}

fn is_windows_path(text: &str) -> bool {
    let drive = matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    let name = text
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(text)
        .to_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    let port = matches!(
        stem.as_bytes(),
        [b'c', b'o', b'm', b'1'..=b'9'] | [b'l', b'p', b't', b'1'..=b'9']
    );
    drive
        || text.starts_with("\\\\")
        || port
        || stem == "nul"
        || ["con", "prn"].contains(&name.as_str())
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

impl Findings<'_> {
    pub fn judge_tool_read(&mut self, path: &Path) {
        let table = self.table;
        let named = super::intended(table.place, table.home, path);
        let real = table.disk.resolve(&named);
        let opened = table.readable.iter().any(|folder| real.starts_with(folder));
        let inside = real.starts_with(&table.place.workdir) || self.is_scratch(path, &real);
        if is_windows_path(&path.to_string_lossy()) || !inside && !opened {
            return self.add("outside-workspace", &path.to_string_lossy());
        }
        self.judge_read(&named, &real);
        self.add_for_tool("read-workspace", READ_TOOLS, &self.shown(&real));
    }

    /// Returns the real path, relative to the workspace if it lies inside.
    pub fn judge_tool_write(&mut self, path: &Path) -> PathBuf {
        let named = super::intended(self.table.place, self.table.home, path);
        let real = self.table.disk.resolve(&named);
        if self.judge_write(path, &named, &real) {
            self.add_for_tool("write-workspace", WRITE_TOOLS, &self.shown(&real));
        }
        self.shown(&real).into()
    }

    /// `written` is the path as the command has it, and `cwd` is where the command runs.
    pub fn judge_operand(&mut self, written: &Path, cwd: &Path, access: Access) {
        let table = self.table;
        let named = cwd.join(written);
        if named.starts_with("/dev/tcp") || named.starts_with("/dev/udp") {
            return self.add("network", "");
        }
        if HARMLESS_DEVICES
            .iter()
            .any(|device| normalize(&named).starts_with(device))
        {
            return;
        }
        // Deleting a link leaves its target alone, unless a slash follows it.
        let follows = access != Access::Delete || written.to_string_lossy().ends_with(['/', '.']);
        let real = match (named.parent(), named.file_name()) {
            (Some(parent), Some(name)) if !follows => table.disk.resolve(parent).join(name),
            _ => table.disk.resolve(&named),
        };
        if access == Access::Read {
            return self.judge_read(&named, &real);
        }
        self.changes = true;
        let from_scratch = !cwd.starts_with(&table.place.workdir) && self.is_scratch(cwd, cwd);
        let written = if from_scratch { &named } else { written };
        if !self.judge_write(written, &named, &real) {
            return;
        }
        if access == Access::Delete {
            self.judge_delete(&real);
        } else if !table.disk.is_folder(&real) {
            self.judge_overwrite(&real);
        }
    }

    fn judge_read(&mut self, named: &Path, real: &Path) {
        let table = self.table;
        let is_secret = |path: &Path| {
            let in_home = path.strip_prefix(table.home).ok();
            is_secret_name(path)
                || in_home.is_some_and(|path| CREDENTIAL_PATHS.iter().any(|c| path.starts_with(c)))
                || path.starts_with("/proc") && path.ends_with("environ")
                || path == Path::new("/etc/shadow")
        };
        let shown = self.shown(real);
        if self.is_own(real) && !table.readable.iter().any(|folder| real.starts_with(folder)) {
            self.add("own-state", &shown);
        } else if is_secret(named) || is_secret(real) {
            self.add_for_tool("read-secret", READ_TOOLS, &shown);
        } else {
            self.tighten(READ_TOOLS, &shown);
        }
    }

    /// Returns whether no built-in rule objects.
    fn judge_write(&mut self, written: &Path, named: &Path, real: &Path) -> bool {
        let place = self.table.place;
        let shown = self.shown(real);
        let objection = match real.strip_prefix(&place.workdir) {
            _ if is_windows_path(&written.to_string_lossy()) => {
                self.add("windows-path", &written.to_string_lossy());
                return false;
            }
            Ok(inner) if has_component(inner, &[".git", "git~1"]) => Some("git-internals"),
            Ok(inner) if has_component(inner, &[".codeagent"]) => Some("own-state"),
            _ if self.is_own(real) => Some("own-state"),
            Ok(_) if is_secret_name(real) || is_secret_name(named) => Some("write-secret"),
            Ok(_) => None,
            Err(_) if real.starts_with(&place.origin) => Some("original-checkout"),
            Err(_) if self.is_scratch(written, real) => None,
            Err(_) => Some("write-outside"),
        };
        match objection {
            Some(rule) => self.add(rule, &shown),
            None => self.tighten(WRITE_TOOLS, &shown),
        }
        objection.is_none()
    }

    fn judge_delete(&mut self, real: &Path) {
        let table = self.table;
        let precious = [table.home, &table.place.origin, &table.place.workdir];
        let mut precious = precious
            .into_iter()
            .chain(table.own.iter().chain(table.scratch).map(AsRef::as_ref));
        if real == table.place.workdir {
            self.add("git-internals", ".git");
        } else if precious.any(|folder| folder.starts_with(real)) {
            self.add("write-outside", &self.shown(real));
        } else if real.starts_with(&table.place.workdir) {
            self.judge_unsaved(real, |_| true);
        }
    }

    fn is_own(&self, real: &Path) -> bool {
        let own = self.table.own;
        let workdir = &self.table.place.workdir;
        // A worktree lies inside our state folder; in place, it may be the other way round.
        own.iter().any(|own| {
            real.starts_with(own) && !(real.starts_with(workdir) && workdir.starts_with(own))
        })
    }

    /// A temporary folder counts only when it is named outright: a repository that itself lies
    /// in one must not reach its neighbours through `..` or a link.
    fn is_scratch(&self, written: &Path, real: &Path) -> bool {
        let table = self.table;
        let outright = written.is_absolute() && !written.starts_with(&table.place.workdir);
        let within = |folder: &PathBuf| {
            real.starts_with(folder)
                && !(real.starts_with(table.home) && table.home.starts_with(folder))
        };
        outright && !self.is_own(real) && table.scratch.iter().any(within)
    }

    pub(super) fn shown(&self, real: &Path) -> String {
        real.strip_prefix(&self.table.place.workdir)
            .unwrap_or(real)
            .to_string_lossy()
            .into_owned()
    }
}
