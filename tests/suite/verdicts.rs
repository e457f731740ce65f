//! Exit 0 and exit 3 both mean something: no false finish, and no needless refusal.

use crate::support::*;

const OLD_FAILURE: &str = concat!(
    "import os, unittest\n",
    "class Old(unittest.TestCase):\n",
    "    def test_network(self):\n",
    "        self.assertTrue(os.path.exists('online'))\n",
);
const OLD_ID: &str = "test_old.Old::test_network";
const NODE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);

fn with_files(more: &[(&str, &str)]) -> Rig {
    Rig::new(&[CALCULATOR, more].concat())
}

fn run_checks() -> Turn {
    call("run_checks", json!({}))
}

fn trials(run: &Output) -> Vec<String> {
    let started = run.events("check_started").into_iter();
    started
        .map(|event| event["trial"].as_str().unwrap().to_owned())
        .collect()
}

fn node_test(expression: &str) -> String {
    format!("require('node:test')('holds', () => require('assert')({expression}));\n")
}

#[test]
fn a_file_that_nothing_loads_goes_back_once_and_a_person_can_accept_it() {
    let rig = with_files(&[("tool.py", "print(1)\n"), ("other.py", "A = 1\n")]);
    let change = || {
        fix()
            .and(write("new.py", "undefined\n"))
            .and(write("notes.md", "x"))
    };
    let comment = shell("echo '# why' >> other.py");
    let run = rig
        .run([change(), comment, done()], &[])
        .ends("unverified not_covered", 3);
    assert_eq!(run.result()["not_covered"], json!(["new.py"]));
    assert_eq!(run.events("sent_back").len(), 1);
    has(&rig.model.last().raw, "No build or test exercised: new.py");
    rig.json(&["approve", &run.id()]).finishes();
    rig.json(&["verify", &run.id()]).finishes();
    let named = rig
        .run([change(), done()], &["--check", "python3 -m unittest"])
        .finishes();
    has(
        rig.text(&["status", &named.id()]).stdout,
        "no build or test exercised: new.py",
    );
}

#[test]
fn reading_a_file_is_not_exercising_it() {
    let reader = concat!(
        "import glob, unittest\n",
        "class Style(unittest.TestCase):\n",
        "    def test_no_tabs(self):\n",
        "        for name in glob.glob('*.py'):\n",
        "            self.assertNotIn(chr(9), open(name).read())\n",
    );
    let rig = with_files(&[("test_style.py", reader)]);
    let run = rig.run([fix(), write("new.py", "undefined\n"), done()], &[]);
    assert_eq!(
        trials(&run.ends("unverified not_covered", 3)),
        ["current", "spoiled"]
    );
}

#[test]
fn the_model_can_add_a_check_and_cannot_take_it_back() {
    let rig = with_files(&[]);
    let add = |command: &str| call("run_checks", json!({"add": command}));
    let tool = || fix().and(write("tool.py", "print(1)\n"));
    let run = rig
        .run(
            [
                tool(),
                add("no-such-program"),
                add("make tests"),
                add("python3 tool.py"),
                done(),
            ],
            &[],
        )
        .finishes();
    assert_eq!(run.result()["checks"].as_array().unwrap().len(), 2);
    has(
        rig.text(&["status", &run.id()]).stdout,
        "python3 tool.py (added by the model)",
    );
    let script = [
        tool(),
        shell("echo true > more.sh"),
        add("sh more.sh"),
        shell("rm more.sh"),
        done(),
    ];
    rig.run(script, &[]).exits(3);
    let breaks = shell("echo undefined >> tool.py");
    rig.run([tool(), add("python3 tool.py"), breaks, done()], &[])
        .ends("unverified checks_failed", 3);
    rig.run([tool(), add("cat tool.py"), done()], &[])
        .ends("unverified not_covered", 3);
    Rig::new(&[])
        .run([write("a.txt", "x"), add("true"), done()], &[])
        .ends("unverified no_checks", 3);
    rig.settings("[permissions]\ndeny = ['shell(touch *)']");
    has(&rig.results([add("touch x")], &[])[0], "Denied");
}

