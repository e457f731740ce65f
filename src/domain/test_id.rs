//! The parts of a test's id, such as `group::name[parameters]`.

/// A test's id without what tells its cases apart: parameters, subtests and numbers.
pub(crate) fn family(id: &str) -> &str {
    let name = leaf(id);
    let name_start = id.rfind(name).unwrap_or(0);
    // After a space the name is a title, in which brackets and slashes are only punctuation.
    let first_word = &name[..name.find(' ').unwrap_or(name.len())];
    let length = match first_word.find(['[', '/', '(']) {
        Some(case_start) if case_start > 0 => case_start,
        _ => name.len(),
    };
    &id[..name_start + length]
}

/// A test's own name, which stays the same when it moves.
pub(crate) fn leaf(id: &str) -> &str {
    // Tests that share a name are told apart by a suffix such as ` #2`.
    let id = match id.rsplit_once(" #") {
        Some((unnumbered, number)) if number.parse::<u32>().is_ok() => unnumbered,
        _ => id,
    };
    let parameters_start = id.find('[').unwrap_or(id.len());
    match id[..parameters_start].rfind("::") {
        Some(separator) => &id[separator + "::".len()..],
        None => id,
    }
}
