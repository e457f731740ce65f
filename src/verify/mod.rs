//! The gate: which checks a project has, what their output means, and whether a pass was earned.

mod compare;
mod detect;
mod gate;
mod material;
mod results;
mod weakening;

#[cfg(test)]
mod tests;

pub use detect::{detect, given};
pub use gate::{Bench, CheckRun, Gate};
pub use results::JUNIT_FOLDERS;
