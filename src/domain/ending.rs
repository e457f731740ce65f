//! The phases of a run, and the ways in which it comes to rest.

use serde::{Deserialize, Serialize};

use super::{Doubt, ErrorClass, Millis, Verified};

/// Where a run stands. Only `cancelled` is final.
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
#[non_exhaustive]
pub enum Phase {
    /// It has not started yet.
    Queued,
    /// Its workspace and prompt are being made ready.
    Preparing,
    /// It waits for the model's reply.
    Thinking,
    /// It runs the model's tool calls.
    Acting,
    /// It runs the project's checks.
    Verifying,
    /// A person has to approve or deny a call.
    WaitingApproval,
    /// It waits for the provider's quota to return.
    WaitingQuota,
    /// The model has replied, and there is no change to check.
    Answered,
    /// It changed files, and the checks passed on them.
    Finished,
    /// The model is done, but the checks do not vouch for its work.
    Unverified,
    /// It ran out of a budget, or made no progress.
    Stopped,
    /// A person stopped it, or its process died.
    Interrupted,
    /// An error ended it.
    Failed,
    /// A person ended it for good.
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

/// How a run came to rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It changed files, and the checks passed on them.
    Finished {
        /// The tree on which they passed.
        tree: Verified,
    },
    /// The model has replied, and there is no change to check.
    Answered,
    /// The model is done, but the checks do not vouch for its work.
    Unverified {
        /// Why they do not.
        reason: Doubt,
    },
    /// It ran out of a budget, or made no progress.
    Stopped {
        /// The limit that it reached.
        reason: Guard,
    },
    /// A person has to approve or deny a call.
    WaitingApproval,
    /// It waits for the provider's quota to return.
    WaitingQuota {
        /// When it can go on.
        until: Millis,
        /// What the provider said.
        message: String,
    },
    /// A person stopped it for now.
    Interrupted,
    /// A person ended it for good.
    Cancelled,
    /// An error ended it.
    Failed {
        /// The kind of error.
        reason: FailureClass,
        /// The error, for a person.
        message: String,
    },
}

/// A limit that stops a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Guard {
    /// The budget of model turns.
    Steps,
    /// The budget of tool calls.
    ToolCalls,
    /// The budget of tokens.
    Tokens,
    /// The budget of money.
    Cost,
    /// The budget of working time.
    Time,
    /// The model kept repeating itself, or kept making malformed calls.
    Loop,
    /// Too many calls in a row were denied.
    Denials,
}

impl Ending {
    /// The phase in which it leaves the run.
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

    /// Why the run is unverified, was stopped or has failed. The other endings need no reason.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Unverified { reason } => Some(Reason::Doubt(*reason)),
            Self::Stopped { reason } => Some(Reason::Guard(*reason)),
            Self::Failed { reason, .. } => Some(Reason::Failure(*reason)),
            _ => None,
        }
    }
}

/// What made a run fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FailureClass {
    /// The sandbox could not be set up.
    Sandbox,
    /// The settings or the command line are wrong.
    Settings,
    /// The project's set-up command failed.
    Setup,
    /// Any other error on this machine, such as a full disk.
    System,
    /// A request to the model failed for good.
    #[serde(untagged)]
    #[strum(transparent)]
    Provider(ErrorClass),
}

/// Why a run is in its phase. It is written as one word, such as `checks_failed` or `tokens`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The run is interrupted, because the process that drove it is gone.
    Crashed,
    /// Why the run is unverified.
    #[serde(untagged)]
    #[strum(transparent)]
    Doubt(Doubt),
    /// Why the run was stopped.
    #[serde(untagged)]
    #[strum(transparent)]
    Guard(Guard),
    /// Why the run failed.
    #[serde(untagged)]
    #[strum(transparent)]
    Failure(FailureClass),
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    /// Only the word is stored, so one that two enums shared would read back as the wrong reason.
    #[test]
    fn each_reason_is_stored_as_a_word_of_its_own() {
        let mut failures = vec![
            FailureClass::Sandbox,
            FailureClass::Settings,
            FailureClass::Setup,
            FailureClass::System,
        ];
        failures.extend(ErrorClass::iter().map(FailureClass::Provider));
        let mut reasons = vec![Reason::Crashed];
        reasons.extend(Doubt::iter().map(Reason::Doubt));
        reasons.extend(Guard::iter().map(Reason::Guard));
        reasons.extend(failures.into_iter().map(Reason::Failure));
        for reason in reasons {
            let stored = serde_json::to_value(reason).unwrap();
            assert_eq!(stored, serde_json::Value::String(reason.to_string()));
            assert_eq!(serde_json::from_value::<Reason>(stored).unwrap(), reason);
        }
    }
}
