//! A script's functions, and calling them within limits.

use std::fmt::{self, Display, Formatter};
use std::sync::LazyLock;
use std::time::Instant;

use starlark::environment::{FrozenModule, Globals, Module};
use starlark::eval::Evaluator;
use starlark::syntax::{AstModule, Dialect};
use starlark::values::structs::AllocStruct;
use starlark::values::{Heap, OwnedFrozenValue, Value as Starlark};

use super::datum::Datum;
use crate::kernel::budget::Limits;
use crate::kernel::model::Mistake;

/// A script travels in the header of each history that it checks.
const MAX_SOURCE_BYTES: usize = 1 << 20;

/// The turns of loops and the calls that one call of a function may take. That is about a second, and a search makes
/// millions of calls, so a script that needs more is of no use.
pub(super) const MAX_TICKS: u64 = 10_000_000;

static GLOBALS: LazyLock<Globals> = LazyLock::new(Globals::standard);

/// What a script sees of an operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fields {
    pub f: Datum,
    pub input: Datum,
    /// `None` if it is pending.
    pub output: Option<Datum>,
    /// These two are left out for a script that never names them, so that operations which differ in no other way are
    /// one and the same to the search.
    pub key: Option<Datum>,
    pub client: Option<Datum>,
}

/// A function of the script.
pub(super) struct Function {
    name: &'static str,
    value: OwnedFrozenValue,
}

/// Why a call gave no result.
pub(super) struct Failure {
    pub mistake: Mistake,
    /// Whether it went past a limit, as it would be slow to do again.
    pub ran_away: bool,
}

pub(super) struct Program {
    pub name: String,
    pub initial: Option<Datum>,
    pub step: Function,
    pub reads: Option<Function>,
    pub overwrites: Option<Function>,
    pub partition: Option<Function>,
    pub names_key: bool,
    pub names_client: bool,
    limits: Limits,
}

impl Program {
    pub fn load(name: &str, source: &str, limits: Limits) -> Result<Program, Mistake> {
        let fault = |cause: &dyn Display| Mistake(format!("{name}: {cause}"));
        if source.len() > MAX_SOURCE_BYTES {
            return Err(fault(&"a script can be at most 1 MiB"));
        }
        let module = run_top_level(name, source, limits)?;
        let global = |wanted| module.get_option(wanted).ok().flatten();
        let function = |wanted: &'static str| match global(wanted) {
            Some(value) if value.value().get_type() != "function" => {
                Err(fault(&format!("{wanted} must be a function")))
            }
            value => Ok(value.map(|value| Function { name: wanted, value })),
        };
        let initial = global("initial").map(|initial| Datum::of_starlark(initial.value())).transpose();
        Ok(Program {
            name: name.into(),
            initial: initial.map_err(|what| fault(&format!("initial holds {what}")))?,
            step: function("step")?.ok_or_else(|| fault(&"a model needs a function step(state, op)"))?,
            reads: function("reads")?,
            overwrites: function("overwrites")?,
            partition: function("partition")?,
            names_key: names_field(source, "key"),
            names_client: names_field(source, "client"),
            limits,
        })
    }

    /// Calls `function` with `state`, if there is one, and `op`.
    pub fn call(&self, function: &Function, state: Option<&Datum>, op: &Fields, ticks: u64) -> Result<Datum, Failure> {
        let in_call = || match state {
            Some(state) => format!("in {}({state}, {op})", function.name),
            None => format!("in {}({op})", function.name),
        };
        Module::with_temp_heap(|module| {
            let heap = module.heap();
            let mut arguments = Vec::from_iter(state.map(|state| state.to_starlark(heap)));
            arguments.push(op.to_starlark(heap));
            let mut run = Run::start(&module, self.limits, ticks);
            match run.evaluator.eval_function(heap.access_owned_frozen_value(&function.value), &arguments, &[]) {
                Ok(result) => Datum::of_starlark(result).map_err(|what| Failure {
                    mistake: Mistake(format!("{}: the result holds {what}, {}", self.name, in_call())),
                    ran_away: false,
                }),
                Err(error) => {
                    let Failure { mistake, ran_away } = run.failure(&self.name, &error);
                    Err(Failure { mistake: Mistake(format!("{mistake}, {}", in_call())), ran_away })
                }
            }
        })
    }
}

