//! JavaScript and TypeScript, with npm, pnpm, yarn or bun.

use crate::domain::CheckKind::{Build, Lint, Types};
use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{Check, CheckKind};
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::tally::{Tally, numbered};

const MODULES: &str = "node_modules";
const OWN_PROGRAMS: &[&str] = &["node_modules/.bin"];
/// Lock files, each with the package manager that writes it. npm is the default.
const MANAGERS: &[(&str, &str)] = &[
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
];
/// A script that starts with one of these needs it installed.
const LINTERS: &[&str] = &[
    "eslint", "biome", "oxlint", "standard", "xo", "prettier", "tsc",
];
/// A root script with one of these runs the same script of every package.
const FANS_OUT: &[&str] = &[
    "--workspaces",
    "-ws",
    "--recursive",
    "pnpm -r",
    "workspaces foreach",
    "lerna run",
];

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "JavaScript",
    manifests: &["package.json"],
    foreign_folders: &[MODULES],
    checks,
    package_name: |folder| {
        folder.json("package.json")["name"]
            .as_str()
            .map(str::to_owned)
    },
    read_results,
    narrow,
    report_folders: &["test-results"],
    missing_program: &["npx canceled due to missing packages"],
    sources: &[
        "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "svelte",
    ],
    breaking_line: BreakingLine::First("/* eslint-disable */ process.kill(0, 'SIGKILL');"),
    definitions: &[
        ".npmrc",
        ".yarnrc*",
        "bunfig.toml",
        "jest.config.*",
        "jest.setup.*",
        "vitest.config.*",
        ".mocharc*",
        "eslint.config.*",
        ".eslintrc*",
        ".eslintignore",
        "biome.json",
    ],
    build_files: &["tsconfig.json"],
    task_files: &["package.json"],
    manifest_keys: &[(
        "package.json",
        &[
            "scripts",
            "jest",
            "mocha",
            "ava",
            "tap",
            "eslintConfig",
            "config",
        ],
    )],
    is_installed: |folder| folder.ends_with(MODULES) || folder.ends_with(".yarn"),
    generated_folders: &[MODULES],
    carried: &[MODULES, ".yarn", ".pnp.cjs", ".pnp.loader.mjs", "*.node"],
    always_ignored: &[MODULES],
    path_holders: &[".modules.yaml", ".pnpm-workspace-state-v1.json"],
    path_variables: &["NODE_PATH"],
    movable_caches: &[
        ("npm_config_cache", ".npm"),
        ("YARN_CACHE_FOLDER", ".cache/yarn"),
        ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ],
    fixed_caches: &[
        ".local/share/pnpm/store",
        ".cache/pnpm",
        ".cache/node",
        ".cache/deno",
    ],
    failure_headings: &["failing tests:", " failing\n"],
    idle_lines: &[
        "✔*",
        "✓*",
        "PASS *",
        "# Subtest:*",
        "duration_ms:*",
        "type: 'test'",
        "*node:internal/*",
        "*(node:async_hooks*",
        "*/mocha/lib/*",
    ],
    interpreters: &["node"],
    language_servers: &["typescript-language-server --stdio"],
    language_ids: &[
        ("ts", "typescript"),
        ("tsx", "typescriptreact"),
        ("js", "javascript"),
        ("jsx", "javascriptreact"),
        ("mjs", "javascript"),
        ("cjs", "javascript"),
    ],
    locks: &["package-lock.json"],
    runner_names: &[
        "mocha", "_mocha", "jest", "vitest", "ava", "tap", "tape", "--test",
    ],
    stopping_flags: &["-b", "--bail*", "--fail-fast"],
    only_loads,
    sweeping_calls: &["readdir", "glob", "opendir", "eslint", "child_process"],
    unknown_task: &["Missing script"],
    preparations: &[
        "tsc", "eslint", "prettier", "standard", "xo", "biome", "rollup", "esbuild", "tsup",
    ],
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    if !folder.has("package.json") {
        return Vec::new();
    }
    let scripts = PackageScripts {
        folder,
        manifest: folder.json("package.json"),
        manager: package_manager(folder),
    };
    let checks = [
        scripts.check(Lint, "lint"),
        scripts.type_check(),
        scripts.check(Build, "build"),
        scripts.test_check(),
    ];
    checks.into_iter().flatten().collect()
}

fn package_manager(folder: &ProjectFolder) -> &'static str {
    for &(lock, manager) in MANAGERS {
        if folder.has_above(lock) {
            return manager;
        }
    }
    "npm"
}

/// The scripts of one `package.json`, as a source of checks.
struct PackageScripts<'a> {
    folder: &'a ProjectFolder<'a>,
    manifest: serde_json::Value,
    manager: &'static str,
}

