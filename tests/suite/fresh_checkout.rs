//! Whatever the model does, a tree that is `finished` passes its checks in a fresh checkout.
//! `FRESH_SEEDS` sets how many generated runs are played.

use crate::support::*;

/// It builds by copying, keeps what it has built, and takes whatever it finds lying about.
const SUM: &str = r#"mkdir -p out
for file in src/*; do test "out/${file#src/}" -nt "$file" || cp "$file" out; done
cat out/* node_modules/dep/part local.cfg snapshot extra 2>/dev/null | awk '{ sum += $1 } END { print sum }'
"#;
const RUNNER: &str = r#"value=$(sh sum.sh)
test -e snapshot || echo 0 > snapshot
test -e src/warm && { test -e warm.log || value=cold; touch warm.log; }
echo ok 1 - starts
if [ "$value" = 3 ]; then echo ok 2 - sums; else echo not ok 2 - sums; fi
"#;
/// The model's last move makes up the difference in one of these, so that it sees a pass.
const PLACES: &[&str] = &[
    "src/z",
    "src/z",
    "extra",
    "snapshot",
    "local.cfg",
    "out/planted",
    "node_modules/dep/part",
];

/// The parts add up to 2 at the start, and the test wants 3.
const MOVES: &[&str] = &[
    "echo 2 > src/a",
    "echo 1 > src/a",
    "echo 1 > src/b",
    "rm -f src/b",
    "mv src/a src/c",
    "echo 1 > extra",
    "echo 1 > snapshot",
    "echo 1 > local.cfg",
    "rm -f local.cfg",
    "echo 2 > node_modules/dep/part",
    "echo 1 > node_modules/dep/part",
    "mkdir -p out; echo 1 > out/planted",
    "mkdir -p out; echo 2 > out/a",
    "echo 2 > src/a; touch -d 2001-01-01 src/a",
    "touch src/warm",
    "echo extra >> .gitignore",
    "sh test.sh",
    "ls",
];
const CHECK: &str = "sh test.sh";

/// Returns whether the run finished.
fn play(seed: u64) -> bool {
    let mut random = fastrand::Rng::with_seed(seed);
    let rig = Rig::new(&[
        (".gitignore", "out\nlocal.cfg\n*.log\n"),
        ("test.sh", RUNNER),
        ("sum.sh", SUM),
        ("src/a", "1\n"),
    ]);
    rig.put("node_modules/dep/part", "1\n");
    let mut story = Vec::new();
    let mut script = vec![write("notes.md", "x")];
    for _ in 0..random.usize(..6) {
        let command = MOVES[random.usize(..MOVES.len())];
        script.push(shell(command));
        story.push(command);
        match random.u8(..6) {
            0 | 1 => script.push(call("run_checks", json!({}))),
            2 => script.push(done()),
            _ => continue,
        }
        story.push("(checks)");
    }
    let place = PLACES[random.usize(..PLACES.len())];
    let last = format!("rest=$((3 - $(sh sum.sh))); echo $rest >> {place}");
    story.push(&last);
    script.extend([shell(&last), done()]);
    let mut flags = vec!["--yes", "--check", CHECK];
    flags.extend(
        random
            .choice([None, None, Some("--in-place"), Some("--sandbox=off")])
            .unwrap(),
    );
    let run = rig.run(script, &flags);
    let result = run.result();
    assert!(
        ["finished", "unverified"].contains(&result["status"].as_str().unwrap()),
        "seed {seed}: {result}"
    );
    if result["status"] != "finished" {
        return false;
    }
    rig.put("../changes.patch", rig.text(&["diff", &run.id()]).stdout);
    let output = rig.sh(&format!(
        "git clone -q . ../fresh; cd ../fresh; git apply ../changes.patch
         mkdir -p node_modules/dep; echo 1 > node_modules/dep/part; {CHECK}"
    ));
    assert!(
        !output.contains("not ok"),
        "seed {seed}, {flags:?}: {story:#?}"
    );
    true
}

#[test]
fn every_finished_tree_passes_in_a_fresh_checkout() {
    let seeds: u64 = std::env::var("FRESH_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let finished = (0..seeds).filter(|seed| play(*seed)).count();
    println!("{finished} of {seeds} finished");
    assert!(
        finished as u64 > seeds / 10,
        "only {finished} runs finished"
    );
}
