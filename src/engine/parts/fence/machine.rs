//! What a command sees outside the project: the system, toolchains, caches and harmless settings.

use std::fs;
use std::path::{Path, PathBuf};

use super::deliveries::holds_only_deliveries;
use super::own_folders::OwnFolders;
use super::secrets::{FencePaths, secrets_below};
use super::variables::user_of;
use crate::domain::{HookPoint, SandboxKind};
use crate::ecosystem::{self, UserSetup, every};
use crate::engine::Agent;
use crate::engine::parts::SharedContext;
use crate::exec::{FenceAccess, LinkAuthor, ToolchainFinder};
use crate::policy::{CREDENTIAL_PATHS, is_secret_name};
use crate::workspace::{self, resolve};

/// The folders at the top of the disk that belong to the system. All others are hidden.
const SYSTEM_FOLDERS: &[&str] = &[
    "bin",
    "dev",
    "etc",
    "gnu",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "nix",
    "opt",
    "proc",
    "run",
    "sbin",
    "snap",
    "sys",
    "tmp",
    "usr",
    "var",
    "Applications",
    "Library",
    "System",
    "private",
];
/// People's own things within the system's folders.
const PERSONAL_FOLDERS: &[&str] = &[
    "/run/user",
    "/run/media",
    "/var/mail",
    "/var/spool",
    "/var/www",
];
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/shadow",
    "/etc/gshadow",
    "/etc/ssl/private",
    "/run/secrets",
];

/// The paths outside the project, in the groups that approvals tell apart.
pub struct MachinePaths {
    /// The home folder and the like.
    personal: Vec<PathBuf>,
    /// Toolchains, caches, temporary folders and what the user has opened.
    shown: FencePaths,
    credentials: Vec<PathBuf>,
    /// The tools' settings files, some of them replaced by their harmless part.
    settings: FencePaths,
    /// Our own folders, and what the user's settings hide or make writable.
    overrides: FencePaths,
}

/// How much of the user's own a call was approved to see.
#[derive(Clone, Copy, PartialEq)]
pub enum Disclosure {
    Nothing,
    Credentials,
    /// It acts in the user's name, and its program may keep its login anywhere.
    Everything,
}

impl MachinePaths {
    pub fn find(shared: &SharedContext, own: &OwnFolders) -> Self {
        user_of(shared, PathBuf::new()).as_user(|user| Self::find_for(shared, user, own))
    }

    fn find_for(shared: &SharedContext, user: &UserSetup, own: &OwnFolders) -> Self {
        let home = &shared.agent.dirs.home;
        let mut credentials: Vec<PathBuf> = SYSTEM_SECRETS.iter().map(PathBuf::from).collect();
        credentials.extend(CREDENTIAL_PATHS.iter().map(|path| home.join(path)));
        let mut shown = Vec::new();
        let settings = harmless_settings(shared, user, own);
        if shared.run.settings.sandbox.kind == SandboxKind::Docker {
            furnish_container_home(home, &settings, &own.temporary(&resolve("/tmp".as_ref())));
        } else {
            shown = toolchains(shared, user);
            shown.extend(caches(shared, user, own));
        }
        shown.extend(opened(shared, own));
        shown.retain(|(path, _)| !credentials.iter().any(|secret| path.starts_with(secret)));
        shown.extend(temporary_folders(shared, own));
        Self {
            personal: personal_folders(home),
            shown,
            credentials,
            settings,
            overrides: overrides(shared, own),
        }
    }

    pub fn entries(&self, disclosure: Disclosure) -> FencePaths {
        let access_if = |is_shown| {
            if is_shown {
                FenceAccess::HostRead
            } else {
                FenceAccess::Hide
            }
        };
        let mut paths = Vec::new();
        for folder in &self.personal {
            paths.push((
                folder.clone(),
                access_if(disclosure == Disclosure::Everything),
            ));
        }
        paths.extend_from_slice(&self.shown);
        for path in &self.credentials {
            paths.push((path.clone(), access_if(disclosure != Disclosure::Nothing)));
        }
        for (path, access) in &self.settings {
            paths.push(match disclosure {
                Disclosure::Nothing => (path.clone(), access.clone()),
                Disclosure::Credentials | Disclosure::Everything => {
                    (path.clone(), FenceAccess::HostRead)
                }
            });
        }
        paths.extend_from_slice(&self.overrides);
        paths
    }
}

fn personal_folders(home: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = PERSONAL_FOLDERS.iter().map(PathBuf::from).collect();
    for entry in Path::new("/").read_dir().into_iter().flatten().flatten() {
        let is_the_systems = SYSTEM_FOLDERS.iter().any(|name| entry.file_name() == *name);
        if !is_the_systems && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            folders.push(entry.path());
        }
    }
    // On some systems this is a link into /var.
    folders.push("/home".into());
    // A service's account can have the root, or a folder of the system, as its home.
    let is_the_systems = home.parent().is_none() || home.starts_with("/usr") || home == "/bin";
    if !is_the_systems {
        folders.push(home.to_owned());
    }
    folders
}

