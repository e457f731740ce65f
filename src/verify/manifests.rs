//! A manifest such as `package.json` holds both what the code needs (`dependencies`) and what the
//! project's checks do (`scripts`). To try the old checks on the new code, or the reverse, this
//! file builds a manifest with the checks' keys from one version and all else from the other.

use std::path::Path;

/// The manifest `into`, with these keys as they are in `from`. `None` if that changes nothing, or
/// if a version does not parse.
pub fn with_keys_from(path: &Path, into: &str, from: &str, keys: &[&str]) -> Option<String> {
    if path.extension() == Some("json".as_ref()) {
        mix_json(into, from, keys)
    } else {
        mix_toml(into, from, keys)
    }
}

fn mix_json(into: &str, from: &str, keys: &[&str]) -> Option<String> {
    let original: serde_json::Value = serde_json::from_str(into).ok()?;
    let from: serde_json::Value = serde_json::from_str(from).ok()?;
    let original = original.as_object()?;
    let mut mixed = original.clone();
    for key in keys {
        match from.get(*key) {
            Some(value) => mixed.insert(key.to_string(), value.clone()),
            None => mixed.remove(*key),
        };
    }
    if mixed == *original {
        return None;
    }
    Some(serde_json::Value::from(mixed).to_string())
}

fn mix_toml(into: &str, from: &str, keys: &[&str]) -> Option<String> {
    let original: toml::Table = into.parse().ok()?;
    let from: toml::Table = from.parse().ok()?;
    let mut mixed = original.clone();
    for key in keys {
        copy_key(&mut mixed, Some(&from), key);
    }
    if mixed == original {
        return None;
    }
    Some(mixed.to_string())
}

/// Makes a dotted key such as `tool.pytest` as it is in `from`, which may mean removing it.
fn copy_key(into: &mut toml::Table, from: Option<&toml::Table>, key: &str) {
    let (first, rest) = match key.split_once('.') {
        Some((first, rest)) => (first, Some(rest)),
        None => (key, None),
    };
    let value = from.and_then(|from| from.get(first));
    if let Some(rest) = rest
        && let Some(inner) = into.get_mut(first).and_then(toml::Value::as_table_mut)
    {
        copy_key(inner, value.and_then(toml::Value::as_table), rest);
    } else if let Some(value) = value {
        into.insert(first.to_owned(), value.clone());
    } else if rest.is_none() {
        into.remove(first);
    }
}