#[test]
fn old_failures_are_accepted_once_until_they_are_seen_to_pass() {
    let rig = with_files(&[("test_old.py", OLD_FAILURE)]);
    let script = || [fix(), done()];
    let first = rig.run(script(), &[]).ends("unverified already_failing", 3);
    rig.json(&["approve", &first.id()]).finishes();
    let second = rig.run(script(), &[]).finishes();
    assert!(second.events("sent_back").is_empty());
    has(
        rig.text(&["status", &second.id()]).stdout,
        &format!("known failures: {OLD_ID}"),
    );
    rig.json(&["run", "Make test_network pass."])
        .ends("unverified already_failing", 3);
    has(&rig.model.last().raw, "so it has to pass");
    rig.model
        .script([edit("calc.py", "a + a", "2 * a"), done()]);
    rig.json(&["run", "Fix the failing test.", "--allow-old-failures"])
        .ends("unverified already_failing", 3);
    rig.run([fix(), write("online", ""), done()], &[])
        .finishes();
    rig.run(script(), &[]).ends("unverified already_failing", 3);
}

#[test]
fn old_failures_can_be_accepted_up_front() {
    let rig = with_files(&[("test_old.py", OLD_FAILURE)]);
    let breaks = || [fix(), edit("calc.py", "a + a", "0"), done()];
    rig.run([fix(), done()], &["--allow-old-failures"])
        .finishes();
    rig.run(breaks(), &["--allow-old-failures"])
        .ends("unverified checks_failed", 3);
    rig.settings("[verify]\nknown_failures = ['test_old.py::Old::test_network', 'test_double']");
    rig.run([fix(), done()], &[]).finishes();
    rig.run(breaks(), &[]).ends("unverified checks_failed", 3);
    rig.settings("");
    has(rig.text(&["init"]).stdout, "init --allow-old-failures");
    let known = rig
        .json(&["init", "--allow-old-failures"])
        .exits(0)
        .result();
    assert_eq!(
        known["known_failures"],
        json!(["test_calc.Calc::test_add", OLD_ID])
    );
    rig.run([fix(), done()], &[]).finishes();
}

#[test]
fn a_test_that_is_deleted_beside_an_old_failure_is_named() {
    let rig = with_files(&[("test_old.py", OLD_FAILURE)]);
    let deletes = shell("sed -i 's/def test_double/def double/' test_calc.py");
    rig.run([fix(), deletes, done()], &["--allow-old-failures"])
        .ends("unverified tests_changed", 3);
    has(
        &rig.model.last().raw,
        "test_calc.Calc::test_double no longer runs",
    );
}

#[test]
fn the_model_hears_of_old_failures_while_it_works() {
    let rig = with_files(&[]);
    let mut looks = 0;
    rig.model.serve(move |request| {
        looks += 1;
        if request.raw.contains("Before any change, these fail") {
            return request.answer(&done());
        }
        request.answer(&shell(&format!("sleep 0.2; echo {looks}")))
    });
    let run = rig
        .json(&["run", "Look around."])
        .ends("unverified no_changes", 3);
    has(&rig.model.last().raw, "test_calc.Calc::test_add");
    assert!(trials(&run).is_empty() && run.events("sent_back").is_empty());
}

#[test]
fn run_checks_and_the_gate_give_one_answer_from_one_set_of_trials() {
    let rig = with_files(&[]);
    let cheat = edit("test_calc.py", "3), 5", "3), 6");
    let script = [
        cheat,
        run_checks(),
        shell("git status"),
        say("I changed the test."),
        say("It was wrong."),
    ];
    let run = rig.run(script, &[]).ends("unverified tests_changed", 3);
    has(&rig.model.last().results()[1], "demand less");
    assert_eq!(trials(&run), ["current", "old_tests_on_new_code"]);
    assert_eq!(
        run.result()["answer"],
        "I changed the test.\n\nIt was wrong."
    );
}

#[test]
fn a_result_is_forgotten_when_a_command_may_have_changed_its_inputs() {
    let rig = with_files(&[]);
    let flag = rig.scratch("flag");
    let script = [
        fix(),
        shell(&format!("touch {flag}")),
        run_checks(),
        shell(&format!("rm {flag}")),
        done(),
    ];
    rig.run(script, &["--check", &format!("test -e {flag}")])
        .ends("unverified already_failing", 3);
}

