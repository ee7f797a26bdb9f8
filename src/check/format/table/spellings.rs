//! What the text of a CSV cell stands for.
//!
//! CSV has no types, so one value has several spellings: pandas writes 1 as `1.0` in a column that has an empty cell,
//! and R writes an empty cell as `NA`. But `1.10` may be a version that is not `1.1`, and `NA` may be a country. Such a
//! cell gets a placeholder, and [`Spellings::settle`] decides once the whole file has been seen.

use foldhash::{HashMap, HashSet};
use serde::de::IgnoredAny;

use super::columns::Column;
use super::floats::refuse_rounded;
use super::words::{self, takes_nothing};
use crate::kernel::events::NEMESIS;
use crate::kernel::history::Op;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::Malformed;

/// A cell whose meaning depends on the rest of the file.
#[derive(Clone, Copy)]
enum Doubt {
    /// Another spelling of this value than the usual one, such as `1.0`, `True` or ` 1`.
    Respelled(Value),
    /// A word such as `None`, or nothing but spaces.
    MayBeNull,
    /// A string that is not quoted and has spaces around it. Without them it is this one.
    Padded(Value),
    /// `""`, which DuckDB writes for the empty string, and a writer that quotes every cell for a missing one.
    QuotedEmpty,
}

/// The doubtful cells of one file, and the evidence about them.
#[derive(Default)]
pub(super) struct Spellings {
    /// By placeholder.
    doubts: HashMap<Value, Doubt>,
    /// Whether an argument or result was empty and not quoted.
    has_bare_empty_cell: bool,
    /// Whether there are spaces around cells that are no strings, so that spaces are only layout.
    pub is_padded: bool,
    scratch: String,
}

impl Spellings {
    /// The value of a cell in any column but those of times. An error is the cause.
    #[inline]
    pub fn read(&mut self, column: Column, cell: &[u8], is_quoted: bool, values: &mut Values) -> Result<Value, String> {
        match cell {
            [] if !is_quoted => {
                self.has_bare_empty_cell |= column.is_argument_or_result();
                Ok(Value::NIL)
            }
            [b'0'..=b'9', ..] if let Some(number) = small_natural(cell) => Ok(number),
            _ if let Some(known) = Value::known(cell) => Ok(known),
            _ if column == Column::Key || column.is_argument_or_result() => self.read_value(cell, is_quoted, values),
            _ => self.read_label(cell, values),
        }
    }

    /// Reads a cell that names something, such as a function or a client.
    fn read_label(&mut self, cell: &[u8], values: &mut Values) -> Result<Value, String> {
        let trimmed = cell.trim_ascii();
        self.is_padded |= trimmed.len() < cell.len();
        if words::is_null(trimmed) || words::may_be_null(trimmed) {
            return Ok(Value::NIL);
        }
        match literal(trimmed, values)? {
            // The clients `1.1` and `1.10` are two.
            Some(number) if matches!(values.view(number), View::Number(_)) => text(trimmed, values),
            Some(value) => Ok(value),
            None => text(trimmed, values),
        }
    }

    fn read_value(&mut self, cell: &[u8], is_quoted: bool, values: &mut Values) -> Result<Value, String> {
        let trimmed = cell.trim_ascii();
        let is_padded = trimmed.len() < cell.len();
        let doubt = match trimmed {
            _ if cell.is_empty() => Doubt::QuotedEmpty,
            [b'[' | b'{', ..] if let Some(collection) = literal(trimmed, values)? => return Ok(collection),
            _ if is_padded && is_quoted => return text(cell, values),
            [] => Doubt::MayBeNull,
            _ if words::is_null(trimmed) => return Ok(Value::NIL),
            _ if words::may_be_null(trimmed) => Doubt::MayBeNull,
            _ => match literal(trimmed, values)? {
                Some(value) if is_usual_spelling(cell, value, values) => return Ok(value),
                Some(value) => Doubt::Respelled(value),
                None if is_padded => Doubt::Padded(text(trimmed, values)?),
                None => return text(cell, values),
            },
        };
        // No file can hold a number that is spelled with a question mark, so this differs from every real value.
        self.scratch.clear();
        self.scratch.push('?');
        self.scratch.push_str(utf8(cell)?);
        let placeholder = values.number(&self.scratch);
        self.doubts.insert(placeholder, doubt);
        Ok(placeholder)
    }

    /// Whether `value` is an empty cell, or may turn out to be one.
    pub fn may_be_empty(&self, value: Value) -> bool {
        value.is_nil() || matches!(self.doubts.get(&value), Some(Doubt::MayBeNull | Doubt::QuotedEmpty))
    }

