//! Whose a file is, through crashes, ignore rules, moves and other runs.

use std::path::Path;

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";
const FILES: &[(&str, &str)] = &[
    ("a.txt", LINES),
    ("b.txt", LINES),
    (".gitignore", "data/\n"),
];
const IN_PLACE: &[&str] = &["--in-place", "--no-verify"];
const LISTING: &str =
    "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} ';' | sort";

fn changed(rig: &Rig, id: &str) -> Vec<String> {
    let diff = rig.json(&["diff", id]).exits(0).result();
    let files = diff["files"].as_array().unwrap().iter();
    files
        .map(|file| file["path"].as_str().unwrap().to_owned())
        .collect()
}

/// Kills the agent while this command is in flight, and lets the command end.
fn crash_during(rig: &Rig, command: &str, also_the_keeper: bool) -> String {
    let [started, go] = ["started", "go"].map(|name| rig.scratch(name));
    let held = format!("{command}; touch {started}; until [ -e {go} ]; do sleep 0.02; done");
    rig.model.script([shell(&held), done()]);
    rig.signal_when(&[&["run", "x"], IN_PLACE].concat(), Signal::KILL, || {
        Path::new(&started).exists()
    });
    let id = rig.latest();
    let keepers = || processes(&format!("__keeper {{\"run\":\"{id}"));
    if also_the_keeper {
        for keeper in keepers() {
            kill(keeper, Signal::KILL);
        }
    }
    std::fs::write(go, "").unwrap();
    eventually("the keeper ended", || keepers().is_empty());
    id
}

#[test]
fn what_the_user_does_after_a_crash_is_theirs_even_in_the_same_file() {
    let rig = Rig::new(FILES);
    rig.sh("echo draft > draft.md");
    let id = crash_during(&rig, "sed -i s/1/one/ a.txt; rm draft.md", false);
    rig.sh("sed -i s/7/seven/ a.txt; rm b.txt; echo later > later.md");
    let trace = rig.text(&["trace", &id]).stdout;
    assert_eq!(changed(&rig, &id), ["a.txt", "draft.md"]);
    assert_eq!(
        rig.text(&["trace", &id]).stdout,
        trace,
        "looking stores nothing"
    );
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(
        rig.sh("cat a.txt draft.md later.md; ls"),
        "1\n2\n3\n4\n5\n6\nseven\ndraft\nlater\na.txt\ndraft.md\nlater.md"
    );
}

#[test]
fn where_no_one_saw_the_command_end_files_are_listed_and_copies_kept() {
    let rig = Rig::new(FILES);
    rig.sh("echo draft > draft.md");
    let id = crash_during(&rig, "echo wiped > draft.md", true);
    rig.sh("echo later > later.md");
    let unclear = rig.json(&["discard", &id]).exits(0).result()["unclear"].clone();
    assert_eq!(
        (&unclear[0]["path"], &unclear[1]["path"]),
        (&json!("draft.md"), &json!("later.md"))
    );
    assert_eq!(rig.get(unclear[0]["copy"].as_str().unwrap()), "draft\n");
    assert_eq!(rig.get("later.md"), "later\n");
    has(rig.text(&["status", &id]).stdout, "Either you or the run");
}

#[test]
fn what_existed_before_the_run_comes_back_as_it_was() {
    let setup = concat!(
        "mkdir -p data/deep empty private; echo rows > data/dev.db; echo more > data/deep/x; \
         ln -s dev.db data/link\n",
        "        echo key > private/k; chmod 600 private/k data/dev.db; chmod 700 private; \
         chmod 744 b.txt\n",
        "        git init -q nested; (cd nested; echo n > n.txt; git add .; git commit -qm n; \
         git gc -q)\n",
        "        mkdir -p vendor/lib data/void; chmod 700 data/deep; echo patched > vendor/lib/p; \
         echo vendor/ >> .git/info/exclude",
    );
    for command in [
        "python3 -c 'open(\"data/dev.db\", \"w\")'",
        "python3 -c 'import shutil; [shutil.rmtree(name) for name in (\"data\", \"nested\", \"private\", \"empty\")]'",
        "sed -i s/rows/none/ data/dev.db; chmod 666 data/deep/x",
        "rm .gitignore; echo more >> data/dev.db",
        "chmod 777 a.txt private; chmod 600 b.txt; touch empty/new; mkdir made",
        "echo x > b.txt; mv private public",
        "python3 -c 'open(\"vendor/lib/p\", \"w\")'",
        "python3 -c 'import os; os.rename(\"vendor\", \"libraries\"); os.rename(\"data\", \"rows\")'",
    ] {
        let rig = Rig::new(FILES);
        rig.sh(setup);
        let start = rig.sh(LISTING);
        let id = rig.run([shell(command), done()], IN_PLACE).exits(0).id();
        let end = rig.sh(LISTING);
        assert_ne!(start, end);
        rig.json(&["discard", &id]).exits(0);
        assert_eq!(rig.sh(LISTING), start, "{command}");
        rig.json(&["undo", &id]).exits(0);
        assert_eq!(
            rig.sh(&format!("{LISTING} | grep -v ' d '")),
            end.lines()
                .filter(|line| !line.contains(" d "))
                .collect::<Vec<_>>()
                .join("\n"),
            "{command}"
        );
    }
}

