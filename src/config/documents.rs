//! Finds skills and roles: Markdown documents of the user's, the repository's or our own.

use std::path::{Path, PathBuf};

use super::dirs::Dirs;
use super::front_matter::FrontMatterFile;
use super::reading::read_unless_blank;
use crate::domain::Role;
use crate::tools::{kind_of, listed_name};

/// Where agents keep skills and roles, below a repository or a home folder.
pub const AGENT_FOLDERS: &[&str] = &[".codeagent", ".agents", ".claude", ".codex"];
const BUILT_IN_ROLES: &[&str] = &[
    include_str!("roles/explorer.md"),
    include_str!("roles/reviewer.md"),
    include_str!("roles/worker.md"),
];

/// Instructions for one kind of job. The model sees the description, and reads the file on need.
#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// Its `SKILL.md`.
    pub path: PathBuf,
}

/// Empty if the folder cannot be read.
fn sorted_entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = folder.read_dir() else {
        return Vec::new();
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The skills of the repository at `root`, if it is given, then the user's. Of two with one name,
/// the first counts.
pub fn skills(dirs: &Dirs, root: Option<&Path>) -> Vec<Skill> {
    let mut homes = Vec::new();
    if let Some(root) = root {
        homes.extend(agent_folders(root));
    }
    if let Some(documents) = &dirs.documents {
        homes.extend(agent_folders(documents));
        homes.push(dirs.config.clone());
    }
    let mut skills: Vec<Skill> = Vec::new();
    for home in homes {
        for folder in sorted_entries(&home.join("skills")) {
            if let Some(skill) = skill_in(&folder)
                && skills.iter().all(|earlier| earlier.name != skill.name)
            {
                skills.push(skill);
            }
        }
    }
    skills
}

fn skill_in(folder: &Path) -> Option<Skill> {
    let path = folder.join("SKILL.md");
    let document = FrontMatterFile::parse(&read_unless_blank(&path)?);
    let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
    Some(Skill {
        name: document.field("name").unwrap_or(folder_name.into_owned()),
        description: document.field("description").unwrap_or_default(),
        path,
    })
}

fn agent_folders(base: &Path) -> Vec<PathBuf> {
    AGENT_FOLDERS.iter().map(|name| base.join(name)).collect()
}

pub(super) fn has_skills_or_roles(base: &Path) -> bool {
    agent_folders(base)
        .iter()
        .any(|folder| folder.join("skills").exists() || folder.join("agents").exists())
}

/// Everything in the folders of roles below a repository or a home folder.
pub(super) fn role_files(base: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in agent_folders(base) {
        files.extend(sorted_entries(&folder.join("agents")));
    }
    files
}

/// The built-in roles, the user's, then those of the repository at `root`, if it is given. A later
/// one replaces an earlier of the same name.
pub fn roles(dirs: &Dirs, root: Option<&Path>) -> Vec<Role> {
    let mut files = Vec::new();
    if let Some(documents) = &dirs.documents {
        files.extend(role_files(documents));
        files.extend(sorted_entries(&dirs.config.join("agents")));
    }
    if let Some(root) = root {
        files.extend(role_files(root));
    }
    let mut roles: Vec<Role> = Vec::new();
    for text in BUILT_IN_ROLES {
        roles.push(role(String::new(), FrontMatterFile::parse(text)));
    }
    for path in files {
        if let Some(role) = role_in(&path) {
            roles.retain(|earlier| earlier.name != role.name);
            roles.push(role);
        }
    }
    roles
}

/// `None` unless the file is Markdown and has some text.
fn role_in(path: &Path) -> Option<Role> {
    if path.extension()? != "md" {
        return None;
    }
    let stem = path.file_stem()?.to_string_lossy().into_owned();
    let text = read_unless_blank(path)?;
    Some(role(stem, FrontMatterFile::parse(&text)))
}

/// `stem`, from the file's name, names the role unless the document does.
fn role(stem: String, document: FrontMatterFile) -> Role {
    let listed = document.field("tools").unwrap_or_default().to_lowercase();
    let mut tools = Vec::new();
    // The list is written with commas, with spaces or in YAML.
    for name in listed.split([',', ' ', '[', ']', '"', '\'']) {
        if !name.is_empty() && name != "-" {
            tools.push(listed_name(name).to_owned());
        }
    }
    let may_change = tools.is_empty() || tools.iter().any(|tool| kind_of(tool).changes_files());
    let read_only = match document.field("read_only") {
        Some(value) => value == "true",
        None => !may_change,
    };
    Role {
        name: document.field("name").unwrap_or(stem),
        description: document.field("description").unwrap_or_default(),
        // Other agents' shorthands, such as `inherit`, mean the main model here.
        model: document.field("model").filter(|model| model.contains('/')),
        read_only,
        tools,
        prompt: document.body,
    }
}
