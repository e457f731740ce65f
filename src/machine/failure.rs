//! A failed model request, as the state remembers it.

use crate::domain::{Millis, ModelError};

/// The latest of a row of failed requests.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RequestFailure {
    pub error: ModelError,
    pub at: Millis,
    /// How many requests in a row have failed.
    pub attempts: u32,
    /// The wait that the failure called for is over.
    pub handled: bool,
}
