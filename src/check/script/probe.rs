//! Finds what an operation does in every state by one call of `step`, with no trust in a hint.
//!
//! A copy of the script is loaded in which the state is a variable with no value, so that any use of it fails. Two uses
//! are rewritten first. A comparison with the state notes its other side and is false, and a state that is returned as
//! it is becomes a marker:
//!
//! ```python
//! def step(compared, op):         # was step(value, op)
//!     if op.f == "write":
//!         return [op.input]
//!     # was: return [value] if op.output == value else []
//!     return [UNCHANGED] if compared.setdefault(op.output, False) else []
//! ```
//!
//! A call that succeeds has shown what `step` does in every state that equals none of the noted values. So `write 1`
//! leaves 1 in every state, and `read → 1` is legal in no state but 1. That lets the search skip orders, and lets a
//! proof drop the operations that cannot matter.

use std::ops::Range;

use starlark::codemap::Span;
use starlark::syntax::AstModule;
use starlark::syntax::ast::{AstExpr, AstStmt, BinOp, Expr, Parameter, Stmt};

use super::datum::Datum;
use super::order::{has_expression, is_name, times_bound};
use super::program::Outcomes;
use crate::check::model::Effect;

/// The function that the copy adds. It takes an operation, and returns the three fields of [`Probed`] as lists. It is
/// also the marker for an unchanged state, since no state can be a function.
pub(super) const PROBE: &str = "_histsweep_probe";
/// The dict whose keys are the noted values. A key cannot be a list, so it cannot change after the comparison.
const COMPARED: &str = "_histsweep_compared";

/// What one call of the copy has shown.
pub(super) struct Probed {
    /// The values that the state was compared with.
    pub compared: Outcomes,
    /// The outcomes in any other state, but for that state itself.
    pub leaves: Outcomes,
    /// Whether that state itself is an outcome.
    pub may_keep_state: bool,
}

impl Probed {
    /// The operation's effect, if it has a name. `step` gives its outcomes in a state, or `None` if that fails.
    ///
    /// Starlark takes `1` and `1.0` for equal, though they are two states. So an effect that rests on a comparison
    /// holds only in states that have no float.
    pub fn effect(&self, is_pending: bool, step: impl Fn(&Datum) -> Option<Outcomes>) -> Option<Effect<Datum>> {
        // Where a pending operation changes nothing, it may as well not happen.
        let keeps_other_states = self.may_keep_state && !is_pending;
        match &*self.leaves {
            [] => {}
            [left] if self.compared.is_empty() && !keeps_other_states => return Some(Effect::Overwrites(left.clone())),
            _ => return None,
        }
        let (mut kept, mut changes) = (Vec::new(), Vec::new());
        for state in &self.compared {
            if state.has_float() {
                return None;
            }
            for outcome in step(state)? {
                if outcome == *state { kept.push(outcome) } else { changes.push((state.clone(), outcome)) }
            }
        }
        match (&*kept, &*changes) {
            ([only], []) if !self.may_keep_state => Some(Effect::Sees(only.clone())),
            (_, []) => Some(Effect::Reads),
            (_, [(from, to)]) if is_pending || (kept.is_empty() && !self.may_keep_state) => {
                Some(Effect::Swaps(from.clone(), to.clone()))
            }
            _ => None,
        }
    }
}

pub(super) struct ProbeSource {
    pub source: String,
    /// The copy is of no use if the script has a global variable of this name, which would stand in for the state.
    pub state_name: String,
}

/// The source of the copy, if `step` is a plain function at the top level.
pub(super) fn source_of_probe(source: &str, syntax: &AstModule) -> Option<ProbeSource> {
    let script = syntax.statement();
    let top_level = match &script.node {
        Stmt::Statements(statements) => statements.as_slice(),
        _ => std::slice::from_ref(script),
    };
    let (definition, step) = top_level.iter().find_map(|statement| match &statement.node {
        Stmt::Def(function) if function.name.ident == "step" => Some((statement, function)),
        _ => None,
    })?;
    let Parameter::Normal(state, ..) = &step.params.first()?.node else { return None };
    if times_bound(script, "step") != 1 || source.contains(PROBE) || source.contains(COMPARED) {
        return None;
    }

    let mut rewriting = Rewriting { source, state: &state.ident, edits: vec![(range(state.span), COMPARED.into())] };
    // Otherwise the name may stand for another value than the state that the probe is about.
    if times_bound(definition, &state.ident) == 1 && !has_expression(script, &|it| is_name(it, "step")) {
        step.body.visit_expr(|expression| rewriting.comparisons(expression));
        rewriting.returns(&step.body);
    }
    let source = format!(
        "{rewritten}
if False:
    {state} = None
def {PROBE}(op):
    compared = {{}}
    outcomes = step(compared, op) + []
    return [compared.keys(), [it for it in outcomes if it != {PROBE}], [0 for it in outcomes if it == {PROBE}]]
",
        rewritten = rewriting.finish(),
        state = state.ident,
    );
    Some(ProbeSource { source, state_name: state.ident.clone() })
}

fn range(span: Span) -> Range<usize> {
    span.begin().get() as usize..span.end().get() as usize
}

struct Rewriting<'a> {
    source: &'a str,
    state: &'a str,
    /// Stretches of the source that do not overlap, each with its replacement.
    edits: Vec<(Range<usize>, String)>,
}

impl Rewriting<'_> {
    fn comparisons(&mut self, expression: &AstExpr) {
        if let Expr::Op(left, operator @ (BinOp::Equal | BinOp::NotEqual), right) = &expression.node
            && (is_name(left, self.state) || is_name(right, self.state))
        {
            let other = if is_name(left, self.state) { right } else { left };
            let not = if *operator == BinOp::NotEqual { "not " } else { "" };
            let noted = format!("({not}{COMPARED}.setdefault(({}), False))", &self.source[range(other.span)]);
            self.edits.push((range(expression.span), noted));
        } else {
            expression.visit_expr(|inner| self.comparisons(inner));
        }
    }

    fn returns(&mut self, statement: &AstStmt) {
        match &statement.node {
            Stmt::Return(Some(result)) => self.returned(result),
            // What an inner function returns may be looked at afterwards.
            Stmt::Def(_) => {}
            _ => statement.visit_stmt(|inner| self.returns(inner)),
        }
    }

    fn returned(&mut self, result: &AstExpr) {
        match &result.node {
            Expr::List(outcomes) => {
                for outcome in outcomes.iter().filter(|outcome| is_name(outcome, self.state)) {
                    self.edits.push((range(outcome.span), PROBE.into()));
                }
            }
            Expr::If(parts) => {
                let (_condition, if_true, if_false) = &**parts;
                self.returned(if_true);
                self.returned(if_false);
            }
            _ => {}
        }
    }

    fn finish(mut self) -> String {
        self.edits.sort_unstable_by_key(|(stretch, _)| stretch.start);
        let (mut text, mut copied) = (String::new(), 0);
        for (stretch, replacement) in self.edits {
            text += &self.source[copied..stretch.start];
            text += &replacement;
            copied = stretch.end;
        }
        text + &self.source[copied..]
    }
}
