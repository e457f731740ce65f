//! Imports point down only.

use std::path::Path;

/// From the bottom up. The flag says whether a layer's modules may use each other.
const LAYERS: &[(&[&str], bool)] = &[
    (&["domain"], false),
    (&["machine", "policy", "context", "edit", "syntax"], true),
    (&["text"], false),
    (&["ecosystem"], false),
    (&["workspace", "exec", "config", "net"], true),
    (
        &["store", "provider", "tools", "verify", "mcp", "lsp"],
        false,
    ),
    (&["engine"], false),
    (&["cli", "terminal", "server", "acp", "eval"], true),
];
const PURE_LAYERS: usize = 2;
const IMPURE: &[&str] = &[
    "std::fs",
    "std::net",
    "std::process",
    "std::env",
    "SystemTime",
    "Instant",
    "::now()",
    "fastrand",
    "tokio",
    ".exists()",
    ".metadata()",
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS
        .iter()
        .position(|(modules, _)| modules.contains(&module))
}

#[test]
fn imports_point_down_and_the_lowest_layers_are_pure() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut wrong = Vec::new();
    let mut imports = 0;
    for entry in walkdir::WalkDir::new(&source)
        .into_iter()
        .flatten()
        .filter(|entry| {
            entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "rs")
        })
    {
        let path = entry.path().strip_prefix(&source).unwrap();
        let module = path
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) || path.to_string_lossy().ends_with("tests.rs") {
            continue;
        }
        let own = layer_of(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        let text = std::fs::read_to_string(entry.path()).unwrap();
        for rest in text.split("crate::").skip(1) {
            let named = rest
                .strip_prefix('{')
                .map_or(rest.split(|c: char| !c.is_alphanumeric()).next(), |list| {
                    list.split('}').next()
                })
                .unwrap();
            for (other, layer) in named
                .split(',')
                .filter_map(|name| Some((name.trim(), layer_of(name.trim())?)))
            {
                imports += 1;
                wrong.extend(
                    (other != module && (layer > own || layer == own && !LAYERS[own].1))
                        .then(|| format!("{} uses {other}", path.display())),
                );
            }
        }
        wrong.extend(
            IMPURE
                .iter()
                .filter(|word| own < PURE_LAYERS && text.contains(**word))
                .map(|word| format!("{} uses {word}", path.display())),
        );
    }
    assert!(wrong.is_empty() && imports > 100, "{wrong:#?}");
}