fn run_top_level(name: &str, source: &str, limits: Limits) -> Result<FrozenModule, Mistake> {
    let dialect =
        Dialect { enable_load: false, enable_top_level_stmt: true, enable_f_strings: true, ..Dialect::Standard };
    let source = source.strip_prefix('\u{feff}').unwrap_or(source).replace("\r\n", "\n");
    let syntax = AstModule::parse(name, source, &dialect);
    let syntax = syntax.map_err(|error| Mistake(format!("{}: {}", place(name, &error), error.without_diagnostic())))?;
    Module::with_temp_heap(|module| {
        let mut run = Run::start(&module, limits, MAX_TICKS);
        if let Err(error) = run.evaluator.eval_module(syntax, &GLOBALS) {
            return Err(run.failure(name, &error).mistake);
        }
        drop(run);
        module.freeze().map_err(|error| Mistake(format!("{name}: {}", error.err_msg)))
    })
}

/// An evaluator under limits.
struct Run<'v, 'a> {
    evaluator: Evaluator<'v, 'a, 'a>,
    limits: Limits,
    ticks: u64,
    began: Instant,
}

impl<'v, 'a> Run<'v, 'a> {
    fn start(module: &'a Module<'v>, limits: Limits, ticks: u64) -> Self {
        let (mut evaluator, began) = (Evaluator::new(module), Instant::now());
        evaluator.set_check_cancelled(Box::new(move || began.elapsed() > limits.timeout));
        let limited = evaluator.set_max_tick_count(ticks).and_then(|()| evaluator.set_max_heap_size(most_heap(limits)));
        limited.expect("a new evaluator has no limits yet");
        Run { evaluator, limits, ticks, began }
    }

    fn failure(&self, name: &str, error: &starlark::Error) -> Failure {
        let limit = if self.evaluator.heap().peak_allocated_bytes() > most_heap(self.limits) {
            Some("more than a quarter of the memory budget".to_owned())
        } else if self.evaluator.get_total_tick_count() > self.ticks {
            Some(format!("more than {MAX_TICKS} turns of loops and calls"))
        } else {
            (self.began.elapsed() > self.limits.timeout).then(|| "the whole time budget".to_owned())
        };
        let cause = match &limit {
            Some(limit) => format!("the script ran away, and took {limit}"),
            None => format!("{:.300}", error.without_diagnostic().to_string()),
        };
        Failure { mistake: Mistake(format!("{}: {cause}", place(name, error))), ran_away: limit.is_some() }
    }
}

/// The heap doubles as it grows, so a quarter of the budget is passed before the budget is.
fn most_heap(limits: Limits) -> usize {
    (limits.max_memory / 4).max(1) as usize
}

/// Such as `lease.star:7`.
fn place(name: &str, error: &starlark::Error) -> String {
    error.span().map_or(name.to_owned(), |span| format!("{name}:{}", span.resolve_span().begin.line + 1))
}

/// Whether `field` stands in `source` as an attribute, or in quotes as `getattr` takes it.
fn names_field(source: &str, field: &str) -> bool {
    source.match_indices(field).any(|(at, _)| {
        let is_whole = !source[at + field.len()..].starts_with(|next: char| next.is_alphanumeric() || next == '_');
        is_whole && source[..at].trim_end().ends_with(['.', '"', '\''])
    })
}

impl Fields {
    fn to_starlark<'v>(&self, heap: Heap<'v>) -> Starlark<'v> {
        let pending = Datum::Bool(self.output.is_none());
        let fields = [
            ("f", Some(&self.f)),
            ("key", self.key.as_ref()),
            ("input", Some(&self.input)),
            ("output", Some(self.output.as_ref().unwrap_or(&Datum::None))),
            ("client", self.client.as_ref()),
            ("pending", Some(&pending)),
        ];
        heap.alloc(AllocStruct(fields.into_iter().filter_map(|(name, datum)| Some((name, datum?.to_starlark(heap))))))
    }
}

impl Display for Fields {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "op(f={}", self.f)?;
        for (name, datum) in [("key", &self.key), ("client", &self.client)] {
            if let Some(datum) = datum {
                write!(out, ", {name}={datum}")?;
            }
        }
        match &self.output {
            Some(output) => write!(out, ", input={}, output={output})", self.input),
            None => write!(out, ", input={}, pending=True)", self.input),
        }
    }
}
