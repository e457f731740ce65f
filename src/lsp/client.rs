//! One language server's connection.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::exec::Interrupt;
use crate::text::read_text;

const MESSAGE_BYTES_MAX: u64 = 32 << 20;
const INITIALIZE: u64 = 0;
/// The server asks us to try again, as its view has just changed.
const RETRY_CODES: &[i64] = &[-32801, -32802];

pub struct Client {
    pub name: String,
    /// Whether the latest wait ran out, once there has been one.
    pub missed: Option<bool>,
    /// Both directions have threads of their own, so a stuck server blocks nothing.
    outbox: Sender<Value>,
    inbox: Receiver<Value>,
    dead: bool,
    capabilities: Option<Value>,
    /// rust-analyzer answers with nothing while it loads the project.
    loading: bool,
    next_id: u64,
    documents: HashMap<PathBuf, Document>,
}

struct Document {
    text: String,
    version: u64,
    diagnostics: Option<Vec<Value>>,
}

fn uri(path: &Path) -> String {
    url::Url::from_file_path(path)
        .map(String::from)
        .unwrap_or_default()
}

fn read_message(reader: &mut impl BufRead) -> Option<Value> {
    let mut length = 0;
    loop {
        let mut line = String::new();
        reader
            .take(1024)
            .read_line(&mut line)
            .ok()
            .filter(|read| *read > 0)?;
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok()?;
            }
            None if length > 0 => {
                return serde_json::from_reader(reader.take(MESSAGE_BYTES_MAX.min(length))).ok();
            }
            _ => {}
        }
    }
}

impl Client {
    pub fn start(command: &str, (mut input, output): (File, File), root: &Path) -> Self {
        let (outbox, to_send) = mpsc::channel::<Value>();
        let (received, inbox) = mpsc::channel();
        std::thread::spawn(move || {
            let frame = |body: String| format!("Content-Length: {}\r\n\r\n{body}", body.len());
            for message in to_send {
                let framed = frame(message.to_string());
                if input.write_all(framed.as_bytes()).is_err() {
                    break;
                }
            }
        });
        std::thread::spawn(move || {
            let mut reader = BufReader::new(output);
            while let Some(message) = read_message(&mut reader) {
                if received.send(message).is_err() {
                    break;
                }
            }
        });
        let name = command
            .split([' '])
            .next()
            .unwrap_or(command)
            .trim_end_matches("-langserver")
            .to_owned();
        let is_rust = name == "rust-analyzer";
        let client = Self {
            name,
            missed: None,
            outbox,
            inbox,
            dead: false,
            capabilities: None,
            loading: is_rust,
            next_id: INITIALIZE + 1,
            documents: HashMap::new(),
        };
        client.send(json!({"id": INITIALIZE, "method": "initialize", "params": {
            "processId": null,
            "rootUri": uri(root),
            "workspaceFolders": [{"uri": uri(root), "name": "workspace"}],
            // Its own builds must not hold the lock that the model's builds need.
            "initializationOptions": is_rust.then(|| json!({"checkOnSave": false, "cargo": {"targetDir": true}})),
            "capabilities": {
                "textDocument": {
                    "publishDiagnostics": {"versionSupport": true},
                    "diagnostic": {},
                    "hover": {"contentFormat": ["plaintext"]},
                },
                "experimental": {"serverStatusNotification": true},
            },
        }}));
        client
    }

    pub fn is_dead(&self) -> bool {
        self.dead
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        _ = self.outbox.send(message);
    }

