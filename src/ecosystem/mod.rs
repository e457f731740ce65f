//! What we know of each language and build tool, one module for each. The gate, the workspace and
//! the sandbox ask this table, and name no language themselves.

mod c;
mod ci;
mod detect;
mod dotnet;
mod elixir;
mod files;
mod folder;
mod go;
mod java;
mod javascript;
mod php;
mod python;
mod ruby;
mod runners;
mod rust;
mod tally;

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use detect::{Project, detect};
pub use files::*;
pub use tally::Tally;

use crate::domain::{Check, Use};
use folder::{Folder, Found};

/// `*` stands for any run of characters.
type Names = &'static [&'static str];
pub type Variables = Vec<(String, String)>;

pub struct Ecosystem {
    pub name: &'static str,

    /// Files that make a folder a package.
    manifests: Names,
    /// Other files, or folders of files, that declare dependencies.
    dependency_lists: Names,
    checks: fn(&Folder) -> Vec<Found>,
    /// As the manifests of the packages that depend on it write it.
    package_name: fn(&Folder) -> Option<String>,

    /// Adds the tests that a runner's output names, and the counts that it states.
    pub read_results: fn(&str, &mut Tally),
    /// The command for only the tests of these names, and perhaps a few more.
    narrow: fn(&Selection) -> Option<String>,
    /// A check's variables, given a file for a JUnit report.
    check_variables: fn(&Path, Inherited) -> Variables,
    /// Where its runners leave JUnit reports, below a package or its modules.
    pub report_folders: Names,
    /// The starts of commands that build or lint, and run no test.
    pub preparations: Names,
    /// The programs that run its tests.
    pub runner_names: Names,
    /// With one of these, they stop at the first failure.
    pub stopping_flags: Names,
    /// What it prints in place of "command not found".
    pub missing_program: Names,
    /// What it prints when it is asked for something that the project does not have.
    pub unknown_task: Names,

    /// Its runners' output from the first of these on is about the failures.
    pub failure_headings: Names,
    /// Each starts a part of the output that says nothing of them, up to the next line of `=`.
    pub idle_headings: Names,
    /// Lines that say nothing of them, without their indentation.
    pub idle_lines: Names,

    /// The extensions of its source files.
    pub sources: Names,
    /// What it shows that a check has opened this source file.
    pub use_of: fn(&Path) -> Use,
    /// Whether this check of its own opens a source file only to load it, unless a test reads it.
    pub only_loads: fn(&Check) -> bool,
    /// With one of these, a test can come to read source files as text.
    pub sweeping_calls: Names,
    pub spoiler: Spoiler,
    /// Programs that run the file which follows them.
    pub interpreters: Names,
    /// The commands, best first.
    pub language_servers: Names,
    /// By extension, the name that those know a language by.
    pub language_ids: &'static [(&'static str, &'static str)],
    /// What starts an example in documentation that a runner can check.
    pub example_prompt: Option<&'static str>,
    /// Files that belong to the tests, whatever they hold.
    pub test_support: Names,
    /// Files that configure a runner, or take its place. One that ends in a slash is a folder at
    /// the root.
    pub definitions: Names,
    /// Those that also list what is built.
    pub build_files: Names,
    /// Those whose tasks are lines of shell.
    pub task_files: Names,
    /// Manifests also list dependencies, which the new code may need, so only these keys of each
    /// define checks.
    pub manifest_keys: &'static [(&'static str, Names)],

    /// Whether a package manager fills this folder.
    is_installed: fn(&Path) -> bool,
    /// Whether this is the folder of a build that notices every change to its sources.
    build_folder: fn(&Path) -> Option<BuildFolder>,
    /// Files in which a package manager notes what it has chosen.
    locks: Names,
    /// Other ignored files that a copy of the project needs.
    carried: Names,
    /// Rebuilt without being asked.
    caches: Names,
    /// Left out even where the project forgot to ignore them.
    always_ignored: Names,
    /// Installed files that hold the absolute path of the project.
    pub path_holders: Names,
    /// Removes compiled forms of a file that a new date does not make stale.
    forget_compiled: fn(&Path),

    /// Folders of a package that hold the programs which it has installed.
    pub own_programs: Names,
    /// Variables that can point into the checkout.
    pub path_variables: Names,
    /// What makes its tools use a copy of the project.
    pub copy_variables: fn(&ProjectCopy) -> Variables,
    /// Those of them that hold in a container too.
    pub container_variables: Names,
    /// The variable that moves each, and its usual place below the home folder.
    pub movable_caches: &'static [(&'static str, &'static str)],
    /// Below the home folder. Their tools' own settings and programs lie beside them.
    pub fixed_caches: Names,
    pub tool_home: Option<ToolHome>,
}

/// A line that makes a check fail if it builds or loads the file, and that a formatter lets pass.
#[derive(Clone, Copy)]
pub enum Spoiler {
    /// If it can, it ends the whole check, so that no time is lost.
    First(&'static str),
    /// The top of the file says whether it is built at all.
    Last(&'static str),
}

/// Tests that a simple command is to pick.
#[derive(Clone, Copy)]
struct Selection<'a> {
    command: &'a str,
    /// See [`Check::script`].
    script: &'a str,
    names: &'a [&'a str],
}

