//! The words that every layer shares. Plain data: nothing here touches the outside world.

mod decision;
mod ending;
mod event;
mod files;
mod gate;
mod ids;
mod message;
mod model;
mod operation;
mod problem;
mod prose;
mod settings;
mod summary;
mod tool;
mod trial;

pub use decision::*;
pub use ending::*;
pub use event::*;
pub use files::*;
pub use gate::*;
pub use ids::*;
pub use message::*;
pub use model::*;
pub use operation::*;
pub use problem::*;
pub(crate) use prose::is_prose;
pub use settings::*;
pub use summary::*;
pub use tool::*;
pub use trial::*;

/// Keeps default values out of the journal.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items, and how many were left out.
pub fn first_few(items: &[impl AsRef<str>], shown: usize) -> String {
    let head = items
        .iter()
        .take(shown)
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(", ");
    match items.len().saturating_sub(shown) {
        0 => head,
        rest => format!("{head} and {rest} more"),
    }
}

/// The same, for paths.
pub fn first_paths<'a>(
    paths: impl IntoIterator<Item = &'a std::path::PathBuf>,
    shown: usize,
) -> String {
    let names: Vec<_> = paths
        .into_iter()
        .map(|path| path.to_string_lossy())
        .collect();
    first_few(&names, shown)
}
