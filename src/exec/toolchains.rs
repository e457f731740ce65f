//! Finds what has to be shown for the programs on the PATH to work: their folders, what those link
//! to, and the prefixes that they were installed in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::policy::normalize;

/// They hold thousands of links, which stay within the system.
const DISTRIBUTION_FOLDERS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// A folder that holds one of these, beside its programs, is an installation.
const INSTALLATION_MARKS: &[&str] = &[
    "lib",
    "lib64",
    "libexec",
    "versions",
    "installs",
    "conda-meta",
    "pyvenv.cfg",
];
/// What is shown of a prefix that holds other things as well.
const PARTS_OF_A_PREFIX: &[&str] = &["lib", "lib64", "libexec", "include"];
/// Where version managers keep their installations, some of which can be links to elsewhere.
const VERSION_FOLDERS: &[&str] = &["toolchains", "versions", "installs"];
const LINKS_MAX: usize = 16;

/// Who could have made the links in a folder of programs.
#[derive(Clone, Copy, PartialEq)]
pub enum LinkAuthor {
    User,
    /// The model or a cloned repository. Such a link shows an installation, and never just any file.
    Project,
}

pub struct ToolchainFinder<'a> {
    home: &'a Path,
    shown: BTreeSet<PathBuf>,
    searched: BTreeSet<PathBuf>,
}

impl<'a> ToolchainFinder<'a> {
    pub fn new(home: &'a Path) -> Self {
        Self {
            home,
            shown: BTreeSet::new(),
            searched: BTreeSet::new(),
        }
    }

    pub fn into_paths(mut self) -> BTreeSet<PathBuf> {
        for folder in self.shown.clone() {
            self.add_linked_versions(&folder);
        }
        self.shown
    }

    /// Adds a folder or file that a variable or a convention names.
    pub fn add_known(&mut self, path: PathBuf) {
        self.shown.insert(path);
    }

    /// Adds a folder on the user's PATH.
    pub fn add_program_folder(&mut self, folder: &Path) {
        let is_the_distributions = DISTRIBUTION_FOLDERS.iter().any(|known| folder == *known);
        if is_the_distributions || !folder.is_absolute() {
            return;
        }
        let Ok(real) = folder.canonicalize() else {
            return;
        };
        if self.home.starts_with(&real) {
            return;
        }
        self.shown.insert(folder.to_owned());
        for prefix in [folder.parent(), real.parent()].into_iter().flatten() {
            self.add_prefix(prefix);
        }
        self.follow_links_in(&real, LinkAuthor::User);
    }

    /// Adds the installations that were linked into a version manager's folder, as by
    /// `rustup toolchain link`.
    fn add_linked_versions(&mut self, manager: &Path) {
        for name in VERSION_FOLDERS {
            // Some have a folder for each tool, and the versions in those.
            let versions = walkdir::WalkDir::new(manager.join(name))
                .min_depth(1)
                .max_depth(2);
            for entry in versions.into_iter().flatten() {
                if entry.path_is_symlink()
                    && let Ok(real) = entry.path().canonicalize()
                    && !real.starts_with(manager)
                    && self.is_installation(&real)
                {
                    self.follow_links_in(&real.join("bin"), LinkAuthor::User);
                    self.shown.insert(real);
                }
            }
        }
    }

