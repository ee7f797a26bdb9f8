//! The versions and reads of one list. Its longest read gives the order of all the appends that were seen.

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
    /// By element of the list last traced: its append, or [`NONE`] if it has no legal one.
    appends: Vec<u32>,
    /// By append: its place in that list, or [`NONE`].
    places: Vec<u32>,
    /// The appends that have a place, so that clearing costs no more than tracing did.
    placed: Vec<usize>,
    /// By length of a prefix of the longest read: the version that it shows.
    versions: Vec<VersionId>,
    /// Under read-uncommitted: the values that were read and were appended more than once, which have no place.
    placeless: HashSet<Value>,
}

impl Scan<'_> {
    pub(super) fn list(&mut self, key: Value, accesses: &[Access]) {
        let recorded = self.recorded;
        let initial = recorded.elements(recorded.initial(key));
        let mut reads: Vec<(StepId, &[Value])> = Vec::with_capacity(accesses.len() - self.writes.len());
        // The reads that do not start with the initial list, or are not a prefix of the longest read.
        let mut strays = Vec::new();
        for read in accesses.iter().filter(|access| access.is_read()) {
            let list = recorded.list(read.value).unwrap_or_else(|| self.refuse(key, read));
            let is_stray = !starts_with(list, initial);
            if is_stray {
                self.sight(DirectAnomaly::Diverging { read: read.at, other: None });
                self.trace(read.at, list, 0, initial);
                self.count_copies(read.at, |element| initial.contains(element));
                strays.push(read.at);
            }
            reads.push((read.at, if is_stray { &[] } else { &list[initial.len()..] }));
        }
        let mut projections: Vec<Vec<Value>> = Vec::new();
        if self.dirty {
            self.lists.placeless = HashSet::default();
            for (_, list) in &reads {
                projections.push(self.placed_elements(list));
            }
        }
        for ((_, list), projection) in reads.iter_mut().zip(&projections) {
            *list = projection;
        }

        let (longest_at, longest) = reads.iter().rev().max_by_key(|(_, list)| list.len()).copied().unwrap_or_default();
        let mut is_ambiguous = false;
        for &(read, list) in reads.iter().filter(|(_, list)| !starts_with(longest, list)) {
            self.sight(DirectAnomaly::Diverging { read, other: Some(longest_at) });
            is_ambiguous |= self.trace(read, list, initial.len(), &[]);
            strays.push(read);
        }
        is_ambiguous |= self.trace(longest_at, longest, initial.len(), &[]);
        strays.sort_unstable();

        // Dirty reads may disagree, and then they show no order.
        let is_ordered = !is_ambiguous && (strays.is_empty() || !self.dirty);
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
                    && strays.binary_search(read).is_err()
                {
                    self.list_read(access, list.len(), writes.clone(), later_writes.clone());
                }
            }
        }
    }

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

    /// The elements of a dirty read that one ok transaction appended, once.
    fn placed_elements(&mut self, list: &[Value]) -> Vec<Value> {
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
    fn trace(&mut self, read: StepId, list: &[Value], skipped: usize, ignored: &[Value]) -> bool {
        let Scratch { places, placed, .. } = &mut self.lists;
        placed.drain(..).for_each(|index| places[index] = NONE);
        places.resize(self.writes.len(), NONE);
        self.lists.appends.clear();
        // `twinned` collects the values that more than one append could have produced.
        let (mut twinned, mut aborted) = (HashSet::default(), None);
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
                twinned.insert(*value);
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
        if twinned.is_empty() {
            return false;
        }
        self.found.has_ambiguous_reads = true;
        self.count_copies(read, |element| twinned.contains(element));
        true
    }

    /// One settled version for each run of one transaction's appends in `longest`, which was traced last, and a
    /// loose one for each transaction with appends that no read saw.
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
                // Unseen appends by the writer of the last run just carry that run on.
                let carried = [last, previous].into_iter().find(|&version| self.found.writer(version) == write.at.op);
                previous = carried.unwrap_or_else(|| self.add_version(write.at));
                self.writes[index].version = previous;
            }
        }
        self.close_versions(last + 1, last + 1);
        let is_observed = self.current().loose.len() <= 1;
        self.name_source(is_observed);
    }

    /// Each read must end with the transaction's appends, and hold nothing else new since its previous read.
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

    /// Records a read of the first `length` elements of the longest one, by the transaction of `writes`.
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
