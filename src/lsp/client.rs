//! The conversation with one language server: what it has been shown, and what it has said.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use lsp_server::{Message, Notification, Request, RequestId, Response};
use lsp_types::error_codes::{CONTENT_MODIFIED, SERVER_CANCELLED};
use lsp_types::notification::{
    DidChangeTextDocument, DidChangeWatchedFiles, DidCloseTextDocument, DidOpenTextDocument,
    Initialized, Notification as NotificationKind, PublishDiagnostics,
};
use lsp_types::request::{DocumentDiagnosticRequest, Initialize, Request as RequestKind};
use lsp_types::{
    Diagnostic, DidChangeTextDocumentParams, DidChangeWatchedFilesParams,
    DidCloseTextDocumentParams, DidOpenTextDocumentParams, DocumentDiagnosticParams,
    FileChangeType, FileEvent, InitializedParams, TextDocumentContentChangeEvent,
    TextDocumentIdentifier, TextDocumentItem, Url, VersionedTextDocumentIdentifier,
};
use serde::Deserialize;
use serde_json::Value;

use super::handshake::{RUST_ANALYZER, initialize_params};
use super::{answers, transport};
use crate::exec::Interrupt;
use crate::text::read_text;

const INITIALIZE_ID: i32 = 0;
/// rust-analyzer's notification that it has started or finished loading the project.
const SERVER_STATUS: &str = "experimental/serverStatus";
/// With these codes the server asks us to try again, as its view has just changed.
const RETRY_CODES: &[i64] = &[CONTENT_MODIFIED, SERVER_CANCELLED];
const RETRY_AFTER: Duration = Duration::from_millis(20);
const INTERRUPT_CHECK_EVERY: Duration = Duration::from_millis(50);

/// A connection to one running language server.
pub struct Client {
    pub name: String,
    pub promptness: Promptness,
    outbox: Sender<Message>,
    inbox: Receiver<Message>,
    dead: bool,
    /// `None` until the server has answered `initialize`.
    delivery: Option<DiagnosticDelivery>,
    /// rust-analyzer answers with nothing while it loads the project.
    loading: bool,
    last_id: i32,
    documents: HashMap<PathBuf, OpenDocument>,
}

/// Whether a server checked the latest edit in time.
#[derive(Clone, Copy)]
pub enum Promptness {
    Untried,
    InTime,
    Late,
}

/// When to stop waiting for a server.
#[derive(Clone, Copy)]
pub struct WaitLimit<'a> {
    pub deadline: Instant,
    pub interrupt: &'a Interrupt,
}

/// How a server gives its diagnostics.
#[derive(Clone, Copy, PartialEq)]
enum DiagnosticDelivery {
    OnRequest,
    Pushed,
}

/// A file as the server sees it, which may differ from the disk.
struct OpenDocument {
    uri: Url,
    text: String,
    version: i32,
    /// What the server has pushed for this version.
    diagnostics: Option<Vec<Diagnostic>>,
}

/// What came of a short wait for the server.
enum Received {
    Response(Response),
    /// No message, or one that has been dealt with.
    Nothing,
}

impl Client {
    /// Greets the server that `command` has started. `None` if `root` is not an absolute path.
    pub fn start(command: &str, input: File, output: File, root: &Path) -> Option<Self> {
        let root = Url::from_file_path(root).ok()?;
        let (outbox, inbox) = transport::connect(input, output);
        let name = program_of(command).trim_end_matches("-langserver");
        let client = Self {
            name: name.to_owned(),
            promptness: Promptness::Untried,
            outbox,
            inbox,
            dead: false,
            delivery: None,
            loading: name == RUST_ANALYZER,
            last_id: INITIALIZE_ID,
            documents: HashMap::new(),
        };
        let id = RequestId::from(INITIALIZE_ID);
        let params = initialize_params(name, root);
        client.send(Request::new(id, Initialize::METHOD.to_owned(), params));
        Some(client)
    }

