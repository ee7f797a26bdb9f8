//! The bank test. Transfers move money between accounts, and the rules are:
//!
//! - Every read has the same total, whichever transfers it reflects.
//! - No balance is negative, unless the test allows that.
//! - An account that no transfer names never changes.

use foldhash::{HashMap, HashSet};

use super::{Breaches, Grounds, Key, Rule, bad_initial_value, require_a_read, unquoted};
use crate::kernel::history::{Level, OpId, Status};
use crate::kernel::model::{initial_bool, initial_field, initial_int, initial_items};
use crate::kernel::objects::Claim;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Anomaly, Undecided};

pub(crate) const RULE: Rule =
    Rule { level: Level::Invariant, admits: Some(|_, op| matches!(op.f, Value::READ | Value::TRANSFER)), scan };

/// A bank's initial value: its total, or a map with any of `total`, `accounts` and `negative_balances`.
#[derive(Default)]
struct Setup {
    total: Option<i128>,
    accounts: Option<HashSet<Value>>,
    negative_balances: bool,
}

impl Setup {
    fn parse(given: Option<Value>, values: &Values) -> Result<Setup, String> {
        if let Some(total) = given.and_then(|given| values.as_int(given)) {
            return Ok(Setup { total: Some(total.into()), ..Setup::default() });
        }
        let field = |name| initial_field(given, name, values);
        let (total, accounts, negative) = (field("total")?, field("accounts")?, field("negative_balances")?);
        let fields = given.and_then(|given| values.as_map(given)).map_or(0, <[_]>::len);
        if fields > [total, accounts, negative].iter().flatten().count() {
            let example = r#"{"total":100,"accounts":[0,1],"negative_balances":true}"#;
            return Err(format!("a bank's initial value is its total, or a map like {example}"));
        }
        let mut setup = Setup { negative_balances: initial_bool(negative, values)?, ..Setup::default() };
        if total.is_some_and(|total| !total.is_nil()) {
            setup.total = Some(initial_int(total, 0, values)?.into());
        }
        if accounts.is_some_and(|accounts| !accounts.is_nil()) {
            let names = initial_items(accounts, values)?.iter();
            setup.accounts = Some(names.map(|&name| unquoted(name, values)).collect());
        }
        Ok(setup)
    }
}

/// The sum of the balances in one read, and the least of them.
pub(crate) struct Balances {
    total: i128,
    least: i64,
}

impl Balances {
    /// `None` unless `read` is a map from account to balance, or a list of balances.
    pub fn of(read: Value, values: &Values) -> Option<Balances> {
        let add = |sum: Balances, balance: Value| {
            let balance = values.as_int(balance)?;
            Some(Balances { total: sum.total + i128::from(balance), least: sum.least.min(balance) })
        };
        let nothing = Balances { total: 0, least: i64::MAX };
        match values.as_map(read) {
            Some(accounts) => accounts.iter().map(|&[_, balance]| balance).try_fold(nothing, add),
            None => values.as_items(read)?.iter().copied().try_fold(nothing, add),
        }
    }
}

fn scan(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let history = key.history;
    let setup = Setup::parse(key.initial, &history.values).map_err(bad_initial_value)?;
    let mut reads = Vec::new();
    for (id, read) in key.completed(&[Value::READ]) {
        match Balances::of(read.output, &history.values) {
            Some(balances) => reads.push((id, balances)),
            None => breaches.add_malformed(key, id),
        }
    }
    find_wrong_totals(key, setup.total, &reads, breaches);
    for (id, balances) in &reads {
        if balances.least < 0 && !setup.negative_balances {
            breaches.add_claim(Anomaly::NegativeBalance, Claim::Overdrawn(*id), || {
                (format!("{} has a balance of {}.", history.cite(*id), balances.least), Grounds::default())
            });
        }
    }
    let reads: Vec<OpId> = reads.into_iter().map(|(id, _)| id).collect();
    if let Some(accounts) = &setup.accounts {
        find_unknown_accounts(key, accounts, &reads, breaches);
    }
    if let Some(named) = accounts_in_transfers(key) {
        find_changes_without_transfer(key, &named, &reads, breaches);
    }
    require_a_read(!reads.is_empty())
}

fn find_wrong_totals(key: &Key, stated: Option<i128>, reads: &[(OpId, Balances)], breaches: &mut Breaches) {
    let mut counts = HashMap::<i128, usize>::default();
    for (_, balances) in reads {
        *counts.entry(balances.total).or_default() += 1;
    }
    // Where no total is given, any two that differ are a violation, and the commonest is the likeliest to be right.
    let Some((usual, balances)) = reads.iter().rev().max_by_key(|(_, balances)| counts[&balances.total]) else {
        return;
    };
    let (reference, expected) = match stated {
        Some(total) => (None, total),
        None => (Some(*usual), balances.total),
    };
    for (id, Balances { total, .. }) in reads.iter().filter(|(_, balances)| balances.total != expected) {
        breaches.add_claim(Anomaly::WrongTotal, Claim::WrongTotal(reference, *id), || {
            let source = match reference {
                Some(usual) => format!("{} totals", key.history.cite(usual)),
                None => "the accounts began with".into(),
            };
            (format!("{} totals {total}, but {source} {expected}.", key.history.cite(*id)), Grounds::default())
        });
    }
}