    /// Adds what the links in a folder of programs lead to.
    pub fn follow_links_in(&mut self, folder: &Path, author: LinkAuthor) {
        if !self.searched.insert(folder.to_owned()) {
            return;
        }
        let Ok(entries) = folder.read_dir() else {
            return;
        };
        for entry in entries.flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.follow_link(entry.path(), author);
            }
        }
    }

    fn follow_link(&mut self, mut link: PathBuf, author: LinkAuthor) {
        for _ in 0..LINKS_MAX {
            let (Some(folder), Ok(target)) = (link.parent(), link.read_link()) else {
                return;
            };
            link = normalize(&folder.join(target));
            let is_shown = link.ancestors().any(|above| self.shown.contains(above));
            if is_shown || link.starts_with("/usr") || !link.is_file() {
                continue;
            }
            // A program lies in its installation's `bin`, or at its top.
            let folder = link.parent().unwrap_or(&link).to_owned();
            let prefix = match folder.parent() {
                Some(prefix) if folder.ends_with("bin") => prefix,
                _ => &folder,
            };
            let is_credible = author == LinkAuthor::User || folder.ends_with("bin");
            if is_credible && self.is_installation(prefix) {
                self.shown.insert(prefix.to_owned());
                self.follow_links_in(&folder, LinkAuthor::User);
            } else if author == LinkAuthor::User {
                self.shown.insert(link.clone());
                if folder.ends_with("bin") {
                    self.add_prefix(prefix);
                }
            }
        }
    }

    fn add_prefix(&mut self, prefix: &Path) {
        if self.is_installation(prefix) {
            self.shown.insert(prefix.to_owned());
            return;
        }
        for part in PARTS_OF_A_PREFIX {
            if prefix.join(part).is_dir() {
                self.shown.insert(prefix.join(part));
            }
        }
    }

    /// Whether all of a folder is one piece of software, and none of it a person's own.
    fn is_installation(&self, prefix: &Path) -> bool {
        let Ok(prefix) = prefix.canonicalize() else {
            return false;
        };
        let is_shared = self.home.starts_with(&prefix) || prefix == self.home.join(".local");
        let has = |mark: &&str| prefix.join(mark).exists();
        let is_an_environment = ["pyvenv.cfg", "conda-meta"].iter().any(has);
        !is_shared
            && INSTALLATION_MARKS.iter().any(has)
            && (is_an_environment || !self.is_in_a_project(&prefix))
    }

    fn is_in_a_project(&self, path: &Path) -> bool {
        let mut above = path
            .ancestors()
            .take_while(|folder| !self.home.starts_with(folder));
        let Some(clone) = above.find(|folder| folder.join(".git").exists()) else {
            return false;
        };
        // Version managers are clones too, in folders such as `~/.pyenv`.
        let name = clone.file_name().unwrap_or_default().to_string_lossy();
        let has_versions = VERSION_FOLDERS
            .iter()
            .any(|folder| clone.join(folder).is_dir());
        !(name.starts_with('.') && (has_versions || clone.join("libexec").is_dir()))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn programs_bring_their_installations_and_nothing_of_a_persons_own() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        for file in [
            "bin/mine",
            "notes/diary",
            ".local/lib/x",
            ".local/share/keyrings/login",
            ".local/share/tools/ruff/pyvenv.cfg",
            ".local/share/tools/ruff/bin/ruff",
            "pythons/3.13/bin/python",
            "pythons/3.13/lib/os.py",
            "pythons/3.9/bin/python",
            "pythons/3.9/lib/os.py",
            ".pyenv/.git/HEAD",
            ".pyenv/shims/python",
            ".pyenv/versions/x",
            "go/bin/gopls",
            "go/src/private/main.go",
            "code/app/.git/HEAD",
            "code/app/bin/app",
            "code/app/lib/app.rb",
            "code/cli/target/cli",
            ".dotfiles/.git/HEAD",
            ".dotfiles/bin/up",
            ".dotfiles/lib/up.sh",
            "notes/lib/x",
            "code/app/api/bin/api",
            "code/app/api/lib/api.rb",
        ] {
            fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
            fs::write(home.join(file), "").unwrap();
        }
        for (link, target) in [
            (".local/bin/ruff", ".local/share/tools/ruff/bin/ruff"),
            (
                ".local/share/tools/ruff/bin/python",
                "pythons/3.13/bin/python",
            ),
            (".local/bin/cli", "code/cli/target/cli"),
            ("work/.venv/bin/python", "pythons/3.9/bin/python"),
            ("work/.venv/bin/planted", "notes/diary"),
            ("work/.venv/bin/other", "code/app/bin/app"),
        ] {
            fs::create_dir_all(home.join(link).parent().unwrap()).unwrap();
            symlink(home.join(target), home.join(link)).unwrap();
        }
        let mut finder = ToolchainFinder::new(&home);
        finder.follow_links_in(&home.join("work/.venv/bin"), LinkAuthor::Project);
        for folder in [
            "",
            "bin",
            ".local/bin",
            ".pyenv/shims",
            "go/bin",
            "code/app/bin",
            "code/app/api/bin",
            ".dotfiles/bin",
            "gone",
        ] {
            finder.add_program_folder(&home.join(folder));
        }
        let expected = [
            ".dotfiles/bin",
            ".dotfiles/lib",
            "code/app/api/bin",
            "code/app/api/lib",
            ".local/bin",
            ".local/lib",
            ".local/share/tools/ruff",
            ".pyenv",
            ".pyenv/shims",
            "bin",
            "code/app/bin",
            "code/app/lib",
            "code/cli/target/cli",
            "go/bin",
            "pythons/3.13",
            "pythons/3.9",
        ];
        assert_eq!(
            finder.into_paths(),
            expected.map(|path| home.join(path)).into()
        );
    }
}
