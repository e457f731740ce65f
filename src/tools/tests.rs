use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::context::Redactor;
use crate::domain::{Digest, Intent, Memo, Permissions, Place, Prompt, ToolCall, ToolResult};
use crate::edit::{PatchOperation, parse_patch, replace};
use crate::exec::Interrupt;
use crate::workspace;

const BYTES_MAX: usize = 1000;
const PATCH: &str = "*** Begin Patch\n*** Add File: new/c\n+é\n*** Delete File: gone\n\
    *** Update File: a\n*** Move to: moved\n@@ def g():\n-    x\n+    y\n*** End Patch\n";
const TWINS: &str = "def f():\n    x\ndef g():\n    x\n";

fn parse(name: &str, arguments: impl ToString) -> Result<Call, String> {
    let call = ToolCall {
        id: "1".into(),
        name: name.into(),
        arguments: arguments.to_string(),
    };
    Call::parse(
        &call,
        &Prompt {
            tools: offered(&Offer::default()),
            ..Prompt::default()
        },
    )
}

#[track_caller]
fn refused(result: Result<String, String>, why: &str) {
    assert!(
        result.as_ref().is_err_and(|error| error.contains(why)),
        "{why:?} in {result:?}"
    );
}

struct ToolFolder {
    _folder: tempfile::TempDir,
    place: Place,
    rules: (Permissions, Redactor),
    seen: HashMap<PathBuf, Digest>,
}

impl ToolFolder {
    fn new(files: &[(&str, &str)]) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        let place = Place {
            origin: root.clone(),
            workdir: root,
            ..Place::default()
        };
        let folder = Self {
            _folder: temporary,
            place,
            rules: Default::default(),
            seen: HashMap::new(),
        };
        for (name, text) in files {
            folder.put(name, text);
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.place.workdir.join(name)
    }

    fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn view(&self) -> FileView<'_> {
        FileView {
            path_tools: path_tools(),
            sight: None,
            off_limits: Vec::new(),
            place: &self.place,
            home: &self.place.workdir,
            permissions: &self.rules.0,
            seen: &self.seen,
            redactor: &self.rules.1,
            output_bytes: BYTES_MAX,
            read_bytes: BYTES_MAX,
            sees_images: false,
        }
    }

    fn plan(&self, call: &Call) -> Result<EditPlan, String> {
        let Action::Edit(edit) = &call.meaning.action else {
            panic!("{call:?} is no edit")
        };
        EditPlan::new(&**edit, &self.view(), &|text, _| text.to_owned())
    }

    fn call(&mut self, name: &str, arguments: impl ToString) -> Result<String, String> {
        let call = parse(name, arguments)?;
        let result = if let Action::Read(reading) = &call.meaning.action {
            let context = ReadContext {
                files: self.view(),
                messages: &[],
                interrupt: &Interrupt::unnamed().unwrap(),
                private_hosts: &[],
                search_address: None,
                search_key: &|| None,
            };
            reading.run(&context).unwrap()
        } else {
            let plan = self.plan(&call)?;
            plan.write().unwrap();
            ToolResult {
                memos: plan.memos(),
                ..ToolResult::ok(plan.report())
            }
        };
        for memo in result.memos {
            let Memo::Seen(path, digest) = memo else {
                continue;
            };
            self.seen.insert(path, digest);
        }
        if result.failed {
            Err(result.output)
        } else {
            Ok(result.output)
        }
    }

    fn read(&mut self, path: &str) -> Result<String, String> {
        self.call("read_file", json!({"path": path}))
    }

    fn write(&mut self, path: &str, content: &str) -> Result<String, String> {
        self.call("write_file", json!({"path": path, "content": content}))
    }

    fn edit(&mut self, path: &str, old: &str, new: &str) -> Result<String, String> {
        self.call(
            "edit_file",
            json!({"path": path, "old_string": old, "new_string": new}),
        )
    }
}

