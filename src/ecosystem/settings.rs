//! Finds the settings of the user's tools, and gives the part of them that a command may see.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::addresses::without_logins;
use super::description::Ecosystem;
use super::languages::{ALL, every};
use super::sieve::{Sieve, StatedSetting, ToolSettings, placeholder_for, worth_redacting};
use super::small_file::read_small;
use super::user_setup::{UserSetup, tidied};
use super::variables::{VariableList, variable};

/// Ends a circle of includes that goes through links.
const FILES_MAX: usize = 64;

/// A file of settings, and what a command sees in its place.
pub struct SettingsCopy {
    pub path: PathBuf,
    /// `None` if the file is harmless as it is.
    pub harmless: Option<String>,
    /// The secret values that were removed.
    pub secrets: Vec<String>,
}

/// One for each file of settings that exists.
pub fn settings_copies(setup: &UserSetup) -> Vec<SettingsCopy> {
    let mut copies: Vec<SettingsCopy> = Vec::new();
    for ecosystem in ALL {
        for kind in ecosystem.settings_files {
            for copy in read_files(setup, ecosystem, kind, &mut Vec::new()) {
                if copies.iter().all(|known| known.path != copy.path) {
                    copies.push(copy);
                }
            }
        }
    }
    copies
}

/// Values that replace the user's: registries without their logins, and placeholders for tokens.
pub fn harmless_variables(setup: &UserSetup) -> VariableList {
    let mut variables = Vec::new();
    for setting in stated_variables(setup) {
        let name = &setting.spelling[1..];
        let placeholder = ALL
            .iter()
            .find_map(|one| placeholder_for(&setting.key, one.placeholders));
        if let Some(placeholder) = placeholder {
            variables.push(variable(name, placeholder));
        } else if setting.value.contains("://") && names_a_download(&setting) {
            let cleaned = without_logins(&setting.value, &mut Vec::new());
            if cleaned != setting.value {
                variables.push(variable(name, cleaned));
            }
        }
    }
    for ecosystem in ALL {
        variables.extend((ecosystem.harmless_variables)(setup));
    }
    variables
}

fn names_a_download(setting: &StatedSetting) -> bool {
    setting.is_any(&["$*index*", "$*registry*", "$*mirror*"])
        || every(|one| one.registry_keys).any(|pattern| setting.is_any(&[*pattern]))
}

/// The user's variables, as settings whose keys start with `$`.
pub(super) fn stated_variables(setup: &UserSetup) -> Vec<StatedSetting> {
    let mut stated = Vec::new();
    for name in setup.variable_names {
        if let Some(value) = (setup.variable)(name)
            && !value.is_empty()
        {
            stated.push(StatedSetting::new(&format!("${name}"), &value));
        }
    }
    stated
}

/// All that these files of the ecosystem say, secrets included, with variables filled in.
pub(super) fn stated_in(
    setup: &UserSetup,
    ecosystem: &Ecosystem,
    kinds: &[ToolSettings],
) -> Vec<StatedSetting> {
    let mut stated = Vec::new();
    for kind in kinds {
        read_files(setup, ecosystem, kind, &mut stated);
    }
    for setting in &mut stated {
        setting.value = setup.expanded(&setting.value);
    }
    stated
}

/// The values, in any ecosystem's variables and files, of the keys that it lists.
pub(super) fn values_of(
    setup: &UserSetup,
    list: fn(&Ecosystem) -> &'static [&'static str],
) -> Vec<String> {
    let variables = stated_variables(setup);
    let mut values = Vec::new();
    for ecosystem in ALL {
        let keys = list(ecosystem);
        if keys.is_empty() {
            continue;
        }
        let in_files = stated_in(setup, ecosystem, ecosystem.settings_files);
        for setting in variables.iter().chain(&in_files) {
            if setting.is_any(keys) {
                values.push(setting.value.clone());
            }
        }
    }
    values
}

/// Reads the files of one kind and those that they include, and adds what they say to `stated`.
fn read_files(
    setup: &UserSetup,
    ecosystem: &Ecosystem,
    kind: &ToolSettings,
    stated: &mut Vec<StatedSetting>,
) -> Vec<SettingsCopy> {
    let mut copies: Vec<SettingsCopy> = Vec::new();
    let mut companions = Vec::new();
    let mut waiting = VecDeque::from(setup.paths(kind.places));
    while let Some(path) = waiting.pop_front() {
        let is_known = copies.iter().any(|known| known.path == path);
        if is_known || copies.len() >= FILES_MAX || !path.is_file() {
            continue;
        }
        let text = read_small(&path);
        let mut sieve = Sieve::new(kind, ecosystem.placeholders);
        let sifted = (kind.sift)(text.trim_start_matches('\u{feff}'), &mut sieve);
        if sifted.is_none() {
            sieve.clean(&text);
        }
        for setting in &sieve.stated {
            let named = || match setup.absolute(&setting.value) {
                Some(absolute) => absolute,
                None => tidied(&path.with_file_name(&setting.value)),
            };
            if setting.is_any(kind.includes) {
                waiting.push_back(named());
            } else if setting.is_any(kind.companions) {
                companions.push(named());
            }
        }
        stated.append(&mut sieve.stated);
        // The text is also empty for a file that is too large to read.
        let harmless = match sifted {
            Some(sifted) if sifted == text && !text.is_empty() => None,
            other => Some(other.unwrap_or_default()),
        };
        copies.push(SettingsCopy {
            path,
            harmless,
            secrets: worth_redacting(sieve.secrets),
        });
    }
    for path in companions {
        if path.is_file() {
            copies.push(SettingsCopy {
                path,
                harmless: None,
                secrets: Vec::new(),
            });
        }
    }
    copies
}
