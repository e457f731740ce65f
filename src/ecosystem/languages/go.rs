//! Go modules.

use std::path::Path;

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Use};
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::sift_assignments;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::registry::{Registry, RegistryQuery, registries_in};
use crate::ecosystem::shell::{any_of, has_word};
use crate::ecosystem::sieve::{NO_SETTINGS, ToolSettings};
use crate::ecosystem::small_file::read_small;
use crate::ecosystem::tally::Tally;

/// A file whose name ends in one of these is built only for that system or processor.
const PLATFORMS: &[&str] = &[
    "aix",
    "android",
    "darwin",
    "dragonfly",
    "freebsd",
    "hurd",
    "illumos",
    "ios",
    "js",
    "linux",
    "netbsd",
    "openbsd",
    "plan9",
    "solaris",
    "wasip1",
    "windows",
    "zos",
    "386",
    "amd64",
    "arm",
    "arm64",
    "loong64",
    "mips",
    "mips64",
    "mips64le",
    "mipsle",
    "ppc64",
    "ppc64le",
    "riscv64",
    "s390x",
    "sparc64",
    "wasm",
];

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "Go",
    manifests: &["go.mod"],
    checks,
    package_name: |folder| {
        let manifest = folder.text("go.mod");
        let name = manifest
            .lines()
            .find_map(|line| line.strip_prefix("module "))?;
        Some(name.trim().to_owned())
    },
    read_results,
    narrow,
    sources: &["go"],
    use_of,
    definitions: &[".golangci*"],
    is_installed: |folder| folder.ends_with("vendor"),
    carried: &["vendor"],
    path_variables: &["GOBIN", "GOWORK", "GOPATH"],
    movable_caches: &[
        ("GOCACHE", ".cache/go-build"),
        ("GOMODCACHE", "go/pkg/mod"),
        ("GOPLSCACHE", ".cache/gopls"),
    ],
    fixed_caches: &[".cache/golangci-lint", "go/pkg/sumdb"],
    breaking_line: BreakingLine::Last("var _ = notDeclared"),
    idle_lines: &[
        "--- PASS*",
        "--- SKIP*",
        "=== RUN*",
        "=== PAUSE*",
        "=== CONT*",
    ],
    language_servers: &["gopls"],
    language_ids: &[("go", "go")],
    stopping_flags: &["-failfast"],
    preparations: &["go build", "go vet", "gofmt"],
    runner_names: &["go"],
    toolchain_places: &["$GOROOT", "~/sdk/go*", "$GOENV_ROOT|~/.goenv"],
    layered_caches: &[
        "$GOPATH/pkg/mod",
        "$GOPATH/pkg/sumdb",
        "$XDG_CACHE_HOME/staticcheck",
    ],
    settings_files: &[GO_SETTINGS],
    registry_keys: &["goproxy", "gosumdb", "$goproxy", "$gosumdb"],
    cache_keys: &["gocache", "gomodcache"],
    registry_queries: &[RegistryQuery {
        program: "go",
        script: "GOTOOLCHAIN=local go env GOPROXY GOSUMDB 2>/dev/null",
        read: read_registries,
    }],
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    if !folder.has("go.mod") {
        return Vec::new();
    }
    vec![
        FoundCheck::new(CheckKind::Lint, "go vet ./..."),
        FoundCheck::new(CheckKind::Build, "go build -o /dev/null ./..."),
        FoundCheck::test("go test -v ./..."),
    ]
}

/// `go` opens every file to see whether it is for this build, so an opened file is known to be
/// compiled only if it has no conditions.
fn use_of(path: &Path) -> Use {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let text = read_small(path);
    let is_ignored = stem.starts_with(['_', '.']);
    let names_a_platform = stem
        .split('_')
        .skip(1)
        .any(|part| PLATFORMS.contains(&part));
    let conditions = ["go:build", "+build", "import \"C\""];
    let has_a_condition = conditions.iter().any(|sign| text.contains(sign));
    if is_ignored || names_a_platform || has_a_condition {
        Use::Opened
    } else {
        Use::Compiled
    }
}

fn read_results(output: &str, tally: &mut Tally) {
    // Without -v, `go test` names no test that passes, so only this shows that there are none.
    if output.contains("[no test files]") && !output.lines().any(|line| line.starts_with("ok  \t"))
    {
        tally.state(0, 0, 0);
    }
    // A package is named after its tests, which wait here until then.
    let mut tests = Vec::new();
    for line in output.lines() {
        if let Some(rest) = line.trim().strip_prefix("--- ")
            && let Some((verdict, rest)) = rest.split_once(": ")
        {
            let name = rest.split(' ').next().unwrap_or(rest);
            match verdict {
                "PASS" => tests.push((name, Passed)),
                "FAIL" => tests.push((name, Failed)),
                "SKIP" => tests.push((name, Skipped)),
                _ => {}
            }
        } else if let Some((verdict @ ("ok  " | "FAIL"), rest)) = line.split_once('\t') {
            let package = rest.split(['\t', ' ']).next().unwrap_or(rest);
            if verdict == "FAIL" && tests.iter().all(|(_, status)| *status != Failed) {
                tests.push(("[the package]", Failed));
            }
            for (name, status) in tests.drain(..) {
                tally.add(format!("{package}::{name}"), status);
            }
        }
    }
}

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;
    let is_test = |name: &&str| !name.is_empty() && !name.starts_with('[');
    if !command.starts_with("go test") || has_word(command, "-run") || !names.iter().all(is_test) {
        return None;
    }
    Some(format!("{command} -run {}", any_of(names)))
}

const GO_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$GOENV|$XDG_CONFIG_HOME/go/env",
        "~/Library/Application Support/go/env",
    ],
    sift: sift_assignments,
    kept: &[
        "goproxy",
        "gosumdb",
        "goprivate",
        "gono*",
        "goinsecure",
        "goflags",
        "gotoolchain",
        "goexperiment",
        "go111module",
        "govcs",
        "gocache",
        "gomodcache",
        "goos",
        "goarch",
        "goamd64",
        "cgo_*",
        "cc",
        "cxx",
    ],
    ..NO_SETTINGS
};

/// Reads a line of proxies, and one with the checksum database as `name[+key] [URL]`.
fn read_registries(output: &str) -> Vec<Registry> {
    let mut lines = output.lines();
    let mut addresses: Vec<&str> = lines.next().unwrap_or_default().split([',', '|']).collect();
    let mut database = lines.next().unwrap_or_default().split_whitespace();
    let name = database.next().unwrap_or_default().split('+').next();
    addresses.extend(database.next().or(name));
    let mut registries = Vec::new();
    for address in addresses {
        let address = address.trim();
        if address.contains("://") {
            registries.extend(registries_in(address, None));
        } else if address.contains(['.', ':']) && !address.starts_with('/') {
            registries.extend(registries_in(&format!("https://{address}"), None));
        }
    }
    registries
}
