//! The phases of a run, and the ways in which it comes to rest.

use serde::{Deserialize, Serialize};

use super::{Doubt, Millis, Verified};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Queued,
    Preparing,
    Thinking,
    Acting,
    Verifying,
    WaitingApproval,
    WaitingQuota,
    Answered,
    Finished,
    Unverified,
    Stopped,
    Interrupted,
    Failed,
    Cancelled,
}

impl Phase {
    /// Whether a process should be driving the run.
    pub fn is_working(self) -> bool {
        matches!(
            self,
            Self::Preparing | Self::Thinking | Self::Acting | Self::Verifying
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Ending {
    Finished { tree: Verified },
    Answered,
    Unverified { reason: Doubt },
    Stopped { reason: Guard },
    WaitingApproval,
    WaitingQuota { until: Millis, message: String },
    Interrupted,
    Cancelled,
    Failed { reason: String, message: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Guard {
    Steps,
    ToolCalls,
    Tokens,
    Cost,
    Time,
    Loop,
    Denials,
}

impl Ending {
    pub fn phase(&self) -> Phase {
        match self {
            Self::Finished { .. } => Phase::Finished,
            Self::Answered => Phase::Answered,
            Self::Unverified { .. } => Phase::Unverified,
            Self::Stopped { .. } => Phase::Stopped,
            Self::WaitingApproval => Phase::WaitingApproval,
            Self::WaitingQuota { .. } => Phase::WaitingQuota,
            Self::Interrupted => Phase::Interrupted,
            Self::Cancelled => Phase::Cancelled,
            Self::Failed { .. } => Phase::Failed,
        }
    }

    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Unverified { reason } => Some(reason.to_string()),
            Self::Stopped { reason } => Some(reason.to_string()),
            Self::Failed { reason, .. } => Some(reason.clone()),
            _ => None,
        }
    }
}
