//! The command line. It parses, calls the engine, and prints.
//!
//! `arguments` declares the commands, and `dispatch` leads to the function for each. Such a
//! function returns the exit code.

mod apparmor;
mod arguments;
mod batch;
mod changes;
mod context;
mod conversation;
mod demo;
mod dispatch;
mod doctor;
mod drive;
mod evaluation;
mod failure;
mod init;
mod keys;
mod manual;
mod mcp_servers;
mod permissions;
mod schedule;
mod serve;
mod settings;
mod setup;
mod start;
mod status;
mod trace;
mod work;

pub use start::main;
