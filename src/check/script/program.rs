//! A script's functions, and calling them within limits.

use std::cell::Cell;
use std::fmt::Display;
use std::time::Instant;

use smallvec::SmallVec;
use starlark::environment::{FrozenModule, Module};
use starlark::eval::Evaluator;
use starlark::syntax::ast::{AstLiteral, AstStmt, Expr};
use starlark::syntax::{AstModule, Dialect};
use starlark::values::list::ListRef;
use starlark::values::{Heap, OwnedFrozenValue, Value as Starlark};

use super::builtins::{GLOBALS, Printer};
use super::convert::DictOrder;
use super::datum::{Datum, Encoder};
use super::fields::Fields;
use super::order;
use super::probe::{PROBE, ProbeSource, Probed, source_of_probe};
use crate::kernel::budget::{Exhausted, Limits};
use crate::kernel::model::Mistake;
use crate::kernel::rules::custom::NoRuling;

/// A script travels in the header of each history that it checks.
const MAX_SOURCE_BYTES: usize = 1 << 20;

/// The parser and the compiler recurse once for each bracket. This is Python's limit too.
const MAX_NESTING: usize = 200;

/// The turns of loops and the calls that one call of a function may take. That is about a second, and a search makes
/// millions of calls, so a script that needs more is of no use.
pub(super) const MAX_TICKS: u64 = 10_000_000;

/// The interpreter asks whether to stop after every call, and a short call costs little more than a look at the clock.
const POLLS_BETWEEN_CLOCKS: u32 = 8;

/// The bytes that a step is expected to add to a state. One that adds more only costs a second allocation.
const ROOM_TO_GROW: usize = 64;

/// The states that a step can lead to.
pub(super) type Outcomes = SmallVec<[Datum; 1]>;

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
    step: Function,
    /// Calls `step` with no state. See [`super::probe`].
    probe: Option<Function>,
    pub reads: Option<Function>,
    pub overwrites: Option<Function>,
    pub partition: Option<Function>,
    /// Whether the source mentions `op.key`, and `op.client`.
    pub names_key: bool,
    pub names_client: bool,
    dict_order: DictOrder,
    printer: Printer,
    limits: Limits,
}

/// A script whose top level has run.
pub(super) struct Loaded {
    name: String,
    module: FrozenModule,
    probe: Option<ProbeSource>,
    names_key: bool,
    names_client: bool,
    dict_order: DictOrder,
    printer: Printer,
    limits: Limits,
}

impl Loaded {
    pub fn of(name: &str, source: &str, limits: Limits) -> Result<Loaded, Mistake> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Mistake(format!("{name}: a script can be at most 1 MiB")));
        }
        if let Some(line) = first_line_nested_too_deeply(source) {
            return Err(Mistake(format!("{name}:{line}: brackets can be nested at most {MAX_NESTING} deep")));
        }
        let source = &source.strip_prefix('\u{feff}').unwrap_or(source).replace("\r\n", "\n");
        let syntax = parse(name, source)?;
        let probe = source_of_probe(source, &syntax);
        let dict_order = if order::may_matter(syntax.statement()) { DictOrder::Kept } else { DictOrder::Sorted };
        let [names_key, names_client] = ["key", "client"].map(|field| names_field(syntax.statement(), field));
        let printer = Printer::new(name);
        let module = run_top_level(name, syntax, limits, &printer)?;
        Ok(Loaded { name: name.into(), module, probe, names_key, names_client, dict_order, printer, limits })
    }

    fn global(&self, name: &str) -> Option<OwnedFrozenValue> {
        self.module.get_option(name).ok().flatten()
    }

    pub fn defines(&self, name: &str) -> bool {
        self.global(name).is_some()
    }

    /// The function of this name, if the script defines the name.
    pub fn function(&self, name: &'static str) -> Result<Option<Function>, Mistake> {
        match self.global(name) {
            Some(value) if value.value().get_type() != "function" => {
                Err(self.mistake(format!("{name} must be a function")))
            }
            value => Ok(value.map(|value| Function { name, value })),
        }
    }

    pub fn mistake(&self, cause: impl Display) -> Mistake {
        Mistake(format!("{}: {cause}", self.name))
    }

    /// Calls a function that is called once for a whole history, and so may take all of its time.
    ///
    /// `argument` makes its argument, and `take` copies what is wanted out of its result.
    pub fn call_once<T>(
        &self,
        function: &Function,
        argument: impl for<'v> FnOnce(&mut Evaluator<'v, '_, '_>) -> Starlark<'v>,
        take: impl for<'v> FnOnce(Starlark<'v>, Heap<'v>) -> Result<T, String>,
    ) -> Result<T, NoRuling> {
        self.with_caller(function, u64::MAX, |caller| {
            let argument = argument(caller.evaluator());
            let result = caller.call(argument)?;
            take(result, caller.evaluator().heap()).map_err(|cause| NoRuling::Mistake(self.mistake(cause)))
        })
    }

    /// Lets `work` call `function` any number of times on one heap, for `ticks` turns of loops and calls in all.
    pub fn with_caller<T>(
        &self,
        function: &Function,
        ticks: u64,
        work: impl for<'v> FnOnce(&mut Caller<'v, '_>) -> T,
    ) -> T {
        Module::with_temp_heap(|module| {
            let function = module.heap().access_owned_frozen_value(&function.value);
            let run = Run::start(&module, self.limits, ticks, &self.printer);
            work(&mut Caller { script: &self.name, function, run })
        })
    }
}

