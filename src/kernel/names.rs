//! Enums whose variants have fixed names in options, tables and JSON.

/// A name that is not one of those allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not known; use one of: {}", .known.join(", "))]
pub struct UnknownName {
    /// The name that was given.
    pub given: String,
    /// The names that exist.
    pub known: Vec<&'static str>,
}

/// Declares an enum with `ALL`, `name`, `Display`, `FromStr` and serde, all from one list of names.
macro_rules! named_enum {
    ($(#[$meta:meta])* $visibility:vis enum $type:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $name:literal $(| $alias:literal)*,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        $visibility enum $type {
            $(#[doc = concat!("`", $name, "`.")] $(#[$variant_meta])* #[serde(rename = $name $(, alias = $alias)*)] $variant,)*
        }

        impl $type {
            /// Every variant, in order.
            pub const ALL: &[$type] = &[$($type::$variant),*];

            /// The name that options, tables and JSON use.
            pub const fn name(self) -> &'static str {
                match self { $($type::$variant => $name,)* }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::kernel::names::UnknownName;

            fn from_str(given: &str) -> Result<Self, Self::Err> {
                match given {
                    $($name $(| $alias)* => Ok($type::$variant),)*
                    _ => Err($crate::kernel::names::UnknownName {
                        given: given.to_owned(),
                        known: Self::ALL.iter().map(|variant| variant.name()).collect(),
                    }),
                }
            }
        }
    };
}

pub(crate) use named_enum;
