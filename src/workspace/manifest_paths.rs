//! Finds the path dependencies that leave a project, such as `../lib`, in its manifests.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::{entries_of, file_metadata};
use crate::ecosystem;
use crate::policy::normalize;

/// What comes before the path of a dependency, quotes and spaces aside.
const LEAD_INS: &[&str] = &[
    "path =", "path=", "path:", "=>", "file:", "link:", "portal:", "-e",
];
const QUOTES: [char; 2] = ['"', '\''];
const MANIFEST_BYTES_MAX: u64 = 1 << 20;
const DEPENDENCIES_MAX: usize = 200;

/// A package outside the checkout on which the project depends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutsidePackage {
    /// Where the manifest's path leads from the checkout.
    pub named: PathBuf,
    /// That, with links followed.
    pub real: PathBuf,
    /// How many folders above the checkout the path climbs on its way.
    pub climb: usize,
}

/// The files in `folder` that declare dependencies.
pub fn manifests_in(folder: &Path) -> Vec<PathBuf> {
    let mut manifests = Vec::new();
    for entry in entries_of(folder) {
        if ecosystem::is_manifest(Path::new(&entry.file_name())) {
            manifests.push(entry.path());
        }
    }
    manifests
}

/// The packages that these absolute `manifests` of the checkout at `origin` depend on, and those
/// that they depend on in turn. None of them holds the checkout, or one of the `private` folders.
pub fn outside_packages(
    origin: &Path,
    mut manifests: Vec<PathBuf>,
    private: &[&Path],
) -> Vec<OutsidePackage> {
    let depth = origin.components().count();
    let may_be_shown = |folder: &Path| {
        !origin.starts_with(folder)
            && !folder.starts_with(origin)
            && !private.iter().any(|path| path.starts_with(folder))
    };
    let mut found: Vec<OutsidePackage> = Vec::new();
    while found.len() < DEPENDENCIES_MAX
        && let Some(manifest) = manifests.pop()
    {
        let folder = manifest.parent().unwrap_or(origin);
        for path in climbing_paths(&read_manifest(&manifest)) {
            let package = normalize(&folder.join(path));
            let parts = Path::new(path).components();
            let ups = parts.filter(|part| *part == Component::ParentDir).count();
            let climb = (depth + ups).saturating_sub(folder.components().count());
            if !may_be_shown(&package) {
                continue;
            }
            let own_manifests = manifests_in(&package);
            if own_manifests.is_empty() {
                continue;
            }
            let mut folders = enclosing_workspace(&package, &own_manifests, &may_be_shown);
            folders.push(package);
            for named in folders {
                if let Some(known) = found.iter_mut().find(|known| known.named == named) {
                    known.climb = known.climb.max(climb);
                } else if let Ok(real) = named.canonicalize()
                    && may_be_shown(&real)
                    && real.to_str().is_some()
                    && named.to_str().is_some()
                {
                    manifests.extend(manifests_in(&named));
                    found.push(OutsidePackage { named, real, climb });
                }
            }
        }
    }
    found.sort_by(|one, other| one.named.cmp(&other.named));
    found
}

/// A member of a workspace may take its settings from a manifest of the same name further up.
fn enclosing_workspace(
    package: &Path,
    manifests: &[PathBuf],
    may_be_shown: &dyn Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for manifest in manifests {
        if !read_manifest(manifest).contains("workspace = true") {
            continue;
        }
        let name = manifest.file_name().unwrap_or_default();
        let mut above = package
            .ancestors()
            .skip(1)
            .take_while(|folder| may_be_shown(folder));
        if let Some(root) = above.find(|folder| folder.join(name).is_file()) {
            roots.push(root.to_owned());
        }
    }
    roots
}

fn read_manifest(path: &Path) -> String {
    match file_metadata(path) {
        Some(found) if found.len() <= MANIFEST_BYTES_MAX => {
            fs::read_to_string(path).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// The paths of dependencies that begin with `../`.
fn climbing_paths(manifest: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    for line in manifest.lines().map(str::trim_start) {
        if line.starts_with('#') || line.starts_with("//") {
            continue;
        }
        for (at, _) in line.match_indices("../") {
            let (before, rest) = line.split_at(at);
            let lead_in = before.trim_end_matches([' ', '\t', '"', '\'']);
            if !LEAD_INS.iter().any(|known| lead_in.ends_with(known)) {
                continue;
            }
            let end = if before.matches(QUOTES).count() % 2 == 1 {
                rest.find(QUOTES)
            } else {
                rest.find(char::is_whitespace)
            };
            paths.push(&rest[..end.unwrap_or(rest.len())]);
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_paths_of_dependencies_are_read() {
        for (line, expected) in [
            (
                r#"lib = { path = "../my lib", version = "1" }"#,
                "../my lib",
            ),
            ("replace example.com/lib => ../../lib // local", "../../lib"),
            (
                r#"{"dependencies":{"a":"file:../a","b":"link:../b"}}"#,
                "../a|../b",
            ),
            ("gem 'lib', path: '../lib'", "../lib"),
            (r#"# lib = { path = "../lib" }"#, ""),
            (r#""build": "cd ../other && make""#, ""),
            (r#"readme = "../README.md""#, ""),
        ] {
            assert_eq!(climbing_paths(line).join("|"), expected, "{line}");
        }
    }
}
