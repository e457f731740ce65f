//! Every kind of checkout gives a worktree that is true to it, and a branch that is safe to push.

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";

fn on_branch(rig: &Rig, run: &Output) -> String {
    rig.sh(&format!(
        "git diff --name-status HEAD codeagent/{}",
        run.id()
    ))
}

#[test]
fn uncommitted_work_is_in_the_worktree_and_never_on_the_branch() {
    let rig = Rig::new(&[("a.txt", LINES), ("gone.txt", "x")]);
    rig.sh(
        "git switch -qc topic; git commit -q --allow-empty -m local; sed -i s/1/mine/ a.txt; \
         git rm -q gone.txt; echo private > notes.txt; echo secret > diary.txt",
    );
    let before = rig.users_things();
    let script = [
        shell(
            "cat a.txt notes.txt; git status --short; sed -i s/7/theirs/ a.txt; \
             echo more >> notes.txt; mv diary.txt moved.txt",
        ),
        done(),
    ];
    let run = rig.run(script, &["--no-verify"]).exits(0);
    for part in ["mine", "private", " D gone.txt"] {
        has(&rig.model.last().results()[0], part);
    }
    assert_eq!(
        (rig.users_things(), on_branch(&rig, &run)),
        (before, "M\ta.txt".into())
    );
    assert_eq!(
        rig.sh(&format!("git show codeagent/{}:a.txt", run.id())),
        "1\n2\n3\n4\n5\n6\ntheirs"
    );
    assert_eq!(
        run.result()["not_on_branch"],
        json!(["moved.txt", "notes.txt"])
    );
    assert_eq!(
        rig.sh("git cat-file --batch-all-objects --batch | grep -ac -e private -e secret || true"),
        "0"
    );
    assert!(!run.workdir().starts_with(&rig.repo));
}

#[test]
fn git_in_the_worktree_cannot_reach_the_users_repository() {
    let rig = Rig::new(&[("a.txt", LINES)]);
    rig.sh("echo x >> a.txt; git stash -q; git branch other; git config core.hooksPath .hooks");
    let before = rig.users_things();
    let git = "echo y >> a.txt && git add -A && git diff --cached --stat && git commit -qm mine && \
               git log --oneline main.. && git branch -D other; git stash clear";
    has(&rig.results([shell(git)], &[])[0], "mine");
    let more = "git stash pop; git update-ref -d refs/heads/other; git clean -fdxq; git gc -q";
    has(&rig.results([shell(more)], &[])[0], "No stash entries");
    assert_eq!(rig.users_things(), before);
    rig.run([shell("git stash pop"), done()], &["--in-place"])
        .ends("waiting_approval", 5);
}

#[test]
fn the_runs_own_build_folder_is_removed_unasked() {
    for place in [&[][..], &["--in-place"][..]] {
        let rig = Rig::new(&[(".gitignore", "build/\n")]);
        let calls = [
            shell("mkdir build && touch build/a"),
            shell("rm -rf build && echo gone"),
        ];
        assert_eq!(rig.results(calls, place)[1], "gone");
    }
}

#[test]
fn a_tool_that_the_path_finds_in_an_ignored_folder_runs_in_the_worktree() {
    let mut rig = Rig::new(&[(".gitignore", ".tools/\n")]);
    rig.put(
        ".tools/one/bin/greet",
        "#!/bin/sh\ncat \"$GREETINGS/hello\"\n",
    );
    rig.put(".tools/greetings/hello", "hello there");
    rig.sh("chmod +x .tools/one/bin/greet");
    let tools = rig.repo.join(".tools").display().to_string();
    let path = format!("{tools}/one/bin:{}", rig.env["PATH"]);
    rig.env.insert("PATH".into(), path);
    rig.env
        .insert("GREETINGS".into(), format!("{tools}/greetings"));
    assert_eq!(rig.results([shell("greet")], &[])[0], "hello there");
}

#[test]
fn the_skills_of_an_ignored_folder_can_be_read() {
    let rig = Rig::new(&[(".gitignore", ".claude/\n")]);
    let skill = ".claude/skills/ship/SKILL.md";
    rig.put(skill, "---\ndescription: Ships.\n---\nCount to three.\n");
    rig.text(&["trust"]).exits(0);
    has(&rig.results([read(skill)], &[])[0], "Count to three");
}

