//! The shell, jobs, sub-agents and the web, through real runs.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

#[test]
fn a_shell_keeps_no_state_and_never_waits_for_a_person() {
    let rig = Rig::new(&[("dir/a.txt", "a")])
        .with("GIT_EDITOR", "vim")
        .with("PAGER", "less");
    let results = rig.results(
        [
            shell("cd dir; export A=1"),
            shell("ls; echo \"[$A]\""),
            shell("cat; read x; echo closed; (: </dev/tty) 2>/dev/null || echo no tty"),
            shell("echo b > b; git add b; git commit; git log"),
        ],
        &[],
    );
    assert_eq!(results[1..3], ["dir\n[]", "closed\nno tty"]);
    has(&results[3], "empty commit message");
}

#[test]
fn long_binary_and_coloured_output_reaches_the_model_as_bounded_text() {
    let rig = Rig::new(&[]);
    let script = [
        shell("echo first; yes 漢字é | head -c 3000006; echo last"),
        shell("head -c 100000 /dev/urandom"),
        shell("printf '\\033[31mred\\033[0m\\n10%%\\r50%%\\r100%%\\n'"),
    ];
    rig.model.serve(move |request| {
        match request
            .results()
            .first()
            .and_then(|result| result.split("all of it is in ").nth(1)?.split(' ').next())
        {
            Some(log) if request.turn() == 3 => request.answer(&call(
                "read_file",
                json!({"path": log, "offset": 200_000, "limit": 1}),
            )),
            _ => request.follow(&[&script[..], &[done()]].concat()),
        }
    });
    rig.json(&["run", "x", "--no-verify"]).exits(0);
    let results = rig.model.last().results();
    assert!(
        results[0].starts_with("first")
            && results[0].ends_with("last")
            && results.iter().all(|result| result.len() < 17_000)
    );
    assert_eq!(results[2], "red\n100%");
    has(&results[3], "200000\t漢字é");
}

#[test]
fn background_jobs_are_listed_read_awaited_and_stopped() {
    let rig = Rig::new(&[]);
    let stray = rig.scratch("server");
    let job = |request: &Request, index: usize, action: &str| {
        let id: u64 = request.results()[index]
            .rsplit("job ")
            .next()
            .unwrap()
            .trim_end_matches(']')
            .parse()
            .unwrap();
        call("job", json!({"id": id, "action": action}))
    };
    rig.model.serve(move |request| {
        request.answer(&match request.turn() {
            0 => shell(&format!("(exec -a {stray} sleep 600) & echo ok")),
            1 => call(
                "shell",
                json!({"command": "echo begun; sleep 1; echo built; exit 3", "background": true}),
            ),
            2 => call("job", json!({})),
            3 => job(request, 1, "wait"),
            4 => job(request, 0, "stop"),
            5 => shell(&format!("pgrep -fc '^{stray}'")),
            _ => done(),
        })
    });
    rig.json(&["run", "x", "--no-verify"]).exits(0);
    let results = rig.model.last().results();
    assert!(
        results[0].starts_with("ok\n[what it started goes on as job")
            && results[2].lines().count() == 2,
        "{results:?}"
    );
    assert!(
        results[3].ends_with("built\n[exit 3]") && results[5].starts_with('0'),
        "{results:?}"
    );
    assert_eq!(rig.model.requests().len(), 7, "waiting costs no request");
}

