//! Apply, discard and rollback: locked, logged, and undone.

use std::path::Path;

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";
const FILES: &[(&str, &str)] = &[
    ("a.txt", LINES),
    ("b.txt", LINES),
    (".gitignore", "data/\n"),
];
const DAY_MS: i64 = 86_400_000;

fn finished(rig: &Rig, command: &str) -> Output {
    rig.run([shell(command), done()], &["--check", "true", "--yes"])
        .finishes()
}

fn database(rig: &Rig) -> rusqlite::Connection {
    rusqlite::Connection::open(rig.state.join("codeagent.db")).unwrap()
}

fn age(rig: &Rig, days: i64) {
    let statement = "UPDATE events SET body = json_set(body, '$.at', (body ->> 'at') - ?)";
    database(rig).execute(statement, [days * DAY_MS]).unwrap();
}

/// Kills an `apply --commit` in its hook, when the files have moved and nothing is committed.
fn kill_in_mid_apply(rig: &Rig, id: &str) {
    rig.put(
        ".git/hooks/pre-commit",
        "#!/bin/sh\ntouch ~/hooked; until [ -e ~/go ]; do sleep 0.02; done; rm $0; false",
    );
    rig.sh("chmod +x .git/hooks/pre-commit");
    rig.signal_when(&["apply", id, "--commit"], Signal::KILL, || {
        rig.home.join("hooked").exists()
    });
    rig.put("../go", "");
}

#[test]
fn applies_at_once_wait_for_each_other() {
    let rig = Rig::new(FILES);
    let ids =
        ["a", "b", "c", "d"].map(|name| finished(&rig, &format!("echo {name} > {name}.txt")).id());
    for mut apply in ids.map(|id| rig.spawn(&["apply", &id, "--commit"])) {
        assert!(apply.wait().unwrap().success());
    }
    assert_eq!(
        rig.sh("cat ?.txt; git status --porcelain; git rev-list --count HEAD"),
        "a\nb\nc\nd\n5"
    );
}

#[test]
fn apply_names_what_it_would_lose() {
    for (command, named) in [
        (
            "git stash -u; echo x > new.txt",
            "uncommitted work of yours in a.txt, draft.md",
        ),
        (
            "git checkout a.txt; sed -i s/7/seven/ a.txt",
            "uncommitted work of yours in a.txt",
        ),
        (
            "echo other > draft.md",
            "uncommitted work of yours in draft.md",
        ),
        (
            "mkdir data; mv b.txt data/kept.txt",
            "b.txt (now data/kept.txt)",
        ),
    ] {
        let rig = Rig::new(FILES);
        rig.sh("echo 'limit = 10' >> a.txt; echo 'my draft' > draft.md");
        let before = rig.users_things();
        let id = finished(&rig, command).id();
        has(rig.text(&["apply", &id]).exits(1).stderr, named);
        assert_eq!(rig.users_things(), before);
        rig.text(&["apply", &id, "--force"]).exits(0);
        rig.text(&["undo", &id]).exits(0);
        assert_eq!(
            (rig.users_things(), rig.get("draft.md")),
            (before, "my draft\n".into())
        );
    }
}

#[test]
fn a_line_that_is_set_back_is_lost_however_alike_the_two_are() {
    for command in ["git stash", "git checkout -- limits; seq 30000 > lock"] {
        let rig = Rig::new(&[("limits", "TIMEOUT_SECONDS = 30\n")]);
        rig.sh("sed -i s/30/120/ limits");
        let id = finished(&rig, command).id();
        has(
            rig.text(&["apply", &id]).exits(1).stderr,
            "uncommitted work of yours in limits",
        );
    }
}

#[test]
fn editing_or_moving_uncommitted_work_loses_none() {
    for command in [
        "sed -i s/10/20/ a.txt; mv draft.md notes.md; rm b.txt",
        "head -n 1 draft.md > one.md; tail -n 1 draft.md > two.md; rm draft.md",
        "sed -i 's/$/, revised/' draft.md; seq 300000 > lock",
        "tail -n 1 a.txt > limits.txt; sed -i '$d' a.txt",
        "sed 's/$/, revised/' draft.md > notes.md; rm draft.md",
    ] {
        let rig = Rig::new(FILES);
        rig.sh("echo 'limit = 10' >> a.txt; printf 'my draft\\nits end\\n' > draft.md");
        let id = finished(&rig, command).id();
        rig.text(&["apply", &id]).exits(0);
    }
}

