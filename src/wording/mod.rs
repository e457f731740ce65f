//! The words that the front ends share. It builds text and prints nothing.

pub mod receipt;
pub mod text;
