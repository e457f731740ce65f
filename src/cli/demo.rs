//! A first run that needs no model.

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::arguments::WaitArgs;
use super::context::Context;
use super::drive::drive;
use crate::domain::Problem;
use crate::engine::{Options, Task};
use crate::eval::files_in;
use crate::exec::platform::find_program;
use crate::terminal::say;
use crate::workspace::unpack_repository;

static PROJECT: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/demo/project");
const TRANSCRIPT: &str = include_str!("../../fixtures/demo/transcript.json");
const TASK: &str = "Charging an expired card gives HTTP 500. It should give 402.";

pub fn run(context: &Context) -> Result<u8> {
    if find_program("python3").is_none() {
        return Err(Problem::failure(
            "the demo's project needs python3",
            "install Python 3.9 or later",
        ));
    }
    let folder = tempfile::Builder::new()
        .prefix("codeagent-demo-")
        .tempdir()?
        .keep();
    let project = folder.join("payments");
    let transcript = folder.join("transcript.json");
    unpack_repository(&project, files_in(&PROJECT))?;
    std::fs::write(&transcript, TRANSCRIPT)?;
    if !context.json {
        say(format!(
            "The model's part is replayed from a transcript. \
             The loop, tools, worktree, sandbox and checks are real.\n\
             Project: {}\nTask: {TASK}\n",
            project.display()
        ));
    }
    let options = Options {
        model: Some(format!("replay/{}", transcript.display())),
        ..Options::default()
    };
    let task = Task {
        options,
        ..Task::new(TASK, project)
    };
    let run = context.agent.isolated().create(task)?;
    drive(context, run, &WaitArgs::default(), context.output())
}
