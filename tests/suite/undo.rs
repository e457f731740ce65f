//! Rollback, fork, export and gc.

use crate::support::*;

const LISTING: &str =
    "find . -name .git -prune -o ! -type d -printf '%p %m %l\\n' | sort; cat a.txt";
const FILES: &[(&str, &str)] = &[
    ("a.txt", "1\n2\n3\n4\n5\n6\n7\n"),
    ("dir/b.txt", "b\n"),
    ("run.sh", "true\n"),
];
const IN_PLACE: &[&str] = &["--in-place", "--no-verify", "--yes"];

#[test]
fn rollback_restores_bytes_modes_links_and_the_conversation_and_can_be_undone() {
    let rig = Rig::new(FILES);
    rig.sh("ln -s a.txt link");
    let start = rig.sh(LISTING);
    let havoc = "chmod +x run.sh; rm -r dir link; echo f > dir; mkdir link; mv a.txt link/; ln -s run.sh a.txt";
    let id = rig
        .run(
            [shell("sed -i s/1/one/ a.txt"), shell(havoc), done()],
            IN_PLACE,
        )
        .exits(0)
        .id();
    let end = rig.sh(LISTING);
    rig.json(&["rollback", &id]).exits(0);
    assert_eq!(rig.sh(LISTING), start);
    rig.json(&["rollback", &id, "--undo"]).exits(0);
    assert_eq!(rig.sh(LISTING), end);
    rig.json(&["rollback", &id, "--to", "9"]).exits(2);
    rig.json(&["rollback", &id, "--to", "1"]).exits(0);
    assert_eq!(rig.sh(LISTING), start.replace("\n1\n", "\none\n"));
    rig.model.script([done()]);
    rig.json(&["resume", &id]).exits(0);
    assert_eq!(rig.model.last().results().len(), 1);
}

