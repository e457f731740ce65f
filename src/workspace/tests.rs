//! Checkpoints, scans and moves, on real folders that are no repositories.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::{
    CheckoutLock, Durability, Objects, Origin, ProvingGround, ScanOrder, Site, UserPaths,
    Workspace, links_folder, outside_dependencies, project_variables, secret_files_in_ignored,
    transplant, worktree_path,
};
use crate::domain::{
    Bits, EXECUTABLE, FILE, FileMove, ModeChanges, Modes, Place, Scan, Scope, TreeId, Trees,
    Untouched, cause,
};
use crate::machine::Ledger;

/// A checkout, and a workspace on it that has taken its first checkpoint.
struct ScannedFolder {
    workspace: Workspace,
    site: Site,
    /// The last checkpoint, and the permissions as of then.
    tree: TreeId,
    modes: Modes,
    _folder: TempDir,
}

impl ScannedFolder {
    fn in_place(files: &[(&str, &str)]) -> Self {
        Self::working_in("checkout", files)
    }

    fn working_in(workdir: &str, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let site = Site {
            run: None,
            store: root.join("store"),
            place: Place {
                origin: root.join("checkout"),
                workdir: root.join(workdir),
                subdir: PathBuf::new(),
                head: None,
                branch: None,
            },
            boot: "boot".to_owned(),
            user: UserPaths::default(),
        };
        fs::create_dir(&site.place.origin).unwrap();
        for (path, text) in files {
            write(&site.place.origin.join(path), text);
        }
        create_store_without_global_rules(&site);
        let workspace = Workspace::open(&site, None, &Modes::default()).unwrap();
        let tree = workspace.objects.empty().unwrap();
        let mut scanned = Self {
            workspace,
            site,
            tree,
            modes: Modes::default(),
            _folder: folder,
        };
        scanned.scan();
        scanned
    }

