//! Creates a run's worktree: a copy of the checkout, with a git folder of its own that borrows the
//! user's objects. Nothing that git does in there can reach the user's refs, stash or settings.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use git2::{ConfigLevel, Index, IndexEntryExtendedFlag, IndexEntryFlag, Repository};

use super::disk::file_metadata;
use super::git::tree_id;
use super::scanner::Scanner;
use super::stat::index_entry;
use super::transplant::set_bits;
use super::{
    Durability, Objects, Origin, Site, git_folder, pointed, remove_tree, seed, transplant,
};
use crate::domain::{
    BitsMove, FileMove, Modes, Place, SUBMODULE, SYMLINK, Scope, TreeId, first_few,
};

/// The repository's settings that make sense in a copy.
const CARRIED_SETTINGS: &str = concat!(
    "^(remote|user|url|filter|lfs|diff|credential|http)\\.|",
    "^core\\.(autocrlf|eol|ignorecase|precomposeunicode|sshcommand)$"
);
/// The worktree's own git settings. They begin within the `[core]` section.
const OWN_SETTINGS: &str = concat!(
    "bare = false\n",
    "filemode = true\n",
    "logallrefupdates = true\n",
    "[branch]\n",
    "autosetupmerge = false\n",
    "[gc]\n",
    "auto = 0\n",
    "[maintenance]\n",
    "auto = false\n",
    "[commit]\n",
    "gpgsign = false\n",
);

/// Makes the worktree hold `wanted`, or else the checkout as it is. Returns its scanner.
pub fn create(
    objects: &Objects,
    origin: &Origin,
    site: &Site,
    checkout: &Scanner,
    wanted: Option<&TreeId>,
    notes: &mut Vec<String>,
) -> Result<Scanner> {
    let place = &site.place;
    let root = &place.workdir;
    remove_tree(root)?;
    fs::create_dir_all(root.parent().unwrap_or(root))?;
    let mut worktree = checkout.copy_to(objects, root)?;
    if let Some(wanted) = wanted {
        let now = worktree.scan(objects, &Scope::Everything, &[])?;
        transplant(
            objects,
            root,
            &FileMove::between(&now, wanted),
            Durability::Scratch,
        )?;
        worktree = Scanner::at(objects, root, wanted)?;
    }
    fs::create_dir_all(place.cwd())?;
    let carried = seed::wanted(
        &origin.root,
        checkout.ignored.iter().chain(&checkout.skipped),
    );
    seed::copy(&origin.root, root, carried.iter(), notes)?;
    let mut pointed_at = pointed::wanted(&origin.root, &site.user, &checkout.ignored, &carried);
    // JSON cannot hold a name that is not UTF-8.
    pointed_at.retain(|path| path.to_str().is_some());
    for path in &pointed_at {
        pointed::copy(&origin.root, root, path, notes)?;
    }
    fs::write(site.pointed_file(), serde_json::to_vec(&pointed_at)?)?;
    if let Some(repository) = &origin.repository {
        set_up_git(objects, origin, repository, place, &worktree, notes)?;
    }
    Ok(worktree)
}

/// For a worktree that is made again from a checkpoint.
pub fn restore_modes(root: &Path, modes: &Modes) -> Result<()> {
    let mut moves = Vec::new();
    for (path, bits) in &modes.0 {
        moves.push(BitsMove {
            path: path.clone(),
            from: None,
            to: Some(*bits),
        });
    }
    set_bits(root, &moves)
}

/// Gives the worktree a git folder that looks like the user's, on the run's branch.
fn set_up_git(
    objects: &Objects,
    origin: &Origin,
    repository: &Repository,
    place: &Place,
    worktree: &Scanner,
    notes: &mut Vec<String>,
) -> Result<()> {
    let folder = place.workdir.join(".git");
    let branch = place.branch.as_deref().unwrap_or("main");
    git_folder::create_git_folder(&folder, origin.format(), branch, OWN_SETTINGS)?;
    borrow_objects(origin, &place.workdir)?;
    fs::write(folder.join("info/exclude"), git_folder::excludes(origin))?;
    for name in ["shallow", "info/attributes"] {
        _ = fs::copy(repository.commondir().join(name), folder.join(name));
    }
    copy_settings(repository, &folder)?;
    let head = match &place.head {
        Some(head) if origin.has_commit(head) => head,
        _ => return Ok(()),
    };
    fs::write(
        folder.join("packed-refs"),
        packed_refs(repository, branch, head)?,
    )?;
    copy_default_branches(repository, &folder)?;
    let is_sparse = repository
        .config()?
        .get_bool("core.sparsecheckout")
        .unwrap_or(false);
    let tree = tree_id(repository.find_commit(origin.oid(head)?)?.tree_id());
    write_index(objects, &tree, worktree, is_sparse, notes)
}

