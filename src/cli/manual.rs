//! `completions` and `man`: what clap derives from the declared commands.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;

use super::arguments::Cli;

pub fn completions(shell: clap_complete::Shell) -> Result<u8> {
    // Into memory first, as the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "codeagent", &mut script);
    _ = std::io::stdout().write_all(&script);
    Ok(0)
}

/// A page for each command in `folder`, or else the main page on standard output.
pub fn pages(folder: Option<PathBuf>) -> Result<u8> {
    if let Some(folder) = folder {
        std::fs::create_dir_all(&folder)?;
        clap_mangen::generate_to(Cli::command(), folder)?;
    } else {
        _ = clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout());
    }
    Ok(0)
}