/// A function of one argument, with the evaluator that calls it.
pub(super) struct Caller<'v, 'a> {
    script: &'a str,
    function: Starlark<'v>,
    run: Run<'v, 'a>,
}

impl<'v, 'a> Caller<'v, 'a> {
    pub fn evaluator(&mut self) -> &mut Evaluator<'v, 'a, 'a> {
        &mut self.run.evaluator
    }

    pub fn call(&mut self, argument: Starlark<'v>) -> Result<Starlark<'v>, NoRuling> {
        let run = &mut self.run;
        match run.evaluator.eval_function(self.function, &[argument], &[]) {
            Ok(result) => Ok(result),
            Err(_) if run.evaluator.heap().peak_allocated_bytes() > most_heap(run.limits) => {
                Err(NoRuling::Exhausted(Exhausted::Memory))
            }
            Err(_) if run.began.elapsed() > run.limits.timeout => Err(NoRuling::Exhausted(Exhausted::Time)),
            Err(error) => Err(NoRuling::Mistake(run.failure(self.script, &error).mistake)),
        }
    }
}

impl Program {
    pub fn of(script: Loaded) -> Result<Program, Mistake> {
        let initial = script.global("initial").map(|initial| {
            Heap::temp(|heap| Datum::of_starlark(heap.access_owned_frozen_value(&initial), script.dict_order, heap))
        });
        let lacking = || script.mistake("a model needs a function step(state, op), or a rule a function check(ops)");
        Ok(Program {
            initial: initial.transpose().map_err(|what| script.mistake(format!("initial holds {what}")))?,
            step: script.function("step")?.ok_or_else(lacking)?,
            reads: script.function("reads")?,
            overwrites: script.function("overwrites")?,
            partition: script.function("partition")?,
            names_key: script.names_key,
            names_client: script.names_client,
            probe: script.probe.and_then(|copy| load_probe(copy, &script.module, script.limits)),
            name: script.name,
            dict_order: script.dict_order,
            printer: script.printer,
            limits: script.limits,
        })
    }

    /// Calls one of the functions that take only an operation, such as `reads(op)`.
    pub fn ask(&self, function: &Function, op: &Fields) -> Result<Datum, Failure> {
        self.call(function, None, op, MAX_TICKS, |result, heap| {
            Datum::of_starlark(result, DictOrder::Sorted, heap).map_err(|what| format!("the result holds {what}"))
        })
    }

    /// Calls `step(state, op)`, and gives the states that it returns, sorted and each once.
    pub fn step(&self, state: &Datum, op: &Fields, ticks: u64) -> Result<Outcomes, Failure> {
        self.call(&self.step, Some(state), op, ticks, |result, heap| self.outcomes(result, Some(state), heap))
    }

    /// What `step` does in a state that it only compares or returns. `None` if it uses the state in another way.
    pub fn probe(&self, op: &Fields) -> Option<Probed> {
        let probed = self.call(self.probe.as_ref()?, None, op, super::effects::MOST_TICKS, |result, heap| {
            let lists = ListRef::from_value(result).expect("the probe returns three lists");
            let outcomes = |index: usize| self.outcomes(lists[index], None, heap);
            Ok(Probed { compared: outcomes(0)?, leaves: outcomes(1)?, may_keep_state: lists[2].to_bool() })
        });
        probed.ok()
    }