#[test]
fn a_large_file_is_saved_first_or_asked_about() {
    let rig = Rig::new(FILES);
    rig.sh("echo start > big.bin; truncate -s 101M big.bin; truncate -s 1G huge.bin");
    let id = rig
        .run([shell("echo small > big.bin"), done()], IN_PLACE)
        .exits(0)
        .id();
    rig.json(&["rollback", &id]).exits(0);
    assert_eq!(
        rig.sh("head -n 1 big.bin; stat -c %s big.bin; rm big.bin"),
        "start\n105906176"
    );
    for command in ["echo > huge.bin", "git clean -fd"] {
        let run = rig
            .run([shell(command), done()], IN_PLACE)
            .ends("waiting_approval", 5);
        has(run.result()["request"]["reason"].to_string(), "huge.bin");
    }
}

#[test]
fn an_ignored_file_is_the_runs_only_if_the_run_made_it() {
    for place in [&["--no-verify"][..], IN_PLACE] {
        let rig = Rig::new(&[
            (".gitignore", "data/\nout/\n"),
            (".worktreeinclude", "data/\n"),
        ]);
        rig.sh("mkdir data; echo private > data/mine; sleep 0.05");
        let script = [
            shell("mkdir out; echo x > out/a; echo made > data/made"),
            shell("rm -rf out"),
            edit(".gitignore", "data/\n", ""),
            done(),
        ];
        let id = rig.run(script, place).exits(0).id();
        assert_eq!(changed(&rig, &id), [".gitignore", "data/made"]);
        rig.json(&["apply", &id, "--commit"]).exits(0);
        assert_eq!(rig.sh("git status --porcelain"), "?? data/mine");
    }
}

#[test]
fn the_users_index_and_merge_are_asked_about_and_the_runs_own_staging_is_not() {
    let rig = Rig::new(FILES);
    rig.results(
        [
            shell("echo x >> a.txt"),
            shell("git add a.txt"),
            shell("git reset --hard"),
        ],
        &["--in-place"],
    );
    for setup in [
        "echo staged >> a.txt; git add a.txt; echo again > a.txt",
        "git reset -q --hard; git switch -qc side; echo s > b.txt; git commit -qam s; git switch -q main
         echo m > b.txt; git commit -qam m; ! git merge -q side",
    ] {
        rig.sh(setup);
        for command in ["git add -A", "git reset --hard"] {
            let run = rig.run([shell(command), done()], IN_PLACE).ends("waiting_approval", 5);
            assert_eq!(run.result()["request"]["rule"], "git-index");
        }
    }
}

#[test]
fn uncommitted_work_that_the_run_moves_stays_off_the_branch() {
    let rig = Rig::new(FILES);
    rig.sh(
        "echo 'a private thought' >> a.txt; printf 'dear diary\\nit rained all day\\n' > diary.md",
    );
    let command =
        "mv a.txt moved.txt; cp diary.md copy.md; echo more >> copy.md; echo own > own.txt";
    let id = rig
        .run([shell(command), done()], &["--no-verify"])
        .exits(0)
        .id();
    assert_eq!(
        rig.sh(&format!("git diff --name-status HEAD codeagent/{id}")),
        "A\town.txt"
    );
    rig.json(&["apply", &id]).exits(0);
    has(rig.get("moved.txt"), "a private thought");
}

#[test]
fn two_runs_in_place_never_take_each_others_changes() {
    let rig = Rig::new(FILES);
    let started = rig.scratch("started");
    let slow = [
        shell(&format!("touch {started}; sleep 1; echo slow > slow.txt")),
        done(),
    ];
    let quick = [write("quick.txt", "quick"), done()];
    rig.model.serve(move |request| {
        request.follow(if request.raw.contains("Slowly.") {
            &slow
        } else {
            &quick
        })
    });
    let mut first = rig.spawn(&[&["run", "Slowly."], IN_PLACE].concat());
    eventually("it started", || Path::new(&started).exists());
    let slow = rig.latest();
    let quick = rig
        .json(&[&["run", "Quickly."], IN_PLACE].concat())
        .exits(0)
        .id();
    assert!(first.wait().unwrap().success());
    assert_eq!(
        [changed(&rig, &slow), changed(&rig, &quick)],
        [["slow.txt"], ["quick.txt"]]
    );
}

