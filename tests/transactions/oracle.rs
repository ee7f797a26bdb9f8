//! Each level by its definition: try every outcome of the pending transactions and every order of commits.
//!
//! The levels with atomic visibility follow the axioms of Cerone, Bernardi and Gotsman, and try every set of
//! transactions that each could see. Adya's levels and monotonic atomic view try every version for each read.
//!
//! A scan reads every key, each at some version that gives the scan's result.

use histsweep::internals::kernel::history::{Level, Status};

use crate::random::{Action, NO_ROW, Sample, Scan, Transaction};

/// Transactions, as a bit for each place in the order of commits.
type Set = u32;

pub fn holds(sample: &Sample, level: Level) -> bool {
    if returns_a_mismatch(sample) || (is_dirty(level) && !reads_were_written(sample)) {
        return false;
    }
    let may_commit = |it: &&Transaction| it.status == Status::Ok || (it.status == Status::Pending && !is_dirty(level));
    let mut execution = Execution { sample, level, order: Vec::new(), pasts: Vec::new() };
    execution.extend(sample.transactions.iter().filter(may_commit).collect())
}

/// What a transaction does to one key.
#[derive(Clone)]
struct Access<'a> {
    /// The place of its action in the transaction.
    statement: usize,
    key: usize,
    what: What<'a>,
}

#[derive(Clone)]
enum What<'a> {
    Write(i64),
    /// The first write of its transaction to the key.
    Insert(i64),
    Read(Vec<i64>),
    Exists,
    LeftOut(&'a Scan),
}

impl Access<'_> {
    fn written(&self) -> Option<i64> {
        if let What::Write(value) | What::Insert(value) = self.what { Some(value) } else { None }
    }

    /// Whether a read has its result when its key holds `state`.
    fn accepts(&self, state: &[i64]) -> bool {
        match &self.what {
            What::Read(seen) => state == seen,
            What::Exists => !state.is_empty(),
            What::LeftOut(scan) => state.iter().all(|&value| !scan.matches(self.key, value)),
            What::Write(_) | What::Insert(_) => unreachable!("it is no read"),
        }
    }
}

/// The writes of a transaction, and its reads if it is ok.
fn accesses(transaction: &Transaction, keys: usize) -> Vec<Access<'_>> {
    let mut all: Vec<Access> = Vec::new();
    for (statement, action) in transaction.actions.iter().enumerate() {
        let has_written = |key: usize| all.iter().any(|access| access.key == key && access.written().is_some());
        let own = match *action {
            Action::Write(key, value) => vec![(key, What::Write(value))],
            Action::Delete(key) => vec![(key, What::Write(NO_ROW))],
            Action::Insert(key, value) if has_written(key) => {
                vec![(key, What::Read(vec![])), (key, What::Write(value))]
            }
            Action::Insert(key, value) => vec![(key, What::Insert(value))],
            Action::Read(key, ref seen) => vec![(key, What::Read(seen.clone()))],
            Action::Exists(key) => vec![(key, What::Exists)],
            Action::Scan(ref scan) => {
                let is_looked_at = |key: &usize| scan.among.as_ref().is_none_or(|among| among.contains(key));
                let left_out = (0..keys).filter(is_looked_at).filter(|&key| scan.rows.iter().all(|row| row.0 != key));
                let returned = scan.rows.iter().map(|&(key, value)| (key, What::Read(vec![value])));
                returned.chain(left_out.map(|key| (key, What::LeftOut(scan)))).collect()
            }
        };
        all.extend(own.into_iter().map(|(key, what)| Access { statement, key, what }));
    }
    all.retain(|access| transaction.status == Status::Ok || access.written().is_some());
    all
}

fn returns_a_mismatch(sample: &Sample) -> bool {
    let mut actions = sample.transactions.iter().filter(|it| it.status == Status::Ok).flat_map(|it| &it.actions);
    actions
        .any(|action| matches!(action, Action::Scan(scan) if scan.rows.iter().any(|row| !scan.matches(row.0, row.1))))
}

fn is_dirty(level: Level) -> bool {
    matches!(level, Level::ReadUncommitted | Level::StrongSessionReadUncommitted | Level::StrongReadUncommitted)
}

