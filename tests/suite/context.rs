//! What requests hold, and what they cost.

use crate::support::*;

const SMALL: &str = "[models.'custom/mock']\ncontext_window = 8192\n";
const TASK: &str = "Keep   this task — word for word.";

fn extends(before: &Request, after: &Request) -> bool {
    after.raw.starts_with(before.raw.trim_end_matches("]}"))
}

#[test]
fn the_first_request_is_small_and_smaller_still_in_the_lean_profile() {
    let rig = Rig::new(CALCULATOR);
    for (settings, bytes_max) in [("", 7500), (SMALL, 4500)] {
        rig.settings(settings);
        rig.run([done()], &[]);
        let request = rig
            .model
            .requests()
            .into_iter()
            .rfind(|request| request.turn() == 0)
            .unwrap();
        assert!(
            request.raw.len() <= bytes_max,
            "{} bytes",
            request.raw.len()
        );
        assert_eq!(
            request.tools()[..6],
            [
                "shell",
                "read_file",
                "write_file",
                "edit_file",
                "grep",
                "glob"
            ]
        );
    }
    rig.settings("");
    insta::assert_snapshot!(rig.text(&["system-prompt"]).stdout);
}

#[test]
fn every_request_extends_the_one_before_across_resumes_and_changes() {
    let rig = Rig::new(CALCULATOR);
    let id = rig
        .run(
            [
                shell("touch new.txt"),
                read("calc.py"),
                done(),
                fix(),
                done(),
            ],
            &["--max-steps", "1"],
        )
        .exits(4)
        .id();
    rig.sh("echo rules > AGENTS.md; git add -A; git commit -qm more");
    rig.json(&[
        "resume",
        &id,
        "A word.",
        "--max-steps",
        "2",
        "--permission-mode",
        "ask",
    ])
    .exits(4);
    rig.json(&["resume", &id, "--max-steps", "9", "--yes"])
        .finishes();
    assert!(
        rig.model
            .requests()
            .windows(2)
            .all(|pair| extends(&pair[0], &pair[1]))
    );
}

#[test]
fn three_hundred_large_steps_fit_a_small_window_and_what_matters_survives() {
    let rig = Rig::new(&[
        ("AGENTS.md", "Root rules."),
        ("inner/CLAUDE.md", "Inner rules."),
        ("inner/a.txt", "a"),
    ]);
    rig.settings(&format!("cheap_model = 'custom/cheap'\n{SMALL}"));
    let plan = call(
        "plan",
        json!({"items": [{"step": "the one step", "status": "doing"}]}),
    );
    let opening = [
        plan,
        read("inner/a.txt"),
        call("shell", json!({"command": "sleep 600", "background": true})),
        shell("echo the $((6 * 7)) failure; false"),
    ];
    let script: Vec<_> = opening
        .into_iter()
        .chain((4..300).map(|n| shell(&format!("seq {n} 20000"))))
        .chain([read("output:4"), done()])
        .collect();
    rig.model.serve(move |request| {
        let too_long = request.body["model"] == "mock"
            && request.tokens() + request.body["max_tokens"].as_u64().unwrap() as usize > 8192;
        if too_long {
            Response::error(400, "this would have been too long")
        } else {
            request.follow(&script)
        }
    });
    let id = rig
        .json(&["run", TASK, "--no-verify", "--max-steps", "1"])
        .exits(4)
        .id();
    let run = rig
        .json(&["resume", &id, "My correction.", "--max-steps", "400"])
        .exits(0);
    for part in [
        TASK,
        "My correction.",
        "Root rules.",
        "Inner rules.",
        "[>] the one step",
        "is running: sleep 600",
        "the 42 failure",
        "A summary.",
    ] {
        has(&rig.model.last().raw, part);
    }
    let (summaries, turns): (Vec<_>, Vec<_>) = rig
        .model
        .requests()
        .into_iter()
        .partition(|request| request.tools().is_empty());
    assert!(
        summaries
            .iter()
            .all(|request| request.body["model"] == "cheap")
    );
    let compactions = run.events("compacted");
    let breaks = turns
        .windows(2)
        .filter(|pair| !extends(&pair[0], &pair[1]))
        .count();
    assert!(
        breaks <= compactions.len() && breaks < 100,
        "{breaks} breaks of the cache"
    );
    for tier in ["mask", "summary"] {
        assert!(compactions.iter().any(|event| event["tier"] == tier));
    }
}

