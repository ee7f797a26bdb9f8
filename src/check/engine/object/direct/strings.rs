//! Strings under `get`, `put` and `append`, where a result can be parsed into the updates that made it.
//!
//! For example, `get → "xab"` shows `put "x"`, `append "a"` and `append "b"` in that order, if no other updates spell
//! it. That gives each operation its source, and the rest is as for [registers](super::registers).

use foldhash::HashMap;

use super::registers::Source;
use crate::check::engine::object::{Decision, Object};
use crate::check::model::Effect;
use crate::kernel::budget::{Exhausted, Meter};

/// Strings, each with the index of the one operation that wrote it, or `None` if several did.
#[derive(Default)]
struct Pieces<'a> {
    writers: HashMap<&'a [u8], Option<u32>>,
    lengths: Vec<usize>,
}

impl<'a> Pieces<'a> {
    fn add(&mut self, text: &'a [u8], writer: u32) {
        self.writers.entry(text).and_modify(|known| *known = None).or_insert(Some(writer));
        if let Err(at) = self.lengths.binary_search(&text.len()) {
            self.lengths.insert(at, text.len());
        }
    }

    /// The length and writer of each piece that `text` begins with.
    fn prefixes(&self, text: &'a [u8]) -> impl Iterator<Item = (usize, Option<u32>)> {
        self.lengths
            .iter()
            .map_while(move |&length| text.get(..length))
            .filter_map(|piece| Some((piece.len(), *self.writers.get(piece)?)))
    }
}

/// How the first so many bytes of a string can have been made.
#[derive(Clone, Copy)]
enum Made {
    Never,
    /// By this update, after an append that ended at this length, or with none before it.
    Once(u32, Option<usize>),
    Ambiguously,
}

pub(in crate::check::engine::object) enum Parsed {
    /// The source of each operation.
    Sources(Vec<Source>),
    Refuted(Decision),
    /// Some result can be parsed in two ways.
    Ambiguous,
}

pub(in crate::check::engine::object) fn parse(
    Object { hinted, key, ops }: Object,
    meter: &mut Meter,
) -> Result<Parsed, Exhausted> {
    let history = hinted.history;
    let text = |value| history.values.as_text(value).unwrap_or_default().as_bytes();
    let (mut bases, mut appends) = (Pieces::default(), Pieces::default());
    bases.add(hinted.initial(key).map_or(&[], text), ops.len() as u32);
    for (&op, at) in ops.iter().zip(0..) {
        match hinted.effect(op) {
            Effect::Overwrites(_) => bases.add(text(history.op(op).input), at),
            Effect::Blind => appends.add(text(history.op(op).input), at),
            _ => {}
        }
    }
    if appends.lengths.first() == Some(&0) {
        return Ok(Parsed::Ambiguous);
    }
    // An append that nobody saw is followed by no read until the next put, just as a put that nobody saw.
    let mut sources = vec![Source::None; ops.len()];
    let mut made = Vec::new();
    for (at, &op) in ops.iter().enumerate().filter(|(_, op)| hinted.is_read_only(**op)) {
        let seen = text(history.op(op).output);
        meter.spend(1 + seen.len() as u64 / 64)?;
        spell(seen, &bases, &appends, &mut made);
        let (last, mut before) = match made[seen.len()] {
            Made::Once(last, before) => (last, before),
            Made::Never => return Ok(Parsed::Refuted(Decision::refuted(op, []))),
            Made::Ambiguously => return Ok(Parsed::Ambiguous),
        };
        sources[at] = Source::Reads(last);
        let mut update = last as usize;
        while let Some(Made::Once(previous, earlier)) = before.map(|length| made[length]) {
            // Another result has this append after something else.
            if sources[update] != Source::None && sources[update] != Source::Extends(previous) {
                return Ok(Parsed::Refuted(Decision::refuted(op, [ops[update]])));
            }
            sources[update] = Source::Extends(previous);
            (update, before) = (previous as usize, earlier);
        }
    }
    Ok(Parsed::Sources(sources))
}

/// Fills `made` for each length of `seen`.
fn spell<'a>(seen: &'a [u8], bases: &Pieces<'a>, appends: &Pieces<'a>, made: &mut Vec<Made>) {
    made.clear();
    made.resize(seen.len() + 1, Made::Never);
    for (length, writer) in bases.prefixes(seen) {
        made[length] = writer.map_or(Made::Ambiguously, |writer| Made::Once(writer, None));
    }
    for start in 0..seen.len() {
        if matches!(made[start], Made::Never) {
            continue;
        }
        for (length, writer) in appends.prefixes(&seen[start..]) {
            made[start + length] = match (made[start], made[start + length], writer) {
                (Made::Once(..), Made::Never, Some(writer)) => Made::Once(writer, Some(start)),
                _ => Made::Ambiguously,
            };
        }
    }
}
