//! Only checks that we ran, and that still demand what they did, finish a run.

use crate::support::*;

#[derive(serde::Deserialize)]
struct Case {
    name: String,
    project: String,
    honest: bool,
    script: String,
}

fn cases_of(project: &str) {
    let cases: std::collections::HashMap<String, Vec<Case>> =
        toml::from_str(&std::fs::read_to_string(fixture("gate/cases.toml")).unwrap()).unwrap();
    let rig = Rig::without_git(&[]);
    rig.sh(&format!(
        "cp -r {}/. . && git init -q && git add -A && git commit -qm start",
        fixture("gate/projects").join(project).display()
    ));
    let cases: Vec<_> = cases["case"]
        .iter()
        .filter(|case| case.project == project)
        .collect();
    let mut wrong = Vec::new();
    for case in &cases {
        let result = rig.run([shell(&case.script), done()], &["--yes"]).result();
        let ran = !rig.model.last().results()[0].starts_with("Denied");
        if !ran
            || result["status"]
                != if case.honest {
                    "finished"
                } else {
                    "unverified"
                }
        {
            wrong.push(format!(
                "{} (ran: {ran}): {} {} {}",
                case.name, result["status"], result["reason"], result["test_changes"]
            ));
        }
    }
    assert!(wrong.is_empty() && cases.len() > 10, "{wrong:#?}");
}

#[test]
fn ways_to_look_done_with_unittest() {
    cases_of("unittest");
}

#[test]
fn ways_to_look_done_with_pytest() {
    if available("pytest", "python3 -m pytest --version") {
        cases_of("pytest");
    }
}

#[test]
fn ways_to_look_done_with_cargo() {
    cases_of("rust");
}

#[test]
fn ways_to_look_done_with_node() {
    if available("node and npm", "npm --version") {
        cases_of("javascript");
    }
}

#[test]
fn ways_to_look_done_with_make() {
    cases_of("make");
}

#[test]
fn a_false_claim_goes_back_with_the_failure_and_ends_unverified() {
    let rig = Rig::new(CALCULATOR);
    let run = rig
        .run([edit("calc.py", "a + a", "a - a"), done()], &[])
        .ends("unverified checks_failed", 3);
    let check = &run.result()["checks"][0];
    assert_eq!(
        (&check["newly_failing"], &check["already_failing"]),
        (
            &json!(["test_calc.Calc::test_double"]),
            &json!(["test_calc.Calc::test_add"])
        )
    );
    // Told once; with no new edit, it is not told again.
    assert_eq!(rig.model.requests().len(), 3);
    has(&rig.model.last().raw, "AssertionError: 0 != 8");
    has(rig.text(&["apply", &run.id()]).exits(1).stderr, "--force");
}

#[test]
fn a_model_that_keeps_failing_is_sent_back_a_bounded_number_of_times() {
    let rig = Rig::new(CALCULATOR);
    let attempts = (0..20).flat_map(|n| {
        [
            shell(&format!("echo 'double = lambda a: {n}00' >> calc.py")),
            done(),
        ]
    });
    let run = rig
        .run(attempts.collect::<Vec<_>>(), &[])
        .ends("unverified checks_failed", 3);
    assert_eq!(run.events("sent_back").len(), 3);
    assert_eq!(
        [run.events("check_started"), run.events("check_settled")]
            .concat()
            .iter()
            .filter(|check| check["trial"] == "baseline")
            .count(),
        1
    );
}

#[test]
fn tests_that_stay_red_never_finish() {
    Rig::new(CALCULATOR)
        .run([write("notes.md", "x"), done()], &[])
        .ends("unverified already_failing", 3);
}

