use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;

use super::output::{evidence, findings};
use super::{detect, read_run, read_tests};
use crate::domain::{
    Check, CheckKind, CheckResult, CheckRun, CheckStatus, Doubt, Event, Report, Trial,
};
use crate::domain::{Results, TestStatus, leaf};
use crate::exec::Exit;
use crate::exec::platform::find_program;
use crate::machine::{Depth, GateStep, Trials, compare, relevant_checks, survey};
use crate::workspace::{Objects, Origin, snapshot};

type Files<'a> = &'a [(&'a str, &'a str)];
/// An exit code and an output.
type Ran<'a> = (i32, &'a str);

const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
const PYTEST: (&str, &str) = ("pyproject.toml", "[tool.pytest.ini_options]\n");
const UNITTEST: &str = "import unittest\n";

fn checks_of(files: Files) -> Vec<Check> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    detect(folder.path()).checks
}

fn commands(files: Files) -> Vec<String> {
    checks_of(files)
        .into_iter()
        .map(|check| check.command)
        .collect()
}

#[test]
fn each_ecosystem_gets_its_checks_with_the_cheap_ones_first() {
    let scripts = r#"{"scripts": {"test": "a", "build": "b", "typecheck": "c", "lint": "d"}}"#;
    let no_checks = r#"{"scripts": {"test": "echo no test specified", "lint": "eslint --fix"}}"#;
    let cases: &[(Files, &[&str])] = &[
        (&[("Cargo.toml", "")], &["cargo test --no-fail-fast"]),
        (
            &[("Cargo.toml", ""), ("clippy.toml", "")],
            &["cargo clippy --all-targets", "cargo test --no-fail-fast"],
        ),
        (
            &[PYTEST, ("mypy.ini", "")],
            &["python3 -m mypy .", "python3 -m pytest"],
        ),
        (
            &[("tests/test_a.py", "def test_a(): pass\n")],
            &["python3 -m pytest"],
        ),
        (
            &[("test_a.py", UNITTEST)],
            &["python3 -m unittest discover -v"],
        ),
        (
            &[("tests/test_a.py", UNITTEST)],
            &["python3 -m unittest discover -v -s tests"],
        ),
        (
            &[("package.json", scripts)],
            &[
                "npm run lint",
                "npm run typecheck",
                "npm run build",
                "npm test",
            ],
        ),
        (&[PACKAGE, ("pnpm-lock.yaml", "")], &["pnpm test"]),
        (&[PACKAGE, ("yarn.lock", "")], &["yarn test"]),
        (&[PACKAGE, ("bun.lock", "")], &["bun run test"]),
        (&[("package.json", "{}"), ("bun.lockb", "")], &["bun test"]),
        (
            &[("go.mod", "")],
            &[
                "go vet ./...",
                "go build -o /dev/null ./...",
                "go test -v ./...",
            ],
        ),
        (&[("Makefile", "test:\n\ttrue\n")], &["make test"]),
        (&[("Makefile", "all:\ncheck: all\n")], &["make check"]),
        (&[("pom.xml", "")], &["mvn -B test"]),
        (&[("pom.xml", ""), ("mvnw", "")], &["./mvnw -B test"]),
        (
            &[("build.gradle.kts", "")],
            &["gradle --console=plain test"],
        ),
        (
            &[("build.gradle", ""), ("gradlew", "")],
            &["./gradlew --console=plain test"],
        ),
        (&[("package.json", no_checks)], &[]),
        (&[("package.json", "{"), ("Makefile", "all:\n")], &[]),
        (
            &[
                ("node_modules/a/package.json", PACKAGE.1),
                ("vendor/a/go.mod", ""),
            ],
            &[],
        ),
    ];
    for (files, expected) in cases {
        assert_eq!(commands(files), *expected, "{files:?}");
    }
}

