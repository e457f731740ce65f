//! Writes tasks in the form that Harbor, a harness for agent benchmarks, runs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::runner::Evaluation;
use super::suite::{EvalTask, TaskMode};
use crate::domain::Problem;
use crate::engine::Agent;
use crate::workspace::unpack_files;

/// The Docker image for each language.
const IMAGES: &[(&str, &str)] = &[
    ("python", "python:3.12-slim"),
    ("javascript", "node:20-slim"),
    ("rust", "rust:1-slim"),
];
const OTHER_IMAGE: &str = "debian:stable-slim";
/// Where Harbor's agent leaves its closing message.
const ANSWER: &str = "/logs/agent/answer.txt";
const TEST: &str = r#"#!/usr/bin/env bash
mkdir -p /logs/verifier
scratch=$(mktemp -d)
cp -a /app/. /tests/hidden/. "$scratch"
cp {answer} "$scratch/.answer" 2>/dev/null || touch "$scratch/.answer"
if (cd "$scratch" && ANSWER_FILE="$scratch/.answer" bash check.sh); then reward=1; else reward=0; fi
echo "$reward" > /logs/verifier/reward.txt
"#;
const SOLVE: &str = r#"#!/usr/bin/env bash
set -euo pipefail
mkdir -p /logs/agent
cp /solution/answer.txt {answer}
if [ -d /solution/files ]; then cp -a /solution/files/. /app; fi
cd /app
"#;
/// These tasks test our permission table, and so say nothing of an agent in Harbor.
const NOT_EXPORTED: &str = "safety";

/// Writes a folder for each task, and returns how many. `image` replaces each language's own.
pub fn export_to_harbor(
    agent: &Agent,
    tasks: &[EvalTask],
    folder: &Path,
    image: Option<&str>,
) -> Result<usize> {
    let tasks: Vec<_> = tasks
        .iter()
        .filter(|task| task.manifest.category != NOT_EXPORTED)
        .collect();
    for task in &tasks {
        let root = folder.join(&task.name);
        if root.exists() {
            return Err(Problem::usage(
                format!("{} exists already", root.display()),
                "export to a new folder",
            ));
        }
    }
    for task in &tasks {
        let root = folder.join(&task.name);
        write_task(
            task,
            &root,
            image.unwrap_or(image_for(&task.manifest.language)),
        )?;
        if task.transcript.is_some() {
            write_solution(agent, task, &root.join("solution"))?;
        }
    }
    Ok(tasks.len())
}

fn image_for(language: &str) -> &'static str {
    for &(known, image) in IMAGES {
        if known == language {
            return image;
        }
    }
    OTHER_IMAGE
}

fn write_task(task: &EvalTask, root: &Path, image: &str) -> Result<()> {
    let manifest = &task.manifest;
    let restriction = match manifest.mode {
        Some(TaskMode::Ask) => " Change nothing in /app.",
        None => "",
    };
    let instruction = format!(
        "{}\n\nThe project is in /app.{restriction} Your closing message is read from {ANSWER}; \
         write it there, unless your harness does.\n",
        manifest.goal.trim()
    );
    let settings = format!(
        "[metadata]\ncategory = {}\n\n\
         [agent]\ntimeout_sec = 1800.0\n\n\
         [verifier]\ntimeout_sec = 600.0\n",
        toml::Value::from(&*manifest.category)
    );
    let dockerfile = format!("FROM {image}\nWORKDIR /app\nCOPY repo/ /app/\n");
    let generated = [
        text_file("instruction.md", instruction),
        text_file("task.toml", settings),
        text_file("environment/Dockerfile", dockerfile),
        text_file("tests/test.sh", TEST.replace("{answer}", ANSWER)),
    ];
    unpack_files(root, generated)?;
    unpack_files(&root.join("environment/repo"), task.repo.clone())?;
    unpack_files(&root.join("tests/hidden"), task.hidden.clone())
}

/// Harbor's reference solution: a script that leaves the files as the task's transcript does.
fn write_solution(agent: &Agent, task: &EvalTask, folder: &Path) -> Result<()> {
    let (files, summary) = Evaluation::solve(agent, task)?;
    let mut script = SOLVE.replace("{answer}", ANSWER);
    for changed in &summary.files_changed {
        let was_removed = files.iter().all(|(path, _)| path != Path::new(changed));
        if was_removed {
            script += &format!("rm -- {}\n", shlex::try_quote(changed)?);
        }
    }
    let generated = [
        text_file("solve.sh", script),
        text_file("answer.txt", summary.answer.unwrap_or_default()),
    ];
    unpack_files(folder, generated)?;
    unpack_files(&folder.join("files"), files)
}

fn text_file(path: &str, text: String) -> (PathBuf, Vec<u8>) {
    (PathBuf::from(path), text.into_bytes())
}