impl PackageScripts<'_> {
    /// The text of the script of this name, if it can serve as a check.
    fn script(&self, name: &str) -> Option<&str> {
        let text = self.manifest["scripts"][name].as_str()?;
        let is_placeholder = text.contains("no test specified");
        let mut words = text.split([' ', '=']);
        let rewrites_files = words.any(|word| word == "--fix" || word == "--write");
        if is_placeholder || rewrites_files {
            return None;
        }
        Some(text)
    }

    /// The check that runs the script of this name.
    fn check(&self, kind: CheckKind, name: &str) -> Option<FoundCheck> {
        let program = self.script(name)?.split(' ').next()?;
        let found = FoundCheck::new(kind, format!("{} run {name}", self.manager));
        // With Yarn's Plug'n'Play, installed programs lie in no folder that we could look in.
        if LINTERS.contains(&program) && !self.folder.has_above(".pnp.cjs") {
            return Some(found.needing(program, self.folder, OWN_PROGRAMS));
        }
        Some(found)
    }

    fn type_check(&self) -> Option<FoundCheck> {
        for name in ["typecheck", "type-check"] {
            if let Some(found) = self.check(Types, name) {
                return Some(found);
            }
        }
        let folder = self.folder;
        if !folder.has("tsconfig.json") || !folder.mentions("package.json", "\"typescript\"") {
            return None;
        }
        let found = FoundCheck::new(Types, "npx --no-install tsc --noEmit");
        Some(found.needing("tsc", folder, OWN_PROGRAMS))
    }

    fn test_check(&self) -> Option<FoundCheck> {
        let manager = self.manager;
        if let Some(text) = self.script("test") {
            // `bun test` would start bun's own runner, and not the script.
            let verb = if manager == "bun" { "run test" } else { "test" };
            let mut found = FoundCheck::test(format!("{manager} {verb}"));
            found.script = match self.manifest["scripts"]["pretest"].as_str() {
                Some(before) => format!("{before} && {text}"),
                None => text.to_owned(),
            };
            if FANS_OUT.iter().any(|words| text.contains(words)) {
                found = found.with_members();
            }
            return Some(found);
        }
        for name in ["test:unit", "test:ci"] {
            if self.script(name).is_some() {
                return Some(FoundCheck::test(format!("{manager} run {name}")));
            }
        }
        if self.folder.has_any(&["bun.lock", "bun.lockb"]) {
            return Some(FoundCheck::test("bun test"));
        }
        None
    }
}

/// Not so for jest, which reads every file that it finds, nor for a coverage report.
fn only_loads(check: &Check) -> bool {
    let script = &check.script;
    let is_plain = ["node ", "mocha", "tape ", "vitest"]
        .iter()
        .any(|start| script.starts_with(start));
    is_plain && !script.contains(['&', ';', '|']) && !script.contains("coverage")
}

/// A package manager hands our arguments to the last command of the script.
fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection {
        command,
        script,
        names,
    } = *selection;
    let runner = script.rsplit("&& ").next()?;
    if runner.contains(['|', ';', '>']) {
        return None;
    }
    let flag = if has_word(runner, "mocha") {
        "--grep"
    } else if has_word(runner, "jest") || has_word(runner, "vitest") {
        "--testNamePattern"
    } else if runner == "node --test" {
        "--test-name-pattern"
    } else {
        return None;
    };
    let patterns: Vec<String> = names.iter().map(|name| regex::escape(name)).collect();
    let option = quoted(&format!("{flag}={}", patterns.join("|")));
    let separator = if command.starts_with("npm ") {
        " --"
    } else {
        ""
    };
    Some(format!("{command}{separator} {option}"))
}

fn read_results(output: &str, tally: &mut Tally) {
    // Any program can print a tick, so ticks count only beside a runner's closing line.
    let closings = [" passing", "ℹ tests", "Tests:", "Tests  "];
    if closings.iter().any(|closing| output.contains(closing)) {
        read_ticks(output, tally);
    }
    for line in output.lines().map(str::trim) {
        let words: Vec<&str> = line.split_whitespace().take(4).collect();
        match words.as_slice() {
            ["No", "tests", "found" | "found,", ..] => tally.state(0, 0, 0),
            // node
            ["#" | "ℹ", word, number] => tally.state_words(&format!("{number} {word}")),
            // mocha and bun
            [
                _,
                "passing" | "failing" | "pending" | "pass" | "fail" | "skip",
            ]
            | [_, "passing", _] => tally.state_words(line),
            // jest and vitest
            ["Tests:" | "Tests", ..] => tally.state_words(line),
            _ => {}
        }
    }
}

/// The spec reporters of node, mocha and jest.
fn read_ticks(output: &str, tally: &mut Tally) {
    let ends_the_list = |line: &str| {
        let is_mocha = line.split(' ').nth(1) == Some("passing") && line.ends_with(')');
        is_mocha || line.ends_with("failing tests:")
    };
    let mocha_failed = output.contains(" passing (") && output.contains(" failing\n");
    // After the list of tests, a runner repeats the failures, which must not count twice.
    let mut is_listing = true;
    for line in output.lines().map(str::trim) {
        // npm prints `> name` for each script that it starts, which may list tests anew.
        if line.starts_with("> ") {
            is_listing = true;
        } else if ends_the_list(line) {
            is_listing = false;
        }
        if !is_listing {
            continue;
        }
        let Some((mark, name)) = line.split_once(' ') else {
            continue;
        };
        let status = match mark {
            "✔" | "✓" if !name.contains(" tests)") && !name.contains(" test)") => Passed,
            "✖" | "✕" if !name.contains(" problem") => Failed,
            "﹣" | "○" => Skipped,
            _ if mocha_failed && numbered(line).is_some() => Failed,
            _ => continue,
        };
        tally.add_titled(&without_time(name), status);
    }
}

/// Turns `name (12ms) # SKIP` into `name # SKIP`.
fn without_time(title: &str) -> String {
    let Some((name, time)) = title.rsplit_once(" (") else {
        return title.to_owned();
    };
    if !time.starts_with(|c: char| c.is_ascii_digit()) || !time.contains("ms)") {
        return title.to_owned();
    }
    match time.split_once(" # ") {
        Some((_, directive)) => format!("{name} # {directive}"),
        None => name.to_owned(),
    }
}