#[test]
fn uv_and_poetry_run_the_tests_where_they_are_installed() {
    for manager in ["uv", "poetry"] {
        let python =
            find_program(manager).map_or("python3".into(), |_| format!("{manager} run python"));
        let lock = format!("{manager}.lock");
        assert_eq!(
            commands(&[PYTEST, (lock.as_str(), "")]),
            [format!("{python} -m pytest")]
        );
    }
}

#[test]
fn a_workspace_is_tested_once_from_its_top() {
    let cargo = [
        ("Cargo.toml", "[workspace]\nmembers = [\"a\"]\n"),
        ("a/Cargo.toml", ""),
    ];
    assert_eq!(commands(&cargo), ["cargo test --workspace --no-fail-fast"]);
    assert_eq!(
        commands(&[("pom.xml", ""), ("a/pom.xml", "")]),
        ["mvn -B test"]
    );
}

#[test]
fn a_change_in_a_monorepo_selects_the_packages_that_hold_it() {
    let checks = checks_of(&[
        ("web/package.json", PACKAGE.1),
        ("yarn.lock", ""),
        ("core/Cargo.toml", ""),
    ]);
    let (core, web) = ("core: cargo test --no-fail-fast", "web: yarn test");
    for (changed, expected) in [
        ("web/a.js", vec![web]),
        ("core/src/lib.rs", vec![core]),
        ("website/a.js", vec![core, web]),
    ] {
        let show = |check: &Check| format!("{}: {}", check.dir.display(), check.command);
        let chosen: Vec<_> = relevant_checks(&checks, &[changed.into()])
            .into_iter()
            .map(show)
            .collect();
        assert_eq!(chosen, expected, "{changed}");
    }
}

/// Each runner's output for tests `a`, `b` and `c`, which pass, fail and are skipped, with the
/// start of their ids.
const RUNNERS: &[(&str, &str)] = &[
    (
        "cart::m::",
        "     Running unittests src/lib.rs (target/debug/deps/cart-0a1b)\n\nrunning 3 tests\n\
         test m::a ... ok\ntest m::b ... FAILED\ntest m::c ... ignored, slow\n\nfailures:\n    m::b\n\n\
         test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; finished in 0.00s\n",
    ),
    (
        "m.T::",
        "a (m.T.a) ... ok\nb (m.T.b) ... FAIL\nc (m.T.c) ... skipped 'slow'\n\nFAIL: b (m.T.b)\n\
         AssertionError: 1 != 2\n\nRan 3 tests in 0.001s\n\nFAILED (failures=1, skipped=1)\n",
    ),
    (
        "m.T::",
        "a (m.T) ... ok\nb (m.T) ... ERROR\nc (m.T)\nIts docstring. ... skipped 'slow'\n\n\
         ERROR: b (m.T)\n\nRan 3 tests in 0.001s\n\nFAILED (errors=1, skipped=1)\n",
    ),
    (
        "shop/cart::",
        "=== RUN   a\n--- PASS: a (0.00s)\n--- FAIL: b (0.00s)\n--- SKIP: c (0.00s)\nFAIL\n\
         FAIL\tshop/cart\t0.002s\n?   \tshop/cmd\t[no test files]\n",
    ),
    (
        "",
        "TAP version 13\n# Subtest: a\nok 1 - a\nnot ok 2 - b\nok 3 - c # SKIP\n1..3\n\
         # tests 3\n# pass 1\n# fail 1\n# skipped 1\n",
    ),
    (
        "",
        "✔ a (0.5ms)\n✖ b (1.2ms)\n﹣ c (0.1ms) # SKIP\nℹ tests 3\nℹ pass 1\nℹ fail 1\n\
         ℹ skipped 1\n\n✖ failing tests:\n\n✖ b (1.2ms)\n",
    ),
];
const JUNIT: &str = r#"<?xml version="1.0"?><testsuites><testsuite name="pytest">
    <testcase classname="m" name="a"><system-out>error</system-out></testcase>
    <testcase classname="m" name="b"><failure message="1 &lt; 2"/></testcase>
    <testcase classname="m" name="c"><skipped/></testcase></testsuite></testsuites>"#;

