//! The user's variables: those that commands get, and those that programs get which we run outside
//! the sandbox on the run's behalf.

use std::path::{Path, PathBuf};

use crate::engine::parts::SharedContext;
use crate::exec::Environment;
use crate::proxy::ProxySetup;
use crate::workspace::resolve;

/// The variables that commands get, without credentials and the keys of providers.
pub fn environment(shared: &SharedContext) -> Environment {
    let names = shared.config.key_variables();
    let variables = &shared.agent.variables;
    let keys: Vec<&str> = names
        .iter()
        .filter_map(|name| variables.get(name))
        .filter(|key| key.len() >= 8)
        .collect();
    let is_a_key = |name: &str, value: &str| {
        names.iter().any(|key| key == name) || keys.iter().any(|key| value.contains(key))
    };
    let all = variables
        .0
        .iter()
        .map(|(name, value)| (name.into(), value.into()));
    Environment::new(all, &shared.run.settings.sandbox.pass_env, is_a_key)
}

/// Whether the model or a cloned repository could have put a program or a setting there.
fn is_within_reach(shared: &SharedContext, path: &Path) -> bool {
    let place = &shared.run.place;
    let real = resolve(path);
    // A copy of a checkout that holds the home folder is all that the model can write to.
    let holds_home = shared.agent.dirs.home.starts_with(&place.origin);
    let mut opened = shared.run.settings.sandbox.writable.iter();
    real.starts_with(&place.workdir)
        || (!holds_home && real.starts_with(&place.origin))
        || path.starts_with(&place.workdir)
        || opened.any(|folder| real.starts_with(resolve(folder)))
}

/// The user's PATH, without the folders in which the model could have put a program.
pub fn trusted_search_path(shared: &SharedContext) -> String {
    let mut folders = Vec::new();
    for folder in shared.search_path(&[]) {
        if folder.is_absolute() && !is_within_reach(shared, &folder) {
            folders.push(folder.display().to_string());
        }
    }
    folders.join(":")
}

/// The user's variables with their credentials, but none that leads to what the model can write.
fn trusted_variables(shared: &SharedContext) -> Vec<(String, String)> {
    let keys = shared.config.key_variables();
    let mut variables = vec![("PATH".to_owned(), trusted_search_path(shared))];
    for (name, value) in &shared.agent.variables.0 {
        let is_ours = name == "PATH" || name.starts_with("CODEAGENT_") || keys.contains(name);
        let mut words = value.split([':', ' ', '=']);
        let leads_there =
            |word: &str| word.starts_with('/') && is_within_reach(shared, word.as_ref());
        if name == "HOME" || (!is_ours && !words.any(leads_there)) {
            variables.push((name.clone(), value.clone()));
        }
    }
    variables
}

/// The user as the proxy and the ecosystems know them. `folder` is where managers are asked.
pub fn user_of(shared: &SharedContext, folder: PathBuf) -> ProxySetup {
    ProxySetup {
        variables: trusted_variables(shared),
        home: shared.agent.dirs.home.clone(),
        folder,
    }
}
