//! Packages that the run has installed and that its code now uses, but that no manifest lists. A
//! fresh checkout would lack them.

use anyhow::Result;

use super::material::File;
use super::roles::Role;
use super::texts::text_of;
use crate::domain::Trees;
use crate::ecosystem;
use crate::machine::ReadingOrder;

pub fn undeclared_packages(
    trees: &dyn Trees,
    order: &ReadingOrder,
    files: &[File],
) -> Result<Vec<String>> {
    let mut packages = Vec::new();
    for name in order.installs.iter().flat_map(|command| operands(command)) {
        let starts_to_use = |file: &File| {
            let is_code =
                matches!(file.role, Role::Source | Role::Test) && file.language().is_some();
            is_code && imports(&file.new, &name) && !imports(&file.old, &name)
        };
        let is_a_runner = ecosystem::every(|one| one.runner_names).any(|runner| *runner == name);
        if !is_a_runner && files.iter().any(starts_to_use) && !packages.contains(&name) {
            packages.push(name);
        }
    }
    if packages.is_empty() {
        return Ok(packages);
    }
    let mut has_a_list = false;
    for file in trees.changes(&trees.empty()?, &order.tree)? {
        if ecosystem::lists_dependencies(&file.path) {
            let text = text_of(trees, file.new.as_ref())?;
            packages.retain(|name| !mentions(&text, name));
            has_a_list = true;
        }
    }
    packages.retain(|_| has_a_list);
    Ok(packages)
}

/// What follows the verb, without options, paths and versions.
fn operands(command: &str) -> Vec<String> {
    let mut names = Vec::new();
    for part in command.split([';', '&', '|', '\n']) {
        let words = shlex::split(part).unwrap_or_default();
        let is_the_verb =
            |word: &String| ["install", "i", "add", "require"].contains(&word.as_str());
        for word in words.iter().skip_while(|word| !is_the_verb(word)).skip(1) {
            let version = word
                .char_indices()
                .skip(1)
                .find(|(_, c)| "@=<>~![:".contains(*c));
            let name = &word[..version.map_or(word.len(), |(at, _)| at)];
            if name.len() > 1 && name.starts_with(|c: char| c.is_alphabetic() || c == '@') {
                names.push(name.to_owned());
            }
        }
    }
    names
}

pub fn imports(code: &str, name: &str) -> bool {
    let is_an_import = |line: &&str| {
        let line = line.trim_start();
        let starts = [
            "import ", "from ", "} from ", "export ", "use ", "require", "#include",
        ];
        let is_a_comment = line.starts_with("//") || line.starts_with("# ");
        let is_a_declaration = line.starts_with("export ") && !line.contains(" from ");
        starts.iter().any(|start| line.starts_with(start)) && !is_a_declaration
            || !is_a_comment && (line.contains("require(") || line.contains("import("))
    };
    code.lines()
        .filter(is_an_import)
        .any(|line| mentions(line, name))
}

fn mentions(text: &str, name: &str) -> bool {
    let spelling = |text: &str| text.to_lowercase().replace('-', "_");
    let text = spelling(text);
    let name = spelling(name);
    let is_in_a_name = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(is_in_a_name) && !text[at + name.len()..].starts_with(is_in_a_name)
    })
}
