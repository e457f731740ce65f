pub mod context;
pub mod domain;
pub mod edit;
pub mod machine;
pub mod policy;
pub mod syntax;
