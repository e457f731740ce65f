//! Rust, with Cargo.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Standing, Use};
use crate::ecosystem::addresses::urls_in;
use crate::ecosystem::description::{
    BLANK, BreakingLine, BuildFolder, Ecosystem, TestSelection, ToolHome,
};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::sift_toml;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::registry::{
    FileHosts, LoginScope, Registry, RegistryQuery, StatedLogin, registries_in,
};
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::sieve::{NO_SETTINGS, PLACEHOLDER, StatedSetting, ToolSettings, value_of};
use crate::ecosystem::small_file::read_small;
use crate::ecosystem::tally::Tally;
use crate::ecosystem::variables::{ProjectCopy, VariableList, proxy_address, variable};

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
    toolchain_places: &["$RUSTUP_HOME|~/.rustup", "$RUST_SRC_PATH"],
    // Cargo writes lock files into its home.
    layered_caches: &["$CARGO_HOME|~/.cargo", "$RUSTUP_HOME|~/.rustup"],
    settings_files: &[CARGO_SETTINGS],
    // Cargo does not ask a registry that needs a login unless it has a token and a provider.
    placeholders: &[
        ("registries.*.token", PLACEHOLDER),
        ("$cargo_registries_*_token", PLACEHOLDER),
        ("registr*credential_provider*", TOKEN_PROVIDER),
        ("$cargo_registr*credential_provider*", TOKEN_PROVIDER),
    ],
    registry_keys: &[
        "registries.*.index",
        "source.*.registry",
        "$cargo_registries_*_index",
    ],
    certificate_keys: &["http.cainfo", "http.proxy_cainfo", "$cargo_http_cainfo"],
    registry_queries: &[CARGO_QUERY],
    logins,
    authority_variables: &["CARGO_HTTP_CAINFO"],
    proxy_variables: |port| vec![variable("CARGO_HTTP_PROXY", proxy_address(port))],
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

const TOKEN_PROVIDER: &str = "cargo:token";

const CARGO_SETTINGS: ToolSettings = ToolSettings {
    // The patterns take in backups, which the layer over Cargo's home would show too.
    places: &[
        "$CARGO_HOME/credentials*|~/.cargo/credentials*",
        "$CARGO_HOME/config*|~/.cargo/config*",
        "/.cargo/config*",
    ],
    sift: sift_toml,
    kept: &[
        "alias.*",
        "build.*",
        "cargo_new.*",
        "doc.*",
        "patch.*",
        "paths",
        "profile.*",
        "resolver.*",
        "source.*",
        "target.*",
        "term.*",
        "unstable.*",
        "registries.*.index",
        "registries.*.protocol",
        "registry.default",
        "net.retry",
        "net.offline",
        "net.git_fetch_with_cli",
        "http.timeout",
        "http.multiplexing",
        "env.*_path",
        "env.*_dir",
        "env.*flags",
        "env.cc",
        "env.cxx",
        "env.rust_*",
    ],
    ..NO_SETTINGS
};

/// Stable Cargo cannot print its settings. So it is asked for a crate with a proxy of a kind that
/// does not exist, and its error names the index, after any source replacement, before a socket is
/// opened. The named registries are read from the settings, which are printed last.
const CARGO_QUERY: RegistryQuery = RegistryQuery {
    program: "cargo",
    script: r#"settings="${CARGO_HOME:-$HOME/.cargo}/config"
[ -f "$settings" ] || settings="$settings.toml"
mkdir -p cargo-query/home && cd cargo-query || exit
[ -f "$settings" ] && ln -sf "$settings" home/config.toml
printf '[package]\nname="q"\nversion="0.0.0"\n[lib]\npath="q.rs"\n' > Cargo.toml
printf '[dependencies]\nq0="1"\n[workspace]\n' >> Cargo.toml
unset NO_PROXY no_proxy
CARGO_HOME="$PWD/home" RUSTUP_AUTO_INSTALL=0 CARGO_HTTP_PROXY=none://none CARGO_NET_RETRY=0 \
CARGO_NET_OFFLINE=false CARGO_NET_GIT_FETCH_WITH_CLI=true GIT_ALLOW_PROTOCOL=none \
CARGO_TERM_COLOR=never cargo generate-lockfile 2>&1 | grep '/config\.json'
env | grep '^CARGO_REGISTRIES_.*_INDEX=sparse+'
echo '#settings'
cat "$settings" 2>/dev/null"#,
    read: read_registries,
};

const CRATE_HOSTS: FileHosts = FileHosts {
    sample: "config.json",
    accept: "application/json",
    is_listing: |path| path == "config.json",
    read: |page| {
        let settings: serde_json::Value = serde_json::from_str(page).unwrap_or_default();
        let template = settings["dl"].as_str().unwrap_or_default();
        urls_in(template.split('{').next().unwrap_or_default())
    },
};

/// An index in git is left out, as its host serves much besides.
fn read_registries(output: &str) -> Vec<Registry> {
    let (errors, settings) = output.split_once("#settings\n").unwrap_or((output, ""));
    let mut registries = registries_in(&errors.replace("/config.json", "/"), Some(CRATE_HOSTS));
    let settings: serde_json::Value = toml::from_str(settings).unwrap_or_default();
    if let Some(named) = settings["registries"].as_object() {
        for registry in named.values() {
            if let Some(index) = registry["index"].as_str()
                && index.starts_with("sparse+")
            {
                registries.extend(registries_in(index, Some(CRATE_HOSTS)));
            }
        }
    }
    registries
}

/// The token of the default registry is left out, as it is only for publishing.
fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut logins = Vec::new();
    for setting in stated {
        let in_variable = setting.between("$cargo_registries_", "_token");
        let Some(name) = in_variable.or(setting.between("registries.", ".token")) else {
            continue;
        };
        let index = value_of(stated, &format!("$cargo_registries_{name}_index"))
            .or(value_of(stated, &format!("registries.{name}.index")));
        for url in urls_in(index.unwrap_or_default()) {
            logins.push(LoginScope::below(url.as_str()).with(setting.value.clone()));
            // The crates lie outside the index.
            let server = url.origin().ascii_serialization();
            logins.push(LoginScope::Below(server).with(setting.value.clone()));
        }
    }
    logins
}