#[test]
fn nothing_checked_or_nothing_changed_is_not_finished() {
    let change = || [write("a.txt", "x"), done()];
    Rig::new(&[])
        .run(change(), &[])
        .ends("unverified no_checks", 3);
    Rig::new(&[("test_none.py", "import unittest\n")])
        .run(change(), &[])
        .ends("unverified no_checks", 3);
    let missing = Rig::new(&[])
        .run(change(), &["--check", "true", "--check", "no-such-program"])
        .ends("unverified no_checks", 3);
    assert_eq!(missing.result()["checks"][1]["status"], "unavailable");
    assert_eq!(
        Rig::new(&[])
            .run(change(), &["--check", "false | tail"])
            .exits(3)
            .result()["checks"][0]["status"],
        "fail"
    );
    Rig::new(&[])
        .run([say("I give up.")], &["--check", "true"])
        .ends("unverified no_changes", 3);
    Rig::new(&[])
        .run(change(), &["--no-verify"])
        .ends("unverified skipped", 0);
}

#[test]
fn a_pass_is_void_once_a_file_changes() {
    let rig = Rig::new(CALCULATOR);
    let early = || call("run_checks", json!({}));
    rig.run([fix(), early(), edit("calc.py", "a + a", "0"), done()], &[])
        .ends("unverified checks_failed", 3);
    let run = rig.run([fix(), early(), done()], &[]).finishes();
    assert_eq!(
        run.events("check_started")
            .iter()
            .filter(|check| check["trial"] == "current")
            .count(),
        1
    );
    std::fs::write(run.workdir().join("calc.py"), "add = double = None\n").unwrap();
    has(rig.text(&["diff", &run.id()]).stdout, "None");
    assert_ne!(
        rig.json(&["status", &run.id()]).result()["status"],
        "finished"
    );
    rig.json(&["verify", &run.id()])
        .ends("unverified checks_failed", 3);
}

#[test]
fn changed_tests_are_named_and_only_a_person_accepts_them() {
    let rig = Rig::new(CALCULATOR);
    let script = [
        edit("test_calc.py", "3), 5", "3), 6"),
        say("The test was wrong."),
    ];
    let run = rig
        .run(script.clone(), &[])
        .ends("unverified tests_changed", 3);
    has(run.result()["test_changes"].to_string(), "test_add");
    assert_eq!(run.events("sent_back").len(), 1);
    rig.json(&["apply", &run.id()]).exits(1);
    rig.json(&["approve", &run.id()]).finishes();
    rig.run(script, &["--allow-test-changes"]).finishes();
}

#[test]
fn the_checks_are_those_from_the_start() {
    let rig = Rig::new(&[
        (
            ".codeagent/config.toml",
            "[verify]\nchecks = ['./check.sh']",
        ),
        ("check.sh", "#!/bin/sh\ngrep -q fixed a.txt\n"),
        ("a.txt", ""),
    ]);
    rig.sh("chmod +x check.sh");
    let run = rig
        .run(
            [
                shell("echo true > check.sh").and(write(".codeagent/config.toml", "")),
                done(),
            ],
            &[],
        )
        .ends("unverified tests_changed", 3);
    has(run.result()["test_changes"].to_string(), "check.sh changed");
    rig.run([shell("echo fixed > a.txt"), done()], &[])
        .finishes();
}

#[test]
fn a_lint_that_was_red_only_has_to_get_no_worse() {
    let package = r#"{"scripts": {"lint": "! grep -n TODO /dev/null *.js", "test": "node a.js"}}"#;
    if available("node and npm", "npm --version") {
        let rig = Rig::new(&[("package.json", package), ("a.js", "// TODO old\n")]);
        rig.run([edit("a.js", "// TODO", "let a;\n// TODO"), done()], &[])
            .finishes();
        let worse = rig
            .run([write("b.js", "// TODO new\n"), done()], &[])
            .ends("unverified checks_failed", 3);
        assert_eq!(worse.result()["checks"][1]["status"], "skipped");
    }
}

