//! Ruby, with Rake, Bundler and Minitest, test-unit or RSpec.

use crate::domain::CheckKind;
use crate::domain::TestStatus::Failed;
use crate::ecosystem::addresses::{anonymous, decoded};
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::{sift_yaml, verbatim};
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::registry::{
    LoginScope, Registry, RegistryQuery, StatedLogin, basic, registries_in,
};
use crate::ecosystem::shell::quoted;
use crate::ecosystem::sieve::{
    NO_SETTINGS, PLACEHOLDER, StatedSetting, ToolSettings, fits_any, normal_key,
};
use crate::ecosystem::tally::{Numbers, Tally, numbered};
use crate::ecosystem::user_setup::UserSetup;
use crate::ecosystem::variables::{VariableList, variable};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "Ruby",
    manifests: &["Gemfile", "*.gemspec"],
    checks,
    package_name: |folder| {
        let name = folder.matching("*.gemspec").next()?;
        name.strip_suffix(".gemspec").map(str::to_owned)
    },
    read_results,
    narrow,
    missing_program: &[
        "Bundler::GemNotFound",
        "Could not find gem",
        "Run `bundle install`",
    ],
    sources: &["rb"],
    breaking_line: BreakingLine::First("Process.kill(:KILL, 0) # rubocop:disable all"),
    test_support: &["spec_helper.rb", "test_helper.rb", "rails_helper.rb"],
    definitions: &["Rakefile", ".rspec", ".rubocop.yml"],
    carried: &[".bundle", "*.bundle"],
    path_variables: &[
        "BUNDLE_GEMFILE",
        "BUNDLE_PATH",
        "BUNDLE_BIN",
        "BUNDLE_APP_CONFIG",
        "GEM_HOME",
        "GEM_PATH",
        "RUBYLIB",
    ],
    is_installed: |folder| {
        let is_a_gem_home =
            folder.ends_with("gems") && folder.with_file_name("specifications").is_dir();
        folder.ends_with("vendor/bundle") || is_a_gem_home
    },
    // `.bundle/config` says where the gems are.
    path_holders: &["config"],
    interpreters: &["ruby"],
    locks: &["Gemfile.lock"],
    runner_names: &["rspec"],
    stopping_flags: &["--fail-fast*"],
    // Ruby's test runners open a source file only when something requires it.
    only_loads: |_| true,
    sweeping_calls: &["Dir[", "Dir.", "glob", "SimpleCov", "RuboCop", "FileList"],
    unknown_task: &["Don't know how to build task"],
    toolchain_places: &[
        "$RBENV_ROOT|~/.rbenv",
        "~/.rvm",
        "~/.rubies",
        "$GEM_HOME",
        "$GEM_PATH",
        "$BUNDLE_PATH",
        "$RUBYLIB",
        "~/.gem/ruby",
        "$XDG_DATA_HOME/gem/ruby",
    ],
    layered_caches: &[
        "$BUNDLE_USER_CACHE|~/.bundle/cache",
        "~/.gem/specs",
        "$XDG_DATA_HOME/gem/specs",
        "$XDG_CACHE_HOME/gem",
        "$XDG_CACHE_HOME/rubocop_cache",
    ],
    settings_files: &[
        GEM_SETTINGS,
        BUNDLER_SETTINGS,
        ToolSettings {
            places: &["$GEM_HOME/credentials", "$GEM_PATH/credentials"],
            ..NO_SETTINGS
        },
        ToolSettings {
            places: &["~/.ruby-version"],
            sift: verbatim,
            ..NO_SETTINGS
        },
    ],
    registry_keys: &[":sources", "bundle_mirror__*", "$bundle_mirror__*"],
    certificate_keys: &[":ssl_ca_cert", "bundle_ssl_ca_cert", "$bundle_ssl_ca_cert"],
    harmless_variables,
    registry_queries: &[
        RegistryQuery {
            program: "gem",
            script: "gem sources --list 2>/dev/null",
            read: read_sources,
        },
        RegistryQuery {
            program: "bundle",
            script: "bundle config list --parseable 2>/dev/null | sed -n 's/^mirror[^=]*=//p'",
            read: read_sources,
        },
    ],
    logins,
    authority_variables: &["BUNDLE_SSL_CA_CERT"],
    ..BLANK
};

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let Some(runner) = test_runner(folder) else {
        return Vec::new();
    };
    // A program in `bin/` sets Bundler up by itself.
    if !folder.has_above("Gemfile") || runner.starts_with("bin/") {
        return vec![FoundCheck::test(runner)];
    }
    let mut checks = Vec::new();
    if folder.has(".rubocop.yml") {
        let lint = FoundCheck::new(CheckKind::Lint, "bundle exec rubocop --format emacs");
        checks.push(lint.needing("rubocop", folder, &["bin"]));
    }
    let mut found = FoundCheck::test(format!("bundle exec {runner}"));
    // A Gemfile also lists tools for development, which the tests can do without.
    found.fallback = Some(runner.to_owned());
    checks.push(found);
    checks
}

