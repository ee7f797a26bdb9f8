//! Ties a struct's fields to a table's columns.

use arrow_array::ArrayRef;

/// Overwrites one field of a row with the value at an index of its column.
pub(super) type Decoder<R> = Box<dyn Fn(&mut R, usize) -> Option<()> + Send>;

/// One column of the table whose rows are `R`.
pub struct Column<R> {
    pub(super) name: &'static str,
    pub(super) nullable: bool,
    /// The first format version that has it.
    pub(super) since: u32,
    pub(super) encode: fn(&[R]) -> ArrayRef,
    pub(super) decoder: fn(ArrayRef) -> Option<Decoder<R>>,
}

/// A row of one of the tables.
pub trait Row: Default + Send + Sync + 'static {
    /// The table's file in a results directory.
    const FILE: &'static str;
    #[doc(hidden)]
    const COLUMNS: &'static [Column<Self>];
}

/// Declares a row struct, whose fields are the columns of the table in `$file`.
///
/// A field marked `#[since(N)]` came with format version N, and is blank in the rows of an older file.
macro_rules! table {
    (@since) => { 1 };
    (@since $version:literal) => { $version };
    ($(#[$meta:meta])* $row:ident in $file:literal { $($(#[since($since:literal)])? $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[allow(missing_docs, reason = "docs/reference/tables.md describes each column")]
        pub struct $row {
            $(pub $field: $type,)*
        }

        impl Default for $row {
            fn default() -> Self {
                $row { $($field: Cell::blank(),)* }
            }
        }

        impl Row for $row {
            const FILE: &'static str = $file;
            const COLUMNS: &'static [Column<Self>] = &[$(Column {
                name: stringify!($field),
                nullable: <$type>::NULLABLE,
                since: table!(@since $($since)?),
                encode: |rows| Cell::encode(rows.iter().map(|row| Some(&row.$field))),
                decoder: |array| {
                    let refill = <$type>::decoder(array)?;
                    Some(Box::new(move |row: &mut $row, index| refill(&mut row.$field, index)))
                },
            },)*];
        }
    };
}

pub(super) use table;
