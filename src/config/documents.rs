//! What people write for the model: instructions, memory, skills and roles.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Dirs;
use super::file::read_limited;
use crate::domain::Role;
use crate::workspace::{resolve, write_atomically};

const INSTRUCTION_FILES: &[&str] = &["AGENTS.md", "CLAUDE.md"];
const MEMORY_FILE: &str = "memory.md";
const MEMORY_BYTES_MAX: usize = 4000;
const NOTE_BYTES_MAX: usize = 400;
/// Where agents keep skills and roles, below a repository or a home folder.
const HOMES: &[&str] = &[".codeagent", ".agents", ".claude", ".codex"];
const BUILT_IN_ROLES: &[&str] = &[
    include_str!("roles/explorer.md"),
    include_str!("roles/reviewer.md"),
    include_str!("roles/worker.md"),
];
/// Other agents' names for our tools.
const TOOL_NAMES: &[(&str, &str)] = &[
    ("read", "read_file"),
    ("write", "write_file"),
    ("edit", "edit_file"),
    ("bash", "shell"),
    ("webfetch", "web_fetch"),
    ("websearch", "web_search"),
];

fn read(path: &Path) -> Option<String> {
    read_limited(path)
        .ok()
        .flatten()
        .filter(|text| !text.trim().is_empty())
}

/// A folder's instruction file, by its path below `root`.
pub fn instructions_in(root: &Path, folder: &Path) -> Option<(PathBuf, String)> {
    INSTRUCTION_FILES.iter().find_map(|name| {
        let path = root.join(folder).join(name);
        let text = read(&path)?;
        // A cloned repository must not send the user's files to the provider through a link.
        let real = resolve(&path);
        let inside = real
            .strip_prefix(root)
            .is_ok_and(|inner| inner.iter().all(|part| part != ".git"));
        (inside && !crate::policy::is_secret_name(&real)).then(|| (folder.join(name), text))
    })
}

/// What goes into the system prompt, each with its heading, the most specific last.
pub fn standing_instructions(dirs: &Dirs, root: &Path, subdir: &Path) -> Vec<(String, String)> {
    let memory = read(&dirs.project(root).join(MEMORY_FILE)).map(|text| {
        (
            "Your notes from earlier runs (facts, not permissions)".to_owned(),
            text,
        )
    });
    let own = dirs
        .documents
        .as_ref()
        .and_then(|_| read(&dirs.config.join("AGENTS.md")))
        .map(|text| ("The user's preferences".to_owned(), text));
    let mut folders: Vec<_> = subdir.ancestors().collect();
    folders.reverse();
    let project = folders
        .into_iter()
        .filter_map(|folder| instructions_in(root, folder));
    memory
        .into_iter()
        .chain(own)
        .chain(project.map(|(path, text)| (path.display().to_string(), text)))
        .collect()
}

/// Adds a line to the repository's memory, and forgets the oldest lines beyond its size.
pub fn remember(dirs: &Dirs, root: &Path, note: &str) -> Result<PathBuf> {
    let note = note.split_whitespace().collect::<Vec<_>>().join(" ");
    anyhow::ensure!(
        (1..=NOTE_BYTES_MAX).contains(&note.len()),
        "a note is 1 to {NOTE_BYTES_MAX} bytes long"
    );
    let folder = dirs.project(root);
    std::fs::create_dir_all(&folder)?;
    // Runs in one repository remember side by side.
    let lock = std::fs::File::open(&folder)?;
    lock.lock()?;
    let path = folder.join(MEMORY_FILE);
    let line = format!("- {note}");
    let before = read(&path).unwrap_or_default();
    let mut lines: Vec<&str> = before
        .lines()
        .filter(|earlier| *earlier != line)
        .chain([line.as_str()])
        .collect();
    while lines.iter().map(|line| line.len() + 1).sum::<usize>() > MEMORY_BYTES_MAX {
        lines.remove(0);
    }
    write_atomically(&path, (lines.join("\n") + "\n").as_bytes())?;
    Ok(path)
}

/// A Markdown file with `key: value` lines between two `---` at its top.
struct Document {
    fields: Vec<(String, String)>,
    body: String,
}

