//! Identifiers. Ids end up in paths and ref names, so each is checked when it is read.

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
                    return Err(format!("{text:?} is not a valid id"));
                }
                Ok(Self(text))
            }
        }

        impl $name {
            /// The id as text: ASCII letters and digits.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(out)
            }
        }
    };
}

id!(
    /// Names a run, its folders and its branch.
    RunId
);
id!(
    /// The git hash of a checkpoint.
    TreeId
);
id!(
    /// The git hash of a file's content.
    BlobId
);
id!(
    /// A hash of some content.
    Digest
);

impl Digest {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).to_hex()[..32].to_owned())
    }
}
