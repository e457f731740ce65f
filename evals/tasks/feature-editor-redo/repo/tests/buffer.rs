use editor_redo::Buffer;

#[test]
fn undo_returns_to_the_opened_text() {
    let mut buffer = Buffer::open("a");
    buffer.edit("ab");
    assert!(buffer.is_modified());
    assert!(buffer.undo());
    assert_eq!(buffer.text(), "a");
    assert!(!buffer.is_modified());
    assert!(!buffer.undo());
}

#[test]
fn undoing_past_a_save_is_a_modification() {
    let mut buffer = Buffer::open("a");
    buffer.edit("ab");
    buffer.save();
    buffer.undo();
    assert!(buffer.is_modified());
}
