//! The binary embeds these folders, and Cargo has to know.

fn main() {
    for folder in ["evals/tasks", "fixtures/demo", "src/server/page"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
