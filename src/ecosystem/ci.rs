//! The commands in a project's CI workflows. They only guide the choice of checks: none is run as
//! it stands.

use std::path::{Component, Path, PathBuf};

use yaml_rust2::{Yaml, YamlLoader};

use super::small_file::read_small;

const WORKFLOW_FOLDERS: &[&str] = &[
    ".github/workflows",
    ".gitea/workflows",
    ".forgejo/workflows",
    ".circleci",
];
const WORKFLOW_FILES: &[&str] = &[".gitlab-ci.yml", ".travis.yml", "azure-pipelines.yml"];
const COMMAND_KEYS: &[&str] = &["run", "script", "command"];
const WORKFLOWS_MAX: usize = 40;
/// The YAML parser expands aliases, so a few that nest can fill the memory.
const ANCHORS_MAX: usize = 6;

/// One command of a workflow, without the variables that are set in front of it.
#[derive(Clone, Debug, PartialEq)]
pub struct CiStep {
    pub words: Vec<String>,
    /// Where it runs, relative to the root.
    pub dir: PathBuf,
}

impl CiStep {
    /// The words after these, if the command starts with them.
    pub fn after(&self, start: &[&str]) -> Option<&[String]> {
        let (first, rest) = self.words.split_at_checked(start.len())?;
        if first == start { Some(rest) } else { None }
    }
}

/// The commands of all workflows of the project at `root`.
pub fn steps(root: &Path) -> Vec<CiStep> {
    let mut files: Vec<PathBuf> = WORKFLOW_FILES.iter().map(|name| root.join(name)).collect();
    for folder in WORKFLOW_FOLDERS {
        if let Ok(entries) = root.join(folder).read_dir() {
            files.extend(entries.flatten().map(|entry| entry.path()));
        }
    }
    files.sort();
    let mut steps = Vec::new();
    for file in files.iter().take(WORKFLOWS_MAX) {
        collect_steps(&parse_yaml(&read_small(file)), Path::new(""), &mut steps);
    }
    steps
}

/// The first document. Null if the text is not valid or has too many anchors.
pub fn parse_yaml(text: &str) -> Yaml {
    if text.matches(": &").count() + text.matches("- &").count() > ANCHORS_MAX {
        return Yaml::Null;
    }
    let documents = YamlLoader::load_from_str(text).unwrap_or_default();
    documents.into_iter().next().unwrap_or(Yaml::Null)
}

/// Adds the commands anywhere in `node`. They run in `dir` unless the node names another folder.
fn collect_steps(node: &Yaml, dir: &Path, steps: &mut Vec<CiStep>) {
    for item in items(node) {
        collect_steps(item, dir, steps);
    }
    let Some(entries) = node.as_hash() else {
        return;
    };
    if is_experimental(node) {
        return;
    }
    let own = node["working-directory"].as_str();
    let usual = node["defaults"]["run"]["working-directory"].as_str();
    let dir = match own.or(usual) {
        Some(named) => Path::new(named),
        None => dir,
    };
    for (key, value) in entries {
        if key.as_str().is_some_and(|key| COMMAND_KEYS.contains(&key)) {
            // The value is a list of scripts, or one script.
            for script in items(value).iter().chain([value]).filter_map(Yaml::as_str) {
                split_script(script, dir, steps);
            }
        }
        collect_steps(value, dir, steps);
    }
}

/// Empty unless the node is a list.
fn items(node: &Yaml) -> &[Yaml] {
    match node.as_vec() {
        Some(items) => items.as_slice(),
        None => &[],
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
    let installs_unreleased = |step: &Yaml| {
        step["if"].is_badvalue()
            && (is_unreleased(&step["uses"]) || is_unreleased(&step["with"]["toolchain"]))
    };
    is_unreleased(&node["if"])
        || node["continue-on-error"].as_bool() == Some(true)
        || items(&node["steps"]).iter().any(installs_unreleased)
}

/// Adds each command of a script, and follows its `cd`s.
fn split_script(script: &str, dir: &Path, steps: &mut Vec<CiStep>) {
    let mut dir = dir.to_owned();
    let script = without_expressions(script)
        .replace("\\\n", " ")
        .replace("&&", "\n");
    for command in script.split(['\n', ';']) {
        let mut words = shlex::split(command).unwrap_or_default();
        let assignments = words.iter().take_while(|word| word.contains('=')).count();
        words.drain(..assignments);
        match words.as_slice() {
            [] => {}
            [program, target] if program == "cd" => dir.push(target),
            _ => {
                let parts = dir.components().filter(|part| *part != Component::CurDir);
                steps.push(CiStep {
                    words,
                    dir: parts.collect(),
                });
            }
        }
    }
}

/// Replaces each expression with a guess: `${{ env.CARGO }}` most likely stands for `cargo`.
fn without_expressions(script: &str) -> String {
    let mut parts = script.split("${{");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (expression, rest) = part.split_once("}}").unwrap_or(("", part));
        let name = expression.trim().rsplit('.').next().unwrap_or_default();
        let guess = name.to_lowercase();
        plain.extend(guess.chars().filter(char::is_ascii_alphanumeric));
        plain.push_str(rest);
    }
    plain
}
