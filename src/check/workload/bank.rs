//! A bank, whose transfers keep the total and overdraw no account.

use super::{Alternative, Assumption, Claims, Fit, Inquiry, Statement, Survey, Workload, invariant};
use crate::check::generate::Generator;
use crate::check::generate::object::{Draw, Fault, Request, Simulated, Simulation, request};
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::rules::bank::Balances;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

const ASSUMPTIONS: &[Assumption] = &[Assumption::new(overdrafts)];

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::rules::bank(),
        hints: None,
        aliases: &[],
        summary: "transfer, read of every balance".into(),
        recognise,
        claims,
        default_level: invariant,
        assumptions: ASSUMPTIONS,
        generator: Some(simulation()),
    }
}

fn recognise(survey: &Survey) -> Fit {
    survey
        .fit_if(survey.calls_only(&["read", "transfer"]) && (survey.calls_any(&["transfer"]) || reads_accounts(survey)))
}

/// The settings that Jepsen's bank checker takes from the test, under the names of our initial value's fields.
fn claims(run: &Statement) -> Claims {
    let mut fields = Vec::new();
    for (setting, field) in
        [("total-amount", "total"), ("accounts", "accounts"), ("negative-balances?", "negative_balances")]
    {
        fields.extend(run.parameters.get(setting).map(|json| format!(r#""{field}":{json}"#)));
    }
    Claims { level: None, initial: (!fields.is_empty()).then(|| format!("{{{}}}", fields.join(","))) }
}

/// If a balance is negative and nothing says whether that is allowed, offers the history with overdrafts allowed.
/// Jepsen's checker takes that as an option, which a run does not save.
fn overdrafts(inquiry: &Inquiry) -> Option<Alternative> {
    let history = inquiry.history;
    let given = history.header.initial.unwrap_or(Value::NIL);
    let is_stated = history.values.field(given, "negative_balances").is_some();
    if is_stated || !inquiry.has_found(Anomaly::NegativeBalance) || !inquiry.is_worth_a_guess() {
        return None;
    }
    let mut other = history.clone();
    let mut fields = history.values.as_map(given).unwrap_or_default().to_vec();
    if history.values.as_int(given).is_some() {
        fields.push([other.values.text("total"), given]);
    }
    let name = other.values.text("negative_balances");
    let [allowed, forbidden] =
        [Value::TRUE, Value::FALSE].map(|answer| other.values.map([&fields[..], &[[name, answer]]].concat()));
    let remedy = |initial| Remedy::set(Setting::Initial, other.values.print(initial, Syntax::Json));
    let doubt = Undecided::new(Reason::InitialValue, "it is consistent only if accounts may be overdrawn")
        .or(remedy(allowed).when("if they may"))
        .or(remedy(forbidden).when("if not"));
    other.header.initial = Some(allowed);
    Some(Alternative::new(other, doubt))
}

/// Whether the first result is a map of balances.
pub(super) fn reads_accounts(survey: &Survey) -> bool {
    let values = &survey.history.values;
    survey
        .results()
        .next()
        .is_some_and(|result| values.as_map(result).is_some() && Balances::of(result, values).is_some())
}

fn simulation() -> Generator {
    let misread = |name, shown: [i64; 5]| {
        Fault::new(name, &[Level::Invariant], move |run, client| {
            run.perform(client, 0, request("read", Value::NIL));
            let shown = accounts(&shown, &mut run.draw.values);
            run.record(client, 0, request("read", Value::NIL), Some(shown));
        })
    };
    let faults = vec![misread("wrong-total", [101, 0, 0, 0, 0]), misread("negative-balance", [101, -1, 0, 0, 0])];
    Simulation::new(|_| Bank([20; 5]), faults).into()
}

struct Bank([i64; 5]);

fn accounts(balances: &[i64], values: &mut Values) -> Value {
    let pairs =
        balances.iter().zip(0..).map(|(&balance, account)| [values.int(account), values.int(balance)]).collect();
    values.map(pairs)
}

impl Simulated for Bank {
    fn request(&mut self, draw: &mut Draw) -> Request {
        if draw.rng.bool() {
            return request("read", Value::NIL);
        }
        let fields = [("from", 0..5), ("to", 0..5), ("amount", 1..6)]
            .map(|(name, range)| [draw.values.text(name), draw.values.int(draw.rng.i64(range))]);
        request("transfer", draw.values.map(fields.into()))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        if request.f == "read" {
            return Some(accounts(&self.0, values));
        }
        let field = |name| values.as_int(values.field(request.input, name)?);
        let (from, to, amount) = (field("from")? as usize, field("to")? as usize, field("amount")?);
        if self.0[from] < amount {
            return None;
        }
        self.0[from] -= amount;
        self.0[to] += amount;
        Some(request.input)
    }
}
