//! JavaScript and TypeScript, with npm, pnpm, yarn or bun.

use super::folder::{Folder, Found};
use super::tally::numbered;
use super::{BLANK, Ecosystem, Selection, Spoiler, Tally, has_word, quoted};
use crate::domain::Check;
use crate::domain::CheckKind::{Build, Lint, Types};
use crate::domain::TestStatus::{Failed, Passed, Skipped};

pub const MODULES: &str = "node_modules";
const OWN_PROGRAMS: &[&str] = &["node_modules/.bin"];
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

pub static JAVASCRIPT: Ecosystem = Ecosystem {
    name: "JavaScript",
    manifests: &["package.json"],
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
    spoiler: Spoiler::First("/* eslint-disable */ process.kill(0, 'SIGKILL');"),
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

fn checks(folder: &Folder) -> Vec<Found> {
    let mut checks = Vec::new();
    if !folder.has("package.json") {
        return checks;
    }
    let package = folder.json("package.json");
    let manager = MANAGERS.iter().find(|(lock, _)| folder.has_above(lock));
    let manager = manager.map_or("npm", |(_, manager)| manager);
    let script = |name: &str| {
        package["scripts"][name]
            .as_str()
            .filter(|text| is_a_check(text))
    };
    let run = |kind, name: &str| {
        let program = script(name)?.split(' ').next()?;
        let found = Found::new(kind, format!("{manager} run {name}"));
        if LINTERS.contains(&program) && !folder.has_above(".pnp.cjs") {
            return Some(found.needing(program, folder, OWN_PROGRAMS));
        }
        Some(found)
    };
    checks.extend(run(Lint, "lint"));
    if let Some(found) = run(Types, "typecheck").or_else(|| run(Types, "type-check")) {
        checks.push(found);
    } else if folder.has("tsconfig.json") && folder.mentions("package.json", "\"typescript\"") {
        let found = Found::new(Types, "npx --no-install tsc --noEmit");
        checks.push(found.needing("tsc", folder, OWN_PROGRAMS));
    }
    checks.extend(run(Build, "build"));
    if let Some(text) = script("test") {
        // `bun test` is bun's own runner.
        let verb = if manager == "bun" { "run test" } else { "test" };
        let mut found = Found::test(format!("{manager} {verb}"));
        found.script = text.to_owned();
        if let Some(before) = package["scripts"]["pretest"].as_str() {
            found.script = format!("{before} && {text}");
        }
        if FANS_OUT.iter().any(|words| text.contains(words)) {
            found = found.with_members();
        }
        checks.push(found);
    } else if let Some(name) = ["test:unit", "test:ci"]
        .into_iter()
        .find(|name| script(name).is_some())
    {
        checks.push(Found::test(format!("{manager} run {name}")));
    } else if folder.has_any(&["bun.lock", "bun.lockb"]) {
        checks.push(Found::test("bun test"));
    }
    checks
}

/// A script that rewrites files is none.
fn is_a_check(script: &str) -> bool {
    let mut words = script.split([' ', '=']);
    !script.contains("no test specified") && !words.any(|word| ["--fix", "--write"].contains(&word))
}

/// jest reads every file that it finds, and so does a coverage report.
fn only_loads(check: &Check) -> bool {
    let script = &check.script;
    let is_plain = ["node ", "mocha", "tape ", "vitest"]
        .iter()
        .any(|start| script.starts_with(start));
    is_plain && !script.contains(['&', ';', '|']) && !script.contains("coverage")
}

/// A manager hands our arguments to the last command of the script.
fn narrow(selection: &Selection) -> Option<String> {
    let Selection {
        command,
        script,
        names,
    } = *selection;
    let runner = script.rsplit("&& ").next()?;
    let flag = if runner.contains(['|', ';', '>']) {
        return None;
    } else if has_word(runner, "mocha") {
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
    // Any program can print a tick.
    if [" passing", "ℹ tests", "Tests:", "Tests  "]
        .iter()
        .any(|closing| output.contains(closing))
    {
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
    let mut is_listing = true;
    for line in output.lines().map(str::trim) {
        // npm names each script that it starts.
        if line.starts_with("> ") || ends_the_list(line) {
            is_listing = line.starts_with("> ");
        }
        let Some((mark, name)) = line.split_once(' ') else {
            continue;
        };
        let status = match mark {
            _ if !is_listing => continue,
            "✔" | "✓" if !name.contains(" tests)") && !name.contains(" test)") => Passed,
            "✖" | "✕" if !name.contains(" problem") => Failed,
            "﹣" | "○" => Skipped,
            _ if mocha_failed && numbered(line).is_some() => Failed,
            _ => continue,
        };
        tally.add_titled(&without_time(name), status);
    }
}

fn without_time(title: &str) -> String {
    match title.rsplit_once(" (") {
        Some((name, time))
            if time.starts_with(|c: char| c.is_ascii_digit()) && time.contains("ms)") =>
        {
            let directive = time.find(" # ").map_or("", |at| &time[at..]);
            format!("{name}{directive}")
        }
        _ => title.to_owned(),
    }
}
