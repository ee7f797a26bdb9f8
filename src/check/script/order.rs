//! Reads a script's source to learn whether the order of a dict can make a difference to it.
//!
//! Starlark keeps a dict's entries, and a set's, in the order of their insertion. An LRU cache relies on that when it
//! evicts `cache.keys()[0]`. A store that only uses `m[k]`, `m.pop(k)` and `sorted(m)` cannot tell one order from
//! another. Its states are stored sorted, so two puts lead to the same state whichever comes first, and the search
//! stays small.
//!
//! Starlark has no static types, so this errs on the safe side. `for x in y` counts as seeing the order unless `y` is
//! plainly not a dict of the state, as `range(n)`, `sorted(m)` and `op.input` are not.

use foldhash::HashMap;
use starlark::syntax::ast::{
    Argument, AssignOp, AssignTarget, AstArgument, AstExpr, AstParameter, AstStmt, BinOp, Clause, Expr, ForClause, Stmt,
};

/// The fields of an operation.
const FIELDS: &[&str] = &["f", "key", "input", "output", "client", "pending"];
/// Built-in functions that give the same result for any order of their one argument.
const IGNORE_ORDER: &[&str] = &["all", "any", "len", "max", "min", "set", "sorted", "sum"];
/// Built-in functions and methods that go through an argument in order. `max`, `min` and `sorted` do when `key` ties.
const ITERATE: &[&str] =
    &["bytes", "enumerate", "extend", "join", "list", "max", "min", "reversed", "sorted", "tuple", "zip"];
/// Those that write an argument out, with all that it holds.
const FORMAT: &[&str] = &["format", "repr", "str"];
/// Methods that list a dict.
const LIST_ENTRIES: &[&str] = &["items", "keys", "values"];
/// Methods that put an argument, or its contents, into their receiver.
const STORE: &[&str] = &["add", "append", "extend", "insert", "setdefault", "update"];
/// Methods that change nothing, besides those that list a dict.
const ONLY_LOOK: &[&str] = &["count", "endswith", "get", "index", "startswith"];
/// Built-in functions that return a list or a tuple.
const MAKE_SEQUENCE: &[&str] = &["enumerate", "list", "reversed", "sorted", "tuple", "zip"];
/// Built-in functions whose result holds no dict.
const MAKE_SCALARS: &[&str] = &["abs", "all", "any", "bool", "float", "int", "len", "range", "str"];

/// What is known of the value of an expression, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    Nothing,
    /// It is no dict or set, though it may hold one. `[m]` and `sorted(m.values())` are examples.
    NotADict,
    /// It holds no dict or set of the state. `op.input[0]`, `3` and `len(m)` are examples.
    Plain,
}

/// Whether the script can behave differently in two states that differ only in the order of a dict or set.
pub(super) fn may_matter(script: &AstStmt) -> bool {
    let mut found = Names::default();
    found.collect(script);
    // Scopes are not told apart, so a parameter named `list` would hide a call of the built-in `list` elsewhere.
    let is_hidden = |name: &str| ITERATE.contains(&name) || FORMAT.contains(&name) || name == "getattr";
    if found.bindings.iter().any(|binding| is_hidden(binding.name)) {
        return true;
    }
    let names = found.bindings.iter().map(|binding| (binding.name, Known::Nothing)).collect();
    let mut analysis = Analysis { names, uses_sets: found.uses_sets };
    analysis.learn_names(&found.bindings);
    analysis.statement_sees_order(script)
}

/// In how many places, in any scope, the script gives `name` a value.
pub(super) fn times_bound(script: &AstStmt, name: &str) -> usize {
    let mut found = Names::default();
    found.collect(script);
    found.bindings.iter().filter(|binding| binding.name == name).count()
}

/// Whether `is_wanted` holds of any expression of the script, however deep.
pub(super) fn has_expression(script: &AstStmt, is_wanted: &impl Fn(&Expr) -> bool) -> bool {
    fn is_in(expression: &AstExpr, is_wanted: &impl Fn(&Expr) -> bool) -> bool {
        let mut is_found = is_wanted(expression);
        expression.visit_expr(|inner| is_found |= is_in(inner, is_wanted));
        is_found
    }
    let mut is_found = false;
    script.visit_expr(|expression| is_found |= is_in(expression, is_wanted));
    is_found
}

