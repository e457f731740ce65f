//! Serves the web page's files, which are compiled into the binary.

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};

use super::refusal::Refusal;

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/server/page");
/// By the ending of a file's name. Other files are not served.
const MEDIA_TYPES: [(&str, &str); 4] = [
    ("html", "text/html"),
    ("css", "text/css"),
    ("js", "text/javascript"),
    ("svg", "image/svg+xml"),
];

pub async fn file(uri: Uri) -> Response {
    let name = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    if let Some(file) = PAGE.get_file(name)
        && let Some(media_type) = media_type(name)
    {
        let headers = [("content-type", format!("{media_type}; charset=utf-8"))];
        return (headers, file.contents()).into_response();
    }
    let complaint = "there is nothing here; /api/openapi.json lists the routes";
    Refusal::new(StatusCode::NOT_FOUND, complaint).into_response()
}

fn media_type(name: &str) -> Option<&'static str> {
    for (ending, media_type) in MEDIA_TYPES {
        if name.ends_with(ending) {
            return Some(media_type);
        }
    }
    None
}
