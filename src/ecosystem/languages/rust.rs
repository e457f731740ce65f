//! Rust, with Cargo.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Standing, Use};
use crate::ecosystem::description::{
    BLANK, BreakingLine, BuildFolder, Ecosystem, TestSelection, ToolHome,
};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::small_file::read_small;
use crate::ecosystem::tally::Tally;
use crate::ecosystem::variables::{ProjectCopy, VariableList, variable};

/// Each moves Cargo's build output.
const TARGET_VARIABLES: &[&str] = &[
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
];
const ALL_FEATURES: &str = "--all-features";

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "Rust",
    manifests: &["Cargo.toml"],
    foreign_folders: &["target"],
    checks,
    package_name: |folder| {
        let name = &folder.toml("Cargo.toml")["package"]["name"];
        name.as_str().map(str::to_owned)
    },
    read_results,
    narrow,
    missing_program: &["no such command: `", "is not installed for the toolchain"],
    sources: &["rs"],
    // The compiler opens a file with `#![cfg(…)]` even if it then leaves the file out.
    use_of: |path| {
        if read_small(path).contains("#![cfg(") {
            Use::Opened
        } else {
            Use::Compiled
        }
    },
    definitions: &["clippy.toml", ".clippy.toml", "nextest.toml", ".cargo/"],
    manifest_keys: &[(
        "Cargo.toml",
        &[
            "lib.test",
            "lib.doctest",
            "lib.harness",
            "test",
            "package.autotests",
            "lints",
            "workspace.lints",
            "workspace.exclude",
            "workspace.default-members",
            "profile.test",
        ],
    )],
    build_folder,
    locks: &["Cargo.lock"],
    copy_variables,
    movable_caches: &[("SCCACHE_DIR", ".cache/sccache")],
    tool_home: Some(ToolHome {
        variable: "CARGO_HOME",
        place: ".cargo",
        cache_folders: &["registry", "git"],
        cache_files: &[".package-cache", ".package-cache-mutate", ".global-cache"],
    }),
    breaking_line: BreakingLine::Last("compile_error!(\"spoiled\");"),
    failure_headings: &["\nfailures:\n"],
    idle_lines: &["Compiling *", "test * ... ok", "* ... ignored*"],
    language_servers: &["rust-analyzer"],
    language_ids: &[("rs", "rust")],
    preparations: &["cargo build", "cargo check", "cargo clippy", "cargo fmt"],
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let mut checks = Vec::new();
    if !folder.has("Cargo.toml") {
        return checks;
    }
    let manifest = folder.text("Cargo.toml");
    if folder.has_any(&["clippy.toml", ".clippy.toml"]) || manifest.contains("lints.clippy") {
        let lint = FoundCheck::new(CheckKind::Lint, "cargo clippy --all-targets");
        checks.push(lint.needing("cargo-clippy", folder, &[]));
    }
    let is_workspace = manifest.contains("[workspace]") && manifest.contains("members");
    let scope = if is_workspace { " --workspace" } else { "" };
    let test = format!("cargo test{scope} --no-fail-fast");
    if is_workspace {
        checks.push(FoundCheck::test(&test).with_members());
    } else {
        checks.push(FoundCheck::test(&test));
    }
    if !is_workspace && !manifest.contains("[features]") && !manifest.contains("optional") {
        return checks;
    }
    // The features that CI turns on are built and tested here too.
    let tested = features_in_ci(folder, &["test", "nextest"]);
    let built = features_in_ci(folder, &["test", "nextest", "check", "build", "clippy"]);
    if built != tested
        && let Some(features) = built
    {
        let command = format!("cargo check{scope} {features}");
        checks.push(FoundCheck::new(CheckKind::Build, command));
    }
    if let Some(features) = tested {
        checks.push(FoundCheck {
            standing: Standing::Extra,
            ..FoundCheck::test(format!("{test} {features}"))
        });
    }
    checks
}

