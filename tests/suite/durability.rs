//! Real processes, really killed.

use std::path::Path;

use crate::support::*;

/// A command that marks its start, and then waits for the test to let it end.
fn held(rig: &Rig) -> String {
    format!(
        "touch made.txt; echo x >> {}; echo partial; until [ -e {} ]; do sleep 0.02; done; echo whole; exit 7",
        rig.scratch("started"),
        rig.scratch("go")
    )
}

fn started(rig: &Rig) -> impl FnMut() -> bool {
    || Path::new(&rig.scratch("started")).exists()
}

fn nothing_lingers(rig: &Rig) {
    eventually("the run's processes ended", || {
        processes(&rig.root.to_string_lossy()).is_empty()
    });
}

const RUN: &[&str] = &["run", "Fix the bug.", "--yes"];
const SANDBOXES: [&str; 2] = ["os", "off"];

#[test]
fn a_command_outlives_the_agent_and_its_real_result_reaches_the_model() {
    for (sandbox, ends_first) in [("os", true), ("os", false), ("off", true), ("off", false)] {
        let rig = Rig::new(CALCULATOR);
        rig.model.script([
            shell(&format!(
                "(exec -a {} sleep 600) & {}",
                rig.scratch("job"),
                held(&rig)
            )),
            fix(),
            done(),
        ]);
        rig.signal_when(
            &[RUN, &["--sandbox", sandbox]].concat(),
            Signal::KILL,
            started(&rig),
        );
        rig.json(&["status", &rig.latest()])
            .ends("interrupted crashed", 0);
        let resumed = (!ends_first).then(|| rig.spawn(&["resume", "--last"]));
        if resumed.is_some() {
            eventually("it resumed", || {
                rig.json(&["status"]).result()["status"] == "acting"
            });
        }
        rig.put("../../scratch/go", "");
        if let Some(mut child) = resumed {
            assert!(child.wait().unwrap().success());
        }
        nothing_lingers(&rig);
        rig.json(&["resume", "--last"]).finishes();
        has(&rig.model.last().results()[0], "partial\nwhole\n[exit 7]");
        assert_eq!(
            (rig.get("../../scratch/started"), rig.model.requests().len()),
            ("x\n".into(), 3)
        );
    }
}

#[test]
fn with_the_keeper_dead_too_the_outcome_is_unknown_and_nothing_is_rerun() {
    for sandbox in SANDBOXES {
        let rig = Rig::new(CALCULATOR);
        rig.model.script([shell(&held(&rig)), fix(), done()]);
        rig.signal_when(
            &[RUN, &["--sandbox", sandbox]].concat(),
            Signal::KILL,
            started(&rig),
        );
        eventually("the file was made", || {
            !rig.sh("find ../state -name made.txt").is_empty()
        });
        for pid in processes(&format!("__keeper {{\"run\":\"{}", rig.latest())) {
            kill(pid, Signal::KILL);
        }
        rig.json(&["resume", "--last"]).finishes();
        for part in ["outcome is unknown", "Files changed: made.txt."] {
            has(&rig.model.last().results()[0], part);
        }
        assert_eq!(rig.get("../../scratch/started"), "x\n");
        nothing_lingers(&rig);
    }
}

#[test]
fn signals_stop_the_whole_tree_and_keep_the_partial_output() {
    for (signal, sandbox) in [
        (Signal::INT, "os"),
        (Signal::TERM, "off"),
        (Signal::HUP, "os"),
    ] {
        let rig = Rig::new(CALCULATOR);
        let stubborn = format!(
            "trap '' TERM; setsid bash -c 'exec -a {} sleep 600' & echo early; {}",
            rig.scratch("stray"),
            held(&rig)
        );
        rig.model.script([shell(&stubborn), fix(), done()]);
        assert_eq!(
            rig.signal_when(
                &[RUN, &["--sandbox", sandbox]].concat(),
                signal,
                started(&rig)
            ),
            Some(130)
        );
        nothing_lingers(&rig);
        rig.json(&["resume", "--last"]).finishes();
        for part in ["early", "stopped before it ended"] {
            has(&rig.model.last().results()[0], part);
        }
    }
}

#[test]
fn a_timeout_ends_the_whole_tree_and_keeps_the_partial_output() {
    for sandbox in SANDBOXES {
        let rig = Rig::new(&[]);
        let command = format!(
            "echo early; setsid bash -c 'exec -a {} sleep 600' & sleep 600",
            rig.scratch("stray")
        );
        let slow = call("shell", json!({"command": command, "timeout": 1}));
        let results = rig.results(
            [
                slow,
                shell(&format!("pgrep -fc '^{}'", rig.scratch("stray"))),
            ],
            &["--yes", "--sandbox", sandbox],
        );
        has(&results[0], "early\n[timed out");
        has(&results[1], "0\n[exit 1]");
    }
}

