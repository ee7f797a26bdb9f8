//! Infers the version order of one list, and which version each read saw, as Elle does for `list-append`.
//!
//! A list only grows, so every read should be a prefix of the longest one. That read therefore gives the order of all
//! the appends that were seen. Anomalies that show on the one key, such as an aborted read, are reported on the way.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::VersionId;
use super::scan::{Access, Scan, transactions};
use crate::check::engine::graph::NONE;
use crate::kernel::history::Status;
use crate::kernel::transactions::{DirectAnomaly, StepId};
use crate::kernel::value::Value;
use crate::kernel::verdict::Malformed;

/// Buffers that every key reuses.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// For each element of the list last given to `match_appends`: the index of its append in `Scan::writes`, or
    /// [`NONE`] if it has no legal one.
    appends: Vec<u32>,
    /// The inverse: for each append, its index in that list, or [`NONE`].
    places: Vec<u32>,
    /// The appends that have a place, so that only those entries of `places` have to be reset.
    placed: Vec<usize>,
    /// `versions[n]` is the version that a read of the first `n` elements of the longest read saw.
    versions: Vec<VersionId>,
    /// Under read-uncommitted: the values that were read and were appended more than once. A read does not show which
    /// append it saw, so those appends are left out of the version order.
    placeless: HashSet<Value>,
}

