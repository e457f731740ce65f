//! Shell, task runners such as Make, tools for any language such as git and mise, and the languages
//! that have no file of their own.

use std::path::PathBuf;

use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem};
use crate::ecosystem::formats::{sift_assignments, sift_toml, verbatim};
use crate::ecosystem::git_settings::{harmless_git_variables, sift_git};
use crate::ecosystem::registry::{LoginScope, StatedLogin, basic};
use crate::ecosystem::sieve::{NO_SETTINGS, Sieve, StatedSetting, ToolSettings, value_of};
use crate::ecosystem::small_file::read_small;
use crate::ecosystem::user_setup::UserSetup;
use crate::ecosystem::variables::{ProjectCopy, VariableList, variable};

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    sources: &[
        "sh", "bash", "swift", "zig", "lua", "pl", "pm", "hs", "ml", "dart", "clj", "jl", "nim",
        "tcl", "r", "R",
    ],
    definitions: &[
        "justfile",
        "Justfile",
        ".justfile",
        "Taskfile.yml",
        "Taskfile.yaml",
        "taskfile.yml",
        "taskfile.yaml",
    ],
    build_files: &["GNUmakefile", "makefile", "Makefile", "*.mk"],
    task_files: &[
        "GNUmakefile",
        "makefile",
        "Makefile",
        "justfile",
        "Justfile",
        "Taskfile.yml",
        "Taskfile.yaml",
    ],
    fixed_caches: &["Library/Caches"],
    breaking_line: BreakingLine::First("kill -9 0"),
    idle_lines: &["ok *", "TAP version*", "---", "..."],
    interpreters: &["sh", "bash", "zsh", "source", ".", "exec", "perl"],
    unknown_task: &[
        "No rule to make target",
        "does not contain recipe",
        "\" does not exist",
    ],
    preparations: &[
        "cd", "mkdir", "rm", "cp", "mv", "ln", "touch", "chmod", "echo", "set", "export", "source",
        ".", "test", "[",
    ],
    path_variables: &[
        "DIRENV_DIR",
        "DIRENV_FILE",
        "MISE_PROJECT_ROOT",
        "MISE_CONFIG_ROOT",
        "PERL5LIB",
    ],
    copy_variables,
    toolchain_places: &[
        "~/.local/lib",
        "$MISE_DATA_DIR|$XDG_DATA_HOME/mise",
        "$ASDF_DIR",
        "$ASDF_DATA_DIR|~/.asdf",
        "~/.nix-profile",
        "~/.ghcup",
        "~/.opam",
        "~/.juliaup",
        "~/perl5",
        "$PERL5LIB",
        "$SSL_CERT_DIR",
        "$GIT_EXEC_PATH",
        "$TERMINFO",
        "$LOCALE_ARCHIVE",
    ],
    layered_caches: &[
        "$PRE_COMMIT_HOME|$XDG_CACHE_HOME/pre-commit",
        "$XDG_CACHE_HOME/prek",
        "$MISE_CACHE_DIR|$XDG_CACHE_HOME/mise",
        "$MISE_STATE_DIR|$XDG_STATE_HOME/mise",
        "$XDG_CACHE_HOME/zig",
        "$XDG_CACHE_HOME/bazelisk",
        "~/.cabal/packages",
        "~/.cabal/store",
        "$PUB_CACHE/hosted|~/.pub-cache/hosted",
    ],
    settings_files: &[GIT_SETTINGS, MISE_SETTINGS, ASDF_SETTINGS, PLAIN_LISTS],
    login_files: &[ToolSettings {
        places: &["$NETRC|~/.netrc"],
        sift: sift_netrc,
        ..NO_SETTINGS
    }],
    certificate_keys: &[
        "$ssl_cert_file",
        "$curl_ca_bundle",
        "$git_ssl_cainfo",
        "$nix_ssl_cert_file",
        "http.*sslcainfo",
    ],
    harmless_variables: harmless_git_variables,
    logins,
    authority_variables: &["SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "GIT_SSL_CAINFO"],
    ..BLANK
};

const GIT_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$GIT_CONFIG_GLOBAL|~/.gitconfig",
        "$XDG_CONFIG_HOME/git/config",
        "$GIT_CONFIG_SYSTEM",
        "/etc/gitconfig",
        "/usr/local/etc/gitconfig",
    ],
    sift: sift_git,
    kept: &[
        "user.name",
        "user.email",
        "user.useconfigonly",
        "author.*",
        "committer.*",
        "include.path",
        "includeif.*.path",
        "init.defaultbranch",
        "safe.*",
        "core.autocrlf",
        "core.safecrlf",
        "core.eol",
        "core.filemode",
        "core.symlinks",
        "core.ignorecase",
        "core.quotepath",
        "core.whitespace",
        "core.excludesfile",
        "core.attributesfile",
        "diff.algorithm",
        "diff.renames",
        "merge.conflictstyle",
        "merge.ff",
        "pull.*",
        "push.default",
        "rebase.*",
        "rerere.*",
        "fetch.prune",
        "advice.*",
        "gc.*",
        "maintenance.auto",
        "protocol.*",
        "filter.lfs.*",
        "url.*.insteadof",
    ],
    includes: &["include.path", "includeif.*.path"],
    companions: &["core.excludesfile", "core.attributesfile"],
    ..NO_SETTINGS
};

