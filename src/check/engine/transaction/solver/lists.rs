//! Matches the appends to a list, as the order has them, with the elements of its longest read.
//!
//! The append that the order puts at an element's place is taken for its source. Only where that goes wrong is
//! anything supposed.

use super::tables::{ChoiceId, Read, Write, WriteId};
use super::theory::{Claim, Premise};
use super::{Interruption, Solver};
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::transactions::{Case, DirectAnomaly, Edge, Grounds};

impl Solver<'_> {
    fn write(&self, append: WriteId) -> Write {
        self.tables.writes[append as usize]
    }

    /// How many appends to the key its transaction made before this one.
    fn rank(&self, append: WriteId) -> u32 {
        append - self.tables.writes_of(self.write(append).version).start
    }

    /// The element at `place` after the initial ones, if any read reaches that far.
    fn element(&self, key: u32, place: u32) -> Option<ChoiceId> {
        let elements = &self.tables.elements[key as usize];
        Some(elements.start + place).filter(|element| elements.contains(element))
    }

    /// What it takes for an installed append to be the source of the element at its place, if there is one.
    fn stands(&self, append: WriteId) -> Option<Premise> {
        let version = self.write(append).version;
        let place = self.store.offsets[version as usize] + self.rank(append);
        self.source_premise(self.element(self.versions.get(version).key, place)?, append)
    }

    /// What it takes for `append` not to be among the first `length` elements: that its twins there stand.
    fn is_beyond(&self, append: WriteId, length: u32) -> Vec<Premise> {
        let Write { value, version, .. } = self.write(append);
        let before = &self.store.appends[self.versions.get(version).key as usize][..length as usize];
        before.iter().filter(|&&twin| self.write(twin).value == value).filter_map(|&twin| self.stands(twin)).collect()
    }

    /// Installs the appends of `version`, each of which must be able to make the element at its place.
    #[inline]
    pub(super) fn append(&mut self, version: VersionId) -> Result<(), Interruption> {
        let key = self.versions.get(version).key;
        let offset = self.store.appends[key as usize].len() as u32;
        self.store.offsets[version as usize] = offset;
        for (append, place) in self.tables.writes_of(version).zip(offset..) {
            if let Some(element) = self.element(key, place) {
                let fits = match self.known_source(element) {
                    Some(source) => source == append,
                    None => {
                        self.tables.choices[element as usize].value == self.write(append).value
                            && self.value(Premise::Source(element, append)).is_none()
                    }
                };
                if !fits {
                    self.put_to_sleep(version)?;
                    return self.displace(append, element, place);
                }
            }
            self.store.appends[key as usize].push(append);
        }
        Ok(())
    }

    /// The source of `element`, which is the first that the replay has not reached. It is not installed yet.
    fn awaited_source(&mut self, element: ChoiceId) -> Result<WriteId, Interruption> {
        let key = self.tables.choices[element as usize].key as usize;
        let Some(source) = self.known_source(element) else {
            return Err(self.choose(element, |solver, append| {
                let distance = solver.commit_position(solver.write(append).version).abs_diff(solver.cursor);
                // One that is installed has a place already, and one that follows another of its transaction's
                // would have been next.
                let is_unlikely = solver.is_installed(solver.write(append).version) || solver.rank(append) > 0;
                distance + if is_unlikely { solver.order().nodes().len() as u32 } else { 0 }
            }));
        };
        let version = self.write(source).version;
        let place = self.store.offsets[version as usize] + self.rank(source);
        if self.is_installed(version) && (place as usize) < self.store.appends[key].len() {
            let premises: Vec<_> = self.stands(source).into_iter().chain([Premise::Source(element, source)]).collect();
            return self.refute(&premises, |sources| Case::Rivals([sources[0], sources[1]]));
        }
        Ok(source)
    }

    /// Takes one step towards an order in which `intruder` does not come at `place`, that of `element`.
    fn displace(&mut self, intruder: WriteId, element: ChoiceId, place: u32) -> Result<(), Interruption> {
        let source = self.awaited_source(element)?;
        let choice = self.tables.choices[element as usize];
        let sourced = self.source_premise(element, source);
        // An append that is not its transaction's first must directly follow the one before.
        if let Some(later) = [intruder, source].into_iter().find(|&append| self.rank(append) > 0) {
            let previous = self.store.appends[choice.key as usize].last().and_then(|&append| self.stands(append));
            let premises: Vec<Premise> = previous.into_iter().chain(sourced).collect();
            let (earlier, later) = (self.write(later - 1).at, self.write(later).at);
            return self.refute_by_anomaly(&premises, DirectAnomaly::Reordered { read: choice.read, earlier, later });
        }
        let mut premises = self.is_beyond(intruder, place);
        premises.extend(sourced);
        let (earlier, later) = (self.write(source).at, self.write(intruder).at);
        self.impose(Claim { edge: Edge::Ww { earlier, later, grounds: Grounds::Listed(choice.read) }, premises })
    }

    /// The version of another transaction that `read` shows. Its own transaction's appends are installed.
    #[inline]
    pub(super) fn read_list(&mut self, read: usize) -> Result<VersionId, Interruption> {
        let Read { at, key, length, .. } = self.tables.reads[read];
        let installed = self.store.appends[key as usize].len() as u32;
        if length > installed {
            let element = self.element(key, installed).expect("no read is longer than the longest");
            let source = self.awaited_source(element)?;
            let premises = Vec::from_iter(self.source_premise(element, source));
            return self.impose(Claim { edge: Edge::Wr { write: self.write(source).at, read: at }, premises });
        }
        let version = match length.checked_sub(1) {
            Some(last) => self.version_ending_with(read, self.store.appends[key as usize][last as usize])?,
            None => self.versions.keys[key as usize].initial,
        };
        if self.isolation.reads_snapshots() {
            if !self.is_in_snapshot(version, at.op) {
                return self.impose(self.list_sight(read, version));
            } else if let Some(next) = self.first_missed(version, at.op)
                && self.is_in_snapshot(next, at.op)
            {
                self.put_to_sleep(next)?;
                return self.impose(self.list_miss(read, next));
            }
        }
        Ok(version)
    }

    /// The version that `read` shows if its last element is from the append `last`, unless it cannot be.
    fn version_ending_with(&mut self, read: usize, last: WriteId) -> Result<VersionId, Interruption> {
        let Read { at: read, key, own_writes, .. } = self.tables.reads[read];
        let Write { at: write, version, .. } = self.write(last);
        let is_own = write.op == read.op;
        let own_shown = if is_own { self.rank(last) + 1 } else { 0 };
        let anomaly = if own_shown > own_writes {
            DirectAnomaly::Future { read, write }
        } else if !is_own && last + 1 != self.tables.writes_of(version).end {
            DirectAnomaly::Intermediate { read, write }
        } else if own_shown < own_writes && self.isolation.sees_own_writes() {
            DirectAnomaly::Internal { read }
        } else if is_own {
            return Ok(self.store.logs[key as usize][self.store.places[version as usize] as usize - 1]);
        } else {
            return Ok(version);
        };
        self.refute_by_anomaly(&Vec::from_iter(self.stands(last)), anomaly)
    }

    /// `None` if no read shows `earlier`.
    pub(super) fn listed_order(&self, earlier: VersionId, later: VersionId) -> Option<Claim> {
        let place = self.store.offsets[earlier as usize];
        let element = self.element(self.versions.get(earlier).key, place)?;
        let [earlier, later] = [earlier, later].map(|version| self.tables.writes_of(version).start);
        let mut premises = self.is_beyond(later, place);
        premises.extend(self.stands(earlier));
        let grounds = Grounds::Listed(self.tables.choices[element as usize].read);
        Some(Claim {
            edge: Edge::Ww { earlier: self.write(earlier).at, later: self.write(later).at, grounds },
            premises,
        })
    }

    pub(super) fn list_sight(&self, read: usize, version: VersionId) -> Claim {
        let append = self.tables.writes_of(version).start;
        let edge = Edge::Wr { write: self.write(append).at, read: self.tables.reads[read].at };
        Claim { edge, premises: Vec::from_iter(self.stands(append)) }
    }

    pub(super) fn list_miss(&self, read: usize, missed: VersionId) -> Claim {
        let (Read { at: read, length, .. }, append) = (self.tables.reads[read], self.tables.writes_of(missed).start);
        let edge = Edge::Rw { read, seen: None, later: self.write(append).at, grounds: Grounds::Listed(read) };
        Claim { edge, premises: self.is_beyond(append, length) }
    }
}
