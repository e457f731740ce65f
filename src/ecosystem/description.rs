//! The description that each ecosystem gives of itself: [`Ecosystem`] and the types of its fields.

use std::path::Path;

use super::folder::ProjectFolder;
use super::found::FoundCheck;
use super::registry::{RegistryQuery, StatedLogin};
use super::sieve::{StatedSetting, ToolSettings};
use super::tally::Tally;
use super::user_setup::UserSetup;
use super::variables::{Inherited, ProjectCopy, VariableList};
use crate::domain::{Check, Use};

/// A list of names or texts. In names of files, flags and whole lines, `*` stands for any text; see
/// `patterns.rs`.
type Names = &'static [&'static str];

/// All that we know of one language and its build tools. A description sets the fields that apply
/// to it, and ends in `..BLANK`.
pub struct Ecosystem {
    /// As people are shown it. It is unique, and empty only for the languages that have no file of
    /// their own.
    pub name: &'static str,

    // Finding packages and their checks.
    /// Files that make a folder a package.
    pub(super) manifests: Names,
    /// Other files, or folders of files, that declare dependencies.
    pub(super) dependency_lists: Names,
    /// Folders that are not searched for packages, as they hold none of the project's own.
    pub(super) foreign_folders: Names,
    /// The checks of a folder that holds one of `manifests`, or of the project's root.
    pub(super) checks: fn(&ProjectFolder) -> Vec<FoundCheck>,
    /// The name by which other packages' manifests refer to the package in this folder.
    pub(super) package_name: fn(&ProjectFolder) -> Option<String>,

    // Running checks.
    /// Adds the tests that a runner's output names, and the counts that it states. It is given the
    /// output of every check, so it has to ignore that of other runners.
    pub read_results: fn(&str, &mut Tally),
    /// The command that runs only the selected tests, and perhaps a few more. `None` for a command
    /// of another ecosystem.
    pub(super) narrow: fn(&TestSelection) -> Option<String>,
    /// The variables to set for any check, given a file for a JUnit report.
    pub(super) check_variables: fn(&Path, Inherited) -> VariableList,
    /// Where its runners leave JUnit reports, below a package or its modules.
    pub report_folders: Names,
    /// The starts of commands that build or lint, and run no test.
    pub preparations: Names,
    /// The programs that run its tests.
    pub runner_names: Names,
    /// Flags that make those programs stop at the first failure.
    pub stopping_flags: Names,
    /// What its tools print in place of "command not found".
    pub missing_program: Names,
    /// What its tools print when asked for a task or file that the project does not have.
    pub unknown_task: Names,

    // Cutting a failed check's output down to what explains the failure.
    /// A runner's output from the first of these on is about the failures.
    pub failure_headings: Names,
    /// Each starts a part that says nothing of the failures, up to the next line of `=`.
    pub idle_headings: Names,
    /// Lines that say nothing of the failures, without their indentation.
    pub idle_lines: Names,

    // Source files, and whether a check exercises them.
    /// The extensions of its source files.
    pub sources: Names,
    /// What we can conclude when a check has opened this source file.
    pub use_of: fn(&Path) -> Use,
    /// Whether this check opens a source file only in order to load it, unless a test reads it.
    pub only_loads: fn(&Check) -> bool,
    /// Calls with which a test can come to read many source files as text.
    pub sweeping_calls: Names,
    pub breaking_line: BreakingLine,
    /// Programs that run the file which is their argument.
    pub interpreters: Names,
    /// The commands that start its language servers, best first.
    pub language_servers: Names,
    /// Extensions, each with the name that language servers know its language by.
    pub language_ids: &'static [(&'static str, &'static str)],

