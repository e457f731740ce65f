//! Detects the checks of small projects in a temporary folder.

use std::collections::BTreeSet;
use std::fs;

use super::{ALL, detect, narrow};
use crate::domain::Check;
use crate::machine::relevant_checks;

/// Names and texts.
type ProjectFiles<'a> = &'a [(&'a str, &'a str)];

const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
const PYTEST: (&str, &str) = ("pyproject.toml", "[tool.pytest.ini_options]\n");
const UNITTEST: &str = "import unittest\n";

fn checks_of(files: ProjectFiles) -> Vec<Check> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    detect(folder.path(), &[folder.path().join("bin")]).checks
}

fn commands(files: ProjectFiles) -> Vec<String> {
    checks_of(files)
        .into_iter()
        .map(|check| check.command)
        .collect()
}

#[test]
fn no_two_ecosystems_share_a_name() {
    let names: BTreeSet<_> = ALL.iter().map(|ecosystem| ecosystem.name).collect();
    assert_eq!(names.len(), ALL.len());
}

#[test]
fn each_ecosystem_gets_its_checks_with_the_cheap_ones_first() {
    let scripts = r#"{"scripts": {"test": "a", "build": "b", "typecheck": "c", "lint": "d"}}"#;
    let no_checks = r#"{"scripts": {"test": "echo no test specified", "lint": "eslint --fix"}}"#;
    let cases: &[(ProjectFiles, &[&str])] = &[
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
        let lock = format!("{manager}.lock");
        let program = format!("bin/{manager}");
        assert_eq!(commands(&[PYTEST, (&lock, "")]), ["python3 -m pytest"]);
        assert_eq!(
            commands(&[PYTEST, (&lock, ""), (&program, "")]),
            [format!("{manager} run python -m pytest")]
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
    let core = "core: cargo test --no-fail-fast";
    let web = "web: yarn test";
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

const WORKFLOW: &str = ".github/workflows/ci.yml";

#[test]
fn compiled_and_scripted_projects_and_task_runners_have_a_test() {
    let cmake = "cmake --build build-check && ctest --test-dir build-check --output-on-failure";
    let options = concat!(
        "project(a)\n",
        "option(A_BUILD_TESTS \"\" OFF)\n",
        "option(A_WITHOUT_TESTS \"\" OFF)\n",
        "option(A_DOCS \"\" OFF)\n",
        "enable_testing()",
    );
    let cases: &[(ProjectFiles, &str)] = &[
        (
            &[("CMakeLists.txt", options), ("Makefile", "test:\n")],
            &format!("cmake -S . -B build-check -DA_BUILD_TESTS=ON && {cmake}"),
        ),
        (
            &[("CMakeLists.txt", "project(a)"), ("Makefile", "test:\n")],
            "make test",
        ),
        (
            &[("configure.ac", ""), ("Makefile.am", "TESTS = a")],
            "{ test -e Makefile || { autoreconf -i && ./configure; }; } && make -k check",
        ),
        (
            &[
                ("Gemfile", ""),
                ("Rakefile", "Rake::TestTask.new"),
                ("test/a_test.rb", ""),
            ],
            "bundle exec rake test",
        ),
        (
            &[("Gemfile", ""), ("bin/rails", ""), ("test/a_test.rb", "")],
            "bin/rails test",
        ),
        (&[("spec/a_spec.rb", "")], "rspec"),
        (
            &[("composer.json", "{}"), ("phpunit.xml.dist", "")],
            "vendor/bin/phpunit",
        ),
        (
            &[("composer.json", r#"{"require-dev": {"pestphp/pest": "*"}}"#)],
            "vendor/bin/pest",
        ),
        (
            &[("mix.exs", "apps_path: \"apps\""), ("apps/a/mix.exs", "")],
            "mix test",
        ),
        (
            &[("My App.sln", ""), ("A/A.csproj", "IsTestProject")],
            "dotnet test 'My App.sln' --logger 'console;verbosity=normal'",
        ),
        (
            &[("justfile", "test := 'x'\n@check *args: build\n  true\n")],
            "just check",
        ),
        (
            &[(
                "Taskfile.yml",
                "\u{feff}tasks:\r\n  test:\r\n    cmds: [a]\r\n",
            )],
            "task test",
        ),
        (
            &[("Makefile", "TESTS := test\nall test check : a\n")],
            "make test",
        ),
        (&[("tox.ini", "[testenv]\ncommands = a")], "tox -e py"),
        (&[("noxfile.py", "def tests(session):")], "nox -R -s tests"),
        (
            &[
                ("Makefile", ".DEFAULT:\n"),
                (WORKFLOW, "jobs: {a: {steps: [{run: make -j2 test}]}}"),
            ],
            "make test",
        ),
        (
            &[
                ("runtest", ""),
                (
                    ".gitlab-ci.yml",
                    "a:\n  script:\n    - X=1 ./runtest --slow\n",
                ),
            ],
            "./runtest",
        ),
    ];
    for (files, expected) in cases {
        assert_eq!(commands(files), [*expected], "{files:?}");
    }
    assert_eq!(
        commands(&[
            ("justfile", "test file:\n"),
            (WORKFLOW, "run: ./gone-test\n: [")
        ]),
        [""; 0]
    );
}

#[test]
fn the_features_that_ci_builds_and_tests_are_checked_too() {
    let manifest = (
        "Cargo.toml",
        "[features]\ndefault = ['std']\nstd = []\nfast = []\nnightly = []\n\
         [dependencies]\nserde = { optional = true }",
    );
    let test = "cargo test --no-fail-fast";
    let cases: &[(&str, &[&str])] = &[
        ("cargo test --features std,nightly,undeclared", &[test]),
        (
            "cargo check --no-default-features --features serde",
            &["cargo check --features serde", test],
        ),
        (
            "${{ env.CARGO }} test -F fast",
            &[test, "cargo test --no-fail-fast --features fast"],
        ),
        (
            "cargo test --all-features",
            &[test, "cargo test --no-fail-fast --all-features"],
        ),
        ("cd other && cargo test --all-features", &[test]),
        (
            "cargo test --all-features\n        if: matrix.rust == 'nightly'\n      \
             - run: cargo test -F fast",
            &[test, "cargo test --no-fail-fast --features fast"],
        ),
    ];
    for (step, expected) in cases {
        let workflow = format!("jobs:\n  a:\n    steps:\n      - run: |\n          {step}\n");
        assert_eq!(
            commands(&[manifest, (WORKFLOW, &workflow)]),
            *expected,
            "{step}"
        );
    }
}

#[test]
fn a_change_also_selects_the_packages_that_depend_on_it_and_the_root() {
    let package = |name: &str, needs: &str| {
        let dependencies = format!(r#""dependencies": {{"{needs}": "*"}}"#);
        format!(r#"{{"name": "{name}", {dependencies}, "scripts": {{"test": "a"}}}}"#)
    };
    let checks = checks_of(&[
        PACKAGE,
        ("packages/core/package.json", &package("core", "core-js")),
        (
            "packages/util/package.json",
            r#"{"name": "util", "dependencies": {"core": "*"}}"#,
        ),
        ("packages/app/package.json", &package("app", "util")),
        ("packages/other/package.json", &package("other", "core-js")),
    ]);
    for (changed, expected) in [
        (
            "packages/core/a.js",
            vec!["", "packages/app", "packages/core"],
        ),
        ("packages/util/a.js", vec!["", "packages/app"]),
        ("packages/app/a.js", vec!["", "packages/app"]),
        ("a.js", vec![""]),
    ] {
        let chosen = relevant_checks(&checks, &[changed.into()]);
        let folders: Vec<_> = chosen
            .iter()
            .map(|check| check.dir.to_str().unwrap())
            .collect();
        assert_eq!(folders, expected, "{changed}");
    }
}

#[test]
fn tests_are_picked_only_where_the_names_reach_the_runner_as_text() {
    for (command, names, expected) in [
        (
            "python3 -m pytest",
            &["a", "b"][..],
            Some("python3 -m pytest -k 'a or b'"),
        ),
        (
            "cd x && go test -v ./...",
            &["TestA"],
            Some("cd x && go test -v ./... -run '^(TestA)$'"),
        ),
        ("cargo test", &["a;rm"], Some("cargo test -- 'a;rm'")),
        ("cargo test", &["[crashed]"], None),
        ("python3 -m pytest", &["$(rm x)"], None),
        ("python3 -m pytest -k slow", &["a"], None),
        ("python3 -m pytest | tee log", &["a"], None),
        ("make test", &["a"], None),
        (
            "npm test",
            &["a b", "c"],
            Some("npm test -- '--test-name-pattern=a b|c'"),
        ),
    ] {
        let mut check = checks_of(&[PACKAGE]).remove(0);
        check.command = command.into();
        if !command.starts_with("npm") {
            check.script.clear();
        }
        assert_eq!(narrow(&check, names).as_deref(), expected, "{command}");
    }
}
