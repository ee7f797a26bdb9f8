//! Decides the rest of a history or a part of it, and tells a new finding from a repeat of an earlier one.
//!
//! Tickets match signatures, so only the first finding of each signature is kept. An engine names a finding by the
//! operation that stopped its search, and the counterexample may show a better name. So a finding whose signature is
//! new or vague is reduced before it is counted as new.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::Further;
use super::blame::is_same;
use super::objects::Objects;
use crate::check::engine::{etcd, transaction};
use crate::check::explain::quote::original_of;
use crate::check::explain::reduce_and_retell;
use crate::check::outcome::{Conclusion, Finding};
use crate::check::reduce::Reduction;
use crate::check::workload::{Registry, Workload, object_outcome};
use crate::kernel;
use crate::kernel::budget::Budget;
use crate::kernel::etcd::{Record, Writers};
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::{Family, ParseError, Unfit};
use crate::kernel::objects::ObjectStep;
use crate::kernel::value::Value;
use crate::kernel::verdict::{
    Anomaly, Derivation, Malformed, Reason, Rejected, RestDerivation, SetAside, Undecided, Verdict,
};
use crate::kernel::verify;

/// Some operations of the whole history, at the positions that they have there.
pub(super) struct Part {
    pub history: History,
    /// How the kernel derives it from the whole history. A window has no recipe, so a finding in one is never accepted
    /// as new: it can only be a repeat.
    pub recipe: Option<Recipe>,
}

pub(super) struct Recipe {
    pub aside: SetAside,
    /// The reduction steps that are applied once `aside` has been removed.
    pub steps: Vec<ObjectStep>,
}

/// What became of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Taken {
    SetAside,
    /// All that it blames had been set aside already.
    NoChange,
    /// Its signature is new, and it was found in a part that has no recipe.
    Unconfirmed,
}

/// What has happened since the last `take_news`: whether a new signature was found, and whether an update was set aside
/// and so became pending.
#[derive(Clone, Copy, Default)]
pub(super) struct News {
    pub has_signature: bool,
    pub has_pending_update: bool,
}

/// The work on the rest of one history at one level.
pub(super) struct Search<'a> {
    pub whole: &'a History,
    pub workload: &'a Workload,
    pub level: Level,
    pub budget: &'a Budget,
    /// Only at a level that orders the operations on objects.
    pub objects: Option<Rc<Objects<'a>>>,
    registry: &'a Registry,

    pub aside: SetAside,
    /// An update whose result is set aside is pending, so it could explain any later operation. This maps it to the
    /// first operation that it should no longer be allowed to explain.
    pub excuses_until: HashMap<OpId, OpId>,
    /// Each key and element that [`SetAside::list_elements`] names.
    pub struck: HashSet<[Value; 2]>,
    /// The culprits for which an element has been set aside.
    pub blamed_once: HashSet<OpId>,
    /// Each key whose windows have all passed, from its first operation to its last, with the size of those windows.
    pub cleared: HashSet<(Value, usize)>,
    signatures: HashSet<String>,
    pub further: Vec<Further>,
    pub news: News,
}

impl<'a> Search<'a> {
    pub fn new(
        whole: &'a History,
        workload: &'a Workload,
        level: Level,
        objects: Option<Objects<'a>>,
        registry: &'a Registry,
        budget: &'a Budget,
    ) -> Search<'a> {
        Search {
            whole,
            workload,
            level,
            budget,
            objects: objects.map(Rc::new),
            registry,
            aside: SetAside::default(),
            excuses_until: HashMap::default(),
            struck: HashSet::default(),
            blamed_once: HashSet::default(),
            cleared: HashSet::default(),
            signatures: HashSet::default(),
            further: Vec::new(),
            news: News::default(),
        }
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// The keys, as the whole history has them, of the culprits of findings about `part`.
    pub fn keys_of(&self, part: &History, findings: &[Finding]) -> Vec<Value> {
        let culprits = findings.iter().filter_map(|finding| finding.ops.last());
        let mut keys: Vec<Value> =
            culprits.map(|&id| self.whole.op(original_of(self.whole, part.op(id))).key).collect();
        keys.dedup();
        keys
    }

