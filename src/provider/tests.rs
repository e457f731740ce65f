//! Tests of the wire formats, the classes of errors and pacing, on recorded and mutated streams.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

use super::headers::{Allowance, LimitGauge};
use super::json::{items, text};
use super::*;
use crate::domain::ErrorClass::*;
use crate::domain::*;
use crate::exec::Interrupt;

type ReadOutcome = Result<Completion, ModelError>;
/// 2027-01-01T00:00:00Z.
const NOW: Millis = 1_798_761_600_000;
const RECORDED: [(Wire, &str); 3] = [
    (Wire::Chat, include_str!("../../fixtures/streams/chat.sse")),
    (
        Wire::Responses,
        include_str!("../../fixtures/streams/responses.sse"),
    ),
    (
        Wire::Messages,
        include_str!("../../fixtures/streams/messages.sse"),
    ),
];
/// A thought, the words "é✓" and a call, one event to a line, and what has to be echoed of them.
#[rustfmt::skip]
const THOUGHTFUL: [(Wire, &str, &str); 3] = [
    (
        Wire::Chat,
        concat!(
            r#"{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"h"}]}}]}
        {"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"m"},"#,
            r#"{"type":"reasoning.encrypted","data":"SEALED"}]}}]}
        {"choices":[{"delta":{"content":"é✓","tool_calls":[{"index":0,"id":"c1","#,
            r#""function":{"name":"f","arguments":"{}"}}]},"finish_reason":"tool_calls"}]}"#,
        ),
        concat!(
            r#""reasoning_details":[{"type":"reasoning.text","index":0,"text":"hm"},"#,
            r#"{"type":"reasoning.encrypted","data":"SEALED"}]"#,
        ),
    ),
    (
        Wire::Responses,
        concat!(
            r#"{"type":"response.output_item.done","item":{"type":"reasoning","id":"rs_1","#,
            r#""summary":[],"encrypted_content":"SEALED"}}
        {"type":"response.output_item.done","item":{"type":"message","id":"msg_1","#,
            r#""content":[{"type":"output_text","text":"é✓"}]}}
        {"type":"response.output_item.done","item":{"type":"function_call","id":"fc_1","#,
            r#""call_id":"c1","name":"f","arguments":"{}"}}
        {"type":"response.completed","response":{}}"#,
        ),
        r#"{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"SEALED"}"#,
    ),
    (Wire::Messages, r#"{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}
        {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"SEALED"}}
        {"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}
        {"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"é✓"}}
        {"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"c1","name":"f","input":{}}}
        {"type":"message_delta","delta":{"stop_reason":"tool_use"}}"#,
     r#"{"type":"thinking","thinking":"","signature":"SEALED"}"#),
];

fn model(wire: Wire) -> Model {
    Model {
        provider: "p".into(),
        name: "m".into(),
        wire,
        ..Model::default()
    }
}

fn prompt() -> Prompt {
    let tool = ToolSchema {
        name: "f".into(),
        description: "d".into(),
        parameters: json!({}),
    };
    Prompt {
        system: "system".into(),
        tools: vec![tool],
    }
}

fn sse(lines: &str) -> String {
    lines
        .lines()
        .map(|line| format!("data: {}\n\n", line.trim()))
        .collect()
}

fn read_showing(wire: Wire, chunks: &[&[u8]], show: &mut dyn FnMut(Delta<'_>)) -> ReadOutcome {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let bytes = futures_util::stream::iter(chunks.iter().copied().map(Ok::<_, std::io::Error>));
    let patience = Duration::from_hours(1);
    runtime.block_on(http::read_stream(
        bytes,
        &model(wire),
        (patience, patience),
        show,
    ))
}

fn read(wire: Wire, stream: impl AsRef<[u8]>) -> ReadOutcome {
    read_showing(wire, &[stream.as_ref()], &mut |_| {})
}

fn chat_stream(deltas: impl IntoIterator<Item = Value>) -> String {
    let event = |delta: Value| sse(&json!({"choices": [{"delta": delta}]}).to_string());
    let stop = sse(r#"{"choices":[{"finish_reason":"stop"}]}"#);
    deltas.into_iter().map(event).chain([stop]).collect()
}

fn with_request<T>(model: &Model, history: &[Message], work: impl FnOnce(&Request) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let interrupt = &Interrupt::open(&folder.path().join("signal")).unwrap();
    let history: &Vec<_> = &history.iter().cloned().map(Arc::new).collect();
    let run = &RunId::try_from("run1".to_owned()).unwrap();
    let limits = &Limits::default();
    let prompt = &prompt();
    let compaction = &Compaction::default();
    work(&Request {
        model,
        prompt,
        history,
        compaction,
        epoch: 0,
        run,
        limits,
        interrupt,
    })
}

fn settled(stream: &str, history: &[Message]) -> Result<Reply, ModelError> {
    let completion = read(Wire::Chat, stream)?;
    Ok(with_request(&model(Wire::Chat), history, |request| {
        completion.settle(request)
    })?
    .reply)
}

fn built(kept: &mut body::Body, model: &Model, history: &[Message]) -> Value {
    let build = |request: &Request| kept.build(http::format_of(model.wire), request);
    serde_json::from_slice(&with_request(model, history, build)).unwrap()
}

fn sent(model: &Model, history: &[Message]) -> Value {
    built(&mut body::Body::default(), model, history)
}

/// The task, a turn with one call, its result, and a person's next words.
fn round_trip(reply: Reply) -> Vec<Message> {
    let user = |text: &str| Message::User {
        text: text.into(),
        images: Vec::new(),
    };
    let call = reply.calls[0].id.clone();
    let result = Message::Tool {
        call,
        output: "ok".into(),
        failed: false,
        images: Vec::new(),
    };
    vec![
        user("task"),
        Message::Assistant(reply),
        result,
        user("more"),
    ]
}

fn calls(reply: &Reply) -> String {
    let call = |call: &ToolCall| format!("{}{}", call.name, call.arguments);
    reply.calls.iter().map(call).collect::<Vec<_>>().join(" ")
}

fn header_map(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs
        .iter()
        .map(|&(key, value)| (HeaderName::from_static(key), value.parse().unwrap()))
        .collect()
}

#[test]
fn a_recorded_stream_gives_its_call_and_cut_anywhere_gives_all_of_it_or_none() {
    for ((wire, stream), cached) in RECORDED.into_iter().zip([0, 815, 815]) {
        let Completion { reply, usage } = read(wire, stream).unwrap();
        assert_eq!(
            calls(&reply),
            r#"write_file{"path": "hello.txt", "content": "hello"}"#
        );
        assert_eq!(
            usage,
            Some(Usage {
                input: 816,
                cached,
                output: 39,
                cache_written: 0
            })
        );
        for end in 0..stream.len() {
            match read(wire, &stream.as_bytes()[..end]) {
                Ok(cut) => assert_eq!(cut.reply, reply, "{wire:?} at {end}"),
                Err(error) => assert_eq!(error.class, Network, "{wire:?} at {end}"),
            }
        }
    }
}

#[test]
#[rustfmt::skip]
fn a_reply_that_ends_badly_is_an_error_whatever_came_before() {
    for (at, ending, class) in [
        (0, "[DONE]", Network),
        (0, r#"{"choices":[{"finish_reason":"length"}]}"#, Truncated),
        (0, r#"{"choices":[{"finish_reason":"error"}]}"#, Overloaded),
        (0, r#"{"x_groq":{"error":{"code":"tool_use_failed"}}}"#, BadCall),
        (1, r#"{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}}"#,
         Truncated),
        (1, r#"{"type":"response.incomplete","response":{"status":"incomplete"}}"#, Truncated),
        (1, r#"{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}"#, RateLimit),
        (2, r#"{"type":"message_delta","delta":{"stop_reason":"max_tokens"}}"#, Truncated),
        (2, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Overloaded),
    ] {
        let (wire, stream) = RECORDED[at];
        let start: String = stream.split_inclusive("\n\n").take(8).collect();
        assert_eq!(read(wire, start + &sse(ending)).map_err(|error| error.class), Err(class), "{ending}");
    }
}

#[test]
#[rustfmt::skip]
fn calls_survive_missing_indexes_reused_ids_resent_names_and_odd_arguments() {
    let earlier = [Message::Tool { call: "old".into(), output: "".into(), failed: false, images: vec![] }];
    for (pieces, expected) in [
        (json!([[null, "a", "f", "{"], [null, null, null, "}"], [null, "b", "g", "{}"]]), "f{} g{}"),
        (json!([[0, "a", "f", "{}"], [0, "b", "g", "{"], [0, null, null, "}"]]), "f{} g{}"),
        (json!([[0, "a", "f", "{"], [1, "b", "g", "{"], [0, null, null, "}"], [1, null, null, "}"]]), "f{} g{}"),
        (json!([[0, null, "f", "{}"], [0, null, "g", "{}"]]), "f{} g{}"),
        (json!([[0, "a", "f", "{}"], [1, "a", "g", "{}"]]), "f{} g{}"),
        (json!([[0, "a", "f", "{"], [0, "a", "f", "}"]]), "f{}"),
        (json!([[0, "old", "f", {"x": 1}], [1, "b", "g", ""]]), r#"f{"x":1} g{}"#),
    ] {
        let delta = |p: &Value| {
            json!({"tool_calls": [{"index": p[0], "id": p[1], "function": {"name": p[2], "arguments": p[3]}}]})
        };
        let reply = settled(&chat_stream(items(&pieces).iter().map(delta)), &earlier).unwrap();
        assert_eq!(calls(&reply), expected, "{pieces}");
        let mut ids = HashSet::from(["", "old"]);
        assert!(reply.calls.iter().all(|call| ids.insert(call.id.as_str())), "{pieces}");
    }
}

#[test]
#[rustfmt::skip]
fn usage_is_found_wherever_it_is_put_and_comments_are_skipped() {
    let counts = json!({"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4});
    let usage = Some(Usage { input: 9, cached: 4, output: 2, cache_written: 0 });
    for (event, expected) in [
        (json!({"choices": [], "usage": counts}), usage), (json!({"x_groq": {"usage": counts}}), usage),
        (json!({"choices": [{"usage": counts}]}), usage), (json!({"usage": null}), None),
    ] {
        let stream = format!(": OPENROUTER PROCESSING\n\n{}data: {event}\n\n", chat_stream([json!({"content": "hi"})]));
        assert_eq!(read(Wire::Chat, stream).unwrap().usage, expected, "{event}");
    }
}

#[test]
#[rustfmt::skip]
fn thoughts_in_any_spelling_are_kept_apart_from_the_answer_and_are_no_answer_alone() {
    for deltas in [
        json!([{"reasoning_content": "hm", "reasoning": "hm"}, {"content": "yes"}]),
        json!([{"reasoning_content": "", "reasoning": "hm"}, {"content": "yes"}]),
        json!([{"reasoning_text": "hm"}, {"content": "yes"}]),
        json!([
            {"content": [{"type": "thinking", "thinking": [{"text": "hm"}]}]},
            {"content": [{"type": "text", "text": "yes"}]},
        ]),
        json!([{"content": "<th"}, {"content": "ink>hm</th"}, {"content": "ink>yes"}]),
    ] {
        let deltas = items(&deltas);
        let stream = chat_stream(deltas.to_vec());
        let mut said = String::new();
        let mut thought = String::new();
        read_showing(Wire::Chat, &[stream.as_bytes()], &mut |delta| match delta {
            Delta::Text(text) => said.push_str(text),
            Delta::Reasoning(text) => thought.push_str(text),
        }).unwrap();
        assert_eq!((said.as_str(), thought.matches("hm").count()), ("yes", 1), "{stream}");
        assert_eq!(settled(&stream, &[]).unwrap().text, "yes");
        let unanswered = chat_stream(deltas[..deltas.len() - 1].to_vec());
        assert_eq!(settled(&unanswered, &[]).unwrap_err().class, EmptyReply, "{unanswered}");
    }
}

#[test]
#[rustfmt::skip]
fn text_is_a_call_only_if_the_tool_exists_and_no_native_call_came() {
    let call = r#"{"name":"f","arguments":{"x":"1"}}"#;
    for (text, left) in [
        ("Now. <tool_call>CALL</tool_call>", Some("Now.")), ("<tool_call>\nCALL", Some("")),
        ("<function=f><parameter=x>\n1\n</parameter></function>", Some("")),
        ("<tool_call><function=f><parameter=x>1", Some("")), ("Now.\n```json\nCALL\n```", Some("Now.")),
        ("<think><tool_call>CALL</tool_call>", Some("")), ("hm\n</think>\nCALL", Some("")),
        ("```json\nCALL\n```\nis an example.", None), ("<function=unknown><parameter=x>1", None),
        (r#"<tool_call>{"name":"f","arguments":{"x":"#, None), ("The </think> tag ends it.", None),
    ] {
        let text = text.replace("CALL", call);
        let mut reply = Reply { text: text.clone(), ..Reply::default() };
        let mut native = Reply { calls: vec![ToolCall::default()], ..reply.clone() };
        text_calls::recover(&mut reply, &prompt());
        assert_eq!(calls(&reply), left.map_or("", |_| r#"f{"x":"1"}"#), "{text}");
        assert_eq!(reply.text, left.unwrap_or(text.as_str()));
        text_calls::recover(&mut native, &prompt());
        assert_eq!(native.calls.len(), 1, "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn errors_are_told_apart_with_the_wait_and_the_size_that_they_name() {
    for (status, text, class, wait_ms, tokens_max) in [
        (429, "Rate limit reached on tokens per minute (TPM): Limit 8000. Please try again in 7.66s.",
         RateLimit, Some(7660), None),
        (429, concat!(r#"[{"error":{"message":"check your plan and billing","#,
                      r#""details":[{"quotaId":"RequestsPerMinute"},{"retryDelay":"34s"}]}}]"#),
         RateLimit, Some(34_000), None),
        (429, "Rate limit reached on tokens per day (TPD): Limit 200000. Please try again in 9m38.016s.",
         DailyQuota, Some(578_016), None),
        (429, r#"[{"error":{"details":[{"quotaId":"RequestsPerDay"},{"retryDelay":"34s"}]}}]"#, DailyQuota, None, None),
        (429, concat!(r#"{"error":{"message":"free-models-per-day","#,
                      r#""metadata":{"headers":{"X-RateLimit-Reset":"1798761660000"}}}}"#),
         DailyQuota, Some(60_000), None),
        (429, r#"{"error":{"type":"insufficient_quota"}}"#, NoCredit, None, None),
        (429, r#"{"error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}"#,
         NoCredit, None, None),
        (400, "Your credit balance is too low", NoCredit, None, None), (402, "", NoCredit, None, None),
        (401, "", Auth, None, None), (400, "API key not valid", Auth, None, None),
        (413, "Request too large (TPM): Limit 8000, Requested 9000 rate_limit_exceeded", TooLarge, None, Some(8000)),
        (429, "Request too large (TPM): Limit 30000, Requested 40000 rate_limit_exceeded",
         TooLarge, None, Some(30_000)),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", TooLarge, None, Some(200_000)),
        (400, "This model's maximum context length is 8192 tokens", TooLarge, None, Some(8192)),
        (400, "request exceeds the available context size (4096 tokens)", TooLarge, None, Some(4096)),
        (529, "overloaded_error", Overloaded, None, None), (498, "", Overloaded, None, None),
        (400, "thinking is bound to a different conversation", StaleReasoning, None, None),
        (400, r#"{"error":{"code":"tool_use_failed","failed_generation":"add a rate limit per day"}}"#,
         BadCall, None, None),
        (404, "<html>no such model</html>", Rejected, None, None),
    ] {
        let error = errors::classify(status, &HeaderMap::new(), text, NOW);
        assert_eq!((error.class, error.wait_ms, error.tokens_max), (class, wait_ms, tokens_max), "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn headers_give_the_best_wait_and_the_minutes_allowance() {
    for (pairs, wait_ms) in [
        (vec![("retry-after-ms", "120"), ("retry-after", "9")], Some(120)),
        (vec![("retry-after", "0.5"), ("x-ratelimit-reset-tokens", "9s")], Some(500)),
        (vec![("retry-after", "Fri, 01 Jan 2027 00:00:30 GMT")], Some(30_000)),
        (vec![("x-ratelimit-reset-requests", "1h2m3s"), ("x-ratelimit-reset-tokens", "2m59.56s")], Some(179_560)),
        (vec![("x-ratelimit-reset-requests", "1h2m3s"), ("x-ratelimit-remaining-requests", "0")], Some(3_723_000)),
        (vec![("anthropic-ratelimit-tokens-reset", "2027-01-01T00:00:05Z")], Some(5000)),
        (vec![("retry-after", "soon")], None),
    ] {
        assert_eq!(errors::classify(429, &header_map(&pairs), "", NOW).wait_ms, wait_ms, "{pairs:?}");
    }
    let never = header_map(&[("x-ratelimit-limit-req-minute", "0")]);
    assert_eq!(errors::classify(429, &never, "Rate limit exceeded", NOW).class, NoCredit);
    let gauge = Some(LimitGauge { limit: 30, remaining: 7 });
    let plain = model(Wire::Chat);
    let daily = Model { quirks: vec![Quirk::DailyRequestHeaders], ..plain.clone() };
    for (model, limit, left, requests, tokens) in [
        (&plain, "x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", gauge, None),
        (&daily, "x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", None, None),
        (&plain, "x-ratelimit-limit-tokens-minute", "x-ratelimit-remaining-tokens-minute", None, gauge),
        (&plain, "anthropic-ratelimit-tokens-limit", "anthropic-ratelimit-tokens-remaining", None, gauge),
    ] {
        let found = headers::allowance(&header_map(&[(limit, "30"), (left, "7")]), model);
        assert_eq!(found, Some(Allowance { requests, tokens }), "{limit}");
    }
}

#[test]
fn pacing_waits_just_long_enough_and_follows_real_use() {
    let limits = RateLimits {
        requests_per_minute: Some(30),
        tokens_per_minute: Some(8000),
    };
    for (requests, tokens, due_ms) in [(30, 1, 2000), (2, 4000, 30_000), (1, 99_000, 60_000)] {
        let mut state = Pace::default();
        for _ in 0..requests {
            pace::reserve(&mut state, limits, tokens, NOW).unwrap();
        }
        let before = state.clone();
        let wait = pace::reserve(&mut state, limits, tokens, NOW).unwrap_err();
        assert!((due_ms..due_ms + 50).contains(&wait), "{wait} for {due_ms}");
        assert_eq!(state, before, "a refusal books nothing");
        assert_eq!(
            pace::reserve(&mut state, limits, tokens, NOW + wait),
            Ok(())
        );
    }
    let spent = Allowance {
        requests: None,
        tokens: Some(LimitGauge {
            limit: 8000,
            remaining: 0,
        }),
    };
    for (allowance, fits) in [(None, true), (Some(spent), false)] {
        let mut state = Pace::default();
        pace::reserve(&mut state, limits, 8000, NOW).unwrap();
        pace::correct(&mut state, limits, (8000, 1000), allowance, NOW);
        assert_eq!(pace::reserve(&mut state, limits, 6000, NOW).is_ok(), fits);
    }
}

#[test]
fn reasoning_goes_back_untouched_to_its_own_model_and_to_no_other() {
    for (wire, lines, echo) in THOUGHTFUL {
        let history = round_trip(read(wire, sse(lines)).unwrap().reply);
        let own = sent(&model(wire), &history).to_string();
        assert!(own.contains(echo) && own.contains("é✓"), "{own}");
        for (other, _) in RECORDED {
            let text = sent(
                &Model {
                    name: "other".into(),
                    ..model(other)
                },
                &history,
            )
            .to_string();
            assert!(!text.contains("SEALED") && !text.contains("fc_1"), "{text}");
            assert!(
                text.contains("é✓") && text.matches("\"c1\"").count() == 2,
                "{text}"
            );
        }
        let mut kept = body::Body::default();
        for end in 1..=history.len() {
            let so_far = &history[..end];
            assert_eq!(
                built(&mut kept, &model(wire), so_far),
                sent(&model(wire), so_far)
            );
        }
    }
}

#[test]
#[rustfmt::skip]
fn each_server_gets_the_request_that_it_insists_on() {
    use {Quirk::*, Wire::*};
    let broken = ToolCall { id: "c1".into(), name: "no such".into(), arguments: "{\"x".into() };
    let mut history = round_trip(Reply { calls: vec![broken], ..Reply::default() });
    history.push(Message::notice("note".into()));
    let cache = json!({"type": "ephemeral"});
    for (wire, quirk, pointer, expected) in [
        (Chat, None, "/messages/2/tool_calls/0/function", json!({"name": "no_such", "arguments": "{}"})),
        (Chat, None, "/messages/4", json!({"role": "user", "content": "more\n\nnote"})),
        (Chat, None, "/max_tokens", json!(100)),
        (Chat, Some(MaxCompletionTokens), "/max_completion_tokens", json!(100)),
        (Chat, None, "/stream_options/include_usage", json!(true)),
        (Chat, Some(NoStreamOptions), "/stream_options", Value::Null),
        (Chat, Some(NoUserAfterTool), "/messages/4/role", json!("assistant")),
        (Chat, Some(AlwaysReasoningContent), "/messages/2/reasoning_content", json!("")),
        (Chat, Some(ThoughtSignatures), "/messages/2/tool_calls/0/extra_content/google/thought_signature",
         json!("skip_thought_signature_validator")),
        (Chat, None, "/cache_control", Value::Null), (Chat, Some(CacheControl), "/cache_control", cache.clone()),
        (Responses, None, "/store", json!(false)),
        (Responses, None, "/tools/0/strict", json!(false)),
        (Responses, None, "/prompt_cache_key", json!("run1")),
        (Messages, None, "/cache_control", cache.clone()), (Messages, None, "/system/0/cache_control", cache.clone()),
        (Messages, None, "/messages/1/content",
         json!([{"type": "tool_use", "id": "c1", "name": "no_such", "input": {}}])),
        (Messages, None, "/messages/2/content/0/type", json!("tool_result")),
    ] {
        let model = Model {
            name: "anthropic/m".into(),
            quirks: Vec::from_iter(quirk),
            max_output_tokens: Some(100),
            ..model(wire)
        };
        let expected = Some(&expected).filter(|value| !value.is_null());
        assert_eq!(sent(&model, &history).pointer(pointer), expected, "{wire:?} {quirk:?} {pointer}");
    }
    let request = sent(&Model { quirks: vec![NineCharacterIds], ..model(Chat) }, &history);
    let id = &request["messages"][2]["tool_calls"][0]["id"];
    assert_eq!((text(id).len(), id), (9, &request["messages"][3]["tool_call_id"]));
}

#[test]
#[rustfmt::skip]
fn images_go_only_to_models_that_see() {
    let images = vec![Image { media_type: "image/png".into(), base64: "PIXELS".into() }];
    let result = Message::Tool { call: "c1".into(), output: "ok".into(), failed: false, images: images.clone() };
    for message in [Message::User { text: "look".into(), images }, result] {
        for (wire, part) in [
            (Wire::Chat, r#"{"type":"image_url","image_url":{"url":"data:image/png;base64,PIXELS"}}"#),
            (Wire::Responses, r#"{"type":"input_image","image_url":"data:image/png;base64,PIXELS","detail":"auto"}"#),
            (Wire::Messages, r#"{"type":"image","source":{"type":"base64","media_type":"image/png","data":"PIXELS"}}"#),
        ] {
            let text = |images| sent(&Model { images, ..model(wire) }, std::slice::from_ref(&message)).to_string();
            assert!(text(true).contains(part) && !text(false).contains("PIXELS"), "{}", text(true));
        }
    }
}

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "type", "text", "index", "delta", "error", "usage", "content", "reasoning", "thinking", "tool_use", "message",
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<function=", "</function>", "<parameter=", "</parameter>",
    "f>", ">", "```", "json", "\n", " ", "é", "{", "}", "[", "\"", r#"{"name":"f","arguments":{}}"#,
];

fn any_text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![4 => select(WORDS).prop_map(String::from), 1 => ".{0,4}"];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

#[rustfmt::skip]
fn any_json() -> impl Strategy<Value = Value> {
    let scalars = vec![Value::Null, json!(true), json!(-1), json!(1), json!(0.5), json!(u64::MAX)];
    let leaf = prop_oneof![select(scalars), select(WORDS).prop_map(Value::from), any_text().prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 4, |inner| prop_oneof![
        prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
        prop::collection::vec((select(WORDS), inner), 0..4).prop_map(|pairs| pairs.into_iter().collect::<Value>()),
    ])
}

fn replace(value: &mut Value, path: &[Index], with: Value) {
    match (path.split_first(), value) {
        (Some((step, rest)), Value::Array(items)) if !items.is_empty() => {
            replace(step.get_mut(items.as_mut_slice()), rest, with);
        }
        (Some((step, rest)), Value::Object(fields)) if !fields.is_empty() => {
            let at = step.index(fields.len());
            replace(fields.values_mut().nth(at).unwrap(), rest, with);
        }
        (_, value) => *value = with,
    }
}

fn any_stream() -> impl Strategy<Value = (Wire, String)> {
    let recorded = RECORDED.map(|(wire, stream)| (wire, stream.to_owned()));
    select(
        [
            recorded,
            THOUGHTFUL.map(|(wire, lines, _)| (wire, sse(lines))),
        ]
        .concat(),
    )
}

// With a large PROPTEST_CASES, these serve as a fuzzer.
proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn any_split_of_the_bytes_gives_the_same_reply(
        (wire, stream) in any_stream(),
        crlf in any::<bool>(),
        sizes in prop::collection::vec(1usize..40, 1..9),
    ) {
        let bytes = stream.replace('\n', if crlf { "\r\n" } else { "\n" });
        let mut rest = bytes.as_bytes();
        let chunks: Vec<_> = sizes
            .iter()
            .cycle()
            .map(|size| rest.split_off(..rest.len().min(*size)).unwrap())
            .take_while(|chunk| !chunk.is_empty())
            .collect();
        prop_assert_eq!(read_showing(wire, &chunks, &mut |_| {}).unwrap(), read(wire, &stream).unwrap());
    }

    #[test]
    fn mutated_events_never_panic(
        (wire, stream) in any_stream(),
        changes in prop::collection::vec((prop::collection::vec(any::<Index>(), 1..9), any_json()), 1..6),
    ) {
        let mut events: Value = stream
            .lines()
            .filter_map(|line| line.strip_prefix("data: "))
            .filter(|data| *data != "[DONE]")
            .map(|data| serde_json::from_str::<Value>(data).unwrap())
            .collect();
        for (path, with) in changes {
            replace(&mut events, &path, with);
        }
        let stream: String = items(&events).iter().map(|event| sse(&event.to_string())).collect();
        if let Ok(completion) = read(wire, stream) {
            http::format_of(wire).assistant(&model(wire), &completion.reply);
        }
    }

    #[test]
    fn stray_bytes_never_panic((wire, stream) in any_stream(), at in any::<Index>(), noise in any::<Vec<u8>>()) {
        let (before, after) = stream.as_bytes().split_at(at.index(stream.len()));
        _ = read(wire, [before, noise.as_slice(), after].concat());
    }

    #[test]
    fn any_text_gives_only_offered_calls_and_never_panics(pieces in prop::collection::vec(any_text(), 0..5)) {
        let stream = chat_stream(pieces.iter().map(|piece| json!({"content": piece})));
        let mut reply = read(Wire::Chat, stream).unwrap().reply;
        text_calls::recover(&mut reply, &prompt());
        prop_assert!(reply.calls.iter().all(|call| call.name == "f"));
    }
}
