//! etcd, as its robustness tests exercise it.

use super::Workload;
use crate::check::generate::Generator;
use crate::kernel;

pub(super) fn workload() -> Workload {
    let summary = "range, txn, lease-grant, lease-revoke, compact, watch: a report of etcd's robustness tests";
    Workload { generator: Some(Generator::Etcd), ..Workload::named_only(kernel::etcd::etcd(), None, summary) }
}
