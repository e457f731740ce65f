//! What the model gets to read: the prompt, the history as far as it fits, and our notices.
//! Pure: facts about the repository arrive as arguments.

mod clip;
mod compact;
mod gauge;
mod notices;
mod prompt;
mod redact;
mod summary;
mod view;

pub use clip::{clip, clip_ends};
pub use compact::{Situation, compact};
pub use gauge::TokenGauge;
pub use notices::{
    after_failure, describe_report, detour_notice, instructions, mode_notice, old_failures,
    plan_notice, send_back,
};
pub use prompt::{FirstLook, system_prompt};
pub use redact::{PLACEHOLDER, Redactor};
pub use summary::{summary_request, with_summary};
pub use view::{OUTPUT_PATH, view, view_bytes};
