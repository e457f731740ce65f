//! Passes values to and from git, both the library and the program.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use git2::Oid;

use crate::domain::TreeId;

pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(super) fn tree_id(id: Oid) -> TreeId {
    TreeId::try_from(id.to_string()).expect("a git hash is hexadecimal")
}

/// Runs git, and returns what it printed.
pub(super) fn bytes_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    let said = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    ensure!(
        output.status.success(),
        "git failed: {} {}",
        said(&output.stderr),
        said(&output.stdout)
    );
    Ok(output.stdout)
}

/// Runs git, and returns what it printed as trimmed text.
pub(super) fn output_of(command: &mut Command) -> Result<String> {
    let output = bytes_of(command)?;
    Ok(String::from_utf8_lossy(&output).trim().to_owned())
}

/// A file with this content, to be a command's standard input.
pub(super) fn input(content: &[u8]) -> Result<std::fs::File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
