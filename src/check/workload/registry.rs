//! The workloads that can be named.

use std::sync::Arc;

use super::{BUILT_IN, Fit, Survey, Workload};
use crate::check::model::{Custom, Hints, Model, hints_of};
use crate::kernel;
use crate::kernel::history::{Dialect, History, Level};
use crate::kernel::model::{Catalogue, Entry};
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

/// The models that can be named. `Registry::default()` holds the built-in ones.
#[derive(Clone)]
pub struct Registry {
    workloads: Vec<Arc<Workload>>,
    built_in: Vec<Arc<Workload>>,
    catalogue: Catalogue,
}

impl Default for Registry {
    fn default() -> Self {
        // A format's own meaning of a name comes before the general one.
        let variants = [
            Workload::named_only(
                kernel::objects::lincheck_counter(),
                hints_of::<kernel::objects::register::BestWins>(),
                "",
            ),
            Workload::named_only(kernel::objects::lincheck_set(), hints_of::<kernel::objects::set::SmallSet>(), ""),
            Workload::named_only(kernel::objects::historycheck_or_set(), hints_of::<kernel::objects::set::OrSet>(), ""),
        ];
        let workloads: Vec<_> =
            variants.into_iter().chain(BUILT_IN.iter().map(|workload| workload())).map(Arc::new).collect();
        Registry { built_in: workloads.clone(), workloads, catalogue: Catalogue::default() }
    }
}

impl Registry {
    /// Adds a model of your own, at the levels `linearizable` and `sequential`. It replaces any of that name.
    pub fn register(&mut self, name: &str, summary: &str, model: impl Model) -> &mut Registry {
        self.register_specification(name, summary, Custom(model))
    }

    /// The same for a specification that is not written as a [`Model`]. Its `impl Hints` may be empty.
    pub(crate) fn register_specification<S: Hints>(&mut self, name: &str, summary: &str, model: S) -> &mut Registry {
        let specification = Entry::custom(name, model);
        self.catalogue.add(specification.clone());
        self.workloads.retain(|workload| workload.name() != name);
        self.workloads.push(Arc::new(Workload::named_only(specification, hints_of::<S>(), summary)));
        self
    }

    /// Adds a rule about whole histories, in place of any model of that name.
    pub(crate) fn register_rule(
        &mut self,
        name: &str,
        summary: &str,
        rule: Arc<dyn kernel::rules::custom::CustomRule>,
    ) {
        let specification = Entry::of_custom_rule(name, rule);
        self.catalogue.add(specification.clone());
        self.workloads.retain(|workload| workload.name() != name);
        self.workloads.push(Arc::new(Workload::of_invariant(specification, summary)));
    }

    /// The specifications alone, which is all that checking a proof needs.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// Every workload, without the other formats' variants.
    #[doc(hidden)]
    pub fn workloads(&self) -> impl Iterator<Item = &Arc<Workload>> {
        self.workloads.iter().filter(|workload| workload.specification.dialect.is_none())
    }

    /// The workload that `name` means in files of `dialect`.
    pub(crate) fn get(&self, name: &str, dialect: Dialect) -> Result<&Arc<Workload>, Undecided> {
        let found = self.workloads.iter().find(|workload| workload.specification.answers_to(name, dialect));
        let found = found.or_else(|| self.workloads().find(|workload| workload.aliases.contains(&name)));
        found.ok_or_else(|| {
            let nearest = self.workloads().min_by_key(|workload| strsim::damerau_levenshtein(workload.name(), name));
            let nearest = nearest.map_or("", |workload| workload.name());
            Undecided::new(Reason::UnsupportedWorkload, format!("there is no model {name:?}; the nearest is {nearest}"))
        })
    }

    /// Whether `workload` is one of ours, and not a model of the user's own.
    pub(crate) fn is_built_in(&self, workload: &Arc<Workload>) -> bool {
        self.built_in.iter().any(|ours| Arc::ptr_eq(ours, workload))
    }

    /// The workload that a history's header names.
    pub(crate) fn of(&self, history: &History) -> Option<&Arc<Workload>> {
        self.get(history.header.model.as_deref()?, history.header.dialect).ok()
    }

    /// The workload of a history that names none, and why.
    pub(crate) fn recognise(&self, survey: &Survey) -> Result<(&Arc<Workload>, String), Undecided> {
        // Look for a shipped script first. One of their workloads has a register's functions, and would otherwise be
        // taken for a register and fail.
        if let Some(undecided) = super::shipped::refer_to_a_script(survey) {
            return Err(undecided);
        }
        for workload in self.workloads() {
            match (workload.recognise)(survey) {
                Fit::No => {}
                Fit::Yes(why) => return Ok((workload, why)),
                Fit::Ambiguous(undecided) => return Err(undecided),
            }
        }
        Err(Registry::nothing_fits(&survey.describe()))
    }

    /// The answer for a history that is of no known workload.
    pub(crate) fn nothing_fits(why: &str) -> Undecided {
        Undecided::new(Reason::UnsupportedWorkload, format!("no model fits: {why}"))
            .or(Remedy::change(Setting::Model).when("if one does, or write your own as a Starlark script"))
    }

    /// The workload `name`, if it exists and has each of `levels`.
    pub(crate) fn supporting(&self, name: &str, levels: &[Level]) -> Result<&Arc<Workload>, Undecided> {
        let workload = self.get(name, Dialect::Jepsen)?;
        match levels.iter().find(|level| !workload.levels().contains(level)) {
            Some(level) => Err(Undecided::foreign_level(level, name, workload.levels())),
            None => Ok(workload),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_knows_every_workload_and_no_other() {
        let registry = Registry::default();
        let mut workloads: Vec<&str> = registry.workloads.iter().map(|workload| workload.name()).collect();
        let mut specified: Vec<&str> = registry.catalogue.entries().iter().map(|entry| &*entry.name).collect();
        workloads.sort_unstable();
        specified.sort_unstable();
        assert_eq!(workloads, specified);
    }

    #[test]
    fn every_object_has_the_hints_of_its_own_specification() {
        for workload in &Registry::default().workloads {
            let entry = &workload.specification;
            let is_object = entry.family == kernel::model::Family::Object;
            assert_eq!(workload.hints.map(|hints| hints.are_for(entry)), is_object.then_some(true), "{workload:?}");
        }
    }
}
