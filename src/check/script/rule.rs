//! A script that defines `check(ops)`, and so judges a whole history at once.

use foldhash::{HashMap, HashSet};
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::values::list::{AllocList, ListRef};
use starlark::values::structs::AllocStruct;
use starlark::values::{Heap, Value as Starlark};
use starlark::{const_frozen_string, starlark_module};

use super::fields::Fields;
use super::program::{Function, Loaded};
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::model::{Call, Mistake};
use crate::kernel::rules::Cited;
use crate::kernel::rules::custom::{CustomRule, NoRuling, Ruling, Violation};

/// An anomaly's name goes into signatures, tickets and the names of files.
const LONGEST_ANOMALY: usize = 60;
const LONGEST_MESSAGE: usize = 2000;

/// The functions with which a rule gives its answer.
#[starlark_module]
pub(super) fn answers(builder: &mut GlobalsBuilder) {
    /// One way in which the history breaks the rule. The last of `ops` is the one to blame.
    fn violation<'v>(
        anomaly: &str,
        ops: Starlark<'v>,
        message: &str,
        heap: Heap<'v>,
    ) -> starlark::Result<Starlark<'v>> {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        if anomaly.is_empty() || anomaly.len() > LONGEST_ANOMALY || !anomaly.chars().all(is_allowed) {
            return Err(misuse(format!(
                "an anomaly is a name such as \"lost-write\", of at most {LONGEST_ANOMALY} letters, digits, dots, dashes \
                 and underscores"
            )));
        }
        let not_operations =
            || misuse("the second argument of violation is a list of one or more of the operations".into());
        let mut indexes = Vec::new();
        for op in ops.iterate(heap).map_err(|_| not_operations())? {
            let index = op.get_attr("index", heap)?.filter(|index| index.unpack_i32().is_some());
            indexes.push(index.ok_or_else(not_operations)?);
        }
        if indexes.is_empty() {
            return Err(not_operations());
        }
        let fields = [
            ("anomaly", heap.alloc(anomaly)),
            ("cited", heap.alloc(AllocList(indexes))),
            ("message", heap.alloc(message)),
        ];
        Ok(heap.alloc(AllocStruct(fields)))
    }

    /// The history cannot be judged, or not all of it.
    fn unknown<'v>(message: &str, heap: Heap<'v>) -> starlark::Result<Starlark<'v>> {
        Ok(heap.alloc(AllocStruct([("doubt", heap.alloc(message))])))
    }
}

fn misuse(cause: String) -> starlark::Error {
    starlark::Error::new_other(std::io::Error::other(cause))
}

pub(super) struct Rule {
    script: Loaded,
    check: Function,
}

impl Rule {
    /// Whether a script is a rule. One that has a `step` is a model, and may use the name `check` for a helper.
    pub fn is_defined_by(script: &Loaded) -> bool {
        script.defines("check") && !script.defines("step")
    }

    pub fn of(script: Loaded) -> Result<Rule, Mistake> {
        if script.defines("partition") {
            return Err(script.mistake(
                "check(ops) gets the whole history, so partition would never be called; group the operations in check",
            ));
        }
        let check = script.function("check")?.ok_or_else(|| script.mistake("a rule needs a function check(ops)"))?;
        Ok(Rule { script, check })
    }
}

impl CustomRule for Rule {
    fn judge(&self, history: &History) -> Result<Ruling, NoRuling> {
        self.script.call_once(
            &self.check,
            |evaluator| operations(history, evaluator),
            |answer, heap| ruling(answer, history, heap),
        )
    }
}