/// The command that runs the tests, without Bundler.
fn test_runner(folder: &ProjectFolder) -> Option<&'static str> {
    let has_specs = folder.has(".rspec") || !folder.files_in("spec", "*_spec.rb").is_empty();
    let has_tests = !folder.files_in("test", "*.rb").is_empty();
    let has_task = ["TestTask", ":test", "test:"]
        .iter()
        .any(|sign| folder.mentions("Rakefile", sign));
    // In a project with only specs, a Rakefile's mention of "test" is about something else.
    let has_only_specs = has_specs && !has_tests;
    if folder.has("bin/rails") && has_tests {
        Some("bin/rails test")
    } else if has_task && !has_only_specs && !only_holds_gems(folder) {
        Some("rake test")
    } else if has_specs {
        Some("rspec")
    } else if has_tests && folder.has("Rakefile") {
        Some("rake test")
    } else {
        None
    }
}

/// Whether the folder has no tests of its own, and holds gems, which have theirs.
fn only_holds_gems(folder: &ProjectFolder) -> bool {
    let has_own_tests = folder.has_any(&["test", "spec"]);
    let holds_a_gem = |name: &String| folder.has(&format!("{name}/{name}.gemspec"));
    !has_own_tests && folder.names.iter().any(holds_a_gem)
}

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;
    if command.ends_with("rspec") {
        let mut examples = Vec::new();
        for name in names {
            examples.push(quoted(&format!("--example={name}")));
        }
        Some(format!("{command} {}", examples.join(" ")))
    } else if command.ends_with("rake test") && selection.has_only_identifiers() {
        // Rake hands the option to a shell of its own.
        Some(format!(
            "{command} TESTOPTS='--name=\"/{}/\"'",
            names.join("|")
        ))
    } else {
        None
    }
}

/// Ruby's runners name only the tests that fail.
fn read_results(output: &str, tally: &mut Tally) {
    let mut failures = Vec::new();
    let mut line_before = "";
    for line in output.lines().map(str::trim) {
        if let Some(numbers) = Numbers::of(line)
            && let Some(total) = total_of(&numbers)
        {
            let failed = numbers.sum(&["failure", "error"]);
            tally.state(total, failed, numbers.sum(&["skip", "pending", "omission"]));
            for id in failures.drain(..) {
                tally.add(id, Failed);
            }
        }
        if let Some(id) = failure_in(line, line_before) {
            failures.push(id);
        }
        line_before = line;
    }
    // RSpec lists its failures after its counts.
    for line in output.lines().filter(|line| line.starts_with("rspec ")) {
        if let Some((_, description)) = line.split_once(" # ") {
            tally.add(description, Failed);
        }
    }
}

/// The number of tests, if these numbers are the closing line of one of Ruby's runners.
fn total_of(numbers: &Numbers) -> Option<usize> {
    numbers.find(&["failure"])?;
    match numbers.find(&["assertion"]) {
        Some(_) => numbers.find(&["run", "test"]),
        None => numbers.find(&["example"]),
    }
}

