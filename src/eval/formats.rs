//! A run in the forms that benchmarks read.

use serde_json::{Value, json};

use crate::domain::*;
use crate::machine::State;

/// An ATIF trajectory.
pub fn trajectory(entries: &[Entry], state: &State) -> Value {
    let results: std::collections::HashMap<&str, &str> = state
        .timeline
        .messages
        .iter()
        .filter_map(|message| match &**message {
            Message::Tool { call, output, .. } => Some((call.as_str(), output.as_str())),
            _ => None,
        })
        .collect();
    let mut steps = vec![
        json!({"source": "system", "message": state.prompt.as_ref().map_or("", |prompt| &prompt.system)}),
    ];
    for entry in entries {
        let mut step = match &entry.event {
            Event::RunCreated { run } => json!({"source": "user", "message": run.task}),
            Event::MessageSent { text, .. } => json!({"source": "user", "message": text}),
            Event::GateClosed { report } => {
                json!({"source": "system", "message": crate::context::describe_report(report, None)})
            }
            Event::ModelReplied {
                reply,
                usage,
                cost_usd,
            } => {
                let metrics = json!({
                    "prompt_tokens": usage.input,
                    "completion_tokens": usage.output,
                    "cached_tokens": usage.cached,
                    "cost_usd": cost_usd,
                });
                let mut step =
                    json!({"source": "agent", "message": reply.text, "metrics": metrics});
                if !reply.calls.is_empty() {
                    let arguments = |call: &ToolCall| {
                        serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments)
                            .unwrap_or_default()
                    };
                    let tool_call = |call: &ToolCall| {
                        json!({
                            "tool_call_id": call.id,
                            "function_name": call.name,
                            "arguments": arguments(call),
                        })
                    };
                    let result = |call: &ToolCall| {
                        let content = results.get(call.id.as_str())?;
                        Some(json!({"source_call_id": call.id, "content": content}))
                    };
                    step["tool_calls"] = reply.calls.iter().map(tool_call).collect();
                    let seen: Vec<_> = reply.calls.iter().filter_map(result).collect();
                    step["observation"] = json!({"results": seen});
                }
                step
            }
            _ => continue,
        };
        step["timestamp"] = json!(timestamp(entry.at));
        steps.push(step);
    }
    for (step, id) in steps.iter_mut().zip(1..) {
        step["step_id"] = json!(id);
    }
    let Spent {
        usage, cost_usd, ..
    } = state.spent;
    json!({
        "schema_version": "ATIF-v1.8",
        "session_id": state.run.id,
        "agent": {
            "name": "codeagent",
            "version": env!("CARGO_PKG_VERSION"),
            "model_name": state.model().map(Model::id),
        },
        "final_metrics": {
            "total_prompt_tokens": usage.input,
            "total_completion_tokens": usage.output,
            "total_cached_tokens": usage.cached,
            "total_cost_usd": cost_usd,
            "total_steps": steps.len(),
        },
        "steps": steps,
    })
}

/// A line of a SWE-bench predictions file.
pub fn prediction(state: &State, instance: Option<String>, patch: &[u8]) -> Value {
    let instance = instance.unwrap_or_else(|| {
        state
            .run
            .place
            .origin
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    });
    let model = state
        .model()
        .map(Model::id)
        .unwrap_or_default()
        .replace('/', "__");
    json!({
        "instance_id": instance,
        "model_name_or_path": format!("codeagent__{model}"),
        "model_patch": String::from_utf8_lossy(patch),
    })
}