/// The argument `ops`.
fn operations<'v>(history: &History, evaluator: &mut Evaluator<'v, '_, '_>) -> Starlark<'v> {
    let heap = evaluator.heap();
    // A file's own positions have gaps that depend on its format, and a rule must see the same in a bundle.
    let mut positions: Vec<u32> = history.ops.iter().flat_map(|op| [op.call, op.ret]).collect();
    positions.sort_unstable();
    let happened = |position: u32| (position != Op::NEVER).then_some(position);
    let rank =
        |position| happened(position).map(|position| positions.partition_point(|&other| other < position) as i64);
    let number = |number: Option<i64>| number.map_or(Starlark::new_none(), |number| heap.alloc(number));
    let time = |position: u32| match (history.times.get(position as usize), history.header.time_origin) {
        (Some(&billionths), Some(origin)) => heap.alloc(decimal_time(origin, billionths)),
        (time, _) => number(time.copied()),
    };

    let mut ops = Vec::with_capacity(history.ops.len());
    for (id, op) in history.numbered() {
        let status = match op.status {
            Status::Ok => const_frozen_string!("ok"),
            Status::Failed => const_frozen_string!("fail"),
            Status::Pending => const_frozen_string!("pending"),
        };
        // A pending operation may take effect at any later time, whenever its client gave up.
        let ret = if op.status == Status::Pending { Op::NEVER } else { op.ret };
        let mut fields = Fields::all_of(&Call::of(history, op)).values(evaluator).into_vec();
        fields.extend([
            (const_frozen_string!("pending"), Starlark::new_bool(op.status == Status::Pending)),
            (const_frozen_string!("status"), status.to_value()),
            (const_frozen_string!("index"), number(Some(id.into()))),
            (const_frozen_string!("line"), number(Some(op.line().into()))),
            (const_frozen_string!("call"), number(rank(op.call))),
            (const_frozen_string!("ret"), number(rank(ret))),
            (const_frozen_string!("call_time"), time(op.call)),
            (const_frozen_string!("ret_time"), time(ret)),
            (const_frozen_string!("final"), Starlark::new_bool(op.is_final)),
        ]);
        ops.push(heap.alloc(AllocStruct(fields)));
    }
    heap.alloc(AllocList(ops))
}

/// Arithmetic on floats could round differently than reading the same time as a result does.
fn decimal_time(origin: i64, billionths: i64) -> f64 {
    let total = i128::from(origin) * 1_000_000_000 + i128::from(billionths);
    format!("{total}e-9").parse().expect("that is how a float is written")
}

/// What `check` returned. An error says what is wrong with it.
fn ruling<'v>(answer: Starlark<'v>, history: &History, heap: Heap<'v>) -> Result<Ruling, String> {
    let text = |item: Starlark<'v>, field| {
        let text = item.get_attr(field, heap).ok().flatten()?.unpack_str()?;
        Some(format!("{text:.LONGEST_MESSAGE$}"))
    };
    let wrong_type = |what: &str, value: Starlark| {
        let expected = "check must return a list of violation(...), which is empty for a pass, or unknown(...)";
        format!("{expected}, but returns {what} of type {}", value.get_type())
    };
    let Some(items) = ListRef::from_value(answer) else {
        let doubt = text(answer, "doubt").ok_or_else(|| wrong_type("a value", answer))?;
        return Ok(Ruling { violations: Vec::new(), doubt: Some(doubt) });
    };

    let mut ruling = Ruling::default();
    let mut place_of_kind = HashMap::default();
    for item in items.iter() {
        if let Some(doubt) = text(item, "doubt") {
            ruling.doubt.get_or_insert(doubt);
            continue;
        }
        let cited = item.get_attr("cited", heap).ok().flatten().and_then(ListRef::from_value);
        let (Some(anomaly), Some(cited)) = (text(item, "anomaly"), cited) else {
            return Err(wrong_type("a list that holds a value", item));
        };
        let id = |index: Starlark| {
            let id = index.unpack_i32().and_then(|index| OpId::try_from(index).ok());
            id.filter(|&id| (id as usize) < history.ops.len()).ok_or("a violation cites something that is no operation")
        };
        let culprit = id(*cited.last().ok_or("a violation cites no operation")?)?;
        let place = *place_of_kind.entry((anomaly.clone(), history.op(culprit).f)).or_insert(ruling.violations.len());
        if let Some(first) = ruling.violations.get_mut(place) {
            first.count += 1;
            continue;
        }
        let mut ops = cited.iter().map(id).collect::<Result<Vec<OpId>, _>>()?;
        let mut listed = HashSet::from_iter([culprit]);
        ops.retain(|&id| listed.insert(id));
        ops.push(culprit);
        let message = text(item, "message").unwrap_or_default();
        ruling.violations.push(Violation { cited: Cited { anomaly, ops }, message, count: 1 });
    }
    Ok(ruling)
}