#[test]
fn other_agents_names_and_habits_mean_the_same_call() {
    let edit = json!({"path": "a", "old_string": "x", "new_string": "y"});
    for (name, theirs, ours) in [
        (
            "Bash",
            json!({"cmd": "ls", "description": "List"}),
            json!({"command": "ls"}),
        ),
        (
            "shell",
            json!({"command": ["ls", "a b"]}),
            json!({"command": "ls 'a b'"}),
        ),
        (
            "Read",
            json!({"file_path": "a", "limit": "5"}),
            json!({"path": "a", "limit": 5}),
        ),
        (
            "functions.read_file",
            json!({"file": "a", "limit": null}),
            json!({"path": "a"}),
        ),
        (
            "Write",
            json!({"file": "a", "text": "x"}),
            json!({"path": "a", "content": "x"}),
        ),
        (
            "Edit",
            json!({"filePath": "a", "old_str": "x", "newString": "y"}),
            edit.clone(),
        ),
        (
            "MultiEdit",
            json!({"path": "a", "edits": [{"old": "x", "new": "y"}]}),
            edit,
        ),
        (
            "Grep",
            json!({"query": "x", "-C": 2}),
            json!({"pattern": "x", "context": 2}),
        ),
    ] {
        let call = parse(name, theirs).unwrap();
        assert_eq!(
            format!("{call:?}"),
            format!("{:?}", parse(&call.name, ours).unwrap())
        );
    }
}

#[test]
fn each_name_means_one_tool_and_the_manual_has_a_row_for_it() {
    let manual = include_str!("../../docs/tools.md");
    let mut names = std::collections::HashSet::new();
    for tool in builtin::ALL {
        for name in [tool.name].iter().chain(tool.aliases) {
            assert!(names.insert(*name), "two tools are called {name}");
        }
        let mut rows = manual.lines().filter(|line| line.starts_with('|'));
        let quoted = format!("`{}`", tool.name);
        assert!(
            rows.any(|row| row.contains(&quoted)),
            "docs/tools.md lacks {quoted}"
        );
    }
}

