//! A run's receipt: where it stands, the evidence for that, and what to do next.

mod checks;
mod closing;
mod files;
mod hosts;
mod next_steps;
mod pull_request;
mod standing;

pub use checks::check_lines;
pub use closing::{ReceiptDetail, lines};
pub use files::{stat_lines, unclear_lines};
pub use pull_request::markdown;
pub use standing::{
    headline, spending, styled_status, styled_verified_headline, verified_headline,
};
