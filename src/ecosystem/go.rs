//! Go modules.

use std::path::Path;

use super::folder::{Folder, Found, read_small};
use super::{BLANK, Ecosystem, Selection, Spoiler, Tally, any_of, has_word};
use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Use};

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

pub static GO: Ecosystem = Ecosystem {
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
    path_variables: &["GOBIN", "GOWORK"],
    movable_caches: &[
        ("GOCACHE", ".cache/go-build"),
        ("GOMODCACHE", "go/pkg/mod"),
        ("GOPLSCACHE", ".cache/gopls"),
    ],
    fixed_caches: &[".cache/golangci-lint", "go/pkg/sumdb"],
    spoiler: Spoiler::Last("var _ = notDeclared"),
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
    ..BLANK
};

fn checks(folder: &Folder) -> Vec<Found> {
    if !folder.has("go.mod") {
        return Vec::new();
    }
    vec![
        Found::new(CheckKind::Lint, "go vet ./..."),
        Found::new(CheckKind::Build, "go build -o /dev/null ./..."),
        Found::test("go test -v ./..."),
    ]
}

/// `go` reads the top of every file, to see whether it is for this build.
fn use_of(path: &Path) -> Use {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let text = read_small(path);
    let is_conditional = stem.starts_with(['_', '.'])
        || stem
            .split('_')
            .skip(1)
            .any(|part| PLATFORMS.contains(&part))
        || ["go:build", "+build", "import \"C\""]
            .iter()
            .any(|sign| text.contains(sign));
    if is_conditional {
        Use::Opened
    } else {
        Use::Compiled
    }
}

fn read_results(output: &str, tally: &mut Tally) {
    // Without -v, it names no test that passes.
    if output.contains("[no test files]") && !output.lines().any(|line| line.starts_with("ok  \t"))
    {
        tally.state(0, 0, 0);
    }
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

fn narrow(selection: &Selection) -> Option<String> {
    let Selection { command, names, .. } = *selection;
    let is_test = |name: &&str| !name.is_empty() && !name.starts_with('[');
    if !command.starts_with("go test") || has_word(command, "-run") || !names.iter().all(is_test) {
        return None;
    }
    Some(format!("{command} -run {}", any_of(names)))
}