    /// The states in the list `result`, sorted and each once. One that equals `before` shares its memory.
    fn outcomes<'v>(&self, result: Starlark<'v>, before: Option<&Datum>, heap: Heap<'v>) -> Result<Outcomes, String> {
        let Some(listed) = ListRef::from_value(result) else { return Err(not_a_list(result)) };
        let mut outcomes = Outcomes::new();
        for outcome in listed.iter() {
            let mut encoder = Encoder::with_capacity(before.map_or(0, |state| state.as_bytes().len()) + ROOM_TO_GROW);
            encoder.starlark(outcome, self.dict_order, heap).map_err(|what| format!("the result holds {what}"))?;
            outcomes.push(match before {
                Some(state) if encoder.as_bytes() == state.as_bytes() => state.clone(),
                _ => encoder.finish(),
            });
        }
        outcomes.sort_unstable();
        outcomes.dedup();
        Ok(outcomes)
    }

    /// Calls `function` with `state`, if there is one, and `op`. `take` copies what is wanted out of the result.
    fn call<T>(
        &self,
        function: &Function,
        state: Option<&Datum>,
        op: &Fields,
        ticks: u64,
        take: impl for<'v> FnOnce(Starlark<'v>, Heap<'v>) -> Result<T, String>,
    ) -> Result<T, Failure> {
        let result = Module::with_temp_heap(|module| {
            let heap = module.heap();
            let mut run = Run::start(&module, self.limits, ticks, &self.printer);
            let mut arguments = SmallVec::<[Starlark; 2]>::new();
            arguments.extend(state.map(|state| state.to_starlark(&mut run.evaluator)));
            arguments.push(op.to_starlark(&mut run.evaluator));
            let result = run.evaluator.eval_function(heap.access_owned_frozen_value(&function.value), &arguments, &[]);
            let result = result.map_err(|error| run.failure(&self.name, &error))?;
            take(result, heap)
                .map_err(|cause| Failure { mistake: Mistake(format!("{}: {cause}", self.name)), ran_away: false })
        });
        result.map_err(|Failure { mistake, ran_away }| {
            let arguments = state.map_or(op.to_string(), |state| format!("{state}, {op}"));
            Failure { mistake: Mistake(format!("{mistake}, in {}({arguments})", function.name)), ran_away }
        })
    }
}

/// A `step` in Porcupine's style returns `(ok, state)`. Taken as two states, that would pass every history.
fn not_a_list(result: Starlark) -> String {
    let kind = result.get_type();
    let advice =
        if kind == "tuple" { "; in place of `return ok, state`, write `return [state] if ok else []`" } else { "" };
    format!("step must return a list of states, but returns a value of type {kind}{advice}")
}

/// Brackets in strings and comments count too. No real script has hundreds of those left open.
fn first_line_nested_too_deeply(source: &str) -> Option<usize> {
    let mut depth = 0_usize;
    for (number, line) in (1..).zip(source.lines()) {
        for byte in line.bytes() {
            match byte {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_NESTING {
                return Some(number);
            }
        }
    }
    None
}

fn load_probe(copy: ProbeSource, original: &FrozenModule, limits: Limits) -> Option<Function> {
    if original.get_any_visibility(&copy.state_name).is_ok() {
        return None;
    }
    let module = run_top_level("", parse("", &copy.source).ok()?, limits, &Printer::silent()).ok()?;
    Some(Function { name: "step", value: module.get_any_visibility(PROBE).ok()?.0 })
}

fn parse(name: &str, source: &str) -> Result<AstModule, Mistake> {
    let dialect =
        Dialect { enable_load: false, enable_top_level_stmt: true, enable_f_strings: true, ..Dialect::Standard };
    let syntax = AstModule::parse(name, source.to_owned(), &dialect);
    syntax.map_err(|error| Mistake(format!("{}: {}", place(name, &error), error.without_diagnostic())))
}

fn run_top_level(name: &str, syntax: AstModule, limits: Limits, printer: &Printer) -> Result<FrozenModule, Mistake> {
    Module::with_temp_heap(|module| {
        let mut run = Run::start(&module, limits, MAX_TICKS, printer);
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
    fn start(module: &'a Module<'v>, limits: Limits, ticks: u64, printer: &'a Printer) -> Self {
        let (mut evaluator, began) = (Evaluator::new(module), Instant::now());
        evaluator.set_print_handler(printer);
        let polls = Cell::new(0_u32);
        evaluator.set_check_cancelled(Box::new(move || {
            polls.set(polls.get().wrapping_add(1));
            polls.get().is_multiple_of(POLLS_BETWEEN_CLOCKS) && began.elapsed() > limits.timeout
        }));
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
            Some(limit) => format!("the script ran away, and took {limit}; look for a loop that does not end"),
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

/// Whether the script has `op.field`, or has `getattr` and the field's name in quotes.
fn names_field(script: &AstStmt, field: &str) -> bool {
    let is_quoted = |it: &Expr| matches!(it, Expr::Literal(AstLiteral::String(text)) if text.node == field);
    order::has_expression(script, &|it| matches!(it, Expr::Dot(_, name) if name.node == field))
        || (order::has_expression(script, &|it| order::is_name(it, "getattr"))
            && order::has_expression(script, &is_quoted))
}
