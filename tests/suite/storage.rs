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
        .run(script(), &["--in-place"])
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
    rig.sh(&format!("tar -C ../state --owner=0 --group=0 --numeric-owner -czf {}/checkpoints.tar.gz runs/{id}/checkpoints", folder.display()));
}

fn move_home(database: &rusqlite::Connection, from: &str, to: &str) {
    for statement in [
        "UPDATE events SET body = replace(body, ?1, ?2)",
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
        rig.sh(&format!("sed -i 's/a \\* b/a - b/' calc.py; cd ../state; cp {0}/codeagent.db .; chmod u+w codeagent.db; tar xzf {0}/checkpoints.tar.gz", fixture(&format!("store/{version}")).display()));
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
