//! The model's own to-do list.
//!
//! The model is sent these types' schemas, in which a doc comment would become part of its prompt.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[expect(missing_docs, reason = "doc comments would be sent to the model")]
#[non_exhaustive]
pub struct PlanItem {
    #[serde(alias = "content", alias = "text")]
    pub step: String,
    #[serde(default)]
    pub status: PlanStatus,
}

impl std::fmt::Display for PlanItem {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = match self.status {
            PlanStatus::Todo => ' ',
            PlanStatus::Doing => '>',
            PlanStatus::Done => 'x',
        };
        write!(out, "[{mark}] {}", self.step)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "doc comments would be sent to the model")]
#[non_exhaustive]
pub enum PlanStatus {
    #[default]
    #[serde(alias = "pending")]
    Todo,
    #[serde(alias = "in_progress")]
    Doing,
    #[serde(alias = "completed")]
    Done,
}