    // Files whose change can weaken the checks.
    /// What starts an example in documentation that a runner can check.
    pub example_prompt: Option<&'static str>,
    /// Files that belong to the tests, whatever they hold.
    pub test_support: Names,
    /// Files that configure a runner, or take its place. One that ends in a slash is a folder at
    /// the root.
    pub definitions: Names,
    /// Files that define checks and also list what is built.
    pub build_files: Names,
    /// Files that define tasks as lines of shell.
    pub task_files: Names,
    /// Manifests, each with those of its keys that define checks. The rest of a manifest lists
    /// dependencies, which new code may need.
    pub manifest_keys: &'static [(&'static str, Names)],

    // Files that tools generate.
    /// Whether a package manager fills this folder.
    pub(super) is_installed: fn(&Path) -> bool,
    /// Given an installed folder and a file in it: whether the file is no part of any package.
    pub(super) is_scaffolding: fn(&Path, &Path) -> bool,
    /// Whether this folder holds a file that marks it as generated, whatever its name.
    pub(super) marks_itself_generated: fn(&Path) -> bool,
    /// Folders that are generated although nothing in them says so. Without `*`.
    pub(super) generated_folders: Names,
    /// Whether this is the folder of a build that notices every change to its sources.
    pub(super) build_folder: fn(&Path) -> Option<BuildFolder>,
    /// The folder in a package that our own checks build in, apart from the user's builds.
    pub(super) own_build_folder: Option<&'static str>,
    /// Files in which a package manager notes what it has chosen.
    pub(super) locks: Names,
    /// Other ignored files that a copy of the project needs.
    pub(super) carried: Names,
    /// Files and folders that its tools make again without being asked.
    pub(super) caches: Names,
    /// Files and folders that count as ignored, even where the project forgot to ignore them.
    pub(super) always_ignored: Names,
    /// Installed files that hold the absolute path of the project.
    pub path_holders: Names,
    /// Removes compiled forms of a source file that a new date does not make stale.
    pub(super) forget_compiled: fn(&Path),

    // The environment of commands.
    /// Folders of a package that hold the programs which it has installed.
    pub own_programs: Names,
    /// Variables that can point into the checkout.
    pub path_variables: Names,
    /// The variables that make its tools use a copy of the project, not the checkout.
    pub copy_variables: fn(&ProjectCopy) -> VariableList,
    /// Those of `copy_variables` that would keep an install from its work, and so are not set for one.
    pub hindering_variables: Names,
    /// Those of `copy_variables` that are set in a container too.
    pub container_variables: Names,
    /// For each cache, the variable that moves it and its usual place below the home folder.
    pub movable_caches: &'static [(&'static str, &'static str)],
    /// Caches below the home folder that stay in place. Only these are listed, and not their
    /// parents, which hold the tools' own settings and programs.
    pub fixed_caches: Names,
    pub tool_home: Option<ToolHome>,

    // What a sandbox shows of the user's tools. `UserSetup::paths` says how a place is written.
    /// Places of toolchains and libraries that `PATH` may not lead to. None holds a login.
    pub(super) toolchain_places: Names,
    /// Places of more caches, for where writes land in a private layer. Any file in them that can
    /// hold a secret has to be in `settings_files`.
    pub(super) layered_caches: Names,
    /// Places of folders in those that record the user's own builds.
    pub(super) private_caches: Names,

    // The user's settings. `sieve.rs` says how a key is written, in a file or as a variable.
    /// Files of which commands see the harmless part.
    pub(super) settings_files: &'static [ToolSettings],
    /// Files that commands do not see, and that are read only for `logins`.
    pub(super) login_files: &'static [ToolSettings],
    /// Keys whose values are replaced, each with what takes their place.
    pub(super) placeholders: &'static [(&'static str, &'static str)],
    /// Keys that hold the URLs of registries.
    pub(super) registry_keys: Names,
    /// Keys that name a file of authorities to trust.
    pub(super) certificate_keys: Names,
    /// Keys that move a cache.
    pub(super) cache_keys: Names,
    /// New values for variables with secrets that `placeholders` and `registry_keys` do not cover.
    pub(super) harmless_variables: fn(&UserSetup) -> VariableList,

    // Downloads through the proxy.
    pub(super) registry_queries: &'static [RegistryQuery],
    /// The logins in the user's variables and its files, apart from those in URLs.
    pub(super) logins: fn(&[StatedSetting]) -> Vec<StatedLogin>,
    /// Variables that tell its tools which file of authorities to trust.
    pub(super) authority_variables: Names,
    /// What its tools need besides `HTTPS_PROXY` and the like, given the proxy's port.
    pub(super) proxy_variables: fn(u16) -> VariableList,
}

