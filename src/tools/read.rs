//! `read_file`.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use super::{Desk, ReadFile, answer};
use crate::domain::{Digest, Image, Memo, ToolResult, first_few};
use crate::edit::Document;
use crate::workspace::walker;

/// A larger file is read as a stream, and cannot be edited.
pub const DOCUMENT_BYTES_MAX: u64 = 16 << 20;
const IMAGE_BYTES_MAX: usize = 3_700_000;
const LINE_BYTES_MAX: usize = 2000;
const LISTED_MAX: usize = 300;
const NEIGHBOURS_SEARCHED_MAX: usize = 20_000;

impl Desk<'_> {
    pub fn read_file(&self, call: &ReadFile) -> ToolResult {
        let real = self.locate(&call.path);
        answer(
            self.read(call, &real)
                .map_err(|error| self.explain(&call.path, &real, &error)),
        )
    }

    /// Text that is no file, such as an earlier result, in the same pages.
    pub fn read_text(&self, call: &ReadFile, text: &str) -> ToolResult {
        self.page(
            call,
            text.lines().map(|line| line.to_owned()),
            Some(text.lines().count()),
        )
        .0
    }

    fn read(&self, call: &ReadFile, real: &Path) -> io::Result<ToolResult> {
        let metadata = real.metadata()?;
        if metadata.is_dir() {
            return list(real);
        }
        if !metadata.is_file() {
            return Ok(ToolResult::error(format!(
                "{} is a device, pipe or socket, not a file.",
                call.path
            )));
        }
        let binary = || {
            Ok(ToolResult::error(format!(
                "{} is a binary file of {} bytes.",
                call.path,
                metadata.len()
            )))
        };
        if metadata.len() > DOCUMENT_BYTES_MAX {
            let mut reader = BufReader::new(File::open(real)?);
            return if reader.fill_buf()?.contains(&0) {
                binary()
            } else {
                Ok(self.page(call, bounded_lines(reader), None).0)
            };
        }
        let bytes = fs::read(real)?;
        if let Some(image) = Image::from_bytes(&bytes) {
            return Ok(match (self.sees_images, bytes.len() <= IMAGE_BYTES_MAX) {
                (true, true) => ToolResult {
                    images: vec![image],
                    ..ToolResult::ok(format!("The image {}:", call.path))
                },
                (true, false) => {
                    ToolResult::error("The image is over 3.7 MB. Scale it down first.")
                }
                (false, _) => ToolResult::error(format!(
                    "{} is an image, and this model cannot see images.",
                    call.path
                )),
            });
        }
        let Some(document) = Document::decode(&bytes) else {
            return binary();
        };
        // Before paging, so that a page that starts inside a private key still hides it.
        let text = self.redactor.redact(&document.text);
        let (mut result, whole) = self.page(
            call,
            text.lines().map(str::to_owned),
            Some(text.lines().count()),
        );
        if document.is_legacy() {
            result.output.push_str(
                "\n[The file is not UTF-8, so characters beyond ASCII may show wrongly.]",
            );
        }
        Ok(if whole {
            result.with(Memo::Seen(self.key(real), Digest::of(&bytes)))
        } else {
            result
        })
    }

    /// Also returns whether that was all of it.
    fn page(
        &self,
        call: &ReadFile,
        lines: impl Iterator<Item = String>,
        total: Option<usize>,
    ) -> (ToolResult, bool) {
        let first = call.offset.unwrap_or(1).max(1);
        let until = call.end_line.or(call
            .limit
            .filter(|limit| *limit > 0)
            .map(|limit| first.saturating_add(limit - 1)));
        let mut output = String::new();
        let mut whole = first == 1;
        let mut shown = first - 1;
        let mut lines = lines.skip(first - 1).peekable();
        while let Some(line) = lines
            .next_if(|_| output.len() < self.read_bytes && until.is_none_or(|until| shown < until))
        {
            shown += 1;
            let end = line.floor_char_boundary(LINE_BYTES_MAX);
            whole &= end == line.len();
            _ = writeln!(
                output,
                "{shown}\t{}{}",
                &line[..end],
                if end < line.len() { " [line cut]" } else { "" }
            );
        }
        let of = total
            .map(|total| format!(" of {total}"))
            .unwrap_or_default();
        if lines.peek().is_some() {
            whole = false;
            _ = write!(
                output,
                "[Lines {first}-{shown}{of}. Go on with offset={}.]",
                shown + 1
            );
        }
        match (output.is_empty(), first) {
            (true, 1) => (ToolResult::ok("The file is empty."), true),
            (true, _) => (
                ToolResult::error(format!("Line {first}{of} is past the end.")),
                false,
            ),
            _ => (ToolResult::ok(output), whole),
        }
    }

    pub(super) fn explain(&self, path: &str, real: &Path, error: &io::Error) -> String {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            return format!("{path}: {error}.");
        }
        let name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase()
        };
        let wanted = self.show(real);
        let wanted_name = name(real);
        let entries = walker(&self.place.workdir)
            .build()
            .flatten()
            .take(NEIGHBOURS_SEARCHED_MAX)
            .skip(1);
        let mut near: Vec<_> = entries
            .map(|entry| {
                (
                    strsim::normalized_damerau_levenshtein(&name(entry.path()), &wanted_name),
                    entry,
                )
            })
            .filter(|(likeness, _)| *likeness >= 0.7)
            .map(|(likeness, entry)| (likeness, self.show(entry.path())))
            .map(|(likeness, shown)| (likeness + strsim::sorensen_dice(&shown, &wanted), shown))
            .collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        match near
            .iter()
            .take(3)
            .map(|(_, shown)| shown.as_str())
            .collect::<Vec<_>>()
        {
            near if near.is_empty() => format!("{path} does not exist. Find it with glob or grep."),
            near => format!("{path} does not exist. Did you mean {}?", near.join(" or ")),
        }
    }
}

fn list(folder: &Path) -> io::Result<ToolResult> {
    let name = |entry: fs::DirEntry| {
        format!(
            "{}{}",
            entry.file_name().to_string_lossy(),
            if entry.path().is_dir() { "/" } else { "" }
        )
    };
    let mut names: Vec<_> = folder
        .read_dir()?
        .flatten()
        .map(name)
        .filter(|name| name != ".git/")
        .collect();
    names.sort();
    Ok(ToolResult::ok(if names.is_empty() {
        "The folder is empty.".into()
    } else {
        first_few(&names, LISTED_MAX)
    }))
}

/// Lines, each cut just past the limit, however long it is.
fn bounded_lines(mut reader: impl BufRead) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader
            .by_ref()
            .take(LINE_BYTES_MAX as u64 + 8)
            .read_until(b'\n', &mut line)
            .ok()?;
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n').ok()?;
        }
        (read > 0).then(|| {
            String::from_utf8_lossy(&line)
                .trim_end_matches(['\r', '\n'])
                .to_owned()
        })
    })
}
