//! What a workload assumes where nothing is stated, and the other *readings* of a history: interpretations of it under
//! another assumption, such as another initial value.
//!
//! `analysis/assumptions.rs` checks the other reading, and says what follows if the two verdicts disagree.

use super::Question;
use crate::check::outcome::LevelResult;
use crate::kernel::history::{Header, History};
use crate::kernel::verdict::{Anomaly, Undecided};

/// A reading that can only add a remark to the verdict is tried on histories up to this size.
const MOST_OPERATIONS_FOR_A_REMARK: usize = 100_000;

/// Something that is taken for granted unless it is stated.
#[derive(Clone, Copy)]
pub struct Assumption {
    /// Gives another way to read the history, if the question leaves room for one.
    pub(crate) find: fn(&Inquiry) -> Option<Alternative>,
    /// Whether a pass can rest on it, and not only a violation.
    pub(crate) doubts_passes: bool,
    /// Records the assumption in a violation's header. Without that, a counterexample that is checked alone could be
    /// doubted again, having lost the operations that settled the doubt.
    pub(crate) state: fn(&mut Header),
}

impl Assumption {
    pub(crate) const fn new(find: fn(&Inquiry) -> Option<Alternative>) -> Assumption {
        Assumption { find, doubts_passes: false, state: |_| {} }
    }

    pub(crate) const fn doubting_passes(self) -> Assumption {
        Assumption { doubts_passes: true, ..self }
    }

    pub(crate) const fn stated_by(self, state: fn(&mut Header)) -> Assumption {
        Assumption { state, ..self }
    }
}

/// A question with its answer so far, in which to look for another reading.
pub(crate) struct Inquiry<'a> {
    pub history: &'a History,
    pub question: &'a Question,
    pub results: &'a [LevelResult],
    /// Tells whether another reading passes where the history fails, or the reverse.
    pub differs: &'a dyn Fn(&History) -> bool,
}

impl Inquiry<'_> {
    pub fn has_violation(&self) -> bool {
        self.results.iter().any(LevelResult::is_violation)
    }

    pub fn has_found(&self, anomaly: Anomaly) -> bool {
        self.results.iter().any(|result| result.has_found(anomaly))
    }

    /// Whether to try a reading that nothing in the history points to. That costs a copy of the history, so a large one
    /// is tried only if the run's checker passed it, when the reading could change the verdict.
    pub fn is_worth_a_guess(&self) -> bool {
        self.question.run_passed || self.history.ops.len() <= MOST_OPERATIONS_FOR_A_REMARK
    }

    /// Whether `other` passes where the history fails, or the reverse.
    pub fn would_differ(&self, other: &History) -> bool {
        (self.differs)(other)
    }
}

/// Another way to read a history than the one that was assumed.
#[derive(Debug)]
pub(crate) struct Alternative {
    /// The history read that way, with the question in its header. `None` if that reading cannot be checked.
    pub(crate) history: Option<History>,
    /// What to say if the two readings disagree.
    pub(crate) doubt: Undecided,
    /// Whether the history itself points to it.
    pub(crate) is_indicated: bool,
}

impl Alternative {
    pub fn new(history: History, doubt: Undecided) -> Alternative {
        Alternative { history: Some(history), doubt, is_indicated: false }
    }

    /// A reading that the history points to but that cannot be checked, so the verdict in doubt becomes `unknown`.
    pub fn undecidable(doubt: Undecided) -> Alternative {
        Alternative { history: None, doubt, is_indicated: true }
    }

    /// The same, where the history itself points to it.
    pub fn indicated(self) -> Alternative {
        Alternative { is_indicated: true, ..self }
    }
}