    pub fn is_dead(&self) -> bool {
        self.dead
    }

    fn send(&self, message: impl Into<Message>) {
        _ = self.outbox.send(message.into());
    }

    fn notify<N: NotificationKind>(&self, params: N::Params) {
        self.send(Notification::new(N::METHOD.to_owned(), params));
    }

    /// Takes in at most one message. `None` once there is no point in waiting for more.
    fn receive(&mut self, limit: WaitLimit) -> Option<Received> {
        let left = limit.deadline.checked_duration_since(Instant::now())?;
        limit.interrupt.check().ok()?;
        match self.inbox.recv_timeout(left.min(INTERRUPT_CHECK_EVERY)) {
            Ok(Message::Request(request)) => self.answer_with_defaults(request),
            Ok(Message::Notification(notification)) => self.take_notification(&notification),
            Ok(Message::Response(response)) => {
                if response.id != RequestId::from(INITIALIZE_ID) {
                    return Some(Received::Response(response));
                }
                self.finish_handshake(&response.response_result.unwrap_or_default());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                self.dead = true;
                return None;
            }
        }
        Some(Received::Nothing)
    }

    /// A request for settings gets a null for each item. Any other request gets one null.
    fn answer_with_defaults(&self, request: Request) {
        let result = match request.params["items"].as_array() {
            Some(items) => Value::Array(vec![Value::Null; items.len()]),
            None => Value::Null,
        };
        self.send(Response::new_ok(request.id, result));
    }

    fn finish_handshake(&mut self, result: &Value) {
        // Parsing all the capabilities would fail on a mistake in one that we never use.
        self.delivery = if result["capabilities"]["diagnosticProvider"].is_object() {
            Some(DiagnosticDelivery::OnRequest)
        } else {
            Some(DiagnosticDelivery::Pushed)
        };
        self.notify::<Initialized>(InitializedParams {});
    }

    fn take_notification(&mut self, notification: &Notification) {
        if notification.method == PublishDiagnostics::METHOD {
            self.take_diagnostics(&notification.params);
        } else if notification.method == SERVER_STATUS {
            self.loading = notification.params["quiescent"] == false;
        }
    }

    /// Keeps pushed diagnostics, unless they are for another version of the file.
    fn take_diagnostics(&mut self, params: &Value) {
        if let Ok(uri) = Url::deserialize(&params["uri"])
            && let Ok(path) = uri.to_file_path()
            && let Some(document) = self.documents.get_mut(&path)
        {
            let version = params["version"].as_u64();
            if version.is_none_or(|version| version == document.version as u64) {
                document.diagnostics = answers::diagnostics(&params["diagnostics"]);
            }
        }
    }

    /// The server's result, for [`answers`] to read. `None` if it fails or is too late.
    pub fn request<R: RequestKind>(
        &mut self,
        params: R::Params,
        limit: WaitLimit,
    ) -> Option<Value> {
        let mut params = serde_json::to_value(params).ok()?;
        // `lsp-types` writes some absent fields as null, which the protocol does not allow.
        params.as_object_mut()?.retain(|_, value| !value.is_null());
        loop {
            self.last_id += 1;
            let id = RequestId::from(self.last_id);
            self.send(Request::new(id.clone(), R::METHOD.to_owned(), &params));
            match self.response_to(&id, limit)?.response_result {
                Ok(result) => return Some(result),
                Err(error) if RETRY_CODES.contains(&i64::from(error.code)) => {
                    std::thread::sleep(RETRY_AFTER);
                }
                Err(_) => return None,
            }
        }
    }

    fn response_to(&mut self, id: &RequestId, limit: WaitLimit) -> Option<Response> {
        loop {
            if let Received::Response(response) = self.receive(limit)?
                && response.id == *id
            {
                return Some(response);
            }
        }
    }

