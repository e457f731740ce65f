//! `web_search`: searches the web through Serper.

use std::fmt::Write;

use anyhow::Result;
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::{Reach, ToolResult, ToolSchema};
use crate::net::client_for;
use crate::policy::ToolRule;
use crate::tools::action::{Action, Meaning, ReadContext, Reading, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::offer::{Offer, schema};
use crate::tools::web::REQUEST_TIMEOUT;

pub const TOOL: Description = Description {
    name: "web_search",
    aliases: &["websearch"],
    replaces: None,
    kind: ToolKind::Web,
    rules: RuleUse::OwnCalls,
    availability: Availability::WhereOffered,
    offer,
    parse,
};

const SERPER_ADDRESS: &str = "https://google.serper.dev/search";
const RESULTS_MAX: usize = 8;

/// Search the web.
#[derive(Debug, Deserialize, JsonSchema)]
struct WebSearch {
    #[serde(alias = "q")]
    query: String,
}

fn offer(run: &Offer) -> Option<ToolSchema> {
    if run.lean || !run.may_search_web {
        return None;
    }
    Some(schema::<WebSearch>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: WebSearch = arguments.read()?;
    let subject = call.query.clone();
    let access = by_rule(ToolRule::Web, "serper.dev", Reach::Reads);
    Ok(Meaning::pathless(
        subject,
        access,
        Action::Read(Box::new(call)),
    ))
}

impl Reading for WebSearch {
    fn run(&self, context: &ReadContext) -> Result<ToolResult> {
        let address = context.search_address.unwrap_or(SERPER_ADDRESS);
        let key = (context.search_key)().unwrap_or_default();
        let request = search(address, key.expose_secret(), &self.query);
        context.download(request, context.files.output_bytes)
    }
}

async fn search(address: &str, key: &str, query: &str) -> Result<String> {
    let client = client_for(address).timeout(REQUEST_TIMEOUT).build()?;
    let request = client
        .post(address)
        .header("x-api-key", key)
        .header("content-type", "application/json")
        .body(json!({"q": query, "num": RESULTS_MAX}).to_string());
    let response = request.send().await?.error_for_status()?;
    let found: Value = serde_json::from_slice(&response.bytes().await?)?;
    let mut text = String::new();
    for hit in found["organic"].as_array().into_iter().flatten() {
        for field in ["title", "link", "snippet"] {
            _ = writeln!(text, "{}", hit[field].as_str().unwrap_or_default());
        }
        text.push('\n');
    }
    if text.is_empty() {
        return Ok("No results.".into());
    }
    Ok(text)
}