impl Scan<'_> {
    /// Adds the versions, reads and anomalies of the list at `key`.
    pub(super) fn list(&mut self, key: Value, accesses: &[Access]) {
        let recorded = self.recorded;
        let initial = recorded.elements(recorded.initial(key));
        let mut reads: Vec<(StepId, &[Value])> = Vec::with_capacity(accesses.len() - self.writes.len());
        // The reads that do not start with the initial list, or are not a prefix of the longest read.
        let mut diverging = Vec::new();
        for read in accesses.iter().filter(|access| access.is_read()) {
            let list = recorded.list(read.value).unwrap_or_else(|| self.refuse(key, read));
            let diverges = !starts_with(list, initial);
            if diverges {
                self.sight(DirectAnomaly::Diverging { read: read.at, other: None });
                self.match_appends(read.at, list, 0, initial);
                self.count_copies(read.at, |element| initial.contains(element));
                diverging.push(read.at);
            }
            reads.push((read.at, if diverges { &[] } else { &list[initial.len()..] }));
        }
        // Under read-uncommitted a read may show appends that are later rolled back, so compare only committed ones.
        let mut projections: Vec<Vec<Value>> = Vec::new();
        if self.dirty {
            self.lists.placeless = HashSet::default();
            for (_, list) in &reads {
                projections.push(self.committed_elements(list));
            }
        }
        for ((_, list), projection) in reads.iter_mut().zip(&projections) {
            *list = projection;
        }

        let (longest_at, longest) = reads.iter().rev().max_by_key(|(_, list)| list.len()).copied().unwrap_or_default();
        let mut is_ambiguous = false;
        for &(read, list) in reads.iter().filter(|(_, list)| !starts_with(longest, list)) {
            self.sight(DirectAnomaly::Diverging { read, other: Some(longest_at) });
            is_ambiguous |= self.match_appends(read, list, initial.len(), &[]);
            diverging.push(read);
        }
        is_ambiguous |= self.match_appends(longest_at, longest, initial.len(), &[]);
        diverging.sort_unstable();

        // Dirty reads may disagree, and then they show no order.
        let is_ordered = !is_ambiguous && (diverging.is_empty() || !self.dirty);
        self.add_list_versions(Some(longest_at).filter(|_| is_ordered && !reads.is_empty()));
        let mut reads = reads.iter();
        for (steps, writes) in transactions(if self.dirty { &[] } else { accesses }) {
            if steps.len() > 1 {
                self.check_internal(steps, initial);
            }
            let mut later_writes = writes.clone();
            for access in steps {
                if !access.is_read() {
                    later_writes.start += 1;
                } else if let Some((read, list)) = reads.next()
                    && is_ordered
                    && diverging.binary_search(read).is_err()
                {
                    self.list_read(access, list.len(), writes.clone(), later_writes.clone());
                }
            }
        }
    }

    /// Marks the history as malformed, since `read` did not return a list. The scan goes on with the empty list.
    #[cold]
    fn refuse(&mut self, key: Value, read: &Access) -> &'static [Value] {
        let (history, values) = (self.recorded.history, &self.recorded.history.values);
        let line = history.op(read.at.op).line();
        if self.malformed.as_ref().is_none_or(|first| line < first.line) {
            let cause = format!(
                "key {} was read as {}, not a list; use the model rw-register if keys hold single values",
                values.brief(key),
                values.brief(read.value)
            );
            self.malformed = Some(Malformed::new(line, cause));
        }
        &[]
    }

    /// The elements of a read under read-uncommitted that show an order: those whose only append is by an ok
    /// transaction.
    fn committed_elements(&mut self, list: &[Value]) -> Vec<Value> {
        let mut placed = Vec::new();
        for &element in list {
            match self.sources.get(&element) {
                Some(sources) if sources.total > 1 => _ = self.lists.placeless.insert(element),
                Some(sources) if self.writes[sources.write as usize].status == Status::Ok => placed.push(element),
                _ => {}
            }
        }
        placed
    }

    /// Looks among the suspect elements of a read for one that it holds more often than it was put in the list.
    #[cold]
    fn count_copies(&mut self, read: StepId, is_suspect: impl Fn(&Value) -> bool) {
        let (recorded, step) = (self.recorded, read.of(self.recorded.history));
        let mut copies: HashMap<Value, i64> = HashMap::default();
        for &element in recorded.elements(recorded.initial(step.key)) {
            *copies.entry(element).or_default() -= 1;
        }
        for (value, element) in recorded.elements(step.value).iter().zip(0..).filter(|(value, _)| is_suspect(value)) {
            let appended = self.sources.get(value).map_or(0, |sources| sources.total);
            let copies = copies.entry(*value).or_default();
            *copies += 1;
            if *copies > appended.into() {
                return self.sight(DirectAnomaly::Duplicate { read, element });
            }
        }
    }

    /// Matches each element of `list` to its append, and reports the anomalies that this shows. `list` is the read
    /// without its first `skipped` elements, and values in `ignored` are passed over. Returns true if some element
    /// could have come from more than one append.
    fn match_appends(&mut self, read: StepId, list: &[Value], skipped: usize, ignored: &[Value]) -> bool {
        let Scratch { places, placed, .. } = &mut self.lists;
        placed.drain(..).for_each(|index| places[index] = NONE);
        places.resize(self.writes.len(), NONE);
        self.lists.appends.clear();
        // `ambiguous` collects the values that more than one append could have produced. `aborted` is the last failed
        // append that was seen: a committed one after it is a dirty update.
        let (mut ambiguous, mut aborted) = (HashSet::default(), None);
        self.lists.appends.resize(list.len(), NONE);
        for (value, place) in list.iter().zip(0..).filter(|(value, _)| !ignored.contains(value)) {
            let element = skipped as u32 + place;
            let Some(&sources) = self.sources.get(value) else {
                let initial = &self.recorded.elements(read.of(self.recorded.history).value)[..skipped];
                self.sight(match initial.contains(value) {
                    true => DirectAnomaly::Duplicate { read, element },
                    false => DirectAnomaly::Garbage { read, element: Some(element) },
                });
                continue;
            };
            let (index, write) = (sources.write as usize, self.writes[sources.write as usize]);
            let is_repeat = self.lists.places[index] != NONE;
            if sources.legal > 1 || (sources.total > 1 && is_repeat) {
                ambiguous.insert(*value);
                continue;
            } else if is_repeat {
                self.sight(DirectAnomaly::Duplicate { read, element });
                continue;
            }
            self.lists.places[index] = place;
            self.lists.placed.push(index);
            if write.status == Status::Failed {
                self.sight(DirectAnomaly::Aborted { read, write: write.at });
                aborted = Some(write.at);
                continue;
            }
            if let Some(aborted) = aborted.take_if(|_| write.status == Status::Ok) {
                self.sight(DirectAnomaly::DirtyUpdate { read, aborted, committed: write.at });
            }
            // The same transaction's previous append to this key must already have appeared in the list. If several
            // appends have its value, it is enough that the value comes directly before this element.
            if let Some(earlier) = index.checked_sub(1).map(|previous| self.writes[previous])
                && !earlier.is_last
                && self.lists.places[index - 1] == NONE
                && (self.sources[&earlier.value].legal == 1 || list[..place as usize].last() != Some(&earlier.value))
            {
                self.sight(DirectAnomaly::Reordered { read, earlier: earlier.at, later: write.at });
            }
            self.observe(&write);
            self.lists.appends[place as usize] = sources.write;
        }
        if ambiguous.is_empty() {
            return false;
        }
        self.found.has_ambiguous_reads = true;
        self.count_copies(read, |element| ambiguous.contains(element));
        true
    }

    /// Creates the key's versions. `longest` must be the read that was last given to `match_appends`.
    ///
    /// Each run of consecutive appends by one transaction in it is a version, whose place in the order is known.
    /// A committed transaction with appends that no read saw gets a *loose* version for them: one that follows those,
    /// in an order that is still to be found.
    fn add_list_versions(&mut self, longest: Option<StepId>) {
        self.current().longest = longest;
        let mut last = self.current().initial;
        self.lists.versions.clear();
        self.lists.versions.push(last);
        for place in 0..longest.map_or(0, |_| self.lists.appends.len()) {
            let index = self.lists.appends[place] as usize;
            if let Some(&write) = self.writes.get(index).filter(|write| self.committed[write.at.op as usize]) {
                if self.found.writer(last) != write.at.op {
                    last = self.add_version(write.at);
                }
                self.writes[index].version = last;
            }
            self.lists.versions.push(last);
        }
        let mut previous = last;
        for index in 0..self.writes.len() {
            let write = self.writes[index];
            let is_placeless = self.dirty && self.lists.placeless.contains(&write.value);
            if write.version == NONE && self.committed[write.at.op as usize] && !is_placeless {
                // An unseen append joins its transaction's version, if that is the last one seen or the one just made.
                let carried = [last, previous].into_iter().find(|&version| self.found.writer(version) == write.at.op);
                previous = carried.unwrap_or_else(|| self.add_version(write.at));
                self.writes[index].version = previous;
            }
        }
        self.close_versions(last + 1, last + 1);
        let is_observed = self.current().loose.len() <= 1;
        self.name_source(is_observed);
    }

    /// Checks one transaction's `steps` on this key for internal consistency. Each read must end with the appends that
    /// the transaction made since its previous read. What comes before those must equal that previous read, if any.
    fn check_internal(&mut self, steps: &[Access], initial: &[Value]) {
        let (mut known, mut since) = (None, 0);
        for (index, read) in steps.iter().enumerate().filter(|(_, access)| access.is_read()) {
            let (list, appends) = (self.recorded.elements(read.value), &steps[since..index]);
            let list = list.strip_prefix(initial).unwrap_or(list);
            let (before, own) = list.split_at(list.len().saturating_sub(appends.len()));
            if own.iter().ne(appends.iter().map(|append| &append.value)) || known.is_some_and(|known| known != before) {
                self.sight(DirectAnomaly::Internal { read: read.at });
            }
            (known, since) = (Some(list), index + 1);
        }
    }

    /// Records a read of the first `length` elements of the longest read. `writes` are the reading transaction's own
    /// appends to this key, as a range of `Scan::writes`, and `later_writes` are those of them that follow the read.
    #[inline]
    fn list_read(&mut self, read: &Access, length: usize, writes: Range<usize>, mut later_writes: Range<usize>) {
        let is_shown = |scan: &Self, index: usize| (scan.lists.places[index] as usize) < length;
        if let Some(index) = later_writes.next().filter(|&index| is_shown(self, index)) {
            self.sight(DirectAnomaly::Future { read: read.at, write: self.writes[index].at });
        }
        if let Some(last) = length.checked_sub(1).and_then(|last| self.writes.get(self.lists.appends[last] as usize))
            && !last.is_last
            && last.at.op != read.at.op
        {
            self.sight(DirectAnomaly::Intermediate { read: read.at, write: last.at });
        }
        // If the list ends with the reader's own appends, it read the version before them.
        let version = self.lists.versions[length];
        let version = version - u32::from(self.found.writer(version) == read.at.op);
        // Its own appends that the read does not show overwrite the version that it read.
        let hidden = writes.filter(|&index| !is_shown(self, index));
        let update = hidden.max_by_key(|&index| self.writes[index].version).map(|index| self.writes[index]);
        self.add_read(version, read, update);
    }
}

#[inline]
fn starts_with(list: &[Value], prefix: &[Value]) -> bool {
    // Without an early exit the comparison is vectorised, and nearly every list is a prefix.
    list.len() >= prefix.len() && list.iter().zip(prefix).fold(true, |same, (a, b)| same & (a == b))
}
