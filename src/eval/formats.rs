//! A run in the forms that benchmarks read.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::domain::*;
use crate::machine::State;

/// The run in ATIF, the Agent Trajectory Interchange Format.
pub fn trajectory(entries: &[Entry], state: &State) -> Value {
    let mut outputs = HashMap::new();
    for message in state.timeline.messages.iter() {
        if let Message::Tool { call, output, .. } = &**message {
            outputs.insert(call.as_str(), output.as_str());
        }
    }
    let system = match &state.prompt {
        Some(prompt) => prompt.system.as_str(),
        None => "",
    };
    let mut steps = vec![json!({"source": "system", "message": system})];
    for entry in entries {
        let mut step = match &entry.event {
            Event::RunCreated { run } => json!({"source": "user", "message": run.task}),
            Event::MessageSent { text, .. } => json!({"source": "user", "message": text}),
            Event::GateClosed { report } => {
                let message = crate::context::describe_report(report, None);
                json!({"source": "system", "message": message})
            }
            Event::ModelReplied {
                reply,
                usage,
                cost_usd,
            } => agent_step(reply, *usage, *cost_usd, &outputs),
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

/// One turn of the model's. `outputs` holds the result of each call, by the call's id.
fn agent_step(
    reply: &Reply,
    usage: Usage,
    cost_usd: Option<f64>,
    outputs: &HashMap<&str, &str>,
) -> Value {
    let metrics = json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "cached_tokens": usage.cached,
        "cost_usd": cost_usd,
    });
    let mut step = json!({"source": "agent", "message": reply.text, "metrics": metrics});
    if reply.calls.is_empty() {
        return step;
    }
    let mut calls = Vec::new();
    let mut results = Vec::new();
    for call in &reply.calls {
        let arguments: Map<String, Value> =
            serde_json::from_str(&call.arguments).unwrap_or_default();
        calls.push(json!({
            "tool_call_id": call.id,
            "function_name": call.name,
            "arguments": arguments,
        }));
        if let Some(output) = outputs.get(call.id.as_str()) {
            results.push(json!({"source_call_id": call.id, "content": output}));
        }
    }
    step["tool_calls"] = Value::Array(calls);
    step["observation"] = json!({"results": results});
    step
}

/// A line of a SWE-bench predictions file. The instance defaults to the name of the checkout.
pub fn prediction(state: &State, instance: Option<String>, patch: &[u8]) -> Value {
    let checkout_name = state.run.place.origin.file_name().unwrap_or_default();
    let instance = instance.unwrap_or_else(|| checkout_name.to_string_lossy().into_owned());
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