#[test]
fn a_worktree_that_changed_after_the_gate_is_not_delivered() {
    let rig = Rig::new(FILES);
    let run = finished(&rig, "echo x > a.txt");
    rig.put(&run.workdir().join("b.txt").to_string_lossy(), "by hand");
    has(
        rig.text(&["apply", &run.id()]).exits(1).stderr,
        "since the checks ran, in b.txt",
    );
    rig.json(&["verify", &run.id()]).finishes();
    rig.text(&["apply", &run.id()]).exits(0);
}

#[test]
fn after_a_killed_apply_only_apply_and_undo_move_files() {
    for (command, log, status) in [("apply", "2", " M a.txt"), ("undo", "1", " M a.txt")] {
        let rig = Rig::new(FILES);
        let id = finished(&rig, "sed -i s/1/one/ a.txt; echo new > new.txt").id();
        kill_in_mid_apply(&rig, &id);
        rig.sh("sed -i s/7/seven/ a.txt");
        let half = rig.users_things();
        assert_eq!(
            rig.json(&["status", &id]).result()["unfinished"]["operation"],
            "apply"
        );
        has(rig.text(&["status", &id]).stdout, "its apply has not ended");
        has(rig.text(&["diff", &id]).exits(0).stdout, "+one");
        for refused in ["discard", "rollback", "resume", "export"] {
            has(rig.text(&[refused, &id]).exits(1).stderr, "was cut short");
        }
        rig.text(&["gc"]).exits(0);
        assert_eq!(rig.users_things(), half);
        rig.text(&[command, &id]).exits(0);
        assert_eq!(
            rig.sh("git rev-list --count HEAD; git status --porcelain"),
            format!("{log}\n{status}")
        );
        assert_eq!(rig.get("a.txt").starts_with("one"), command == "apply");
        has(rig.get("a.txt"), "seven");
    }
}

#[test]
fn a_hook_that_reformats_and_refuses_gets_a_true_account() {
    let rig = Rig::new(FILES);
    let id = finished(&rig, "sed -i s/1/one/ a.txt").id();
    rig.put(
        ".git/hooks/pre-commit",
        "#!/bin/sh\nsed -i 's/one/(one)/' a.txt; echo reformatted a.txt; false",
    );
    rig.sh("chmod +x .git/hooks/pre-commit");
    let said = rig.text(&["apply", &id, "--commit"]).exits(1).stderr;
    has(&said, "reformatted a.txt");
    has(&said, "stay in your checkout, uncommitted");
    has(rig.get("a.txt"), "(one)");
    assert_eq!(rig.json(&["status", &id]).result()["disposal"], "applied");
    rig.json(&["undo", &id]).exits(0);
    assert_eq!(rig.get("a.txt"), LINES);
}

#[test]
fn a_hook_that_stages_cannot_add_the_users_work_and_flags_stay() {
    let rig = Rig::new(FILES);
    rig.sh(
        "echo private | tee diary .env.local >> a.txt; git update-index --assume-unchanged b.txt",
    );
    let id = finished(&rig, "sed -i s/1/one/ a.txt b.txt; echo x=1 > c.txt").id();
    rig.put(
        ".git/hooks/pre-commit",
        "#!/bin/sh\necho 'x = 1' > c.txt; git add -A",
    );
    rig.sh("chmod +x .git/hooks/pre-commit");
    has(
        rig.text(&["apply", &id, "--commit"]).exits(0).stdout,
        ".env.local, a.txt, diary",
    );
    assert_eq!(
        rig.sh(
            "git log -S private; git show HEAD:c.txt; git ls-files -v b.txt; git status --porcelain"
        ),
        "x = 1\nh b.txt\n M a.txt\n?? .env.local\n?? diary"
    );
}

#[test]
fn what_a_hook_rewrites_is_not_called_verified_and_goes_with_the_undo() {
    for place in [&[][..], &["--in-place"]] {
        let rig = Rig::new(FILES);
        let id = rig
            .run(
                [edit("a.txt", "1", "one"), done()],
                &[place, &["--check", "true"]].concat(),
            )
            .id();
        rig.put(
            ".git/hooks/pre-commit",
            "#!/bin/sh\nsed -i s/one/ONE/ a.txt; git add a.txt",
        );
        rig.sh("chmod +x .git/hooks/pre-commit");
        let applied = rig.json(&["apply", &id, "--commit"]).exits(0).result();
        assert_eq!(applied["matches_verified_tree"], false);
        rig.json(&["undo", &id]).exits(0);
        rig.json(&["discard", &id]).exits(0);
        assert_eq!(
            rig.sh("git status --porcelain; git rev-list --count HEAD"),
            "1"
        );
    }
}

