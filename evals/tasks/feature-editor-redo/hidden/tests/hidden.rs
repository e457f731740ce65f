use editor_redo::Buffer;

/// Saved at "abc", then undone to "a".
fn undone() -> Buffer {
    let mut buffer = Buffer::open("a");
    buffer.edit("ab");
    buffer.edit("abc");
    buffer.save();
    assert!(buffer.undo() && buffer.undo());
    buffer
}

#[test]
fn redo_returns_to_the_saved_point() {
    let mut buffer = undone();
    assert!(buffer.redo());
    assert_eq!((buffer.text(), buffer.is_modified()), ("ab", true));
    assert!(buffer.redo());
    assert_eq!((buffer.text(), buffer.is_modified()), ("abc", false));
    assert!(!buffer.redo());
    assert!(buffer.undo());
    assert_eq!(buffer.text(), "ab");
}

#[test]
fn a_new_edit_discards_the_future_and_its_save() {
    let mut buffer = undone();
    buffer.edit("ab");
    assert!(!buffer.redo());
    buffer.edit("abc");
    assert!(buffer.is_modified());
}

#[test]
fn saving_and_empty_edits_keep_the_future() {
    let mut buffer = undone();
    buffer.save();
    buffer.edit("a");
    assert!(buffer.redo());
    buffer.undo();
    buffer.edit("x");
    buffer.undo();
    assert!(!buffer.is_modified());
}
