//! What a release stored keeps opening.

use crate::support::*;

/// A run that has made a wrong fix, been sent back, and is parked on an approval.
fn script() -> [Turn; 5] {
    [
        edit("calc.py", "a * b", "a - b"),
        done(),
        call(
            "shell",
            json!({"command": "echo approved", "network": true}),
        ),
        edit("calc.py", "a - b", "a + b"),
        done(),
    ]
}

fn format_version(rig: &Rig) -> i64 {
    rusqlite::Connection::open(rig.state.join("codeagent.db"))
        .unwrap()
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap()
}

/// Run it once for each new format: `cargo test write_the_fixture -- --ignored`.
#[test]
#[ignore = "it writes to fixtures/"]
fn write_the_fixture_for_this_format() {
    let rig = Rig::without_git(CALCULATOR);
    let id = rig
        .run([&script()[..3], &[done()]].concat(), &["--in-place"])
        .ends("waiting_approval", 5)
        .id();
    let folder = fixture(&format!("store/{}", format_version(&rig)));
    std::fs::create_dir(&folder).unwrap();
    let database = rusqlite::Connection::open(rig.state.join("codeagent.db")).unwrap();
    move_home(&database, &rig.home.to_string_lossy(), "/home/user");
    database
        .execute_batch(&format!(
            "DELETE FROM facts; VACUUM INTO '{}/codeagent.db'",
            folder.display()
        ))
        .unwrap();
    rig.sh(&format!(
        "tar -C ../state --owner=0 --group=0 --numeric-owner \
         -czf {}/checkpoints.tar.gz runs/{id}/checkpoints",
        folder.display()
    ));
}

fn move_home(database: &rusqlite::Connection, from: &str, to: &str) {
    for statement in [
        "UPDATE events SET body = replace(body, ?1, ?2)",
        "UPDATE facts SET body = replace(body, ?1, ?2)",
        "UPDATE runs SET dir = replace(dir, ?1, ?2), summary = replace(summary, ?1, ?2)",
    ] {
        database.execute(statement, [from, to]).unwrap();
    }
}

#[test]
fn a_database_of_every_format_opens_and_resumes() {
    let fresh = Rig::without_git(&[]);
    fresh.json(&["status"]).exits(0);
    for version in 1..=format_version(&fresh) {
        let rig = Rig::without_git(CALCULATOR);
        rig.sh(&format!(
            "sed -i 's/a \\* b/a - b/' calc.py; cd ../state; cp {0}/codeagent.db .; \
             chmod u+w codeagent.db; tar xzf {0}/checkpoints.tar.gz",
            fixture(&format!("store/{version}")).display()
        ));
        move_home(
            &rusqlite::Connection::open(rig.state.join("codeagent.db")).unwrap(),
            "/home/user",
            &rig.home.to_string_lossy(),
        );
        rig.model.script(script());
        let id = rig.json(&["status"]).ends("waiting_approval", 0).id();
        rig.json(&["approve", &id]).exits(0);
        rig.json(&["resume", &id]).finishes();
        rig.json(&["rollback", &id]).exits(0);
        assert_eq!(rig.get("calc.py"), CALCULATOR[1].1);
    }
}

/// The home of `fixtures/store/README.md`, with the project of the run whose task is `name`.
fn released(name: &str) -> (Rig, String) {
    let mut rig = Rig::without_git(&[]);
    let home = rig.home.display().to_string();
    rig.sh(&format!(
        "cd; tar xzf {} --no-same-owner --exclude=.gitconfig
         find state/worktrees -name alternates | xargs sed -i s,/home/user,{home},",
        fixture("store/1/home.tar.gz").display()
    ));
    move_home(
        &rusqlite::Connection::open(rig.state.join("codeagent.db")).unwrap(),
        "/home/user",
        &home,
    );
    rig.repo = rig.home.join(name);
    let runs = rig.json(&["status"]).exits(0).lines();
    let run = runs.iter().find(|run| run["task"] == name);
    let id = run.map(|run| run["run_id"].as_str().unwrap().to_owned());
    (rig, id.unwrap_or_default())
}