#[test]
fn one_overlap_does_not_bar_the_way_back_for_the_rest() {
    let rig = Rig::new(FILES);
    rig.sh("echo draft | tee one > two");
    let id = finished(&rig, "echo model | tee one > two").id();
    rig.json(&["apply", &id, "--force"]).exits(0);
    rig.sh("echo typed > one");
    has(rig.text(&["undo", &id]).exits(1).stderr, "--partial");
    let said = rig.text(&["undo", &id, "--partial"]).exits(0).stdout;
    let copy = said
        .split(' ')
        .find(|word| word.contains("/kept/"))
        .unwrap();
    let copy = copy.trim_end().trim_end_matches('.');
    assert_eq!(
        rig.sh(&format!("cat one two {copy}")),
        "typed\ndraft\ndraft"
    );
}

#[test]
fn a_copy_of_work_that_has_changed_meanwhile_is_not_committed() {
    for (place, later) in [
        (&[][..], "git stash -qu"),
        (&["--in-place"], "seq 3 >> draft"),
    ] {
        let rig = Rig::new(FILES);
        rig.sh("echo private > draft");
        let script = [shell("cp draft copy; echo own > own"), done()];
        let id = rig.run(script, &[place, &["--no-verify"]].concat()).id();
        rig.sh(later);
        rig.json(&["apply", &id, "--commit"]).exits(0);
        assert_eq!(rig.sh("git diff --name-only HEAD~ HEAD"), "own");
    }
}

#[test]
fn apply_carries_the_runs_modes_and_no_others() {
    let rig = Rig::new(FILES);
    rig.sh("mkdir -m 700 private; echo key > private/k; chmod 666 b.txt");
    let id = finished(&rig, "mv private moved; chmod 640 a.txt").id();
    let fork = rig.json(&["fork", &id]).id();
    rig.sh("chmod 600 b.txt");
    rig.json(&["apply", &id]).exits(0);
    assert_eq!(rig.sh("stat -c %a moved a.txt b.txt"), "700\n640\n600");
    rig.json(&["undo", &id]).exits(0);
    rig.json(&["apply", &fork]).exits(0);
    assert_eq!(rig.sh("stat -c %a b.txt"), "600");
}

#[test]
fn the_runs_work_since_a_rollback_stays_its_own_when_that_is_undone() {
    let rig = Rig::new(FILES);
    let id = rig
        .run(
            [write("first", "x"), done()],
            &["--in-place", "--no-verify"],
        )
        .id();
    rig.json(&["rollback", &id]).exits(0);
    rig.model.script([write("second", "x"), done()]);
    rig.json(&["resume", &id]).exits(0);
    rig.json(&["undo", &id]).exits(0);
    assert_eq!(rig.sh("git status --porcelain"), "?? first\n?? second");
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(rig.sh("git status --porcelain"), "");
}

#[test]
fn a_commit_keeps_what_is_only_staged_and_is_undone_unless_it_was_pushed() {
    let rig = Rig::new(FILES);
    let id = finished(&rig, "sed -i s/1/one/ a.txt; echo new > new.txt").id();
    rig.sh("sed -i s/7/staged/ a.txt; git add a.txt; sed -i s/staged/7/ a.txt");
    let before = rig.users_things();
    rig.text(&["apply", &id, "--commit"]).exits(0);
    assert_eq!(rig.sh("git show :a.txt"), "one\n2\n3\n4\n5\n6\nstaged");
    rig.text(&["undo", &id]).exits(0);
    assert_eq!(rig.users_things(), before);
    rig.text(&["apply", &id, "--commit"]).exits(0);
    let pushed = rig.sh("git update-ref refs/remotes/origin/main HEAD; git rev-parse HEAD");
    has(rig.text(&["undo", &id]).exits(0).stdout, "stays");
    assert_eq!(
        (rig.sh("git rev-parse HEAD"), rig.get("a.txt")),
        (pushed, LINES.into())
    );
}