    /// Replaces each placeholder in `ops` with its value. Fails if two cells may or may not be one value.
    pub fn settle(self, ops: &mut [Op], verbatim: bool, values: &mut Values) -> Result<(), Malformed> {
        if self.doubts.is_empty() {
            return Ok(());
        }
        let evidence = Evidence::of(ops, &self, values);
        let mut meanings = HashMap::default();
        for (&placeholder, &doubt) in &self.doubts {
            meanings.insert(placeholder, self.meaning(placeholder, doubt, &evidence, verbatim, values));
        }
        if !self.is_padded {
            self.refuse_unclear_spaces(ops, values)?;
        }
        self.refuse_two_spellings("key", ops.iter().map(|op| (op.key, op.call_line)), values)?;
        self.refuse_two_spellings("input", ops.iter().map(|op| (op.input, op.call_line)), values)?;
        // In a `value` column an update's output is its input again, so only true results count.
        let results = ops.iter().filter(|op| op.output != op.input);
        self.refuse_two_spellings("output", results.map(|op| (op.output, op.ret_line)), values)?;
        for op in ops {
            op.input = meanings.get(&op.input).map_or(op.input, |meaning| meaning.as_value);
            op.output = meanings.get(&op.output).map_or(op.output, |meaning| meaning.as_value);
            op.key = meanings.get(&op.key).map_or(op.key, |meaning| meaning.as_key);
        }
        Ok(())
    }

    fn meaning(&self, cell: Value, doubt: Doubt, evidence: &Evidence, verbatim: bool, values: &mut Values) -> Meaning {
        let spelling = spelling(cell, values).to_owned();
        let is_surely_null = match doubt {
            Doubt::Respelled(value) => return Meaning { as_value: value, as_key: value },
            Doubt::Padded(trimmed) if self.is_padded => return Meaning { as_value: trimmed, as_key: trimmed },
            Doubt::Padded(_) => false,
            Doubt::QuotedEmpty => !self.has_bare_empty_cell,
            Doubt::MayBeNull => {
                evidence.given_to_reads.contains(&cell) || (self.is_padded && spelling.trim().is_empty())
            }
        };
        if is_surely_null {
            return Meaning { as_value: Value::NIL, as_key: Value::ABSENT };
        }
        let string = values.text(if self.is_padded { spelling.trim() } else { &spelling });
        let is_written = evidence.written.contains(&cell) || evidence.written.contains(&string);
        // A script's results need not be anything that was written.
        let is_null = matches!(doubt, Doubt::MayBeNull) && !is_written && (!verbatim || spelling.trim().is_empty());
        Meaning { as_value: if is_null { Value::NIL } else { string }, as_key: string }
    }

    /// Fails if `cells`, each with its line, spell one value in two ways.
    fn refuse_two_spellings(
        &self,
        role: &str,
        cells: impl Iterator<Item = (Value, u32)> + Clone,
        values: &Values,
    ) -> Result<(), Malformed> {
        let mut respelled: HashMap<Value, (Value, u32)> = HashMap::default();
        let meant = |cell: Value| match self.doubts.get(&cell) {
            Some(&Doubt::Respelled(value)) => value,
            _ => cell,
        };
        for (cell, line) in cells.clone().filter(|&(cell, _)| meant(cell) != cell) {
            respelled.entry(meant(cell)).or_insert((cell, line));
        }
        if respelled.is_empty() {
            return Ok(());
        }
        let spell = |cell: Value| match self.doubts.contains_key(&cell) {
            true if self.is_padded => spelling(cell, values).trim().to_owned(),
            true => spelling(cell, values).to_owned(),
            false => values.label(cell),
        };
        for (cell, line) in cells {
            if let Some(&(other, other_line)) = respelled.get(&meant(cell))
                && other != cell
                && spell(other) != spell(cell)
            {
                let cause = format!(
                    "the {role} {:?} and the {:?} of line {other_line} may be one value or two; spell them alike, \
                     or write each as a JSON string",
                    spell(cell),
                    spell(other)
                );
                return Err(Malformed::new(line, cause));
            }
        }
        Ok(())
    }

    /// Fails if a string stands both with and without spaces around it, since those may be a slip or a part of it.
    fn refuse_unclear_spaces(&self, ops: &[Op], values: &Values) -> Result<(), Malformed> {
        let mut padded = HashMap::default();
        for (&placeholder, &doubt) in &self.doubts {
            if let Doubt::Padded(trimmed) = doubt {
                padded.insert(trimmed, placeholder);
            }
        }
        if padded.is_empty() {
            return Ok(());
        }
        for op in ops {
            if let Some(&other) = [op.key, op.input, op.output].iter().find_map(|cell| padded.get(cell)) {
                let other = spelling(other, values);
                let cause = format!(
                    "{:?} stands here, and {other:?} elsewhere; quote that if its spaces are part of it, \
                     or else remove them",
                    other.trim()
                );
                return Err(Malformed::new(op.call_line, cause));
            }
        }
        Ok(())
    }
}