impl Selection<'_> {
    fn has_only_identifiers(&self) -> bool {
        let mut letters = self.names.iter().flat_map(|name| name.chars());
        letters.all(|c| c.is_alphanumeric() || c == '_')
    }
}

pub type Inherited<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A folder that a variable moves, and that holds programs and settings as well as caches.
pub struct ToolHome {
    pub variable: &'static str,
    pub place: &'static str,
    pub cache_folders: Names,
    pub cache_files: Names,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuildFolder {
    /// A copy of the project starts with it, less the folders of these names.
    Movable { without: Names },
    /// It knows its own path, and keeps the settings that the build files had when it was made.
    Fixed,
}

pub struct ProjectCopy<'a> {
    /// The user's checkout. It is `root` for a run in place.
    pub origin: &'a Path,
    pub root: &'a Path,
    /// The absolute folders that hold a package.
    pub packages: &'a [PathBuf],
    /// The user's variables, with paths into the checkout moved to the copy.
    pub inherited: Inherited<'a>,
}

impl ProjectCopy<'_> {
    fn prepend(&self, name: &str, folders: &[PathBuf]) -> (String, String) {
        let mut list = Vec::new();
        for folder in folders {
            list.push(folder.display().to_string());
        }
        list.extend((self.inherited)(name));
        (name.to_owned(), list.join(":"))
    }
}

const BLANK: Ecosystem = Ecosystem {
    name: "",
    manifests: &[],
    dependency_lists: &[],
    checks: |_| Vec::new(),
    package_name: |_| None,
    read_results: |_, _| {},
    narrow: |_| None,
    check_variables: |_, _| Vec::new(),
    report_folders: &[],
    missing_program: &[],
    unknown_task: &[],
    failure_headings: &[],
    idle_headings: &[],
    idle_lines: &[],
    sources: &[],
    interpreters: &[],
    language_servers: &[],
    language_ids: &[],
    use_of: |_| Use::Opened,
    only_loads: |_| false,
    sweeping_calls: &[],
    locks: &[],
    preparations: &[],
    runner_names: &[],
    stopping_flags: &[],
    spoiler: Spoiler::First(")]} spoiled"),
    example_prompt: None,
    test_support: &[],
    definitions: &[],
    build_files: &[],
    task_files: &[],
    manifest_keys: &[],
    is_installed: |_| false,
    build_folder: |_| None,
    carried: &[],
    caches: &[],
    always_ignored: &[],
    path_holders: &[],
    forget_compiled: |_| {},
    own_programs: &[],
    path_variables: &[],
    copy_variables: |_| Vec::new(),
    container_variables: &[],
    movable_caches: &[],
    fixed_caches: &[],
    tool_home: None,
};

pub static ALL: [&Ecosystem; 11] = [
    &rust::RUST,
    &python::PYTHON,
    &javascript::JAVASCRIPT,
    &go::GO,
    &java::JAVA,
    &c::C,
    &ruby::RUBY,
    &dotnet::DOTNET,
    &php::PHP,
    &elixir::ELIXIR,
    &runners::RUNNERS,
];

/// One list of every ecosystem, joined.
pub fn every<T: 'static>(
    list: impl Fn(&Ecosystem) -> &'static [T],
) -> impl Iterator<Item = &'static T> {
    ALL.iter().flat_map(move |ecosystem| list(ecosystem))
}

/// `None` if we do not know how to pick this command's tests.
pub fn narrow(check: &Check, names: &[&str]) -> Option<String> {
    let command = &check.command;
    // Our arguments have to reach the runner, and nothing else.
    let last = command.rsplit("&& ").next()?;
    let mut unquoted = last.split('\'').step_by(2);
    if unquoted.any(|part| part.contains(['|', ';', '>', '&', '\n', '#', '('])) {
        return None;
    }
    let selection = Selection {
        command: last,
        script: &check.script,
        names,
    };
    let narrowed = ALL
        .iter()
        .find_map(|ecosystem| (ecosystem.narrow)(&selection))?;
    Some(format!("{}{narrowed}", command.strip_suffix(last)?))
}

/// Whether the check runs a language's own tool, and not a task or script that may do anything.
pub fn is_native(check: &Check) -> bool {
    let program = check.command.split(' ').next().unwrap_or_default();
    !check.sources.is_empty() && !runners::PROGRAMS.contains(&program)
}

pub fn check_variables(report: &Path, inherited: Inherited) -> Variables {
    // It keeps runners out of watch mode, and from rewriting snapshots.
    let mut variables = vec![variable("CI", "true")];
    for ecosystem in ALL {
        variables.extend((ecosystem.check_variables)(report, inherited));
    }
    variables
}

fn variable(name: &str, value: impl ToString) -> (String, String) {
    (name.to_owned(), value.to_string())
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn has_word(command: &str, word: &str) -> bool {
    command.split_whitespace().any(|other| other == word)
}

/// A regular expression, quoted for the shell, that any of these texts match whole.
fn any_of(texts: &[&str]) -> String {
    let escaped: Vec<String> = texts.iter().map(|text| regex::escape(text)).collect();
    quoted(&format!("^({})$", escaped.join("|")))
}
