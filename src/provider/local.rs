//! Asks a local server which models it has, and how large their window really is. Ollama drops
//! the start of a longer prompt without a word.

use std::time::Duration;

use serde_json::{Value, json};

use super::json::{items, text};
use crate::config::LocalServerKind;
use crate::net::client_for;

const QUICK: Duration = Duration::from_millis(800);
const LOADING: Duration = Duration::from_mins(3);

/// Posts `body`, or makes a GET without one. `None` unless the answer is a success and JSON.
fn ask(address: &str, body: Option<Value>, patience: Duration) -> Option<Value> {
    let runtime = crate::net::runtime().ok()?;
    runtime.block_on(async {
        let client = client_for(address).timeout(patience).build().ok()?;
        let request = match body {
            Some(body) => client.post(address).body(body.to_string()),
            None => client.get(address),
        };
        let response = request.send().await.ok()?.error_for_status().ok()?;
        let bytes = response.bytes().await.ok()?;
        serde_json::from_slice(&bytes).ok()
    })
}

fn get(root: &str, path: &str) -> Option<Value> {
    ask(&format!("{root}{path}"), None, QUICK)
}

/// The server's chat models. `None` if nothing answers there as a model server does.
pub fn local_models(base_url: &str) -> Option<Vec<String>> {
    let listed = get(base_url, "/models")?;
    let mut names = Vec::new();
    for model in items(listed.get("data")?) {
        let name = text(&model["id"]);
        if !name.is_empty() && !name.contains("embed") {
            names.push(name.to_owned());
        }
    }
    Some(names)
}

/// The context window, in tokens, with which the server runs the model `name`.
pub fn local_window(probe: LocalServerKind, base_url: &str, name: &str) -> Option<u64> {
    let root = base_url.trim_end_matches("/v1");
    let window = match probe {
        LocalServerKind::Ollama => ollama_window(root, name)?,
        LocalServerKind::LlamaCpp => {
            get(root, "/props")?["default_generation_settings"]["n_ctx"].as_u64()?
        }
        LocalServerKind::Vllm => {
            let listed = get(root, "/v1/models")?;
            find_model(&listed["data"], "id", name)?["max_model_len"].as_u64()?
        }
        LocalServerKind::LmStudio => {
            let listed = get(root, "/api/v1/models")?;
            let model = find_model(&listed["models"], "key", name)?;
            model["loaded_instances"][0]["config"]["context_length"].as_u64()?
        }
    };
    if window == 0 { None } else { Some(window) }
}

/// Only a loaded model has a window, and a request without a prompt loads it.
fn ollama_window(root: &str, name: &str) -> Option<u64> {
    if let Some(window) = loaded_ollama_window(root, name) {
        return Some(window);
    }
    let load = json!({"model": name, "stream": false});
    ask(&format!("{root}/api/generate"), Some(load), LOADING)?;
    loaded_ollama_window(root, name)
}

fn loaded_ollama_window(root: &str, name: &str) -> Option<u64> {
    let loaded = get(root, "/api/ps")?;
    find_model(&loaded["models"], "name", name)?["context_length"].as_u64()
}

/// The item of `list` whose field `key` is `name`, with or without the default tag.
fn find_model<'a>(list: &'a Value, key: &str, name: &str) -> Option<&'a Value> {
    let tagged = format!("{name}:latest");
    items(list).iter().find(|model| {
        let listed = text(&model[key]);
        listed == name || listed == tagged
    })
}
