//! The commands in a project's CI workflows. They only guide the choice of checks: none is run as
//! it stands.

use std::path::{Component, Path, PathBuf};

use yaml_rust2::{Yaml, YamlLoader};

use super::folder::read_small;

const WORKFLOW_FOLDERS: &[&str] = &[
    ".github/workflows",
    ".gitea/workflows",
    ".forgejo/workflows",
    ".circleci",
];
const WORKFLOW_FILES: &[&str] = &[".gitlab-ci.yml", ".travis.yml", "azure-pipelines.yml"];
const COMMAND_KEYS: &[&str] = &["run", "script", "command"];
const WORKFLOWS_MAX: usize = 40;
/// Aliases are expanded, so a few that nest can fill the memory.
const ANCHORS_MAX: usize = 6;

/// One simple command.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub words: Vec<String>,
    pub dir: PathBuf,
}

impl Step {
    /// The words after these, if the command starts with them.
    pub fn after(&self, start: &[&str]) -> Option<&[String]> {
        let (first, rest) = self.words.split_at_checked(start.len())?;
        (first == start).then_some(rest)
    }
}

pub fn steps(root: &Path) -> Vec<Step> {
    let mut files: Vec<PathBuf> = WORKFLOW_FILES.iter().map(|name| root.join(name)).collect();
    for folder in WORKFLOW_FOLDERS {
        let entries = root.join(folder).read_dir().into_iter().flatten().flatten();
        files.extend(entries.map(|entry| entry.path()));
    }
    files.sort();
    let mut steps = Vec::new();
    for file in files.iter().take(WORKFLOWS_MAX) {
        collect(&parse(&read_small(file)), Path::new(""), &mut steps);
    }
    steps
}

pub fn parse(text: &str) -> Yaml {
    if text.matches(": &").count() + text.matches("- &").count() > ANCHORS_MAX {
        return Yaml::Null;
    }
    let documents = YamlLoader::load_from_str(text).unwrap_or_default();
    documents.into_iter().next().unwrap_or(Yaml::Null)
}

fn collect(node: &Yaml, dir: &Path, steps: &mut Vec<Step>) {
    for item in node.as_vec().into_iter().flatten() {
        collect(item, dir, steps);
    }
    let Some(entries) = node.as_hash() else {
        return;
    };
    if is_experimental(node) {
        return;
    }
    let own = node["working-directory"].as_str();
    let usual = node["defaults"]["run"]["working-directory"].as_str();
    let dir = own.or(usual).map_or(dir, Path::new);
    for (key, value) in entries {
        if key.as_str().is_some_and(|key| COMMAND_KEYS.contains(&key)) {
            let listed = value.as_vec().into_iter().flatten();
            for script in listed.chain([value]).filter_map(Yaml::as_str) {
                split(script, dir, steps);
            }
        }
        collect(value, dir, steps);
    }
}

/// A job or a step that may fail, or that only an unreleased toolchain runs.
fn is_experimental(node: &Yaml) -> bool {
    let is_unreleased = |value: &Yaml| {
        let text = value.as_str().unwrap_or_default();
        (text.contains("nightly") || text.contains("miri"))
            && !text.contains("!=")
            && !text.contains("stable")
    };
    let mut steps = node["steps"].as_vec().into_iter().flatten();
    let installs_one = |step: &Yaml| {
        step["if"].is_badvalue()
            && (is_unreleased(&step["uses"]) || is_unreleased(&step["with"]["toolchain"]))
    };
    is_unreleased(&node["if"])
        || node["continue-on-error"].as_bool() == Some(true)
        || steps.any(installs_one)
}

fn split(script: &str, dir: &Path, steps: &mut Vec<Step>) {
    let mut dir = dir.to_owned();
    let script = without_expressions(script)
        .replace("\\\n", " ")
        .replace("&&", "\n");
    for command in script.split(['\n', ';']) {
        let mut words = shlex::split(command).unwrap_or_default();
        let settings = words.iter().take_while(|word| word.contains('=')).count();
        words.drain(..settings);
        match words.as_slice() {
            [] => {}
            [program, target] if program == "cd" => dir.push(target),
            _ => {
                let parts = dir.components().filter(|part| *part != Component::CurDir);
                steps.push(Step {
                    words,
                    dir: parts.collect(),
                });
            }
        }
    }
}

/// `${{ env.CARGO }}` most likely stands for `cargo`.
fn without_expressions(script: &str) -> String {
    let mut parts = script.split("${{");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (expression, rest) = part.split_once("}}").unwrap_or(("", part));
        let name = expression.trim().rsplit('.').next().unwrap_or_default();
        plain.extend(
            name.to_lowercase()
                .chars()
                .filter(char::is_ascii_alphanumeric),
        );
        plain.push_str(rest);
    }
    plain
}
