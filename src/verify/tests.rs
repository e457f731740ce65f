//! Reading the output of checks, and what the gate makes of it.

use std::fs;
use std::path::PathBuf;

use proptest::prelude::*;

use super::evidence::evidence;
use super::output::findings;
use super::results::parse;
use super::{Confinement, Ended, read_run, read_tests};
use crate::domain::*;
use crate::exec::Exit;
use crate::machine::{Depth, GateStep, Terms, Trials, compare, survey};
use crate::workspace::{Objects, Origin, snapshot};

/// An exit code and an output.
type Ran<'a> = (i32, &'a str);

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
        .map(|(group, output)| (*group, parse(output, &[])));
    let reported = ["", "== 1 failed, 1 passed, 1 skipped in 0.02s =="]
        .map(|output| ("m::", parse(output, &[JUNIT.to_owned()])));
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
        (
            "PASSED: 16\nFAILED: 0\nPASSED: 15\nFAILED: 1\n",
            Some([31, 1, 0]),
        ),
        ("12 Tests 2 Failures 1 Ignored", Some([9, 2, 1])),
        (
            "[       OK ] A.b (0 ms)\n[  FAILED  ] A.c (0 ms)\n[  FAILED  ] 1 test, listed below:\n[  FAILED  ] A.c",
            Some([1, 1, 0]),
        ),
        ("✖ out of stock", None),
        ("Built 3 targets in 2s", None),
    ] {
        assert_eq!(counts(&parse(output, &[])), expected, "{output}");
    }
}

#[test]
fn ids_survive_a_moved_line_and_tell_namesakes_apart() {
    let doc = |line: u32| parse(&format!("test src/a.rs - f (line {line}) ... ok"), &[]);
    assert_eq!((doc(3).ran(), doc(3)), (1, doc(40)));
    let twins = parse("not ok 1 - a\nok 2 - a\nok 3 - a\n", &[]);
    assert_eq!(counts(&twins), Some([2, 1, 0]));
    assert!(twins.tests.keys().all(|id| leaf(id) == "a"));
    assert_eq!(leaf("m::T::a[x::y]"), "a[x::y]");
}

pub(super) fn check(kind: CheckKind) -> Check {
    Check {
        name: kind.to_string(),
        kind,
        command: "runner".into(),
        fallback: None,
        dir: PathBuf::new(),
        detected: true,
        trusted: true,
        standing: Standing::Usual,
        script: String::new(),
        sources: Vec::new(),
        depends_on: Vec::new(),
    }
}