    fn path(&self, path: &str) -> PathBuf {
        self.site.place.workdir.join(path)
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn scan(&mut self) -> Scan {
        self.scan_within(Scope::Everything)
    }

    fn scan_within(&mut self, scope: Scope) -> Scan {
        let order = ScanOrder {
            scope,
            since: Some(self.tree.clone()),
            modes: Arc::new(self.modes.clone()),
            leave_out: Vec::new(),
            watch: Some("a command".to_owned()),
        };
        let scan = self.workspace.scan(&order).unwrap();
        self.tree = scan.tree.clone();
        self.modes.change(&scan.modes);
        scan
    }

    /// Stores a tree with just these files.
    fn tree_of(&self, files: &[(&str, &str)]) -> TreeId {
        let objects = &self.workspace.objects;
        let mut versions = Vec::new();
        for (path, text) in files {
            let version = objects.store(text.as_bytes(), FILE).unwrap();
            versions.push((PathBuf::from(path), Some(version)));
        }
        objects
            .update(&objects.empty().unwrap(), &versions)
            .unwrap()
    }

    /// Each file of the tree, as `path: content`.
    fn files_of(&self, tree: &TreeId) -> Vec<String> {
        let objects = &self.workspace.objects;
        let mut files = Vec::new();
        for (path, blob) in objects.files(tree).unwrap() {
            let text = String::from_utf8(objects.read(blob).unwrap()).unwrap();
            files.push(format!("{}: {text}", path.display()));
        }
        files
    }

    /// Takes the folder from the last checkpoint to `tree`.
    fn move_to(&self, tree: &TreeId) -> anyhow::Result<()> {
        let files = FileMove::between(&self.tree, tree);
        let root = &self.site.place.workdir;
        transplant(&self.workspace.objects, root, &files, Durability::Scratch)
    }
}

/// The store's own git settings override those of whoever runs the tests.
fn create_store_without_global_rules(site: &Site) {
    let origin = Origin::open(&site.place.origin).unwrap();
    Objects::open(&site.store, &origin).unwrap();
    let missing = site.store.join("missing");
    let mut config = git2::Config::open(&site.store.join("config")).unwrap();
    for name in ["core.excludesfile", "core.attributesfile"] {
        config.set_str(name, missing.to_str().unwrap()).unwrap();
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    chmod(path, 0o644);
}

fn chmod(path: &Path, permissions: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(permissions)).unwrap();
}

#[test]
fn a_file_can_take_the_place_of_a_folder_in_a_tree() {
    let folder = ScannedFolder::in_place(&[]);
    let objects = &folder.workspace.objects;
    let before = folder.tree_of(&[("a/b", "inner"), ("same", "same")]);
    let after = folder.tree_of(&[("a", "outer"), ("same", "same")]);

    let mut updates = Vec::new();
    for change in objects.changes(&before, &after).unwrap() {
        updates.push((change.path, change.new));
    }

    let outer = objects.store(b"outer", FILE).unwrap();
    let expected = [
        (PathBuf::from("a"), Some(outer)),
        (PathBuf::from("a/b"), None),
    ];
    assert_eq!(updates, expected);
    assert_eq!(objects.update(&before, &updates).unwrap(), after);
}

#[test]
fn a_merge_joins_changes_to_different_lines() {
    let folder = ScannedFolder::in_place(&[]);
    let ancestor = folder.tree_of(&[("list", "1\n2\n3\n4\n5\n")]);
    let ours = folder.tree_of(&[("list", "one\n2\n3\n4\n5\n")]);
    let theirs = folder.tree_of(&[("list", "1\n2\n3\n4\nfive\n"), ("new", "new")]);

    let merged = folder
        .workspace
        .objects
        .merge(&ancestor, &ours, &theirs)
        .unwrap();

    assert_eq!(merged.conflicts, Vec::<PathBuf>::new());
    assert_eq!(
        folder.files_of(&merged.tree),
        ["list: one\n2\n3\n4\nfive\n", "new: new"]
    );
}

#[test]
fn a_conflict_is_named_and_keeps_our_side() {
    let folder = ScannedFolder::in_place(&[]);
    let ancestor = folder.tree_of(&[("both", "old\n"), ("other", "before\n")]);
    let ours = folder.tree_of(&[("both", "ours\n"), ("other", "before\n")]);
    let theirs = folder.tree_of(&[("both", "theirs\n"), ("other", "after\n")]);

    let merged = folder
        .workspace
        .objects
        .merge(&ancestor, &ours, &theirs)
        .unwrap();

    assert_eq!(merged.conflicts, [PathBuf::from("both")]);
    assert_eq!(
        folder.files_of(&merged.tree),
        ["both: ours\n", "other: after\n"]
    );
}

#[test]
fn a_scan_sees_edited_deleted_and_new_files() {
    let mut folder = ScannedFolder::in_place(&[("edited", "old"), ("gone", "x"), ("same", "y")]);
    write(&folder.path("edited"), "new");
    fs::remove_file(folder.path("gone")).unwrap();
    write(&folder.path("made"), "z");

    let scan = folder.scan();

    assert_eq!(
        folder.files_of(&scan.tree),
        ["edited: new", "made: z", "same: y"]
    );
    let mut seen = Vec::new();
    for sighting in &scan.sightings {
        let path = sighting.path.to_str().unwrap();
        seen.push((path, sighting.old.is_some(), sighting.new.is_some()));
    }
    assert_eq!(
        seen,
        [
            ("edited", true, true),
            ("gone", true, false),
            ("made", false, true)
        ]
    );
    assert!(folder.scan().sightings.is_empty());
}

#[test]
fn a_scan_of_some_paths_leaves_the_others_for_later() {
    let mut folder = ScannedFolder::in_place(&[("a", "old"), ("b", "old")]);
    write(&folder.path("a"), "new");
    write(&folder.path("b"), "new");

    let partial = folder.scan_within(Scope::Paths(vec![PathBuf::from("a")]));
    let whole = folder.scan();

    assert_eq!(folder.files_of(&partial.tree), ["a: new", "b: old"]);
    assert_eq!(folder.files_of(&whole.tree), ["a: new", "b: new"]);
}

#[test]
fn a_scan_sees_changes_of_mode() {
    let mut folder = ScannedFolder::in_place(&[("private", "a"), ("script", "b")]);
    chmod(&folder.path("private"), 0o600);
    chmod(&folder.path("script"), 0o755);

    let scan = folder.scan();

    let objects = &folder.workspace.objects;
    let script = objects.version(&scan.tree, Path::new("script")).unwrap();
    assert_eq!(script.unwrap().mode, EXECUTABLE);
    let private = (PathBuf::from("private"), Some(Bits::File(0o600)));
    assert_eq!(scan.modes, ModeChanges::from([private]));
}

#[test]
fn checkpoints_follow_the_ignore_rules_and_hold_no_secrets() {
    let mut folder = ScannedFolder::in_place(&[
        (".gitignore", "*.draft"),
        (".env", "secret"),
        ("a.draft", "draft"),
        ("id_rsa", "secret"),
    ]);
    assert_eq!(folder.files_of(&folder.tree), [".gitignore: *.draft"]);
    let unheld: Vec<PathBuf> = folder.workspace.unheld().cloned().collect();
    assert_eq!(unheld, [".env", "a.draft", "id_rsa"].map(PathBuf::from));

    write(&folder.path(".gitignore"), "*.other");
    let scan = folder.scan();

    assert_eq!(
        folder.files_of(&scan.tree),
        [".gitignore: *.other", "a.draft: draft"]
    );
}

#[test]
fn an_ignored_file_that_a_command_overwrites_is_kept() {
    let mut folder = ScannedFolder::in_place(&[(".env", "the user's")]);
    folder
        .workspace
        .guard(&Scope::Everything, &Ledger::default())
        .unwrap();
    write(&folder.path(".env"), "overwritten");

    let scan = folder.scan();

    assert_eq!(scan.displaced.len(), 1);
    let displaced = &scan.displaced[0].file;
    assert_eq!(displaced.path, PathBuf::from(".env"));
    let copy = folder
        .workspace
        .objects
        .copy_path(displaced.saved.as_ref().unwrap());
    assert_eq!(fs::read_to_string(copy).unwrap(), "the user's");
}

#[test]
fn a_lost_worktree_is_made_again_from_the_last_checkpoint() {
    let mut folder = ScannedFolder::working_in("worktree", &[("a", "the user's"), ("b", "same")]);
    write(&folder.path("a"), "the run's");
    folder.scan();
    fs::remove_dir_all(&folder.site.place.workdir).unwrap();
    assert!(!folder.site.is_ready());

    Workspace::open(&folder.site, Some(&folder.tree), &folder.modes).unwrap();

    assert!(folder.site.is_ready());
    assert_eq!(folder.read("a"), "the run's");
    assert_eq!(folder.read("b"), "same");
    let in_checkout = fs::read_to_string(folder.site.place.origin.join("a"));
    assert_eq!(in_checkout.unwrap(), "the user's");
}

#[test]
fn a_move_of_files_reaches_its_tree_and_can_be_repeated() {
    let mut folder = ScannedFolder::in_place(&[("edited", "old"), ("old/file", "gone")]);
    let wanted = folder.tree_of(&[("edited", "new"), ("new/file", "made")]);

    folder.move_to(&wanted).unwrap();
    folder.move_to(&wanted).unwrap();

    assert_eq!(folder.read("edited"), "new");
    assert_eq!(folder.read("new/file"), "made");
    assert!(!folder.path("old").exists());
    assert_eq!(folder.scan().tree, wanted);
}

#[test]
fn a_move_that_meets_an_edit_changes_nothing() {
    let folder = ScannedFolder::in_place(&[("a", "old"), ("b", "old")]);
    let wanted = folder.tree_of(&[("a", "new"), ("b", "new")]);
    write(&folder.path("b"), "the user's");

    let error = folder.move_to(&wanted).unwrap_err();

    let untouched = cause::<Untouched>(&error).unwrap();
    assert_eq!(untouched.0.to_string(), "conflicting changes in b");
    assert_eq!(folder.read("a"), "old");
    assert_eq!(folder.read("b"), "the user's");
}

#[test]
fn a_checkout_has_one_writer_at_a_time() {
    let folder = TempDir::new().unwrap();
    let take = || CheckoutLock::try_take(folder.path()).unwrap();

    let first = take().unwrap();
    assert!(take().is_none());
    drop(first);

    let command = CheckoutLock::for_command(&CheckoutLock::command_lock(folder.path())).unwrap();
    assert!(take().is_none());
    drop(command);
    assert!(take().is_some());
}

#[test]
fn background_jobs_show_to_other_runs_while_they_last() {
    let folder = TempDir::new().unwrap();
    let jobs = CheckoutLock::for_jobs(folder.path(), "one").unwrap();

    assert!(CheckoutLock::shows_other_jobs(folder.path(), "two"));
    assert!(!CheckoutLock::shows_other_jobs(folder.path(), "one"));
    drop(jobs);
    assert!(!CheckoutLock::shows_other_jobs(folder.path(), "two"));
}

/// A site for a worktree of `home/code/app` below `root`, with these files in the home folder.
fn site_in_a_home(
    root: &Path,
    files: &[(&str, &str)],
    variables: &BTreeMap<String, String>,
) -> Site {
    let home = root.join("home");
    for (path, text) in files {
        write(&home.join(path), text);
    }
    let origin = home.join("code/app");
    let place = Place {
        workdir: worktree_path(&root.join("run"), &origin),
        origin,
        ..Place::default()
    };
    let site = Site {
        run: None,
        store: root.join("store"),
        user: UserPaths::new(&place, &home, variables),
        place,
        boot: "boot".to_owned(),
    };
    create_store_without_global_rules(&site);
    site
}

#[test]
fn what_variables_and_skills_point_to_is_in_the_copies_without_its_secrets() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let app = root.join("home/code/app").display().to_string();
    let variables = BTreeMap::from([
        ("PATH".to_owned(), format!("{app}/.tools/one/bin:/usr/bin")),
        ("GEMS".to_owned(), "local/gems".to_owned()),
        ("PREFIX".to_owned(), format!("{app}/.own/envs/default")),
        ("OLDPWD".to_owned(), format!("{app}/local/diary")),
        (
            "APP_CREDENTIALS".to_owned(),
            format!("{app}/local/account.json"),
        ),
        ("SITE".to_owned(), format!("https://example.com{app}")),
    ]);
    let expected = [
        (".tools/one/bin/tool", true),
        (".tools/one/lib/needed", true),
        (".tools/one/server.key", false),
        (".tools/two/bin/tool", false),
        (".own/envs/default/lib", true),
        ("local/gems/a.txt", true),
        ("local/gems/.env", false),
        ("local/diary/a.txt", false),
        ("local/account.json", false),
        (".claude/skills/a/SKILL.md", true),
        (".claude/settings.local.json", false),
    ];
    for (path, _) in expected {
        write(&Path::new(&app).join(path), "x");
    }
    let rules = [
        ("code/app/.gitignore", ".tools/\nlocal/\n.claude/\n"),
        ("code/app/.own/.gitignore", "*\n"),
    ];
    let mut site = site_in_a_home(&root, &rules, &variables);
    site.user.skill_folders = vec![".claude/skills".into()];
    let mut workspace = Workspace::open(&site, None, &Modes::default()).unwrap();
    let tree = workspace.rescan(&Scope::Everything, &[]).unwrap();
    assert_eq!(workspace.objects.files(&tree).unwrap().len(), 1);
    // A baseline takes its ignored files from the checkout.
    let mut around = workspace.own_surroundings(&Ledger::default(), &[]);
    around.source.clone_from(&site.place.origin);
    let mut ground = ProvingGround::new(root.join("run/.checks"), &site);
    ground.lay_out(&workspace.objects, &tree, &around).unwrap();
    for (path, is_copied) in expected {
        assert_eq!(site.place.workdir.join(path).exists(), is_copied, "{path}");
        assert_eq!(ground.root.join(path).exists(), is_copied, "{path}");
    }
    let names: Vec<String> = variables.keys().cloned().collect();
    let inherited = |name: &str| variables.get(name).cloned();
    let moved = project_variables(
        &site.place.origin,
        Path::new("/copy"),
        &[],
        &inherited,
        &names,
    );
    let moved = BTreeMap::from_iter(moved);
    assert_eq!(moved["PREFIX"], "/copy/.own/envs/default");
    assert_eq!(moved["PATH"], "/copy/.tools/one/bin:/usr/bin");
    assert!(!moved.contains_key("SITE") && !moved.contains_key("APP_CREDENTIALS"));
}

