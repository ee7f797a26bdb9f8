//! Transfers keep the total of a bank's accounts, and overdraw none unless that is allowed.

use foldhash::HashMap;

use super::{Key, nothing_observed};
use crate::model::{BankRules, balances};
use crate::value::Value;
use crate::verdict::{Claim, Finding, Judgement, Reason, Undecided};

pub(super) fn judge(key: &Key) -> Judgement {
    let history = key.history;
    let rules = match BankRules::parse(key.initial, &history.values) {
        Ok(rules) => rules,
        Err(advice) => return Judgement::Open(Undecided::new(Reason::InitialValue, advice)),
    };
    let (mut reads, mut counts) = (Vec::new(), HashMap::<i128, usize>::default());
    for (id, read) in key.completed(&[Value::READ]) {
        let Some(balances) = balances(read.output, &history.values) else {
            return Judgement::Broken(Finding::malformed(history, id));
        };
        let total = balances.iter().sum();
        *counts.entry(total).or_default() += 1;
        reads.push((id, total, balances.into_iter().min().filter(|&least| least < 0 && !rules.negative_balances)));
    }
    // Where no total is given, any two that differ are a violation, and the commonest is the likeliest to be right.
    let Some(&(usual, usual_total, _)) = reads.iter().rev().max_by_key(|read| counts[&read.1]) else {
        return nothing_observed("read");
    };
    let (reference, expected) = rules.total.map_or((Some(usual), usual_total), |total| (None, total));
    if let Some(&(id, total, _)) = reads.iter().find(|read| read.1 != expected) {
        let source =
            reference.map_or("the accounts began with".into(), |usual| format!("{} totals", history.cite(usual)));
        let account = format!("{} totals {total}, but {source} {expected}.", history.cite(id));
        return Judgement::Broken(Finding::claimed(history, "wrong-total", Claim::WrongTotal(reference, id), &account));
    }
    reads.iter().find_map(|&(id, _, least)| Some((id, least?))).map_or(Judgement::Holds, |(id, least)| {
        let account = format!(
            "{} has a balance of {least}. If the test allows that, pass --initial '{{\"negative_balances\":true}}'.",
            history.cite(id)
        );
        Judgement::Broken(Finding::claimed(history, "negative-balance", Claim::Overdrawn(id), &account))
    })
}