pub(super) fn run_of(kind: CheckKind, (code, output): Ran) -> CheckRun {
    let ended = Ended {
        exit: &Exit::Code(code),
        output,
        junit_reports: &[],
        log: None,
    };
    let confinement = Confinement {
        was_refused_a_host: false,
        is_sandboxed: true,
        withheld: vec!["SECRET_KEY".into()],
    };
    let mut run = read_run(&check(kind), &ended, &confinement);
    run.used.insert("a.js".into(), Use::Loaded);
    run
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
fn an_old_failure_stays_old_under_another_id() {
    for (before, now, newly_failing) in [
        (
            "ok 1 - t[ipv4]\nnot ok 2 - t[ipv6]\n",
            "not ok 1 - t[ipv4]\nok 2 - t[ipv6]\nok 3 - t[x]\n",
            1,
        ),
        (
            "ok 1 - t[a]\nnot ok 2 - t[b]\n",
            "not ok 1 - t[a]\nok 2 - t[c]\n",
            1,
        ),
        (
            "not ok 1 - t[3fa9]\nok 2 - t[77b0]\n",
            "not ok 1 - t[c01d]\nok 2 - t[9e12]\n",
            0,
        ),
        (
            "not ok 1 - t[row0]\n",
            "ok 1 - t[row0]\nnot ok 2 - t[row1]\n",
            0,
        ),
        (
            "not ok 1 - t[row0]\nok 2 - t[row1]\n",
            "ok 1 - t[row0]\nnot ok 2 - t[row1]\n",
            1,
        ),
        (
            "not ok 1 - t[a]\nok 2 - t[b]\n",
            "ok 1 - t[a]\nnot ok 2 - t[b]\nok 3 - t[c]\n",
            1,
        ),
        (
            "not ok 1 - t[3fa9]\n",
            "not ok 1 - t[c01d]\nnot ok 2 - t[9e12]\n",
            1,
        ),
    ] {
        let result = compared(CheckKind::Test, (1, before), (1, now));
        assert_eq!(
            (result.newly_failing.len(), result.no_worse),
            (newly_failing, newly_failing == 0),
            "{now}"
        );
    }
}

#[test]
fn what_the_task_names_is_no_known_failure() {
    let id = "tests.test_net.Dns::test_lookup[v6]";
    for (entry, task, is_excused) in [
        (
            "tests/test_net.py::Dns::test_lookup",
            "Fix the tests of the net.",
            true,
        ),
        ("tests/test_net.py", "", true),
        ("test_lookup[v6]", "", true),
        ("test_lookup[v4]", "", false),
        ("tests/test_net.py::test_other", "", false),
        ("", "", false),
        ("test_lookup", "Make `test_lookup` pass.", false),
        ("test_lookup", "tests/test_net.py is red.", false),
    ] {
        let mut terms = Terms {
            task: task.into(),
            ..Terms::default()
        };
        terms.settings.known_failures.push(entry.into());
        assert_eq!(
            terms.excuses(id, &Default::default()),
            is_excused,
            "{entry}, {task}"
        );
    }
}

#[test]
fn a_red_check_is_no_worse_only_without_anything_new() {
    let lint = (1, "a.py:3:1: unused import os\n");
    for (kind, before, now, no_worse) in [
        (CheckKind::Test, RED, RED, true),
        (CheckKind::Test, GREEN, RED, false),
        (
            CheckKind::Test,
            (2, "a.c:1: error: x"),
            (2, "a.c:3: error: x"),
            true,
        ),
        (
            CheckKind::Test,
            (2, "a.c:1: error: x"),
            (2, "b.c:3: error: y"),
            false,
        ),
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
    assert_eq!(evidence(&log, None), "=== FAILURES ===\nassert 1 == 2");
    assert_eq!(evidence(RED.1, None), "not ok 2 - b");
    assert!(evidence(&"漢".repeat(50_000), None).len() < 10_000);
}

/// Answers a trial from `others`, or else as it does the current tree. The baseline is green.
fn judge(kinds: &[CheckKind], changed: &str, now: Ran, others: &[(Trial, Ran)]) -> Report {
    let project = tempfile::tempdir().unwrap();
    let store = tempfile::tempdir().unwrap();
    let origin = Origin::open(&project.path().canonicalize().unwrap()).unwrap();
    let objects = Objects::open(store.path(), &origin).unwrap();
    let [base, tree] = ["one\n", "another\n"].map(|text| {
        fs::write(project.path().join(changed), text).unwrap();
        snapshot(&objects, &origin).unwrap()
    });
    let checks: Vec<Check> = kinds.iter().copied().map(check).collect();
    let survey = survey(&objects, &base, &tree, None).unwrap();
    let mut trials = Trials::new(checks, Depth::Thorough, Terms::default(), survey);
    loop {
        let event = match trials.next(&tree) {
            GateStep::Plan(order) => {
                let mut answers = others.iter().chain(&[(Trial::Baseline, GREEN)]);
                let scripted = answers.find(|(trial, _)| *trial == order.trial);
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
            (0, RED.1),
            (Baseline, GREEN),
            Some(Doubt::ChecksFailed),
        ),
        (
            "a.js",
            (1, "not ok 1 - b\n"),
            (Baseline, RED),
            Some(Doubt::ChecksFailed),
        ),
        ("b.js", GREEN, (Baseline, GREEN), Some(Doubt::NotCovered)),
        ("b.md", GREEN, (Baseline, GREEN), None),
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
    assert_eq!(parse(&output, &[]).ran(), 0);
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
            let results = parse(text, std::slice::from_ref(text));
            prop_assert!(results.tests.keys().all(|id| id.contains(leaf(id))));
            _ = (results.is_complete(), findings(text), evidence(text, None));
        }
        for kind in [CheckKind::Lint, CheckKind::Test] {
            compared(kind, (1, noise.as_str()), (1, output.as_str()));
        }
    }
}
