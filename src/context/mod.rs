//! What the model gets to read: the prompt, the history as far as it fits, and our notices.
//! Pure: facts about the repository arrive as arguments.

mod clip;
mod compact;
mod notices;
mod prompt;
mod redact;
mod view;

pub use clip::{clip, clip_ends};
pub use compact::{Gauge, Situation, compact, summary_request, with_summary};
pub use notices::{
    after_failure, describe_report, instructions, is_evidence, mode_notice, old_failures,
    plan_notice, send_back,
};
pub use prompt::{FirstLook, system_prompt};
pub use redact::{PLACEHOLDER, Redactor};
pub use view::{OUTPUT_PATH, view, view_bytes};