#[test]
fn a_path_dependency_outside_the_repository_builds() {
    let package = |name: &str| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    let manifest = package("app") + "[dependencies]\nbeside = { path = '../beside' }\n";
    let rig = Rig::new(&[
        (".gitignore", "target/\nCargo.lock\n"),
        ("Cargo.toml", &manifest),
        ("src/lib.rs", "pub fn two() -> u8 { beside::ONE + 2 }\n"),
        (
            "tests/two.rs",
            "#[test]\nfn two() { assert_eq!(app::two(), 2); }\n",
        ),
    ]);
    rig.put("../beside/Cargo.toml", package("beside"));
    rig.put("../beside/src/lib.rs", "pub const ONE: u8 = 1;\n");
    let script = [
        shell("sed -i 's/+ 2/+ 1/' src/lib.rs; cargo test --offline -q 2>&1"),
        done(),
    ];
    let run = rig
        .run(script, &["--check", "cargo test --offline"])
        .finishes();
    has(&rig.model.last().results()[0], "1 passed");
    rig.json(&["discard", &run.id()]).exits(0);
    has(rig.get("../beside/src/lib.rs"), "ONE");
}

#[test]
fn an_absolute_path_into_the_checkout_is_remapped_or_refused() {
    let rig = Rig::new(&[("a.txt", LINES)]);
    let path = rig.repo.join("a.txt").display().to_string();
    let results = rig.results(
        [
            edit(&path, "1", "one"),
            shell(&format!("echo x > {path}")),
            shell(&format!("python3 -c 'open(\"{path}\", \"w\")'")),
            read("a.txt"),
        ],
        &["--yes"],
    );
    has(&results[1], "use a relative path");
    has(&results[2], "Error");
    has(&results[3], "one");
    assert_eq!(rig.get("a.txt"), LINES);
}

#[test]
fn ignored_files_come_only_by_worktreeinclude_or_setup_and_stay_out_of_commits() {
    let rig = Rig::new(&[
        (".gitignore", "local/\n*.gen\n"),
        (".worktreeinclude", "\u{feff}.env\r\nlocal/wanted.txt\r\n"),
    ]);
    rig.sh("mkdir local; touch local/wanted.txt local/other.txt; echo A=1 > .env");
    rig.settings("verify.setup = 'touch made.gen made.txt'");
    let run = rig
        .run(
            [shell("ls -A . local > seen.txt"), done()],
            &["--check", "test -s .env -a -e made.gen"],
        )
        .finishes();
    let seen = rig.get(run.workdir().join("seen.txt"));
    assert!(
        seen.contains("wanted.txt") && seen.contains("made.txt") && !seen.contains("other.txt"),
        "{seen}"
    );
    assert_eq!(on_branch(&rig, &run), "A\tseen.txt");
    rig.settings("verify.setup = 'echo broken; false'");
    has(
        rig.run([shell("true"), done()], &[])
            .ends("failed setup", 1)
            .result()["message"]
            .to_string(),
        "broken",
    );
}

#[test]
fn submodules_are_filled_and_a_start_in_a_subdirectory_works_there() {
    let rig = Rig::new(&[("app/a.txt", LINES)]);
    rig.sh(
        "git init -q ../lib; (cd ../lib; echo inner > i.txt; git add .; git commit -qm i); \
         git submodule -q add ../lib lib; git submodule -q add ../lib empty; \
         git commit -qm subs; git submodule -q deinit empty",
    );
    let run = rig
        .run(
            [
                shell("cat ../lib/i.txt; git status --short; echo x >> ../lib/i.txt"),
                edit("a.txt", "1", "one"),
                done(),
            ],
            &["-C", "app", "--check", "grep -q one a.txt"],
        )
        .finishes();
    assert_eq!(rig.model.last().results()[0], "inner");
    has(run.result()["notes"].to_string(), "empty");
    assert_eq!(on_branch(&rig, &run), "M\tapp/a.txt");
    rig.json(&["apply", &run.id()]).exits(0);
    assert_eq!(rig.get("lib/i.txt"), "inner\nx\n");
}

