//! The shape of the source: imports point down and never in a circle, and names are used once.

mod sources;

use std::collections::{BTreeMap, BTreeSet};

use sources::{Segments, Sources};

/// Whether the modules of one layer may use each other.
#[derive(PartialEq)]
enum Peers {
    Apart,
    Together,
}

/// From the bottom up.
const LAYERS: &[(&[&str], Peers)] = &[
    (&["domain"], Peers::Apart),
    (
        &["machine", "policy", "context", "edit", "syntax"],
        Peers::Together,
    ),
    (&["text"], Peers::Apart),
    (&["ecosystem"], Peers::Apart),
    (&["workspace", "exec", "proxy", "net"], Peers::Together),
    (&["tools"], Peers::Apart),
    (&["config"], Peers::Apart),
    (&["store", "provider", "verify", "mcp", "lsp"], Peers::Apart),
    (&["engine", "wording"], Peers::Apart),
    (&["terminal", "server", "acp", "eval"], Peers::Apart),
    (&["cli"], Peers::Apart),
];
const PURE_LAYERS: usize = 2;
const IMPURE: &[&str] = &[
    "std::fs",
    "std::net",
    "std::process",
    "std::env",
    "SystemTime",
    "Instant",
    "::now()",
    "fastrand",
    "tokio",
    ".exists()",
    ".metadata()",
];
const COLUMNS_MAX: usize = 120;

fn layer_of(module: &str) -> usize {
    let position = LAYERS
        .iter()
        .position(|(modules, _)| modules.contains(&module));
    position.unwrap_or_else(|| panic!("{module} is in no layer"))
}

#[test]
fn imports_point_down_and_the_lowest_layers_are_pure() {
    let sources = Sources::of_this_crate();
    let mut wrong = Vec::new();
    let mut imports = 0;
    for (module, file) in &sources.0 {
        let Some(top) = module.first() else {
            continue;
        };
        let own = layer_of(top);
        let name = module.join("::");
        for used in sources.used_by(module) {
            let Some(other) = used.first() else {
                continue;
            };
            imports += 1;
            let layer = layer_of(other);
            let is_barred_peer = layer == own && other != top && LAYERS[own].1 == Peers::Apart;
            if layer > own || is_barred_peer {
                wrong.push(format!("{name} uses {}", used.join("::")));
            }
        }
        for word in IMPURE {
            if own < PURE_LAYERS && file.text.contains(word) {
                wrong.push(format!("{name} uses {word}"));
            }
        }
    }
    assert!(wrong.is_empty() && imports > 100, "{wrong:#?}");
}

type Uses = BTreeMap<Segments, BTreeSet<Segments>>;

/// Whether a chain of uses leads from one file to the other.
fn leads_to(uses: &Uses, from: &Segments, to: &Segments) -> bool {
    let mut seen = BTreeSet::new();
    let mut waiting = vec![from];
    while let Some(module) = waiting.pop() {
        if seen.insert(module) {
            waiting.extend(&uses[module]);
        }
    }
    seen.contains(to)
}

fn circular_uses(sources: &Sources) -> Vec<String> {
    let mut uses = Uses::new();
    for module in sources.0.keys() {
        uses.insert(module.clone(), sources.used_by(module));
    }
    let mut lines = Vec::new();
    for (module, others) in &uses {
        for other in others {
            if leads_to(&uses, other, module) {
                lines.push(format!("{} uses {}", module.join("::"), other.join("::")));
            }
        }
    }
    lines
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let circles = circular_uses(&Sources::of_this_crate());
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let circles_with = |second: &str| {
        let files = [
            ("lib.rs", "mod a;"),
            (
                "a/mod.rs",
                "mod one; mod two; pub use one::*; pub use two::Two;",
            ),
            (
                "a/one.rs",
                "use super::Two; pub struct One(Two); pub fn make() {}",
            ),
            ("a/two.rs", second),
        ];
        let files = files.map(|(name, text)| (name.to_owned(), text.to_owned()));
        circular_uses(&Sources::parse(files.into()))
    };
    for harmless in ["pub struct Two;", "pub struct Two; fn f(x: X) { x.make() }"] {
        assert_eq!(circles_with(harmless), [""; 0], "{harmless}");
    }
    for circular in [
        "use super::one::One; pub struct Two(One);",
        "use super::{One as First}; pub struct Two(First);",
        "use crate::a::*; pub struct Two(One);",
        "use super::one; pub struct Two; fn f() { println!(\"{:?}\", one::make()) }",
        "pub struct Two(crate::a::One);",
    ] {
        let expected = ["a::one uses a::two", "a::two uses a::one"];
        assert_eq!(circles_with(circular), expected, "{circular}");
    }
}

#[test]
fn no_two_types_have_one_name() {
    let mut homes: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (module, file) in Sources::of_this_crate().0 {
        // It has the names of `linux`, and only one of the two is ever compiled.
        if module == ["exec", "platform", "macos"] {
            continue;
        }
        for name in file.types {
            homes.entry(name).or_default().push(module.join("::"));
        }
    }
    assert!(homes.len() > 100);
    homes.retain(|_, homes| homes.len() > 1);
    assert!(homes.is_empty(), "{homes:#?}");
}

/// What neither rustfmt nor clippy can refuse.
#[test]
fn no_line_is_packed() {
    let mut packed = Vec::new();
    for (module, file) in Sources::of_this_crate().0 {
        for line in file.text.lines() {
            let binds_several = line.trim_start().starts_with("let (")
                && line.contains(") = (")
                && line.ends_with(");")
                && line
                    .rsplit(") = (")
                    .next()
                    .is_some_and(|values| values.contains(", "));
            let hides_an_if = line.contains(".filter(|_|");
            if binds_several || hides_an_if || line.chars().count() > COLUMNS_MAX {
                packed.push(format!("{}: {}", module.join("::"), line.trim()));
            }
        }
    }
    assert!(packed.is_empty(), "{packed:#?}");
}