#[test]
fn what_the_user_does_while_a_sub_agent_thinks_is_theirs() {
    let rig = Rig::new(FILES);
    let repo = rig.repo.clone();
    rig.model.serve(move |request| {
        if request.tools().contains(&"agent") {
            return request.follow(&[
                call("agent", json!({"role": "worker", "task": "Work."})),
                done(),
            ]);
        }
        if request.turn() == 1 {
            std::thread::sleep(std::time::Duration::from_millis(50));
            std::fs::write(repo.join("mine.md"), "mine").unwrap();
            std::fs::write(repo.join("b.txt"), "typed").unwrap();
        }
        request.follow(&[
            edit("a.txt", "1", "one"),
            shell("echo wiped > b.txt"),
            done(),
        ])
    });
    let id = rig.json(&[&["run", "x"], IN_PLACE].concat()).exits(0).id();
    assert_eq!(changed(&rig, &id), ["a.txt", "b.txt"]);
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(
        ["a.txt", "b.txt", "mine.md"].map(|path| rig.get(path)),
        [LINES, "typed", "mine"]
    );
}

#[test]
fn a_secret_passes_one_door_and_goes_with_its_run() {
    let rig = Rig::new(FILES);
    let key = format!("ghp_{}", "Ab3d".repeat(9));
    let holders = || rig.sh(&format!("grep -rl {key} ../state | sed s,.*/,, | sort -u"));
    let check = format!("test $(printf {key} | wc -c) = 40");
    let script = [
        shell("git push"),
        shell("git push"),
        write("x", "x"),
        done(),
    ];
    let id = rig
        .run(script, &["--check", &check])
        .ends("waiting_approval", 5)
        .id();
    rig.json(&["deny", &id, &format!("Use {key}.")]).exits(0);
    rig.json(&["resume", &id]).finishes();
    let schedule = rig
        .json(&["schedule", "add", "0 3 * * *", &format!("Use {key}.")])
        .exits(0)
        .result();
    assert_eq!(holders(), "secrets");
    rig.json(&["discard", &id]).exits(0);
    rig.json(&["schedule", "remove", schedule["id"].as_str().unwrap()])
        .exits(0);
    assert_eq!(holders(), "");
}

#[test]
fn in_place_a_checks_edit_is_the_runs_only_where_it_tidies_the_runs_file() {
    let start = |check: &str| {
        let rig = Rig::new(FILES);
        rig.sh("echo draft > draft.md");
        let script = [edit("a.txt", "1", "x=1"), done()];
        let run = rig
            .run(script, &["--in-place", "--check", check])
            .finishes();
        let unclear = run.result()["unclear"].clone();
        (rig, run.id(), unclear)
    };
    let (rig, id, _) = start("sed -i 's/x=1/x = 1/' a.txt");
    rig.json(&["apply", &id, "--commit"]).exits(0);
    assert_eq!(rig.sh("git show HEAD:a.txt | head -n 1"), "x = 1");

    let (rig, id, unclear) = start("sed -i 's/^x=1/let x=1/' a.txt; echo wiped > draft.md");
    assert_eq!(rig.get(unclear[1]["copy"].as_str().unwrap()), "draft\n");
    let applied = rig.json(&["apply", &id, "--commit"]).exits(0).result();
    assert_eq!(
        (&applied["committed"], &applied["left_uncommitted"]),
        (&json!(false), &json!(["a.txt"]))
    );
    rig.json(&["undo", &id]).exits(0);
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(rig.get("a.txt"), LINES);
}

#[test]
fn an_ignored_file_that_is_saved_during_a_check_is_the_users() {
    let rig = Rig::new(FILES);
    rig.sh("mkdir data; echo first > data/notes; echo first > data/other");
    // The check runs in a copy, and stands in for a person who types in the checkout.
    let data = rig.scratch("data");
    rig.sh(&format!("ln -s $PWD/data {data}"));
    let check =
        &format!("cd {data}; grep -q 'second\\|typed' other || echo typed | tee -a notes >> other");
    let script = [
        shell("echo run >> data/other; echo x > x"),
        call("run_checks", json!({})),
        shell("echo second > data/other"),
        done(),
    ];
    let id = rig
        .run(
            script,
            &["--in-place", "--sandbox", "off", "--check", check],
        )
        .id();
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(
        rig.sh("cat data/notes data/other"),
        "first\ntyped\nfirst\nrun\ntyped"
    );
}