    /// The history without all that has been set aside.
    pub fn rest(&self) -> Result<Part, Undecided> {
        self.part(Recipe { aside: self.aside.clone(), steps: Vec::new() }).map_err(|rejected| undecided(&rejected))
    }

    pub fn part(&self, recipe: Recipe) -> Result<Part, Rejected> {
        let entry = &self.workload.specification;
        let mut history = verify::aside::apply(self.whole, entry, self.level, &recipe.aside)?;
        if !recipe.steps.is_empty() {
            history = kernel::objects::verify::apply_all(&history, entry, self.level, &recipe.steps, self.budget)?;
        }
        Ok(Part { history, recipe: Some(recipe) })
    }

    /// The engine's conclusion on at most `states`, with no proof checked.
    pub fn conclude(&self, history: &History, states: u64) -> Conclusion {
        let budget = self.budget.side(states.min(self.budget.limits().max_states.unwrap_or(u64::MAX)));
        match self.workload.specification.family {
            Family::Transaction => transaction::decide_level(history, self.level, &budget),
            Family::Etcd => match Record::of(history) {
                Ok(record) => etcd::check(&Writers::of(&record), &budget).conclusion,
                Err(malformed) => Conclusion::Error(malformed),
            },
            Family::Object => self.conclude_objects(history, &budget),
            Family::Invariant | Family::CustomRule => unreachable!("nothing is set aside where a rule decides"),
        }
    }

    fn conclude_objects(&self, history: &History, budget: &Budget) -> Conclusion {
        let unfit = |error: &ParseError| match error {
            ParseError::Op(id, Unfit::Mistake(mistake)) => {
                Conclusion::Error(Malformed::new(history.op(*id).line(), format!("the model failed: {mistake}")))
            }
            _ => Conclusion::Error(Malformed::new(1, "the operations that are left do not fit the model")),
        };
        let hinted = match self.workload.apply(history).transpose() {
            Ok(hinted) => hinted,
            Err(error) => return unfit(&error),
        };
        let conclusion = object_outcome(self.workload, history, hinted.as_ref(), self.level, true, budget).conclusion;
        // If the model's `step` raised an error, the search took that for an illegal step. The result is then
        // unreliable.
        match hinted.and_then(|hinted| hinted.parsed().mistake()) {
            Some(error) => unfit(&error),
            None => conclusion,
        }
    }

    /// As [`Self::conclude`], but a pass stands only if the kernel accepts its witness.
    pub fn conclude_with_proof(&self, history: &History) -> Conclusion {
        let conclusion = self.conclude(history, u64::MAX);
        let Conclusion::Consistent(Some(witness)) = &conclusion else { return conclusion };
        match verify::check_within(history, self.level, witness, self.registry.catalogue(), self.budget) {
            Ok(Verdict::Consistent) => conclusion,
            Ok(other) => Conclusion::Unknown(undecided(&Rejected::Invalid(format!("it shows {other}")))),
            Err(rejected) => Conclusion::Unknown(undecided(&rejected)),
        }
    }

    /// Takes the verdict's own findings. `first` is the counterexample of the first of them.
    pub fn take_reported(&mut self, findings: &[Finding], first: Option<&Reduction>) {
        let (part, shown) = first.map_or((self.whole, &findings[0]), |first| (&first.counterexample, &first.finding));
        self.signatures.insert(shown.signature.clone());
        self.set_aside_unless_scanned(part, shown);
        let recipe = Recipe { aside: SetAside::default(), steps: Vec::new() };
        for (number, finding) in findings.iter().enumerate().skip(1) {
            self.take_numbered(self.whole, Some(&recipe), finding, Some(number));
        }
    }

