//! Values that every table holds under the same handle, so that code can match on them.

use super::{TABLE, Value};

/// Nil, false and true come before the names.
pub(super) const CONSTANTS: usize = 3;

macro_rules! known_names {
    ($($constant:ident = $name:literal,)*) => {
        pub(super) const NAMES: &[&str] = &[$($name),*];

        #[expect(clippy::upper_case_acronyms, reason = "named after the constants")]
        enum Position { $($constant),* }

        impl Value {
            $(
                #[doc = concat!("The string or keyword `", $name, "`.")]
                pub const $constant: Value = Value(TABLE + CONSTANTS as u32 + Position::$constant as u32);
            )*

            /// The handle of a known name, found without hashing.
            #[inline]
            pub(crate) fn known(name: &[u8]) -> Option<Value> {
                $(if name == $name.as_bytes() { return Some(Value::$constant); })*
                None
            }
        }
    };
}

known_names! {
    TXN = "txn",
    R = "r",
    W = "w",
    APPEND = "append",
    READ = "read",
    WRITE = "write",
    CAS = "cas",
    GET = "get",
    PUT = "put",
    ADD = "add",
    BROADCAST = "broadcast",
    REMOVE = "remove",
    CONTAINS = "contains",
    ENQUEUE = "enqueue",
    DEQUEUE = "dequeue",
    DRAIN = "drain",
    PUSH = "push",
    POP = "pop",
    INSERT = "insert",
    POLL = "poll",
    PEEK = "peek",
    ACQUIRE = "acquire",
    RELEASE = "release",
    TRANSFER = "transfer",
    GENERATE = "generate",
    INCREMENT = "increment",
    DECREMENT = "decrement",
    OK = "ok",
}

impl Value {
    /// `nil` or `null`.
    pub const NIL: Value = Value(TABLE);
    /// `false`.
    pub const FALSE: Value = Value(TABLE + 1);
    /// `true`.
    pub const TRUE: Value = Value(TABLE + 2);

    /// Whether this is one of the constants above.
    pub(crate) fn is_known(self) -> bool {
        (TABLE..TABLE + (CONSTANTS + NAMES.len()) as u32).contains(&self.0)
    }
}