#[test]
fn a_pass_that_leans_on_what_is_not_delivered_does_not_finish() {
    let worker = call("agent", json!({"role": "worker", "task": "Work."}));
    for (steps, check) in [
        (vec![worker], "test -e data/flag"),
        (
            vec![shell("truncate -s 101M big; echo x > x")],
            "test -e big",
        ),
    ] {
        let rig = Rig::new(FILES);
        let script = [steps, vec![done(), done()]].concat();
        rig.model.serve(move |request| {
            if request.tools().contains(&"agent") {
                return request.follow(&script);
            }
            request.follow(&[shell("mkdir data; touch data/flag; echo x > x"), done()])
        });
        rig.json(&["run", "x", "--in-place", "--check", check])
            .ends("unverified already_failing", 3);
    }
}

#[test]
fn a_checks_output_is_a_change_only_once_the_run_writes_it() {
    for place in [&[][..], &["--in-place"]] {
        let rig = Rig::new(FILES);
        let check = "date +%N > log; test -e out || echo bad > out; grep -q good out";
        let script = [
            call("run_checks", json!({})),
            call("read_file", json!({"path": "out"})),
            write("out", "good"),
            write("x", "x"),
            done(),
        ];
        let id = rig
            .run(script, &[place, &["--check", check]].concat())
            .finishes()
            .id();
        assert_eq!(changed(&rig, &id), ["out", "x"]);
        rig.json(&["rollback", &id, "--to", "3"]).exits(0);
        assert_eq!(changed(&rig, &id), ["out"]);
    }
}

#[test]
fn ignored_data_enters_no_commit_however_it_comes_into_view() {
    for place in [&["--no-verify"][..], IN_PLACE] {
        for commands in [
            &["cp data/rows.csv copy.txt"][..],
            &["cp data/rows.csv copy.txt", "mv copy.txt again.txt"],
            &[
                "python3 -c 'import os; os.rename(\"data\", \"shown\")'; sed -i s/,/:/ shown/rows.csv",
            ],
            &["rm .gitignore"],
            &["cp data/rows.csv copy.txt; echo more >> copy.txt"],
        ] {
            let rig = Rig::new(&[(".gitignore", "data/\n"), (".worktreeinclude", "data/\n")]);
            rig.sh("mkdir data; echo private,rows > data/rows.csv; sleep 0.05");
            let mut script = vec![write("own", "own")];
            script.extend(commands.iter().map(|command| shell(command)));
            script.push(done());
            let id = rig.run(script, place).exits(0).id();
            rig.json(&["fork", &id]);
            rig.json(&["rollback", &id, "--to", "1"]).exits(0);
            let leaks = || rig.sh("git log --branches --oneline -S private");
            assert_eq!(leaks(), "", "{commands:?}");
            rig.json(&["undo", &id]).exits(0);
            rig.json(&["apply", &id, "--commit", "--force"]).exits(0);
            assert_eq!(
                (leaks(), rig.sh("git show HEAD:own")),
                (String::new(), "own".into()),
                "{commands:?}"
            );
        }
    }
}

#[test]
fn the_users_later_lines_enter_no_commit_by_a_move_or_an_import() {
    let rig = Rig::new(FILES);
    let script = [
        edit("a.txt", "1", "one"),
        done(),
        shell("mv a.txt moved.txt"),
        done(),
    ];
    let id = rig.run(script, IN_PLACE).exits(0).id();
    rig.sh("sed -i 's/one/one private/' a.txt; echo private > diary");
    rig.json(&["resume", &id, "Move it."]).exits(0);
    let file = rig.scratch("run.tar");
    rig.json(&["export", &id, &file]).exits(0);
    let there = Rig::without_git(&[]);
    there.sh(&format!("git clone -q {} .", rig.repo.display()));
    there.json(&["import", &file]).exits(0);
    there.json(&["apply", &id, "--commit", "--force"]).exits(0);
    rig.json(&["apply", &id, "--commit"]).exits(0);
    for rig in [rig, there] {
        assert_eq!(rig.sh("git log --branches --oneline -S private"), "");
    }
}

