//! One way to check a history, whether or not its model is a script.

use super::Script;
use crate::check::analysis::{self, Answered, Options, Posed};
use crate::check::outcome::Conclusion;
use crate::check::workload::Registry;
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::history::{Header, History};
use crate::kernel::model::Mistake;
use crate::kernel::verdict::Malformed;

/// The script that a history's header holds, if it holds one. Each method takes the models that there are without it.
#[derive(Debug)]
pub struct Scripting(Result<Option<Script>, Mistake>);

impl Scripting {
    /// Loads the script in `header`, unless `options` name another model.
    pub fn of(header: &Header, options: &Options, limits: Limits, others: &Registry) -> Scripting {
        let is_wanted = options.model.is_none() || options.model == header.model;
        let named = header.model.as_deref().zip(header.own_script()).filter(|_| is_wanted);
        Scripting(named.map(|(name, source)| Script::load(name, source, limits, others)).transpose())
    }

    /// Why the script could not be loaded, if it could not.
    pub fn mistake(&self) -> Option<&Mistake> {
        self.0.as_ref().err()
    }

    /// The models that can be named.
    pub fn registry<'a>(&'a self, others: &'a Registry) -> &'a Registry {
        if let Ok(Some(script)) = &self.0 { script.registry() } else { others }
    }

    /// See [`analysis::pose`].
    pub fn pose(&self, history: History, options: &Options, others: &Registry) -> Posed {
        if let Ok(Some(script)) = &self.0 {
            return script.pose(history, options);
        }
        let mut posed = analysis::pose(history, options, others);
        if let Some(mistake) = self.mistake() {
            posed.question = Err(Conclusion::Error(Malformed::new(1, &mistake.0)));
        }
        posed
    }

    /// See [`Posed::answer`].
    pub fn answer(&self, posed: Posed, options: &Options, others: &Registry, budget: &Budget) -> Answered {
        match &self.0 {
            Ok(Some(script)) => script.answer(posed, options, budget),
            _ => posed.answer(others, budget),
        }
    }
}
