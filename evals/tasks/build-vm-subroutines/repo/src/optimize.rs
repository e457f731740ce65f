use crate::Op;

/// Removes `nop` and code that can never run.
pub fn optimize(program: &[Op]) -> Vec<Op> {
    let reached = reachable(program);
    let kept: Vec<usize> =
        (0..program.len()).filter(|&at| reached[at] && program[at] != Op::Nop).collect();
    let moved = |target| kept.partition_point(|&at| at < target);
    let relocate = |op| match op {
        Op::Jump(target) => Op::Jump(moved(target)),
        Op::JumpIfZero(target) => Op::JumpIfZero(moved(target)),
        other => other,
    };
    kept.iter().map(|&at| relocate(program[at])).collect()
}

fn reachable(program: &[Op]) -> Vec<bool> {
    let mut reached = vec![false; program.len()];
    let mut queue = vec![0];
    while let Some(at) = queue.pop() {
        if at >= program.len() || std::mem::replace(&mut reached[at], true) {
            continue;
        }
        match program[at] {
            Op::Halt => {}
            Op::Jump(target) => queue.push(target),
            Op::JumpIfZero(target) => queue.extend([target, at + 1]),
            _ => queue.push(at + 1),
        }
    }
    reached
}
