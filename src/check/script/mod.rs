//! Models, rules and adapters written in Starlark.
//!
//! | File | Job |
//! |---|---|
//! | `program`, `builtins` | Loads a script, and calls its functions within limits |
//! | `datum`, `convert`, `display`, `fields` | The values that go in and come out |
//! | `order` | Finds out whether the order of a dict matters to the script |
//! | `partition` | Finds the object that each operation acts on |
//! | `model`, `memo` | Makes a specification of `step` |
//! | `effects`, `probe` | Find out what each operation does, so that a script needs fewer hints |
//! | `rule` | Makes a rule about whole histories of `check` |
//! | `adapter` | Makes operations of a file's records with `adapt` |

mod adapter;
mod builtins;
mod convert;
mod datum;
mod display;
mod effects;
mod fields;
mod memo;
mod model;
mod order;
mod partition;
mod probe;
mod program;
mod rule;
mod scripting;

use std::sync::Arc;

use super::analysis::{self, Answered, Options, Posed};
use super::workload::Registry;
use crate::check::outcome::Conclusion;
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::history::History;
use crate::kernel::model::Mistake;
use crate::kernel::verdict::Verdict;
pub use adapter::{Adapter, Threads};
use model::{Machine, Scripted};
use program::{Loaded, Program};
use rule::Rule;
pub use scripting::Scripting;

/// A script that is ready to check one history.
pub struct Script {
    name: String,
    source: String,
    /// `None` for a rule.
    machine: Option<Arc<Machine>>,
    registry: Registry,
}

impl Script {
    /// Runs the top level of `source`. The model is added to `others` as `name`, and each call of it keeps to `limits`.
    pub fn load(name: &str, source: &str, limits: Limits, others: &Registry) -> Result<Script, Mistake> {
        let script = Loaded::of(name, source, limits)?;
        if Rule::is_defined_by(&script) {
            let mut registry = others.clone();
            registry.register_rule(name, "a script", Arc::new(Rule::of(script)?));
            return Ok(Script { name: name.into(), source: source.into(), machine: None, registry });
        }
        let machine = Arc::new(Machine::new(Program::of(script)?, limits));
        let registry = with_model(others, name, Scripted { machine: machine.clone(), uses_hints: true });
        Ok(Script { name: name.into(), source: source.into(), machine: Some(machine), registry })
    }

    /// The models that can be named, this one among them.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// As [`analysis::pose`]. The header then holds the script, and each operation has its partition for a key.
    pub fn pose(&self, mut history: History, options: &Options) -> Posed {
        history.header.model = Some(self.name.clone());
        history.header.script = Some(self.source.clone());
        let mut posed = analysis::pose(history, options, &self.registry);
        if posed.question.is_ok()
            && let Some(machine) = &self.machine
            && let Err(malformed) = partition::assign_objects(&mut posed.history, &machine.program)
        {
            posed.question = Err(Conclusion::Error(malformed));
        }
        posed
    }

    /// As [`Posed::answer`].
    ///
    /// A false hint cannot make a history pass, since the kernel runs the witness through `step`. It could hide the one
    /// legal order, so a violation that was found with the script's hints is decided again without them.
    pub fn answer(&self, posed: Posed, options: &Options, budget: &Budget) -> Answered {
        let hinted = posed.answer(&self.registry, budget);
        let is_violated = hinted.analysis.results.iter().any(|result| result.verdict() == Verdict::Violation);
        let Some(machine) = self.machine.as_ref().filter(|machine| is_violated && machine.has_relied_on_hints()) else {
            return hinted;
        };
        let plain = with_model(&self.registry, &self.name, Scripted { machine: machine.clone(), uses_hints: false });
        let mut again = analysis::pose(hinted.history, options, &plain).answer(&plain, budget);
        // The second check may have settled on another order of equal times, which the first's findings do not fit.
        let is_same_history = !again.history.gaps.tie_order_is_guessed;
        for (result, first) in again.analysis.results.iter_mut().zip(hinted.analysis.results) {
            // The hints let the engine say better what went wrong.
            if is_same_history && (result.verdict() == first.verdict() || first.verdict() == Verdict::Consistent) {
                *result = first;
            }
        }
        again.analysis.question = hinted.analysis.question;
        again
    }
}

impl std::fmt::Debug for Script {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.name)
    }
}

fn with_model(others: &Registry, name: &str, model: Scripted) -> Registry {
    let mut registry = others.clone();
    registry.register_specification(name, "a script", model);
    registry
}
