//! The outcomes of the steps that a script has already taken.
//!
//! The search, the proof checker and reduction take many of the same steps, and a lookup is far cheaper than a call.

use foldhash::HashMap;

use super::datum::Datum;
use super::program::Outcomes;

/// What a table takes for an entry, beside the bytes of a state.
const BYTES_PER_ENTRY: usize = 96;

/// Remembers steps until they fill its share of the memory, and then starts again.
pub(super) struct Memo {
    /// Each state that a step began in or led to, with a number.
    states: HashMap<Datum, u32>,
    /// By the numbers of the state and of the operation.
    steps: HashMap<(u32, usize), Outcomes>,
    bytes: usize,
    most_bytes: usize,
}

impl Memo {
    pub fn new(most_bytes: usize) -> Memo {
        Memo { states: HashMap::default(), steps: HashMap::default(), bytes: 0, most_bytes }
    }

    pub fn recall(&self, state: &Datum, operation: usize) -> Option<Outcomes> {
        self.steps.get(&(*self.states.get(state)?, operation)).cloned()
    }

    /// Also puts in place of each outcome the equal state that is already held, so that only one copy is kept.
    pub fn remember(&mut self, state: &Datum, operation: usize, outcomes: &mut Outcomes) {
        if self.bytes > self.most_bytes {
            *self = Memo::new(self.most_bytes);
        }
        let number = self.hold(&mut state.clone());
        for outcome in outcomes.iter_mut().filter(|outcome| *outcome != state) {
            self.hold(outcome);
        }
        self.steps.insert((number, operation), outcomes.clone());
        self.bytes += BYTES_PER_ENTRY;
    }

    fn hold(&mut self, state: &mut Datum) -> u32 {
        let next_number = self.states.len() as u32;
        let entry = self.states.entry(state.clone());
        state.clone_from(entry.key());
        *entry.or_insert_with(|| {
            self.bytes += BYTES_PER_ENTRY + state.as_bytes().len();
            next_number
        })
    }
}
