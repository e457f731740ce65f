//! Puts a request to the permission table, and answers the table's questions about the disk.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Commands, RunFiles, SharedContext};
use crate::domain::*;
use crate::machine::{Ledger, State};
use crate::policy::{AccessRequest, Disk, Located, Table, normalize};
use crate::workspace::{self, Objects, Origin, Workspace};

/// How many paths one shell pattern is expanded to.
const EXPANDED_MAX: usize = 100_000;

/// Decides whether a tool call or a check may run.
pub struct Judge<'a> {
    pub shared: &'a SharedContext,
    commands: &'a mut Commands,
    /// Without a run that keeps checkpoints, everything in the checkout is the user's.
    run: Option<(&'a mut RunFiles, &'a State)>,
    /// Without a run: a view of the checkout, and the folder that holds its objects.
    checkout: Option<(Workspace, tempfile::TempDir)>,
    /// The first question that could not be answered.
    failure: Option<anyhow::Error>,
}

impl<'a> Judge<'a> {
    pub fn without_a_run(shared: &'a SharedContext, commands: &'a mut Commands) -> Self {
        Self {
            shared,
            commands,
            run: None,
            checkout: None,
            failure: None,
        }
    }

    pub fn of_run(
        shared: &'a SharedContext,
        commands: &'a mut Commands,
        files: &'a mut RunFiles,
        state: &'a State,
    ) -> Self {
        let run = if state.timeline.tree().is_some() {
            Some((files, state))
        } else {
            None
        };
        Self {
            run,
            ..Self::without_a_run(shared, commands)
        }
    }

    /// `place` may differ from the run's own, for a check or a decision that is only explained.
    pub fn decide(
        &mut self,
        permissions: &Permissions,
        place: &Place,
        tool: &str,
        request: &AccessRequest,
    ) -> Result<Decision> {
        let shared = self.shared;
        let dirs = &shared.agent.dirs;
        let sandbox = &shared.run.settings.sandbox;
        let own_temporary = vec![self.commands.own_folders(shared).temporary];
        let scratch = [
            shared.temporary_folders(),
            sandbox.writable.clone(),
            own_temporary,
        ]
        .concat();
        let scripts = shared.hook_scripts();
        let mut own = vec![dirs.state.clone(), dirs.config.clone()];
        own.extend_from_slice(&scripts);
        for path in &sandbox.hidden {
            if !path.starts_with(&place.origin) {
                own.push(path.clone());
            }
        }
        let mut readable = [vec![shared.logs(), shared.own_cache()], scripts].concat();
        let may_read_a_skill =
            matches!(request, AccessRequest::Shell { command, .. } if command.contains("skills/"));
        if may_read_a_skill {
            for skill in shared.skills() {
                if let Some(folder) = skill.path.parent() {
                    readable.push(workspace::resolve(folder));
                }
            }
        }
        let disk = RealDisk {
            root: &place.workdir,
            judge: RefCell::new(self),
        };
        let table = Table {
            path_tools: crate::tools::path_tools(),
            permissions,
            place,
            home: &dirs.home,
            scratch: &scratch,
            network: &shared.run.settings.network,
            writable: &sandbox.writable,
            own: &own,
            readable: &readable,
            disk: &disk,
        };
        let decision = table.decide(tool, request);
        match self.failure.take() {
            Some(error) => Err(error),
            None => Ok(decision),
        }
    }

    /// Does `work` on the run's workspace, or else on a view of the checkout.
    fn with_workspace<T>(
        &mut self,
        work: impl FnOnce(&mut Workspace, &Ledger) -> Result<T>,
    ) -> Result<T> {
        if let Some((files, state)) = &mut self.run {
            return work(files.workspace(self.shared, state)?, &state.ledger);
        }
        let checkout = match self.checkout.take() {
            Some(checkout) => checkout,
            None => {
                let store = tempfile::tempdir()?;
                let mut site = self.shared.site();
                site.store = store.path().to_owned();
                site.place.origin.clone_from(&site.place.workdir);
                Objects::open(&site.store, &Origin::open(&site.place.origin)?)?;
                (Workspace::open_to_look(&site, None)?, store)
            }
        };
        work(&mut self.checkout.insert(checkout).0, &Ledger::default())
    }

    /// What is staged in git, without the run's own changes.
    fn users_staging(&mut self) -> Result<Staging> {
        let origin = Origin::open(&self.shared.run.place.origin)?;
        let mut staging = origin.staging()?;
        let Some((files, state)) = &mut self.run else {
            return Ok(staging);
        };
        if staging.staged.is_empty() && staging.only_staged.is_empty() {
            return Ok(staging);
        }
        let objects = &files.workspace(self.shared, state)?.objects;
        let index = origin.index_entries()?;
        let written = state.written_versions(objects)?;
        let is_users = |path: &PathBuf| {
            !written
                .iter()
                .any(|own| own.path == *path && own.new.as_ref() == index.get(path))
        };
        staging.staged.retain(is_users);
        staging.only_staged.retain(is_users);
        Ok(staging)
    }
}

