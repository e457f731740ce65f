//! What we know of each language and build tool. The gate, the workspace and the sandbox ask this
//! module, and name no language themselves.
//!
//! `description.rs` says what there is to know, and `languages/` holds one file of answers for each
//! ecosystem. `detect.rs`, `files.rs` and `commands.rs` put questions about a project to all of
//! them, and `downloads.rs`, `settings.rs` and `toolchains.rs` questions about the user's tools. The
//! other files are helpers for those.

mod addresses;
mod ci;
mod commands;
mod description;
mod detect;
mod downloads;
mod files;
mod folder;
mod formats;
mod found;
mod git_settings;
mod languages;
mod patterns;
mod registry;
mod settings;
mod shell;
mod sieve;
mod small_file;
mod tally;
mod task_runners;
mod toolchains;
mod user_setup;
mod variables;

#[cfg(test)]
mod setup_tests;
#[cfg(test)]
mod tests;

pub use commands::{check_variables, is_native, narrow};
pub use description::{BreakingLine, BuildFolder, Ecosystem};
pub use detect::{DetectedProject, detect};
pub use downloads::{
    OVERRIDING_CA_VARIABLES, credentials, loopback_registry_ports, proxy_variables,
    registry_queries, trusted_certificate_files,
};
pub use files::*;
pub use git_settings::harmless_git_settings;
pub use languages::{ALL, every};
pub use patterns::{fits, is_named};
pub use registry::{Credential, Registry, RegistryQuery};
pub use settings::{harmless_variables, settings_copies};
pub use tally::Tally;
pub use toolchains::{cache_folders, private_cache_folders, toolchain_paths};
pub use user_setup::UserSetup;
pub use variables::{Inherited, ProjectCopy, VariableList};

#[cfg(test)]
pub use {registry::FileHosts, settings::SettingsCopy};
