//! Finds the operations for which `step` never looks at the state, with no trust in a hint.
//!
//! A copy of the script is loaded in which the state is a variable that has no value, so that any use of it fails:
//!
//! ```python
//! def step(_, op):                # was step(value, op)
//!     if op.f == "write":
//!         return [op.input]       # succeeds, and so does the same in every state
//!     return [value] if op.output == value else []    # fails
//! if False:
//!     value = None
//! ```
//!
//! Such an operation overwrites the state. That lets the search skip orders, and lets a proof begin there.

use starlark::syntax::AstModule;
use starlark::syntax::ast::{Parameter, Stmt};

use super::order::times_bound;

const UNUSED_NAME: &str = "_histsweep_unused_state";

/// The source of the copy, if `step` is a plain function at the top level.
pub(super) fn source_without_state(source: &str, syntax: &AstModule) -> Option<StatelessSource> {
    let script = syntax.statement();
    let top_level = match &script.node {
        Stmt::Statements(statements) => statements.as_slice(),
        _ => std::slice::from_ref(script),
    };
    let step = top_level.iter().find_map(|statement| match &statement.node {
        Stmt::Def(function) if function.name.ident == "step" => Some(function),
        _ => None,
    })?;
    let Parameter::Normal(state, ..) = &step.params.first()?.node else { return None };
    if times_bound(script, "step") != 1 || source.contains(UNUSED_NAME) {
        return None;
    }
    let before = &source[..state.span.begin().get() as usize];
    let after = &source[state.span.end().get() as usize..];
    let source = format!("{before}{UNUSED_NAME}{after}\nif False:\n    {} = None\n", state.ident);
    Some(StatelessSource { source, state_name: state.ident.clone() })
}

pub(super) struct StatelessSource {
    pub source: String,
    /// The copy is of no use if the script has a global variable of this name, which would stand in for the state.
    pub state_name: String,
}
