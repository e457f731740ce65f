//! Catches a comment such as `// ... rest unchanged` where a model should have written code.

/// Comments that models write in place of the code that they were asked for.
const ELISIONS: &[&str] = &[
    "rest of",
    "existing code",
    "unchanged",
    "remains the same",
    "remain the same",
    "same as before",
    "previous code",
];

const COMMENT_MARKS: &[&str] = &["//", "#", "/*", "{/*", "<!--", "--"];

/// Refuses new text that has gained such a comment. The error is written for the model.
pub fn refuse_elision(old: &str, new: &str) -> Result<(), String> {
    if old.is_empty() {
        return Ok(());
    }
    for line in new.lines().map(str::trim) {
        if is_elision(line) && !old.contains(line) {
            return Err(format!(
                "`{line}` would replace real code with a comment. Write the code out, or make \
                 smaller edits."
            ));
        }
    }
    Ok(())
}

/// One phrase alone can be an honest comment, so it takes an ellipsis or a second phrase.
fn is_elision(line: &str) -> bool {
    let line = line.to_lowercase();
    let Some(comment) = COMMENT_MARKS
        .iter()
        .find_map(|mark| line.strip_prefix(mark))
    else {
        return false;
    };
    let has_ellipsis = comment.contains("...") || comment.contains('…');
    let phrases = ELISIONS
        .iter()
        .filter(|phrase| comment.contains(*phrase))
        .count();
    phrases >= 2 || (has_ellipsis && phrases == 1)
}
