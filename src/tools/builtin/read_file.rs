//! `read_file`: shows a page of a file or of an earlier result, an image, or a folder.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::OUTPUT_PATH;
use crate::domain::{Digest, Image, Memo, Message, Reach, ToolResult, ToolSchema, first_few};
use crate::edit::TextFile;
use crate::policy::ToolRule;
use crate::tools::action::{Action, Meaning, ReadContext, Reading, by_rule};
use crate::tools::arguments::Arguments;
use crate::tools::description::{Availability, Description, RuleUse, ToolKind};
use crate::tools::file_view::{FileView, TEXT_FILE_BYTES_MAX};
use crate::tools::offer::{Offer, schema};

pub const TOOL: Description = Description {
    name: "read_file",
    aliases: &["read"],
    replaces: None,
    kind: ToolKind::Read,
    rules: RuleUse::AllReads,
    availability: Availability::Everyone,
    offer,
    parse,
};

const IMAGE_BYTES_MAX: usize = 3_700_000;
const LINE_BYTES_MAX: usize = 2000;
const LISTED_MAX: usize = 300;

/// Read a file with line numbers, or list a folder.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadFile {
    #[serde(
        alias = "file_path",
        alias = "filePath",
        alias = "file",
        alias = "filename"
    )]
    path: String,
    /// First line
    #[serde(alias = "start_line", alias = "line_start")]
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    #[schemars(skip)]
    #[serde(alias = "line_end")]
    end_line: Option<usize>,
}

struct Page {
    result: ToolResult,
    /// It shows every line of the text, uncut.
    is_whole: bool,
}

fn offer(_: &Offer) -> Option<ToolSchema> {
    Some(schema::<ReadFile>(TOOL.name))
}

fn parse(arguments: &Arguments) -> Result<Meaning, String> {
    let call: ReadFile = arguments.read()?;
    let subject = match call.offset {
        Some(line) => format!("{}:{line}", call.path),
        None => call.path.clone(),
    };
    if call.path.starts_with(OUTPUT_PATH) {
        let access = by_rule(ToolRule::Internal, "", Reach::Reads);
        let action = Action::Read(Box::new(call));
        return Ok(Meaning::pathless(subject, access, action));
    }
    Ok(Meaning::reading(subject, call.path.clone(), call))
}

impl Reading for ReadFile {
    fn run(&self, context: &ReadContext) -> anyhow::Result<ToolResult> {
        if let Some(index) = self.path.strip_prefix(OUTPUT_PATH) {
            return Ok(self.read_earlier_result(context, index));
        }
        let files = &context.files;
        let real = files.locate(&self.path);
        match self.read_path(files, &real) {
            Ok(result) => Ok(result),
            Err(error) => Ok(ToolResult::error(files.explain(&self.path, &real, &error))),
        }
    }
}

impl ReadFile {
    /// Compaction shortens old results, and leaves a path under which they can be read again.
    fn read_earlier_result(&self, context: &ReadContext, index: &str) -> ToolResult {
        if let Ok(index) = index.parse::<usize>()
            && let Some(message) = context.messages.get(index)
            && let Message::Tool { output, .. } = &**message
        {
            return self.page_of_text(&context.files, output).result;
        }
        ToolResult::error(format!("There is no {}.", self.path))
    }

    fn read_path(&self, files: &FileView, real: &Path) -> io::Result<ToolResult> {
        let path = &self.path;
        let metadata = real.metadata()?;
        if metadata.is_dir() {
            return list_folder(real);
        }
        if !metadata.is_file() {
            let message = format!("{path} is a device, pipe or socket, not a file.");
            return Ok(ToolResult::error(message));
        }
        let size = metadata.len();
        let binary = || ToolResult::error(format!("{path} is a binary file of {size} bytes."));
        if size > TEXT_FILE_BYTES_MAX {
            let mut reader = BufReader::new(File::open(real)?);
            if reader.fill_buf()?.contains(&0) {
                return Ok(binary());
            }
            return Ok(self.page(files, bounded_lines(reader), None).result);
        }
        let bytes = fs::read(real)?;
        if let Some(image) = Image::from_bytes(&bytes) {
            return Ok(self.show_image(files, image, bytes.len()));
        }
        let Some(file) = TextFile::decode(&bytes) else {
            return Ok(binary());
        };
        // Before paging, so that a page that starts inside a private key still hides it.
        let text = files.redactor.redact(&file.text);
        let Page {
            mut result,
            is_whole,
        } = self.page_of_text(files, &text);
        if file.is_legacy() {
            result.output +=
                "\n[The file is not UTF-8, so characters beyond ASCII may show wrongly.]";
        }
        if is_whole {
            result
                .memos
                .push(Memo::Seen(files.key(real), Digest::of(&bytes)));
        }
        Ok(result)
    }