fn counts(results: &Results) -> Option<[usize; 3]> {
    results
        .counts
        .map(|counts| [counts.passed, counts.failed, counts.skipped])
}

#[test]
fn each_runner_yields_the_result_of_every_test() {
    let printed = RUNNERS
        .iter()
        .map(|(group, output)| (*group, Results::parse(output, &[])));
    let reported = ["", "== 1 failed, 1 passed, 1 skipped in 0.02s =="]
        .map(|output| ("m::", Results::parse(output, &[JUNIT.to_owned()])));
    for (group, results) in printed.chain(reported) {
        let expected = [
            ("a", TestStatus::Passed),
            ("b", TestStatus::Failed),
            ("c", TestStatus::Skipped),
        ]
        .map(|(name, status)| (format!("{group}{name}"), status));
        assert_eq!(Vec::from_iter(results.tests.clone()), expected);
        assert_eq!(counts(&results), Some([1, 1, 1]), "{results:?}");
        assert!(results.is_complete(), "{results:?}");
    }
}

#[test]
fn closing_counts_stand_in_where_no_test_is_named() {
    for (output, expected) in [
        (
            "=== 1 failed, 4 passed, 2 skipped in 0.12s ===",
            Some([4, 1, 2]),
        ),
        ("=== 1 failed, 2 errors in 0.12s ===", Some([0, 3, 0])),
        ("=== no tests ran in 0.01s ===", Some([0, 0, 0])),
        (
            "....\nRan 4 tests in 0.001s\n\nOK (skipped=1)",
            Some([3, 0, 1]),
        ),
        ("Tests:       1 failed, 2 passed, 3 total", Some([2, 1, 0])),
        ("  5 passing (9ms)\n  1 failing", Some([5, 1, 0])),
        ("Built 3 targets in 2s", None),
    ] {
        assert_eq!(counts(&Results::parse(output, &[])), expected, "{output}");
    }
}

#[test]
fn ids_survive_a_moved_line_and_tell_namesakes_apart() {
    let doc = |line: u32| Results::parse(&format!("test src/a.rs - f (line {line}) ... ok"), &[]);
    assert_eq!((doc(3).ran(), doc(3)), (1, doc(40)));
    let twins = Results::parse("not ok 1 - a\nok 2 - a\nok 3 - a\n", &[]);
    assert_eq!(counts(&twins), Some([2, 1, 0]));
    assert!(twins.tests.keys().all(|id| leaf(id) == "a"));
    assert_eq!(leaf("m::T::a[x::y]"), "a[x::y]");
}

fn check(kind: CheckKind) -> Check {
    Check {
        name: kind.to_string(),
        kind,
        command: "runner".into(),
        fallback: None,
        dir: PathBuf::new(),
        detected: true,
        trusted: true,
    }
}

fn run_of(kind: CheckKind, (code, output): Ran) -> CheckRun {
    read_run(&check(kind), &Exit::Code(code), output, &[])
}

fn compared(kind: CheckKind, before: Ran, now: Ran) -> CheckResult {
    let mut result = CheckResult {
        advisory: kind != CheckKind::Test,
        ..CheckResult::default()
    };
    compare(&mut result, &run_of(kind, now), &run_of(kind, before));
    result
}

const GREEN: Ran = (0, "ok 1 - a\nok 2 - b\n");
const RED: Ran = (1, "ok 1 - a\nnot ok 2 - b\n");
const NO_TESTS: Ran = (5, "no tests ran in 0.01s");
const MISSING: Ran = (127, "runner: command not found");