pub(super) fn is_name(expression: &Expr, name: &str) -> bool {
    matches!(expression, Expr::Identifier(found) if found.ident == name)
}

/// One place where a name gets a value. Scopes are not told apart, which can only make less known.
struct Binding<'a> {
    name: &'a str,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    /// A parameter, or a function.
    Unknown,
    /// `name = value`
    Whole(&'a AstExpr),
    /// `for name in value`, or `name, other = value`
    PartOf(&'a AstExpr),
}

/// What a script does with names.
#[derive(Default)]
struct Names<'a> {
    bindings: Vec<Binding<'a>>,
    uses_sets: bool,
}

impl<'a> Names<'a> {
    fn collect(&mut self, script: &'a AstStmt) {
        self.in_statement(script);
        script.visit_expr(|expression| self.in_expression(expression));
    }

    fn in_statement(&mut self, statement: &'a AstStmt) {
        match &statement.node {
            Stmt::Assign(assign) if matches!(assign.lhs.node, AssignTarget::Identifier(_)) => {
                self.bind(&assign.lhs, Source::Whole(&assign.rhs));
            }
            Stmt::Assign(assign) => self.bind(&assign.lhs, Source::PartOf(&assign.rhs)),
            Stmt::AssignModify(target, _, value) => self.bind(target, Source::PartOf(value)),
            Stmt::For(each) => self.bind(&each.var, Source::PartOf(&each.over)),
            Stmt::Def(function) => {
                self.bindings.push(Binding { name: &function.name.ident, source: Source::Unknown });
                self.bind_parameters(&function.params);
            }
            _ => {}
        }
        statement.visit_stmt(|inner| self.in_statement(inner));
    }

    fn in_expression(&mut self, expression: &'a AstExpr) {
        match &expression.node {
            Expr::Identifier(name) if name.ident == "set" => self.uses_sets = true,
            Expr::Lambda(function) => self.bind_parameters(&function.params),
            _ => {}
        }
        for each in loops_of(expression) {
            self.bind(&each.var, Source::PartOf(&each.over));
        }
        expression.visit_expr(|inner| self.in_expression(inner));
    }

    fn bind(&mut self, target: &'a AssignTarget, source: Source<'a>) {
        target.visit_lvalue(|name| self.bindings.push(Binding { name: &name.ident, source }));
    }

    fn bind_parameters(&mut self, parameters: &'a [AstParameter]) {
        for name in parameters.iter().filter_map(|parameter| parameter.ident()) {
            self.bindings.push(Binding { name: &name.ident, source: Source::Unknown });
        }
    }
}

/// The `for` clauses of a comprehension.
fn loops_of(expression: &AstExpr) -> Vec<&ForClause> {
    let (Expr::ListComprehension(_, first, rest) | Expr::DictComprehension(_, first, rest)) = &expression.node else {
        return Vec::new();
    };
    let mut loops = vec![&**first];
    for clause in rest {
        if let Clause::For(each) = clause {
            loops.push(each);
        }
    }
    loops
}

/// A call of a built-in function or of a method.
struct Call<'a> {
    name: &'a str,
    /// `None` for a function.
    receiver: Option<&'a AstExpr>,
    arguments: &'a [AstArgument],
}

struct Analysis<'a> {
    /// What is known of each name that the script binds. Any other name is a built-in one.
    names: HashMap<&'a str, Known>,
    uses_sets: bool,
}

