//! The words that every layer shares. Plain data: nothing here touches the outside world.
//!
//! A run is a journal of [`Entry`]s, each holding an [`Event`], and a [`Summary`] is the run at a
//! glance. A few terms recur:
//!
//! - The *checkout* is the user's own copy of the project. The *workspace* is where the run works:
//!   a git worktree of its own or, for a run *in place*, the checkout itself.
//! - A *checkpoint* is a git tree of the workspace's files at one moment.
//! - The *gate* runs the project's checks when the model says that it is done.
//! - An *operation* is an apply, a discard, a rollback or an undo.

mod check;
mod decision;
mod defaults;
mod ending;
mod event;
mod files;
mod gate;
mod ids;
mod message;
mod model;
mod modes;
mod network;
mod operation;
mod ownership;
mod phrases;
mod plan;
mod problem;
mod prose;
mod rights;
mod run;
mod settings;
mod summary;
mod test_id;
mod time;
mod tool;
mod trial;

pub use check::*;
pub use decision::*;
use defaults::is_default;
pub use ending::*;
pub use event::*;
pub use files::*;
pub use gate::*;
pub use ids::*;
pub use message::*;
pub use model::*;
pub use modes::*;
pub use network::*;
pub use operation::*;
pub use ownership::*;
pub(crate) use phrases::*;
pub use plan::*;
pub use problem::*;
pub(crate) use prose::*;
pub use rights::*;
pub use run::*;
pub use settings::*;
pub use summary::*;
pub(crate) use test_id::*;
pub use time::*;
pub use tool::*;
pub use trial::*;
