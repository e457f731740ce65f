//! PHP, with Composer and PHPUnit or Pest.

use crate::domain::TestStatus::Failed;
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::sift_json;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::registry::{LoginScope, RegistryQuery, StatedLogin, basic, registries_in};
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::sieve::{NO_SETTINGS, StatedSetting, ToolSettings, value_of};
use crate::ecosystem::tally::{Numbers, Tally, numbered};

const SETTINGS: &[&str] = &["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"];

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "PHP",
    manifests: &["composer.json"],
    checks,
    package_name: |folder| {
        folder.json("composer.json")["name"]
            .as_str()
            .map(str::to_owned)
    },
    read_results,
    narrow,
    sources: &["php"],
    breaking_line: BreakingLine::First("<?php exit(9); ?>"),
    definitions: SETTINGS,
    task_files: &["composer.json"],
    manifest_keys: &[("composer.json", &["scripts"])],
    locks: &["composer.lock"],
    caches: &[".phpunit.result.cache", ".phpunit.cache"],
    movable_caches: &[("COMPOSER_CACHE_DIR", ".cache/composer")],
    interpreters: &["php"],
    runner_names: &["phpunit", "pest"],
    stopping_flags: &["--stop-on-*"],
    only_loads: |check| check.command.ends_with("phpunit"),
    sweeping_calls: &["glob(", "scandir", "DirectoryIterator", "Finder"],
    toolchain_places: &[
        "~/.phpenv",
        "$COMPOSER_HOME/vendor|$XDG_CONFIG_HOME/composer/vendor",
        "~/.composer/vendor",
    ],
    layered_caches: &["$COMPOSER_HOME/cache|~/.composer/cache"],
    settings_files: &[COMPOSER_SETTINGS],
    login_files: &[ToolSettings {
        places: &[
            "$COMPOSER_HOME/auth.json|$XDG_CONFIG_HOME/composer/auth.json",
            "~/.composer/auth.json",
        ],
        sift: sift_json,
        ..NO_SETTINGS
    }],
    registry_keys: &["repositories.*.url"],
    certificate_keys: &["config.cafile", "$composer_cafile"],
    registry_queries: &[COMPOSER_QUERY],
    logins,
    authority_variables: &["COMPOSER_CAFILE"],
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let manifest = folder.json("composer.json");
    let found = if !manifest["require-dev"]["pestphp/pest"].is_null() {
        FoundCheck::test("vendor/bin/pest")
    } else if folder.has_any(SETTINGS) {
        FoundCheck {
            fallback: Some("phpunit".into()),
            ..FoundCheck::test("vendor/bin/phpunit")
        }
    } else if !manifest["scripts"]["test"].is_null() {
        FoundCheck::test("composer test")
    } else {
        return Vec::new();
    };
    vec![found]
}

/// PHPUnit names only the tests that fail.
fn read_results(output: &str, tally: &mut Tally) {
    if !output.contains("PHPUnit ") {
        return;
    }
    let mut lists_failures = false;
    for line in output.lines() {
        // `There was 1 failure:` or `There were 2 errors:` opens a list, and so do warnings.
        if line.starts_with("There w") {
            let kind = line.trim_end_matches([':', 's']);
            lists_failures = kind.ends_with(" failure") || kind.ends_with(" error");
        } else if lists_failures
            && let Some(id) = numbered(line)
            && id.contains("::")
        {
            // The values of a data set follow its name.
            tally.add(id.split(" (").next().unwrap_or(id), Failed);
        } else if line.starts_with("No tests executed") {
            tally.state(0, 0, 0);
        } else if let Some(numbers) =
            Numbers::of(line.trim_start_matches("OK (").trim_end_matches(')'))
            && let Some(total) = numbers.find(&["Tests", "test"])
        {
            let failed = numbers.sum(&["Failures", "Errors"]);
            tally.state(total, failed, numbers.sum(&["Skipped", "Incomplete"]));
        }
    }
}

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;
    if !command.split(' ').next()?.ends_with("phpunit") || has_word(command, "--filter") {
        return None;
    }
    let methods: Vec<String> = names
        .iter()
        .map(|name| regex::escape(name.split(' ').next().unwrap_or(name)))
        .collect();
    Some(format!("{command} --filter {}", quoted(&methods.join("|"))))
}

const COMPOSER_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$COMPOSER_HOME/config.json|$XDG_CONFIG_HOME/composer/config.json",
        "~/.composer/config.json",
    ],
    sift: sift_json,
    kept: &[
        "repositories.*.type",
        "repositories.*.url",
        "repositories.*packagist.org",
        "config.allow_plugins*",
        "config.platform.*",
        "config.preferred_install*",
        "config.process_timeout",
        "config.secure_http",
    ],
    secret: &[
        "config.*_oauth.*",
        "config.gitlab_token.*",
        "config.bearer.*",
    ],
    ..NO_SETTINGS
};

/// Only repositories of the type `composer` are registries.
const COMPOSER_QUERY: RegistryQuery = RegistryQuery {
    program: "composer",
    script: r"COMPOSER_CACHE_DIR=/dev/null COMPOSER_HTACCESS_PROTECT=0 \
COMPOSER_DISABLE_NETWORK=1 COMPOSER_ALLOW_SUPERUSER=1 \
composer config --global --list --no-plugins --no-interaction --no-ansi 2>/dev/null |
grep '^\[repositories\.'",
    read: |output| {
        let mut registries = Vec::new();
        for line in output.lines() {
            if let Some((name, url)) = line.split_once(".url] ")
                && output.contains(&format!("{name}.type] composer"))
            {
                registries.extend(registries_in(url, None));
            }
        }
        registries
    },
};

fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut logins = Vec::new();
    for setting in stated {
        if let Some(host) = setting.between("bearer.", "") {
            let authorization = format!("Bearer {}", setting.value);
            logins.push(LoginScope::Host(host.to_owned()).with(authorization));
        } else if let Some(host) = setting.between("http_basic.", ".password")
            && let Some(user) = value_of(stated, &format!("http_basic.{host}.username"))
        {
            logins.push(LoginScope::Host(host.to_owned()).with(basic(user, &setting.value)));
        }
    }
    logins
}