impl<'a> Analysis<'a> {
    /// Each pass follows assignments one step further. A longer chain of them is left unknown.
    fn learn_names(&mut self, bindings: &[Binding<'a>]) {
        const PASSES: usize = 4;
        for _ in 0..PASSES {
            let mut names = HashMap::<&str, Known>::default();
            for binding in bindings {
                let known = match binding.source {
                    Source::Whole(value) => self.known(value),
                    Source::PartOf(value) if self.is_plain(value) => Known::Plain,
                    Source::PartOf(_) | Source::Unknown => Known::Nothing,
                };
                let least = names.entry(binding.name).or_insert(known);
                *least = known.min(*least);
            }
            self.names = names;
        }
    }

    fn as_call<'e>(&self, expression: &'e AstExpr) -> Option<Call<'e>> {
        let Expr::Call(callee, arguments) = &expression.node else { return None };
        let (name, receiver) = match &callee.node {
            Expr::Identifier(name) if !self.names.contains_key(&*name.ident) => (&name.ident, None),
            Expr::Dot(receiver, method) => (&method.node, Some(&**receiver)),
            _ => return None,
        };
        Some(Call { name, receiver, arguments: &arguments.args })
    }

    fn known(&self, expression: &AstExpr) -> Known {
        match &expression.node {
            Expr::Literal(_) | Expr::Not(_) | Expr::Minus(_) => Known::Plain,
            Expr::Dot(_, field) if FIELDS.contains(&field.as_str()) => Known::Plain,
            Expr::Identifier(name) => self.names.get(&*name.ident).copied().unwrap_or(Known::Plain),
            Expr::Index(parts) if self.is_plain(&parts.0) => Known::Plain,
            Expr::Slice(whole, ..) => self.known(whole).max(Known::NotADict),
            Expr::Tuple(items) if items.iter().all(|item| self.is_plain(item)) => Known::Plain,
            // A list that is plain now may be given a dict later.
            Expr::Tuple(_) | Expr::List(_) | Expr::ListComprehension(..) => Known::NotADict,
            Expr::Op(left, _, right) => self.known(left).min(self.known(right)),
            Expr::If(parts) => self.known(&parts.1).min(self.known(&parts.2)),
            _ => self.as_call(expression).map_or(Known::Nothing, |call| self.known_result(&call)),
        }
    }

    fn known_result(&self, call: &Call) -> Known {
        match call.receiver {
            Some(receiver) if self.is_plain(receiver) && self.are_all(Known::Plain, call.arguments) => Known::Plain,
            Some(_) if LIST_ENTRIES.contains(&call.name) => Known::NotADict,
            None if MAKE_SCALARS.contains(&call.name) => Known::Plain,
            None if MAKE_SEQUENCE.contains(&call.name) => Known::NotADict,
            _ => Known::Nothing,
        }
    }

    fn is_plain(&self, expression: &AstExpr) -> bool {
        self.known(expression) == Known::Plain
    }

    fn may_be_dict(&self, expression: &AstExpr) -> bool {
        self.known(expression) == Known::Nothing
    }

    fn are_all(&self, least: Known, arguments: &[AstArgument]) -> bool {
        arguments.iter().all(|argument| self.known(argument.expr()) >= least)
    }

    fn statement_sees_order(&self, script: &AstStmt) -> bool {
        let mut sees = self.assignment_or_loop_sees_order(script);
        script.visit_expr(|expression| sees |= self.sees_order(expression));
        sees
    }

    fn assignment_or_loop_sees_order(&self, statement: &AstStmt) -> bool {
        let mut sees = match &statement.node {
            Stmt::For(each) => self.may_be_dict(&each.over) || self.loop_unpacks_dict(&each.var, &each.over),
            Stmt::Assign(assign) if let AssignTarget::Index(place) = &assign.lhs.node => {
                self.is_plain(&place.0) && !self.is_plain(&assign.rhs)
            }
            Stmt::Assign(assign) => match unpacking_depth(&assign.lhs) {
                0 => false,
                1 => self.may_be_dict(&assign.rhs),
                _ => !self.is_plain(&assign.rhs),
            },
            // `list += dict` appends its keys.
            Stmt::AssignModify(_, AssignOp::Add, value) => self.may_be_dict(value),
            Stmt::AssignModify(_, AssignOp::Percent, value) => !self.is_plain(value),
            _ => false,
        };
        statement.visit_stmt(|inner| sees |= self.assignment_or_loop_sees_order(inner));
        sees
    }

    /// Whether `for a, b in over` may take `a` and `b` out of a dict.
    fn loop_unpacks_dict(&self, target: &AssignTarget, over: &AstExpr) -> bool {
        match unpacking_depth(target) {
            0 => false,
            1 => !self.is_plain(over) && !self.yields_tuples(over),
            _ => !self.is_plain(over),
        }
    }

    fn yields_tuples(&self, expression: &AstExpr) -> bool {
        match self.as_call(expression) {
            Some(Call { name: "items" | "enumerate" | "zip", .. }) => true,
            Some(Call { name: "sorted", arguments: [first, ..], .. }) => self.yields_tuples(first.expr()),
            _ => false,
        }
    }

    fn sees_order(&self, expression: &AstExpr) -> bool {
        if let Some(call) = self.as_call(expression) {
            return self.call_sees_order(&call);
        }
        let sees_here = match &expression.node {
            Expr::Op(element, BinOp::In | BinOp::NotIn, collection) => {
                return self.sees_order(element) || self.sees_order_of_more_than_result(collection);
            }
            // A built-in function or a method that is passed on could be called on anything.
            Expr::Identifier(name) => {
                !self.names.contains_key(&*name.ident) && !matches!(&*name.ident, "None" | "True" | "False")
            }
            Expr::Dot(_, field) => !FIELDS.contains(&field.as_str()),
            Expr::Call(_, arguments) => self.spreads_dict(&arguments.args),
            Expr::Op(_, BinOp::Percent, value) => !self.is_plain(value),
            Expr::FString(text) => !text.expressions.iter().all(|value| self.is_plain(value)),
            _ => loops_of(expression)
                .iter()
                .any(|each| self.may_be_dict(&each.over) || self.loop_unpacks_dict(&each.var, &each.over)),
        };
        let mut sees_inside = false;
        expression.visit_expr(|inner| sees_inside |= self.sees_order(inner));
        sees_here || sees_inside
    }

    fn call_sees_order(&self, call: &Call) -> bool {
        let Call { name, receiver, arguments } = *call;
        if receiver.is_none() && name == "fail" {
            return false;
        }
        if let (None, [only]) = (receiver, arguments)
            && let Argument::Positional(collection) = &only.node
            && IGNORE_ORDER.contains(&name)
        {
            return self.sees_order_of_more_than_result(collection);
        }
        let receiver_may_be_dict = receiver.is_some_and(|receiver| self.may_be_dict(receiver));
        let changes_plain_value = receiver.is_some_and(|receiver| self.is_plain(receiver)) && STORE.contains(&name);
        let sees_here = match name {
            "getattr" => true,
            // After `op.input.update(m)`, it is no longer plain.
            _ if changes_plain_value && !self.are_all(Known::Plain, arguments) => true,
            "popitem" => receiver_may_be_dict,
            // With no argument, a set gives up its last element.
            "pop" => receiver_may_be_dict && arguments.is_empty() && self.uses_sets,
            // With several arguments, these compare them and go through none.
            "max" | "min" if arguments.len() > 1 && arguments.iter().all(|argument| argument.name().is_none()) => false,
            _ if LIST_ENTRIES.contains(&name) => receiver_may_be_dict,
            _ if ITERATE.contains(&name) => !self.are_all(Known::NotADict, arguments),
            _ if FORMAT.contains(&name) => !self.are_all(Known::Plain, arguments),
            _ => false,
        };
        let mut operands = receiver.into_iter().chain(arguments.iter().map(|argument| argument.expr()));
        sees_here || self.spreads_dict(arguments) || operands.any(|operand| self.sees_order(operand))
    }

    /// As in `f(*m)`.
    fn spreads_dict(&self, arguments: &[AstArgument]) -> bool {
        let spreads = |argument: &&AstArgument| matches!(argument.node, Argument::Args(_));
        arguments.iter().filter(spreads).any(|argument| self.may_be_dict(argument.expr()))
    }

    /// As [`Self::sees_order`], for a collection whose own order is about to be thrown away, as in `sorted(m.keys())`.
    fn sees_order_of_more_than_result(&self, collection: &AstExpr) -> bool {
        if let Some(Call { name, receiver: Some(dict), .. }) = self.as_call(collection)
            && LIST_ENTRIES.contains(&name)
        {
            return self.sees_order(dict);
        }
        let Expr::ListComprehension(item, _, clauses) = &collection.node else { return self.sees_order(collection) };
        if !self.changes_nothing(collection) {
            return self.sees_order(collection);
        }
        let loop_sees = |each: &ForClause| {
            self.loop_unpacks_dict(&each.var, &each.over) || self.sees_order_of_more_than_result(&each.over)
        };
        let condition_sees = |clause: &Clause| matches!(clause, Clause::If(condition) if self.sees_order(condition));
        self.sees_order(item) || loops_of(collection).into_iter().any(loop_sees) || clauses.iter().any(condition_sees)
    }

    /// Whether it calls only built-in functions, and methods that leave their receiver as it was.
    fn changes_nothing(&self, expression: &AstExpr) -> bool {
        let mut is_pure = match self.as_call(expression) {
            Some(Call { name, receiver: Some(_), .. }) => LIST_ENTRIES.contains(&name) || ONLY_LOOK.contains(&name),
            // The function that is given as `key` could change something.
            Some(Call { arguments, .. }) => arguments.iter().all(|argument| argument.name().is_none()),
            None => !matches!(expression.node, Expr::Call(..)),
        };
        expression.visit_expr(|inner| is_pure &= self.changes_nothing(inner));
        is_pure
    }
}

