//! What a sandboxed command may reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::SharedContext;
use crate::domain::{Grant, Mode, RunSpec, SandboxKind};
use crate::ecosystem::{self, every};
use crate::engine::Agent;
use crate::exec::{Fence, FenceAccess};
use crate::policy::{CREDENTIAL_PATHS, is_secret_name};
use crate::workspace::{Origin, ignored_paths, project_variables};

/// What fences are built from, once it has been looked up.
#[derive(Default)]
pub struct Fencing {
    /// The folders of the project's packages.
    pub packages: Option<Vec<PathBuf>>,
    /// The project's variables, for commands in the workspace itself.
    pub variables: Option<Vec<(String, String)>>,
    /// The files with secret names that no checkpoint holds.
    pub secret_files: Option<Vec<PathBuf>>,
    git: Option<GitFolders>,
}

/// Where the user's repository keeps its data.
#[derive(Clone, Default)]
struct GitFolders {
    own: Vec<PathBuf>,
    objects: Vec<PathBuf>,
}

/// Each movable cache's variable, and its folder if the user has one. A cache without a folder
/// moves into our own.
fn caches(agent: &Agent) -> Vec<(&'static str, Option<PathBuf>)> {
    let mut caches = Vec::new();
    for (variable, place) in every(|one| one.movable_caches) {
        let shared = place
            .strip_prefix(".cache/")
            .zip(agent.variables.get("XDG_CACHE_HOME"));
        let folder = match (agent.variables.get(variable), shared) {
            (Some(own), _) => PathBuf::from(own),
            (None, Some((name, caches))) => Path::new(caches).join(name),
            (None, None) => agent.dirs.home.join(place),
        };
        let existing = if folder.is_dir() { Some(folder) } else { None };
        caches.push((*variable, existing));
    }
    caches
}

impl Fencing {
    /// The project's variables, for commands in its copy at `root`.
    pub fn variables_for(&mut self, shared: &SharedContext, root: &Path) -> Vec<(String, String)> {
        let place = &shared.run.place;
        let is_workdir = root == place.workdir;
        if is_workdir && let Some(known) = &self.variables {
            return known.clone();
        }
        let detected = self.packages.get_or_insert_with(|| {
            ecosystem::detect(root, &shared.search_path(&[]))
                .checks
                .into_iter()
                .map(|check| check.dir)
                .collect()
        });
        let mut packages = BTreeSet::from([PathBuf::new(), place.subdir.clone()]);
        packages.extend(detected.iter().cloned());
        let inherited = |name: &str| shared.agent.variables.get(name).map(str::to_owned);
        let mut variables =
            project_variables(&place.origin, root, &Vec::from_iter(packages), &inherited);
        match shared.run.settings.sandbox.kind {
            // The image has its own programs.
            SandboxKind::Docker => variables
                .retain(|(name, _)| every(|one| one.container_variables).any(|kept| name == kept)),
            SandboxKind::Os => {
                for (variable, users_folder) in caches(&shared.agent) {
                    if users_folder.is_none() {
                        let folder = shared.own_cache().join(variable.to_lowercase());
                        variables.push((variable.to_owned(), folder.display().to_string()));
                    }
                }
            }
            SandboxKind::Off => {}
        }
        if is_workdir {
            self.variables = Some(variables.clone());
        }
        variables
    }

    /// The paths and the network that a command with these grants may reach.
    pub fn fence(&mut self, shared: &SharedContext, grants: &BTreeSet<Grant>) -> Fence {
        let RunSpec {
            settings, place, ..
        } = &shared.run;
        if settings.sandbox.kind == SandboxKind::Off {
            return Fence::default();
        }
        let network = grants.contains(&Grant::Network);
        let mut paths = machine_paths(shared, network);
        paths.extend(self.workspace_paths(shared, grants));
        let mut hidden = Vec::new();
        for path in &settings.sandbox.hidden {
            hidden.push(match path.strip_prefix(&place.origin) {
                Ok(inner) => place.workdir.join(inner),
                Err(_) => path.clone(),
            });
        }
        if !grants.contains(&Grant::Secrets) {
            hidden.extend(
                CREDENTIAL_PATHS
                    .iter()
                    .map(|path| shared.agent.dirs.home.join(path)),
            );
            hidden.extend(["/etc/shadow", "/etc/gshadow", "/run/secrets"].map(PathBuf::from));
            // In a worktree, a secret file is there only because `.worktreeinclude` asks for it.
            if place.in_place() {
                hidden.extend(self.find_secret_files(&place.workdir));
            }
        }
        paths.extend(hidden.into_iter().map(|path| (path, FenceAccess::Hide)));
        if network
            && grants.contains(&Grant::Secrets)
            && let Some(socket) = shared.agent.variables.get("SSH_AUTH_SOCK")
        {
            paths.push((socket.into(), FenceAccess::Scratch));
        }
        Fence { paths, network }
    }

