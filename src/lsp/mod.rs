//! Language servers: diagnostics after an edit, and definitions, references and hover on request.

mod client;

use std::collections::HashMap;
use std::fmt::Write;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::context::clip;
use crate::ecosystem;
use crate::exec::Interrupt;
use crate::text::read_text;
use client::Client;

const DIAGNOSTICS_MAX: usize = 8;
const PLACES_MAX: usize = 60;
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
const EDIT_PATIENCE: Duration = Duration::from_secs(3);
/// For a server that has just missed its time, so that a slow one does not slow every edit.
const SHORT_PATIENCE: Duration = Duration::from_millis(300);
const QUERY_PATIENCE: Duration = Duration::from_secs(30);

/// Starts a command in the sandbox, and returns its input and its output.
pub type Spawn<'a> = dyn FnMut(&str) -> Option<(File, File)> + 'a;

pub struct Servers {
    root: PathBuf,
    /// The folders in which programs are looked for.
    path: Vec<PathBuf>,
    /// By ecosystem. `None` where no server is installed or it has died.
    clients: HashMap<usize, Option<Client>>,
}

fn installed(path: &[PathBuf], command: &str) -> bool {
    path.iter().any(|folder| {
        folder
            .join(command.split(' ').next().unwrap_or(command))
            .is_file()
    })
}

pub fn any_installed(path: &[PathBuf]) -> bool {
    ecosystem::every(|one| one.language_servers).any(|command| installed(path, command))
}

fn language_of(file: &Path) -> Option<(usize, &'static str)> {
    let extension = file.extension()?;
    ecosystem::ALL.iter().enumerate().find_map(|(row, one)| {
        Some((
            row,
            one.language_ids
                .iter()
                .find(|(known, _)| extension == *known)?
                .1,
        ))
    })
}

impl Servers {
    pub fn new(root: &Path, path: Vec<PathBuf>) -> Self {
        Self {
            root: root.to_owned(),
            path,
            clients: HashMap::new(),
        }
    }

    pub fn serves(file: &Path) -> bool {
        language_of(file).is_some()
    }

    /// Tells the running servers of files that changed behind their backs.
    pub fn files_changed(&mut self, files: &[PathBuf]) {
        for client in self.clients.values_mut().flatten() {
            client.files_changed(files);
        }
    }

    fn client(&mut self, file: &Path, spawn: &mut Spawn) -> Option<(&mut Client, &'static str)> {
        let (row, language) = language_of(file)?;
        if !file.starts_with(&self.root) {
            return None;
        }
        let start = || {
            let command = ecosystem::ALL[row]
                .language_servers
                .iter()
                .find(|command| installed(&self.path, command))?;
            Some(Client::start(command, spawn(command)?, &self.root))
        };
        let client = self.clients.entry(row).or_insert_with(start);
        client.take_if(|client| client.is_dead());
        Some((client.as_mut()?, language))
    }

    /// The errors that `file` has now and did not have as `before`. Empty if there are none, or no server.
    pub fn new_errors(
        &mut self,
        file: &Path,
        before: &str,
        spawn: &mut Spawn,
        interrupt: &Interrupt,
    ) -> String {
        let Some((client, language)) = self.client(file, spawn) else {
            return String::new();
        };
        let Ok(now) = read_text(file) else {
            return String::new();
        };
        let patience = match client.missed {
            None => FIRST_PATIENCE,
            Some(false) => EDIT_PATIENCE,
            Some(true) => SHORT_PATIENCE,
        };
        let deadline = Instant::now() + patience;
        let old = if before.is_empty() {
            Some(Vec::new())
        } else {
            client.diagnose(file, language, before, deadline, interrupt)
        };
        let found = old.and_then(|old| {
            Some((
                old,
                client.diagnose(file, language, &now, deadline, interrupt)?,
            ))
        });
        client.missed = Some(found.is_none());
        let Some((mut old, new)) = found else {
            let what = if client.is_dead() {
                "has stopped"
            } else {
                "did not answer in time"
            };
            return format!("\n[{} {what}, so this edit is unchecked.]", client.name);
        };
        let is_new = |error: &&Value| {
            let known = old
                .iter()
                .position(|earlier| earlier["message"] == error["message"]);
            error["severity"].as_u64().unwrap_or(1) == 1
                && known.map(|index| old.swap_remove(index)).is_none()
        };
        let mut text = String::new();
        for error in new.iter().filter(is_new).take(DIAGNOSTICS_MAX) {
            let line = error["range"]["start"]["line"].as_u64().unwrap_or(0) + 1;
            _ = write!(
                text,
                "\n[{}, line {line}: {}]",
                client.name,
                clip(error["message"].as_str().unwrap_or_default(), 300)
            );
        }
        text
    }

    /// `None` if no server is to be had. `show` names a file, or refuses to.
    pub fn query(
        &mut self,
        what: &str,
        (file, (line, column)): (&Path, (usize, usize)),
        show: &dyn Fn(&Path) -> Option<String>,
        spawn: &mut Spawn,
        interrupt: &Interrupt,
    ) -> Option<String> {
        let (client, language) = self.client(file, spawn)?;
        let deadline = Instant::now() + QUERY_PATIENCE;
        let document = client.show(file, language, &read_text(file).ok()?, deadline, interrupt)?;
        let parameters = json!({
            "textDocument": {"uri": document},
            "position": {"line": line, "character": column},
            "context": {"includeDeclaration": true},
        });
        let answer = client.request(
            &format!("textDocument/{what}"),
            parameters,
            deadline,
            interrupt,
        )?;
        let list = |value: &Value| {
            value
                .as_array()
                .cloned()
                .unwrap_or_else(|| vec![value.clone()])
        };
        let hover = list(&answer.get("contents").cloned().unwrap_or_default());
        let mut lines: Vec<String> = hover
            .iter()
            .filter_map(|part| Some(part.as_str().or(part["value"].as_str())?.to_owned()))
            .collect();
        let place = |place: &Value| {
            let path = url::Url::parse(place["uri"].as_str().or(place["targetUri"].as_str())?)
                .ok()?
                .to_file_path()
                .ok()?;
            let line = place.get("range").unwrap_or(&place["targetSelectionRange"])["start"]["line"]
                .as_u64()? as usize;
            let source = path
                .starts_with(&self.root)
                .then(|| read_text(&path).ok())
                .flatten()
                .unwrap_or_default();
            Some(format!(
                "{}:{}:{}",
                show(&path)?,
                line + 1,
                clip(source.lines().nth(line).unwrap_or_default(), 200)
            ))
        };
        lines.extend(list(&answer).iter().take(PLACES_MAX).filter_map(place));
        Some(if lines.is_empty() {
            "The language server found nothing.".into()
        } else {
            lines.join("\n")
        })
    }
}
