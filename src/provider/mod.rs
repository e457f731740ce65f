//! Models: three wire formats over HTTP, and a transcript that stands in for one.
//!
//! Start at `interface.rs`. Each wire format is one file that implements `format::Format`.

mod body;
mod chat;
mod errors;
mod format;
mod headers;
mod http;
mod interface;
mod json;
mod local;
mod messages;
pub mod pace;
mod replay;
mod responses;
mod text_calls;

#[cfg(test)]
mod tests;

pub use headers::{Allowance, LimitGauge};
pub use http::Http;
pub use interface::{Completion, Delta, Provider, Request};
pub use local::{local_models, local_window};
pub use replay::{Replay, transcript_of};