#[test]
fn every_kind_of_repository_and_a_plain_folder_work() {
    let commit = "git add -A; git commit -qm start";
    let clone = |flags: &str| {
        format!(
            "git init -q; {commit}; git commit -q --allow-empty -m more; \
             git config uploadpack.allowfilter true; mv ../project ../source; cd ..; \
             git clone -q {flags} file://$PWD/source project"
        )
    };
    for (kind, setup) in [
        ("no repository", "true".to_owned()),
        ("no commits", "git init -q".into()),
        (
            "detached",
            format!("git init -q; {commit}; git checkout -q --detach"),
        ),
        (
            "SHA-256",
            format!("git init -q --object-format=sha256; {commit}"),
        ),
        (
            "reftable",
            format!("git init -q --ref-format=reftable 2>/dev/null || git init -q; {commit}"),
        ),
        (
            "split index",
            format!("git init -q; {commit}; git update-index --split-index"),
        ),
        (
            "linked worktree",
            format!(
                "git init -q; {commit}; mv ../project ../main; git -C ../main worktree add -q ../project"
            ),
        ),
        ("shallow", clone("--depth 1")),
        ("partial", clone("--filter=blob:none")),
        (
            "line endings",
            format!(
                "git init -q; git config core.autocrlf true; {commit}; rm calc.py; git checkout -q calc.py"
            ),
        ),
    ] {
        let rig = Rig::without_git(CALCULATOR);
        rig.sh(&setup);
        let run = rig.run([shell("git status --short 2>&1"), fix(), done()], &[]);
        assert_eq!(
            (&run.result()["status"], &run.result()["notes"]),
            (&json!("finished"), &json!([])),
            "{kind}: {}",
            run.result()
        );
        assert_eq!(
            rig.get("calc.py").replace('\r', ""),
            CALCULATOR[1].1,
            "{kind}"
        );
        if !kind.starts_with("no ") {
            assert_eq!(
                rig.model.last().results()[0],
                "[exit 0, no output]",
                "{kind}"
            );
            assert_eq!(
                rig.sh(&format!("git diff --numstat HEAD codeagent/{}", run.id())),
                "1\t1\tcalc.py",
                "{kind}"
            );
        }
        rig.json(&["apply", &run.id()]).exits(0);
        has(rig.get("calc.py"), "a + b");
    }
}

#[test]
fn what_a_sparse_checkout_omits_is_never_deleted() {
    for flag in ["--no-sparse-index", "--sparse-index"] {
        let rig = Rig::new(&[("in/a.txt", LINES), ("out/b.txt", "b")]);
        rig.sh(&format!("git sparse-checkout set {flag} in"));
        let run = rig
            .run(
                [
                    shell("git status --short; ls"),
                    edit("in/a.txt", "1", "one"),
                    done(),
                ],
                &["--no-verify"],
            )
            .exits(0);
        assert_eq!(
            (
                rig.model.last().results()[0].as_str(),
                on_branch(&rig, &run).as_str()
            ),
            ("in", "M\tin/a.txt")
        );
        rig.json(&["apply", &run.id(), "--commit"]).exits(0);
        assert_eq!(
            rig.sh("git ls-tree -r --name-only HEAD; git status --short"),
            "in/a.txt\nout/b.txt"
        );
    }
}

#[test]
fn filtered_files_are_real_in_the_worktree_and_clean_in_commits() {
    let rot13 =
        "git config filter.x.clean 'tr a-z n-za-m'; git config filter.x.smudge 'tr a-z n-za-m'";
    let lfs = available("git-lfs", "git lfs version").then_some((
        "git lfs install --local",
        "lfs",
        "version https://git-lfs",
    ));
    for (setup, filter, stored) in [Some((rot13, "x", "cynva")), lfs].into_iter().flatten() {
        let rig = Rig::new(&[]);
        rig.sh(&format!(
            "{setup}; echo '*.dat filter={filter}' > .gitattributes; echo plain > a.dat; \
             sleep 0.05; git add -A; git commit -qm data"
        ));
        let run = rig
            .run(
                [
                    shell("cat a.dat; echo plainer >> a.dat; echo plain new > b.dat"),
                    done(),
                ],
                &["--no-verify"],
            )
            .exits(0);
        assert_eq!(rig.model.last().results()[0], "plain");
        for file in ["a.dat", "b.dat"] {
            assert!(
                rig.sh(&format!("git cat-file blob codeagent/{}:{file}", run.id()))
                    .starts_with(stored)
            );
        }
        rig.json(&["apply", &run.id(), "--commit"]).exits(0);
        assert_eq!(rig.sh("cat a.dat; git status --short"), "plain\nplainer");
    }
}

#[test]
fn a_branch_with_the_users_own_commits_is_neither_moved_nor_deleted() {
    let rig = Rig::new(&[("a.txt", LINES)]);
    let id = rig
        .run(
            [
                edit("a.txt", "1", "one"),
                done(),
                edit("a.txt", "2", "two"),
                done(),
            ],
            &["--no-verify"],
        )
        .exits(0)
        .id();
    let tip = rig.sh(&format!(
        "git switch -q codeagent/{id}; git commit -q --allow-empty -m mine; \
         git rev-parse HEAD; git switch -q main"
    ));
    has(
        rig.json(&["resume", &id, "More."]).exits(0).result()["notes"].to_string(),
        "commits of yours",
    );
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(rig.sh(&format!("git rev-parse codeagent/{id}")), tip);
}
