//! The versions and reads of one register.

use super::VersionId;
use super::scan::{Access, Scan, transactions};
use crate::check::engine::graph::NONE;
use crate::kernel::history::Status;
use crate::kernel::value::Value;
use crate::kernel::verdict::{DirectAnomaly, Malformed, VersionOrderSource};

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
            for (index, read) in steps.iter().enumerate().filter(|(_, access)| access.is_read) {
                if let Some(previous) = steps[..index].last() {
                    if previous.value == read.value {
                        continue;
                    }
                    self.sight(DirectAnomaly::Internal { read: read.at });
                    if steps[..index].iter().any(|step| !step.is_read && step.value == read.value) {
                        continue;
                    }
                }
                if let Some(version) = self.source(read, initial) {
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

    /// The version that `read` saw, if exactly one could have given its value.
    fn source(&mut self, read: &Access, initial: Value) -> Option<VersionId> {
        let Some(&sources) = self.sources.get(&read.value) else {
            if read.value == initial {
                return Some(self.current().initial);
            } else if self.recorded.is_window() {
                self.current().unknown_source_reads += 1;
                self.found.unknown_source.get_or_insert(read.at);
            } else {
                self.sight(DirectAnomaly::Garbage { read: read.at, element: None });
            }
            return None;
        };
        let write = self.writes[sources.write as usize];
        let is_own = write.at.op == read.at.op;
        match (sources.legal - u32::from(is_own && sources.legal > 0), read.value == initial) {
            (0, true) => return Some(self.current().initial),
            (0, false) => self.sight(match write.status {
                _ if is_own => DirectAnomaly::Future { read: read.at, write: write.at },
                Status::Failed => DirectAnomaly::Aborted { read: read.at, write: write.at },
                _ => DirectAnomaly::Intermediate { read: read.at, write: write.at },
            }),
            (1, false) if !is_own => {
                self.observe(&write);
                return Some(write.version).filter(|&version| version != NONE);
            }
            _ => self.found.has_ambiguous_reads = true,
        }
        None
    }
}