/// The text of `packed-refs`: `branch` at the commit `head`, and the user's branches and tags.
fn packed_refs(repository: &Repository, branch: &str, head: &str) -> Result<String> {
    // Other readers of this file, in .NET's builds and in GitPython, insist on the header.
    let mut refs = format!("# pack-refs with: peeled \n{head} refs/heads/{branch}\n");
    for reference in repository.references()?.flatten() {
        let name = String::from_utf8_lossy(reference.name_bytes());
        let kinds = ["refs/heads/", "refs/tags/", "refs/remotes/"];
        let is_shared = kinds.iter().any(|kind| name.starts_with(kind));
        if !is_shared || name.starts_with("refs/heads/codeagent/") {
            continue;
        }
        let Some(target) = reference.target() else {
            continue;
        };
        _ = writeln!(refs, "{target} {name}");
        if reference.is_tag()
            && let Ok(tagged) = reference.peel(git2::ObjectType::Any)
            && tagged.id() != target
        {
            _ = writeln!(refs, "^{}", tagged.id());
        }
    }
    Ok(refs)
}

/// A remote's `HEAD` names another ref, which `packed-refs` cannot hold.
fn copy_default_branches(repository: &Repository, folder: &Path) -> Result<()> {
    for reference in repository.references_glob("refs/remotes/*/HEAD")?.flatten() {
        if let Some(target) = reference.symbolic_target_bytes() {
            let file = folder.join(&*String::from_utf8_lossy(reference.name_bytes()));
            fs::create_dir_all(file.parent().unwrap_or(folder))?;
            fs::write(file, [b"ref: ", target, b"\n"].concat())?;
        }
    }
    Ok(())
}

/// Points the worktree's git folder at the user's objects.
pub fn borrow_objects(origin: &Origin, workdir: &Path) -> std::io::Result<()> {
    let borrowed = origin
        .object_folders()
        .into_iter()
        .next()
        .unwrap_or_default();
    fs::write(
        workdir.join(".git/objects/info/alternates"),
        format!("{}\n", borrowed.display()),
    )
}

fn copy_settings(repository: &Repository, folder: &Path) -> Result<()> {
    let mut own = git2::Config::open(&folder.join("config"))?;
    let local = repository.config()?.open_level(ConfigLevel::Local)?;
    let mut entries = local.entries(Some(CARRIED_SETTINGS))?;
    while let Some(entry) = entries.next() {
        let entry = entry?;
        if entry.has_value() {
            let name = String::from_utf8_lossy(entry.name_bytes());
            let value = String::from_utf8_lossy(entry.value_bytes());
            own.set_multivar(&name, "^$", &value)?;
        }
    }
    Ok(())
}

/// Writes the worktree's git index. With the stats of the copies in it, the first `git status`
/// reads no file.
fn write_index(
    objects: &Objects,
    head: &TreeId,
    worktree: &Scanner,
    is_sparse: bool,
    notes: &mut Vec<String>,
) -> Result<()> {
    let mut index = Index::open_ext(&worktree.root.join(".git/index"), objects.format())?;
    let mut empty_submodules = Vec::new();
    for (path, blob) in objects.files(head)? {
        let file = worktree.files.get(&path);
        let stat = match file {
            Some(file) if file.blob == blob => file.stat,
            _ => None,
        };
        let mut entry = index_entry(&path, blob, stat);
        if blob.mode == SUBMODULE {
            if fs::create_dir(worktree.root.join(&path)).is_ok() {
                empty_submodules.push(path.display().to_string());
            }
        } else if is_sparse && file.is_none() {
            entry.flags = IndexEntryFlag::EXTENDED.bits();
            entry.flags_extended = IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
        }
        index.add(&entry)?;
    }
    if !empty_submodules.is_empty() {
        let names = first_few(&empty_submodules, 5);
        notes.push(format!(
            "Submodules that are empty in your checkout are empty in the run too: {names}. `git \
             submodule update --init` fills them."
        ));
    }
    Ok(index.write()?)
}

/// A worktree's copies are not synced, so a power cut can leave them empty.
pub fn refill_emptied_files(objects: &Objects, root: &Path, tree: &TreeId) -> Result<()> {
    for (path, blob) in objects.files(tree)? {
        let path = root.join(path);
        if blob.mode != SYMLINK && file_metadata(&path).is_some_and(|file| file.len() == 0) {
            fs::write(path, objects.read(blob)?)?;
        }
    }
    Ok(())
}
