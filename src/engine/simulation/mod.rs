//! Generated runs go through the real machine, journal, driver and operations, and so through the
//! real gate, hooks, sub-agents, apply and undo. Only disks, processes and models are faked, and
//! they fail on cue. `SIMULATION_SEEDS` sets how many.

mod disk;
mod guarantees;
mod outside;
mod person;
mod process;
mod script;

use guarantees::Violation;
use outside::{Fault, Flaw, Outside};
use script::Script;

/// Every so many seeds, a fault strikes at each point in turn. The others draw their points.
const EXHAUSTIVE_EVERY: u64 = 25;
const DRAWN_SCHEDULES: u32 = 6;

/// Returns how many runs it made.
fn simulate(seed: u64, flaw: Option<Flaw>) -> Result<u64, Violation> {
    let script = Script::generate(seed);
    let attempt = |faults: Vec<(u32, Fault)>| {
        let outside = Outside::new(&script, faults.clone(), flaw);
        match person::live_through(&outside) {
            Ok(()) => Ok(outside.facts().points),
            Err(broken) => Err(format!(
                "{}\nseed {seed}, {faults:?}: {broken}",
                outside.story()
            )),
        }
    };
    let points = attempt(Vec::new())?;
    let mut random = fastrand::Rng::with_seed(seed);
    let firsts: Vec<u32> = if seed.is_multiple_of(EXHAUSTIVE_EVERY) {
        (0..points).collect()
    } else {
        (0..DRAWN_SCHEDULES).map(|_| random.u32(..points)).collect()
    };
    let kinds = [
        Fault::Kill,
        Fault::Kill,
        Fault::KillAll,
        Fault::DiskFull,
        Fault::Interrupt,
    ];
    for first in &firsts {
        let mut faults = Vec::new();
        let mut point = *first;
        // Recovery has to survive faults too.
        for _ in 0..random.choice([1, 1, 2, 3]).unwrap() {
            faults.push((point, random.choice(kinds).unwrap()));
            point += random.u32(1..12);
        }
        attempt(faults)?;
    }
    Ok(firsts.len() as u64 + 1)
}

#[test]
fn the_guarantees_hold_through_crashes() {
    let seeds: u64 = std::env::var("SIMULATION_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = |first: usize| {
        let own = (first as u64..seeds).step_by(threads);
        own.map(|seed| simulate(seed, None).unwrap_or_else(|broken| panic!("{broken}")))
            .sum::<u64>()
    };
    let runs: u64 = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|first| scope.spawn(move || share(first)))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    println!("{seeds} seeds, {runs} runs");
}

#[test]
fn a_world_that_misreports_is_caught() {
    for (flaw, guarantee) in [
        (Flaw::KeeperForgets, "nothing is done twice"),
        (Flaw::FilesHaveNoDates, "user's"),
        (Flaw::ChecksMissTheTree, "only the gate finishes a run"),
    ] {
        let caught = (0..500).find_map(|seed| simulate(seed, Some(flaw)).err());
        assert!(
            caught.as_ref().is_some_and(|broken| broken
                .lines()
                .last()
                .unwrap()
                .contains(guarantee)),
            "{flaw:?}: {}",
            caught.unwrap_or_default()
        );
    }
}