#[test]
fn rollback_keeps_the_users_later_edits_and_commits_and_stops_on_overlap() {
    let rig = Rig::new(FILES);
    let id = rig
        .run(
            [edit("a.txt", "1", "one"), write("new.txt", "x"), done()],
            IN_PLACE,
        )
        .exits(0)
        .id();
    rig.sh("sed -i s/one/uno/ a.txt");
    has(
        rig.json(&["rollback", &id]).exits(1).stderr,
        "a.txt; nothing was changed",
    );
    rig.sh(
        "sed -i 's/uno/one/; s/7/seven/' a.txt; echo mine > mine.txt; git add mine.txt; \
         git commit -qm mine; echo s >> run.sh; git stash -q -- run.sh",
    );
    let git = || rig.sh("git log --oneline; git stash list; git ls-files -s");
    let before = git();
    assert_eq!(
        rig.json(&["diff", &id]).result()["files"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    has(rig.text(&["rollback", &id]).exits(0).stdout, "new.txt");
    assert_eq!(
        (
            rig.get("a.txt"),
            rig.get("mine.txt"),
            rig.get("new.txt"),
            git()
        ),
        (
            "1\n2\n3\n4\n5\n6\nseven\n".into(),
            "mine\n".into(),
            String::new(),
            before
        )
    );
}

#[test]
fn work_that_git_destroys_comes_back_even_if_it_was_typed_while_the_model_thought() {
    let rig = Rig::new(FILES);
    rig.sh("echo draft > untracked.txt; echo staged > run.sh; git add run.sh");
    let file = rig.repo.join("a.txt");
    rig.model.serve(move |request| {
        if request.turn() == 1 {
            std::thread::sleep(std::time::Duration::from_millis(300));
            std::fs::write(&file, "typed meanwhile\n").unwrap();
        }
        request.follow(&[
            read("a.txt"),
            shell("git reset --hard && git clean -fd"),
            done(),
        ])
    });
    let id = rig.json(&[&["run", "x"], IN_PLACE].concat()).exits(0).id();
    assert_eq!(
        rig.sh(
            "git status --porcelain; git reflog expire --expire=now --all; git gc -q --prune=now"
        ),
        ""
    );
    rig.json(&["rollback", &id]).exits(0);
    assert_eq!(
        rig.sh("cat untracked.txt run.sh a.txt"),
        "draft\nstaged\ntyped meanwhile"
    );
}

#[test]
fn what_checkpoints_leave_out_is_named_and_never_deleted() {
    let rig = Rig::new(FILES);
    rig.sh("truncate -s 5G huge.bin; git init -q nested; echo n > nested/n.txt");
    let run = rig
        .run(
            [
                shell("echo changed > nested/n.txt; truncate -s 200M a.txt"),
                done(),
            ],
            IN_PLACE,
        )
        .exits(0);
    for name in ["huge.bin", "a.txt"] {
        has(run.result()["notes"].to_string(), name);
    }
    rig.json(&["rollback", &run.id()]).exits(0);
    assert_eq!(
        rig.sh(
            "cat nested/n.txt; ls huge.bin a.txt nested/.git/HEAD | wc -l; \
             du -sm ../state | cut -f1"
        ),
        "n\n3\n1"
    );
    has(
        rig.json(&["-C", "..", "run", "x"]).exits(2).stderr,
        "no project folder",
    );
}

#[test]
fn a_failed_checkpoint_stops_the_run_before_the_next_change() {
    let rig = Rig::new(FILES);
    let run = rig
        .run(
            [
                shell("for n in $(seq 30); do truncate -s 90M data$n; done"),
                shell("rm a.txt"),
                done(),
            ],
            IN_PLACE,
        )
        .ends("failed system", 1);
    has(run.result()["message"].to_string(), ".gitignore");
    assert_eq!(rig.get("a.txt"), FILES[0].1);
    rig.sh("rm data*");
    rig.json(&["resume", &run.id()]).exits(0);
}

#[test]
fn a_fork_starts_from_a_step_and_leaves_its_source_alone() {
    let rig = Rig::new(FILES);
    let source = rig
        .run(
            [write("one.txt", "1"), write("two.txt", "2"), done()],
            &["--no-verify"],
        )
        .exits(0);
    rig.model.script([done(), write("other.txt", "3"), done()]);
    let fork = rig
        .json(&["fork", &source.id(), "Try another way.", "--at", "1"])
        .exits(0);
    assert_eq!(
        fork.result()["files_changed"],
        json!(["one.txt", "other.txt"])
    );
    assert_eq!(
        rig.json(&["status", &source.id()]).result(),
        source.result()
    );
    lacks(&rig.model.last().raw, "two.txt");
}

#[test]
fn gc_frees_build_output_and_keeps_unapplied_work() {
    let rig = Rig::new(&[(".gitignore", "target\n")]);
    let work = [
        shell(
            "mkdir target; touch target/CACHEDIR.TAG; head -c 99999 /dev/zero > target/big; echo w > work.txt",
        ),
        done(),
    ];
    let kept = rig.run(work.clone(), &["--no-verify"]);
    let discarded = rig.run(work, &["--no-verify"]);
    let idle = rig.run([done()], &["--no-verify"]);
    let touched = rig.run([done()], &["--no-verify"]);
    std::fs::write(touched.workdir().join("by-hand.txt"), "x").unwrap();
    rig.json(&["discard", &discarded.id()]).exits(0);
    assert!(
        rig.json(&["gc"]).exits(0).result()["bytes"]
            .as_u64()
            .unwrap()
            > 99_999
    );
    assert!(
        !kept.workdir().join("target").exists()
            && !discarded.workdir().exists()
            && !idle.workdir().exists()
    );
    assert!(touched.workdir().join("by-hand.txt").exists());
    rig.model.script([done(), write("later.txt", "x"), done()]);
    assert_eq!(
        rig.json(&["resume", &idle.id(), "Now do it."])
            .exits(0)
            .result()["files_changed"],
        json!(["later.txt"])
    );
    rig.json(&["apply", &kept.id()]).exits(0);
    assert_eq!(rig.get("work.txt"), "w\n");
}

#[test]
fn an_exported_run_resumes_elsewhere_without_keys_hooks_or_approvals() {
    let here = Rig::new(CALCULATOR);
    let there = Rig::without_git(&[]);
    here.settings(&format!(
        "[[hooks]]\nevent = 'pre_tool'\ncommand = 'touch {}'",
        there.scratch("hooked")
    ));
    here.sh("echo draft > draft.txt; echo SECRET=hunter22222 > .env");
    let script = [fix(), shell("git push"), done()];
    let id = here
        .run(script.clone(), &["--yes"])
        .ends("waiting_approval", 5)
        .id();
    here.json(&["approve", &id]).exits(0);
    let file = here.scratch("run.tar");
    here.json(&["export", &id, &file]).exits(0);
    here.sh(&format!("rm {}", there.scratch("hooked")));
    // The checkpoints are a compressed pack.
    let unpacked = here.sh(&format!(
        "git init -q ../unpacked; cd ../unpacked; tar xf {file}; git index-pack --stdin < objects.pack
         cat journal.jsonl; git cat-file --batch-all-objects --batch"
    ));
    has(&unpacked, "blob 6\ndraft");
    lacks(&unpacked, KEY);
    lacks(&unpacked, "hunter2");
    there.sh(&format!(
        "git clone -q {} .; head -c 3000 {file} > ../cut.tar",
        here.repo.display()
    ));
    has(
        there.json(&["import", "../cut.tar"]).exits(2).stderr,
        "not a usable export",
    );
    there.json(&["import", &file]).exits(0);
    there.model.script(script);
    there.json(&["resume", &id]).ends("waiting_approval", 5);
    there.json(&["deny", &id]).exits(0);
    let run = there.json(&["resume", &id]).finishes();
    assert_eq!(
        (
            there.get(run.workdir().join("draft.txt")),
            there.sh("ls ../.. | grep -c hooked || true")
        ),
        ("draft\n".into(), "0".into())
    );
    assert_eq!(
        there.json(&["trace", &id]).events("imported")[0]["settings"]["permissions"]["yes"],
        false
    );
    there.json(&["apply", &id]).exits(0);
    assert_eq!(there.sh("git status --porcelain"), " M calc.py");
}
