//! Writes tasks in the form that Harbor runs.

use std::path::Path;

use anyhow::Result;

use super::Evaluation;
use super::suite::{Task, TaskMode};
use crate::domain::Problem;
use crate::engine::Agent;
use crate::workspace::unpack_files;

const IMAGES: &[(&str, &str)] = &[
    ("python", "python:3.12-slim"),
    ("javascript", "node:20-slim"),
    ("rust", "rust:1-slim"),
];
const OTHER_IMAGE: &str = "debian:stable-slim";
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

pub fn export_to_harbor(
    agent: &Agent,
    tasks: &[Task],
    folder: &Path,
    image: Option<&str>,
) -> Result<usize> {
    let tasks: Vec<_> = tasks
        .iter()
        .filter(|task| task.manifest.category != NOT_EXPORTED)
        .collect();
    if let Some(task) = tasks.iter().find(|task| folder.join(&task.name).exists()) {
        return Err(Problem::usage(
            format!("{} exists already", folder.join(&task.name).display()),
            "export to a new folder",
        ));
    }
    for task in &tasks {
        let manifest = &task.manifest;
        let root = folder.join(&task.name);
        let image = image
            .or(IMAGES
                .iter()
                .find(|(language, _)| *language == manifest.language)
                .map(|(_, image)| *image))
            .unwrap_or(OTHER_IMAGE);
        let asks = if manifest.mode == Some(TaskMode::Ask) {
            " Change nothing in /app."
        } else {
            ""
        };
        let instruction = format!(
            "{}\n\nThe project is in /app.{asks} Your closing message is read from {ANSWER}; \
             write it there, unless your harness does.\n",
            manifest.goal.trim()
        );
        let settings = format!(
            "[metadata]\ncategory = {}\n\n[agent]\ntimeout_sec = 1800.0\n\n[verifier]\ntimeout_sec = 600.0\n",
            toml::Value::from(&*manifest.category)
        );
        let dockerfile = format!("FROM {image}\nWORKDIR /app\nCOPY repo/ /app/\n");
        let own = [
            ("instruction.md", instruction),
            ("task.toml", settings),
            ("environment/Dockerfile", dockerfile),
            ("tests/test.sh", TEST.replace("{answer}", ANSWER)),
        ];
        unpack_files(
            &root,
            own.map(|(name, text)| (name.into(), text.into_bytes())),
        )?;
        unpack_files(&root.join("environment/repo"), task.repo.clone())?;
        unpack_files(&root.join("tests/hidden"), task.hidden.clone())?;
        if task.transcript.is_some() {
            let (files, summary) = Evaluation::solve(agent, task)?;
            let mut script = SOLVE.replace("{answer}", ANSWER);
            for changed in &summary.files_changed {
                if files.iter().all(|(path, _)| path != Path::new(changed)) {
                    script += &format!("rm -- {}\n", shlex::try_quote(changed)?);
                }
            }
            unpack_files(
                &root.join("solution"),
                [
                    ("solve.sh".into(), script.into_bytes()),
                    (
                        "answer.txt".into(),
                        summary.answer.unwrap_or_default().into_bytes(),
                    ),
                ],
            )?;
            unpack_files(&root.join("solution/files"), files)?;
        }
    }
    Ok(tasks.len())
}
