//! The store, on a real database in a temporary folder.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::{Claim, FORMAT_VERSION, Filter, JournalCommit, Store, Survives, Topic};
use crate::domain::{Entry, Event, Millis, Phase, RunId, Summary};

const DATABASE: &str = "codeagent.db";

fn new_store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(&folder.path().join(DATABASE)).unwrap();
    (folder, store)
}

fn id(text: &str) -> RunId {
    RunId::try_from(text.to_owned()).unwrap()
}

fn told(text: &str) -> Event {
    Event::Told {
        text: text.to_owned(),
    }
}

fn entry(seq: u64, text: &str) -> Entry {
    Entry {
        event: told(text),
        seq,
        at: 1000,
    }
}

fn summary(run: &str, status: Phase) -> Summary {
    let summary = json!({
        "type": "result",
        "run_id": run,
        "status": status,
        "kind": "task",
        "task": "Fix the bug.",
        "model": "custom/mock",
        "dir": "/project",
        "workdir": "/project",
        "usage": { "input": 100, "cached": 0, "output": 20 },
        "created_at": "2026-01-01T00:00:00Z",
        "updated_at": "2026-01-01T00:00:00Z",
        "steps": 0,
        "tool_calls": 0,
        "work_ms": 0,
        "files_changed": [],
        "checks": [],
        "test_changes": [],
        "diff": [],
        "not_on_branch": [],
        "plan": [],
        "notes": []
    });
    serde_json::from_value(summary).unwrap()
}

fn commit<'a>(summary: &'a Summary, entries: &'a [Entry]) -> JournalCommit<'a> {
    JournalCommit {
        run: &summary.run_id,
        entries,
        summary: Some(summary),
        delivered: None,
        survives: Survives::Kill,
    }
}

fn add_run(store: &Store, summary: &Summary) {
    store
        .append(&commit(summary, &[entry(1, "start")]))
        .unwrap();
}

fn listed(store: &Store, filter: Filter) -> Vec<String> {
    let rows = store.list(&filter).unwrap();
    rows.iter().map(|row| row.id.to_string()).collect()
}

#[test]
fn entries_are_read_back_in_order_by_another_connection() {
    let (folder, store) = new_store();
    let run = summary("one", Phase::Thinking);
    let entries = [entry(1, "a"), entry(2, "b"), entry(3, "c")];
    store.append(&commit(&run, &entries[..2])).unwrap();
    add_run(&store, &summary("other", Phase::Queued));
    store.append(&commit(&run, &entries[2..])).unwrap();

    let reader = Store::open(&folder.path().join(DATABASE)).unwrap();

    assert_eq!(reader.entries(&id("one"), 0).unwrap(), entries);
    assert_eq!(reader.entries(&id("one"), 2).unwrap(), [entry(3, "c")]);
}

#[test]
fn the_index_has_the_summary_of_the_last_commit() {
    let (_folder, store) = new_store();
    add_run(&store, &summary("one", Phase::Thinking));
    let finished = summary("one", Phase::Finished);

    store
        .append(&commit(&finished, &[entry(2, "done")]))
        .unwrap();

    let row = store.row(&id("one")).unwrap().unwrap();
    assert_eq!(row.status, Phase::Finished);
    assert_eq!(row.summary().unwrap(), finished);
    assert_eq!(listed(&store, Filter::default()), ["one"]);
}

#[test]
fn a_commit_that_fails_changes_neither_journal_nor_index() {
    let (_folder, store) = new_store();
    add_run(&store, &summary("one", Phase::Thinking));
    let finished = summary("one", Phase::Finished);
    let entries = [entry(2, "new"), entry(1, "a number that is taken")];

    let error = store.append(&commit(&finished, &entries)).unwrap_err();

    assert!(
        error.to_string().starts_with("cannot save the run"),
        "{error}"
    );
    assert_eq!(store.entries(&id("one"), 0).unwrap(), [entry(1, "start")]);
    let row = store.row(&id("one")).unwrap().unwrap();
    assert_eq!(row.status, Phase::Thinking);
}

#[test]
fn a_list_is_filtered_ordered_and_limited() {
    let (_folder, store) = new_store();
    add_run(&store, &summary("a", Phase::Finished));
    add_run(&store, &summary("b", Phase::Queued));
    add_run(&store, &summary("c", Phase::Finished));

    let finished = Filter {
        statuses: &[Phase::Finished],
        ..Filter::default()
    };
    let first_two = Filter {
        oldest_first: true,
        limit: Some(2),
        ..Filter::default()
    };

    assert_eq!(listed(&store, finished), ["c", "a"]);
    assert_eq!(listed(&store, first_two), ["a", "b"]);
}

