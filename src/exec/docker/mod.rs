//! The Docker sandbox. A build without the `docker` feature has `no_docker.rs` in its place, with
//! the same three functions.

mod containers;
mod daemon;
mod flavour;
mod listeners;
mod login;
mod mounts;
mod spec;

pub use containers::container_launcher;
pub use daemon::{docker_version, remove_leftovers};