/// The flags for all features, beyond the default ones, that CI names for these subcommands.
fn features_in_ci(folder: &ProjectFolder, subcommands: &[&str]) -> Option<String> {
    let manifest = folder.toml("Cargo.toml");
    let mut features = BTreeSet::new();
    for step in folder.ci_steps() {
        let Some(words) = subcommands
            .iter()
            .find_map(|name| step.after(&["cargo", name]))
        else {
            continue;
        };
        for (index, word) in words.iter().enumerate() {
            let list = match word.as_str() {
                ALL_FEATURES => return Some(ALL_FEATURES.into()),
                "--features" | "-F" => words.get(index + 1).map(String::as_str),
                word => word.strip_prefix("--features="),
            };
            features.extend(list.unwrap_or_default().split([',', ' ']));
        }
    }
    let defaults = manifest["features"]["default"].as_array();
    features.retain(|name| {
        let is_declared = !manifest["features"][name].is_null()
            || manifest["dependencies"][name]["optional"] == true;
        let is_default =
            defaults.is_some_and(|defaults| defaults.iter().any(|other| other == name));
        let needs_nightly = name.contains("nightly") || name.contains("unstable");
        is_declared && !is_default && !needs_nightly
    });
    let list = Vec::from_iter(features).join(",");
    if list.is_empty() {
        return None;
    }
    Some(format!("--features {}", quoted(&list)))
}

fn read_results(output: &str, tally: &mut Tally) {
    let mut target = "";
    for line in output.lines().map(str::trim) {
        if let Some(rest) = line.strip_prefix("Running ")
            && let Some((_, binary)) = rest.rsplit_once('/')
        {
            let (name, _hash) = binary.rsplit_once('-').unwrap_or((binary, ""));
            target = name;
        } else if let Some(rest) = line.strip_prefix("test ")
            && let Some((name, result)) = rest.split_once(" ... ")
        {
            let status = if result.starts_with("ignored") {
                Skipped
            } else if result.ends_with("FAILED") {
                Failed
            } else {
                Passed
            };
            tally.add(test_id(target, name), status);
        } else if line.starts_with("process didn't exit successfully") && line.contains("(signal") {
            tally.set(format!("{target}::[crashed]"), Failed);
        } else if line.starts_with("test result:") {
            tally.state_words(line);
        } else {
            read_nextest(line, tally);
        }
    }
}

fn test_id(target: &str, name: &str) -> String {
    // A doc test's name holds its line, which any edit moves.
    match name.split_once(" (line ") {
        Some((place, rest)) => {
            let (_line, note) = rest.split_once(')').unwrap_or_default();
            format!("doc::{}{note}", place.replacen(" - ", "::", 1))
        }
        None if target.is_empty() => name.to_owned(),
        None => format!("{target}::{name}"),
    }
}

/// Reads a line such as `PASS [   0.01s] binary name`.
fn read_nextest(line: &str, tally: &mut Tally) {
    let status = match line.split_once(" [") {
        Some(("PASS", _)) => Passed,
        Some(("FAIL", _)) => Failed,
        _ => return,
    };
    let Some((_, rest)) = line.split_once("s] ") else {
        return;
    };
    if let [.., binary, name] = Vec::from_iter(rest.split_whitespace()).as_slice() {
        tally.set(format!("{binary}::{name}"), status);
    }
}

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;
    if !command.starts_with("cargo test") || has_word(command, "--") {
        return None;
    }
    let mut narrowed = format!("{command} --");
    for name in names {
        let name = name.split(' ').next()?;
        if name.is_empty() || name.starts_with(['[', '-']) {
            return None;
        }
        narrowed = format!("{narrowed} {}", quoted(name));
    }
    Some(narrowed)
}

fn build_folder(folder: &Path) -> Option<BuildFolder> {
    let is_target = folder.ends_with("target") || folder.join(".rustc_info.json").exists();
    if !is_target || !folder.with_file_name("Cargo.toml").exists() {
        return None;
    }
    // The incremental state is large, and is for the project's own crates, which a copy rebuilds.
    Some(BuildFolder::Movable {
        without: &["incremental"],
    })
}

/// Copies that share a target folder would run each other's binaries.
fn copy_variables(copy: &ProjectCopy) -> VariableList {
    if copy.root == copy.origin || !shares_target(copy) {
        return Vec::new();
    }
    let target = copy.root.join("target");
    vec![
        variable("CARGO_TARGET_DIR", target.display()),
        variable("CARGO_BUILD_BUILD_DIR", target.display()),
    ]
}

/// Whether the user has Cargo build all projects in one folder.
fn shares_target(copy: &ProjectCopy) -> bool {
    let inherited = copy.inherited;
    if TARGET_VARIABLES
        .iter()
        .any(|name| inherited(name).is_some())
    {
        return true;
    }
    let home = match (inherited("CARGO_HOME"), inherited("HOME")) {
        (Some(own), _) => PathBuf::from(own),
        (None, Some(home)) => Path::new(&home).join(".cargo"),
        (None, None) => return false,
    };
    let settings = read_small(&home.join("config.toml"));
    settings.contains("target-dir") || settings.contains("build-dir")
}