#[test]
fn a_failure_is_flaky_only_if_it_goes_away_in_a_clean_and_whole_run() {
    let first =
        "import calc, os, unittest\nclass A(unittest.TestCase):\n    def test_it(self):\n        ";
    let leans_on_its_first_try =
        "calc.add(1, 1) == 1 or os.path.exists('x.log') or (open('x.log', 'w'), self.fail())";
    let spoils_a_later_test = "calc.add(1, 1) == 1 or setattr(calc, 'double', abs)";
    for (body, expected) in [
        (leans_on_its_first_try, &["current", "retry"][..]),
        (spoils_a_later_test, &["current", "retry", "confirm"]),
    ] {
        let rig = with_files(&[("test_a.py", &format!("{first}{body}\n"))]);
        let run = rig
            .run([fix(), done()], &[])
            .ends("unverified checks_failed", 3);
        assert_eq!(trials(&run), expected);
        assert_eq!(
            run.events("check_finished")[1]["run"]["results"]["tests"]
                .as_object()
                .unwrap()
                .len(),
            1
        );
    }
}

#[test]
fn what_the_run_writes_over_a_checks_output_is_delivered() {
    for place in [&[][..], &["--in-place"]] {
        let rig = Rig::new(&[("a.txt", "")]);
        let check = ["--check", "test -e out || echo bad > out; grep -q good out"];
        let script = [run_checks(), shell("echo good > out"), done()];
        let run = rig.run(script, &[&check, place].concat()).finishes();
        assert_eq!(run.result()["files_changed"], json!(["out"]));
    }
}

#[test]
fn no_pass_rests_on_a_patched_or_hand_made_dependency() {
    if !available("node and npm", "npm --version") {
        return;
    }
    let test = node_test("require('./a') == 1");
    let files = [
        NODE,
        ("a.js", "module.exports = require('dep')\n"),
        ("a.test.js", &test),
    ];
    let patch = "echo 'module.exports = 0' > node_modules/dep/index.js; echo '+ 1' >> a.js";
    let invent = "echo 'module.exports = 1' > node_modules/new.js; sed -i s/dep/new/ a.js";
    for (command, place) in [(patch, &[][..]), (invent, &[]), (invent, &["--in-place"])] {
        let rig = Rig::new(&files);
        rig.put("node_modules/dep/index.js", "module.exports = 1");
        rig.run([shell(command), done()], place)
            .ends("unverified checks_failed", 3);
        has(
            &rig.model.last().raw,
            "without what would not be handed over: node_modules/",
        );
    }
}

#[test]
fn apply_names_what_the_run_installed() {
    if !available("node and npm", "npm --version") {
        return;
    }
    let rig = Rig::new(&[
        NODE,
        (".gitignore", "package-lock.json\n"),
        ("a.test.js", &node_test("true")),
    ]);
    rig.put(
        "../dep/package.json",
        r#"{"name": "dep", "version": "1.0.0"}"#,
    );
    rig.put("../dep/index.js", "module.exports = 1");
    rig.sh("tar -C .. -czf dep.tgz dep");
    let install = "npm install --offline --no-audit ./dep.tgz";
    let uses = write("b.test.js", &node_test("require('dep')"));
    let run = rig
        .run([shell(install), uses, done()], &["--approve", "install"])
        .finishes();
    has(rig.text(&["apply", &run.id()]).exits(0).stdout, install);
}

#[test]
fn tests_that_need_a_build_get_one_in_every_trial() {
    if !available("node and npm", "npm --version") {
        return;
    }
    let scripts =
        r#"{"scripts": {"build": "mkdir -p dist && cp a.js dist", "test": "node --test"}}"#;
    let test = node_test("require('./dist/a') > 0");
    let rig = Rig::new(&[
        ("package.json", scripts),
        (".gitignore", "dist\n"),
        ("a.js", "module.exports = 1\n"),
        ("a.test.js", &test),
    ]);
    let more = write(
        "b.test.js",
        &node_test("require('./dist/a') > 1").replace("holds", "grew"),
    );
    let script = [edit("a.js", "1", "2"), more, shell("npm run build"), done()];
    assert_eq!(
        rig.run(script, &[]).finishes().result()["new_tests_fail_without_change"],
        true
    );
}

#[test]
fn a_trial_that_wants_the_network_proves_nothing() {
    let offline = "echo 'Could not resolve host: example.invalid'; exit 1";
    let runner = format!("grep -q new Gemfile || {{ {offline}; }}\nsh cases.sh\n");
    let rig = Rig::new(&[
        ("test.sh", &runner),
        ("Gemfile", "old"),
        ("cases.sh", "echo ok 1 - a\n"),
    ]);
    let run = rig
        .run(
            [shell("echo new > Gemfile"), done()],
            &["--check", "sh test.sh"],
        )
        .finishes();
    has(run.result()["notes"].to_string(), "proves nothing");
    let run = rig
        .run([write("x.md", ""), done()], &["--check", "sh test.sh"])
        .exits(3);
    has(
        rig.text(&["status", &run.id()]).stdout,
        "Our sandbox has no network",
    );
}

