//! The variables that commands get: the user's, less credentials, and with nothing that waits for
//! a person.

use std::ffi::OsString;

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
/// They point at the user's own checkout, desktop or terminal.
const MISLEADING: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "OLDPWD",
    "TMUX",
    "BASH_ENV",
];
const UNATTENDED: &[(&str, &str)] = &[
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

#[derive(Clone, Default)]
pub struct Environment {
    pub(super) shared: Vec<(OsString, OsString)>,
    /// Only for a call that a person approved to act in their name.
    pub withheld: Vec<(String, String)>,
}

pub fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    let login = value
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next()?.split_once('@'));
    // An approved download cannot work without its proxy or index.
    let needed =
        name.ends_with("_PROXY") || name.contains("INDEX") || name.starts_with("GIT_CONFIG_");
    !needed
        && (name.split('_').any(|word| CREDENTIAL_WORDS.contains(&word))
            || login.is_some_and(|(user, _)| user.contains(':')))
}

impl Environment {
    /// `never` names the providers' keys, which no setting passes on.
    pub fn new(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        pass: &[String],
        never: impl Fn(&str, &str) -> bool,
    ) -> Self {
        // Without it, bash looks the user up at every start. The user's own comes later, and wins.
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
        environment.shared.extend(
            UNATTENDED
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        environment
    }
}

pub(super) fn unattended() -> impl Iterator<Item = String> {
    UNATTENDED
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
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
