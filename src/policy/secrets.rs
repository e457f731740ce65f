//! Which files hold secrets, as far as their paths tell.

use std::path::Path;

use super::path_names::as_windows_reads;

/// Where programs keep credentials, relative to the home folder. The sandbox hides these too.
pub const CREDENTIAL_PATHS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".bash_history",
    ".zsh_history",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".config/gh",
    ".config/gcloud",
    ".config/glab-cli",
    ".config/git/credentials",
    ".config/op",
    ".config/rclone",
    ".config/google-chrome",
    ".config/chromium",
    ".mozilla",
    ".local/share/keyrings",
    ".local/share/opencode",
    ".claude/.credentials.json",
    ".codex/auth.json",
    "Library/Keychains",
];

const SECRET_NAMES: &[&str] = &[
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".netrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    "credentials.json",
];
const SECRET_EXTENSIONS: &[&str] = &[".pem", ".key", ".p12", ".pfx", ".jks", ".keystore"];
/// An `.env` file with one of these endings holds only sample values.
const TEMPLATE_ENDINGS: &[&str] = &[
    ".example",
    ".sample",
    ".template",
    ".dist",
    ".defaults",
    ".schema",
];

/// Whether the file's name is that of a key, a credentials file or a real `.env`.
pub fn is_secret_name(path: &Path) -> bool {
    let name = as_windows_reads(&path.file_name().unwrap_or_default().to_string_lossy());
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_env = name == ".env" || name.starts_with(".env.");
    (is_env && !ends_with_any(TEMPLATE_ENDINGS))
        || SECRET_NAMES.contains(&name.as_str())
        || ends_with_any(SECRET_EXTENSIONS)
}
