//! The versions and reads of one register.

use super::VersionId;
use super::scan::{Access, Scan, Write, transactions};
use crate::check::engine::graph::NONE;
use crate::check::outcome::VersionOrderSource;
use crate::kernel::history::{Status, Step, StepKind};
use crate::kernel::transactions::DirectAnomaly;
use crate::kernel::value::Value;
use crate::kernel::verdict::Malformed;

impl Scan<'_> {
    pub(super) fn register(&mut self, key: Value, accesses: &[Access]) {
        let (first, initial) = (self.current().initial, self.recorded.initial(key));
        let asserted = self.recorded.asserted(key);
        self.add_asserted(key, asserted);
        let recorded_end = self.found.all.len() as VersionId;
        for index in 0..self.writes.len() {
            let write = self.writes[index];
            if write.is_last && write.version == NONE && self.committed[write.at.op as usize] {
                self.writes[index].version = self.add_version(write.at);
            }
        }
        let end = self.found.all.len() as VersionId;
        let is_settled = end == recorded_end || end == first + 2;
        if is_settled {
            self.close_versions(end, end)
        } else {
            self.close_versions(recorded_end, first + 1)
        }

        for (steps, writes) in transactions(accesses) {
            let update = writes.last().map(|last| self.writes[last]);
            for (index, read) in steps.iter().enumerate().filter(|(_, access)| access.is_read()) {
                if read.kind == StepKind::Mismatched {
                    self.sight(DirectAnomaly::Mismatched { read: read.at });
                    continue;
                } else if index > 0 && self.follows_from_own_steps(&steps[..index], read) {
                    continue;
                }
                let source = match read.kind.is_partial_read() {
                    true => self.source_of_partial_read(read, initial),
                    false => self.source(read, initial),
                };
                if let Some(version) = source {
                    self.add_read(version, read, update);
                }
            }
        }

        let next = |&version: &VersionId| Some(self.found.get(version).next).filter(|&next| next != NONE);
        let count = (end - first) as usize;
        let is_chained = std::iter::successors(Some(first), next).take(count + 1).count() == count;
        self.name_source(is_chained && asserted.is_empty());
        if !asserted.is_empty() && end == recorded_end {
            self.current().source = VersionOrderSource::Asserted;
        }
    }

    fn add_asserted(&mut self, key: Value, asserted: &[Value]) {
        for (place, value) in asserted.iter().enumerate() {
            let sole = self.sources.get(value).filter(|sources| sources.total == 1 && sources.legal == 1);
            let index = sole.map(|sources| sources.write as usize);
            match index.filter(|&index| self.writes[index].status == Status::Ok && self.writes[index].version == NONE) {
                None if place == 0 && *value == self.recorded.initial(key) => {}
                Some(index) if place > 0 => self.writes[index].version = self.add_version(self.writes[index].at),
                _ => {
                    let [key, value] = [key, *value].map(|value| self.recorded.history.values.brief(value));
                    let rule = "the initial version, then last writes of committed transactions, each once";
                    let cause = format!("the version order of key {key} cannot hold {value} there: it takes {rule}");
                    self.malformed.get_or_insert(Malformed::new(1, cause));
                }
            }
        }
    }

    /// Whether a register that holds `value` explains `read`.
    #[inline]
    fn fits(&self, read: &Access, value: Value) -> bool {
        self.recorded.fits(&Step { kind: read.kind, key: Value::ABSENT, value: read.value }, value)
    }

    /// Whether the `earlier` steps of its transaction on this key explain `read`, so that it needs no source of its
    /// own. Notes it if they contradict the read.
    fn follows_from_own_steps(&mut self, earlier: &[Access], read: &Access) -> bool {
        // The last step that says what the value was, and the partial reads since.
        let known_end = earlier.iter().rposition(|step| !step.kind.is_partial_read()).map_or(0, |place| place + 1);
        let (known, partial_reads) = (earlier[..known_end].last(), &earlier[known_end..]);
        let fits_known = known.is_none_or(|known| self.fits(read, known.value));
        let fits_partial = read.kind.is_partial_read() || partial_reads.iter().all(|it| self.fits(it, read.value));
        if !fits_known || !fits_partial {
            let previous = &earlier[earlier.len() - 1];
            let is_phantom = previous.is_read() && (previous.kind.is_left_out() || read.kind.is_left_out());
            self.sight_as(DirectAnomaly::Internal { read: read.at }, is_phantom);
        }
        // A level that allows phantoms asks less of a key that was left out, so such a read cannot stand for an ordinary one.
        let is_repeat = known.is_some_and(|known| fits_known && (read.kind.is_left_out() || !known.kind.is_left_out()));
        is_repeat || earlier.iter().any(|step| !step.is_read() && self.fits(read, step.value))
    }

    /// The version that a read which does not say what it saw has seen, if exactly one could explain it.
    fn source_of_partial_read(&mut self, read: &Access, initial: Value) -> Option<VersionId> {
        let mut fitting = self.writes.iter().copied().filter(|write| self.fits(read, write.value));
        let is_legal = |write: &Write| write.status != Status::Failed && write.is_last && write.at.op != read.at.op;
        let mut legal = fitting.clone().filter(is_legal);
        match (self.fits(read, initial), legal.next()) {
            (true, None) => Some(self.current().initial),
            (false, Some(write)) if legal.next().is_none() => {
                self.observe(&write);
                Some(write.version).filter(|&version| version != NONE)
            }
            (false, None) => {
                let write = fitting.next();
                self.sight(unexplained(read, write));
                None
            }
            _ => None,
        }
    }

    /// The version that `read` saw, if exactly one could have given its value.
    fn source(&mut self, read: &Access, initial: Value) -> Option<VersionId> {
        let Some(&sources) = self.sources.get(&read.value) else {
            if read.value == initial {
                return Some(self.current().initial);
            } else if self.recorded.is_window() {
                self.current().unknown_source_reads += 1;
                self.found.unknown_source.get_or_insert(read.at);
            } else {
                self.sight(unexplained(read, None));
            }
            return None;
        };
        let write = self.writes[sources.write as usize];
        let is_own = write.at.op == read.at.op;
        match (sources.legal - u32::from(is_own && sources.legal > 0), read.value == initial) {
            (0, true) => return Some(self.current().initial),
            (0, false) => self.sight(unexplained(read, Some(write))),
            (1, false) if !is_own => {
                self.observe(&write);
                return Some(write.version).filter(|&version| version != NONE);
            }
            _ => self.found.has_ambiguous_reads = true,
        }
        None
    }
}

/// The anomaly of a read that no legal version explains. `write` has a value that would, if any write has.
fn unexplained(access: &Access, write: Option<Write>) -> DirectAnomaly {
    let read = access.at;
    match write {
        None if access.kind.is_left_out() => DirectAnomaly::Omitted { read },
        None => DirectAnomaly::Garbage { read, element: None },
        Some(write) if write.at.op == read.op => DirectAnomaly::Future { read, write: write.at },
        Some(write) if write.status == Status::Failed => DirectAnomaly::Aborted { read, write: write.at },
        Some(write) => DirectAnomaly::Intermediate { read, write: write.at },
    }
}