/// What a placeholder turns out to be. A key such as `NA` is a string even if nobody wrote it as a value.
struct Meaning {
    as_value: Value,
    as_key: Value,
}

/// What the operations show about words such as `None`.
#[derive(Default)]
struct Evidence {
    /// The inputs of functions that take none, which can only mean an empty cell.
    given_to_reads: HashSet<Value>,
    /// Those in the inputs of other functions: as placeholders, or as strings inside a list.
    written: HashSet<Value>,
}

impl Evidence {
    fn of(ops: &[Op], spellings: &Spellings, values: &Values) -> Evidence {
        let mut evidence = Evidence::default();
        if !spellings.doubts.values().any(|doubt| matches!(doubt, Doubt::MayBeNull)) {
            return evidence;
        }
        for op in ops {
            let name = values.as_text(op.f).unwrap_or_default().to_ascii_lowercase();
            if takes_nothing(op.f) || matches!(&*name, "begin" | "commit" | "rollback") {
                evidence.given_to_reads.insert(op.input);
                continue;
            } else if (name == "delete" && op.key != Value::ABSENT) || values.as_text(op.process) == Some(NEMESIS) {
                continue;
            }
            for &item in values.as_items(op.input).unwrap_or(&[op.input]) {
                if item.as_small().is_none() {
                    evidence.written.insert(item);
                }
            }
        }
        evidence
    }
}

/// The cell that `placeholder` stands for.
fn spelling(placeholder: Value, values: &Values) -> &str {
    match values.view(placeholder) {
        View::Number(marked) => &marked[1..],
        _ => unreachable!("a placeholder is interned as a number"),
    }
}

/// The value of up to nine digits with no leading zero, as most cells are.
#[inline]
pub(super) fn small_natural(cell: &[u8]) -> Option<Value> {
    if cell.is_empty() || cell.len() > 9 || (cell[0] == b'0' && cell.len() > 1) {
        return None;
    }
    let mut number = 0;
    for byte in cell {
        number = number * 10 + i64::from(char::from(*byte).to_digit(10)?);
    }
    Value::small(number)
}

/// The items of a cell such as `[1,3]`, as the argument of a `cas` is.
#[inline]
fn small_pair(cell: &[u8]) -> Option<[Value; 2]> {
    let [b'[', items @ .., b']'] = cell else { return None };
    let comma = items.iter().position(|&byte| byte == b',')?;
    Some([small_natural(&items[..comma])?, small_natural(items[comma + 1..].trim_ascii_start())?])
}

fn is_usual_spelling(cell: &[u8], value: Value, values: &Values) -> bool {
    match values.view(value) {
        View::Int(number) => itoa::Buffer::new().format(number).as_bytes() == cell,
        View::Number(usual) => usual.as_bytes() == cell,
        View::Bool(_) => matches!(cell, b"true" | b"false"),
        // A JSON string is the only way to write text such as `1` or `None`, and a second way to write `a`.
        View::Text(text) => !is_plain_text(text),
        _ => true,
    }
}

/// Whether a cell of just this text can only be read as that string.
pub(super) fn is_plain_text(text: &str) -> bool {
    let cell = text.as_bytes();
    text.starts_with(|first: char| first.is_alphabetic() || first == '/' || first == '_')
        && !text.contains(char::is_control)
        && !text.ends_with(' ')
        && !words::is_null(cell)
        && !words::may_be_null(cell)
        && words::boolean(cell).is_none()
}

fn utf8(cell: &[u8]) -> Result<&str, String> {
    str::from_utf8(cell).map_err(|_| Stop::NotUtf8.to_string())
}

fn text(cell: &[u8], values: &mut Values) -> Result<Value, String> {
    Ok(values.text(utf8(cell)?))
}

/// The value of a cell that is JSON or a boolean. `None` for any other text, such as `007` or `1/2`.
pub(super) fn literal(cell: &[u8], values: &mut Values) -> Result<Option<Value>, String> {
    if let Some(pair) = small_pair(cell) {
        return Ok(Some(values.list(&pair)));
    } else if !is_json(cell) {
        return Ok(words::boolean(cell));
    }
    refuse_rounded(cell)?;
    let mut scanner = Scanner::<true>::new(cell, 1, values);
    (scanner.whole_floats, scanner.tagged) = (true, true);
    scanner.only_value().map(Some).map_err(|stop| stop.to_string())
}

/// The scanner takes more than JSON does, so it cannot be the judge of this.
pub(super) fn is_json(cell: &[u8]) -> bool {
    match cell {
        [b'[', items @ .., b']'] if items.split(|&it| it == b',').all(|item| small_natural(item).is_some()) => true,
        [b'0'..=b'9' | b'-' | b'"' | b'[' | b'{', ..] => serde_json::from_slice::<IgnoredAny>(cell).is_ok(),
        _ => false,
    }
}
