//! Tests of the built binary and the public library. One program, so that it links once.

mod apply;
mod context;
mod docker;
mod durability;
mod ecosystems;
mod gate;
mod hooks;
mod layers;
mod library;
mod outcomes;
mod providers;
mod quota;
mod sandbox;
mod settings;
mod storage;
mod support;
mod tools;
mod undo;
mod worktrees;
