//! What the gate needs to know of projects: which checks they have, what their output means, and
//! what a change does to their tests.

mod detect;
mod material;
mod output;
mod reading;
mod results;
mod weakening;

#[cfg(test)]
mod tests;

pub use detect::detect;
pub use output::read_run;
pub use reading::read_tests;
pub use results::JUNIT_FOLDERS;
