//! Parses the patch format that GPT models are trained on.

use super::hunks::Hunks;

const FORMAT: &str = "A patch is `*** Begin Patch`, then `*** Add File: PATH`, \
    `*** Update File: PATH` or `*** Delete File: PATH` sections, then `*** End Patch`.";

/// What a patch does to one file.
#[derive(Clone, Debug, PartialEq)]
pub struct FilePatch {
    pub path: String,
    pub operation: PatchOperation,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PatchOperation {
    /// Creates the file with this content.
    Add(String),
    Delete,
    Update {
        move_to: Option<String>,
        hunks: Hunks,
    },
}

/// The error is written for the model.
pub fn parse_patch(patch: &str) -> Result<Vec<FilePatch>, String> {
    let lines = patch
        .lines()
        .skip_while(|line| line.trim() != "*** Begin Patch")
        .skip(1);
    let mut files: Vec<FilePatch> = Vec::new();
    for line in lines {
        if line.trim_end() == "*** End Patch" {
            if files.is_empty() {
                return Err(format!("The patch is empty. {FORMAT}"));
            }
            return Ok(files);
        }
        if let Some(file) = start_file(line) {
            files.push(file);
            continue;
        }
        let understood = match files.last_mut() {
            Some(file) => file.operation.take_line(line),
            None => false,
        };
        if !understood && !line.trim().is_empty() {
            return Err(format!(
                "Unexpected line in the patch: `{line}`. Lines start with a space, `-` or `+`. \
                 {FORMAT}"
            ));
        }
    }
    Err(format!("The patch is incomplete. {FORMAT}"))
}

/// The path in a line such as `*** Add File: PATH`.
fn header_path(line: &str, header: &str) -> Option<String> {
    let path = line.strip_prefix("*** ")?.strip_prefix(header)?;
    Some(path.trim().to_owned())
}

/// The still empty section that this line opens, if it opens one.
fn start_file(line: &str) -> Option<FilePatch> {
    let update = PatchOperation::Update {
        move_to: None,
        hunks: Hunks::default(),
    };
    for (header, operation) in [
        ("Add File:", PatchOperation::Add(String::new())),
        ("Delete File:", PatchOperation::Delete),
        ("Update File:", update),
    ] {
        if let Some(path) = header_path(line, header) {
            return Some(FilePatch { path, operation });
        }
    }
    None
}

impl PatchOperation {
    /// Adds a line of the file's section. Returns whether such a line belongs there.
    fn take_line(&mut self, line: &str) -> bool {
        match self {
            Self::Add(content) => {
                let Some(text) = line.strip_prefix('+') else {
                    return false;
                };
                content.extend([text, "\n"]);
                true
            }
            Self::Delete => false,
            Self::Update { move_to, hunks } => {
                let Some(path) = header_path(line, "Move to:") else {
                    return hunks.take_line(line);
                };
                *move_to = Some(path);
                true
            }
        }
    }

    /// Each text that it replaces, with its replacement.
    pub fn texts(&self) -> Vec<(&str, &str)> {
        match self {
            Self::Add(content) => vec![("", content)],
            Self::Delete => Vec::new(),
            Self::Update { hunks, .. } => hunks.texts(),
        }
    }
}
