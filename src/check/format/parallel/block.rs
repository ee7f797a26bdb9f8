//! A stretch of events that is scanned apart from the rest of its file, so that several can be scanned at once.

use crate::kernel::events::maps::{Item, MapReader, Place};
use crate::kernel::events::{Event, EventType, maps};
use crate::kernel::history::Step;
use crate::kernel::text::layout::Layout;
use crate::kernel::text::scan::Scanner;
use crate::kernel::value::Scratch;
use crate::kernel::verdict::Malformed;

/// A piece of the file that was cut at line ends, and so is probably whole events. If a scan confirms that, it also
/// holds the events.
#[derive(Default)]
pub(crate) struct Block {
    pub text: Vec<u8>,
    pub first_line: u32,
    events: Vec<ScannedEvent>,
    steps: Vec<Step>,
    /// The block's own table of interned values. Its handles are translated to the history's when the block is added.
    values: Scratch,
    /// Whether a scan has found the text to be whole events and nothing else.
    is_scanned: bool,
}

/// An event, with the lengths of its block's `steps` and `values` just after it was scanned. What lies between the
/// previous event's lengths and these belongs to it.
struct ScannedEvent {
    event: Event,
    step_count: u32,
    entry_count: u32,
}

/// What scanning a block needs to know of the file around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Surroundings {
    /// Whether the events are in one list or simply follow one another.
    place: Place,
    /// Whether the file has histsweep's header. Only then are tagged values such as `{"#set": …}` decoded.
    has_header: bool,
}

impl Block {
    /// Scans the text as if it began right after an event. On any error the block stays unscanned, and the main reader
    /// scans it again and reports the error.
    pub fn scan<const JSON: bool>(&mut self, around: Surroundings) {
        self.events.clear();
        self.steps.clear();
        let mut scanner = Scanner::<JSON>::new(&self.text, self.first_line, self.values.clear());
        scanner.tagged = around.has_header;
        let (mut place, mut layout, mut steps) = (around.place, Layout::default(), Vec::new());
        while !scanner.at_end() {
            self.events.push(ScannedEvent { event: Event::new(EventType::Info, 0), step_count: 0, entry_count: 0 });
            let scanned = self.events.last_mut().expect("it was just added");
            let Ok(Item::Event) = maps::item(&mut scanner, &mut place, &mut layout, &mut scanned.event, &mut steps)
            else {
                return;
            };
            self.steps.append(&mut steps);
            scanned.step_count = self.steps.len() as u32;
            scanned.entry_count = scanner.values.entry_count() as u32;
        }
        // The block's table does not deduplicate lists, so it cannot detect a repeated map key that is a collection.
        // Leave such a block to the main reader.
        self.is_scanned = !self.values.has_compound_key();
    }
}

impl MapReader {
    /// What a helper needs to scan the next block. `None` unless the reader stands between two events, and not before
    /// the first or after the list's closing bracket.
    pub fn surroundings(&self) -> Option<Surroundings> {
        let is_among_events = matches!(self.place, Place::Sequence | Place::List { first: false, .. });
        is_among_events.then_some(Surroundings { place: self.place, has_header: self.has_header })
    }

    /// Adds the events of the file's next block, and scans it here if no helper has. If the block was cut inside an
    /// event, returns the offset and line at which the unread part begins.
    pub fn add_block<const JSON: bool>(&mut self, block: &mut Block) -> Result<Option<(usize, u32)>, Malformed> {
        if std::mem::take(&mut block.is_scanned) {
            return self.add_scanned(block).map(|()| None);
        }
        let (at, line) = self.read_items::<JSON>(&block.text, block.first_line, false)?;
        Ok((at < block.text.len()).then_some((at, line)))
    }

    /// Adds the events that a helper scanned. Values are interned event by event, so they get the same handles as if
    /// one thread had read the file.
    fn add_scanned(&mut self, Block { events, steps, values, .. }: &mut Block) -> Result<(), Malformed> {
        let mut first_step = 0;
        for ScannedEvent { event, step_count, entry_count } in events {
            values.carry_over(*entry_count as usize, &mut self.values);
            let steps = &mut steps[first_step..*step_count as usize];
            for step in steps.iter_mut() {
                step.key = values.carried(step.key);
                step.value = values.carried(step.value);
            }
            for field in [&mut event.process, &mut event.f, &mut event.key, &mut event.value, &mut event.node] {
                *field = values.carried(*field);
            }
            event.overlap = event.overlap.map(|overlap| values.carried(overlap));
            self.pairing.add(event, steps, &mut self.values)?;
            first_step = *step_count as usize;
        }
        Ok(())
    }
}