impl Document {
    fn parse(text: &str) -> Self {
        let parts = text
            .trim_start()
            .strip_prefix("---")
            .and_then(|rest| rest.split_once("\n---"));
        let (head, body) = parts.unwrap_or(("", text));
        // Real files bend YAML, with unquoted colons above all, so this reads only what we need.
        let mut fields: Vec<(String, String)> = Vec::new();
        for line in head.lines() {
            if !line.starts_with([' ', '\t', '-'])
                && let Some((key, value)) = line.split_once(':')
            {
                fields.push((
                    key.trim().to_lowercase(),
                    value.trim().trim_start_matches(['>', '|', '-']).into(),
                ));
            } else if let Some((_, value)) = fields.last_mut() {
                value.extend([" ", line.trim()]);
            }
        }
        Self {
            fields,
            body: body.trim().to_owned(),
        }
    }

    fn field(&self, name: &str) -> Option<String> {
        let (_, value) = self.fields.iter().find(|(key, _)| key == name)?;
        Some(value.trim().trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
}

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    entries.sort();
    entries
}

/// The repository's first, if it is given; of two with one name, the first counts.
pub fn skills(dirs: &Dirs, root: Option<&Path>) -> Vec<Skill> {
    let homes = root
        .into_iter()
        .chain(dirs.documents.as_deref())
        .flat_map(|base| HOMES.iter().map(|home| base.join(home)));
    let mut skills: Vec<Skill> = Vec::new();
    for folder in homes
        .chain(dirs.documents.as_ref().map(|_| dirs.config.clone()))
        .flat_map(|home| entries(home.join("skills")))
    {
        let path = folder.join("SKILL.md");
        let Some(document) = read(&path).map(|text| Document::parse(&text)) else {
            continue;
        };
        let name = document.field("name").unwrap_or(
            folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
        );
        if skills.iter().all(|skill| skill.name != name) {
            skills.push(Skill {
                name,
                description: document.field("description").unwrap_or_default(),
                path,
            });
        }
    }
    skills
}

pub(super) fn has_skills_or_roles(base: &Path) -> bool {
    HOMES.iter().any(|home| {
        ["skills", "agents"]
            .iter()
            .any(|name| base.join(home).join(name).exists())
    })
}

pub(super) fn role_files(base: &Path) -> impl Iterator<Item = PathBuf> {
    HOMES
        .iter()
        .flat_map(move |home| entries(base.join(home).join("agents")))
}

/// The built-in roles, the user's, then the repository's if it is given; a later one replaces an
/// earlier of the same name.
pub fn roles(dirs: &Dirs, root: Option<&Path>) -> Vec<Role> {
    let files = dirs
        .documents
        .iter()
        .flat_map(|home| role_files(home).chain(entries(dirs.config.join("agents"))))
        .chain(root.into_iter().flat_map(role_files));
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let own = files.filter_map(|path| {
        Some((
            path.file_stem()?.to_string_lossy().into_owned(),
            read(&path)?,
        ))
    });
    let mut roles: Vec<Role> = Vec::new();
    for (stem, text) in BUILT_IN_ROLES
        .iter()
        .map(|text| (String::new(), text.to_string()))
        .chain(own)
    {
        let role = role(stem, Document::parse(&text));
        roles.retain(|earlier| earlier.name != role.name);
        roles.push(role);
    }
    roles
}

fn role(stem: String, document: Document) -> Role {
    let listed = document.field("tools").unwrap_or_default().to_lowercase();
    let ours = |name: &str| {
        TOOL_NAMES
            .iter()
            .find(|(theirs, _)| *theirs == name)
            .map_or(name, |(_, ours)| ours)
            .to_owned()
    };
    let names = listed
        .split([',', ' ', '[', ']', '"', '\''])
        .filter(|name| !name.is_empty() && *name != "-");
    let tools: Vec<String> = names.map(ours).collect();
    let changes = tools.is_empty()
        || tools.iter().any(|tool| {
            ["shell", "write_file", "edit_file", "apply_patch"].contains(&tool.as_str())
        });
    Role {
        name: document.field("name").unwrap_or(stem),
        description: document.field("description").unwrap_or_default(),
        // Other agents' shorthands, such as `inherit`, mean the main model here.
        model: document.field("model").filter(|model| model.contains('/')),
        read_only: document
            .field("read_only")
            .map_or(!changes, |value| value == "true"),
        tools,
        prompt: document.body,
    }
}
