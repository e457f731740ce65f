//! What a sandboxed command may reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Host, LOGS};
use crate::domain::{Grant, SandboxKind};
use crate::exec::{Access, Fence};
use crate::policy::CREDENTIAL_PATHS;
use crate::workspace::{project_variables, resolve};

/// Download and build caches: the variable that moves each, and its usual place below the home
/// folder. One that does not exist is moved into our own cache.
const CACHES: &[(&str, &str)] = &[
    ("GOCACHE", ".cache/go-build"),
    ("GOMODCACHE", "go/pkg/mod"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("PIP_CACHE_DIR", ".cache/pip"),
    ("npm_config_cache", ".npm"),
    ("YARN_CACHE_FOLDER", ".cache/yarn"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("CCACHE_DIR", ".cache/ccache"),
    ("SCCACHE_DIR", ".cache/sccache"),
    ("GOPLSCACHE", ".cache/gopls"),
];
/// Caches that stay where they are. Their tools' own settings and programs lie beside them.
const FIXED_CACHES: &[&str] = &[
    ".m2/repository",
    ".gradle/caches",
    ".gradle/daemon",
    ".gradle/native",
    ".gradle/.tmp",
    ".gradle/workers",
    ".gradle/notifications",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".cache/pnpm",
    ".cache/node",
    ".cache/deno",
    ".cache/pypoetry/cache",
    ".cache/golangci-lint",
    "go/pkg/sumdb",
    "Library/Caches",
];
const CARGO_CACHES: &[&str] = &[
    "registry",
    "git",
    ".package-cache",
    ".package-cache-mutate",
    ".global-cache",
];

impl Host {
    pub(super) fn temporary_folders(&self) -> Vec<PathBuf> {
        let own = self
            .agent
            .variables
            .get("TMPDIR")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute());
        own.into_iter()
            .chain(["/tmp", "/var/tmp"].map(PathBuf::from))
            .map(|folder| resolve(&folder))
            .collect()
    }

    /// Where checks run on other trees, and leave their reports.
    pub(super) fn proving_ground(&self) -> PathBuf {
        self.agent.dirs.trees(&self.run.id).join(".checks")
    }

    pub(super) fn own_cache(&self) -> PathBuf {
        self.agent.dirs.state.join("cache")
    }

    /// Each movable cache's variable, and its folder if the user has one.
    fn caches(&self) -> impl Iterator<Item = (&'static str, Option<PathBuf>)> {
        let usual = |place: &str| match (
            place.strip_prefix(".cache/"),
            self.agent.variables.get("XDG_CACHE_HOME"),
        ) {
            (Some(name), Some(caches)) => Path::new(caches).join(name),
            _ => self.agent.dirs.home.join(place),
        };
        CACHES.iter().map(move |(variable, place)| {
            (
                *variable,
                Some(
                    self.agent
                        .variables
                        .get(variable)
                        .map_or_else(|| usual(place), PathBuf::from),
                )
                .filter(|folder| folder.is_dir()),
            )
        })
    }

    /// For commands in the copy of the project at `root`.
    pub(super) fn variables_for(&mut self, root: &Path) -> Vec<(String, String)> {
        let is_workdir = root == self.run.place.workdir;
        if let Some(known) = self.variables.as_ref().filter(|_| is_workdir) {
            return known.clone();
        }
        let packages = self
            .packages
            .get_or_insert_with(|| {
                crate::verify::detect(root)
                    .checks
                    .into_iter()
                    .map(|check| check.dir)
                    .collect()
            })
            .clone();
        let packages: BTreeSet<PathBuf> = packages
            .into_iter()
            .chain([PathBuf::new(), self.run.place.subdir.clone()])
            .collect();
        let inherited = |name: &str| self.agent.variables.get(name).map(str::to_owned);
        let mut variables = project_variables(
            &self.run.place.origin,
            root,
            &Vec::from_iter(packages),
            inherited,
        );
        match self.run.settings.sandbox.kind {
            // The image has its own programs.
            SandboxKind::Docker => variables.retain(|(name, _)| name == "PYTHONPATH"),
            SandboxKind::Os => {
                let missing = self.caches().filter(|(_, folder)| folder.is_none());
                variables.extend(missing.map(|(variable, _)| {
                    (
                        variable.to_owned(),
                        self.own_cache()
                            .join(variable.to_lowercase())
                            .display()
                            .to_string(),
                    )
                }));
            }
            SandboxKind::Off => {}
        }
        if is_workdir {
            self.variables = Some(variables.clone());
        }
        variables
    }

    pub(super) fn fence(&mut self, grants: &BTreeSet<Grant>, read_only: bool) -> Fence {
        if self.run.settings.sandbox.kind == SandboxKind::Off {
            return Fence::default();
        }
        let network = grants.contains(&Grant::Network);
        let own = if self.run.place.in_place() {
            self.secret_files()
        } else {
            Vec::new()
        };
        let mut paths = self.machine_paths(network);
        paths.extend(self.workspace_paths(grants, read_only));
        let hidden = self.run.settings.sandbox.hidden.iter().map(|path| {
            path.strip_prefix(&self.run.place.origin)
                .map_or(path.clone(), |inner| self.run.place.workdir.join(inner))
        });
        paths.extend(hidden.map(|path| (path, Access::Hide)));
        if !grants.contains(&Grant::Secrets) {
            let credentials = CREDENTIAL_PATHS
                .iter()
                .map(|path| self.agent.dirs.home.join(path));
            let system = ["/etc/shadow", "/etc/gshadow", "/run/secrets"].map(PathBuf::from);
            // In a worktree, a secret file is there only because `.worktreeinclude` asks for it.
            paths.extend(
                credentials
                    .chain(system)
                    .chain(own)
                    .map(|path| (path, Access::Hide)),
            );
        } else if network {
            paths.extend(
                self.agent
                    .variables
                    .get("SSH_AUTH_SOCK")
                    .map(|socket| (socket.into(), Access::Scratch)),
            );
        }
        Fence { paths, network }
    }

    #[expect(clippy::disallowed_methods)]
    fn machine_paths(&self, network: bool) -> Vec<(PathBuf, Access)> {
        let (dirs, temporary) = (&self.agent.dirs, self.temporary_folders());
        let cargo = self
            .agent
            .variables
            .get("CARGO_HOME")
            .map_or(dirs.home.join(".cargo"), PathBuf::from);
        if network && cargo.is_dir() {
            ["registry", "git"]
                .iter()
                .for_each(|name| _ = std::fs::create_dir_all(cargo.join(name)));
        }
        let caches = self
            .caches()
            .filter_map(|(_, folder)| folder)
            .chain(FIXED_CACHES.iter().map(|place| dirs.home.join(place)));
        let scratch = temporary
            .iter()
            .cloned()
            .chain(caches)
            .chain(CARGO_CACHES.iter().map(|name| cargo.join(name)))
            .chain([self.own_cache()]);
        let mut paths: Vec<_> = scratch.map(|path| (path, Access::Scratch)).collect();
        paths.extend((!temporary.contains(&dirs.home)).then(|| (dirs.home.clone(), Access::Guard)));
        paths.extend([
            (dirs.config.clone(), Access::Guard),
            (dirs.settings(), Access::Hide),
            (dirs.state.clone(), Access::Hide),
        ]);
        paths.extend([
            (dirs.config.join("skills"), Access::Guard),
            (self.folder().join(LOGS), Access::Read),
            (self.proving_ground(), Access::Write),
        ]);
        paths.extend(
            self.run
                .settings
                .sandbox
                .writable
                .iter()
                .map(|path| (path.clone(), Access::Write)),
        );
        paths
    }

    fn workspace_paths(
        &mut self,
        grants: &BTreeSet<Grant>,
        read_only: bool,
    ) -> Vec<(PathBuf, Access)> {
        let (git, place) = (self.git_folders(), &self.run.place);
        let own = if read_only {
            Access::Read
        } else {
            Access::Write
        };
        let mut paths = vec![(place.workdir.clone(), own)];
        let (folders, access) = if place.in_place() {
            (
                git.own,
                if grants.contains(&Grant::Git) {
                    own
                } else {
                    Access::Read
                },
            )
        } else {
            // Out of sight, the checkout cannot stand in for the worktree through an editable install.
            let holds_home = self.agent.dirs.home.starts_with(&place.origin);
            paths.push((
                place.origin.clone(),
                if holds_home {
                    Access::Guard
                } else {
                    Access::Hide
                },
            ));
            paths.extend(
                git.own
                    .into_iter()
                    .filter(|folder| !folder.starts_with(&place.origin))
                    .map(|folder| (folder, Access::Guard)),
            );
            paths.extend(git.objects.into_iter().map(|folder| (folder, Access::Read)));
            (vec![place.workdir.join(".git")], own)
        };
        if !folders.contains(&place.workdir.join(".git")) {
            paths.push((place.workdir.join(".git"), Access::Read));
        }
        for folder in folders {
            // Whoever changes these runs code the next time that the user runs git.
            let guarded = ["config", "config.worktree", "hooks", "objects/info"]
                .map(|name| (folder.join(name), Access::Read));
            paths.push((folder, access));
            paths.extend(guarded.into_iter().filter(|_| access == Access::Write));
        }
        paths.extend(
            self.hook_scripts()
                .into_iter()
                .chain([place.workdir.join(".codeagent")])
                .map(|path| (path, Access::Read)),
        );
        paths
    }
}
