//! Tests the hints of the model that a history would be checked against.

use super::{Options, Posed, pose};
use crate::check::model::{FalseHint, HintsTested};
use crate::check::workload::Registry;
use crate::kernel::history::History;

impl Registry {
    /// Tests the hints of the model that `options` or the history name.
    #[doc(hidden)]
    pub fn test_hints(&self, history: History, options: &Options) -> Result<HintsTested, FalseHint> {
        let Posed { history, question, .. } = pose(history, options, self);
        let workload = question.ok().map(|question| question.workload.value);
        match workload.as_ref().and_then(|workload| Some((workload.hints?, &workload.specification))) {
            Some((hints, entry)) => hints.test(entry, &history),
            None => Err(FalseHint { method: "parse", why: "no model of an object fits the history".into() }),
        }
    }
}
