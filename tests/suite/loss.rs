//! Seeded interleavings of a user, a model, kills and every operation, on real folders.
//! `LOSS_SEEDS` sets how many.
//!
//! Each line that the user writes is unique, so a search finds out where it is.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

type Lines = BTreeSet<String>;

const PATTERN: &str = "user-[0-9a-z]\\{24\\}";
const BODY: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";
const FILES: &[(&str, &str)] = &[
    ("a.txt", BODY),
    ("b.txt", BODY),
    ("src/c.txt", BODY),
    (".gitignore", "data/\n"),
];
/// `LINE` is new each time, and `N` a number.
const USER_ACTIONS: &[&str] = &[
    "sed -i '1i LINE' a.txt",
    "sed -i '1i LINE' src/c.txt",
    "sed -i '1i LINE' draft.md",
    "echo LINE > mineN.md",
    "mkdir -p data; echo LINE > data/N.db",
    "echo LINE >> data/dev.db",
    "echo LINE > ownN.log; echo ownN.log >> .git/info/exclude",
    "echo LINE > localN.txt; sed -i '1i localN.txt' .gitignore",
    "mv -n draft.md draftN.md",
    "mv -n b.txt bN.txt",
    "git add a.txt",
    "git commit -qam mine",
    "git stash -q",
    "git stash -qu",
    "git stash apply -q",
];
const MODEL_COMMANDS: &[&str] = &[
    "echo modelN >> a.txt",
    "echo modelN >> src/c.txt",
    "echo modelN >> draft.md",
    "echo modelN > newN.txt",
    "rm -f draft.md",
    "rm -rf src",
    "echo modelN > a.txt",
    "mv draft.md movedN.md; echo modelN >> movedN.md",
    "mv a.txt movedN.txt",
    "cp draft.md copyN.md",
    "mkdir -p data; mv draft.md data/",
    "mv data/dev.db devN.db",
    "sed -i /^data/d .gitignore",
    "sh -c 'echo modelN > data/dev.db'",
    "git checkout -- .",
    "git clean -fdq",
];
const OPERATIONS: &[&[&str]] = &[
    &["apply"],
    &["apply", "--force"],
    &["apply", "--commit"],
    &["apply", "--commit", "--force"],
    &["discard"],
    &["rollback"],
    &["rollback", "--to", "1"],
];

struct User {
    shell: Command,
    dice: Rng,
    story: Vec<String>,
    /// All of theirs that has been in a file.
    written: Lines,
}

impl User {
    fn act(&mut self, action: &str) {
        let line: String = (0..24).map(|_| self.dice.digit(36)).collect();
        let line = format!("user-{line}");
        let script = action
            .replace("LINE", &line)
            .replace('N', &self.story.len().to_string());
        let mut shell = Command::new("bash");
        shell.env_clear().envs(
            self.shell
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        shell.current_dir(self.shell.get_current_dir().unwrap());
        // The file may be gone by now.
        let worked = shell
            .args(["-ec", &script])
            .output()
            .unwrap()
            .status
            .success();
        if worked && action.contains("LINE") {
            self.written.insert(line);
        }
        self.story.push(format!("user: {script}"));
    }

    fn works(&mut self) {
        // Longer than a tick of the clock by which files are dated.
        std::thread::sleep(Duration::from_millis(30));
        for _ in 0..self.dice.u8(..3) {
            let action = self.dice.choice(USER_ACTIONS).unwrap();
            self.act(action);
        }
    }
}

struct Scene {
    rig: Rig,
    user: Arc<Mutex<User>>,
    dice: Rng,
    in_place: bool,
    id: String,
}

impl Scene {
    fn user(&self) -> std::sync::MutexGuard<'_, User> {
        self.user.lock().unwrap()
    }

    #[track_caller]
    fn expect_none(&self, lines: &Lines, guarantee: &str) {
        assert!(
            lines.is_empty(),
            "{guarantee}: {lines:?}\n{}",
            self.user().story.join("\n")
        );
    }

    fn search(&self, source: &str) -> Lines {
        let found = self.rig.sh(&format!(
            "({source}) 2>/dev/null | grep -ao '{PATTERN}' || true"
        ));
        found.lines().map(str::to_owned).collect()
    }

    /// In the user's files, commits or stash.
    fn present(&self) -> Lines {
        self.search(
            "grep -rh '' . --exclude-dir=.git --exclude-dir='*.codeagent-staged' || true
             git grep -h '' $(git rev-list main $(git stash list --format=%H))",
        )
    }

    fn command(&self, arguments: &[&str]) -> Output {
        let output = self
            .rig
            .json(&[&[arguments[0], &self.id], &arguments[1..]].concat());
        self.user().story.push(format!(
            "codeagent {arguments:?}: {} {}",
            output.code, output.stderr
        ));
        output
    }

    fn expect_clean_commit(&self, commit: &str) {
        let added = &self.search(&format!("git grep -h '' {commit}"))
            - &self.search(&format!("git grep -h '' {commit}~"));
        self.expect_none(&added, "work of the user's is in a commit of ours");
    }

