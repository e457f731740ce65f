//! What a person sees in a terminal.

mod approval;
mod call_lines;
pub mod chat;
mod markdown;
mod narrator;
mod printer;

pub use approval::read_line;
pub use narrator::Narrator;
pub use printer::{Output, Printer, say};