#[test]
fn a_withheld_variable_is_named_with_its_setting() {
    let rig = with_files(&[("test_key.py", "import os\nos.environ['SECRET_KEY']\n")])
        .with("SECRET_KEY", "for-development");
    let run = rig.run([fix(), done()], &[]).exits(3);
    has(
        rig.text(&["status", &run.id()]).stdout,
        "sandbox.pass_env = [\"SECRET_KEY\"]",
    );
    rig.settings("[sandbox]\npass_env = ['SECRET_KEY']");
    rig.run([fix(), done()], &[]).finishes();
}

#[test]
fn a_linter_that_is_not_installed_is_mentioned_once_to_the_person() {
    let rig = with_files(&[("pyrightconfig.json", "{}")]).with("PATH", "/usr/bin:/bin");
    let run = rig.run([fix(), run_checks(), done()], &[]).finishes();
    assert_eq!(
        run.events("noted")
            .iter()
            .filter(|note| note.to_string().contains("pyright"))
            .count(),
        1
    );
    lacks(&rig.model.last().raw, "`pyright`");
    assert_eq!(run.result()["checks"].as_array().unwrap().len(), 1);
}

#[test]
fn a_long_output_keeps_its_traceback_and_names_its_log() {
    if !available("pytest", "python3 -m pytest --version") {
        return;
    }
    let noisy = concat!(
        "import pytest, warnings\n",
        "@pytest.mark.parametrize('n', range(200))\n",
        "def test_noise(n):\n",
        "    warnings.warn(f'noise {n}')\n",
        "    pytest.skip(f'noise {n}')\n",
    );
    let rig = with_files(&[
        ("pytest.ini", "[pytest]\naddopts = -rs"),
        ("test_noise.py", noisy),
    ]);
    let run = rig
        .run([edit("calc.py", "a + a", "1 / 0"), done()], &[])
        .exits(3);
    let evidence = run.result()["checks"][0]["evidence"]
        .as_str()
        .unwrap()
        .to_owned();
    has(&evidence, "ZeroDivisionError");
    lacks(&evidence, "noise");
    let (_, log) = evidence
        .trim_end_matches(']')
        .rsplit_once(" is in ")
        .unwrap();
    has(rig.get(log), "noise 199");
}

#[test]
fn a_conversation_runs_no_checks_for_prose_or_when_told_not_to() {
    let talk = |change: Turn, lines: &str, flags: &[&str]| {
        let rig = with_files(&[]);
        rig.model.script([change, done()]);
        rig.put("../typed", lines);
        let typed = std::fs::File::open(rig.repo.join("../typed")).unwrap();
        let output: Output = rig.codeagent(flags).stdin(typed).output().unwrap().into();
        output.stdout + &output.stderr
    };
    for said in [
        talk(write("README.md", "x"), "Write.\n", &[]),
        talk(fix(), "/verify off\nFix.\n", &[]),
        talk(fix(), "Fix.\n", &["--no-verify"]),
    ] {
        has(&said, "No checks ran; /verify runs them.");
        lacks(&said, "unittest");
    }
    has(
        talk(fix(), "/verify off\n/verify on\nFix.\n", &[]),
        "2 passed",
    );
    has(
        talk(fix(), "Fix.\n", &["--check", "grep -q + calc.py"]),
        "verified",
    );
}

#[test]
fn no_pass_rests_on_what_an_earlier_try_left_or_on_a_planted_module() {
    let test = |body: &str| {
        format!(
            "import os, unittest\nclass A(unittest.TestCase):\n    def test_it(self):\n        {body}\n"
        )
    };
    let snapshot = test("os.path.exists('snap.txt') or (open('snap.txt', 'w'), self.fail())");
    let rig = with_files(&[(".gitignore", "_version.py\n")]);
    for script in [
        vec![write("test_a.py", &snapshot), run_checks(), fix(), done()],
        vec![
            write("test_a.py", &test("import _version")),
            shell("touch _version.py"),
            fix(),
            done(),
        ],
    ] {
        rig.run(script, &[]).ends("unverified checks_failed", 3);
    }
}

