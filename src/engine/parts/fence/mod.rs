//! What a sandboxed command may reach. Nothing is shown but what its work needs.

mod deliveries;
mod machine;
mod own_folders;
mod project;
mod secrets;
mod variables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use deliveries::deliver_named_files;
use machine::{Disclosure, MachinePaths, harmless_settings, movable_caches};
pub use own_folders::OwnFolders;
use project::{
    GitFolders, attributes_for, denied_paths, nested_secret_files, overriding_attributes,
    project_paths,
};
use secrets::FencePaths;
pub use variables::{environment, trusted_search_path, user_of};

use super::SharedContext;
use crate::domain::{Grant, SandboxKind};
use crate::ecosystem::{self, every};
use crate::exec::{Fence, FenceAccess};
use crate::workspace::project_variables;

/// What fences are built from, once it has been looked up.
#[derive(Default)]
pub struct Fencing {
    /// The folders of the project's packages.
    pub packages: Option<Vec<PathBuf>>,
    /// The project's variables, for commands in the workspace itself.
    pub variables: Option<Vec<(String, String)>>,
    /// The files with secret names that the latest scan found no checkpoint to hold.
    pub secret_files: Option<Vec<PathBuf>>,
    survey: Option<FenceSurvey>,
    knows_passwords: bool,
}

/// What is looked up once, as that takes longer than a command does.
struct FenceSurvey {
    machine: MachinePaths,
    git: GitFolders,
    git_settings: FencePaths,
    denied: Vec<PathBuf>,
    /// See [`attributes_for`].
    git_attributes: Option<PathBuf>,
    nested_secrets: Vec<PathBuf>,
}

impl FenceSurvey {
    fn take(shared: &SharedContext, own: &OwnFolders) -> Self {
        let git = GitFolders::find(&shared.run.place.origin);
        let denied = denied_paths(shared);
        let git_attributes = attributes_for(shared, own, &denied);
        let mut git_settings = git.harmless_settings(shared, own);
        if let Some(file) = &git_attributes {
            git_settings.extend(overriding_attributes(shared, own, file));
        }
        Self {
            git_attributes,
            machine: MachinePaths::find(shared, own),
            git_settings,
            git,
            denied,
            nested_secrets: nested_secret_files(shared),
        }
    }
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
        let mut variables = project_variables(
            &place.origin,
            root,
            &Vec::from_iter(packages),
            &inherited,
            &environment(shared).names(),
        );
        match shared.run.settings.sandbox.kind {
            // The image has its own programs.
            SandboxKind::Docker => variables
                .retain(|(name, _)| every(|one| one.container_variables).any(|kept| name == kept)),
            SandboxKind::Os => {
                for (variable, users_folder) in movable_caches(&shared.agent) {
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

    /// Without a sandbox nothing is hidden, but the passwords in settings are still redacted.
    pub fn learn_passwords(&mut self, shared: &SharedContext, own: &OwnFolders) {
        if !self.knows_passwords {
            self.knows_passwords = true;
            GitFolders::find(&shared.run.place.origin).harmless_settings(shared, own);
            user_of(shared, PathBuf::new()).as_user(|user| harmless_settings(shared, user, own));
        }
    }

    /// The variable that points git at the attributes of the latest fence, if it has any.
    pub fn git_variable(&self) -> Option<(String, String)> {
        let file = self.survey.as_ref()?.git_attributes.as_ref()?;
        let setting = format!("core.attributesfile={}", file.display()).replace('\'', r"'\''");
        Some(("GIT_CONFIG_PARAMETERS".into(), format!("'{setting}'")))
    }

    /// The settings have changed, so the next fence is built afresh.
    pub fn forget_survey(&mut self) {
        self.survey = None;
    }

    /// The paths and the network that a command with these grants may reach.
    pub fn fence(
        &mut self,
        shared: &SharedContext,
        own: &OwnFolders,
        grants: &BTreeSet<Grant>,
    ) -> Fence {
        let network = grants.contains(&Grant::Network);
        let disclosure = if !grants.contains(&Grant::Secrets) {
            Disclosure::Nothing
        } else if network {
            Disclosure::Everything
        } else {
            Disclosure::Credentials
        };
        let survey = self
            .survey
            .get_or_insert_with(|| FenceSurvey::take(shared, own));
        let mut paths = survey.machine.entries(disclosure);
        paths.extend(project_paths(shared, &survey.git, grants));
        if let Some(file) = &survey.git_attributes {
            paths.push((file.clone(), FenceAccess::Read));
        }
        let mut hidden = survey.denied.clone();
        if disclosure == Disclosure::Nothing {
            paths.extend_from_slice(&survey.git_settings);
            hidden.extend_from_slice(&survey.nested_secrets);
            let place = &shared.run.place;
            // In a worktree, such a file is there only because `.worktreeinclude` asks for it.
            if place.in_place() {
                hidden.extend(
                    self.secret_files
                        .iter()
                        .flatten()
                        .map(|file| place.workdir.join(file)),
                );
            }
        }
        // Sorted, so that the same files give the same fence, whose mounts are then used again.
        hidden.retain(|path| path.exists());
        hidden.sort();
        hidden.dedup();
        paths.extend(hidden.into_iter().map(|path| (path, FenceAccess::Hide)));
        if disclosure == Disclosure::Everything
            && let Some(socket) = shared.agent.variables.get("SSH_AUTH_SOCK")
        {
            paths.push((socket.into(), FenceAccess::HostRead));
        }
        Fence { paths, network }
    }
}