    /// Takes in one message. `None` once there is no point in waiting for more.
    fn receive(&mut self, deadline: Instant, interrupt: &Interrupt) -> Option<Value> {
        let left = deadline.checked_duration_since(Instant::now())?;
        interrupt.check().ok()?;
        let message = match self.inbox.recv_timeout(left.min(Duration::from_millis(50))) {
            Ok(message) => message,
            Err(RecvTimeoutError::Timeout) => return Some(Value::Null),
            Err(RecvTimeoutError::Disconnected) => {
                self.dead = true;
                return None;
            }
        };
        let parameters = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (Some(_), Some(id)) => {
                let defaults = parameters["items"]
                    .as_array()
                    .map(|items| vec![Value::Null; items.len()]);
                self.send(json!({"id": id, "result": defaults}));
            }
            (Some("textDocument/publishDiagnostics"), None) => {
                let path = parameters["uri"]
                    .as_str()
                    .and_then(|uri| url::Url::parse(uri).ok()?.to_file_path().ok());
                let document = path.and_then(|path| self.documents.get_mut(&path));
                if let Some(document) = document.filter(|document| {
                    parameters["version"]
                        .as_u64()
                        .is_none_or(|version| version == document.version)
                }) {
                    document.diagnostics = parameters["diagnostics"].as_array().cloned();
                }
            }
            (Some("experimental/serverStatus"), None) => {
                self.loading = parameters["quiescent"] == false;
            }
            (None, Some(id)) if *id == INITIALIZE => {
                self.capabilities = Some(message["result"]["capabilities"].clone());
                self.send(json!({"method": "initialized", "params": {}}));
            }
            (None, Some(_)) => return Some(message),
            _ => {}
        }
        Some(Value::Null)
    }

    pub fn request(
        &mut self,
        method: &str,
        parameters: Value,
        deadline: Instant,
        interrupt: &Interrupt,
    ) -> Option<Value> {
        loop {
            self.next_id += 1;
            let id = self.next_id;
            self.send(json!({"id": id, "method": method, "params": parameters}));
            let mut response = std::iter::from_fn(|| self.receive(deadline, interrupt))
                .find(|message| message["id"] == id)?;
            match response["error"]["code"].as_i64() {
                Some(code) if RETRY_CODES.contains(&code) => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Some(_) => return None,
                None => return Some(response["result"].take()),
            }
        }
    }

    /// Makes the server see `text` as the file's content, and returns the file's address.
    pub fn show(
        &mut self,
        file: &Path,
        language: &str,
        text: &str,
        deadline: Instant,
        interrupt: &Interrupt,
    ) -> Option<String> {
        while self.capabilities.is_none() || self.loading {
            self.receive(deadline, interrupt)?;
        }
        if !self.documents.contains_key(file) {
            self.documents.insert(
                file.to_owned(),
                Document {
                    text: text.to_owned(),
                    version: 1,
                    diagnostics: None,
                },
            );
            let document =
                json!({"uri": uri(file), "languageId": language, "version": 1, "text": text});
            self.send(
                json!({"method": "textDocument/didOpen", "params": {"textDocument": document}}),
            );
        }
        self.change(file, text);
        Some(uri(file))
    }

    fn change(&mut self, file: &Path, text: &str) {
        let Some(document) = self
            .documents
            .get_mut(file)
            .filter(|document| document.text != text)
        else {
            return;
        };
        *document = Document {
            text: text.to_owned(),
            version: document.version + 1,
            diagnostics: None,
        };
        let named = json!({"uri": uri(file), "version": document.version});
        self.send(json!({
            "method": "textDocument/didChange",
            "params": {"textDocument": named, "contentChanges": [{"text": text}]},
        }));
    }

    pub fn files_changed(&mut self, files: &[PathBuf]) {
        if files.is_empty() || self.capabilities.is_none() {
            return;
        }
        for file in files {
            match read_text(file) {
                Ok(text) => self.change(file, &text),
                Err(_) if self.documents.remove(file).is_some() => {
                    self.send(json!({
                        "method": "textDocument/didClose",
                        "params": {"textDocument": {"uri": uri(file)}},
                    }));
                }
                Err(_) => {}
            }
        }
        // Servers differ in whether a change to an unknown file counts as its creation.
        let kinds = |file: &PathBuf| if file.exists() { &[1, 2][..] } else { &[3] };
        let changes: Vec<_> = files
            .iter()
            .flat_map(|file| {
                kinds(file)
                    .iter()
                    .map(move |kind| json!({"uri": uri(file), "type": kind}))
            })
            .collect();
        self.send(
            json!({"method": "workspace/didChangeWatchedFiles", "params": {"changes": changes}}),
        );
    }

    /// `None` if the server did not answer in time, which is not the same as no errors.
    pub fn diagnose(
        &mut self,
        file: &Path,
        language: &str,
        text: &str,
        deadline: Instant,
        interrupt: &Interrupt,
    ) -> Option<Vec<Value>> {
        let address = self.show(file, language, text, deadline, interrupt)?;
        if self
            .capabilities
            .as_ref()
            .is_some_and(|capabilities| capabilities["diagnosticProvider"].is_object())
        {
            let report = self.request(
                "textDocument/diagnostic",
                json!({"textDocument": {"uri": address}}),
                deadline,
                interrupt,
            )?;
            return report["items"].as_array().cloned();
        }
        while self.documents[file].diagnostics.is_none() {
            self.receive(deadline, interrupt)?;
        }
        self.documents[file].diagnostics.clone()
    }
}