#[test]
fn another_checkout_of_the_project_is_not_mistaken_for_the_runs() {
    let rig = Rig::new(FILES);
    let id = finished(&rig, "echo x > a.txt").id();
    rig.sh("git worktree add -q ../linked; cp -a . ../copy; git clone -q . ../clone");
    for other in ["../linked", "../copy", "../clone"] {
        has(
            rig.text(&["-C", other, "apply", &id]).exits(1).stderr,
            "another checkout",
        );
    }
    rig.text(&["-C", "..", "apply", &id]).exits(0);
}

#[test]
fn what_else_the_worktree_holds_is_named_and_comes_back() {
    for operation in ["apply", "discard"] {
        let rig = Rig::new(FILES);
        let run = finished(
            &rig,
            "echo x > a.txt; mkdir data; echo asked for > data/export.csv",
        );
        let there = format!("cd {}", run.workdir().display());
        let commit = rig.sh(&format!(
            "{there}; git switch -qc mine; git commit -qam mine; git rev-parse mine"
        ));
        let said = rig.text(&[operation, &run.id()]).exits(0).stdout;
        has(&said, "the branch mine, data");
        assert!(!run.workdir().exists());
        rig.text(&["gc"]).exits(0);
        rig.text(&["undo", &run.id()]).exits(0);
        assert_eq!(
            rig.sh(&format!("{there}; git rev-parse mine; cat data/* a.txt")),
            format!("{commit}\nasked for\nx")
        );
        rig.json(&["status", &run.id()]).finishes();
        assert_eq!(
            rig.sh(&format!("git show codeagent/{}:a.txt", run.id())),
            "x"
        );
    }
}

#[test]
fn a_branch_that_the_user_touched_is_kept() {
    for touch in [
        "git switch -q $B; git commit -q --amend --no-edit --date=2001-01-01T00:00; git switch -q main",
        "git branch -f $B main",
        "git branch -q -u main $B",
        "git worktree add -q ../review $B",
        "git switch -q $B; GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD~ 2>&1",
    ] {
        let rig = Rig::new(FILES);
        let id = finished(&rig, "echo x > a.txt").id();
        rig.sh(&format!("B=codeagent/{id}; {touch}"));
        has(rig.text(&["discard", &id]).exits(0).stdout, "kept");
        rig.sh(&format!("git rev-parse --verify codeagent/{id}"));
    }
}

#[test]
fn the_lock_of_a_ref_that_a_dead_owner_left_is_cleared() {
    let rig = Rig::new(FILES);
    let id = rig
        .run([write("x", "x"), done()], &["--queue", "--check", "true"])
        .id();
    rig.put(&format!(".git/refs/codeagent/pins/{id}.lock"), "");
    rig.put(&format!(".git/refs/heads/codeagent/{id}.lock"), "");
    assert_eq!(
        rig.json(&["resume", &id]).finishes().result()["notes"],
        json!([])
    );
    assert_eq!(rig.sh("find .git -name '*.lock'"), "");
}

#[test]
fn undo_lasts_thirty_days_and_an_old_run_in_place_still_resumes() {
    let rig = Rig::new(FILES);
    let applied = finished(&rig, "echo x > a.txt").id();
    rig.text(&["apply", &applied]).exits(0);
    age(&rig, 29);
    rig.text(&["gc"]).exits(0);
    rig.text(&["undo", &applied]).exits(0);
    rig.text(&["apply", &applied]).exits(0);
    let worker = call("agent", json!({"role": "worker", "task": "Work."}));
    rig.model.serve(move |request| {
        let first = if request.tools().contains(&"agent") {
            worker.clone()
        } else {
            shell("seq 99999 | tee old.txt")
        };
        request.follow(&[first, done(), write("new.txt", "x"), done()])
    });
    let old = rig
        .json(&["run", "x", "--in-place", "--no-verify"])
        .exits(0)
        .id();
    assert_ne!(rig.sh("find ../state/runs -name '*.log'"), "");
    age(&rig, 31);
    rig.text(&["gc"]).exits(0);
    assert_eq!(
        rig.sh(
            "find ../state/runs -name '*.log' -o -name checkpoints; git for-each-ref refs/codeagent"
        ),
        ""
    );
    has(rig.text(&["undo", &applied]).exits(1).stderr, "30 days");
    assert_eq!(
        rig.json(&["resume", &old, "More."]).exits(0).result()["files_changed"],
        json!(["new.txt"])
    );
    has(rig.text(&["rollback", &old]).exits(1).stderr, "30 days");
    rig.text(&["rollback", &old, "--to", "2"]).exits(0);
    assert_eq!(rig.sh("ls *.txt | xargs"), "a.txt b.txt old.txt");
}