    /// Keeps a finding about `part` if its signature is new, and sets aside what it blames.
    pub fn take(&mut self, part: &Part, finding: &Finding) -> Taken {
        self.take_numbered(&part.history, part.recipe.as_ref(), finding, None)
    }

    /// `number` is the finding's place among the verdict's own, if it is one of them.
    fn take_numbered(
        &mut self,
        part: &History,
        recipe: Option<&Recipe>,
        finding: &Finding,
        number: Option<usize>,
    ) -> Taken {
        if self.signatures.contains(&finding.signature) && !self.is_vague(finding) {
            return self.set_aside_unless_scanned(part, finding);
        }
        // Reducing one key is enough to recognise a repeat, and a history may have thousands of keys.
        if recipe.is_some()
            && let Some((own_key, finding)) = self.on_own_key(part, finding)
        {
            let taken = self.take_numbered(&own_key, None, &finding, number);
            if taken != Taken::Unconfirmed {
                return taken;
            }
        }
        let reduction = self.reduce(part, finding);
        let (shown_in, shown) = reduction.as_ref().map_or((part, finding), |it| (&it.counterexample, &it.finding));
        let is_new = !self.signatures.contains(&shown.signature)
            && (number.is_some() || !self.is_repeat_in_disguise(shown_in, shown));
        if is_new && recipe.is_none() {
            return Taken::Unconfirmed;
        }
        let taken = self.set_aside_unless_scanned(shown_in, shown);
        if is_new || (number.is_some() && reduction.is_some()) {
            let finding = self.in_whole(shown_in, shown);
            self.signatures.insert(finding.signature.clone());
            self.news.has_signature |= is_new;
            let reduction = match (reduction, recipe) {
                (Some(reduction), Some(recipe)) if is_new => Some(self.derived_from_whole(reduction, part, recipe)),
                _ => None,
            };
            self.further.push(Further { number, finding, reduction });
        }
        taken
    }

    fn set_aside_unless_scanned(&mut self, part: &History, finding: &Finding) -> Taken {
        let is_scanned = self.level == Level::Invariant || self.workload.scan_at(self.level).is_some();
        if !is_scanned && self.set_aside(part, finding) { Taken::SetAside } else { Taken::NoChange }
    }

    /// Whether a finding says only that no order exists, where its counterexample may well say more.
    pub fn is_vague(&self, finding: &Finding) -> bool {
        match finding.anomaly {
            Anomaly::NoValidOrder => self.workload.specification.has_laws(),
            Anomaly::NoValidExecution => true,
            _ => false,
        }
    }

    /// Whether a vague finding about `counterexample` is an earlier one under another name.
    fn is_repeat_in_disguise(&self, counterexample: &History, finding: &Finding) -> bool {
        match finding.anomaly {
            _ if !self.is_vague(finding) => false,
            Anomaly::NoValidExecution => self.is_known_write_skew(counterexample),
            _ => self.is_blurred_by_what_was_set_aside(counterexample, finding),
        }
    }

    /// Where the order of a register's writes is not known, a write skew may have no one cycle to name it by. It is
    /// write skew all the same if snapshot isolation allows it.
    fn is_known_write_skew(&self, counterexample: &History) -> bool {
        let allows_write_skew = match self.level {
            Level::Serializable | Level::RepeatableRead => Level::SnapshotIsolation,
            Level::StrongSessionSerializable => Level::StrongSessionSnapshotIsolation,
            Level::StrictSerializable => Level::StrongSnapshotIsolation,
            _ => return false,
        };
        self.signatures.iter().any(|known| known.starts_with(Anomaly::G2Item.name()))
            && transaction::decide_level(counterexample, allows_write_skew, self.budget).verdict()
                == Verdict::Consistent
    }

