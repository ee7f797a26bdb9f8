//! What one SQL statement, or one call of a key-value store, means as steps of a transaction.
//!
//! | Statement | Result | Steps |
//! |---|---|---|
//! | `select k` | `v` | `[:r k v]` |
//! | `put k v` | | `[:w k v]` |
//! | `insert k v` | 1 row | `[:insert k v]` |
//! | `insert k v` | 0 rows | `[:exists k]` |
//! | `update k v` | 1 row | `[:exists k] [:w k v]` |
//! | `delete k` | 1 row | `[:exists k] [:delete k]` |
//! | `update k v`, `delete k` | 0 rows | `[:r k nil]` |
//! | `scan p` | The rows | `[:rp p rows]` |

use crate::kernel::history::{Step, StepKind};
use crate::kernel::names::named_enum;
use crate::kernel::value::{Value, Values};

named_enum! {
    /// What a statement does.
    pub enum Verb {
        Select = "select" | "read" | "r" | "get",
        Put = "put" | "write" | "w",
        Insert = "insert",
        Update = "update",
        Delete = "delete",
        Scan = "scan",
    }
}

/// One statement that did not fail.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    /// What it does.
    pub verb: Verb,
    /// [`Value::ABSENT`] if it names none.
    pub key: Value,
    /// The value to write, or the predicate of a scan.
    pub input: Value,
    /// Its result. Nil if it has none, or never returned.
    pub output: Value,
}

impl Statement {
    /// Appends its steps. An error says what is wrong with it, as a sentence about its verb.
    pub fn add_steps(self, values: &Values, steps: &mut Vec<Step>) -> Result<(), String> {
        let Statement { verb, key, input, output } = self;
        if verb == Verb::Scan {
            if !key.is_nil() {
                return Err("scan takes its range or predicate as its input, and no key".to_owned());
            }
            steps.push(Step { kind: StepKind::Predicate, key: input, value: output });
            return Ok(());
        } else if key.is_nil() {
            return Err(format!("{verb} needs a key"));
        } else if verb == Verb::Select {
            steps.push(Step { kind: StepKind::Read, key, value: output });
            return Ok(());
        } else if matches!(verb, Verb::Insert | Verb::Update) && input.is_nil() {
            return Err(format!("{verb} needs a value as its input"));
        }

        let write = match verb {
            Verb::Insert => Step { kind: StepKind::Insert, key, value: input },
            Verb::Delete => Step { kind: StepKind::Delete, key, value: Value::NIL },
            _ => Step { kind: StepKind::Write, key, value: input },
        };
        let found_row = Step { kind: StepKind::Exists, key, value: Value::NIL };
        let found_no_row = Step { kind: StepKind::Read, key, value: Value::NIL };
        match (verb, Affected::of(output, values)) {
            (_, Some(Affected::Unsaid)) | (Verb::Put | Verb::Insert, Some(Affected::OneRow)) => steps.push(write),
            (Verb::Put, _) if output == input => steps.push(write),
            (Verb::Put, _) => return Err(format!("{verb} has no result, but this one gave {}", values.brief(output))),
            (_, Some(Affected::OneRow)) => steps.extend([found_row, write]),
            (Verb::Delete, Some(Affected::NoRow)) if is_condition(input, values) => {
                return Err(
                    "this delete has an input and changed no row, which a condition could explain; give it the \
                            status fail"
                        .into(),
                );
            }
            (Verb::Insert, Some(Affected::NoRow)) => steps.push(found_row),
            (_, Some(Affected::NoRow)) => steps.push(found_no_row),
            (_, None) => {
                let counts = "1 or true, 0 or false, or nothing";
                return Err(format!("{verb} gives the rows affected ({counts}), not {}", values.brief(output)));
            }
        }
        Ok(())
    }
}

/// Whether the input of a delete is more than the 0 or `""` that a harness writes for none.
fn is_condition(input: Value, values: &Values) -> bool {
    !input.is_nil() && input != Value::FALSE && input.as_small() != Some(0) && values.as_text(input) != Some("")
}

/// How many rows a write says that it changed.
enum Affected {
    Unsaid,
    NoRow,
    OneRow,
}

impl Affected {
    fn of(output: Value, values: &Values) -> Option<Affected> {
        match (output, output.as_small()) {
            (Value::TRUE, _) | (_, Some(1)) => Some(Affected::OneRow),
            (Value::FALSE, _) | (_, Some(0)) => Some(Affected::NoRow),
            _ if output.is_nil() => Some(Affected::Unsaid),
            _ if values.as_text(output).is_some_and(|text| text.eq_ignore_ascii_case("ok")) => Some(Affected::Unsaid),
            _ => None,
        }
    }
}
