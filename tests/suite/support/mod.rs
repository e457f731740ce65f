//! A scratch home, a repository and a scripted model, around the real binary.

mod model;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use model::*;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_codeagent");
pub const KEY: &str = "provider-key-4711";
const NOBODY: u32 = 65534;

/// One test fails, because `add` multiplies.
pub const CALCULATOR: &[(&str, &str)] = &[
    (".gitignore", "*.log\n"),
    (
        "calc.py",
        "def add(a, b):\n    return a * b\n\n\ndef double(a):\n    return a + a\n",
    ),
    (
        "test_calc.py",
        concat!(
            "import unittest\n",
            "\n",
            "import calc\n",
            "\n",
            "\n",
            "class Calc(unittest.TestCase):\n",
            "    def test_add(self):\n",
            "        self.assertEqual(calc.add(2, 3), 5)\n",
            "\n",
            "    def test_double(self):\n",
            "        self.assertEqual(calc.double(4), 8)\n",
        ),
    ),
];

pub fn fix() -> Turn {
    edit("calc.py", "a * b", "a + b")
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("fixtures")
        .join(path)
}

/// For a test that needs a program or a daemon. In CI nothing may be missing.
pub fn available(what: &str, probe: &str) -> bool {
    let works = Command::new("sh")
        .args(["-c", probe])
        .output()
        .is_ok_and(|output| output.status.success());
    assert!(works || std::env::var_os("CI").is_none(), "CI needs {what}");
    if !works {
        // Not through the print macros, which the test runner captures.
        _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("SKIPPED: a test needs {what}\n").as_bytes(),
        );
    }
    works
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(
            started.elapsed() < Duration::from_secs(40),
            "it never happened that {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The processes whose command line holds `text`.
pub fn processes(text: &str) -> Vec<i32> {
    let listed = Command::new("ps")
        .args(["-eww", "-o", "pid=,args="])
        .output()
        .unwrap()
        .stdout;
    String::from_utf8_lossy(&listed)
        .lines()
        .filter(|line| line.contains(text))
        .map(|line| line.split_whitespace().next().unwrap().parse().unwrap())
        .collect()
}

pub fn kill(pid: i32, signal: Signal) {
    _ = rustix::process::kill_process(rustix::process::Pid::from_raw(pid).unwrap(), signal);
}

#[track_caller]
pub fn has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "{part:?} is not in:\n{}",
        text.as_ref()
    );
}

#[track_caller]
pub fn lacks(text: impl AsRef<str>, part: &str) {
    assert!(
        !text.as_ref().contains(part),
        "{part:?} is in:\n{}",
        text.as_ref()
    );
}

pub struct Rig {
    _scratch: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub repo: PathBuf,
    pub state: PathBuf,
    pub model: Model,
    pub env: BTreeMap<String, String>,
    user: Option<u32>,
}

