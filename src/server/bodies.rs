//! What requests and responses carry. Doc comments here become descriptions in the OpenAPI
//! document.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::DiffStat;

/// A run to queue.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    pub task: String,
    /// An absolute path in the repository.
    pub dir: PathBuf,
    pub model: Option<String>,
    #[serde(default)]
    pub checks: Vec<String>,
    #[serde(default)]
    pub no_verify: bool,
    pub max_steps: Option<u32>,
    pub max_cost: Option<f64>,
}

/// A message for the model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Words {
    #[serde(alias = "message")]
    pub text: String,
}

/// The refusal of a call, perhaps with a note for the model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    pub note: Option<String>,
}

/// The approval of what a run waits for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    /// The id of the call that was shown. If the run waits for another by now, nothing is approved.
    pub call: Option<String>,
}

/// The budgets to change as a run goes on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    pub max_steps: Option<u32>,
    pub max_tool_calls: Option<u32>,
    pub max_tokens: Option<u64>,
    pub max_cost: Option<f64>,
    pub max_seconds: Option<u64>,
}

/// How to apply a run's changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Application {
    #[serde(default)]
    pub commit: bool,
    #[serde(default)]
    pub force: bool,
}

/// Which runs to list.
#[derive(Deserialize, JsonSchema)]
pub struct ListQuery {
    /// Comma-separated.
    pub status: Option<String>,
    /// 500, unless given.
    pub limit: Option<usize>,
}

/// A run's changes.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Diff")]
pub struct RunDiff {
    pub patch: String,
    pub files: Vec<DiffStat>,
}

/// A run's outcome and evidence, for people.
#[derive(Serialize, JsonSchema)]
pub struct Receipt {
    pub headline: String,
    pub markdown: String,
}