fn toolchains(shared: &SharedContext, user: &UserSetup) -> FencePaths {
    let place = &shared.run.place;
    let dirs = &shared.agent.dirs;
    let mut finder = ToolchainFinder::new(&dirs.home);
    for folder in shared.search_path(&[]) {
        if is_in_project(shared, &folder) {
            finder.follow_links_in(&folder, LinkAuthor::Project);
        } else {
            finder.add_program_folder(&folder);
        }
    }
    for folder in every(|one| one.own_programs) {
        for package in [place.origin.clone(), place.origin.join(&place.subdir)] {
            finder.follow_links_in(&package.join(folder), LinkAuthor::Project);
        }
    }
    for path in ecosystem::toolchain_paths(user) {
        finder.add_known(path);
    }
    let mut found = finder.into_paths();
    // Under WSL, it is a link into /mnt.
    found.insert("/etc/resolv.conf".into());
    found.retain(|path| !is_in_project(shared, path) && !dirs.home.starts_with(resolve(path)));
    let mut paths = Vec::new();
    for path in &found {
        hide_secrets_at_the_top(path, &mut paths);
    }
    // After the secrets, because a file of certificates is named like one.
    paths.extend(found.into_iter().map(|path| (path, FenceAccess::HostRead)));
    paths
}

/// A checkout that holds the home folder holds the user's toolchains too, and stays in view.
fn is_in_project(shared: &SharedContext, path: &Path) -> bool {
    let place = &shared.run.place;
    let holds_home = shared.agent.dirs.home.starts_with(&place.origin);
    let real = resolve(path);
    real.starts_with(&place.workdir) || (!holds_home && real.starts_with(&place.origin))
}

/// Such a folder is shown anyway, and its files with secret names are certificates.
fn is_the_distributions(folder: &Path) -> bool {
    folder.starts_with("/usr") || folder.starts_with("/etc")
}

fn hide_secrets_at_the_top(folder: &Path, paths: &mut FencePaths) {
    if is_the_distributions(folder) || folder.ends_with("bin") {
        return;
    }
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if is_secret_name(&entry.path()) && entry.file_type().is_ok_and(|kind| kind.is_file()) {
            paths.push((entry.path(), FenceAccess::Hide));
        }
    }
}

/// What the user has named, their skills, and the scripts of their formatter.
fn opened(shared: &SharedContext, own: &OwnFolders) -> FencePaths {
    let settings = &shared.run.settings;
    let mut opened = settings.sandbox.readable.clone();
    opened.retain(|path| !is_secret_name(path) && !holds_only_deliveries(own, path));
    let mut paths = Vec::new();
    for dependency in workspace::outside_dependencies(&shared.site()) {
        paths.push((dependency.join(".git"), FenceAccess::Hide));
        opened.push(dependency);
    }
    for path in opened {
        if !is_the_distributions(&path) {
            paths.extend(secrets_below(shared, own, &path));
        }
        paths.push((path, FenceAccess::Read));
    }
    for hook in &settings.extensions.hooks {
        if hook.event != HookPoint::PostEdit {
            continue;
        }
        for word in shlex::split(&hook.command).unwrap_or_default() {
            let path = match word.strip_prefix("~/").or(word.strip_prefix("$HOME/")) {
                Some(inside) => shared.agent.dirs.home.join(inside),
                None => PathBuf::from(word),
            };
            if path.is_absolute() && path.is_file() && !is_in_project(shared, &path) {
                paths.push((path, FenceAccess::HostRead));
            }
        }
    }
    paths
}