fn must_precede(level: Level, first: &Transaction, second: &Transaction) -> bool {
    use Level::*;
    let completes_first = first.status == Status::Ok && first.ret < second.call;
    match level {
        StrictSerializable | StrongSnapshotIsolation | StrongReadCommitted | StrongReadUncommitted => completes_first,
        StrongSessionSerializable
        | StrongSessionSnapshotIsolation
        | StrongSessionReadCommitted
        | StrongSessionReadUncommitted
        | StrongSessionReadAtomic
        | Causal => completes_first && first.process == second.process,
        _ => false,
    }
}

fn includes(set: Set, subset: Set) -> bool {
    subset & !set == 0
}

struct Execution<'a> {
    sample: &'a Sample,
    level: Level,
    order: Vec<&'a Transaction>,
    /// For each in `order`: those that whoever sees it must see too.
    pasts: Vec<Set>,
}

impl<'a> Execution<'a> {
    /// Whether the order can be completed from `rest`.
    fn extend(&mut self, rest: Vec<&'a Transaction>) -> bool {
        let is_complete = rest.iter().all(|it| it.status == Status::Pending);
        if is_complete && keeps_version_orders(self.sample, self.level, &self.order) {
            return true;
        }
        for index in 0..rest.len() {
            let mut rest = rest.clone();
            let next = rest.remove(index);
            if rest.iter().any(|other| must_precede(self.level, other, next)) {
                continue;
            }
            let pasts = self.pasts_of(next);
            // A larger past only obliges the others to more.
            for &past in pasts.iter().filter(|&&past| !pasts.iter().any(|&less| less != past && includes(past, less))) {
                self.order.push(next);
                self.pasts.push(past);
                let is_found = self.extend(rest.clone());
                self.order.pop();
                self.pasts.pop();
                if is_found {
                    return true;
                }
            }
        }
        false
    }

    fn those(&self, test: impl Fn(&Transaction) -> bool) -> Set {
        (0..self.order.len()).filter(|&place| test(self.order[place])).map(|place| 1 << place).sum()
    }

    fn writers(&self, key: usize) -> Set {
        self.those(|it| it.writes(key).next().is_some())
    }

    fn with_pasts(&self, set: Set) -> Set {
        (0..self.order.len()).filter(|place| set >> place & 1 == 1).fold(set, |set, place| set | self.pasts[place])
    }

    /// What a key holds after the writes of `view`, and then `own`.
    fn state(&self, key: usize, view: Set, own: &[i64]) -> Vec<i64> {
        let seen = (0..self.order.len()).filter(|it| view >> it & 1 == 1).flat_map(|it| self.order[it].writes(key));
        let state: Vec<i64> = self.sample.initial.iter().copied().chain(seen).chain(own.iter().copied()).collect();
        if self.sample.lists { state } else { Vec::from_iter(state.last().copied().filter(|&last| last != NO_ROW)) }
    }

    /// The pasts with which `next` may commit now. There is none if it may not.
    fn pasts_of(&self, next: &Transaction) -> Vec<Set> {
        use Level::*;
        let accesses = accesses(next, self.sample.keys);
        let is_duplicate = |access: &Access| {
            matches!(access.what, What::Insert(_)) && !self.state(access.key, Set::MAX, &[]).is_empty()
        };
        let mut pasts = match self.level {
            level if is_dirty(level) => vec![0],
            _ if accesses.iter().any(is_duplicate) => Vec::new(),
            ReadCommitted
            | StrongSessionReadCommitted
            | StrongReadCommitted
            | CursorStability
            | MonotonicAtomicView
            | MonotonicView
            | ConsistentView
            | RepeatableRead => {
                let mut pasts = Vec::new();
                self.try_versions(&accesses, &mut Vec::new(), &mut pasts);
                pasts
            }
            _ => (0..1 << self.order.len()).filter(|&view| self.may_see(next, &accesses, view)).collect(),
        };
        if !matches!(self.level, Causal | CausalCerone | ParallelSnapshotIsolation | MonotonicView | ConsistentView) {
            pasts.truncate(1);
        }
        pasts.sort_unstable();
        pasts.dedup();
        pasts
    }

