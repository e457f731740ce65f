//! What we tell a language server about ourselves when it starts.

use lsp_types::{
    ClientCapabilities, DiagnosticClientCapabilities, HoverClientCapabilities, InitializeParams,
    MarkupKind, PublishDiagnosticsClientCapabilities, TextDocumentClientCapabilities, Url,
    WorkspaceFolder,
};
use serde_json::json;

/// The one server that gets options of its own, and that says when it has loaded the project.
pub const RUST_ANALYZER: &str = "rust-analyzer";

#[expect(
    deprecated,
    reason = "some servers know the project only by `root_uri`"
)]
pub fn initialize_params(server: &str, root: Url) -> InitializeParams {
    let mut params = InitializeParams {
        root_uri: Some(root.clone()),
        workspace_folders: Some(vec![WorkspaceFolder {
            uri: root,
            name: "workspace".to_owned(),
        }]),
        capabilities: capabilities(),
        ..Default::default()
    };
    if server == RUST_ANALYZER {
        // Its own builds must not hold the lock that the model's builds need.
        let options = json!({"checkOnSave": false, "cargo": {"targetDir": true}});
        params.initialization_options = Some(options);
    }
    params
}

fn capabilities() -> ClientCapabilities {
    let text_document = TextDocumentClientCapabilities {
        publish_diagnostics: Some(PublishDiagnosticsClientCapabilities {
            version_support: Some(true),
            ..Default::default()
        }),
        diagnostic: Some(DiagnosticClientCapabilities::default()),
        hover: Some(HoverClientCapabilities {
            content_format: Some(vec![MarkupKind::PlainText]),
            ..Default::default()
        }),
        ..Default::default()
    };
    ClientCapabilities {
        text_document: Some(text_document),
        experimental: Some(json!({"serverStatusNotification": true})),
        ..Default::default()
    }
}
