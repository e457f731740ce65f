//! JavaScript and TypeScript, with npm, pnpm, yarn or bun.

use crate::domain::CheckKind::{Build, Lint, Types};
use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{Check, CheckKind};
use crate::ecosystem::addresses::anonymous;
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::{sift_assignments, sift_lines, sift_yaml, verbatim};
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::registry::{
    LoginScope, Registry, RegistryQuery, StatedLogin, basic, from_base64, registries_in,
};
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::sieve::{NO_SETTINGS, PLACEHOLDER, StatedSetting, ToolSettings, value_of};
use crate::ecosystem::tally::{Tally, numbered};
use crate::ecosystem::variables::{LOOPBACK_NAMES, VariableList, proxy_address, variable};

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
    toolchain_places: &[
        "$NVM_DIR|~/.nvm",
        "$VOLTA_HOME|~/.volta",
        "$FNM_DIR|$XDG_DATA_HOME/fnm",
        "~/.fnm",
        "$FNM_MULTISHELL_PATH",
        "~/.nodenv",
        "$PNPM_HOME",
        "$BUN_INSTALL/install/global|~/.bun/install/global",
        "$XDG_CONFIG_HOME/yarn/global",
        "~/.yarn/releases",
        "$NODE_PATH",
    ],
    layered_caches: &[
        "$NPM_CONFIG_CACHE",
        "$COREPACK_HOME",
        "$PNPM_HOME/store",
        "$XDG_DATA_HOME/pnpm/store",
        "~/.pnpm-store",
        "~/.yarn/berry",
        "$XDG_DATA_HOME/yarn/berry",
        "$DENO_DIR",
        "$XDG_CACHE_HOME/node-gyp",
        "~/.node-gyp",
        "$PLAYWRIGHT_BROWSERS_PATH|$XDG_CACHE_HOME/ms-playwright",
        "$PUPPETEER_CACHE_DIR|~/.cache/puppeteer",
        "$CYPRESS_CACHE_FOLDER|$XDG_CACHE_HOME/Cypress",
        "$XDG_CACHE_HOME/electron",
        "$XDG_CACHE_HOME/prisma",
    ],
    private_caches: &["$npm_config_cache/_logs|$NPM_CONFIG_CACHE/_logs|~/.npm/_logs"],
    settings_files: &[
        NPM_SETTINGS,
        CLASSIC_YARN_SETTINGS,
        YARN_SETTINGS,
        ToolSettings {
            places: &["~/.nvmrc", "~/.node-version"],
            sift: verbatim,
            ..NO_SETTINGS
        },
    ],
    placeholders: &[
        ("$npm_config_*_authtoken", PLACEHOLDER),
        ("$npm_config_*_auth", PLACEHOLDER),
        ("$npm_config_*_password", PLACEHOLDER),
        ("$yarn_npm_auth_*", PLACEHOLDER),
    ],
    registry_keys: &[
        "registry",
        "@*:registry",
        "*npmregistryserver",
        "$npm_config_registry",
        "$npm_config_@*:registry",
        "$pnpm_config_registry",
        "$yarn_registry",
        "$yarn_npm_registry_server",
        "$corepack_npm_registry",
    ],
    certificate_keys: &[
        "cafile",
        "*cafilepath",
        "$npm_config_cafile",
        "$node_extra_ca_certs",
        "$yarn_*ca_file_path",
        "$deno_cert",
    ],
    cache_keys: &[
        "cache",
        "store_dir",
        "storedir",
        "cache_folder",
        "cachefolder",
    ],
    registry_queries: &[NPM_QUERY, PNPM_QUERY, YARN_QUERY],
    logins,
    authority_variables: &[
        "NODE_EXTRA_CA_CERTS",
        "npm_config_cafile",
        "NPM_CONFIG_CAFILE",
        "DENO_CERT",
    ],
    proxy_variables,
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

const NPM_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$npm_config_userconfig|$NPM_CONFIG_USERCONFIG|~/.npmrc",
        "$XDG_CONFIG_HOME/pnpm/rc",
        "$npm_config_globalconfig|$NPM_CONFIG_GLOBALCONFIG",
        "$npm_config_prefix/etc/npmrc|$NPM_CONFIG_PREFIX/etc/npmrc",
        "$PATH/../etc/npmrc",
        "/etc/npmrc",
    ],
    sift: sift_assignments,
    kept: &[
        "registry",
        "@*:registry",
        "replace_registry_host",
        "prefix",
        "cache",
        "store_dir",
        "fund",
        "loglevel",
        "offline",
        "prefer_*",
        "save*",
        "fetch_*",
        "ignore_scripts",
        "engine_strict",
        "legacy_peer_deps",
        "*_peer_dependencies",
        "auto_install_peers",
        "package_lock",
        "lockfile_version",
        "node_linker",
        "*hoist*",
        "install_*",
        "before",
        "min*release_age*",
        "script_shell",
        "python",
        "nodedir",
    ],
    ..NO_SETTINGS
};

const CLASSIC_YARN_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "~/.yarnrc",
        "/etc/yarnrc",
        "/usr/local/etc/yarnrc",
        "/usr/local/share/.yarnrc",
    ],
    sift: |text, sieve| Some(sift_lines(text, &[' '], sieve)),
    kept: &[
        "registry",
        "@*:registry",
        "cache_folder",
        "ignore_*",
        "save_*",
        "network_timeout",
        "disable_self_update_check",
    ],
    ..NO_SETTINGS
};