#[test]
fn malformed_calls_get_short_errors_and_never_run() {
    let rig = Rig::new(&[]);
    let results = rig.results(
        [
            call("shel", json!({})),
            call("shell", json!("{\"command\": \"touch ran")),
            call("shell", json!({"command": "touch ran", "timeout": "soon"})),
        ],
        &["--in-place"],
    );
    let parts = ["Did you mean shell?", "not valid JSON", "`timeout`"];
    for (part, result) in parts.iter().zip(&results) {
        has(result, part);
    }
    assert!(!rig.repo.join("ran").exists());
    assert_eq!(
        rig.model.last().messages()[4]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
}

#[test]
fn calls_of_one_turn_keep_their_order_and_what_was_read_survives_a_resume() {
    let rig = Rig::new(&[("a.txt", "1 2")]);
    let turn = edit("a.txt", "1", "one")
        .and(edit("a.txt", "2", "two"))
        .and(read("a.txt"))
        .and(read(".env"))
        .and(read("a.txt"));
    let id = rig
        .run(
            [turn, write("a.txt", "new"), done()],
            &[
                "--in-place",
                "--no-verify",
                "--on-ask",
                "deny",
                "--max-steps",
                "1",
            ],
        )
        .exits(4)
        .id();
    rig.json(&["resume", &id, "--max-steps", "9"]).exits(0);
    assert_eq!(
        (
            rig.model.last().results()[4].trim(),
            rig.get("a.txt").as_str()
        ),
        ("1\tone two", "new")
    );
}

#[test]
fn the_plan_shows_in_status_and_an_unattended_question_is_handed_back() {
    let rig = Rig::new(&[]);
    let results = rig.results(
        [
            call(
                "plan",
                json!({"items": [{"step": "look", "status": "done"}, {"step": "fix"}]}),
            ),
            call("ask_user", json!({"question": "Which?"})),
        ],
        &[],
    );
    has(&results[1], "state your assumption");
    has(
        rig.text(&["status", &rig.latest()]).stdout,
        "[x] look\n  [ ] fix",
    );
}

fn is_child(request: &Request) -> bool {
    request.raw.contains("You are a sub-agent")
}

fn agent(role: &str, task: &str) -> Turn {
    call("agent", json!({"role": role, "task": task}))
}

#[test]
fn read_only_sub_agents_run_side_by_side_on_the_cheap_model_and_cannot_nest() {
    let rig = Rig::new(CALCULATOR);
    rig.settings("cheap_model = 'custom/cheap'");
    let arrived = AtomicUsize::new(0);
    rig.model.serve(move |request| match is_child(request) {
        // Each is turned away until the other has come too.
        true if request.turn() == 0
            && arrived.fetch_or(if request.raw.contains("Task A") { 1 } else { 2 }, SeqCst)
                != 3 =>
        {
            Response::error(503, "wait")
        }
        true => request.follow(&[
            fix().and(agent("explorer", "deeper")),
            say(&format!("Report: {:?}", request.results())),
        ]),
        false => request.follow(&[
            agent("explorer", "Task A").and(agent("explorer", "Task B")),
            done(),
        ]),
    });
    let run = rig.json(&["run", "Parent task", "--no-verify"]).exits(0);
    for report in rig.model.last().results() {
        assert!(
            report.contains("Denied") && report.contains("has no tool agent"),
            "{report}"
        );
    }
    assert!(
        rig.model
            .requests()
            .iter()
            .filter(|request| is_child(request))
            .all(|request| {
                request.body["model"] == "cheap" && !request.raw.contains("Parent task")
            })
    );
    assert_eq!(
        (&run.result()["steps"], rig.json(&["status"]).lines().len()),
        (&json!(6), 1)
    );
}

#[test]
fn a_sub_agent_resumes_with_its_parent_and_shares_its_budget() {
    let rig = Rig::new(CALCULATOR);
    let started = rig.scratch("started");
    let go = rig.scratch("go");
    let child = [
        shell(&format!(
            "echo x >> {started}; until [ -e {go} ]; do sleep 0.02; done"
        )),
        fix(),
        say("Fixed."),
    ];
    rig.model.serve(move |request| {
        if is_child(request) {
            request.follow(&child)
        } else {
            request.follow(&[agent("worker", "Fix."), done()])
        }
    });
    rig.signal_when(&["run", "x"], Signal::KILL, || Path::new(&started).exists());
    rig.put("../../scratch/go", "");
    rig.json(&["resume", "--last"]).finishes();
    assert_eq!(
        (rig.get("../../scratch/started"), rig.model.requests().len()),
        ("x\n".into(), 5)
    );
    rig.model.serve(|request| {
        if is_child(request) {
            request.answer(&shell(&format!("echo {}", request.turn())))
        } else {
            request.answer(&agent("worker", "Never end."))
        }
    });
    rig.json(&["run", "x", "--max-steps", "6"])
        .ends("stopped steps", 4);
    assert_eq!(rig.model.requests().len(), 5 + 6);
}

#[test]
fn skills_and_roles_load_on_demand_and_a_repositorys_need_trust() {
    let rig = Rig::new(&[
        (
            ".claude/skills/release/SKILL.md",
            "---\r\nname: release\r\ndescription: >\r\n  Cut a release: all of it\r\n---\r\nRelease steps.",
        ),
        (
            ".claude/agents/critic.md",
            "---\ntools: Read, Grep\nmodel: custom/other\n---\nBe harsh.",
        ),
    ]);
    rig.put(
        "../.agents/skills/mine/SKILL.md",
        "---\ndescription: My own\n---\nMy steps.",
    );
    has(
        &rig.results(
            [read(&format!(
                "{}/.agents/skills/mine/SKILL.md",
                rig.home.display()
            ))],
            &[],
        )[0],
        "My steps.",
    );
    let first = &rig.model.requests()[0].raw;
    assert!(
        first.contains("mine: My own")
            && !first.contains("My steps.")
            && !first.contains("Cut a release")
            && !first.contains("critic")
    );
    rig.text(&["trust"]).exits(0);
    rig.model.serve(|request| {
        if is_child(request) {
            request.answer(&say("Bad."))
        } else {
            request.follow(&[agent("critic", "Judge."), done()])
        }
    });
    rig.json(&["run", "x", "--no-verify"]).exits(0);
    has(&rig.model.last().raw, "release: Cut a release: all of it");
    let child = rig.model.requests().into_iter().find(is_child).unwrap();
    assert!(
        child.raw.contains("Be harsh.")
            && child.tools() == ["read_file", "grep"]
            && child.body["model"] == "other"
    );
}

#[test]
fn web_fetch_asks_per_domain_and_keeps_off_local_addresses_unless_allowed() {
    let rig = Rig::new(&[]);
    let site = Model::start();
    let other = Model::start();
    let elsewhere = other.origin.clone();
    site.serve(move |request| match request.path.as_str() {
        "/away" => Response {
            status: 302,
            ..Response::default()
        }
        .with("location", &elsewhere),
        "/moved" => Response {
            status: 302,
            ..Response::default()
        }
        .with("location", "/page"),
        _ => Response {
            status: 200,
            body: format!(
                "<script>no</script><h1>Title</h1>{}",
                "<p>text</p>".repeat(50_000)
            ),
            ..Response::default()
        }
        .with("content-type", "text/html"),
    });
    let fetch = |path: &str| {
        call(
            "web_fetch",
            json!({"url": format!("{}{path}", site.origin)}),
        )
    };
    rig.run([fetch("/page"), done()], &[])
        .ends("waiting_approval", 5);
    has(
        &rig.results([fetch("/page")], &["--yes"])[0],
        "private or local address",
    );
    assert!(site.requests().is_empty());
    rig.settings(&format!(
        "permissions.allow = ['web_fetch(127.0.0.1)']\nweb.private_hosts = ['{}']",
        site.origin.trim_start_matches("http://")
    ));
    let results = rig.results([fetch("/moved"), fetch("/away")], &[]);
    assert!(results[0].starts_with("# Title\n\ntext") && results[0].len() < 50_000);
    assert!(results[1].contains("private or local address") && other.requests().is_empty());
}

#[test]
fn web_search_is_offered_only_with_its_key() {
    let rig = Rig::new(&[]);
    let serper = Model::start();
    serper.serve(|_| Response {
        status: 200,
        body: json!({"organic": [{"title": "T", "link": "L", "snippet": "S"}]}).to_string(),
        ..Response::default()
    });
    rig.settings(&format!("web.search_url = '{}'", serper.origin));
    let search = || [call("web_search", json!({"query": "q"}))];
    has(&rig.results(search(), &["--yes"])[0], "There is no tool");
    assert_eq!(
        rig.with("SERPER_API_KEY", "serper-key")
            .results(search(), &["--yes"])[0]
            .trim(),
        "T\nL\nS"
    );
    has(serper.last().head, "x-api-key: serper-key");
}

#[test]
fn a_python_body_that_lost_its_indentation_is_a_syntax_error() {
    let results =
        Rig::new(CALCULATOR).results([edit("calc.py", "    return a * b", "return 0")], &[]);
    has(&results[0], "New syntax error");
}