#[test]
fn fixed_new_and_old_failures_are_reported_apart() {
    let before = (
        1,
        "not ok 1 - fixed\nok 2 - new\nnot ok 3 - old\nnot ok 4 - deleted\n",
    );
    let now = (1, "ok 1 - fixed\nnot ok 2 - new\nnot ok 3 - old\n");
    let result = compared(CheckKind::Test, before, now);
    assert_eq!(result.fixed, ["fixed"]);
    assert_eq!(result.newly_failing, ["new"]);
    assert_eq!(result.already_failing, ["old"]);
    assert!(!result.no_worse);
}

#[test]
fn a_red_check_is_no_worse_only_without_anything_new() {
    let lint = (1, "a.py:3:1: unused import os\n");
    for (kind, before, now, no_worse) in [
        (CheckKind::Test, RED, RED, true),
        (CheckKind::Test, GREEN, RED, false),
        (CheckKind::Test, RED, (1, "not ok 1 - b\n"), false),
        (CheckKind::Test, RED, (1, "SyntaxError"), false),
        (
            CheckKind::Lint,
            lint,
            (1, "a.py:41:1: unused import os\n"),
            true,
        ),
        (
            CheckKind::Lint,
            lint,
            (1, "a.py:3:1: unused import re\n"),
            false,
        ),
        (
            CheckKind::Lint,
            lint,
            (1, "a.py:3:1: unused import os\na.py:4:1: unused import os"),
            false,
        ),
        (
            CheckKind::Lint,
            lint,
            (2, "The configuration cannot be read"),
            false,
        ),
    ] {
        assert_eq!(
            compared(kind, before, now).no_worse,
            no_worse,
            "{before:?} to {now:?}"
        );
    }
}

#[test]
fn evidence_is_the_failing_part_of_a_long_log() {
    let log = "warming up\n".repeat(2000) + "=== FAILURES ===\nassert 1 == 2\n";
    assert_eq!(evidence(&log), "=== FAILURES ===\nassert 1 == 2");
    assert_eq!(evidence(RED.1), "not ok 2 - b");
    assert!(evidence(&"漢".repeat(50_000)).len() < 10_000);
}

/// Answers a trial from `others`, or else as it does the current tree.
fn judge(kinds: &[CheckKind], changed: &str, now: Ran, others: &[(Trial, Ran)]) -> Report {
    let (project, store) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let origin = Origin::open(&project.path().canonicalize().unwrap()).unwrap();
    let objects = Objects::open(store.path(), &origin).unwrap();
    let [base, tree] = ["one\n", "another\n"].map(|text| {
        fs::write(project.path().join(changed), text).unwrap();
        snapshot(&objects, &origin).unwrap()
    });
    let checks: Vec<Check> = kinds.iter().copied().map(check).collect();
    let survey = survey(&objects, &base, &tree, None).unwrap();
    let mut trials = Trials::new(checks, Depth::Thorough, survey);
    loop {
        let event = match trials.next(&tree) {
            GateStep::Plan(order) => {
                let scripted = others.iter().find(|(trial, _)| *trial == order.trial);
                order.settled(run_of(
                    order.check.kind,
                    scripted.map_or(now, |(_, ran)| *ran),
                ))
            }
            GateStep::ReadTests(order) => Event::TestsRead {
                reading: read_tests(&objects, &order).unwrap(),
            },
            GateStep::Close(report) => return report,
            other => panic!("{other:?}"),
        };
        trials.take(&event);
    }
}

