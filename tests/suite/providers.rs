//! Replies that go wrong, and servers that are local.

use crate::support::*;

#[test]
fn a_cut_truncated_silent_or_empty_reply_runs_nothing_and_is_retried() {
    let faults: [fn(&Request) -> Response; 5] = [
        |request| request.answer(&shell("touch half")).cut(),
        |request| Response {
            body: request
                .answer(&shell("touch half"))
                .body
                .replace("\"stop\"", "\"length\""),
            ..request.answer(&done())
        },
        |request| Response {
            stalls: true,
            ..request.answer(&shell("touch half")).cut()
        },
        |request| request.answer(&say(" ")),
        |_| Response::error(400, "tool_use_failed: bad JSON"),
    ];
    for fault in faults {
        let rig = Rig::new(CALCULATOR);
        rig.settings("limits.first_token_timeout = '2s'");
        let mut first = true;
        rig.model.serve(move |request| {
            if std::mem::take(&mut first) {
                fault(request)
            } else {
                request.follow(&[fix(), done()])
            }
        });
        let run = rig.json(&["run", "x"]).finishes();
        assert_eq!(
            (
                run.events("model_failed").len(),
                &run.result()["files_changed"]
            ),
            (1, &json!(["calc.py"]))
        );
    }
}

#[test]
fn empty_replies_never_count_as_done() {
    Rig::new(CALCULATOR)
        .run([fix(), say("")], &[])
        .ends("failed empty_reply", 1);
}

#[test]
fn a_call_sent_as_text_runs_under_the_usual_permissions() {
    let rig = Rig::new(CALCULATOR);
    let as_text = |command: &str| {
        say(&format!(
            "<tool_call>{}</tool_call>",
            json!({"name": "shell", "arguments": {"command": command}})
        ))
    };
    let script = [as_text("echo ran"), as_text("sudo ls"), done()];
    rig.model
        .serve(move |request| request.answer(&script[request.results().len()]));
    rig.json(&["run", "x", "--no-verify"]).exits(0);
    let results = rig.model.last().results();
    assert!(
        results[0] == "ran" && results[1].starts_with("Denied"),
        "{results:?}"
    );
}

#[test]
fn each_wire_format_completes_a_round_trip_with_its_own_headers() {
    for (model, path, header, stream, result) in [
        (
            "groq/m",
            "chat/completions",
            "authorization: Bearer",
            "chat",
            "\"role\":\"tool\"",
        ),
        (
            "openai/m",
            "responses",
            "authorization: Bearer",
            "responses",
            "function_call_output",
        ),
        (
            "anthropic/m",
            "messages",
            "x-api-key:",
            "messages",
            "tool_result",
        ),
    ] {
        let rig = Rig::new(&[]).with("CODEAGENT_MODEL", model);
        let body = std::fs::read_to_string(fixture(&format!("streams/{stream}.sse"))).unwrap();
        rig.model.serve(move |_| Response {
            status: 200,
            body: body.clone(),
            ..Response::default()
        });
        assert_eq!(
            rig.json(&["run", "x", "--max-steps", "2"])
                .exits(4)
                .result()["files_changed"],
            json!(["hello.txt"])
        );
        let request = rig.model.last();
        assert_eq!(request.path, format!("/v1/{path}"));
        has(&request.head, &format!("{header} {KEY}"));
        for part in [result, "Wrote hello.txt"] {
            has(&request.raw, part);
        }
    }
}

/// Every local provider's address is the test's own server, so nothing else is asked.
fn without_a_model() -> Rig {
    let mut rig = Rig::new(&[]);
    rig.env
        .retain(|name, _| !name.starts_with("CODEAGENT_") || name == "CODEAGENT_HOME");
    rig.settings(
        &["ollama", "llamacpp", "lmstudio", "vllm", "mistral"]
            .map(|name| format!("providers.{name}.base_url = '{}/v1'\n", rig.model.origin))
            .concat(),
    );
    rig.model.serve(|request| {
        if request.path.ends_with("completions") {
            request.answer(&done())
        } else {
            Response::error(404, "no")
        }
    });
    rig
}

#[test]
fn one_key_is_enough_and_none_gets_the_exact_steps() {
    let rig = without_a_model();
    has(
        rig.text(&["run", "x"]).exits(2).stderr,
        "export CODEAGENT_MODEL=custom/NAME",
    );
    rig.put(".env", "\u{feff}export MISTRAL_API_KEY=\"from-dot-env\"\r\nCODEAGENT_BASE_URL=http://example.invalid\r\n");
    has(
        rig.text(&["run", "x", "-m", "mistral/m"]).exits(2).stderr,
        "codeagent trust",
    );
    rig.text(&["trust"]).exits(0);
    has(
        rig.text(&["run", "x", "--no-verify"]).exits(0).stdout,
        "Using mistral/mistral-large-latest, as MISTRAL_API_KEY is in the .env",
    );
    has(rig.model.last().head, "Bearer from-dot-env");
    lacks(
        rig.text(&["key", "status"]).stdout + &rig.text(&["doctor"]).stdout,
        "from-dot-env",
    );
}

#[test]
fn ollama_is_found_and_its_real_window_is_respected() {
    let rig = without_a_model();
    let mut loaded = false;
    rig.model.serve(move |request| {
        loaded |= request.path == "/api/generate";
        let body = match request.path.as_str() {
            "/v1/models" => json!({"data": [{"id": "nomic-embed-text"}, {"id": "small:latest"}]}),
            "/api/ps" if loaded => {
                json!({"models": [{"name": "small:latest", "context_length": 5000}]})
            }
            "/v1/chat/completions" => return request.answer(&done()),
            _ => json!({}),
        };
        Response {
            status: 200,
            body: body.to_string(),
            ..Response::default()
        }
    });
    let output = rig.text(&["run", "x", "--no-verify"]).exits(0).stdout;
    for part in [
        "Using ollama/small:latest",
        "window of 5000 tokens",
        "OLLAMA_CONTEXT_LENGTH",
    ] {
        has(&output, part);
    }
    assert_eq!(rig.model.last().body["max_tokens"], 1000);
}

#[test]
fn proxy_variables_are_honoured() {
    let rig = Rig::new(&[]).with("CODEAGENT_BASE_URL", "http://model.invalid/v1");
    let proxy = rig.model.origin.clone();
    let rig = rig.with("HTTP_PROXY", proxy);
    rig.run([done()], &["--no-verify"]).exits(0);
    assert_eq!(
        rig.model.last().path,
        "http://model.invalid/v1/chat/completions"
    );
}