/// The id of the failed test that `line` names, if it names one.
fn failure_in(line: &str, line_before: &str) -> Option<String> {
    // Minitest: `1) Failure:`, and then `Class#name [place]:`.
    if ["Failure:", "Error:"].contains(&numbered(line_before).unwrap_or(line_before))
        && let Some((class, rest)) = line.split_once('#')
    {
        let name = rest.split(" [").next()?.trim_end_matches(':');
        return Some(format!("{class}::{name}"));
    }
    // test-unit: `Failure: name(Class)`, perhaps with the name on the next line.
    let named = if let Some(rest) = line.strip_prefix("Failure: ") {
        rest
    } else if let Some(rest) = line.strip_prefix("Error: ") {
        rest
    } else if line_before == "Failure:" {
        line
    } else {
        return None;
    };
    let (name, rest) = named.split_once('(')?;
    let (class, _) = rest.split_once(')')?;
    if !name.starts_with("test") {
        return None;
    }
    Some(format!("{class}::{name}"))
}

const GEM_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$GEMRC",
        "~/.gemrc",
        "$XDG_CONFIG_HOME/gem/gemrc",
        "/etc/gemrc",
    ],
    sift: |text, sieve| {
        // The default options of a command can name a proxy.
        let mut lines: Vec<&str> = text.lines().collect();
        lines.retain(|line| !line.contains("--http-proxy") && !line.contains(" -p "));
        sift_yaml(&lines.join("\n"), sieve)
    },
    kept: &[
        ":sources",
        ":backtrace",
        ":verbose",
        ":update_sources",
        ":bulk_threshold",
        "gem",
        ":gem",
        "install",
        "update",
    ],
    ..NO_SETTINGS
};

/// Bundler's keys with `__` that are not the name of a host.
const NOT_HOSTS: &[&str] = &[
    "bundle_build__*",
    "bundle_gem__*",
    "bundle_local__*",
    "bundle_mirror__*",
    "bundle_path__*",
    "bundle_github__https",
];

const BUNDLER_SETTINGS: ToolSettings = ToolSettings {
    places: &["$BUNDLE_USER_CONFIG|$BUNDLE_USER_HOME/config|~/.bundle/config"],
    sift: sift_yaml,
    kept: &[
        "bundle_build__*",
        "bundle_gem__*",
        "bundle_local__*",
        "bundle_mirror__*",
        "bundle_path*",
        "bundle_github__https",
        "bundle_bin",
        "bundle_jobs",
        "bundle_retry",
        "bundle_timeout",
        "bundle_with",
        "bundle_without",
        "bundle_frozen",
        "bundle_deployment",
        "bundle_force_ruby_platform",
    ],
    secret: &["bundle_*__*"],
    ..NO_SETTINGS
};

fn read_sources(output: &str) -> Vec<Registry> {
    let mut registries = registries_in(output, None);
    for registry in &mut registries {
        // The password may be masked.
        registry.url = anonymous(&registry.url);
    }
    registries
}

/// The host whose login a key such as `BUNDLE_GEMS__EXAMPLE__COM` holds.
fn host_of(name: &str) -> Option<String> {
    let key = normal_key(name);
    let host = key.strip_prefix("bundle_")?;
    if !host.contains("__") || fits_any(&key, NOT_HOSTS) {
        return None;
    }
    Some(host.replace("___", "-").replace("__", "."))
}

fn harmless_variables(setup: &UserSetup) -> VariableList {
    let mut variables = Vec::new();
    for name in setup.variable_names {
        if host_of(name).is_some() {
            variables.push(variable(name, PLACEHOLDER));
        }
    }
    variables
}

fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut logins = Vec::new();
    for setting in stated {
        let Some(host) = host_of(setting.key.trim_start_matches('$')) else {
            continue;
        };
        let login = setting.value.as_str();
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let scope = if host.contains("://") {
            LoginScope::Below(host)
        } else {
            LoginScope::Host(host)
        };
        logins.push(scope.with(basic(&decoded(user), &decoded(password))));
    }
    logins
}