#[test]
fn another_runs_job_is_not_taken_for_this_runs_command() {
    let rig = Rig::new(FILES);
    let go = rig.scratch("go");
    let job = format!("until [ -e {go} ]; do sleep 0.02; done; echo x > theirs");
    let first = [
        call("shell", json!({"command": job, "background": true})),
        done(),
    ];
    let second = [
        shell(&format!(
            "touch {go}; until [ -e theirs ]; do sleep 0.02; done"
        )),
        done(),
    ];
    rig.model.serve(move |request| {
        if !request.raw.contains("First.") {
            return request.follow(&second);
        }
        let mut response = request.follow(&first);
        if request.turn() == 1 {
            response.body.clear();
            response.stalls = true;
        }
        response
    });
    let mut first = rig.spawn(&[&["run", "First."], IN_PLACE].concat());
    eventually("the job started", || rig.model.requests().len() == 2);
    let result = rig.json(&[&["run", "Second."], IN_PLACE].concat()).result();
    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(
        (&result["files_changed"], &result["unclear"][0]["path"]),
        (&json!([]), &json!("theirs"))
    );
}

#[test]
fn staged_work_is_asked_about_only_where_a_command_can_reach_it() {
    let rig = Rig::new(FILES);
    rig.sh("mkdir src; echo x > src/new; git add src");
    for (command, status) in [
        ("git restore b.txt", "unverified"),
        ("git mv a.txt c.txt", "unverified"),
        ("git rm -rf src", "waiting_approval"),
        ("git restore --staged .", "waiting_approval"),
        ("git checkout HEAD -- '*'", "waiting_approval"),
    ] {
        assert_eq!(
            rig.run([shell(command), done()], IN_PLACE).result()["status"],
            status,
            "{command}"
        );
    }
}

#[test]
fn tests_that_a_check_rewrites_in_place_are_judged() {
    let rig = Rig::new(&[("out", "3\n"), ("tests/__snapshots__/out.snap", "3\n")]);
    let check = "cp out tests/*/out.snap";
    let script = [edit("out", "3", "10"), done(), done(), done()];
    rig.run(script, &["--in-place", "--check", check])
        .ends("unverified tests_changed", 3);
}

#[test]
fn a_file_that_only_equals_an_ignored_one_is_no_copy() {
    let rig = Rig::new(&[(".gitignore", "build/\nlocal\n"), ("a.txt", "old text\n")]);
    rig.sh("mkdir build; echo private | tee local > build/local; echo new text > build/a.txt; sleep 0.05");
    let script = [
        shell("cp local example"),
        shell("echo scrubbed > example"),
        edit("a.txt", "old", "new"),
        shell("echo build/ > .gitignore; python3 -c 'import shutil; shutil.rmtree(\"build\")'"),
        done(),
    ];
    let id = rig.run(script, IN_PLACE).exits(0).id();
    rig.json(&["apply", &id, "--commit"]).exits(0);
    assert_eq!(rig.sh("git status --porcelain"), "?? local");
    rig.json(&["undo", &id]).exits(0);
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(rig.sh("cat local build/local"), "private\nprivate");
}

#[test]
fn a_rollback_between_two_edits_of_an_ignored_file_keeps_the_way_back() {
    let rig = Rig::new(FILES);
    rig.sh("mkdir data; echo mine > data/db; sleep 0.05");
    let script = [
        shell("echo 1 >> data/db"),
        shell("echo 2 >> data/db"),
        done(),
    ];
    let id = rig.run(script, IN_PLACE).exits(0).id();
    has(
        rig.text(&["rollback", &id, "--to", "1"]).exits(0).stdout,
        "data/db",
    );
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(rig.get("data/db"), "mine\n");
}

#[test]
fn an_excerpt_of_uncommitted_work_is_withheld_and_committed_lines_are_not() {
    let header = "# Licensed under the terms in the file LICENSE.\n";
    let body = format!("{header}def sign():\n    return signature\n");
    let rig = Rig::new(&[("sign.py", &body), ("other.py", header)]);
    rig.sh("cp sign.py sign.py.orig; cp other.py scratch.py; seq -f 'a private line, number %g' 40 > draft");
    let command = "mv sign.py moved.py; cp other.py __init__.py; tail -n 8 draft > part";
    let run = rig.run([shell(command), done()], &["--no-verify"]).exits(0);
    assert_eq!(run.result()["not_on_branch"], json!(["part"]));
}

#[test]
fn a_pass_does_not_rest_on_what_the_baseline_built() {
    let rig = Rig::new(&[(".gitignore", "out/\n*.log\n"), ("src/old", "x\n")]);
    let build = "mkdir -p out; cp src/* out; touch build.log";
    let script = [shell(build), shell("mv src/old src/new"), done(), done()];
    let check = format!("{build}; test -e out/old");
    rig.run(script, &["--check", &check])
        .ends("unverified checks_failed", 3);
}
