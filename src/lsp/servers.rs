//! A run's language servers: starts the one for a file on first use, and words what it says for
//! the model.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use lsp_types::request::{GotoDefinition, HoverRequest, References};
use lsp_types::{
    Diagnostic, DiagnosticSeverity, GotoDefinitionParams, HoverParams, Location, Position,
    ReferenceContext, ReferenceParams, TextDocumentPositionParams,
};
use serde_json::Value;

use super::answers;
use super::client::{Client, Promptness, WaitLimit, program_of};
use crate::context::clip;
use crate::ecosystem;
use crate::exec::Interrupt;
use crate::text::read_text;

const DIAGNOSTICS_MAX: usize = 8;
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
const EDIT_PATIENCE: Duration = Duration::from_secs(3);
/// For a server that has just missed its time, so that a slow one does not slow every edit.
const SHORT_PATIENCE: Duration = Duration::from_millis(300);
const QUERY_PATIENCE: Duration = Duration::from_secs(30);

/// Starts a command in the sandbox, and returns its input and its output.
pub type SpawnLanguageServer<'a> = dyn FnMut(&str) -> Option<(File, File)> + 'a;

/// What to find out about a symbol.
#[derive(Clone, Copy)]
pub enum SymbolLookup {
    Definition,
    References,
    Hover,
}

/// The language servers of one project, at most one for each ecosystem.
pub struct LanguageServers {
    root: PathBuf,
    /// The folders in which programs are looked for.
    path: Vec<PathBuf>,
    /// By index in `ecosystem::ALL`. `None` where no server is installed or it has died.
    clients: HashMap<usize, Option<Client>>,
}

fn installed(path: &[PathBuf], command: &str) -> bool {
    let program = program_of(command);
    path.iter().any(|folder| folder.join(program).is_file())
}

/// Whether the folders in `path` hold a language server that we know.
pub fn any_installed(path: &[PathBuf]) -> bool {
    ecosystem::every(|one| one.language_servers).any(|command| installed(path, command))
}

/// The index of the file's ecosystem, and the protocol's name for its language.
fn language_of(file: &Path) -> Option<(usize, &'static str)> {
    let extension = file.extension()?;
    for (index, one) in ecosystem::ALL.iter().enumerate() {
        for (known, language) in one.language_ids {
            if extension == *known {
                return Some((index, *language));
            }
        }
    }
    None
}

impl LanguageServers {
    pub fn new(root: &Path, path: Vec<PathBuf>) -> Self {
        Self {
            root: root.to_owned(),
            path,
            clients: HashMap::new(),
        }
    }

    /// Whether we know a language server for this kind of file.
    pub fn serves(file: &Path) -> bool {
        language_of(file).is_some()
    }

    /// Tells the running servers of files that have changed on disk.
    pub fn files_changed(&mut self, files: &[PathBuf]) {
        for client in self.clients.values_mut().flatten() {
            client.files_changed(files);
        }
    }

    /// The server for `file`, and the file's language. A server is started only once.
    fn client(
        &mut self,
        file: &Path,
        spawn: &mut SpawnLanguageServer,
    ) -> Option<(&mut Client, &'static str)> {
        let (index, language) = language_of(file)?;
        if !file.starts_with(&self.root) {
            return None;
        }
        let start = || {
            let mut commands = ecosystem::ALL[index].language_servers.iter();
            let command = commands.find(|command| installed(&self.path, command))?;
            let (input, output) = spawn(command)?;
            Client::start(command, input, output, &self.root)
        };
        let client = self.clients.entry(index).or_insert_with(start);
        if client.as_ref().is_some_and(Client::is_dead) {
            *client = None;
        }
        Some((client.as_mut()?, language))
    }

    /// The errors that `file` has now and did not have when it held `before`. Empty if there are
    /// none, or there is no server.
    pub fn new_errors(
        &mut self,
        file: &Path,
        before: &str,
        spawn: &mut SpawnLanguageServer,
        interrupt: &Interrupt,
    ) -> String {
        let Some((client, language)) = self.client(file, spawn) else {
            return String::new();
        };
        let Ok(now) = read_text(file) else {
            return String::new();
        };
        let patience = match client.promptness {
            Promptness::Untried => FIRST_PATIENCE,
            Promptness::InTime => EDIT_PATIENCE,
            Promptness::Late => SHORT_PATIENCE,
        };
        let deadline = Instant::now() + patience;
        let limit = WaitLimit {
            deadline,
            interrupt,
        };
        let old = if before.is_empty() {
            Some(Vec::new())
        } else {
            client.diagnose(file, language, before, limit)
        };
        if let Some(old) = old
            && let Some(new) = client.diagnose(file, language, &now, limit)
        {
            client.promptness = Promptness::InTime;
            return describe_errors(&client.name, &added_errors(old, new));
        }
        client.promptness = Promptness::Late;
        let what = if client.is_dead() {
            "has stopped"
        } else {
            "did not answer in time"
        };
        format!("\n[{} {what}, so this edit is unchecked.]", client.name)
    }

