use formula::{parse, tidy};

#[test]
fn multiplication_binds_tighter() {
    assert_eq!(parse("2 + 3 * 4").unwrap().value(), 14.0);
    assert_eq!(tidy("((2+3))*(4)").unwrap(), "(2 + 3) * 4");
}

#[test]
fn subtraction_groups_from_the_left() {
    assert_eq!(parse("10 - 3 - 2").unwrap().value(), 5.0);
}

#[test]
fn malformed_formulas_are_refused() {
    assert_eq!(parse("(1 + 2"), None);
    assert_eq!(parse("1 2"), None);
}