    /// Whether `next` may see exactly `view`.
    fn may_see(&self, next: &Transaction, accesses: &[Access], view: Set) -> bool {
        use Level::*;
        let written = (0..self.sample.keys).filter(|&key| overwrites(accesses, key));
        let has_no_conflict = includes(view, written.fold(0, |set, key| set | self.writers(key)));
        let (is_transitive, is_prefix) = (self.with_pasts(view) == view, (view + 1).is_power_of_two());
        let keeps_axioms = match self.level {
            ReadAtomic | StrongSessionReadAtomic => true,
            UpdateAtomic => has_no_conflict,
            Causal | CausalCerone => is_transitive,
            ParallelSnapshotIsolation => is_transitive && has_no_conflict,
            Prefix => is_prefix,
            SnapshotIsolation | StrongSessionSnapshotIsolation | StrongSnapshotIsolation => {
                is_prefix && has_no_conflict
            }
            _ => view == self.those(|_| true),
        };
        if !keeps_axioms || !includes(view, self.those(|other| must_precede(self.level, other, next))) {
            return false;
        }
        let mut own = vec![Vec::new(); self.sample.keys];
        for access in accesses {
            let key = access.key;
            if let Some(value) = access.written() {
                own[key].push(value);
                continue;
            }
            // A list is read as it stood at some time, so no append is missing from its middle.
            let missed = self.writers(key) & !view;
            let has_no_gap =
                missed == 0 || (own[key].is_empty() && (self.writers(key) & view) >> missed.trailing_zeros() == 0);
            if !access.accepts(&self.state(key, view, &own[key])) || (self.sample.lists && !has_no_gap) {
                return false;
            }
        }
        true
    }

    /// Gives each remaining one of `accesses` a version, and adds the pasts of the legal choices to `pasts`.
    fn try_versions(&self, accesses: &[Access], steps: &mut Vec<Resolved>, pasts: &mut Vec<Set>) {
        let Some(access) = accesses.get(steps.len()) else { return pasts.extend(self.past_if_legal(steps)) };
        let (key, writers, mut choices) = (access.key, self.writers(access.key), Vec::new());
        let free = Resolved { statement: access.statement, key, is_read: true, depends_on: 0, misses: 0 };
        if access.written().is_some() {
            let depends_on = if overwrites(accesses, key) { writers } else { 0 };
            choices.push(Resolved { is_read: false, depends_on, ..free });
        } else {
            let earlier = accesses[..steps.len()].iter().filter(|earlier| earlier.key == key);
            let own: Vec<i64> = earlier.filter_map(Access::written).collect();
            if (1..=own.len()).any(|some| access.accepts(&self.state(key, writers, &own[..some]))) {
                choices.push(Resolved { depends_on: if self.sample.lists { writers } else { 0 }, ..free });
            }
            let allows_phantoms = matches!(self.level, Level::RepeatableRead | Level::CursorStability);
            let may_miss = allows_phantoms && matches!(access.what, What::LeftOut(_));
            for length in 0..=self.order.len() {
                let before = writers & ((1 << length) - 1);
                if access.accepts(&self.state(key, before, &[])) && (length == 0 || writers >> (length - 1) & 1 == 1) {
                    let depends_on = if self.sample.lists { before } else { (1 << length) >> 1 };
                    choices.push(Resolved { depends_on, misses: if may_miss { 0 } else { writers & !before }, ..free });
                }
            }
        }
        for choice in choices {
            steps.push(choice);
            self.try_versions(accesses, steps, pasts);
            steps.pop();
        }
    }

    fn past_if_legal(&self, steps: &[Resolved]) -> Option<Set> {
        let depends = |steps: &[Resolved], test: &dyn Fn(&Resolved) -> bool| {
            steps.iter().filter(|step| test(step)).fold(0, |set, step| set | step.depends_on)
        };
        let past = self.with_pasts(depends(steps, &|_| true));
        for read in steps {
            let so_far = &steps[..steps.partition_point(|step| step.statement <= read.statement)];
            let obliged = match self.level {
                Level::CursorStability => depends(steps, &|step| !step.is_read && step.key == read.key),
                Level::MonotonicAtomicView => depends(so_far, &|step| step.is_read),
                Level::MonotonicView => self.with_pasts(depends(so_far, &|_| true)),
                Level::ConsistentView => past,
                Level::RepeatableRead => Set::MAX,
                _ => 0,
            };
            if read.misses & obliged != 0 {
                return None;
            }
        }
        Some(past)
    }
}