#[test]
fn a_kill_in_mid_stream_runs_none_of_the_reply_and_asks_again() {
    let rig = Rig::new(CALCULATOR);
    rig.model.serve(|request| Response {
        stalls: true,
        ..request.answer(&shell("touch half")).cut()
    });
    rig.signal_when(RUN, Signal::KILL, || !rig.model.requests().is_empty());
    rig.model.script([fix(), done()]);
    assert_eq!(
        rig.json(&["resume", "--last"]).finishes().result()["files_changed"],
        json!(["calc.py"])
    );
    assert_eq!(rig.model.requests()[0].raw, rig.model.requests()[1].raw);
}

#[test]
fn kills_among_edits_lose_none_and_repeat_none() {
    let rig = Rig::new(&[("list.txt", &("padding\n".repeat(20_000) + "end\n"))]);
    rig.model.script(
        (0..60)
            .map(|n| edit("list.txt", "end\n", &format!("{n}\nend\n")))
            .chain([done()])
            .collect::<Vec<_>>(),
    );
    let mut dice = fastrand::Rng::with_seed(1);
    for round in 0..10 {
        let arguments = if round == 0 {
            &["run", "x", "--no-verify"][..]
        } else {
            &["resume", "--last"]
        };
        let before = rig.model.requests().len();
        rig.signal_when(arguments, Signal::KILL, || {
            let come = rig.model.requests().len() > before
                || rig
                    .model
                    .requests()
                    .last()
                    .is_some_and(|request| request.turn() == 60);
            come.then(|| std::thread::sleep(std::time::Duration::from_millis(dice.u64(..60))))
                .is_some()
        });
    }
    let run = rig.json(&["resume", "--last"]).exits(0);
    let numbers: String = (0..60).map(|n| format!("{n}\n")).collect();
    assert_eq!(
        rig.get(run.workdir().join("list.txt"))
            .replace("padding\n", ""),
        numbers + "end\n"
    );
    assert_eq!(
        rig.sh(&format!("ls -A {}", run.workdir().display())),
        ".git\nlist.txt"
    );
}

fn many_files() -> Rig {
    let rig = Rig::without_git(CALCULATOR);
    rig.sh(
        "mkdir data; for n in $(seq 1500); do echo old $n > data/$n; done; git init -q; \
         git add -A; git commit -qm start",
    );
    rig
}

#[test]
fn a_kill_while_the_worktree_is_made_leaves_no_half_of_it() {
    let rig = many_files();
    rig.model.script([fix(), done()]);
    let copying = || {
        std::fs::read_dir(rig.state.join("worktrees"))
            .is_ok_and(|mut runs| runs.any(|run| run.unwrap().path().join("project/data").exists()))
    };
    rig.signal_when(RUN, Signal::KILL, copying);
    let run = rig.json(&["resume", "--last"]).finishes();
    assert_eq!(
        (
            run.workdir().join("data").read_dir().unwrap().count(),
            &run.result()["files_changed"]
        ),
        (1500, &json!(["calc.py"]))
    );
}

#[test]
fn a_kill_in_mid_apply_is_completed_by_the_next_apply() {
    let rig = many_files();
    let id = rig
        .run(
            [shell("sed -i s/old/new/ data/*"), done()],
            &["--no-verify"],
        )
        .exits(0)
        .id();
    let moving = || rig.get("data/1") == "new 1\n";
    rig.signal_when(&["apply", &id], Signal::KILL, moving);
    rig.json(&["apply", &id]);
    assert_eq!(rig.sh("cat data/* | grep -c new; ls -A | wc -l"), "1500\n5");
    assert_eq!(rig.json(&["status", &id]).result()["disposal"], "applied");
}

#[test]
fn a_kill_in_mid_gate_runs_the_check_again_and_not_the_model() {
    let rig = Rig::new(CALCULATOR);
    rig.model.script([fix(), done()]);
    rig.signal_when(
        &[RUN, &["--check", &held(&rig).replace("exit 7", "true")]].concat(),
        Signal::KILL,
        started(&rig),
    );
    nothing_lingers(&rig);
    rig.put("../../scratch/go", "");
    assert_eq!(
        rig.json(&["resume", "--last"]).finishes().result()["files_changed"],
        json!(["calc.py"])
    );
    assert_eq!(
        (rig.get("../../scratch/started"), rig.model.requests().len()),
        ("x\nx\n".into(), 2)
    );
}