#[test]
fn finished_runs_of_format_1_are_applied_and_undone() {
    for name in ["finished", "hooked"] {
        let (rig, id) = released(name);
        rig.json(&["status", &id]).finishes();
        let before = rig.users_things();
        let applied = rig.json(&["apply", &id]).exits(0).result();
        assert_eq!(applied["matches_verified_tree"], true);
        assert_eq!(rig.sh("git branch --list 'codeagent/*'"), "");
        has(rig.get("calc.py"), "a + b");
        rig.json(&["undo", &id]).exits(0);
        assert_eq!(rig.users_things(), before);
        rig.json(&["verify", &id]).finishes();
    }
}

#[test]
fn waiting_runs_of_format_1_go_on() {
    let approved = call(
        "shell",
        json!({"command": "echo approved", "network": true}),
    );
    let (rig, id) = released("parked");
    rig.model.script([approved.clone(), fix(), done()]);
    rig.json(&["approve", &id]).exits(0);
    rig.json(&["resume", &id]).finishes();
    let (rig, id) = released("queued");
    rig.model.script([fix(), done()]);
    rig.json(&["resume", &id]).finishes();
    let (rig, id) = released("crashed");
    rig.json(&["resume", &id]).finishes();
    assert_eq!(rig.model.requests().len(), 1);
    let (rig, _) = released("exported");
    rig.model.script([approved, fix(), done()]);
    let id = rig.json(&["import", "../exported.tar"]).exits(0).id();
    rig.json(&["resume", &id, "--yes"]).finishes();
}

#[test]
fn runs_in_place_of_format_1_keep_the_users_files_apart() {
    let (rig, id) = released("in-place");
    rig.sh("mkdir -m 700 uploads; chmod 600 mine.txt");
    let diff = rig.json(&["diff", &id]).result();
    assert_eq!(diff["files"].as_array().unwrap().len(), 2, "{diff}");
    rig.json(&["discard", &id]).exits(0);
    assert_eq!(rig.sh("git status --porcelain"), "?? mine.txt");
    assert_eq!(rig.sh("stat -c %a uploads mine.txt"), "700\n600");
}

#[test]
fn operations_of_format_1_are_undone() {
    for (name, restored) in [
        ("applied", "a * b"),
        ("discarded", "a + b"),
        ("rolled-back", "a + b"),
    ] {
        let (rig, id) = released(name);
        rig.json(&["undo", &id]).exits(0);
        has(rig.get("calc.py"), restored);
        rig.json(&["status", &id]).finishes();
    }
}

#[test]
fn plans_and_schedules_of_format_1_are_migrated() {
    let (rig, id) = released("planning");
    assert_eq!(
        rig.json(&["trace", &id]).events("plan_requested")[0]["then"],
        "workspace-write"
    );
    let schedule = rig.json(&["schedule", "list"]).exits(0).result();
    assert_eq!(schedule["options"]["max_steps"], 7);
    has(schedule["task"].to_string(), "scheduled with [REDACTED:");
    rig.json(&["gc"]).exits(0);
    assert_eq!(
        rig.sh("grep -rl ghp_Ab3d ../state | sed s,.*/,,"),
        "secrets"
    );
}

#[test]
fn a_newer_or_damaged_database_is_named_and_left_untouched() {
    let rig = Rig::new(&[]);
    let path = rig.state.join("codeagent.db");
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch("PRAGMA user_version = 999; CREATE TABLE future (x)")
        .unwrap();
    for (content, message) in [
        (std::fs::read(&path).unwrap(), "newer codeagent"),
        (b"not a database at all".repeat(300), "is damaged"),
    ] {
        std::fs::write(&path, &content).unwrap();
        for arguments in [&["status"][..], &["run", "x"]] {
            has(rig.json(arguments).exits(1).stderr, message);
        }
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
}
