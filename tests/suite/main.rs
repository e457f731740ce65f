//! Tests of the built binary and the public library. One program, so that it links once.

mod apply;
mod context;
mod docker;
mod durability;
mod ecosystems;
mod fresh_checkout;
mod gate;
mod hooks;
mod layers;
mod library;
mod loss;
mod operations;
mod outcomes;
mod ownership;
mod providers;
mod quota;
mod sandbox;
mod settings;
mod storage;
mod support;
mod toolchains;
mod tools;
mod undo;
mod verdicts;
mod worktrees;