/// Whether the accesses write `key`, and do not begin with an insert of a new row.
fn overwrites(accesses: &[Access], key: usize) -> bool {
    let first = accesses.iter().find(|access| access.key == key && access.written().is_some());
    first.is_some_and(|first| matches!(first.what, What::Write(_)))
}

/// A step, once it is settled which version it reads or overwrites.
#[derive(Clone, Copy)]
struct Resolved {
    statement: usize,
    key: usize,
    is_read: bool,
    /// The writers of what it reads or overwrites.
    depends_on: Set,
    /// The writers of later versions than it reads.
    misses: Set,
}

fn ok_reads(sample: &Sample, key: usize) -> impl Iterator<Item = &Vec<i64>> {
    let actions = sample.transactions.iter().filter(|it| it.status == Status::Ok).flat_map(|it| &it.actions);
    actions.filter_map(move |action| match action {
        Action::Read(read, seen) if *read == key => Some(seen),
        _ => None,
    })
}

fn reads_were_written(sample: &Sample) -> bool {
    (0..sample.keys).all(|key| {
        let written: Vec<i64> =
            sample.transactions.iter().flat_map(|it| it.writes(key)).chain(sample.initial.clone()).collect();
        let count = |list: &[i64], value| list.iter().filter(|&&other| other == value).count();
        if sample.lists {
            return ok_reads(sample, key).all(|seen| seen.iter().all(|&it| count(seen, it) <= count(&written, it)));
        }
        let row = |&value: &i64| if value == NO_ROW { Vec::new() } else { vec![value] };
        let states: Vec<Vec<i64>> = written.iter().map(row).chain([sample.initial.clone()]).collect();
        let all = sample.transactions.iter().flat_map(|transaction| accesses(transaction, sample.keys));
        let mut reads = all.filter(|access| access.key == key && access.written().is_none());
        reads.all(|read| states.iter().any(|state| read.accepts(state)))
    })
}

fn keeps_version_orders(sample: &Sample, level: Level, order: &[&Transaction]) -> bool {
    let installed = order.iter().filter_map(|it| it.writes(0).last());
    let keeps_asserted = (sample.asserted.as_ref())
        .is_none_or(|asserted| installed.filter(|value| asserted.contains(value)).eq(asserted.iter().copied()));
    keeps_asserted
        && (!is_dirty(level) || !sample.lists || (0..sample.keys).all(|key| keeps_dirty_list(sample, order, key)))
}

/// If the reads agree on the committed appends, those must be in commit order, and the unseen ones after them.
/// A value that was read and was appended more than once has no place.
fn keeps_dirty_list(sample: &Sample, order: &[&Transaction], key: usize) -> bool {
    let appends =
        |value: i64| sample.transactions.iter().flat_map(|it| it.writes(key)).filter(|&it| it == value).count();
    let was_read =
        |value: i64| ok_reads(sample, key).any(|seen| seen.iter().skip(sample.initial.len()).any(|&it| it == value));
    let writer = |value: &i64| order.iter().position(|it| it.writes(key).any(|written| written == *value));
    let has_place = |value: &i64| appends(*value) == 1 && writer(value).is_some();
    let committed =
        |seen: &Vec<i64>| Some(seen.strip_prefix(&sample.initial[..])?.iter().copied().filter(has_place).collect());
    let Some(lists) = ok_reads(sample, key).map(committed).collect::<Option<Vec<Vec<i64>>>>() else { return true };
    let longest = lists.iter().max_by_key(|list| list.len()).cloned().unwrap_or_default();
    let last_seen = longest.last().and_then(writer).unwrap_or(0);
    let are_unseen_later = order[..last_seen].iter().all(|it| it.writes(key).all(was_read));
    !lists.iter().all(|list| longest.starts_with(list)) || (longest.iter().map(writer).is_sorted() && are_unseen_later)
}