    /// Whether a vague finding involves an update that was set aside, and blames the same function as an earlier
    /// finding. It then counts as a repeat. For example, once some acquires of a lock are pending, the next double
    /// acquire has no certain holder to conflict with, and is reported only as `no-valid-order`.
    fn is_blurred_by_what_was_set_aside(&self, counterexample: &History, finding: &Finding) -> bool {
        let function = |signature: &str| signature.split_once(": ").map(|(_, function)| function.to_owned());
        let is_set_aside = |op| self.excuses_until.contains_key(&original_of(self.whole, op));
        counterexample.ops.iter().any(is_set_aside)
            && self.signatures.iter().any(|known| function(known) == function(&finding.signature))
    }

    /// The operations on the key of a finding, with the finding in their terms, if the part has other keys too.
    ///
    /// This needs `part` to number its operations as the whole history does, which is so if it has as many.
    fn on_own_key(&self, part: &History, finding: &Finding) -> Option<(History, Finding)> {
        if self.level != Level::Linearizable || finding.proof.is_some() || part.ops.len() != self.whole.ops.len() {
            return None;
        }
        let ids = self.objects.as_ref()?.on_key(self.whole.op(*finding.ops.last()?).key);
        if ids.len() == part.ops.len() {
            return None;
        }
        let ops = finding.ops.iter().map(|id| Some(ids.binary_search(id).ok()? as OpId)).collect::<Option<_>>()?;
        let own_key = part.select(ids.iter().map(|&id| *part.op(id)));
        let key = own_key.ops[0].key.present();
        Some((own_key, Finding { ops, key, ..finding.clone() }))
    }

    /// The counterexample of a finding, if there is time for one and it shows the same fault.
    fn reduce(&self, part: &History, finding: &Finding) -> Option<Reduction> {
        self.budget.check_time().ok()?;
        let is_of_transactions = self.workload.specification.family == Family::Transaction;
        // A derivation of transactions names steps of the part.
        let source = if is_of_transactions { part } else { self.whole };
        let reduction = reduce_and_retell([source, part], self.level, finding, self.registry, self.budget).ok()?;
        // Reducing an object's history stays with one violation, though its anomaly may be renamed. So may a vague
        // finding's. Otherwise a different anomaly means that reduction drifted to another violation.
        let is_alike = reduction.finding.anomaly == finding.anomaly || self.objects.is_some() || self.is_vague(finding);
        is_alike.then_some(reduction)
    }

    fn in_whole(&self, part: &History, finding: &Finding) -> Finding {
        let ops: Vec<OpId> = finding.ops.iter().map(|&id| original_of(self.whole, part.op(id))).collect();
        let mut keys = Vec::new();
        for op in ops.iter().map(|&id| self.whole.op(id)) {
            keys.extend(op.key.present().into_iter().chain(self.whole.steps_of(op).iter().map(|step| step.key)));
        }
        let key = keys.into_iter().find(|&key| finding.key.is_some_and(|own| is_same(self.whole, key, part, own)));
        Finding { ops, key, proof: None, ..finding.clone() }
    }

    /// Makes the counterexample of a finding about `part` one that `verify` can derive from the whole history.
    fn derived_from_whole(&self, mut reduction: Reduction, part: &History, recipe: &Recipe) -> Reduction {
        if let Derivation::Object(steps) = &mut reduction.derivation {
            steps.splice(0..0, recipe.steps.iter().cloned());
        }
        if !recipe.aside.is_empty() {
            let derivation = RestDerivation { set_aside: recipe.aside.clone(), then: reduction.derivation };
            reduction.derivation = Derivation::Rest(Box::new(derivation));
        }
        for id in &mut reduction.legal_prefix {
            *id = original_of(self.whole, part.op(*id));
        }
        reduction
    }
}

fn undecided(rejected: &Rejected) -> Undecided {
    match rejected {
        Rejected::Unchecked(exhausted) => (*exhausted).into(),
        Rejected::Invalid(cause) => Undecided::new(
            Reason::InternalError,
            format!(
                "the proof checker objects: {cause}; this is a fault in histsweep or in the model, so please report it"
            ),
        ),
    }
}