#[test]
fn a_detached_run_has_one_owner_and_can_be_followed_and_cancelled() {
    let rig = Rig::new(CALCULATOR);
    let id = rig
        .run([shell(&held(&rig)), done()], &["--detach"])
        .exits(0)
        .id();
    eventually("it started", started(&rig));
    has(
        rig.json(&["resume", &id]).exits(1).stderr,
        "in use by another process",
    );
    let follower = rig
        .codeagent(&["--json", "trace", &id, "--follow"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    rig.json(&["cancel", &id]).ends("cancelled", 0);
    Output::from(follower.wait_with_output().unwrap()).ends("cancelled", 0);
    nothing_lingers(&rig);
    has(rig.json(&["resume", &id]).exits(1).stderr, "fork");
}

#[test]
fn a_follow_up_continues_a_finished_run_and_waits_behind_a_parked_call() {
    let rig = Rig::new(CALCULATOR);
    let ask = call(
        "shell",
        json!({"command": "touch more.txt", "network": true}),
    );
    let id = rig.run([fix(), done(), ask, done()], &[]).finishes().id();
    rig.json(&["resume", &id, "One more thing."])
        .ends("waiting_approval", 5);
    rig.json(&["resume", &id, "And this."])
        .ends("waiting_approval", 5);
    rig.json(&["approve", &id]).exits(0);
    assert_eq!(
        rig.json(&["resume", &id]).finishes().result()["files_changed"],
        json!(["calc.py", "more.txt"])
    );
    assert_eq!(
        rig.model.last().messages().last().unwrap()["content"],
        "And this."
    );
}

#[test]
fn a_run_resumes_from_elsewhere_with_its_own_model_and_after_its_repository_moved() {
    let mut rig = Rig::new(CALCULATOR);
    let id = rig
        .run(
            [
                shell("true"),
                shell("git log --oneline"),
                shell("touch denied"),
                fix(),
                done(),
            ],
            &["--max-steps", "1"],
        )
        .exits(4)
        .id();
    rig.settings("budget.steps = 1");
    rig.env
        .insert("CODEAGENT_MODEL".into(), "ollama/other".into());
    rig.sh("mv ../project ../moved");
    rig.repo = rig.home.clone();
    has(
        rig.json(&["resume", &id]).exits(1).stderr,
        "in its new place",
    );
    rig.json(&["-C", "moved", "resume", &id, "--max-steps", "2"])
        .exits(4);
    rig.json(&["resume", &id, "--max-steps", "9"]).finishes();
    has(&rig.model.last().results()[1], "start");
    assert_eq!(rig.model.last().body["model"], "mock");
    lacks(&rig.model.last().head, KEY);
}

#[test]
fn thirty_two_runs_share_one_repository_and_one_database() {
    let rig = Rig::new(CALCULATOR);
    rig.model
        .script([shell("echo $$ > own.txt"), fix(), done()]);
    let runs: Vec<_> = (0..32)
        .map(|_| rig.spawn(&["run", "x", "--check", "grep -q 'a + b' calc.py"]))
        .collect();
    for mut run in runs {
        assert!(run.wait().unwrap().success());
    }
    assert_eq!(
        rig.sh("git fsck --no-dangling; git branch --list 'codeagent/*' | wc -l"),
        "32"
    );
}

#[test]
fn a_suspended_run_neither_blocks_others_nor_lets_the_log_grow() {
    let rig = Rig::new(&[]);
    rig.model.script([shell(&held(&rig)), done()]);
    let mut suspended = rig.spawn(&["run", "x", "--no-verify"]);
    eventually("it started", started(&rig));
    kill(suspended.id() as i32, Signal::STOP);
    rig.results(
        (0..150)
            .map(|n| shell(&format!("seq {n} 900")))
            .collect::<Vec<_>>(),
        &[],
    );
    assert!(rig.state.join("codeagent.db-wal").metadata().unwrap().len() < 1_200_000);
    rig.put("../../scratch/go", "");
    kill(suspended.id() as i32, Signal::CONT);
    assert!(suspended.wait().unwrap().success());
}

#[test]
fn a_full_disk_truncates_nothing_and_the_run_resumes() {
    let rig = Rig::new(&[("big.txt", &("line\n".repeat(200_000) + "end\n"))]);
    let flood = (0..150).map(|n| shell(&format!("seq {n} 3000")));
    rig.model.script(
        [edit("big.txt", "end", &"more\n".repeat(40_000))]
            .into_iter()
            .chain(flood)
            .chain([done()])
            .collect::<Vec<_>>(),
    );
    rig.settings("[models.'custom/mock']\ncontext_window = 9000000");
    // A limit on file size fails writes as a full disk does.
    let limited =
        format!("trap '' XFSZ; ulimit -f 1100; exec {BINARY} run x --in-place --no-verify --json");
    let run = Output::from(rig.command("bash").args(["-c", &limited]).output().unwrap()).exits(1);
    has(&run.stderr, "cannot save the run");
    has(&rig.model.last().results()[0], "Nothing was changed");
    assert_eq!(rig.sh("git status --porcelain"), "");
    rig.json(&["resume", &run.id()]).exits(0);
    assert_eq!(rig.model.last().results().len(), 151);
}

#[test]
fn an_export_replaces_only_an_export_and_an_empty_apply_leaves_the_run_open() {
    let rig = Rig::new(CALCULATOR);
    let id = rig.run([done()], &["--no-verify"]).id();
    has(
        rig.json(&["export", &id, "calc.py"]).exits(2).stderr,
        "is no export",
    );
    assert_eq!(rig.get("calc.py"), CALCULATOR[1].1);
    for _ in 0..2 {
        rig.json(&["export", &id, "../run.tar"]).exits(0);
    }
    has(rig.json(&["apply", &id]).exits(1).stderr, "no changes");
    rig.json(&["resume", &id, "Go on."]).exits(0);
}