/// Each account of a read with its balance. `None` for a list of balances, whose order need not be the accounts'.
fn accounts_of<'a>(key: &Key<'a>, read: OpId) -> Option<impl Iterator<Item = (Value, Value)> + use<'a>> {
    let values = &key.history.values;
    let accounts = values.as_map(key.history.op(read).output)?;
    Some(accounts.iter().map(move |&[name, balance]| (unquoted(name, values), balance)))
}

fn find_unknown_accounts(key: &Key, accounts: &HashSet<Value>, reads: &[OpId], breaches: &mut Breaches) {
    for &id in reads {
        let Some(mut shown) = accounts_of(key, id) else { continue };
        let Some((name, _)) = shown.find(|(name, _)| !accounts.contains(name)) else { continue };
        breaches.add(Anomaly::UnexpectedAccount, &[id], || {
            let (read, name) = (key.history.cite(id), key.quote(name));
            (format!("{read} has the account {name}, which is not one of the test's."), Grounds::default())
        });
    }
}

/// The accounts that a transfer may have changed.
///
/// `None` if that is not known: some transfer does not name both its accounts, or the history has no transfers at all.
/// A test that logs only its reads says nothing of who moved money.
fn accounts_in_transfers(key: &Key) -> Option<HashSet<Value>> {
    let (values, mut named) = (&key.history.values, HashSet::default());
    key.calling(&[Value::TRANSFER]).next()?;
    for (_, transfer) in key.calling(&[Value::TRANSFER]).filter(|(_, op)| op.status != Status::Failed) {
        for side in ["from", "to"] {
            let account = values.field(transfer.input, side)?;
            if values.as_int(account).is_none() && values.as_text(account).is_none() {
                return None;
            }
            named.insert(unquoted(account, values));
        }
    }
    Some(named)
}

/// Finds an account that changes between two reads although it is not `named` by any transfer. Some tests leave an
/// empty account out of a read, so a missing account counts as 0.
fn find_changes_without_transfer(key: &Key, named: &HashSet<Value>, reads: &[OpId], breaches: &mut Breaches) {
    let mut previous: Option<(OpId, Vec<(Value, Value)>)> = None;
    for &id in reads {
        let Some(shown) = accounts_of(key, id) else { continue };
        let mut untouched: Vec<_> =
            shown.filter(|(name, balance)| !named.contains(name) && balance.as_small() != Some(0)).collect();
        untouched.sort_unstable();
        if let Some((earlier, before)) = &previous
            && *before != untouched
        {
            breaches.add(Anomaly::UnexpectedAccount, &[*earlier, id], || {
                let only_in = |these: &[(Value, Value)], those: &[(Value, Value)]| {
                    these.iter().find(|account| those.binary_search(account).is_err()).map(|&(name, _)| name)
                };
                let name = only_in(&untouched, before).or(only_in(before, &untouched)).unwrap_or(Value::NIL);
                let account = format!(
                    "{} and {} differ on the account {}, but no transfer that may have happened names it.",
                    key.history.cite(*earlier),
                    key.history.cite(id),
                    key.quote(name)
                );
                (account, Grounds::of_ops(transfers_to_keep(key, *earlier, id)))
            });
        }
        previous = Some((id, untouched));
    }
}

/// The transfers that a counterexample of two reads must keep, so that it shows only the intended violation.
///
/// It needs one transfer for each other account on which the reads differ, or that account would look wrong too. It
/// needs at least one in any case: see [`accounts_in_transfers`].
fn transfers_to_keep(key: &Key, first: OpId, second: OpId) -> Vec<OpId> {
    let values = &key.history.values;
    let [first, second] =
        [first, second].map(|read| accounts_of(key, read).into_iter().flatten().collect::<HashSet<_>>());
    let mut changed: HashSet<Value> = first.symmetric_difference(&second).map(|&(name, _)| name).collect();
    let mut needed = Vec::new();
    for (id, transfer) in key.calling(&[Value::TRANSFER]).filter(|(_, op)| op.status != Status::Failed) {
        for account in ["from", "to"].into_iter().filter_map(|side| values.field(transfer.input, side)) {
            if changed.remove(&unquoted(account, values)) {
                needed.push(id);
            }
        }
    }
    if needed.is_empty() {
        needed.extend(key.calling(&[Value::TRANSFER]).next().map(|(id, _)| id));
    }
    needed
}
