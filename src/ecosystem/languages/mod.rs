//! The list of ecosystems. To add one, write `NAME.rs` here with a `pub const ECOSYSTEM`, and put
//! `NAME` in the list below. `elixir.rs` is the shortest example.
//!
//! `cargo fmt` does not follow a `mod` inside a macro, so format these files with `scripts/format`.

use super::description::Ecosystem;

/// Declares each module, and lists its `ECOSYSTEM` in `ALL`.
macro_rules! ecosystems {
    ($($module:ident,)*) => {
        $(mod $module;)*

        /// Every ecosystem. Where several could answer a question, the first one does.
        pub static ALL: &[&Ecosystem] = &[$(&$module::ECOSYSTEM),*];
    };
}

ecosystems! {
    rust,
    python,
    javascript,
    go,
    java,
    c,
    ruby,
    dotnet,
    php,
    elixir,
    other,
}

/// The items of one list, such as `manifests`, from all ecosystems.
pub fn every<T: 'static>(
    list: impl Fn(&Ecosystem) -> &'static [T],
) -> impl Iterator<Item = &'static T> {
    ALL.iter().flat_map(move |ecosystem| list(ecosystem))
}