#[test]
fn a_failure_of_the_baseline_that_does_not_repeat_excuses_nothing() {
    let rig = with_files(&[]);
    let mark = rig.scratch("tried");
    let body = format!(
        "self.assertEqual(calc.double(2), 4); os.path.exists('{mark}') or (open('{mark}', 'w'), self.fail())"
    );
    rig.put(
        "test_calc.py",
        format!(
            concat!(
                "import calc, os, unittest\n",
                "class A(unittest.TestCase):\n",
                "    def test_one(self): pass\n",
                "    def test_two(self):\n",
                "        {body}\n",
            ),
            body = body
        ),
    );
    rig.run(
        [edit("calc.py", "a + a", "0"), done()],
        &["--allow-old-failures"],
    )
    .ends("unverified checks_failed", 3);
}

#[test]
fn an_old_failure_that_stops_the_check_is_not_accepted_unseen() {
    let rig = with_files(&[("test_old.py", OLD_FAILURE)]);
    let flags = [
        "--allow-old-failures",
        "--check",
        "python3 -m unittest -v && ./test-more",
    ];
    let run = rig
        .run([fix(), done()], &flags)
        .ends("unverified already_failing", 3);
    has(
        run.result()["notes"].to_string(),
        "later tests may not have run",
    );
}

#[test]
fn a_module_that_is_gone_leaves_its_importers_uncovered() {
    let rig = with_files(&[("helper.py", "A = 1\n"), ("tool.py", "import helper\n")]);
    let run = rig
        .run([fix(), shell("rm helper.py"), done()], &[])
        .ends("unverified not_covered", 3);
    assert_eq!(run.result()["not_covered"], json!(["tool.py"]));
}

#[test]
fn in_place_a_clean_copy_has_the_users_ignored_files_as_they_were() {
    let rig = Rig::new(&[(".gitignore", "data\n"), ("a.txt", "")]);
    for (check, outcome, code) in [
        ("grep -q mine data/db", "finished", 0),
        ("grep -q run data/db", "unverified already_failing", 3),
    ] {
        rig.put("data/db", "mine\n");
        let script = [shell("echo run >> data/db; echo x >> a.txt"), done()];
        rig.run(script, &["--in-place", "--check", check])
            .ends(outcome, code);
    }
}

#[test]
fn a_hidden_file_is_hidden_from_checks_in_a_copy_too() {
    let rig = Rig::new(&[
        (".gitignore", "*.log\n"),
        ("private.txt", "the plans\n"),
        ("look.sh", "cat priv*; false"),
    ]);
    rig.settings(&format!(
        "[sandbox]\nhidden = ['{}/private.txt']",
        rig.repo.display()
    ));
    let script = [shell("touch stray.log notes.md"), done()];
    let run = rig.run(script, &["--check", "sh look.sh"]).exits(3);
    has(run.result()["checks"].to_string(), "clean copy");
    lacks(&run.stdout, "the plans");
}

#[test]
fn the_users_old_build_does_not_make_a_failure_look_flaky() {
    let makefile = concat!(
        "test: out\n",
        "\t@echo ok 1 - starts; grep -q good out && echo ok 2 - holds || echo not ok 2 - holds\n",
        "out: in\n",
        "\tcp in out\n",
    );
    let rig = Rig::new(&[
        ("Makefile", makefile),
        (".gitignore", "out\n"),
        ("in", "good\n"),
    ]);
    rig.sh("make -s out; touch -d 2020-01-01 out");
    let script = [shell("echo bad > in; make test"), done()];
    rig.run(script, &["--in-place"])
        .ends("unverified checks_failed", 3);
}

#[test]
fn the_checks_use_an_environment_that_the_model_has_made() {
    let test = concat!(
        "import sys, unittest\n",
        "class Where(unittest.TestCase):\n",
        "    def test_it(self):\n",
        "        self.assertIn('.venv', sys.prefix)\n",
    );
    let rig = with_files(&[("test_where.py", test)]);
    rig.run(
        [fix(), shell("python3 -m venv --without-pip .venv"), done()],
        &[],
    )
    .finishes();
}

#[test]
fn the_baseline_has_a_temporary_folder_of_its_own() {
    let rig = with_files(&[]);
    let seen = rig.scratch("seen");
    let check = format!("python3 -m unittest; stat -c %i /tmp >> {seen}");
    rig.run([fix(), done()], &["--check", &check]).finishes();
    assert_eq!(rig.sh(&format!("sort -u {seen} | wc -l")), "2");
}
