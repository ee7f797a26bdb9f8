//! Decodes events, a part of the history at a time, and joins the parts into a history.

use super::fressian::{Decoder, Flaw, Tag};
use crate::check::faults;
use crate::kernel::events::pairing::Pairing;
use crate::kernel::events::{Event, EventType, logs};
use crate::kernel::history::{History, Step};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::Malformed;

/// An event as it was saved.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    event: Event,
    /// Its position in the history, if it says.
    pub(super) index: Option<i64>,
    /// Whether its value is a `[key value]` tuple, which is a type of its own here.
    is_tuple: bool,
}

/// Consecutive events. Each part has its own value table, so that parts can be decoded in parallel.
#[derive(Default)]
pub(super) struct Part {
    pub(super) values: Values,
    pub(super) events: Vec<Saved>,
}

/// Reads a list of events.
pub(super) fn list(decoder: &mut Decoder, events: &mut Vec<Saved>) -> Result<(), Flaw> {
    let mut extent = decoder.open_list()?;
    while decoder.more(&mut extent) {
        events.push(event(decoder)?);
    }
    Ok(())
}

/// Reads events to the end of the data.
pub(super) fn stream(decoder: &mut Decoder, events: &mut Vec<Saved>) -> Result<(), Flaw> {
    while !decoder.at_end() {
        events.push(event(decoder)?);
    }
    Ok(())
}

/// Reads an `Op`, or what older versions wrote: a map, or a record of one.
pub(super) fn event(decoder: &mut Decoder) -> Result<Saved, Flaw> {
    let mut saved = Saved { event: Event::new(EventType::Info, 0), index: None, is_tuple: false };
    match decoder.open_struct()?.map(|kind| kind.tag) {
        Some(Tag::Op) => {
            // -1 stands for none.
            saved.index = Some(decoder.int()?).filter(|&index| index >= 0);
            saved.event.time = Some(decoder.int()?).filter(|&time| time != -1);
            saved.event.kind = event_type(decoder)?;
            saved.event.process = decoder.value()?;
            saved.event.f = decoder.value()?;
            event_value(decoder, &mut saved)?;
            if !decoder.eat_nil() {
                entries(decoder, &mut saved)?;
            }
        }
        tag @ (None | Some(Tag::Record)) => {
            if tag.is_some() {
                decoder.skip()?;
            }
            if !entries(decoder, &mut saved)? {
                return Err(Flaw::NotAnEvent);
            }
        }
        Some(_) => return Err(Flaw::NotAnEvent),
    }
    if saved.event.f == Value::NIL {
        saved.event.f = Value::ABSENT;
    }
    Ok(saved)
}

/// Reads a map of an event's fields, and says whether the type was among them.
fn entries(decoder: &mut Decoder, saved: &mut Saved) -> Result<bool, Flaw> {
    let mut extent = decoder.open_map().map_err(|flaw| if flaw == Flaw::BadCode { Flaw::NotAnEvent } else { flaw })?;
    let (mut has_type, mut rebalance_log, mut rewinds) = (false, None, false);
    while let Some(name) = decoder.key(&mut extent)? {
        match decoder.values.as_text(name).unwrap_or_default() {
            "type" => (saved.event.kind, has_type) = (event_type(decoder)?, true),
            "process" => saved.event.process = decoder.value()?,
            "f" => saved.event.f = decoder.value()?,
            "value" => event_value(decoder, saved)?,
            "key" => saved.event.key = decoder.value()?,
            "node" => saved.event.node = decoder.value()?,
            "final?" => saved.event.is_final = decoder.value()? == Value::TRUE,
            "time" => saved.event.time = decoder.int_or_skip()?,
            "index" => saved.index = decoder.int_or_skip()?,
            "rebalance-log" => rebalance_log = Some(decoder.value()?),
            "seek-to-beginning?" => rewinds = decoder.value()? == Value::TRUE,
            _ => decoder.skip()?,
        }
    }
    if let Some(rebalance_log) = rebalance_log {
        logs::note_rebalances(&mut saved.event, rebalance_log, decoder.values);
    }
    if rewinds {
        logs::note_rewind(&mut saved.event, decoder.values);
    }
    Ok(has_type)
}