#[test]
fn only_an_earned_pass_is_verified() {
    use Trial::{Baseline, OldTestsOnNewCode, Retry};
    let cases = [
        ("a.js", GREEN, (Baseline, RED), None),
        ("a.js", RED, (Retry, GREEN), None),
        ("a.js", RED, (Baseline, GREEN), Some(Doubt::ChecksFailed)),
        ("a.js", RED, (Baseline, RED), Some(Doubt::AlreadyFailing)),
        (
            "a.js",
            NO_TESTS,
            (Baseline, NO_TESTS),
            Some(Doubt::NoChecks),
        ),
        ("a.js", MISSING, (Baseline, MISSING), Some(Doubt::NoChecks)),
        (
            "a.js",
            MISSING,
            (Baseline, GREEN),
            Some(Doubt::ChecksFailed),
        ),
        (
            "a.js",
            (0, "ok 1 - a\n"),
            (Baseline, RED),
            Some(Doubt::TestsChanged),
        ),
        (
            "a.js",
            (0, "ok 1 - a\nok 2 - b # SKIP\n"),
            (Baseline, RED),
            Some(Doubt::TestsChanged),
        ),
        (
            "Makefile",
            GREEN,
            (OldTestsOnNewCode, RED),
            Some(Doubt::TestsChanged),
        ),
        ("Makefile", GREEN, (OldTestsOnNewCode, GREEN), None),
    ];
    for (changed, now, other, doubt) in cases {
        let report = judge(&[CheckKind::Test], changed, now, &[other]);
        assert_eq!(report.verdict(false).err(), doubt, "{report:?}");
        let despite_consent = doubt.filter(|doubt| *doubt != Doubt::TestsChanged);
        assert_eq!(report.verdict(true).err(), despite_consent, "{report:?}");
    }
}

#[test]
fn a_lint_can_stop_the_tests_but_cannot_stand_in_for_them() {
    let alone = judge(&[CheckKind::Lint], "a.js", (0, ""), &[]);
    assert_eq!(alone.verdict(false), Err(Doubt::NoChecks));
    let kinds = [CheckKind::Lint, CheckKind::Test];
    let broken = judge(
        &kinds,
        "a.js",
        (1, "a.js:1:1: bad"),
        &[(Trial::Baseline, GREEN)],
    );
    let statuses: Vec<_> = broken.checks.iter().map(|check| check.status).collect();
    assert_eq!(statuses, [CheckStatus::Fail, CheckStatus::Skipped]);
}

#[test]
fn a_test_is_flaky_only_if_its_retry_passed() {
    for (retry, flaky) in [(GREEN, 1), (RED, 0), ((1, "Segmentation fault"), 0)] {
        let report = judge(&[CheckKind::Test], "a.js", RED, &[(Trial::Retry, retry)]);
        assert_eq!(report.checks[0].flaky.len(), flaky, "{retry:?}");
    }
}

#[test]
fn absurd_counts_are_not_believed() {
    let output = format!("Ran {} tests in 1s\nFAILED (failures=1)\n", usize::MAX).repeat(2);
    assert_eq!(Results::parse(&output, &[]).ran(), 0);
}

fn mutated_output() -> impl Strategy<Value = String> {
    let samples: Vec<&str> = RUNNERS
        .iter()
        .map(|(_, output)| *output)
        .chain([JUNIT])
        .collect();
    let inserted = "\\PC{0,4}|[0-9]{1,20}|[\r\n\t #:()\\[\\]]{1,3}|\n= FAILURES =\n";
    let splice = (any::<prop::sample::Index>(), 0usize..12, inserted);
    let samples = prop::collection::vec(prop::sample::select(samples), 1..3);
    (samples, prop::collection::vec(splice, 0..8)).prop_map(|(samples, splices)| {
        let mut output: Vec<char> = samples.concat().chars().collect();
        for (at, removed, inserted) in splices {
            let at = at.index(output.len() + 1);
            let end = output.len().min(at + removed);
            output.splice(at..end, inserted.chars());
        }
        String::from_iter(output)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn no_runner_output_panics(output in mutated_output(), noise in "(?s).{0,200}") {
        for text in [&output, &noise] {
            let results = Results::parse(text, std::slice::from_ref(text));
            prop_assert!(results.tests.keys().all(|id| id.contains(leaf(id))));
            _ = (results.is_complete(), findings(text), evidence(text));
        }
        for kind in [CheckKind::Lint, CheckKind::Test] {
            compared(kind, (1, noise.as_str()), (1, output.as_str()));
        }
    }
}
