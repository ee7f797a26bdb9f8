//! Workloads. Each is one value, in the file of its family.
//!
//! To add one, write its specification or rule in the kernel. Then write its [`Workload`] in a file here, with its hints if
//! it is an object, and name it among the modules and in `BUILT_IN` below.

mod assumption;
mod bank;
mod causal_reverse;
mod container;
mod counter;
mod decide;
mod dirty_reads;
mod echo;
mod etcd;
mod flag;
mod g2;
mod growing_set;
mod kafka;
mod kv;
mod lock;
mod long_fork;
mod multi_register;
mod owned_lock;
mod question;
mod queue;
mod ranked_register;
mod register;
mod register_readings;
mod registry;
mod relatives;
mod sequential_keys;
mod set;
mod shipped;
mod simulate;
mod statement;
mod survey;
mod transactions;
mod unique_ids;
mod versioned_register;

use std::borrow::Cow;
use std::fmt;

use crate::check::generate::Generator;
use crate::check::model::{HintedHistory, ModelHints};
use crate::kernel::history::{History, Level};
use crate::kernel::model::{Entry, ParseError};
use crate::kernel::rules::Rule;

pub use assumption::Assumption;
pub(crate) use assumption::{Alternative, Inquiry};
pub(crate) use decide::object_outcome;
pub use question::{Levels, Question, Source, Sourced};
pub use registry::Registry;
pub use simulate::generate;
pub use statement::Statement;
pub use survey::{Fit, Survey};
pub(crate) use transactions::unknown_step;

/// The built-in workloads. Where two recognise a history, it is the earlier one's.
const BUILT_IN: &[fn() -> Workload] = &[
    register::plain,
    register::with_cas,
    register::keyed,
    multi_register::workload,
    versioned_register::workload,
    ranked_register::greatest,
    ranked_register::least,
    ranked_register::latest,
    flag::workload,
    kv::workload,
    register::map,
    ranked_register::latest_by_key,
    set::plain,
    growing_set::workload,
    set::two_phase,
    set::last_writer,
    set::observed_remove,
    set::multiset,
    counter::growing,
    counter::signed,
    queue::ordered,
    queue::unordered,
    container::bounded_queue,
    container::stack,
    container::deque,
    g2::workload,
    container::priority_queue,
    lock::mutex,
    lock::semaphore,
    lock::readers_writer,
    owned_lock::plain,
    owned_lock::reentrant,
    owned_lock::fenced,
    transactions::list_append,
    transactions::rw_register,
    bank::workload,
    unique_ids::workload,
    long_fork::workload,
    etcd::workload,
    echo::workload,
    sequential_keys::workload,
    causal_reverse::workload,
    dirty_reads::workload,
    kafka::workload,
    transactions::ordered_map,
];

/// What a run's statement means for one workload.
#[derive(Default)]
pub struct Claims {
    /// The level that its checker was to hold it to.
    pub level: Option<Level>,
    /// The initial value that its settings amount to, as JSON.
    pub initial: Option<String>,
}

/// All that is particular to one kind of test.
pub struct Workload {
    /// Its name, its levels, and what the kernel holds its proofs to.
    pub specification: Entry,
    /// What the engines may assume of the specification of an object: `hints_of::<ItsType>()`.
    pub hints: Option<ModelHints>,
    /// What suites and other checkers call it. Each can be given in place of its name.
    pub aliases: &'static [&'static str],
    /// Its operations, in a line.
    pub summary: Cow<'static, str>,
    /// Whether a history that names no workload is one of these.
    pub recognise: fn(&Survey) -> Fit,
    /// The level and initial value that a run's own files imply. Isolation levels are not read here, but in
    /// `analysis/levels.rs`, in one way for all transactional workloads.
    pub claims: fn(&Statement) -> Claims,
    /// The level that Jepsen's tests claim for a history of it.
    pub default_level: fn(&History) -> Level,
    /// What is taken for granted where nothing is stated, and what else a history may then mean.
    pub assumptions: &'static [Assumption],
    /// What `gen` and `selfcheck` simulate.
    pub generator: Option<Generator>,
}

impl Workload {
    /// A model that is checked only where it is named, and has no generator.
    fn named_only(specification: Entry, hints: Option<ModelHints>, summary: &str) -> Workload {
        Workload {
            specification,
            hints,
            aliases: &[],
            summary: summary.to_owned().into(),
            recognise: only_by_name,
            claims: claims_nothing,
            default_level: linearizable,
            assumptions: &[],
            generator: None,
        }
    }

    /// A workload that has a rule of its own and no model.
    fn of_invariant(specification: Entry, summary: &str) -> Workload {
        Workload { default_level: invariant, ..Workload::named_only(specification, None, summary) }
    }

    /// The name in options, headers and tables.
    pub fn name(&self) -> &str {
        &self.specification.name
    }

    /// The levels that it can be checked at, strongest first.
    pub fn levels(&self) -> &'static [Level] {
        self.specification.levels
    }

    /// The default level of a history that gives no sign of another.
    pub fn usual_level(&self) -> Level {
        (self.default_level)(&History::default())
    }

    /// The history as the engines take it; `None` unless the workload is an object.
    pub(crate) fn apply<'a>(&'a self, history: &'a History) -> Option<Result<HintedHistory<'a>, ParseError>> {
        self.hints.map(|hints| hints.apply(&self.specification, history))
    }

    /// The rule whose scan decides `level`, if one does.
    pub(crate) fn scan_at(&self, level: Level) -> Option<&'static Rule> {
        self.specification.rule(level)
    }
}

impl fmt::Debug for Workload {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// For a workload that is never recognised, because its histories look like those of a more common one.
fn only_by_name(_: &Survey) -> Fit {
    Fit::No
}

fn claims_nothing(_: &Statement) -> Claims {
    Claims::default()
}

fn linearizable(_: &History) -> Level {
    Level::Linearizable
}

fn invariant(_: &History) -> Level {
    Level::Invariant
}
