//! What every command gets, and how it prints for a person or for a program.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::Config;
use crate::domain::Summary;
use crate::engine::{Agent, Options, Task};
use crate::terminal::{Output, say};
use crate::wording::receipt::{self, ReceiptDetail};

pub struct Context {
    pub agent: Agent,
    /// The folder after `-C`, or else the current one.
    pub dir: PathBuf,
    /// `--json` was given.
    pub json: bool,
}

impl Context {
    /// The settings that hold in our folder.
    pub fn config(&self) -> Result<Config> {
        self.agent.config(&self.dir)
    }

    /// A task in our folder.
    pub fn task(&self, text: &str, options: Options) -> Task {
        Task {
            options,
            ..Task::new(text, &self.dir)
        }
    }

    pub fn output(&self) -> Output {
        if self.json {
            Output::Json
        } else {
            Output::Lines
        }
    }

    /// Prints `data` for a program, or else the lines for a person. It returns the exit code for
    /// success, so that a command can end with it.
    pub fn show(
        &self,
        data: impl serde::Serialize,
        lines: impl FnOnce() -> Vec<String>,
    ) -> Result<u8> {
        if self.json {
            say(serde_json::to_string(&data)?);
        } else {
            for line in lines() {
                say(line);
            }
        }
        Ok(0)
    }

    /// The same, where a person gets one line.
    pub fn show_line(&self, data: impl serde::Serialize, line: String) -> Result<u8> {
        self.show(data, || vec![line])
    }

    /// Shows where a run stands, with success whatever that is.
    pub fn show_receipt(&self, summary: &Summary) -> Result<u8> {
        self.show(summary, || receipt::lines(summary, ReceiptDetail::Brief))
    }

    /// Shows how a run ended, below its output, and returns the exit code for that ending.
    pub fn conclude(&self, summary: &Summary) -> Result<u8> {
        self.show(summary, || {
            let mut lines = vec![String::new()];
            lines.extend(receipt::lines(summary, ReceiptDetail::Brief));
            lines
        })?;
        Ok(summary.exit_code())
    }

    /// Hidden from a program.
    pub fn progress_bar(&self, total: usize) -> ProgressBar {
        if self.json {
            return ProgressBar::hidden();
        }
        let template = "{bar:24.cyan} {pos}/{len} {elapsed:.dim} {wide_msg}";
        let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
        let bar = ProgressBar::new(total as u64).with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(500));
        }
        bar
    }
}