const MISE_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$MISE_GLOBAL_CONFIG_FILE",
        "$MISE_CONFIG_DIR/*.toml|$XDG_CONFIG_HOME/mise/*.toml",
        "$MISE_CONFIG_DIR/conf.d/*.toml|$XDG_CONFIG_HOME/mise/conf.d/*.toml",
        "$XDG_CONFIG_HOME/mise.toml",
        "~/mise.toml",
        "~/.mise.toml",
        "/etc/mise/config.toml",
    ],
    sift: sift_toml,
    kept: &[
        "tools.*",
        "alias.*",
        "tool_alias.*",
        "plugins.*",
        "settings.experimental",
        "settings.trusted_config_paths",
        "settings.*version_file*",
        "settings.disable_*",
        "settings.*auto_install",
    ],
    ..NO_SETTINGS
};

const ASDF_SETTINGS: ToolSettings = ToolSettings {
    places: &["$ASDF_CONFIG_FILE|~/.asdfrc"],
    sift: sift_assignments,
    kept: &["legacy_version_file"],
    ..NO_SETTINGS
};

const PLAIN_LISTS: ToolSettings = ToolSettings {
    places: &[
        "~/.tool-versions",
        "$XDG_CONFIG_HOME/git/ignore",
        "$XDG_CONFIG_HOME/git/attributes",
    ],
    sift: verbatim,
    ..NO_SETTINGS
};

/// States `netrc.HOST.login` and `netrc.HOST.password`. The `default` entry is left out, as it
/// would be sent to every registry.
fn sift_netrc(text: &str, sieve: &mut Sieve) -> Option<String> {
    let mut words = Vec::new();
    for line in text.lines() {
        if line.trim_start().starts_with('#') {
            continue;
        }
        if line.contains(" \"") {
            words.extend(shlex::split(line).unwrap_or_default());
        } else {
            words.extend(line.split_whitespace().map(str::to_owned));
        }
    }
    let mut words = words.into_iter();
    let mut machine = None;
    while let Some(word) = words.next() {
        match word.as_str() {
            "machine" => machine = words.next(),
            "default" | "macdef" => machine = None,
            "login" | "password" | "account" => {
                let value = words.next()?;
                if let Some(host) = &machine {
                    sieve.pass(&format!("netrc.{host}.{word}"), &value);
                }
            }
            _ => {}
        }
    }
    None
}

fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut logins = Vec::new();
    for setting in stated {
        if let Some(host) = setting.between("netrc.", ".password") {
            let user = value_of(stated, &format!("netrc.{host}.login")).unwrap_or_default();
            logins.push(LoginScope::Host(host.to_owned()).with(basic(user, &setting.value)));
        }
    }
    logins
}

/// mise trusts settings by their path, so what it trusts in the checkout is named for the copy.
fn copy_variables(copy: &ProjectCopy) -> VariableList {
    let home = PathBuf::from((copy.inherited)("HOME").unwrap_or_default());
    if copy.root == copy.origin || !home.is_absolute() {
        return Vec::new();
    }
    let setup = UserSetup {
        home: &home,
        variable: copy.inherited,
        variable_names: &[],
    };
    let mut trusted = folders_trusted_by_mise(&setup);
    let mut moved = Vec::new();
    if trusted.iter().any(|folder| copy.origin.starts_with(folder)) {
        moved.push(copy.root.to_owned());
    }
    // `mise trust` leaves a link to the one folder.
    let links =
        setup.paths(&["$MISE_STATE_DIR/trusted-configs/*|$XDG_STATE_HOME/mise/trusted-configs/*"]);
    let linked: Vec<PathBuf> = links
        .iter()
        .filter_map(|link| link.read_link().ok())
        .collect();
    for folder in trusted.iter().chain(&linked) {
        if let Ok(inner) = folder.strip_prefix(copy.origin) {
            moved.push(copy.root.join(inner).components().collect());
        } else if folder.starts_with(copy.root) {
            // The inherited variable has been moved already.
            moved.push(folder.clone());
        }
    }
    if moved.is_empty() {
        return Vec::new();
    }
    trusted.extend(moved);
    trusted.sort();
    trusted.dedup();
    let list: Vec<String> = trusted
        .iter()
        .map(|folder| folder.display().to_string())
        .collect();
    vec![variable("MISE_TRUSTED_CONFIG_PATHS", list.join(":"))]
}

/// The folders below which the user's settings trust everything.
fn folders_trusted_by_mise(setup: &UserSetup) -> Vec<PathBuf> {
    let mut folders = setup.paths(&["$MISE_TRUSTED_CONFIG_PATHS"]);
    let place =
        "$MISE_GLOBAL_CONFIG_FILE|$MISE_CONFIG_DIR/config.toml|$XDG_CONFIG_HOME/mise/config.toml";
    let mut sieve = Sieve::default();
    for path in setup.paths(&[place]) {
        sift_toml(&read_small(&path), &mut sieve);
    }
    for setting in &sieve.stated {
        if setting.key == "settings.trusted_config_paths" {
            folders.extend(setup.absolute(&setting.value));
        }
    }
    folders
}
