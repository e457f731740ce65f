use pieces::{is_complete, RangeSet};

#[test]
fn a_gap_leaves_the_file_incomplete() {
    let mut set = RangeSet::default();
    set.insert(6..10);
    set.insert(0..5);
    assert_eq!(set.ranges(), [0..5, 6..10]);
    assert!(!is_complete(&set, 10));
}

#[test]
fn consecutive_pieces_complete_the_file() {
    let mut set = RangeSet::default();
    set.insert(0..5);
    set.insert(5..10);
    assert!(is_complete(&set, 10));
}
