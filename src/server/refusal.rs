//! The one form in which the API reports an error.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::{Problem, cause};

/// Why a request was not carried out.
#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    /// What to do about it.
    hint: Option<String>,
    /// The same request would be carried out with `force`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    can_force: bool,
}

impl Refusal {
    pub fn new(status: StatusCode, error: impl std::fmt::Display) -> Self {
        Self {
            status,
            error: error.to_string(),
            hint: None,
            can_force: false,
        }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let problem = cause::<Problem>(&error);
        let status = match problem {
            Some(problem) if problem.usage => StatusCode::BAD_REQUEST,
            Some(_) => StatusCode::CONFLICT,
            None => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            status,
            error: format!("{error:#}"),
            hint: problem.map(|problem| problem.hint.clone()),
            can_force: problem.is_some_and(|problem| problem.can_force),
        }
    }
}

impl From<crate::domain::Error> for Refusal {
    fn from(error: crate::domain::Error) -> Self {
        anyhow::Error::new(error).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
