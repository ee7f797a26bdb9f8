//! A stretch of events that is scanned apart from the rest of its file, so that several can be scanned at once.

use super::layout::Layout;
use super::maps::{self, Item, MapReader, Place};
use super::{Event, EventType};
use crate::kernel::history::Step;
use crate::kernel::text::scan::Scanner;
use crate::kernel::value::{Translation, Values};
use crate::kernel::verdict::Malformed;

/// A block's table of values lasts from one text to the next, since most values recur, until it no longer fits a cache.
const MOST_TABLE_BYTES: usize = 1 << 20;

/// Some text that is thought to be whole events, and those events once it has been scanned.
#[derive(Default)]
pub(crate) struct Block {
    pub text: Vec<u8>,
    pub first_line: u32,
    /// Each with the end of its steps.
    events: Vec<(Event, u32)>,
    steps: Vec<Step>,
    values: Values,
    translation: Translation,
    /// Whether the text was whole events and nothing else.
    is_whole: bool,
}

/// What scanning a block needs to know of the file around it.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings {
    place: Place,
    has_header: bool,
}

impl Block {
    /// Scans the text, which must begin right after an event.
    pub fn scan<const JSON: bool>(&mut self, around: Surroundings) {
        if self.values.bytes() > MOST_TABLE_BYTES {
            self.values = Values::default();
            self.translation = Translation::default();
        }
        self.events.clear();
        self.steps.clear();
        let mut scanner = Scanner::<JSON>::new(&self.text, self.first_line, &mut self.values);
        scanner.tagged = around.has_header;
        let (mut place, mut layout, mut steps) = (around.place, Layout::default(), Vec::new());
        let mut event = Event::new(EventType::Info, 0);
        self.is_whole = false;
        while !scanner.at_end() {
            let Ok(Item::Event) = maps::item(&mut scanner, &mut place, &mut layout, &mut event, &mut steps) else {
                return;
            };
            self.steps.append(&mut steps);
            self.events.push((event, self.steps.len() as u32));
        }
        self.is_whole = true;
    }

    /// Whether the scan found whole events and nothing else. If so, the next block begins right after an event too.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }
}

impl MapReader {
    /// `None` unless the reader has stopped right after an event.
    pub fn surroundings(&self) -> Option<Surroundings> {
        let is_among_events = matches!(self.place, Place::Sequence | Place::List { first: false, .. });
        is_among_events.then_some(Surroundings { place: self.place, has_header: self.has_header })
    }

    /// Adds the events of the file's next block, which must be whole.
    pub fn add_block(&mut self, block: &mut Block) -> Result<(), Malformed> {
        let Block { events, steps, values, translation, .. } = block;
        translation.catch_up(values, &mut self.values);
        for step in steps.iter_mut() {
            step.key = translation.of(step.key);
            step.value = translation.of(step.value);
        }
        let mut start = 0;
        for (event, end) in events {
            for field in [&mut event.process, &mut event.f, &mut event.key, &mut event.value, &mut event.node] {
                *field = translation.of(*field);
            }
            event.overlap = event.overlap.map(|overlap| translation.of(overlap));
            self.pairing.add(event, &steps[start..*end as usize], &mut self.values)?;
            start = *end as usize;
        }
        Ok(())
    }
}