#[test]
fn a_glob_means_what_it_says_whatever_it_starts_with() {
    let mut folder = ToolFolder::new(&[("#a", ""), ("!b", ""), ("c/d.rs", ""), ("e.rs", "")]);
    for (pattern, expected) in [
        ("#a", "#a\n"),
        ("[!#]b", "!b\n"),
        ("!*.rs", "!b\n#a\n"),
        ("*.rs", "c/d.rs\ne.rs\n"),
        ("./c/**", "c/d.rs\n"),
        ("*/*.rs", "c/d.rs\n"),
        ("**", "!b\n#a\nc/d.rs\ne.rs\n"),
        ("**/*", "!b\n#a\nc/d.rs\ne.rs\n"),
    ] {
        let found = folder.call("glob", json!({"pattern": pattern}));
        assert_eq!(found.unwrap(), expected, "{pattern}");
    }
    refused(
        folder.call("glob", json!({"pattern": "[a"})),
        "'[a': unclosed",
    );
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (name, arguments, why) in [
        ("read_file", r#"{"path": "#, "not valid JSON"),
        ("read_file", "[]", "JSON object"),
        ("read_file", "{}", "`path`"),
        ("read_file", r#"{"path": "a", "offset": -1}"#, "`offset`"),
        ("read_file", r#"{"path": "a", "colour": 1}"#, "`colour`"),
        ("read_fil", "{}", "Did you mean read_file?"),
        (
            "edit_file",
            r#"{"path": "a", "old_string": "x"}"#,
            "new_string",
        ),
        ("shell", r#"{"command": " "}"#, "empty"),
        (
            "apply_patch",
            "*** Begin Patch\n*** Delete File: a",
            "incomplete",
        ),
        ("web_fetch", r#"{"url": "ftp://example.com"}"#, "http"),
    ] {
        refused(parse(name, arguments).map(|call| format!("{call:?}")), why);
    }
}

#[test]
fn an_edit_keeps_endings_encoding_and_tabs() {
    let cases: [(&[u8], &str, &str, &[u8]); 5] = [
        (
            b"\xef\xbb\xbfa\r\nb",
            "a\nb",
            "a\nx\nb",
            b"\xef\xbb\xbfa\r\nx\r\nb",
        ),
        (b"caf\xe9 = 1\n", "1", "2", b"caf\xe9 = 2\n"),
        (
            b"\x93\xfa\x96\x7b = 1\n",
            "1",
            "2",
            b"\x93\xfa\x96\x7b = 2\n",
        ),
        (b"\xff\xfea\0b\0", "b", "c", b"\xff\xfea\0c\0"),
        (
            b"a:\n\tb\n",
            "a:\n    b",
            "a:\n    b\n    c",
            b"a:\n\tb\n\tc\n",
        ),
    ];
    for (before, old, new, after) in cases {
        let mut folder = ToolFolder::new(&[]);
        folder.put("a", before);
        folder.edit("a", old, new).unwrap();
        assert_eq!(fs::read(folder.path("a")).unwrap(), after, "{before:?}");
    }
}

#[test]
fn edits_land_together_or_not_at_all() {
    let mut folder = ToolFolder::new(&[("a", TWINS)]);
    let both = |old: &str, new: &str| {
        let edits = json!([{"old": "f()", "new": "h()"}, {"old": old, "new": new}]);
        json!({"path": "a", "edits": edits})
    };
    for (old, new, why) in [
        ("x", "y", "lines 2, 4"),
        ("def g(z):", "y", "3\tdef g():"),
        ("def g():", "# ... rest unchanged", "comment"),
    ] {
        refused(folder.call("edit_file", both(old, new)), why);
        assert_eq!(folder.text("a"), TWINS);
    }
    assert!(
        folder
            .call("edit_file", both("g()", "i()"))
            .unwrap()
            .contains("3\tdef i():")
    );
    assert_eq!(folder.text("a"), "def h():\n    x\ndef i():\n    x\n");
}

#[test]
fn only_a_file_that_is_known_in_full_is_overwritten() {
    let mut folder = ToolFolder::new(&[("a", "1\n2\n")]);
    refused(folder.write("a", "new"), "not read");
    folder
        .call("read_file", json!({"path": "a", "limit": 1}))
        .unwrap();
    refused(folder.write("a", "new"), "not read all");
    folder.read("a").unwrap();
    folder.put("a", "1\n3\n");
    refused(folder.write("a", "new"), "changed since");
    folder.put("a", "1\n2\n");
    refused(
        folder.write("a", "1\n// ... existing code ...\n"),
        "comment",
    );
    folder.write("a", "new").unwrap();
    folder.write("a", "newer").unwrap();
    assert_eq!(folder.text("a"), "newer");
}

#[test]
fn an_edit_keeps_mode_and_symlink_and_names_what_it_broke() {
    let mut folder = ToolFolder::new(&[("a.py", "x = 1\n")]);
    fs::set_permissions(folder.path("a.py"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("a.py", folder.path("link")).unwrap();
    fs::hard_link(folder.path("a.py"), folder.path("twin")).unwrap();
    let report = folder.edit("link", "1", "= 2").unwrap();
    assert!(
        report.contains("hard links") && report.contains("syntax error"),
        "{report}"
    );
    assert!(folder.path("link").is_symlink());
    assert_eq!(folder.text("a.py"), "x = = 2\n");
    assert_eq!(
        folder.path("a.py").metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
}

#[test]
fn a_patch_adds_deletes_and_moves_or_does_nothing() {
    let mut folder = ToolFolder::new(&[("a", TWINS), ("gone", "1\n")]);
    for bad in [
        PATCH.replace("-    x", "-    z"),
        PATCH.replace("moved", "new/c"),
    ] {
        refused(folder.call("apply_patch", bad), "Nothing was changed");
        assert_eq!(
            [folder.read(".").unwrap(), folder.text("a")],
            ["a, gone", TWINS]
        );
    }
    folder.call("apply_patch", PATCH).unwrap();
    assert_eq!(
        [folder.read(".").unwrap(), folder.text("new/c")],
        ["moved, new/", "é\n"]
    );
    assert_eq!(folder.text("moved"), "def f():\n    x\ndef g():\n    y\n");
}

#[test]
fn a_hunk_never_lands_above_its_anchor() {
    let mut folder = ToolFolder::new(&[("a", "def f():\n    x\ndef g():\n    z\n"), ("gone", "")]);
    refused(folder.call("apply_patch", PATCH), "Nothing was changed");
}

#[test]
fn an_interrupted_write_is_finished_once_begun_and_dropped_otherwise() {
    for renamed in 0..=2 {
        let mut folder = ToolFolder::new(&[("a", TWINS), ("gone", "1\n")]);
        let call = parse("apply_patch", PATCH).unwrap();
        let plan = folder.plan(&call).unwrap();
        let Intent::Write { files, .. } = plan.intent() else {
            panic!("not a write")
        };
        let contents = [
            ("new/c", "é\n"),
            ("moved", "def f():\n    x\ndef g():\n    y\n"),
        ];
        for (index, (name, text)) in contents.into_iter().enumerate() {
            let staged = workspace::stage(&folder.path(name), text.as_bytes()).unwrap();
            if index < renamed {
                fs::rename(staged, folder.path(name)).unwrap();
            }
        }
        let found = finish_interrupted_write(&folder.place.workdir, &files).unwrap();
        for (file, found) in files.iter().zip(&found) {
            assert_eq!(
                found,
                if renamed > 0 {
                    &file.after
                } else {
                    &file.before
                },
                "{file:?}"
            );
        }
        assert_eq!(
            finish_interrupted_write(&folder.place.workdir, &files).unwrap(),
            found
        );
        let left = if renamed > 0 {
            "moved, new/"
        } else {
            "a, gone, new/"
        };
        assert_eq!(folder.read(".").unwrap(), left);
    }
}

#[test]
fn read_gives_ranges_and_explains_what_it_cannot_show() {
    let mut folder = ToolFolder::new(&[
        ("src/main.rs", "a\nb\nc\n"),
        ("bin", "a\0b"),
        ("pic", "GIF89a"),
    ]);
    assert_eq!(folder.read("src/main.rs").unwrap(), "1\ta\n2\tb\n3\tc\n");
    let mut from = |line: usize| {
        folder.call(
            "read_file",
            json!({"path": "src/main.rs", "offset": line, "limit": 1}),
        )
    };
    assert_eq!(
        from(2).unwrap(),
        "2\tb\n[Lines 2-2 of 3. Go on with offset=3.]"
    );
    refused(from(4), "past the end");
    refused(folder.read("bin"), "binary file of 3 bytes");
    refused(folder.read("pic"), "cannot see images");
    refused(folder.read("src/mian.rs"), "Did you mean src/main.rs?");
    refused(folder.read("main.rs"), "Did you mean src/main.rs?");
}

#[test]
fn long_lines_are_cut_between_characters_even_in_a_huge_file() {
    for characters in [5000, file_view::TEXT_FILE_BYTES_MAX as usize / 3 + 1] {
        let mut folder = ToolFolder::new(&[("a", &("漢".repeat(characters) + "\nlast\n"))]);
        let page = folder.read("a").unwrap();
        assert!(page.len() < 3000 && page.contains("漢 [line cut]") && page.contains("offset=2"));
        assert_eq!(
            folder
                .call("read", json!({"path": "a", "offset": 2}))
                .unwrap(),
            "2\tlast\n"
        );
        assert!(folder.write("a", "short").is_err());
    }
}

#[test]
fn searches_list_in_path_order_and_skip_ignored_files() {
    let mut folder = ToolFolder::new(&[("b.rs", "hit\nx\nhit(\n"), ("a/z.py", "Hit\nhit\n")]);
    for (name, text) in [
        (".gitignore", "out/\n"),
        ("out/c.rs", "hit"),
        ("bin", "\0hit"),
    ] {
        folder.put(name, text);
    }
    let cases: [(&str, Value, &str); 10] = [
        (
            "grep",
            json!({"pattern": "hit"}),
            "a/z.py:2:hit\nb.rs:1:hit\nb.rs:3:hit(\n",
        ),
        (
            "grep",
            json!({"pattern": "hit", "mode": "files"}),
            "a/z.py\nb.rs\n",
        ),
        (
            "grep",
            json!({"pattern": "hit", "mode": "count", "-i": true}),
            "a/z.py:2\nb.rs:2\n",
        ),
        (
            "grep",
            json!({"pattern": "^x", "context": 1}),
            "b.rs-1-hit\nb.rs:2:x\nb.rs-3-hit(\n",
        ),
        (
            "grep",
            json!({"pattern": "hit", "glob": "*.py"}),
            "a/z.py:2:hit\n",
        ),
        ("grep", json!({"pattern": "hit("}), "b.rs:3:hit(\n"),
        ("grep", json!({"pattern": "x", "path": "a"}), "No matches."),
        ("glob", json!({"pattern": "**/*.{rs,py}"}), "a/z.py\nb.rs\n"),
        ("glob", json!({"pattern": "a/*"}), "a/z.py\n"),
        (
            "glob",
            json!({"pattern": "*.go"}),
            "No files match. Ignored folders are searched only when given as `path`.",
        ),
    ];
    for (tool, arguments, expected) in cases {
        assert_eq!(
            folder.call(tool, &arguments).unwrap(),
            expected,
            "{arguments}"
        );
    }
    for number in (100..400).rev() {
        folder.put(&format!("many/{number}"), "hit\n");
    }
    let cut = folder
        .call("grep", json!({"pattern": "hit", "path": "many"}))
        .unwrap();
    let (shown, note) = cut.rsplit_once('\n').unwrap();
    assert!(
        shown.len() <= BYTES_MAX && note.contains("300 matches in 300 files"),
        "{cut}"
    );
    assert!(
        shown
            .lines()
            .zip(100..)
            .all(|(line, n)| line == format!("many/{n}:1:hit")),
        "{cut}"
    );
}

#[test]
fn symbols_outline_files_and_find_definitions() {
    let mut folder = ToolFolder::new(&[
        (
            "a.py",
            "class Cart:\n    def total(self):\n        return 1\n",
        ),
        ("b.rs", "fn total() {}\nfn other() { total() }\n"),
    ]);
    let mut ask = |arguments: Value| folder.call("symbols", arguments);
    let method = "a.py:2-3\n2\t    def total(self):\n3\t        return 1\n";
    assert_eq!(ask(json!({})).unwrap(), "a.py: Cart\nb.rs: total, other\n");
    assert!(
        ask(json!({"path": "a.py"}))
            .unwrap()
            .contains("2-3\t  def total(self)")
    );
    assert_eq!(ask(json!({"name": "Cart.total"})).unwrap(), method);
    let both = format!("{method}b.rs:1-1\n1\tfn total() {{}}\n");
    assert_eq!(ask(json!({"name": "total"})).unwrap(), both);
    refused(ask(json!({"name": "tota"})), "No definition");
}

#[test]
fn only_addresses_of_the_internet_at_large_are_public() {
    let public = "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8";
    let private = "0.0.0.0 127.0.0.1 10.0.0.1 172.31.0.1 192.168.0.1 169.254.0.1 100.64.0.1 \
        224.0.0.1 :: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
    for (addresses, expected) in [(public, true), (private, false)] {
        for address in addresses.split(' ') {
            assert_eq!(
                crate::net::is_public(address.parse().unwrap()),
                expected,
                "{address}"
            );
        }
    }
    let url = web::parse_url("http://wiki.test").unwrap();
    let mixed = ["8.8.8.8:80", "10.0.0.1:80"].map(|address| address.parse().unwrap());
    for (allowed, expected) in [
        ("wiki.test", true),
        ("wiki.test:81", false),
        ("test", false),
    ] {
        assert_eq!(
            web::may_reach(&url, &mixed, &[allowed.to_owned()]),
            expected,
            "{allowed}"
        );
    }
}

const SLIPS: [&str; 8] = [
    "crlf file",
    "crlf quote",
    "dedent",
    "indent",
    "tabs",
    "trailing",
    "quotes",
    "numbers",
];

/// `lines`, the first of which has index `start`, as a careless model quotes them.
fn misquote(slip: &str, lines: &[&str], start: usize) -> String {
    let depth = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let common = lines
        .iter()
        .filter(|line| !line.is_empty())
        .map(|line| depth(line))
        .min();
    let quote = |(index, line): (usize, &&str)| match slip {
        "dedent" => line
            .get(common.unwrap_or(0)..)
            .unwrap_or_default()
            .to_owned(),
        "indent" => format!("  {line}"),
        "tabs" => "\t".repeat(depth(line) / 4) + &line[depth(line) / 4 * 4..],
        "trailing" if !line.ends_with("changed()") => format!("{line} "),
        "quotes" => line.replace('"', "”").replace('\'', "’"),
        "numbers" => format!("{}\t{line}", start + index + 1),
        _ => line.to_string(),
    };
    let quoted: Vec<String> = lines.iter().enumerate().map(quote).collect();
    quoted.join(if slip == "crlf quote" { "\r\n" } else { "\n" })
}

#[test]
fn near_misses_on_real_sources_land_and_never_in_another_place() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut tally = std::collections::BTreeMap::new();
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let sources = ["src/**/*.rs", "evals/tasks/**/*.py", "evals/tasks/**/*.js"]
        .into_iter()
        .flat_map(|pattern| glob::glob(&format!("{root}/{pattern}")).unwrap().flatten());
    let bare = |lines: &[&str]| {
        lines
            .iter()
            .map(|line| line.trim())
            .collect::<Vec<_>>()
            .join("\n")
    };
    for path in sources {
        let source = fs::read_to_string(&path).unwrap_or_default();
        let lines: Vec<&str> = source.lines().collect();
        let whole = bare(&lines);
        if lines.len() <= 6 {
            continue;
        }
        for slip in SLIPS {
            let start = rng.usize(..lines.len() - 6);
            let length = rng.usize(1..=6);
            let old = &lines[start..start + length];
            let at = rng.usize(..length);
            let ending = if slip == "crlf file" { "\r\n" } else { "\n" };
            let quote = misquote(slip, old, start);
            let wanted = bare(old);
            let blank = [0, at, length - 1]
                .iter()
                .any(|index| old[*index].trim().is_empty());
            // A quote that fits twice has no right place, and an exact one is no near miss.
            if blank || whole.find(&wanted) != whole.rfind(&wanted) || quote == old.join(ending) {
                continue;
            }
            let changed = old[at].replace(old[at].trim_start(), "changed()");
            let mut after = lines.clone();
            after[start + at] = &changed;
            let new = misquote(slip, &after[start..start + length], start);
            let outcome = match replace(&(lines.join(ending) + ending), &quote, &new, false) {
                Ok(done) if done.text == after.join(ending) + ending => "correct",
                Ok(done) => {
                    let landed: Vec<&str> = done.text.lines().collect();
                    assert!(
                        bare(&landed) == bare(&after),
                        "misplaced in {path:?}: {quote:?}"
                    );
                    "right place, other spacing"
                }
                Err(_) => "refused",
            };
            *tally.entry(outcome).or_insert(0usize) += 1;
        }
    }
    let total: usize = tally.values().sum();
    println!("{total} near misses, 0 misplaced: {tally:?}");
    assert!(
        total >= 300 && tally["correct"] * 100 >= total * 95,
        "{tally:?}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn no_patch_panics(
        splices in prop::collection::vec(
            (
                any::<prop::sample::Index>(),
                0usize..4,
                "\\PC{0,4}|\r?\n[-+ ]?[ \txé]{0,5}|\n@@ ?d?\n|\n\\*\\*\\* End of File\n",
            ),
            0..4,
        ),
        text in "(def g\\(\\):\r?\n|[ \t]{0,4}[xé“]? ?\r?\n?){0,8}",
        noise in "(?s).{0,60}",
    ) {
        let mut patch: Vec<char> = PATCH.chars().collect();
        for (at, removed, inserted) in splices {
            let at = at.index(patch.len());
            let end = patch.len().min(at + removed);
            patch.splice(at..end, inserted.chars());
        }
        for patch in [String::from_iter(patch), PATCH.replace("    x", &noise), noise] {
            for file in parse_patch(&patch).unwrap_or_default() {
                if let PatchOperation::Update { hunks, .. } = file.operation {
                    _ = (hunks.apply(&text), hunks.apply(TWINS));
                }
            }
        }
    }
}
