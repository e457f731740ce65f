//! Minitest, test-unit and RSpec, with Rake and Bundler.

use super::folder::{Folder, Found};
use super::tally::{Numbers, numbered};
use super::{BLANK, Ecosystem, Selection, Spoiler, Tally, quoted};
use crate::domain::CheckKind;
use crate::domain::TestStatus::Failed;

pub static RUBY: Ecosystem = Ecosystem {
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
    spoiler: Spoiler::First("Process.kill(:KILL, 0) # rubocop:disable all"),
    test_support: &["spec_helper.rb", "test_helper.rb", "rails_helper.rb"],
    definitions: &["Rakefile", ".rspec", ".rubocop.yml"],
    carried: &[".bundle", "*.bundle"],
    path_variables: &["BUNDLE_GEMFILE", "RUBYLIB"],
    interpreters: &["ruby"],
    locks: &["Gemfile.lock"],
    runner_names: &["rspec"],
    stopping_flags: &["--fail-fast*"],
    only_loads: |_| true,
    sweeping_calls: &["Dir[", "Dir.", "glob", "SimpleCov", "RuboCop", "FileList"],
    unknown_task: &["Don't know how to build task"],
    ..BLANK
};

fn checks(folder: &Folder) -> Vec<Found> {
    let mut checks = Vec::new();
    let has_specs = folder.has(".rspec") || !folder.files_in("spec", "*_spec.rb").is_empty();
    let has_tests = !folder.files_in("test", "*.rb").is_empty();
    let has_task = ["TestTask", ":test", "test:"]
        .iter()
        .any(|sign| folder.mentions("Rakefile", sign));
    let runner = if folder.has("bin/rails") && has_tests {
        "bin/rails test"
    } else if has_task && (has_tests || !has_specs) && !is_only_an_index(folder) {
        "rake test"
    } else if has_specs {
        "rspec"
    } else if has_tests && folder.has("Rakefile") {
        "rake test"
    } else {
        return checks;
    };
    if !folder.has_above("Gemfile") || runner.starts_with("bin/") {
        checks.push(Found::test(runner));
        return checks;
    }
    if folder.has(".rubocop.yml") {
        let lint = Found::new(CheckKind::Lint, "bundle exec rubocop --format emacs");
        checks.push(lint.needing("rubocop", folder, &["bin"]));
    }
    let mut found = Found::test(format!("bundle exec {runner}"));
    // A Gemfile also lists tools for development, which the tests can do without.
    found.fallback = Some(runner.to_owned());
    checks.push(found);
    checks
}

/// Whether it has no tests of its own, and its gems in the folders below have theirs.
fn is_only_an_index(folder: &Folder) -> bool {
    let has_own_tests = folder.has_any(&["test", "spec"]);
    let holds_a_gem = |name: &String| folder.has(&format!("{name}/{name}.gemspec"));
    !has_own_tests && folder.names.iter().any(holds_a_gem)
}

fn narrow(selection: &Selection) -> Option<String> {
    let Selection { command, names, .. } = *selection;
    if command.ends_with("rspec") {
        let examples = names
            .iter()
            .map(|name| quoted(&format!("--example={name}")));
        Some(format!(
            "{command} {}",
            examples.collect::<Vec<_>>().join(" ")
        ))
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

/// They name only the tests that fail.
fn read_results(output: &str, tally: &mut Tally) {
    let mut failures = Vec::new();
    let mut last = "";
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
        failures.extend(failure_in(line, last));
        last = line;
    }
    // RSpec lists them after its counts.
    for line in output.lines().filter(|line| line.starts_with("rspec ")) {
        if let Some((_, description)) = line.split_once(" # ") {
            tally.add(description, Failed);
        }
    }
}

fn total_of(numbers: &Numbers) -> Option<usize> {
    numbers.find(&["failure"])?;
    match numbers.find(&["assertion"]) {
        Some(_) => numbers.find(&["run", "test"]),
        None => numbers.find(&["example"]),
    }
}

fn failure_in(line: &str, last: &str) -> Option<String> {
    // Minitest: `1) Failure:`, and then `Class#name [place]:`.
    if ["Failure:", "Error:"].contains(&numbered(last).unwrap_or(last))
        && let Some((class, rest)) = line.split_once('#')
    {
        let name = rest.split(" [").next()?.trim_end_matches(':');
        return Some(format!("{class}::{name}"));
    }
    // test-unit: `Failure: name(Class)`, perhaps with the name on the next line.
    let named = line
        .strip_prefix("Failure: ")
        .or(line.strip_prefix("Error: "));
    let named = named.or((last == "Failure:").then_some(line))?;
    let (name, rest) = named.split_once('(')?;
    let (class, _) = rest.split_once(')')?;
    name.starts_with("test").then(|| format!("{class}::{name}"))
}
