//! What a person sees in a terminal.

mod approval;
pub mod chat;
mod markdown;
mod narrator;
mod printer;
pub mod receipt;
pub mod text;

pub use approval::read_line;
pub use narrator::Narrator;
pub use printer::{Output, Printer, say};