/// 0 for `a`, 1 for `a, b`, and 2 for `a, (b, c)`.
fn unpacking_depth(target: &AssignTarget) -> usize {
    match target {
        AssignTarget::Tuple(parts) => 1 + parts.iter().map(|part| unpacking_depth(part)).max().unwrap_or(0),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use starlark::syntax::{AstModule, Dialect};

    fn may_matter(body: &str) -> bool {
        let source = format!("def step(m, op):\n    {}\n", body.replace('\n', "\n    "));
        let dialect = Dialect { enable_f_strings: true, ..Dialect::Standard };
        super::may_matter(AstModule::parse("m.star", source, &dialect).unwrap().statement())
    }

    #[test]
    fn every_way_to_see_the_order_is_noticed() {
        for body in [
            "for k in m: return [k]",
            "return [k for k in m]",
            "return {v: k for k, v in m.items()}",
            "return m.keys()[0]",
            "return m['inner'].values()",
            "return list(m)",
            "return m.popitem()",
            "m.add(set())\nreturn m.pop()",
            "oldest, newest = m",
            "a, (b, c) = 1, m",
            "for a, b in [m]: pass",
            "return sorted([a for a, b in m.values()])",
            "keys = []\nkeys += m",
            "[].extend(m)",
            "return ','.join(m)",
            "return str([m])",
            "return '%s' % m",
            "return '{}'.format(m)",
            "return f'{m}'",
            "return min(m, key=lambda k: 0)",
            "return sorted(m, key=len)",
            "return helper(*m)",
            "f = list\nreturn f(m)",
            "f = m.keys\nreturn f()",
            "return getattr(m, 'keys')()",
            "sorted = lambda x: x\nreturn sorted(m.keys())",
            "queue = [1, 2]\nreturn sorted([(k, queue.pop()) for k in m])",
            "held = []\nheld.append(m)\nfor d in held:\n    for k in d: return [k]",
            "d = op.input\nd = m\nfor k in d: pass",
            "for k in op.input.get('absent', m): pass",
            "for k in op.input or m: pass",
            "for k in set(m): pass",
            "size = lambda list: len(list)\nreturn list(m)[0]",
            "merged = op.input\nmerged.update(m)\nreturn merged.keys()",
            "op.input[0] = m\nfor k in op.input[0]: pass",
        ] {
            assert!(may_matter(body), "{body}");
        }
    }

    #[test]
    fn the_usual_ways_to_use_a_map_do_not_see_it() {
        for body in [
            "m[op.key] = op.input\nreturn [m] if m.pop(op.key, None) != m.get(1) else []",
            "return [[k, m[k]] for k in sorted(m) if op.input[0] <= k]",
            "return sorted([[k, v] for k, v in m.items() if k.startswith(op.input)])",
            "for k, v in sorted(m.items()): pass",
            "keys = sorted(m.keys())\nfor k in keys[:3]: pass",
            "low, high = op.input\nfor i in range(low, min(high, len(m))): pass",
            "for f, k, v in op.input: m[k] += v",
            "return sum(m.values()) % 7 == 0 and op.input in m.values()",
            "a, b = m, None",
            "return [dict(m) | {1: 2}]",
            "fail('no order in %s' % m)",
            "print(m)",
        ] {
            assert!(!may_matter(body), "{body}");
        }
    }
}