    /// Looks up the symbol at a place in a file; lines and columns count from zero. `show` names
    /// a file for the model, or hides it with `None`. The result is `None` if no server answers.
    pub fn query(
        &mut self,
        lookup: SymbolLookup,
        (file, (line, column)): (&Path, (usize, usize)),
        show: &dyn Fn(&Path) -> Option<String>,
        spawn: &mut SpawnLanguageServer,
        interrupt: &Interrupt,
    ) -> Option<String> {
        let (client, language) = self.client(file, spawn)?;
        let deadline = Instant::now() + QUERY_PATIENCE;
        let limit = WaitLimit {
            deadline,
            interrupt,
        };
        let text = read_text(file).ok()?;
        let place = TextDocumentPositionParams {
            text_document: client.show(file, language, &text, limit)?,
            position: Position::new(line as u32, column as u32),
        };
        let answer = look_up(client, lookup, place, limit)?;
        let lines: Vec<String> = match lookup {
            SymbolLookup::Hover => answers::hover_texts(&answer),
            SymbolLookup::Definition | SymbolLookup::References => answers::locations(&answer)
                .iter()
                .filter_map(|location| self.describe_location(location, show))
                .collect(),
        };
        if lines.is_empty() {
            return Some("The language server found nothing.".into());
        }
        Some(lines.join("\n"))
    }

    /// `file:line:source`. The source is left out for a file outside the project.
    fn describe_location(
        &self,
        location: &Location,
        show: &dyn Fn(&Path) -> Option<String>,
    ) -> Option<String> {
        let path = location.uri.to_file_path().ok()?;
        let name = show(&path)?;
        let line = location.range.start.line as usize;
        let source = if path.starts_with(&self.root) {
            read_text(&path).unwrap_or_default()
        } else {
            String::new()
        };
        let code = source.lines().nth(line).unwrap_or_default();
        Some(format!("{name}:{}:{}", line + 1, clip(code, 200)))
    }
}

fn look_up(
    client: &mut Client,
    lookup: SymbolLookup,
    place: TextDocumentPositionParams,
    limit: WaitLimit,
) -> Option<Value> {
    match lookup {
        SymbolLookup::Definition => {
            let params = GotoDefinitionParams {
                text_document_position_params: place,
                work_done_progress_params: Default::default(),
                partial_result_params: Default::default(),
            };
            client.request::<GotoDefinition>(params, limit)
        }
        SymbolLookup::References => {
            let params = ReferenceParams {
                text_document_position: place,
                work_done_progress_params: Default::default(),
                partial_result_params: Default::default(),
                context: ReferenceContext {
                    include_declaration: true,
                },
            };
            client.request::<References>(params, limit)
        }
        SymbolLookup::Hover => {
            let params = HoverParams {
                text_document_position_params: place,
                work_done_progress_params: Default::default(),
            };
            client.request::<HoverRequest>(params, limit)
        }
    }
}

/// The errors in `new` that `old` lacks. Edits move lines, so only the messages are compared, and
/// each old diagnostic excuses one new error.
fn added_errors(mut old: Vec<Diagnostic>, new: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut added = Vec::new();
    for error in new {
        if error.severity.unwrap_or(DiagnosticSeverity::ERROR) != DiagnosticSeverity::ERROR {
            continue;
        }
        match old.iter().position(|known| known.message == error.message) {
            Some(index) => _ = old.swap_remove(index),
            None => added.push(error),
        }
    }
    added
}

fn describe_errors(server: &str, errors: &[Diagnostic]) -> String {
    let mut text = String::new();
    for error in errors.iter().take(DIAGNOSTICS_MAX) {
        let line = u64::from(error.range.start.line) + 1;
        let message = clip(&error.message, 300);
        _ = write!(text, "\n[{server}, line {line}: {message}]");
    }
    text
}