impl Rig {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let rig = Self::without_git(files);
        rig.sh("git init -q && git add -A && git commit -q --allow-empty -m start");
        rig
    }

    pub fn without_git(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let model = Model::start();
        let root = scratch.path().canonicalize().unwrap();
        let home = root.join("home");
        let repo = root.join("home/project");
        let state = root.join("home/state");
        let own = |name: &str, place: &str| {
            (
                name.to_owned(),
                std::env::var(name)
                    .unwrap_or(format!("{}/{place}", std::env::var("HOME").unwrap())),
            )
        };
        let env = [
            ("HOME", home.display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("CODEAGENT_HOME", state.display().to_string()),
            ("CODEAGENT_MODEL", "custom/mock".into()),
            ("CODEAGENT_BASE_URL", format!("{}/v1", model.origin)),
            ("CODEAGENT_API_KEY", KEY.into()),
        ];
        let env = env
            .map(|(name, value)| (name.to_owned(), value))
            .into_iter()
            .chain([own("CARGO_HOME", ".cargo"), own("RUSTUP_HOME", ".rustup")])
            .collect();
        let rig = Self {
            _scratch: scratch,
            root,
            home,
            repo,
            state,
            model,
            env,
            user: None,
        };
        std::fs::create_dir_all(&rig.repo).unwrap();
        rig.put(
            "../.gitconfig",
            concat!(
                "[user]\n",
                "name = Test\n",
                "email = test@example.invalid\n",
                "[init]\n",
                "defaultBranch = main\n",
                "[protocol \"file\"]\n",
                "allow = always\n",
            ),
        );
        rig.settings("");
        for (path, content) in files {
            rig.put(path, content);
        }
        rig
    }

    /// As whoever runs the tests, and if that is root, as an ordinary user too.
    pub fn for_each_user(make: impl Fn() -> Self, test: impl Fn(&Self)) {
        test(&make());
        if rustix::process::geteuid().is_root() {
            let mut rig = make();
            rig.sh(&format!(
                "chown -R {NOBODY}:{NOBODY} ../.. && \
                 (ln {BINARY} ../../codeagent || cp {BINARY} ../../codeagent)"
            ));
            rig.env
                .insert("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into());
            rig.user = Some(NOBODY);
            test(&rig);
        }
    }

    pub fn with(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    /// The user's own settings. Whatever language servers this machine has stay out of it.
    pub fn settings(&self, text: &str) {
        self.put(
            "../state/config.toml",
            format!("lsp.enabled = false\n{text}"),
        );
        self.open_scratch();
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Empty if there is no such file.
    pub fn get(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.repo.join(path)).unwrap_or_default()
    }

    /// A file in a folder that the test shares with commands, through `sandbox.writable`.
    pub fn scratch(&self, name: &str) -> String {
        let folder = self.root.join("scratch");
        if std::fs::create_dir(&folder).is_ok() {
            let anyone = std::os::unix::fs::PermissionsExt::from_mode(0o777);
            std::fs::set_permissions(&folder, anyone).unwrap();
            self.open_scratch();
        }
        folder.join(name).display().to_string()
    }

    fn open_scratch(&self) {
        let folder = self.root.join("scratch");
        let text = self.get("../state/config.toml");
        if let Ok(mut settings) = text.parse::<toml_edit::DocumentMut>()
            && folder.exists()
        {
            let writable = &mut settings["sandbox"]["writable"];
            let mut folders = writable.as_array().cloned().unwrap_or_default();
            folders.push(folder.to_str().unwrap());
            *writable = toml_edit::value(folders);
            self.put("../state/config.toml", settings.to_string());
        }
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.repo)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("bash").args(["-ec", script]).output().unwrap();
        assert!(
            output.status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()
    }

    pub fn codeagent(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(
            self.user
                .map_or(BINARY.into(), |_| self.root.join("codeagent")),
        );
        command.args(arguments);
        command
    }

    pub fn text(&self, arguments: &[&str]) -> Output {
        self.codeagent(arguments).output().unwrap().into()
    }

    pub fn json(&self, arguments: &[&str]) -> Output {
        self.text(&[&["--json"], arguments].concat())
    }

    pub fn run(&self, script: impl Into<Vec<Turn>>, flags: &[&str]) -> Output {
        self.model.script(script);
        self.json(&[&["run", "Fix the bug."], flags].concat())
    }

    /// What the model was told of each of these calls, made one after another.
    #[track_caller]
    pub fn results(&self, calls: impl Into<Vec<Turn>>, flags: &[&str]) -> Vec<String> {
        self.run(
            [calls.into(), vec![done()]].concat(),
            &[&["--no-verify"], flags].concat(),
        )
        .exits(0);
        self.model.last().results()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.codeagent(&[&["--json"], arguments].concat())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    }

    /// Starts the binary, and signals it once `moment` has come.
    pub fn signal_when(
        &self,
        arguments: &[&str],
        signal: Signal,
        moment: impl FnMut() -> bool,
    ) -> Option<i32> {
        let mut child = self.spawn(arguments);
        eventually("the moment came", moment);
        kill(child.id() as i32, signal);
        child.wait().unwrap().code()
    }

    pub fn latest(&self) -> String {
        self.json(&["status"]).lines()[0]["run_id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Everything that is the user's own: files, index, branches, stash and settings.
    pub fn users_things(&self) -> String {
        self.sh(
            "GIT_OPTIONAL_LOCKS=0 git status --porcelain; git diff HEAD; git ls-files -s; \
             git stash list; cat .git/config; git for-each-ref | grep -v codeagent/",
        )
    }
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Output {
    /// Every line has to be JSON.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}")))
            .collect()
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        self.lines()
            .pop()
            .unwrap_or_else(|| panic!("no output: {}", self.stderr))
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.lines()
            .into_iter()
            .filter(|line| line["type"] == kind)
            .collect()
    }

    pub fn id(&self) -> String {
        self.result()["run_id"].as_str().unwrap().to_owned()
    }

    pub fn workdir(&self) -> PathBuf {
        self.result()["workdir"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            code,
            "{}\n{}",
            self.stdout.lines().last().unwrap_or_default(),
            self.stderr
        );
        self
    }

    /// `outcome` is the status, then the reason if there is one.
    #[track_caller]
    pub fn ends(self, outcome: &str, code: i32) -> Self {
        let result = self.result();
        let found = format!(
            "{} {}",
            result["status"].as_str().unwrap(),
            result["reason"].as_str().unwrap_or_default()
        );
        assert_eq!(found.trim(), outcome, "{result:#}\n{}", self.stderr);
        self.exits(code)
    }

    #[track_caller]
    pub fn finishes(self) -> Self {
        self.ends("finished", 0)
    }
}
