use formula::{parse, tidy};

const OPERATORS: [(char, u8); 5] = [('+', 1), ('-', 1), ('*', 2), ('/', 2), ('^', 3)];

#[test]
fn every_pair_of_operators_groups_and_prints_correctly() {
    for (a, first) in OPERATORS {
        for (b, second) in OPERATORS {
            let bare = format!("7 {a} 3 {b} 2");
            let left = format!("(7 {a} 3) {b} 2");
            let right = format!("7 {a} (3 {b} 2)");
            let (implied, other) =
                if first >= second && b != '^' { (left, right) } else { (right, left) };
            assert_eq!(parse(&bare), parse(&implied), "{bare}");
            assert_ne!(parse(&bare), parse(&other), "{bare}");
            assert_eq!(tidy(&implied), Some(bare));
            assert_eq!(tidy(&other), Some(other));
        }
    }
}

#[test]
fn longer_formulas() {
    assert_eq!(parse("10 - 3 - 2").unwrap().value(), 5.0);
    assert_eq!(parse("64 / 4 / 2 - 2 * 3 - 1").unwrap().value(), 1.0);
    assert_eq!(tidy("((1-(2-3))-(4*5))").unwrap(), "1 - (2 - 3) - 4 * 5");
}