#[test]
fn an_overflow_compacts_and_retries_even_if_no_summary_can_be_had() {
    for message in [
        "This model's maximum context length is 6000 tokens.",
        "context_length_exceeded",
    ] {
        let rig = Rig::new(&[]);
        let script: Vec<_> = (0..12)
            .map(|n| {
                write(&format!("{n}.txt"), &"x ".repeat(9000)).and(shell(&format!("seq {n} 9000")))
            })
            .chain([read("output:3"), done()])
            .collect();
        rig.model.serve(move |request| {
            if request.tokens() > 6000 || request.tools().is_empty() {
                Response::error(400, message)
            } else {
                request.follow(&script)
            }
        });
        rig.json(&["run", TASK, "--no-verify"]).exits(0);
        has(&rig.model.last().raw, TASK);
        has(rig.model.last().results().last().unwrap(), "1\t0\n2\t1\n");
    }
}

#[test]
fn a_history_that_cannot_shrink_enough_fails_after_a_few_tries_and_stays_whole() {
    let rig = Rig::new(&[]);
    let script = [shell("seq 3000"), shell("seq 2 3000"), done()];
    let early = script.clone();
    rig.model.serve(move |request| {
        if request.turn() == 2 {
            Response::error(413, "request_too_large")
        } else {
            request.follow(&early)
        }
    });
    let id = rig
        .json(&["run", TASK, "--no-verify"])
        .ends("failed too_large", 1)
        .id();
    assert!(rig.model.requests().len() < 20);
    has(rig.json(&["trace", &id]).stdout, "2999\\n3000");
    rig.model.script(script);
    rig.json(&["resume", &id]).exits(0);
}

#[test]
fn instructions_preferences_and_memory_reach_the_prompt() {
    let rig = Rig::new(&[
        ("CLAUDE.md", "Fallback rules."),
        ("app/AGENTS.md", "App rules."),
        ("app/CLAUDE.md", "Shadowed."),
    ]);
    rig.put(
        "../state/AGENTS.md",
        "\u{feff}My preferences.\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    rig.results(
        (0..30)
            .map(|n| {
                call(
                    "remember",
                    json!({"text": format!("Fact {n}. {}", "x".repeat(300))}),
                )
            })
            .collect::<Vec<_>>(),
        &[],
    );
    let prompt = rig.text(&["-C", "app", "system-prompt"]).stdout;
    for part in [
        "Fallback rules.",
        "App rules.",
        "My preferences.\n",
        "Fact 29.",
    ] {
        has(&prompt, part);
    }
    for part in ["Shadowed.", "Fact 1."] {
        lacks(&prompt, part);
    }
    rig.sh("rm CLAUDE.md; ln -s ../.gitconfig CLAUDE.md");
    lacks(rig.text(&["system-prompt"]).stdout, "example.invalid");
    assert_eq!(rig.sh("git status --porcelain"), " T CLAUDE.md");
}

#[test]
fn cost_is_counted_per_step_and_unknown_without_a_price() {
    let rig = Rig::new(&[]);
    assert_eq!(
        rig.run([done()], &["--no-verify"]).result()["cost_usd"],
        Value::Null
    );
    rig.settings("[models.'custom/*']\nprice = { input = 0, output = 1000 }");
    let run = rig.run([shell("true"), done()], &["--no-verify"]);
    assert_eq!(
        (
            &run.events("model_replied")[0]["cost_usd"],
            &run.result()["cost_usd"]
        ),
        (&json!(0.02), &json!(0.04))
    );
}
