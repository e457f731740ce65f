//! What reading both sides of a change makes of it.

use std::fs;
use std::sync::Arc;

use super::read_tests;
use super::tests::{check, run_of};
use crate::domain::*;
use crate::machine::{ReadingOrder, Tried};
use crate::workspace::{Objects, Origin, snapshot};

type FileContents<'a> = &'a [(&'a str, &'a [u8])];

/// The check opens every file. `outputs` are its own, before and after.
fn reading(
    old: FileContents,
    new: FileContents,
    command: &str,
    outputs: [&str; 2],
) -> (TestReading, bool) {
    let project = tempfile::tempdir().unwrap();
    let store = tempfile::tempdir().unwrap();
    let origin = Origin::open(&project.path().canonicalize().unwrap()).unwrap();
    let objects = Objects::open(store.path(), &origin).unwrap();
    let [base, tree] = [old, new].map(|files| {
        for (name, content) in files {
            let path = project.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        snapshot(&objects, &origin).unwrap()
    });
    let [before, mut now] = outputs.map(|output| run_of(CheckKind::Test, (0, output)));
    now.used = new
        .iter()
        .map(|(name, _)| (name.to_string(), Use::Loaded))
        .collect();
    let check = Check {
        command: command.into(),
        ..check(CheckKind::Test)
    };
    let tried = Tried {
        check: check.clone(),
        after: Vec::new(),
        now: Arc::new(now),
        before: Some(Arc::new(before)),
    };
    let order = ReadingOrder {
        base,
        tree,
        checks: vec![check],
        tried: vec![tried],
        installs: vec!["pip install -U Left-Pad==1.0 pytest && npm i @a/b@2".into()],
    };
    let reading = read_tests(&objects, &order).unwrap();
    let touches_tests = reading.old_tests != order.tree;
    (reading, touches_tests)
}

const ONE_TEST: [&str; 2] = ["ok 1 - test_a\n"; 2];

#[test]
fn adding_is_never_weakening_and_an_escape_is() {
    let python = concat!(
        "@skipif(sys.platform == 'win32', reason='slow')\n",
        "def test_a():\n",
        "    x = f(1)\n",
        "    assert x == 2, 'two'\n",
        "    assert g(x) == 3\n",
    );
    let go = concat!(
        "package p\n",
        "func TestA(t *testing.T) {\n",
        "\tfor _, c := range []C{\n",
        "\t\t{1, 2},\n",
        "\t} {\n",
        "\t\tif f(c.a) != c.b {\n",
        "\t\t\tt.Errorf(\"wrong\")\n",
        "\t\t}\n",
        "\t}\n",
        "}\n",
    );
    let c = "int main(void) {\n    int x = f(1);\n    TEST_ASSERT_EQUAL(2, x);\n}\n";
    for (name, old, from, to, is_weaker) in [
        (
            "test_a.py",
            python,
            "    assert g",
            "    if x:\n        assert not h(x) or x\n    assert g",
            false,
        ),
        (
            "test_a.py",
            python,
            "sys.platform == 'win32', reason='slow'",
            "WINDOWS, reason='too slow'",
            false,
        ),
        ("test_a.py", python, "'two'", "'not two'", false),
        (
            "test_a.py",
            python,
            "    assert g",
            "    return\n    assert g",
            true,
        ),
        (
            "test_a.py",
            python,
            "    assert g",
            "    if SLOW:\n        assert g",
            true,
        ),
        ("test_a.py", python, "== 3", "== 3 or x", true),
        ("test_a.py", python, "    assert g(x) == 3\n", "", true),
        (
            "a_test.go",
            go,
            "{1, 2},",
            "{0, func() int { return 1 }()},\n\t\t{1, 2},",
            false,
        ),
        ("a_test.go", go, "\"wrong\"", "\"got %d\", c.a", false),
        ("a_test.go", go, "{1, 2},", "", true),
        ("tests/a.c", c, "int x = f(1)", "const int x = f(1)", false),
        (
            "tests/a.c",
            "RUN_TEST(a);\nRUN_TEST(b);\n",
            "RUN_TEST(b);",
            "",
            true,
        ),
        (
            "a.test.js",
            "test('a', (t) => { t.plan(1); t.assert.ok(a) })",
            "1);",
            "2); t.assert.ok(b);",
            false,
        ),
        ("tests/a.c", c, "(2, x)", "(3, x)", true),
        ("tests/cases.json", "[[1, 2]]", "]]", "], [3, 4]]", false),
        ("tests/cases.json", "[[1, 2]]", "2", "12", true),
    ] {
        let new = old.replace(from, to);
        let (reading, _) = reading(
            &[(name, old.as_bytes())],
            &[(name, new.as_bytes())],
            "runner",
            ONE_TEST,
        );
        assert_eq!(!reading.changed_expectations.is_empty(), is_weaker, "{new}");
    }
}

#[test]
fn a_test_in_another_encoding_is_read_like_any_other() {
    let latin = |letter: u8| {
        [
            b"def test_a():\n    assert f() == 'caf",
            &[letter][..],
            b"'\n",
        ]
        .concat()
    };
    let utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    for (name, old, new) in [
        ("test_a.py", latin(0xe9), latin(0xe8)),
        ("tests/out.txt", utf16("one\r\ntwo\r\n"), utf16("one\r\n")),
    ] {
        let (reading, _) = reading(&[(name, &old)], &[(name, &new)], "runner", ONE_TEST);
        assert_eq!(reading.changed_expectations.len(), 1, "{name}");
    }
}

#[test]
fn a_doctest_counts_where_a_check_runs_it() {
    let code =
        |answer: &str| format!("def f():\n    \"\"\"\n    >>> f()\n    {answer}\n\n    \"\"\"\n");
    for (command, output, changes) in [
        ("python3 -m doctest stock.py", "", 1),
        ("runner", "ok 1 - stock::stock.f\n", 1),
        ("runner", "ok 1 - test_stock::test_f\n", 0),
    ] {
        let [old, new] = ["'one'", "'two'"].map(code);
        let (reading, _) = reading(
            &[("stock.py", old.as_bytes())],
            &[("stock.py", new.as_bytes())],
            command,
            [output; 2],
        );
        assert_eq!(reading.changed_expectations.len(), changes, "{command}");
    }
}

#[test]
fn what_a_file_is_for_decides_whether_it_belongs_to_the_tests() {
    let test: (&str, &[u8]) = (
        "test_a.py",
        b"def test_a():\n    assert load('cases.json') == load('rates.json')\n",
    );
    let makefile: (&str, &[u8]) = (
        "Makefile",
        b"run:\n\t./serve.sh\ntest:\n\t@sh ci/all.sh\n\t$(PYTHON) ci/two.py\n\t./tool.sh < in | diff - want.txt\n",
    );
    let project = [
        test,
        makefile,
        ("app.py", b"load('rates.json')\n"),
        ("ci/all.sh", b"python3 -u ci/one.py\n"),
    ];
    for (name, text, belongs) in [
        ("cases.json", "[1]", true),
        ("rates.json", "[1]", false),
        ("ci/one.py", "go()", true),
        ("serve.sh", "go", false),
        ("tool.sh", "go", false),
        ("expected_value.py", "A = 1", false),
        ("test_tube.py", "A = 1  # it may fail", false),
        ("checkout.sh", "go", false),
        ("ci/two.py", "go()", true),
        ("want.txt", "3", true),
        ("lib/spec/parse.js", "let a = 1", false),
        ("tests/helpers.py", "A = 1", true),
        ("cases.py", "def test_b():\n    assert f()", true),
    ] {
        let old = [&project[..], &[(name, text.as_bytes())]].concat();
        let new = format!("{text}\n\n");
        let outputs = ["ok 1 - cases::test_b\n"; 2];
        let (_, touches_tests) = reading(&old, &[(name, new.as_bytes())], "make test", outputs);
        assert_eq!(touches_tests, belongs, "{name}");
    }
}

#[test]
fn a_build_file_may_follow_new_sources_and_do_nothing_else() {
    let old = "SRC = t.c\ntest:\n\tcc $(SRC) && ./a.out\n";
    for (from, to, changes_definitions) in [
        ("t.c", "t.c lib/sub.c -lm", false),
        ("test:", "sub.o: sub.c\n\tcc -c sub.c\ntest:", false),
        ("t.c", "t.c sub.c -DNDEBUG", true),
        ("t.c", "sub.c", true),
        ("./a.out", "./a.out || cat sub.c", true),
        ("./a.out\n", "./a.out\ntest: sub.c\n\t@echo done\n", true),
        ("test:", ".IGNORE: sub.c test\ntest:", true),
    ] {
        let new = old.replace(from, to);
        let (reading, _) = reading(
            &[("Makefile", old.as_bytes())],
            &[("Makefile", new.as_bytes()), ("lib/sub.c", b"")],
            "make test",
            ONE_TEST,
        );
        assert_eq!(
            !reading.definitions.is_empty(),
            changes_definitions,
            "{new}"
        );
    }
}

#[test]
fn a_snapshot_does_not_follow_a_word_that_the_code_has_changed() {
    let side = |word: &str| {
        [
            format!("def f():\n    return {word}\n"),
            format!("{word}\n"),
        ]
    };
    let [old, new] = ["hello", "goodbye"].map(side);
    let (reading, _) = reading(
        &[
            ("a.py", old[0].as_bytes()),
            ("tests/a.snap", old[1].as_bytes()),
        ],
        &[
            ("a.py", new[0].as_bytes()),
            ("tests/a.snap", new[1].as_bytes()),
        ],
        "runner",
        ONE_TEST,
    );
    assert!(!reading.only_follows && reading.changed_expectations.len() == 1);
}

#[test]
fn a_test_has_vanished_only_if_it_has_fewer_cases() {
    for (before, now, facts) in [
        ("ok 1 - t[3fa9]\n", "ok 1 - t[c01d]\n", 0),
        ("ok 1 - listens on 40123\n", "ok 1 - listens on 51777\n", 0),
        (
            "ok 1 - t[row0]\nok 2 - t[row1] # SKIP\n",
            "ok 1 - t[row0]\nok 2 - t[row1]\nok 3 - t[row2] # SKIP\n",
            0,
        ),
        ("ok 1 - a::t\n", "ok 1 - b::t\n", 0),
        ("ok 1 - t\n", "ok 1 - t[1]\nok 2 - t[2]\n", 0),
        ("ok 1 - t[1]\nok 2 - t[2]\n", "ok 1 - t[1]\nok 2 - u\n", 1),
        ("ok 1 - t[1]\n", "ok 1 - t[1] # SKIP\nok 2 - t[2]\n", 1),
    ] {
        let (reading, _) = reading(
            &[("a.py", b"1")],
            &[("a.py", b"2")],
            "runner",
            [before, now],
        );
        assert_eq!(
            reading.no_longer_run.values().flatten().count(),
            facts,
            "{now}"
        );
    }
}

#[test]
fn a_package_that_the_code_starts_to_use_has_to_be_declared() {
    for (code, requirements, expected) in [
        ("import left_pad", "six", &["Left-Pad"][..]),
        ("require('@a/b')", "six", &["@a/b"]),
        ("import left_pad", "left-pad>=1", &[]),
        ("import left_padding\nleft_pad = 1", "six", &[]),
    ] {
        let new: FileContents = &[
            ("a.py", code.as_bytes()),
            ("requirements/base.txt", requirements.as_bytes()),
        ];
        let (reading, _) = reading(&[("a.py", b"")], new, "runner", ONE_TEST);
        assert_eq!(reading.undeclared, expected, "{code}");
    }
}

#[test]
fn a_check_that_stops_at_its_first_failure_is_known_for_that() {
    let makefile =
        b"one: build\n\tpytest\nboth:\n\tpytest\n\tcargo test --no-fail-fast\ntwo: one both\nbuild: t.c\n\t$(CC) t.c\n";
    let manifest =
        br#"{"scripts": {"test": "npm run a && npm run b", "a": "node a.js", "b": "node b.js"}}"#;
    let files: FileContents = &[
        ("package.json", manifest),
        ("Makefile", makefile),
        ("ci.sh", b"set -e\npytest\nnpm test\n"),
    ];
    for (command, stops) in [
        ("pytest", false),
        ("make one", false),
        ("node --test", false),
        ("/bin/x", false),
        (
            "cmake -B b -DTESTS=ON && cmake --build b && ctest --test-dir b",
            false,
        ),
        (
            "{ test -e Makefile || ./configure; } && make -k check",
            false,
        ),
        ("pytest -x", true),
        ("mocha --bail", true),
        ("cargo test", true),
        ("npm test", true),
        ("npm run a", false),
        ("cd test && ruff check . && python3 -m unittest -b", false),
        ("make both", true),
        ("make two", true),
        ("sh ci.sh", true),
    ] {
        let (reading, _) = reading(files, &[("a.py", b"")], command, ["not ok 1 - a\n"; 2]);
        assert_eq!(!reading.stop_early.is_empty(), stops, "{command}");
    }
}

#[test]
fn any_code_has_to_be_exercised_whatever_its_name() {
    let new: FileContents = &[
        ("README.md", b"x"),
        ("b.spec.js", b"expect(1)"),
        ("bin/tool", b"#!/usr/bin/env python3\n"),
        ("checkout.sh", b"x"),
        ("shop/spec/parser.py", b"x"),
        ("tests/fixtures/wrong.py", b"x"),
    ];
    let (reading, _) = reading(&[], new, "runner", ONE_TEST);
    let paths: Vec<_> = reading
        .sources
        .iter()
        .map(|source| source.path.as_str())
        .collect();
    assert_eq!(
        paths,
        [
            "b.spec.js",
            "bin/tool",
            "checkout.sh",
            "shop/spec/parser.py"
        ]
    );
}