/// Each movable cache's variable, and its folder if the user has one.
pub fn movable_caches(agent: &Agent) -> Vec<(&'static str, Option<PathBuf>)> {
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

fn caches(shared: &SharedContext, user: &UserSetup, own: &OwnFolders) -> FencePaths {
    let agent = &shared.agent;
    let home = &agent.dirs.home;
    let general = match agent.variables.get("XDG_CACHE_HOME") {
        Some(folder) if Path::new(folder).is_absolute() => PathBuf::from(folder),
        _ => home.join(".cache"),
    };
    let mut paths = Vec::new();
    for cache in ecosystem::cache_folders(user) {
        if is_in_project(shared, &cache) || home.starts_with(resolve(&cache)) {
            continue;
        }
        if cache.is_dir() {
            paths.push((
                cache.clone(),
                FenceAccess::Layer(own.layer(&resolve(&cache))),
            ));
        } else if !cache.starts_with(&general) {
            paths.push((cache.clone(), FenceAccess::Own(own.cache(&cache))));
        }
    }
    for folder in ecosystem::private_cache_folders(user) {
        if folder.is_dir() {
            paths.push((folder.clone(), FenceAccess::Own(own.cache(&folder))));
        }
    }
    paths.push((general.clone(), FenceAccess::Own(own.cache(&general))));
    for folder in caches_to_share(agent) {
        paths.push((folder, FenceAccess::SharedWrite));
    }
    paths
}

/// Without mounts, builds have to write to the user's own caches. These are only the parts that
/// hold no settings and no programs.
fn caches_to_share(agent: &Agent) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for (_, folder) in movable_caches(agent) {
        folders.extend(folder);
    }
    folders.extend(every(|one| one.fixed_caches).map(|place| agent.dirs.home.join(place)));
    for tool in ecosystem::ALL
        .iter()
        .filter_map(|one| one.tool_home.as_ref())
    {
        let home = match agent.variables.get(tool.variable) {
            Some(own) => PathBuf::from(own),
            None => agent.dirs.home.join(tool.place),
        };
        let names = tool.cache_folders.iter().chain(tool.cache_files);
        folders.extend(names.map(|name| home.join(name)));
    }
    folders
}

fn temporary_folders(shared: &SharedContext, own: &OwnFolders) -> FencePaths {
    let mut paths = Vec::new();
    for folder in shared.temporary_folders() {
        // A container has a stand-in for /tmp only.
        if shared.run.settings.sandbox.kind == SandboxKind::Docker
            && folder != resolve("/tmp".as_ref())
        {
            continue;
        }
        paths.push((folder.clone(), FenceAccess::SharedWrite));
        paths.push((folder.clone(), FenceAccess::Own(own.temporary(&folder))));
    }
    if let Some(folder) = shared.agent.variables.get("XDG_RUNTIME_DIR")
        && Path::new(folder).is_absolute()
    {
        paths.push((
            folder.into(),
            FenceAccess::Own(own.temporary(folder.as_ref())),
        ));
    }
    paths
}

/// Also tells the redactor the secrets that are left out.
pub fn harmless_settings(shared: &SharedContext, user: &UserSetup, own: &OwnFolders) -> FencePaths {
    for (name, harmless) in ecosystem::harmless_variables(user) {
        if let Some(value) = (user.variable)(&name)
            && value != harmless
        {
            shared.secrets.redactor.learn(&value);
        }
    }
    let mut paths = Vec::new();
    for copy in ecosystem::settings_copies(user) {
        for secret in &copy.secrets {
            shared.secrets.redactor.learn(secret);
        }
        let access = match copy.harmless.map(|text| own.substitute(&copy.path, &text)) {
            None => FenceAccess::HostRead,
            Some(Ok(file)) => FenceAccess::Substitute(file),
            Some(Err(_)) => FenceAccess::Hide,
        };
        if !is_in_project(shared, &copy.path) {
            paths.push((copy.path, access));
        }
    }
    paths
}

/// Gives a container's home folder the harmless settings, so that its managers use the user's
/// registries. Only a new folder gets them, as commands may have left links in an old one.
fn furnish_container_home(home: &Path, settings: &FencePaths, folder: &Path) {
    if folder.exists() || fs::create_dir_all(folder).is_err() {
        return;
    }
    for (path, access) in settings {
        let source = match access {
            FenceAccess::Substitute(file) => file,
            FenceAccess::HostRead => path,
            _ => continue,
        };
        if let Ok(inside) = path.strip_prefix(home) {
            let copy = folder.join(inside);
            _ = fs::create_dir_all(copy.parent().unwrap_or(folder));
            _ = fs::copy(source, copy);
        }
    }
}

fn overrides(shared: &SharedContext, own: &OwnFolders) -> FencePaths {
    let dirs = &shared.agent.dirs;
    let sandbox = &shared.run.settings.sandbox;
    let mut paths = vec![
        (dirs.config.clone(), FenceAccess::Hide),
        (dirs.state.clone(), FenceAccess::Hide),
        (shared.logs(), FenceAccess::Read),
        (shared.own_cache(), FenceAccess::SharedWrite),
        (
            shared.own_cache(),
            FenceAccess::Own(own.cache(&shared.own_cache())),
        ),
    ];
    if let Some(folder) = workspace::links_folder(&shared.site()) {
        paths.push((folder, FenceAccess::Read));
    }
    for skill in shared.skills() {
        if let Some(folder) = skill.path.parent()
            && !(shared.run.place.in_place() && is_in_project(shared, folder))
        {
            paths.push((folder.to_owned(), FenceAccess::Read));
        }
    }
    // A container is kept for each fence, and the checks need the one that the model has worked in.
    if sandbox.kind == SandboxKind::Docker {
        paths.push((shared.proving_ground(), FenceAccess::Write));
    }
    for path in &sandbox.writable {
        paths.push((path.clone(), FenceAccess::Write));
    }
    paths
}