#[test]
fn gc_frees_space_when_nothing_can_be_written() {
    let rig = Rig::new(&[(".gitignore", "target\n")]);
    let run = finished(
        &rig,
        "mkdir target; touch target/CACHEDIR.TAG; seq 99999 > target/big; echo w > work.txt",
    );
    // A limit on file size fails writes as a full disk does.
    let freed = rig.sh(&format!("trap '' XFSZ; ulimit -f 0; {BINARY} gc"));
    has(freed, "KiB");
    assert!(!run.workdir().join("target").exists() && run.workdir().join("work.txt").exists());
}

#[test]
fn looking_works_on_read_only_state() {
    Rig::for_each_user(
        || Rig::new(FILES),
        |rig| {
            let id = finished(rig, "echo x > a.txt").id();
            rig.sh("chmod -R a-w ../state");
            let is_enforced = rig
                .sh("touch ../state/probe 2>&1 || true")
                .contains("denied");
            let outputs = [
                &["status"][..],
                &["status", &id],
                &["diff", &id],
                &["trace", &id],
                &["discard", &id],
            ]
            .map(|command| rig.text(command));
            rig.sh("chmod -R u+w ../state");
            let [list, status, diff, trace, discard] = outputs;
            has(list.exits(0).stdout, &id);
            has(status.exits(0).stdout, "finished");
            has(diff.exits(0).stdout, "+x");
            has(trace.exits(0).stdout, "echo x");
            if is_enforced {
                has(discard.exits(1).stderr, &rig.state.to_string_lossy());
            }
        },
    );
}

#[test]
fn a_run_that_waits_for_a_suspended_writer_says_so_and_can_be_stopped() {
    let rig = Rig::new(FILES);
    rig.json(&["status"]).exits(0);
    let writer = database(&rig);
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let log = rig.scratch("said");
    let mut command = rig.codeagent(&["run", "x"]);
    command
        .stdout(std::process::Stdio::null())
        .stderr(std::fs::File::create(&log).unwrap());
    let mut run = command.spawn().unwrap();
    eventually("it said why it waits", || {
        rig.get(&log).contains("waiting for the database")
    });
    kill(run.id() as i32, Signal::TERM);
    assert_eq!(run.wait().unwrap().code(), Some(130));
}

#[test]
fn a_budget_of_its_own_frees_a_run_from_its_batch_for_good() {
    let rig = Rig::new(FILES);
    let script = [shell("true"), shell("echo x > a.txt"), done()];
    let id = rig
        .run(
            script,
            &["--queue", "--batch-tokens", "1", "--check", "true"],
        )
        .id();
    rig.json(&["resume", &id]).ends("stopped tokens", 4);
    rig.json(&["resume", &id, "--detach", "--max-tokens", "900000"])
        .exits(0);
    eventually("it finished", || {
        rig.json(&["status", &id]).result()["status"] == "finished"
    });
}

#[test]
fn a_message_that_arrives_during_the_last_hook_is_answered() {
    let rig = Rig::new(FILES);
    rig.settings("[[hooks]]\nevent = 'run_end'\ncommand = 'touch ~/ending; until [ -e ~/go ]; do sleep 0.02; done'");
    rig.model
        .script([write("one", "1"), done(), write("two", "2"), done()]);
    let mut run = rig.spawn(&["run", "x", "--check", "true"]);
    eventually("the hook ran", || {
        Path::new(&rig.home.join("ending")).exists()
    });
    let id = rig.latest();
    let message = json!({"type": "message_sent", "text": "More."}).to_string();
    database(&rig)
        .execute(
            "INSERT INTO inbox (run, body) VALUES (?, ?)",
            [&id, &message],
        )
        .unwrap();
    rig.put("../go", "");
    assert!(run.wait().unwrap().success());
    assert_eq!(
        rig.json(&["status", &id]).finishes().result()["files_changed"],
        json!(["one", "two"])
    );
}
