//! Replacing text: what matches, what is refused, and what stays untouched.

use proptest::prelude::*;

use super::*;

fn edited(text: &str, old: &str, new: &str) -> String {
    replace(text, old, new, false).unwrap().text
}

#[test]
fn near_misses_keep_the_files_own_style() {
    for (text, old, new, expected) in [
        ("a\r\nb\r\nc", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc"),
        ("a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n"),
        (
            "if a {\n\tb()\n}\n",
            "if a {\n    b()\n}",
            "if a {\n    if c {\n        b()\n    }\n}",
            "if a {\n\tif c {\n\t\tb()\n\t}\n}\n",
        ),
        (
            "    if a:\n        b\n",
            "if a:\n    b\n",
            "if a:\n    c\nd\n",
            "    if a:\n        c\n    d\n",
        ),
        ("a  \nb\t\nc\n", "a\nb\n", "a\nx\n", "a  \nx\nc\n"),
        (
            "say(“hi”)\nb\n",
            "say(\"hi\")\nb",
            "say(\"hi\")\nc",
            "say(“hi”)\nc\n",
        ),
        (
            "one\n  two\n",
            "1\tone\n2\t  two",
            "1\tone\n2\t  three",
            "one\n  three\n",
        ),
        ("a \nb", "a\nb\n", "a\nc\n", "a \nc"),
        ("a\n\tb \nc\n", "    b\n", "", "a\nc\n"),
    ] {
        assert_eq!(edited(text, old, new), expected, "{old:?} in {text:?}");
    }
}

#[test]
fn doubt_changes_nothing_and_says_where_to_look() {
    let error = |text, old| replace(text, old, "new", false).unwrap_err();
    assert!(error("x\ny\nx\n", "x").contains("lines 1, 3"));
    assert!(error("aaa", "aa").contains("more than once"));
    assert!(error("\tx = 1\n\t\tx = 1\n", "    x = 1").contains("lines 1, 2"));
    assert!(error("if a:\n    b\nc\n", "if a:\n    b\n    c").contains("not found"));
    let miss = error(
        "one\ntwo\nlet total = price * count;\n",
        "let total = price * amount;",
    );
    assert!(
        miss.ends_with("2\ttwo\n3\tlet total = price * count;"),
        "{miss}"
    );
}

#[test]
fn replace_all_takes_every_match() {
    let done = replace("x y x", "x", "z", true).unwrap();
    assert_eq!((done.text.as_str(), done.replacements), ("z y z", 2));
}

#[test]
fn a_comment_cannot_stand_in_for_code() {
    for comment in [
        "// ... existing code ...",
        "# rest of the file unchanged",
        "/* … rest of it */",
    ] {
        assert!(refuse_elision("fn a() {}", &format!("fn b() {{}}\n{comment}")).is_err());
        assert!(refuse_elision(comment, &format!("fn b() {{}}\n{comment}")).is_ok());
    }
    assert!(refuse_elision("a", "// Skip the rest of the line.").is_ok());
}

#[test]
fn encodings_survive_an_edit() {
    let utf16 = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    for (before, after) in [
        (b"\xef\xbb\xbfx = 1".to_vec(), b"\xef\xbb\xbfx = 2".to_vec()),
        (b"caf\xe9 x = 1\n".to_vec(), b"caf\xe9 x = 2\n".to_vec()),
        (
            b"\x93\xfa\x96\x7b\x81\x8d x = 1".to_vec(),
            b"\x93\xfa\x96\x7b\x81\x8d x = 2".to_vec(),
        ),
        (utf16("\u{feff}é x = 1\r\n"), utf16("\u{feff}é x = 2\r\n")),
    ] {
        let file = TextFile::decode(&before).unwrap();
        assert_eq!(
            file.encode(&edited(&file.text, "x = 1", "x = 2")).unwrap(),
            after
        );
    }
    assert!(TextFile::decode(b"caf\xe9").unwrap().encode("漢").is_err());
    assert!(TextFile::decode(b"\x7fELF\0").is_none());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn nothing_outside_the_match_changes(
        before in "([ \t]{0,2}[a-c“]{0,3} ?\r?\n){0,6}",
        after in "([ \t]{0,2}[a-c“]{0,3} ?\r?\n){0,6}[a-c]?",
        file_indent in "[ \t]{0,3}",
        quoted_indent in " {1,4}",
        new in "[ x-z\n]{0,12}",
    ) {
        let text = format!("{before}{file_indent}target(1) \n{file_indent}target(2)\n{after}");
        let old = format!("{quoted_indent}target(1)\n{quoted_indent}target(2)\n");
        let result = edited(&text, &old, &new);
        prop_assert!(result.starts_with(&before) && result.ends_with(&after));
        prop_assert!(!result.contains("target"));
    }

    #[test]
    fn a_quote_that_fits_twice_is_refused(line in "[a-z]{1,5}", indents in ["[ \t]{0,3}"; 2]) {
        let text = format!("{}{line} \n1\n-\n{}{line} \n1\n", indents[0], indents[1]);
        let exact = format!("{line} ");
        let loose = format!("{line}\t");
        prop_assert!(replace(&text, &exact, "new", false).is_err());
        prop_assert!(replace(&text, &loose, "new", false).is_err());
    }
}
