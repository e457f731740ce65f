//! What a setting's declaration can say besides its key, type and default. The declarations
//! themselves are in `file.rs` and `entries.rs`.

use serde::de::DeserializeOwned;
use toml::Value;

/// How one key is handled. A declaration starts from [`NEEDS_TRUST`] or [`untrusted`].
#[derive(Clone, Copy)]
pub struct Setting {
    pub untrusted: Untrusted,
    pub merge: Merge,
    /// Its value may hold a secret, so `codeagent config` does not show it.
    pub is_secret: bool,
    pub contents: Contents,
}

/// When the settings file of a repository that is not trusted may set a key.
#[derive(Clone, Copy)]
pub enum Untrusted {
    Never,
    Always,
    /// Only if the user's own settings leave it unset.
    IfUnset,
    /// Only if this function accepts the repository's value, given the one in effect, if any.
    IfStricter(fn(&Value, Option<&Value>) -> bool),
}

/// What a later source of settings does to the value from an earlier one.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    Replace,
    /// For a list.
    Append,
    /// For a table of named entries: an entry keeps no key of an earlier one by the same name.
    ReplaceWholeEntries,
}

/// What a key holds.
#[derive(Clone, Copy)]
pub enum Contents {
    Value,
    /// A table with these keys, such as `[budget]`.
    Section(Keys),
    /// Tables that the user names, each with these keys, such as `[mcp.NAME]`.
    Entries(Keys),
}

/// The keys of one table.
pub type Keys = &'static [(&'static str, Setting)];

/// A struct that is read from a table of a settings file. [`declare!`] and [`describe!`] implement
/// it.
pub trait Declared {
    const KEYS: Keys;
}

/// A value that only the user or a trusted repository may set.
pub const NEEDS_TRUST: Setting = untrusted(Untrusted::Never);

/// A value that any repository may set, on this condition.
pub const fn untrusted(condition: Untrusted) -> Setting {
    Setting {
        untrusted: condition,
        merge: Merge::Replace,
        is_secret: false,
        contents: Contents::Value,
    }
}

/// A table with the keys of `T`.
pub const fn section<T: Declared>() -> Setting {
    Setting {
        contents: Contents::Section(T::KEYS),
        ..NEEDS_TRUST
    }
}

/// Named tables, each with the keys of `T`.
pub const fn entries<T: Declared>() -> Setting {
    Setting {
        contents: Contents::Entries(T::KEYS),
        ..NEEDS_TRUST
    }
}

impl Setting {
    pub const fn merged_by(self, merge: Merge) -> Self {
        Self { merge, ..self }
    }

    pub const fn secret(self) -> Self {
        Self {
            is_secret: true,
            ..self
        }
    }

    /// The setting that a path such as `["budget", "steps"]` leads to, or into.
    pub fn at(keys: Keys, path: &[String]) -> Self {
        let [name, rest @ ..] = path else {
            return NEEDS_TRUST;
        };
        let Some((_, setting)) = keys.iter().find(|(key, _)| *key == name.as_str()) else {
            return NEEDS_TRUST;
        };
        match setting.contents {
            Contents::Section(inner) if !rest.is_empty() => Self::at(inner, rest),
            // The first of the rest is the entry's name.
            Contents::Entries(inner) if rest.len() > 1 => Self::at(inner, &rest[1..]),
            _ => *setting,
        }
    }
}

/// For [`Untrusted::IfStricter`]: a cap, read as `T`, that is not raised.
pub fn no_higher<T: DeserializeOwned + PartialOrd>(new: &Value, current: Option<&Value>) -> bool {
    let Some(current) = current else {
        return true;
    };
    match (T::deserialize(new.clone()), T::deserialize(current.clone())) {
        (Ok(new), Ok(current)) => new <= current,
        _ => false,
    }
}

/// For [`Untrusted::IfStricter`]: a duration that is not lengthened.
pub fn no_longer(new: &Value, current: Option<&Value>) -> bool {
    let Some(current) = current else {
        return true;
    };
    let duration = |value: &Value| humantime::parse_duration(value.as_str()?).ok();
    match (duration(new), duration(current)) {
        (Some(new), Some(current)) => new <= current,
        _ => false,
    }
}

/// For [`Untrusted::IfStricter`]: a switch that is turned off.
pub fn turned_off(new: &Value, _current: Option<&Value>) -> bool {
    new.as_bool() == Some(false)
}

/// Defines a struct, with `=> SETTING` after each field's type.
macro_rules! declare {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$field_attribute:meta])* pub $key:ident: $kind:ty => $setting:expr,)*
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* pub $key: $kind,)*
        }

        $crate::config::setting::describe! { $name { $($key => $setting,)* } }
    };
}

/// Gives the [`Setting`] of each field of a struct that is defined elsewhere.
macro_rules! describe {
    ($name:ident { $($key:ident => $setting:expr,)* }) => {
        impl $crate::config::setting::Declared for $name {
            const KEYS: $crate::config::setting::Keys = &[$((stringify!($key), $setting)),*];
        }

        // This does not compile if a field is left out above, or misspelled.
        const _: fn($name) -> $name = |all| $name { $($key: all.$key),* };
    };
}

pub(super) use {declare, describe};