/// pnpm's newer settings have the same form.
const YARN_SETTINGS: ToolSettings = ToolSettings {
    places: &["~/.yarnrc.yml", "$XDG_CONFIG_HOME/pnpm/config.yaml"],
    sift: sift_yaml,
    kept: &[
        "*npmregistryserver",
        "unsafehttpwhitelist",
        "nodelinker",
        "cachefolder",
        "storedir",
        "enableglobalcache",
        "enablescripts",
        "enabletelemetry",
        "httptimeout",
        "npmminimalagegate",
        "minimumreleaseage*",
    ],
    secret: &["*npmauthident"],
    ..NO_SETTINGS
};

/// npm will not name a registry whose URL has a password, so that one is read from its settings.
const NPM_QUERY: RegistryQuery = RegistryQuery {
    program: "npm",
    script: r#"exec 2>/dev/null
COREPACK_ENABLE_NETWORK=0 npm config list --json --no-update-notifier --logs-max=0
{ env; cat "${npm_config_userconfig:-${NPM_CONFIG_USERCONFIG:-$HOME/.npmrc}}"; } |
grep -iE '^ *(npm_config_registry|(@[^ ]*:)?registry *)=.*://[^/]*@' | grep -v '^REGISTRY='"#,
    read: read_registries,
};

const PNPM_QUERY: RegistryQuery = RegistryQuery {
    program: "pnpm",
    script: "COREPACK_ENABLE_NETWORK=0 npm_config_update_notifier=false \
npm_config_manage_package_manager_versions=false pnpm config list --json 2>/dev/null",
    read: read_registries,
};

/// Each generation of Yarn knows only some of these keys.
const YARN_QUERY: RegistryQuery = RegistryQuery {
    program: "yarn",
    script: r#"exec 2>/dev/null
export COREPACK_ENABLE_NETWORK=0 YARN_ENABLE_TELEMETRY=0 YARN_ENABLE_NETWORK=0
{ yarn config get registry || yarn config get npmRegistryServer; } | sed 's/^http/registry=http/'
yarn config get npmScopes --json | tr ',{' '\n\n'"#,
    read: read_registries,
};

/// Reads lines of `"key": "URL"` and `key=URL`.
fn read_registries(output: &str) -> Vec<Registry> {
    let mut registries = Vec::new();
    for line in output.lines() {
        let Some((key, value)) = line.split_once("\":").or(line.split_once('=')) else {
            continue;
        };
        let key = key.trim().trim_start_matches('"').to_lowercase();
        let is_scope = key.starts_with('@') && key.ends_with(":registry");
        let names = ["registry", "npm_config_registry", "npmregistryserver"];
        if !is_scope && !names.contains(&key.as_str()) {
            continue;
        }
        for mut registry in registries_in(value, None) {
            // It may be masked or name a variable. The settings have the real login.
            registry.url = anonymous(&registry.url);
            registries.push(registry);
        }
    }
    registries
}

fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut logins = Vec::new();
    for setting in stated {
        if !setting.value.is_empty() {
            logins.extend(npm_login(setting, stated));
            logins.extend(yarn_login(setting, stated));
        }
    }
    logins
}

/// From keys such as `//host/path/:_authToken`. Without the address, it is for the main registry.
fn npm_login(setting: &StatedSetting, stated: &[StatedSetting]) -> Option<StatedLogin> {
    let value = &setting.value;
    let (start, authorization) = if let Some(start) = setting.between("", "_authtoken") {
        (start, format!("Bearer {value}"))
    } else if let Some(start) = setting.between("", "_auth") {
        (start, format!("Basic {value}"))
    } else {
        let start = setting.between("", "_password")?;
        let user = value_of(stated, &format!("{start}username"))?;
        (start, basic(user, &from_base64(value)))
    };
    let variable_start = "$npm_config_";
    let start = if setting.key.starts_with(variable_start) {
        start.get(variable_start.len()..)?
    } else {
        start
    };
    let address = if start.starts_with("//") {
        start.strip_suffix(':')?
    } else if start.is_empty() {
        value_of(stated, "$npm_config_registry").or(value_of(stated, "registry"))?
    } else {
        return None;
    };
    Some(LoginScope::below(address).with(authorization))
}

/// From `npmAuthToken` or `npmAuthIdent`: at the top, in a scope or under a registry's URL.
fn yarn_login(setting: &StatedSetting, stated: &[StatedSetting]) -> Option<StatedLogin> {
    let value = &setting.value;
    let authorization = if setting.is_any(&["*npmauthtoken", "$yarn_npm_auth_token"]) {
        format!("Bearer {value}")
    } else if !setting.is_any(&["*npmauthident", "$yarn_npm_auth_ident"]) {
        return None;
    } else if let Some((user, password)) = value.split_once(':') {
        basic(user, password)
    } else {
        format!("Basic {value}")
    };
    let table = setting.spelling.rsplit_once('.').unwrap_or_default().0;
    let address = match table.strip_prefix("npmRegistries.") {
        Some(address) => address,
        None => value_of(stated, &format!("{table}.npmRegistryServer"))
            .or(value_of(stated, "$yarn_npm_registry_server"))
            .or(value_of(stated, "npmRegistryServer"))?,
    };
    Some(LoginScope::below(address).with(authorization))
}

fn proxy_variables(port: u16) -> VariableList {
    let address = proxy_address(port);
    let mut variables = vec![
        variable("YARN_HTTP_PROXY", &address),
        variable("YARN_HTTPS_PROXY", &address),
    ];
    // An audit posts the list of dependencies, which the proxy refuses.
    for (name, value) in [
        ("npm_config_proxy", address.as_str()),
        ("npm_config_https_proxy", address.as_str()),
        ("npm_config_noproxy", LOOPBACK_NAMES),
        ("npm_config_audit", "false"),
    ] {
        variables.push(variable(name, value));
        variables.push(variable(&name.to_uppercase(), value));
    }
    variables
}
