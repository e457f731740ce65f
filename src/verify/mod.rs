//! What the gate needs to know of a project's files: what a check's output means, and what a change
//! does to the tests.

mod build_files;
mod demands;
mod evidence;
mod material;
mod output;
mod reading;
mod results;
mod roles;
mod scripts;
mod sources;
mod stages;
mod texts;
mod undeclared;
mod vanished;
mod weakening;

#[cfg(test)]
mod reading_tests;
#[cfg(test)]
mod tests;

pub use output::{Confinement, Ended, read_run};
pub use reading::read_tests;