    /// Makes the server see `text` as the file's content, and returns its name for the file.
    pub fn show(
        &mut self,
        file: &Path,
        language: &str,
        text: &str,
        limit: WaitLimit,
    ) -> Option<TextDocumentIdentifier> {
        while self.delivery.is_none() || self.loading {
            self.receive(limit)?;
        }
        let uri = Url::from_file_path(file).ok()?;
        if self.documents.contains_key(file) {
            self.change(file, text);
        } else {
            self.open(file, uri.clone(), language, text);
        }
        Some(TextDocumentIdentifier::new(uri))
    }

    fn open(&mut self, file: &Path, uri: Url, language: &str, text: &str) {
        let version = 1;
        let text_document =
            TextDocumentItem::new(uri.clone(), language.to_owned(), version, text.to_owned());
        self.notify::<DidOpenTextDocument>(DidOpenTextDocumentParams { text_document });
        let document = OpenDocument {
            uri,
            text: text.to_owned(),
            version,
            diagnostics: None,
        };
        self.documents.insert(file.to_owned(), document);
    }

    /// Does nothing for a file that is not open, or that has this text already.
    fn change(&mut self, file: &Path, text: &str) {
        let Some(document) = self.documents.get_mut(file) else {
            return;
        };
        if document.text == text {
            return;
        }
        document.text = text.to_owned();
        document.version += 1;
        document.diagnostics = None;
        let whole_text = TextDocumentContentChangeEvent {
            range: None,
            range_length: None,
            text: text.to_owned(),
        };
        let params = DidChangeTextDocumentParams {
            text_document: VersionedTextDocumentIdentifier::new(
                document.uri.clone(),
                document.version,
            ),
            content_changes: vec![whole_text],
        };
        self.notify::<DidChangeTextDocument>(params);
    }

    fn close(&mut self, file: &Path) {
        if let Some(document) = self.documents.remove(file) {
            let text_document = TextDocumentIdentifier::new(document.uri);
            self.notify::<DidCloseTextDocument>(DidCloseTextDocumentParams { text_document });
        }
    }

    /// Tells the server of files that have changed on disk.
    pub fn files_changed(&mut self, files: &[PathBuf]) {
        if files.is_empty() || self.delivery.is_none() {
            return;
        }
        let mut changes = Vec::new();
        for file in files {
            match read_text(file) {
                Ok(text) => self.change(file, &text),
                Err(_) => self.close(file),
            }
            let Ok(uri) = Url::from_file_path(file) else {
                continue;
            };
            if file.exists() {
                // Servers differ in whether a change to an unknown file counts as its creation.
                changes.push(FileEvent::new(uri.clone(), FileChangeType::CREATED));
                changes.push(FileEvent::new(uri, FileChangeType::CHANGED));
            } else {
                changes.push(FileEvent::new(uri, FileChangeType::DELETED));
            }
        }
        self.notify::<DidChangeWatchedFiles>(DidChangeWatchedFilesParams { changes });
    }

    /// `None` if the server did not answer in time, which is not the same as no errors.
    pub fn diagnose(
        &mut self,
        file: &Path,
        language: &str,
        text: &str,
        limit: WaitLimit,
    ) -> Option<Vec<Diagnostic>> {
        let text_document = self.show(file, language, text, limit)?;
        if self.delivery == Some(DiagnosticDelivery::OnRequest) {
            let params = DocumentDiagnosticParams {
                text_document,
                identifier: None,
                previous_result_id: None,
                work_done_progress_params: Default::default(),
                partial_result_params: Default::default(),
            };
            let report = self.request::<DocumentDiagnosticRequest>(params, limit)?;
            return answers::diagnostics(&report["items"]);
        }
        while self.documents[file].diagnostics.is_none() {
            self.receive(limit)?;
        }
        self.documents[file].diagnostics.clone()
    }
}

/// The first word of a server's command.
pub fn program_of(command: &str) -> &str {
    command.split(' ').next().unwrap_or(command)
}