/// Answers the table's questions about the disk.
struct RealDisk<'a, 'j> {
    root: &'a Path,
    judge: RefCell<&'a mut Judge<'j>>,
}

impl RealDisk<'_, '_> {
    /// The table cannot take an error. So it gets a default, and the judge keeps the error.
    fn answer<T: Default>(&self, question: impl FnOnce(&mut Judge) -> Result<T>) -> T {
        let mut judge = self.judge.borrow_mut();
        question(&mut judge).unwrap_or_else(|error| {
            judge.failure.get_or_insert(error);
            T::default()
        })
    }

    /// What `find` lists under `path`, as absolute paths.
    fn below(
        &self,
        path: &Path,
        find: fn(&mut Workspace, &Path, &Ledger) -> Result<Vec<PathBuf>>,
    ) -> Vec<PathBuf> {
        let (Ok(inner), Ok(_)) = (path.strip_prefix(self.root), path.symlink_metadata()) else {
            return Vec::new();
        };
        let found = self.answer(|judge| {
            judge.with_workspace(|workspace, ledger| find(workspace, inner, ledger))
        });
        found.iter().map(|path| self.root.join(path)).collect()
    }
}

impl Disk for RealDisk<'_, '_> {
    fn resolve(&self, path: &Path) -> PathBuf {
        workspace::resolve(path)
    }

    fn locate(&self, named: &Path) -> Option<Located> {
        let real = workspace::resolve(named);
        let is_a_project_file = |path: &Path| {
            let inside = path.strip_prefix(self.root);
            inside.is_ok_and(|inside| !inside.iter().any(|part| part == ".git"))
        };
        if is_a_project_file(&real) && is_a_project_file(&normalize(named)) {
            return Some(Located::writable(real));
        }
        self.answer(|judge| Ok(judge.commands.sight(judge.shared)?.locate(named)))
    }

    fn expand(&self, pattern: &Path) -> Vec<PathBuf> {
        let options = glob::MatchOptions {
            require_literal_leading_dot: !pattern.to_string_lossy().contains("/."),
            ..glob::MatchOptions::new()
        };
        // Without `globstar`, which is off, two stars are one.
        let mut pattern = pattern.to_string_lossy().replace("**", "*");
        let root = self.root.to_string_lossy();
        if let Some(rest) = pattern.strip_prefix(&*root) {
            pattern = glob::Pattern::escape(&root) + rest;
        }
        let is_literal = !pattern.contains(['*', '?', '[']);
        let wants_dots = pattern
            .rsplit('/')
            .next()
            .is_some_and(|name| name.starts_with('.'));
        let is_visible = |path: &PathBuf| {
            let is_shown =
                |name: &std::ffi::OsStr| wants_dots || !name.to_string_lossy().starts_with('.');
            is_literal
                || path.file_name().is_some_and(is_shown) && !path.to_string_lossy().ends_with("/.")
        };
        let Ok(found) = glob::glob_with(&pattern, options) else {
            return Vec::new();
        };
        found
            .flatten()
            .filter(is_visible)
            .take(EXPANDED_MAX)
            .collect()
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn ignored(&self, path: &Path) -> Vec<PathBuf> {
        if path.starts_with(self.root) {
            workspace::ignored_paths(self.root, path)
        } else {
            Vec::new()
        }
    }

    fn unsaved(&self, path: &Path) -> Vec<PathBuf> {
        self.below(path, Workspace::users_unheld)
    }

    fn unprotected(&self, path: &Path) -> Vec<PathBuf> {
        self.below(path, Workspace::unprotected)
    }

    fn is_dependency(&self, path: &Path) -> bool {
        let mut above = path
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.root);
        path.starts_with(self.root) && above.any(crate::ecosystem::is_installed)
    }

    fn git_ignores(&self, path: &Path) -> bool {
        let inner = path.strip_prefix(self.root).unwrap_or(path);
        self.answer(|_| Ok(Origin::open(self.root)?.ignores(inner)))
    }

    fn staging(&self) -> Staging {
        // If git cannot say, its own command will not get far either.
        self.judge.borrow_mut().users_staging().unwrap_or_default()
    }

    /// This starts the keeper, so it is asked only when the answer matters.
    fn contained(&self) -> bool {
        self.answer(|judge| Ok(judge.commands.tier(judge.shared)?.contains_commands()))
    }
}