#[test]
fn the_starting_trees_path_dependencies_resolve_from_each_copy() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let manifest = "a = { path = '../lib' }\nb = { path = '../lib/inner' }\nc = { path = '../..' }\n\
                    d = { path = '../notes' }\n";
    let files = [
        ("Cargo.toml", ""),
        ("code/app/Cargo.toml", manifest),
        ("code/lib/Cargo.toml", "far = { path = '../../far' }"),
        ("code/lib/inner/Cargo.toml", ""),
        ("code/notes/diary.txt", ""),
        ("code/other/Cargo.toml", ""),
        ("far/Cargo.toml", ""),
    ];
    let site = site_in_a_home(&root, &files, &BTreeMap::new());
    let mut workspace = Workspace::open(&site, None, &Modes::default()).unwrap();
    write(
        &site.place.workdir.join("Cargo.toml"),
        "e = { path = '../other' }",
    );
    let tree = workspace.rescan(&Scope::Everything, &[]).unwrap();
    let home = root.join("home");
    let expected = ["code/lib", "code/lib/inner", "far"].map(|path| home.join(path));
    assert_eq!(outside_dependencies(&site), expected);
    assert_eq!(site.place.workdir, root.join("run/code/app"));
    assert_eq!(links_folder(&site), Some(root.join("run")));
    let around = workspace.own_surroundings(&Ledger::default(), &[]);
    let mut ground = ProvingGround::new(root.join("run/.checks"), &site);
    ground.lay_out(&workspace.objects, &tree, &around).unwrap();
    for copy in [&site.place.workdir, &ground.root] {
        assert!(copy.join("../lib/inner/Cargo.toml").is_file());
        assert!(copy.join("../../far/Cargo.toml").is_file());
        assert!(!copy.join("../other").exists() && !copy.join("../notes").exists());
    }
    assert!(!home.join("code/lib/inner").is_symlink());
    // What a check leaves above the ground must not lead its removal to the checkout.
    fs::remove_dir_all(root.join("run/.checks/code")).unwrap();
    std::os::unix::fs::symlink(home.join("code"), root.join("run/.checks/code")).unwrap();
    drop(ground);
    assert!(home.join("code/app/Cargo.toml").is_file());
}

#[test]
fn secret_files_are_found_at_any_depth_of_ignored_folders() {
    let folder = TempDir::new().unwrap();
    let root = folder.path().canonicalize().unwrap().join("project");
    let secrets = [
        ".env",
        "local/a/b/server.pem",
        "node_modules/a/.env",
        "node_modules/a/id_rsa",
    ];
    let others = [
        "tracked.pem",
        "local/a/.env.example",
        "node_modules/a/roots.pem",
        "../beside/id_rsa",
    ];
    write(&root.join(".gitignore"), "local/\nlinked\n");
    for path in secrets.iter().chain(&others) {
        write(&root.join(path), "x");
    }
    for link in ["linked", "local/linked"] {
        std::os::unix::fs::symlink(root.join("../beside"), root.join(link)).unwrap();
    }
    assert_eq!(
        secret_files_in_ignored(&root),
        secrets.map(|path| root.join(path))
    );
}
