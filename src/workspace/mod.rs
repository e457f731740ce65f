//! The files of a run: checkpoints, the worktree, and the way back into the user's repository.
//! It reports what it finds. Whose a file is, the machine decides.
//!
//! A checkpoint is a git tree of the bytes on disk, before any filter, in an object store that
//! belongs to the run. `decisions/` says why.
//!
//! The *checkout* is the user's folder. A run works either *in place* there, or in a *worktree*,
//! which is a copy of it. A file that no checkpoint holds, such as an ignored one, is *unheld*.

mod attic;
mod bits;
mod blob;
mod branch;
mod checkout;
mod commit;
mod copies;
mod disk;
mod filters;
mod fit;
mod git;
mod git_folder;
mod ground;
mod index;
mod kept;
mod listing;
mod lock;
mod manifest_paths;
mod objects;
mod open;
mod origin;
mod outside;
mod pointed;
mod put_away;
mod rebuild;
mod refs;
mod scan;
mod scanner;
mod secret_files;
mod seed;
mod site;
mod spares;
mod stat;
mod surroundings;
mod transplant;
mod trees;
mod unheld;
mod unpack;
mod user_paths;
mod variables;
mod walk;
mod worktree;

#[cfg(test)]
mod tests;

pub use branch::Published;
pub use checkout::RealCheckout;
#[cfg(test)]
pub use checkout::snapshot;
pub use disk::{
    freshen, millis_of, remove_tree, resolve, size_of_tree, stage, staged_path, write_atomically,
};
pub use ground::ProvingGround;
pub use lock::CheckoutLock;
pub use objects::Objects;
pub use open::Workspace;
pub use origin::Origin;
pub use outside::{links_folder, outside_dependencies, worktree_path};
pub use scan::{Handover, ScanOrder, saved_scan};
pub use secret_files::secret_files_in_ignored;
pub use seed::relocate;
pub use site::Site;
pub use spares::Spares;
pub use surroundings::Surroundings;
pub use transplant::{Durability, transplant};
pub use unpack::{unpack_files, unpack_repository};
pub use user_paths::UserPaths;
pub use variables::project_variables;
pub use walk::{ignored_paths, remove_build_output, walker};
pub use worktree::borrow_objects;