    fn show_image(&self, files: &FileView, image: Image, bytes: usize) -> ToolResult {
        let path = &self.path;
        if !files.sees_images {
            let message = format!("{path} is an image, and this model cannot see images.");
            return ToolResult::error(message);
        }
        if bytes > IMAGE_BYTES_MAX {
            return ToolResult::error("The image is over 3.7 MB. Scale it down first.");
        }
        let mut result = ToolResult::ok(format!("The image {path}:"));
        result.images.push(image);
        result
    }

    fn page_of_text(&self, files: &FileView, text: &str) -> Page {
        self.page(files, text.lines(), Some(text.lines().count()))
    }

    /// The last line that was asked for.
    fn last_line(&self, first: usize) -> usize {
        match (self.end_line, self.limit) {
            (Some(end), _) => end,
            (None, None | Some(0)) => usize::MAX,
            (None, Some(limit)) => first.saturating_add(limit - 1),
        }
    }

    /// `total` is the number of lines, where that is known.
    fn page(
        &self,
        files: &FileView,
        lines: impl Iterator<Item = impl AsRef<str>>,
        total: Option<usize>,
    ) -> Page {
        let first = self.offset.unwrap_or(1).max(1);
        let last = self.last_line(first);
        let of_total = match total {
            Some(total) => format!(" of {total}"),
            None => String::new(),
        };
        let mut output = String::new();
        let mut is_whole = first == 1;
        for (index, line) in lines.enumerate().skip(first - 1) {
            let number = index + 1;
            if number > last || output.len() >= files.read_bytes {
                _ = write!(
                    output,
                    "[Lines {first}-{index}{of_total}. Go on with offset={number}.]"
                );
                is_whole = false;
                break;
            }
            let line = line.as_ref();
            if line.len() <= LINE_BYTES_MAX {
                _ = writeln!(output, "{number}\t{line}");
            } else {
                let start = &line[..line.floor_char_boundary(LINE_BYTES_MAX)];
                _ = writeln!(output, "{number}\t{start} [line cut]");
                is_whole = false;
            }
        }
        let result = if !output.is_empty() {
            ToolResult::ok(output)
        } else if first == 1 {
            ToolResult::ok("The file is empty.")
        } else {
            ToolResult::error(format!("Line {first}{of_total} is past the end."))
        };
        Page { result, is_whole }
    }
}

fn list_folder(folder: &Path) -> io::Result<ToolResult> {
    let mut names = Vec::new();
    for entry in folder.read_dir()?.flatten() {
        let mut name = entry.file_name().to_string_lossy().into_owned();
        if entry.path().is_dir() {
            name.push('/');
        }
        if name != ".git/" {
            names.push(name);
        }
    }
    if names.is_empty() {
        return Ok(ToolResult::ok("The folder is empty."));
    }
    names.sort();
    Ok(ToolResult::ok(first_few(&names, LISTED_MAX)))
}

/// The lines of a huge file. Each is cut just past the limit, so a long one takes no more memory.
fn bounded_lines(mut reader: impl BufRead) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let mut start = reader.by_ref().take(LINE_BYTES_MAX as u64 + 8);
        if start.read_until(b'\n', &mut line).ok()? == 0 {
            return None;
        }
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n').ok()?;
        }
        let text = String::from_utf8_lossy(&line);
        Some(text.trim_end_matches(['\r', '\n']).to_owned())
    })
}