fn event_type(decoder: &mut Decoder) -> Result<EventType, Flaw> {
    let name = decoder.value()?;
    decoder.values.as_text(name).and_then(|name| EventType::named(name.as_bytes())).ok_or(Flaw::NotAnEvent)
}

fn event_value(decoder: &mut Decoder, saved: &mut Saved) -> Result<(), Flaw> {
    let kind = decoder.open_struct()?;
    saved.is_tuple = kind.is_some_and(|kind| kind.tag == Tag::MapEntry);
    saved.event.value = match kind {
        Some(kind) => decoder.fields(kind)?,
        None => decoder.value()?,
    };
    Ok(())
}

/// A history under construction.
pub(super) struct Joiner {
    values: Values,
    pairing: Pairing,
    steps: Vec<Step>,
    /// How many events it has.
    pub(super) count: u64,
    /// Whether tuples are split into a key and a value. The first operation decides.
    splits_tuples: Option<bool>,
    /// Set if the first operation had a tuple and a later one has none. Further events are then only counted, and the
    /// caller must start again with `Joiner::keeping_tuples`.
    pub(super) has_mixed_tuples: bool,
}

impl Default for Joiner {
    fn default() -> Joiner {
        let (values, steps) = Default::default();
        Joiner { values, pairing: faults::pairing(), steps, count: 0, splits_tuples: None, has_mixed_tuples: false }
    }
}

impl Joiner {
    /// One that leaves tuples as the pairs that they are in EDN.
    pub(super) fn keeping_tuples() -> Joiner {
        Joiner { splits_tuples: Some(false), ..Joiner::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.pairing.bytes() + self.values.bytes()
    }

    pub(super) fn add(&mut self, part: &Part) -> Result<(), Malformed> {
        for saved in &part.events {
            self.count += 1;
            let mut event = saved.event;
            // The line that it has in `history.edn`.
            event.line = self.count as u32;
            // Jepsen wrote the events in the history's order, so treat them as if each had an `:index`.
            event.is_indexed = true;
            let speaks_for_client = matches!(event.kind, EventType::Invoke | EventType::Ok)
                && part.values.as_text(event.process) != Some("nemesis");
            if speaks_for_client && *self.splits_tuples.get_or_insert(saved.is_tuple) {
                match part.values.as_pair(event.value).filter(|_| saved.is_tuple && event.key == Value::ABSENT) {
                    Some(tuple) => [event.key, event.value] = tuple,
                    None => self.has_mixed_tuples = true,
                }
            }
            if self.has_mixed_tuples {
                continue;
            }
            for field in [&mut event.process, &mut event.f, &mut event.key, &mut event.node] {
                *field = self.values.import(&part.values, *field);
            }
            self.steps.clear();
            event.value = match self.import_steps(event.value, &part.values) {
                Some(()) => Value::ABSENT,
                None => self.values.import(&part.values, event.value),
            };
            self.pairing.add(&mut event, &self.steps, &mut self.values)?;
        }
        Ok(())
    }

    /// `None` unless `value` is a transaction.
    fn import_steps(&mut self, value: Value, source: &Values) -> Option<()> {
        let View::List(steps @ [_, ..]) = source.view(value) else { return None };
        for &step in steps {
            let Step { kind, key, value } = Step::parse(step, source)?;
            self.steps.push(Step {
                kind,
                key: self.values.import(source, key),
                value: self.values.import(source, value),
            });
        }
        Some(())
    }

    pub(super) fn finish(self) -> History {
        let mut history = self.pairing.finish(self.values);
        history.header.keys_split = self.splits_tuples == Some(true);
        history
    }
}
