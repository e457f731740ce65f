pub mod context;
pub mod domain;
pub mod machine;
