//! The variables that commands get: the user's, less credentials, and with nothing that waits for
//! a person.

use std::ffi::OsString;

/// A variable with one of these words in its name holds a credential.
const CREDENTIAL_WORDS: &[&str] = &[
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "PGPASSWORD",
    "KEY",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PAT",
    "AUTH",
    "DSN",
];
/// Variables that are dropped, as they point at the user's own checkout, desktop or terminal.
const MISLEADING: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "OLDPWD",
    "TMUX",
    "BASH_ENV",
];
/// Variables that keep programs from opening an editor, a pager or a prompt.
pub(super) const UNATTENDED: &[(&str, &str)] = &[
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    ("npm_config_update_notifier", "false"),
    ("TERM", "dumb"),
];

/// The user's variables, sorted by which commands get them.
#[derive(Clone, Default)]
pub struct Environment {
    /// What every command gets.
    pub(super) shared: Vec<(OsString, OsString)>,
    /// Credentials, only for a call that a person approved to act in their name.
    pub withheld: Vec<(String, String)>,
}

/// Whether a variable looks like a secret, by its name or by a password in its value.
pub fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    // An approved download cannot work without its proxy or index.
    if name.ends_with("_PROXY") || name.contains("INDEX") || name.starts_with("GIT_CONFIG_") {
        return false;
    }
    name.split('_').any(|word| CREDENTIAL_WORDS.contains(&word)) || is_url_with_password(value)
}

/// As in `scheme://user:password@host/path`.
fn is_url_with_password(value: &str) -> bool {
    let Some((_, rest)) = value.split_once("://") else {
        return false;
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    match authority.split_once('@') {
        Some((login, _)) => login.contains(':'),
        None => false,
    }
}

impl Environment {
    pub fn set(&mut self, name: &str, value: String) {
        self.shared.push((name.into(), value.into()));
    }

    /// The names of the variables that every command gets.
    pub fn names(&self) -> Vec<String> {
        let names = self.shared.iter().map(|(name, _)| name.to_string_lossy());
        names.map(String::from).collect()
    }

    /// `pass` names the credentials that commands get all the same. `never` recognises the
    /// providers' keys, which no setting passes on.
    pub fn new(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        pass: &[String],
        never: impl Fn(&str, &str) -> bool,
    ) -> Self {
        // Without SHELL, bash looks the user up at every start. The user's own value overrides it.
        let shared = vec![("SHELL".into(), "/bin/sh".into())];
        let mut environment = Self {
            shared,
            ..Self::default()
        };
        for (name, value) in variables {
            let key = name.to_string_lossy();
            let text = value.to_string_lossy();
            if never(&key, &text) || key.starts_with("CODEAGENT_") || MISLEADING.contains(&&*key) {
                continue;
            }
            if is_credential(&key, &text) && !pass.iter().any(|passed| *passed == key) {
                environment.withheld.push((key.into(), text.into()));
            } else {
                environment.shared.push((name, value));
            }
        }
        for (name, value) in UNATTENDED {
            environment.shared.push((name.into(), value.into()));
        }
        environment
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_settings() {
        for (name, value, credential) in [
            ("AWS_SECRET_ACCESS_KEY", "x", true),
            ("AWS_ACCESS_KEY_ID", "x", true),
            ("GITHUB_TOKEN", "x", true),
            ("SSH_AUTH_SOCK", "/tmp/agent", true),
            ("DATABASE_URL", "postgres://app:pw@db/prod", true),
            ("DATABASE_URL", "postgres://localhost:5432/test", false),
            ("https_proxy", "http://me:pw@proxy:3128", false),
            ("TOKENIZERS_PARALLELISM", "false", false),
            ("PATH", "/usr/bin", false),
        ] {
            assert_eq!(is_credential(name, value), credential, "{name}={value}");
        }
    }
}
