use vm_subroutines::{Error, Op, assemble, optimize, run};

#[test]
fn counts_down() {
    let program = assemble("push 2; top:; dup; jz end; dup; push -1; add; jump top; end:").unwrap();
    assert_eq!(run(&program), Ok(vec![2, 1, 0]));
}

#[test]
fn reports_an_unknown_label() {
    assert_eq!(assemble("jump away"), Err(Error::UnknownLabel("away".into())));
}

#[test]
fn removes_dead_code() {
    let program = assemble("nop; jump end; push 1; end:; push 2").unwrap();
    assert_eq!(optimize(&program), [Op::Jump(1), Op::Push(2)]);
}