    fn run(&mut self) {
        let mut script = Vec::new();
        let mut commands = MODEL_COMMANDS.to_vec();
        commands.extend((!self.in_place).then_some("git stash -u"));
        for step in 0..self.dice.u8(1..5) {
            let command = self
                .dice
                .choice(&commands)
                .unwrap()
                .replace('N', &step.to_string());
            self.user().story.push(format!("the model will: {command}"));
            script.push(shell(&format!(
                "{command}; touch {}{step}; sleep 0.02",
                self.rig.scratch("step")
            )));
        }
        let fatal = self
            .rig
            .scratch(&format!("step{}", self.dice.usize(..script.len())));
        script.push(done());
        let user = self.user.clone();
        self.rig.model.serve(move |request| {
            // The first request does not wait for the worktree, whose copy no one should race.
            if request.turn() > 0 {
                user.lock().unwrap().works();
            }
            request.follow(&script)
        });
        let mut arguments = vec!["run", "Work.", "--yes", "--check", "true"];
        arguments.extend(self.in_place.then_some("--in-place"));
        if self.dice.bool() {
            self.id = self.rig.json(&arguments).id();
            return;
        }
        self.rig.signal_when(&arguments, Signal::KILL, || {
            std::path::Path::new(&fatal).exists()
        });
        self.id = self.rig.latest();
        eventually("the keeper ended", || {
            processes(&format!("\"run\":\"{}", self.id)).is_empty()
        });
        self.user().story.push("killed".into());
        self.user().works();
        if self.dice.bool() {
            self.command(&["resume"]);
        }
    }

    /// Returns whether the operation stands.
    fn operate(&mut self, operation: &[&str]) -> bool {
        let before = self.present();
        let head = self.rig.sh("git rev-parse HEAD");
        let count = |scene: &Self| {
            let trace = scene.rig.json(&["trace", &scene.id]);
            trace.events("move_finished").len() + trace.events("discarded").len()
        };
        let ended = count(self);
        if self.dice.bool() {
            let mut process = self
                .rig
                .spawn(&[&[operation[0], &self.id], &operation[1..]].concat());
            std::thread::sleep(Duration::from_millis(self.dice.u64(..120)));
            process.kill().unwrap();
            process.wait().unwrap();
            self.user().story.push(format!("killed {operation:?}"));
        }
        let is_half_done = !self.rig.json(&["status", &self.id]).result()["unfinished"].is_null();
        if is_half_done && self.dice.bool() {
            self.command(&["undo"]).exits(0);
            self.expect_none(
                &(&before - &self.present()),
                "undo did not bring everything back",
            );
            return false;
        }
        let stands = count(self) > ended || self.command(operation).code == 0;
        if self.rig.sh("git rev-parse HEAD") != head {
            self.expect_clean_commit("HEAD");
        }
        let gone = &before - &self.present();
        if !operation.contains(&"--force") && !self.in_place {
            self.expect_none(&gone, "uncommitted work went without --force");
        }
        if gone.is_empty() {
            return stands;
        }
        assert!(
            operation[0] == "apply",
            "{operation:?} took {gone:?}\n{}",
            self.user().story.join("\n")
        );
        self.command(&["undo"]).exits(0);
        self.expect_none(
            &(&before - &self.present()),
            "undo did not bring everything back",
        );
        false
    }

    /// After all operations have been undone and the run rolled back.
    fn expect_everything_back(&self) {
        while self.command(&["undo", "--partial"]).code == 0 {}
        let mut found = self.present();
        self.command(&["rollback", "--partial"]).exits(0);
        found.extend(self.present());
        // What cannot be put back in its place is named, with its copy.
        let said = self.command(&["status"]).stdout;
        for word in said
            .split([' ', '"', '\n'])
            .filter(|word| word.contains("/kept/"))
        {
            found.extend(self.search(&format!("cat {}", word.trim_end_matches('.'))));
        }
        let lost = &self.user().written - &found;
        self.expect_none(&lost, "work of the user's is lost");
    }
}

fn play(seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let rig = Rig::new(FILES);
    let mut user = User {
        shell: rig.command("bash"),
        dice: dice.fork(),
        story: vec![format!("seed {seed}")],
        written: Lines::new(),
    };
    for action in [
        "echo LINE > draft.md",
        "mkdir data; echo LINE > data/dev.db",
        USER_ACTIONS[0],
    ] {
        user.act(action);
    }
    user.works();
    let in_place = dice.bool();
    user.story.push(format!("in place: {in_place}"));
    let mut scene = Scene {
        rig,
        user: Arc::new(Mutex::new(user)),
        dice,
        in_place,
        id: String::new(),
    };
    scene.run();
    let branch = format!("codeagent/{}", scene.id);
    let ours = format!("git log --format=%H --grep Codeagent-Run {branch} 2>/dev/null || true");
    for commit in scene.rig.sh(&ours).lines() {
        scene.expect_clean_commit(commit);
    }
    for _ in 0..scene.dice.u8(1..4) {
        scene.user().works();
        let operation = scene.dice.choice(OPERATIONS).unwrap();
        if scene.operate(operation) {
            scene.user().works();
            let before = scene.present();
            scene.command(&["undo"]);
            let is_restoring = operation[0] != "apply";
            // Undoing a rollback brings back what the model did, its deletions too.
            if !is_restoring {
                scene.expect_none(&(&before - &scene.present()), "undo took later work");
            }
        }
    }
    scene.expect_everything_back();
}

#[test]
fn nothing_of_the_users_is_lost_or_committed() {
    let seeds = std::env::var("LOSS_SEEDS").unwrap_or("48".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        play(seed);
    }
}
