//! etcd, as its robustness tests exercise it.

use super::Workload;
use crate::check::generate::Generator;
use crate::kernel::model::{Family, catalogue};

pub(super) fn workload() -> Workload {
    let summary = "range, txn, lease-grant, lease-revoke, compact, watch: a report of etcd's robustness tests";
    Workload { generator: Some(Generator::Etcd), ..Workload::named_only(catalogue::etcd(), None, summary) }
}

impl Workload {
    /// What a pass leaves unchecked that its own suite would check.
    pub fn unchecked(&self) -> Option<&'static str> {
        (self.specification.family == Family::Etcd).then_some(
            "the WAL is not read, so IsCreate and PrevKV were not checked, and Reliable and Resumable only for \
             acknowledged writes",
        )
    }
}
