//! Gathers the facts by which the gate in `machine` decides whether a run's work is verified.
//! A *run* is the agent's work on one task. When the model claims to be done, the *gate* runs the
//! project's *checks*: its test, build and lint commands. A *tree* is a git tree of the files.
//! Nothing here runs a command or gives a verdict.
//!
//! **What did one run of a check show?** `read_run` in `output` answers that. `results` finds each
//! test's result in the output, and `evidence` the lines that explain a failure.
//!
//! **Can passing checks be believed?** A model can make them pass by weakening the tests, or by
//! changing code that no check runs. `read_tests` in `reading` compares the starting tree with the
//! current one to find out. It rests on four ideas.
//!
//! 1. Each changed file has a *role*: a test, a definition of the checks, or code under test.
//!    `role_names` guesses it from the path, and `roles` corrects the guess, with the help of
//!    `scripts`. The result is a `changed_file`.
//! 2. The two sides of the change can be *mixed*. The gate runs the old tests on the new code, and
//!    the new tests on the old code. `mixed_trees` builds those trees; `manifests` and
//!    `build_files` split the files that belong to both.
//! 3. Tests are *compared* as lists of tokens (`test_units`). `comparison` pairs old tests with new
//!    ones, allowing for the code's new names and signatures (`interface`). `demands` tells whether
//!    an edited test expects less, and `vanished` which tests no longer run.
//! 4. Changed code has to be *exercised*. Where that is in doubt, `sources` builds a tree in which
//!    the file is broken on purpose, so that a check which really uses it fails.
//!
//! Besides, `stages` finds checks that stop at their first failure, and `undeclared` packages that
//! no manifest lists. `imports` and `texts` are small readers that the others share.

mod build_files;
mod changed_file;
mod comparison;
mod demands;
mod evidence;
mod imports;
mod interface;
mod manifests;
mod mixed_trees;
mod output;
mod reading;
mod results;
mod role_names;
mod roles;
mod scripts;
mod sources;
mod stages;
mod test_units;
mod texts;
mod undeclared;
mod vanished;

#[cfg(test)]
mod reading_tests;
#[cfg(test)]
mod tests;

pub use output::{Confinement, Ended, read_run};
pub use reading::read_tests;
