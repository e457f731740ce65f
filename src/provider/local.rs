//! Asks a local server which models it has, and how large their window really is. Ollama drops
//! the start of a longer prompt without a word.

use std::time::Duration;

use serde_json::{Value, json};

use super::body::{items, text};
use crate::config::Probe;
use crate::net::client_for;

const QUICK: Duration = Duration::from_millis(800);
const LOADING: Duration = Duration::from_mins(3);

fn ask(address: &str, body: Option<Value>, patience: Duration) -> Option<Value> {
    let runtime = crate::net::runtime().ok()?;
    runtime.block_on(async {
        let client = client_for(address).timeout(patience).build().ok()?;
        let request = body.map_or_else(
            || client.get(address),
            |body| client.post(address).body(body.to_string()),
        );
        serde_json::from_slice(
            &request
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()?
                .bytes()
                .await
                .ok()?,
        )
        .ok()
    })
}

/// `None` if nothing answers there as a model server does.
pub fn local_models(base_url: &str) -> Option<Vec<String>> {
    let listed = ask(&format!("{base_url}/models"), None, QUICK)?;
    let names = listed
        .get("data")?
        .as_array()
        .into_iter()
        .flatten()
        .map(|model| text(&model["id"]).to_owned());
    Some(
        names
            .filter(|name| !name.is_empty() && !name.contains("embed"))
            .collect(),
    )
}

pub fn local_window(probe: Probe, base_url: &str, name: &str) -> Option<u64> {
    let root = base_url.trim_end_matches("/v1");
    let get = |path: &str| ask(&format!("{root}{path}"), None, QUICK);
    let named = |list: &Value, key: &str| {
        let fits = |model: &&Value| {
            [name.to_owned(), format!("{name}:latest")].contains(&text(&model[key]).to_owned())
        };
        items(list).iter().find(fits).cloned()
    };
    match probe {
        Probe::Ollama => {
            let loaded = || named(&get("/api/ps")?["models"], "name")?["context_length"].as_u64();
            // Only a loaded model has a window, and a request without a prompt loads it.
            loaded().or_else(|| {
                ask(
                    &format!("{root}/api/generate"),
                    Some(json!({"model": name, "stream": false})),
                    LOADING,
                )
                .and_then(|_| loaded())
            })
        }
        Probe::LlamaCpp => get("/props")?["default_generation_settings"]["n_ctx"].as_u64(),
        Probe::Vllm => named(&get("/v1/models")?["data"], "id")?["max_model_len"].as_u64(),
        Probe::LmStudio => named(&get("/api/v1/models")?["models"], "key")?["loaded_instances"][0]
            ["config"]["context_length"]
            .as_u64(),
    }
    .filter(|window| *window > 0)
}