#[test]
fn a_prefix_finds_a_run_only_if_it_is_unique() {
    let (_folder, store) = new_store();
    add_run(&store, &summary("abc1", Phase::Queued));
    add_run(&store, &summary("abd2", Phase::Queued));
    let refusal = |prefix: &str| store.find(prefix).unwrap_err().to_string();

    assert_eq!(store.find("abc").unwrap(), id("abc1"));
    assert_eq!(store.find("codeagent/abd").unwrap(), id("abd2"));
    assert!(refusal("ab").starts_with("`ab` fits several runs"));
    assert_eq!(refusal("x"), "there is no run `x`");
}

#[test]
fn a_batch_counts_what_its_other_runs_have_spent() {
    let (_folder, store) = new_store();
    for (run, batch) in [
        ("a", "ours"),
        ("b", "ours"),
        ("c", "ours"),
        ("d", "another"),
    ] {
        let mut member = summary(run, Phase::Finished);
        member.batch = Some(batch.to_owned());
        member.cost_usd = Some(0.25);
        add_run(&store, &member);
    }

    assert_eq!(store.batch_spent("ours", &id("a")).unwrap(), (240, 0.5));
}

#[test]
fn an_event_waits_in_the_inbox_until_a_commit_delivers_it() {
    let (_folder, store) = new_store();
    let run = summary("one", Phase::Thinking);
    store.post(&id("one"), &told("first")).unwrap();
    store.post(&id("one"), &told("second")).unwrap();
    assert_eq!(store.runs_with_mail().unwrap(), [id("one")]);
    let waiting = store.inbox(&id("one")).unwrap();
    assert_eq!(waiting, [(1, told("first")), (2, told("second"))]);

    let entries = [entry(1, "first")];
    let mut delivery = commit(&run, &entries);
    delivery.delivered = Some(1);
    store.append(&delivery).unwrap();

    assert_eq!(store.inbox(&id("one")).unwrap(), [(2, told("second"))]);
}

#[test]
fn a_claim_is_exclusive_until_it_is_dropped() {
    let folder = TempDir::new().unwrap();
    let run = folder.path().join("run");
    assert!(!Claim::is_held(&run));

    let claim = Claim::take(&run).unwrap().unwrap();
    assert!(Claim::is_held(&run));
    assert!(Claim::take(&run).unwrap().is_none());

    drop(claim);
    assert!(!Claim::is_held(&run));
    assert!(Claim::take(&run).unwrap().is_some());
}

#[test]
fn facts_are_set_changed_and_removed_within_their_topic() {
    let (_folder, store) = new_store();
    store.set_fact(Topic::Pace, "b", 2_u32).unwrap();
    store.set_fact(Topic::Pace, "a", 1_u32).unwrap();
    store.set_fact(Topic::Schedule, "a", 9_u32).unwrap();
    assert_eq!(store.facts::<u32>(Topic::Pace).unwrap(), [1, 2]);

    let removed = store.change_fact(Topic::Pace, "a", |slot: &mut Option<u32>| slot.take());

    assert_eq!(removed.unwrap(), Some(1));
    assert_eq!(store.fact::<u32>(Topic::Pace, "a").unwrap(), None);
    assert_eq!(store.fact::<u32>(Topic::Schedule, "a").unwrap(), Some(9));
}

#[test]
fn only_the_older_facts_of_one_topic_are_forgotten() {
    let (_folder, store) = new_store();
    store.set_fact(Topic::Pace, "a", 1_u32).unwrap();
    store.set_fact(Topic::Schedule, "a", 2_u32).unwrap();

    store.forget_facts(Topic::Pace, Millis::MAX).unwrap();
    store.forget_facts(Topic::Schedule, 0).unwrap();

    assert_eq!(store.fact::<u32>(Topic::Pace, "a").unwrap(), None);
    assert_eq!(store.fact::<u32>(Topic::Schedule, "a").unwrap(), Some(2));
}

/// Why a database with these bytes is refused. It has to be left as it is.
fn refusal_of(bytes: &[u8]) -> String {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(DATABASE);
    fs::write(&path, bytes).unwrap();
    let Err(error) = Store::open(&path) else {
        panic!("the database was opened");
    };
    assert_eq!(fs::read(&path).unwrap(), bytes);
    error.to_string()
}

#[test]
fn a_newer_format_is_refused() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(DATABASE);
    let newer = FORMAT_VERSION as i64 + 1;
    let connection = rusqlite::Connection::open(&path).unwrap();
    connection
        .pragma_update(None, "user_version", newer)
        .unwrap();
    drop(connection);

    let refusal = refusal_of(&fs::read(&path).unwrap());

    let expected = format!("was written by a newer codeagent (format {newer};");
    assert!(refusal.contains(&expected), "{refusal}");
}

#[test]
fn a_damaged_database_is_refused() {
    let refusal = refusal_of("no database ".repeat(100).as_bytes());

    assert!(refusal.contains("is damaged"), "{refusal}");
}
