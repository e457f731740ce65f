//! Whether code imports a module or a package, judged line by line in any language, without
//! parsing. It serves to find the files that still import a deleted one (`sources.rs`), and
//! packages that are used but in no manifest (`undeclared.rs`).

const IMPORT_STARTS: &[&str] = &[
    "import ", "from ", "} from ", "export ", "use ", "require", "#include",
];

pub fn imports(code: &str, name: &str) -> bool {
    code.lines()
        .any(|line| is_an_import(line) && mentions(line, name))
}

fn is_an_import(line: &str) -> bool {
    let line = line.trim_start();
    // `export` imports only in `export x from "y"`.
    let only_exports = line.starts_with("export ") && !line.contains(" from ");
    let is_a_statement = IMPORT_STARTS.iter().any(|start| line.starts_with(start)) && !only_exports;
    let is_a_comment = line.starts_with("//") || line.starts_with("# ");
    let is_a_call = line.contains("require(") || line.contains("import(");
    is_a_statement || (is_a_call && !is_a_comment)
}

/// Whether the text has the name as a whole word. Case is ignored, and `-` is the same as `_`.
pub fn mentions(text: &str, name: &str) -> bool {
    let spelling = |text: &str| text.to_lowercase().replace('-', "_");
    let text = spelling(text);
    let name = spelling(name);
    let is_in_a_name = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(is_in_a_name) && !text[at + name.len()..].starts_with(is_in_a_name)
    })
}