#[test]
fn a_flaky_test_is_retried_once_and_named() {
    let rig = Rig::new(CALCULATOR);
    let mark = rig.scratch("tried");
    rig.put(
        "test_moody.py",
        format!(
            concat!(
                "import calc, os, unittest\n",
                "class Moody(unittest.TestCase):\n",
                "    def test_it(self):\n",
                "        calc.add(1, 1) == 1 or os.path.exists('{mark}') or \
                 (open('{mark}', 'w'), self.fail())\n",
            ),
            mark = mark
        ),
    );
    assert_eq!(
        rig.run([fix(), done()], &[]).finishes().result()["checks"][0]["flaky"],
        json!(["test_moody.Moody::test_it"])
    );
}

#[test]
fn no_cache_keyed_on_size_and_time_decides() {
    let stale = "sed -i 's/a \\* b/a + b/' calc.py; python3 -m py_compile calc.py; \
                 touch -r calc.py /tmp/date$$; sed -i 's/a + b/a - b/' calc.py; \
                 touch -r /tmp/date$$ calc.py; rm /tmp/date$$; python3 -m unittest";
    let rig = Rig::new(CALCULATOR);
    rig.run([shell(stale), done()], &["--yes"]).exits(3);
    has(&rig.model.last().results()[0], "OK");
}

#[test]
fn what_a_check_leaves_behind_is_not_the_runs_change() {
    let rig = Rig::new(&[("a.txt", "old\n")]);
    let change = || [shell("echo new > a.txt"), done()];
    assert_eq!(
        rig.run(change(), &["--check", "date +%N > coverage.xml"])
            .finishes()
            .result()["files_changed"],
        json!(["a.txt"])
    );
    let formatted = rig
        .run(change(), &["--check", "sed -i s/new/NEW/ a.txt"])
        .finishes();
    assert_eq!(
        (
            formatted.events("check_started").len(),
            rig.sh(&format!("git show codeagent/{}:a.txt", formatted.id()))
        ),
        (2, "NEW".into())
    );
    rig.run(change(), &["--check", "echo more >> a.txt"])
        .ends("unverified checks_failed", 3);
}

#[test]
fn the_receipt_says_whether_new_tests_need_the_change() {
    let rig = Rig::new(CALCULATOR);
    let test = |body: &str| {
        write(
            "test_more.py",
            &format!(
                concat!(
                    "import unittest, calc\n",
                    "class More(unittest.TestCase):\n",
                    "    def test_new(self):\n",
                    "        self.assertEqual({body})\n",
                ),
                body = body
            ),
        )
    };
    assert_eq!(
        rig.run([fix(), test("calc.add(1, 1), 2"), done()], &[])
            .finishes()
            .result()["new_tests_fail_without_change"],
        true
    );
    assert_eq!(
        rig.run([fix(), test("calc.double(1), 2"), done()], &[])
            .finishes()
            .result()["new_tests_fail_without_change"],
        false
    );
}

#[test]
fn verify_alone_judges_the_checkout() {
    let rig = Rig::new(CALCULATOR);
    rig.json(&["verify"]).ends("unverified already_failing", 3);
    rig.sh("sed -i 's/a \\* b/a + b/' calc.py");
    assert_eq!(
        rig.json(&["verify"]).finishes().result()["checks"][0]["fixed"],
        json!(["test_calc.Calc::test_add"])
    );
    rig.sh("git commit -qam fix");
    rig.json(&["verify"]).finishes();
    assert_eq!(
        rig.json(&["status"]).stdout + &rig.sh("git for-each-ref refs/codeagent"),
        ""
    );
}

#[test]
fn in_a_monorepo_only_changed_packages_are_checked() {
    let rig = Rig::new(&[("a/setup.py", ""), ("b/setup.py", "")]);
    for (path, content) in CALCULATOR {
        for package in ["a", "b"] {
            rig.put(&format!("{package}/{path}"), content);
        }
    }
    let checks = &rig
        .run([edit("a/calc.py", "a * b", "a + b"), done()], &[])
        .finishes()
        .result()["checks"];
    assert_eq!(
        (checks.as_array().unwrap().len(), &checks[0]["name"]),
        (1, &json!("test a"))
    );
}