/// A line that makes a check fail if the check builds or loads the file, and that a formatter lets
/// pass. The gate adds it to a copy of a changed file, to learn whether a check uses that file.
#[derive(Clone, Copy)]
pub enum BreakingLine {
    /// It goes at the top. If it can, it ends the whole check, so that no time is lost.
    First(&'static str),
    /// It goes at the end, because the top of the file says whether the file is built at all.
    Last(&'static str),
}

/// A command without pipes or `&&`, and the tests that it should be limited to.
#[derive(Clone, Copy)]
pub struct TestSelection<'a> {
    pub command: &'a str,
    /// See [`Check::script`].
    pub script: &'a str,
    pub names: &'a [&'a str],
}

impl TestSelection<'_> {
    /// Whether the names are safe in any runner's filter without escapes.
    pub fn has_only_identifiers(&self) -> bool {
        let mut letters = self.names.iter().flat_map(|name| name.chars());
        letters.all(|c| c.is_alphanumeric() || c == '_')
    }
}

/// A folder that a variable moves, and that holds programs and settings as well as caches.
pub struct ToolHome {
    pub variable: &'static str,
    /// Where it is without the variable, below the home folder.
    pub place: &'static str,
    pub cache_folders: Names,
    pub cache_files: Names,
}

/// Whether a folder of build output still works in a copy of the project.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuildFolder {
    /// A copy of the project starts with it, less the folders of these names.
    Movable { without: Names },
    /// It knows its own path, and keeps the settings that the build files had when it was made.
    Fixed,
}

/// A description that knows nothing.
pub const BLANK: Ecosystem = Ecosystem {
    name: "",
    manifests: &[],
    dependency_lists: &[],
    foreign_folders: &[],
    checks: |_| Vec::new(),
    package_name: |_| None,
    read_results: |_, _| {},
    narrow: |_| None,
    check_variables: |_, _| Vec::new(),
    report_folders: &[],
    preparations: &[],
    runner_names: &[],
    stopping_flags: &[],
    missing_program: &[],
    unknown_task: &[],
    failure_headings: &[],
    idle_headings: &[],
    idle_lines: &[],
    sources: &[],
    use_of: |_| Use::Opened,
    only_loads: |_| false,
    sweeping_calls: &[],
    breaking_line: BreakingLine::First(")]} spoiled"),
    interpreters: &[],
    language_servers: &[],
    language_ids: &[],
    example_prompt: None,
    test_support: &[],
    definitions: &[],
    build_files: &[],
    task_files: &[],
    manifest_keys: &[],
    is_installed: |_| false,
    is_scaffolding: |_, _| false,
    marks_itself_generated: |_| false,
    generated_folders: &[],
    build_folder: |_| None,
    own_build_folder: None,
    locks: &[],
    carried: &[],
    caches: &[],
    always_ignored: &[],
    path_holders: &[],
    forget_compiled: |_| {},
    own_programs: &[],
    path_variables: &[],
    copy_variables: |_| Vec::new(),
    hindering_variables: &[],
    container_variables: &[],
    movable_caches: &[],
    fixed_caches: &[],
    tool_home: None,
    toolchain_places: &[],
    layered_caches: &[],
    private_caches: &[],
    settings_files: &[],
    login_files: &[],
    placeholders: &[],
    registry_keys: &[],
    certificate_keys: &[],
    cache_keys: &[],
    harmless_variables: |_| Vec::new(),
    registry_queries: &[],
    logins: |_| Vec::new(),
    authority_variables: &[],
    proxy_variables: |_| Vec::new(),
};