    fn find_secret_files(&mut self, root: &Path) -> Vec<PathBuf> {
        let known = self.secret_files.get_or_insert_with(|| {
            let mut ignored = ignored_paths(root, root);
            ignored.retain(|path| is_secret_name(path));
            ignored
        });
        known
            .iter()
            .map(|path| root.join(path))
            .filter(|path| path.is_file())
            .collect()
    }

    /// The access to the workspace, the user's checkout and their git folders.
    fn workspace_paths(
        &mut self,
        shared: &SharedContext,
        grants: &BTreeSet<Grant>,
    ) -> Vec<(PathBuf, FenceAccess)> {
        let place = &shared.run.place;
        let git = self
            .git
            .get_or_insert_with(|| match Origin::open(&place.origin) {
                Ok(origin) => GitFolders {
                    own: origin.git_folders(),
                    objects: origin.object_folders(),
                },
                Err(_) => GitFolders::default(),
            });
        let read_only = shared.run.settings.permissions.mode == Mode::ReadOnly;
        let own = if read_only {
            FenceAccess::Read
        } else {
            FenceAccess::Write
        };
        let mut paths = vec![(place.workdir.clone(), own)];
        let dot_git = place.workdir.join(".git");
        let mut folders = git.own.clone();
        let mut access = if grants.contains(&Grant::Git) {
            own
        } else {
            FenceAccess::Read
        };
        if !place.in_place() {
            paths.extend(checkout_paths(shared, git));
            folders = vec![dot_git.clone()];
            access = own;
        }
        if !folders.contains(&dot_git) {
            paths.push((dot_git, FenceAccess::Read));
        }
        for folder in folders {
            paths.push((folder.clone(), access));
            if access == FenceAccess::Write {
                // Whoever changes these runs code the next time that the user runs git.
                for name in ["config", "config.worktree", "hooks", "objects/info"] {
                    paths.push((folder.join(name), FenceAccess::Read));
                }
            }
        }
        for script in shared.hook_scripts() {
            paths.push((script, FenceAccess::Read));
        }
        paths.push((place.workdir.join(".codeagent"), FenceAccess::Read));
        paths
    }
}

/// The access that a run in a worktree has to the user's checkout and repository.
fn checkout_paths(shared: &SharedContext, git: &GitFolders) -> Vec<(PathBuf, FenceAccess)> {
    let origin = &shared.run.place.origin;
    // Out of sight, the checkout cannot stand in for the worktree through an editable install.
    let holds_home = shared.agent.dirs.home.starts_with(origin);
    let access = if holds_home {
        FenceAccess::Guard
    } else {
        FenceAccess::Hide
    };
    let mut paths = vec![(origin.clone(), access)];
    for folder in &git.own {
        if !folder.starts_with(origin) {
            paths.push((folder.clone(), FenceAccess::Guard));
        }
    }
    for folder in &git.objects {
        paths.push((folder.clone(), FenceAccess::Read));
    }
    paths
}

/// The access to what lies outside the project: caches, the home folder and our own folders.
fn machine_paths(shared: &SharedContext, network: bool) -> Vec<(PathBuf, FenceAccess)> {
    let Agent {
        dirs, variables, ..
    } = &shared.agent;
    let temporary = shared.temporary_folders();
    let mut scratch = temporary.clone();
    scratch.extend(
        caches(&shared.agent)
            .into_iter()
            .filter_map(|(_, folder)| folder),
    );
    scratch.extend(every(|one| one.fixed_caches).map(|place| dirs.home.join(place)));
    for tool in ecosystem::ALL
        .iter()
        .filter_map(|one| one.tool_home.as_ref())
    {
        let home = match variables.get(tool.variable) {
            Some(own) => PathBuf::from(own),
            None => dirs.home.join(tool.place),
        };
        if network && home.is_dir() {
            for name in tool.cache_folders {
                _ = std::fs::create_dir_all(home.join(name));
            }
        }
        let names = tool.cache_folders.iter().chain(tool.cache_files);
        scratch.extend(names.map(|name| home.join(name)));
    }
    scratch.push(shared.own_cache());
    let mut paths: Vec<_> = scratch
        .into_iter()
        .map(|path| (path, FenceAccess::Scratch))
        .collect();
    if !temporary.contains(&dirs.home) {
        paths.push((dirs.home.clone(), FenceAccess::Guard));
    }
    paths.extend([
        (dirs.config.clone(), FenceAccess::Guard),
        (dirs.settings(), FenceAccess::Hide),
        (dirs.state.clone(), FenceAccess::Hide),
        (dirs.config.join("skills"), FenceAccess::Guard),
        (shared.logs(), FenceAccess::Read),
    ]);
    // A container is kept for each fence, and the checks need the one that the model has worked in.
    if shared.run.settings.sandbox.kind == SandboxKind::Docker {
        paths.push((shared.proving_ground(), FenceAccess::Write));
    }
    let writable = &shared.run.settings.sandbox.writable;
    paths.extend(
        writable
            .iter()
            .map(|path| (path.clone(), FenceAccess::Write)),
    );
    paths
}
